// Package clientid writes and reads the ids by which brokers list this module's clients.
//
//	pod-7#n4fq2lb7kd@v2@rmqgo                     a name, a random serial number, and the version of this format
//	pod-7#n4fq2lb7kd@v2+5f1c09aa3e+pop@rmqgo      a member that also says what it consumes, and how
//
// The list of ids is all that a broker tells every member about each of the others, whatever its
// version and its ACL. So a member that lacks some of its group's topics says in its id which it has.
package clientid

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	version = "@v2"
	suffix  = "@rmqgo" // of every release's ids

	popLabel, orderedLabel = "pop", "ordered"
)

var format = regexp.MustCompile(`(?s)^(.*#([0-9a-v]{10})` + version + `)((?:\+[a-z0-9]+)*)` + suffix + `$`)

// NewSerial returns the random number that tells clients with one name apart. It has ten digits in base 32.
func NewSerial() int64 {
	const least, beyond = 1 << 45, 1 << 50
	var random [8]byte
	rand.Read(random[:])
	return least + int64(binary.BigEndian.Uint64(random[:])%(beyond-least))
}

// New returns a plain id, which says nothing about topics.
func New(name string, serial int64) string {
	return name + "#" + strconv.FormatInt(serial, 32) + version + suffix
}

// IsOurs reports whether id belongs to a client of any release of this module, which keeps its hand-over rules.
func IsOurs(id string) bool { return strings.HasSuffix(id, suffix) }

// Description is what a member can say about itself.
type Description struct {
	Topics        []string // as on the wire
	Pops, Ordered bool
}

// Describe adds d to a plain id. It has a digest for each topic, since names can be long.
func Describe(plain string, d Description) string {
	var labels []string
	for _, topic := range d.Topics {
		labels = append(labels, digest(topic))
	}
	slices.Sort(labels)
	if d.Pops {
		labels = append(labels, popLabel)
	}
	if d.Ordered {
		labels = append(labels, orderedLabel)
	}
	return strings.Join(slices.Insert(labels, 0, strings.TrimSuffix(plain, suffix)), "+") + suffix
}

func digest(topic string) string {
	sum := sha256.Sum256([]byte(topic))
	return hex.EncodeToString(sum[:5])
}

// ID is any client's id, taken apart.
type ID struct {
	Plain  string // without the description; it lasts for the client's life
	Serial int64

	// ReadsDescriptions is false for other clients and for the first release, which share each topic among all members.
	ReadsDescriptions bool

	labels []string
}

// Parse accepts any text.
func Parse(id string) ID {
	match := format.FindStringSubmatch(id)
	if match == nil {
		return ID{Plain: id}
	}
	serial, _ := strconv.ParseInt(match[2], 32, 64) // the format has checked it
	return ID{Plain: match[1] + suffix, Serial: serial, ReadsDescriptions: true, labels: strings.Split(match[3], "+")[1:]}
}

// IsDescribed reports whether the id says what its member consumes.
func (id ID) IsDescribed() bool { return len(id.labels) > 0 }

// MayConsume takes a topic as on the wire. It holds for every topic if the id is not described.
func (id ID) MayConsume(topic string) bool {
	return !id.IsDescribed() || slices.Contains(id.labels, digest(topic))
}

// Pops is false too if the id is not described.
func (id ID) Pops() bool { return slices.Contains(id.labels, popLabel) }

// Ordered is false too if the id is not described.
func (id ID) Ordered() bool { return slices.Contains(id.labels, orderedLabel) }

// SameDescription reports whether two ids say the same about their members.
func (id ID) SameDescription(other ID) bool { return slices.Equal(id.labels, other.labels) }

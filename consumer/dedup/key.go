package dedup

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// KeyFunc names the work that a message stands for. Within a consumer group of
// one namespace, messages with equal keys are duplicates, whatever their topics.
// Keys are compared byte by byte and may have any length. An error or an empty
// key fails the message. A nil KeyFunc means [ByMessageID].
type KeyFunc func(d *rocketmq.Delivery) (string, error)

// ByMessageID takes messages with the same topic and ID for duplicates. That
// covers redeliveries, send retries and the outbox, but not a sender that makes
// a new message for the same event.
//
// Under an ID that an SDK generated (32, 34 or 56 hex digits), the tag, keys and
// body must be equal too, because such an ID is not always unique. Brokers up to
// 5.3 give all messages of a Java client's batch one ID, and SDKs build theirs
// from an address, a process id and the time, which two containers can share.
func ByMessageID(d *rocketmq.Delivery) (string, error) {
	switch {
	case d.ID == "":
		return "", errors.New("the message has no ID")
	case isGenerated(d.ID):
		return topicAndID(d) + content(d), nil
	default:
		return topicAndID(d), nil
	}
}

func topicAndID(d *rocketmq.Delivery) string { return d.Topic + " " + d.ID }

// content leaves out the properties, since a send hook may vary them from copy to copy.
func content(d *rocketmq.Delivery) string {
	return fmt.Sprintf(" %q %q %x", d.Tag, d.Keys, sha256.Sum256(d.Body))
}

// isGenerated recognises the IDs of brokers and remoting clients on IPv4 (32 digits) and
// IPv6 (56), and of the 5.x SDKs (34). The official Go client mixes the letter cases.
func isGenerated(id string) bool {
	return (len(id) == 32 || len(id) == 34 || len(id) == 56) && strings.Trim(id, "0123456789ABCDEFabcdef") == ""
}

// legacyComparedContent reports whether the first release, too, added the content to the key of this generated ID.
func legacyComparedContent(id string) bool { return len(id) != 34 && id == strings.ToUpper(id) }

// Marker stands for one key of one group. It is the SHA-256 of the group, a
// zero byte and the key. In a namespace, the group is "<namespace>%<group>".
type Marker [sha256.Size]byte

func markerOf(group, key string) Marker { return sha256.Sum256([]byte(group + "\x00" + key)) }

// identity is the markers by which a message is recognised. For most messages the three are equal.
type identity struct {
	key Marker

	// legacy is the marker that the first release gave the message. It lacks the
	// namespace, and under some IDs the content, so other messages may share it.
	legacy Marker

	// entry tells apart the messages of a Java client's batch that have one ID and equal
	// content. It is made from [entryID], which a broker leaves out of the copy for a retry.
	entry Marker
}

func (key KeyFunc) identify(d *rocketmq.Delivery) (identity, error) {
	if key == nil {
		key = ByMessageID
	}
	name, err := key(d)
	if err == nil && name == "" {
		err = errors.New("it is empty")
	}
	if err != nil {
		return identity{}, fmt.Errorf("dedup: no key for message %q: %w", d.ID, err)
	}
	group, legacyName, entryName := d.Group, name, name
	if d.Namespace != "" {
		group = d.Namespace + "%" + d.Group
	}
	// The key is ByMessageID's, or one that the application has built on it.
	if byID := topicAndID(d); isGenerated(d.ID) && strings.Contains(name, byID) {
		if !legacyComparedContent(d.ID) {
			legacyName = strings.Replace(name, byID+content(d), byID, 1)
		}
		entryName = strings.Replace(name, byID, d.Topic+" "+entryID(d), 1)
	}
	return identity{key: markerOf(group, name), legacy: markerOf(d.Group, legacyName), entry: markerOf(group, entryName)}, nil
}

// entryID returns the ID that the sender gave the message itself. A broker that
// adds the batch's ID puts it after that one, and readers take the last.
func entryID(d *rocketmq.Delivery) string {
	for name, value := range remote.Properties(d.System).All() {
		if name == remote.PropUniqueID {
			return value
		}
	}
	return d.ID
}

// isEntry reports whether the delivery has an ID of its own besides its batch's.
func (id identity) isEntry() bool { return id.entry != id.key }

// byEntries is a marker which says that key was committed together with an entry
// marker. Without it, a retry's copy committed key, and that may have been any of the entries.
func (id identity) byEntries() Marker { return sha256.Sum256(id.key[:]) }

// markers returns those that record the message as handled.
func (id identity) markers() []Marker {
	if !id.isEntry() {
		return []Marker{id.key}
	}
	return []Marker{id.key, id.entry, id.byEntries()}
}

// seenBy reports whether the message has been handled.
func (id identity) seenBy(seen func(Marker) bool) bool {
	switch {
	case id.legacy != id.key && seen(id.legacy):
		return true
	case !id.isEntry():
		return seen(id.key)
	default:
		return seen(id.entry) || seen(id.key) && !seen(id.byEntries())
	}
}

// markersOf returns the distinct markers of the messages, and by key the legacy markers that differ.
func markersOf(ids []identity) (markers []Marker, legacy map[Marker]Marker) {
	legacy = map[Marker]Marker{}
	for _, id := range ids {
		markers = append(markers, id.markers()...)
		if id.legacy != id.key {
			legacy[id.key] = id.legacy
		}
	}
	return distinct(markers), legacy
}

// distinct sorts the markers in place, and drops repeats.
func distinct(markers []Marker) []Marker {
	slices.SortFunc(markers, func(a, b Marker) int { return slices.Compare(a[:], b[:]) })
	return slices.Compact(markers)
}

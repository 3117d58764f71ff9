package group

import (
	"slices"
	"unicode/utf16"

	"github.com/rocketmqgo/rocketmq-go/internal/clientid"
)

// memberList is members of the group, as a broker lists them.
type memberList struct {
	listed []string // sorted, and with any repeats
	ids    []clientid.ID
}

func newMemberList(listed []string) memberList {
	list := memberList{listed: sortedAsJava(slices.Clone(listed))}
	for _, id := range list.listed {
		list.ids = append(list.ids, clientid.Parse(id))
	}
	return list
}

// sortedAsJava compares UTF-16 units, since every member must sort alike.
func sortedAsJava(ids []string) []string {
	slices.SortFunc(ids, func(a, b string) int { return slices.Compare(utf16.Encode([]rune(a)), utf16.Encode([]rune(b))) })
	return ids
}

func (l memberList) isEmpty() bool { return len(l.ids) == 0 }

func (l memberList) has(match func(clientid.ID) bool) bool { return slices.ContainsFunc(l.ids, match) }

// foreign returns the id of a member that does not run this module, if there is one.
func (l memberList) foreign() (id string, found bool) {
	if i := slices.IndexFunc(l.listed, func(id string) bool { return !clientid.IsOurs(id) }); i >= 0 {
		return l.listed[i], true
	}
	return "", false
}

func (l memberList) areAllOurs() bool {
	_, found := l.foreign()
	return !found
}

// sharesByTopic reports whether every member leaves out those that lack a topic when it shares that topic.
func (l memberList) sharesByTopic() bool {
	return !l.has(func(id clientid.ID) bool { return !id.ReadsDescriptions })
}

// differsFrom reports whether a member has said that it consumes something else than described does.
func (l memberList) differsFrom(described string) bool {
	ours := clientid.Parse(described)
	return l.has(func(id clientid.ID) bool { return id.IsDescribed() && !id.SameDescription(ours) })
}

// mayConsume takes a topic as on the wire.
func (l memberList) mayConsume(topic string) bool {
	return l.has(func(id clientid.ID) bool { return id.MayConsume(topic) })
}

// consumersOf returns the sorted plain ids of the members that read descriptions and may consume a topic, which is as on the wire.
func (l memberList) consumersOf(topic string) []string {
	return l.plainIDsOf(func(id clientid.ID) bool { return id.ReadsDescriptions && id.MayConsume(topic) })
}

// plainIDs returns each member once, sorted.
func (l memberList) plainIDs() []string { return l.plainIDsOf(func(clientid.ID) bool { return true }) }

func (l memberList) plainIDsOf(match func(clientid.ID) bool) (plain []string) {
	for _, id := range l.ids {
		if match(id) {
			plain = append(plain, id.Plain)
		}
	}
	return slices.Compact(sortedAsJava(plain))
}

// countedByAll returns the ids among which members that know nothing of descriptions share every topic.
//
// A broker can list a closed connection for 2 min beside its successor, and nobody would read the
// second share of that id. Other clients count it twice, so beside them we must too.
func (l memberList) countedByAll() []string {
	ids := slices.Clone(l.listed)
	if l.areAllOurs() {
		return slices.Compact(ids)
	}
	return ids
}

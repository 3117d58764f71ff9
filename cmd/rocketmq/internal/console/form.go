package console

import (
	"cmp"
	"maps"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
)

// field is an input of a form.
type field struct {
	Name, Label, Hint string
	Required          bool

	adminName string // what an InvalidError calls it
}

const timeHint = "first, 2h, 2026-01-31 08:00"

var (
	filterField     = field{Name: "q", Label: "Name contains"}
	queryField      = field{Name: "q", Label: "Key, id or name", Hint: "Leave empty to browse a topic", adminName: "Key"}
	keyField        = field{Name: "q", Label: "Key or id", Required: true, adminName: "Key"}
	topicField      = field{Name: "topic", Label: "Topic", Hint: "all", adminName: "Topic"}
	fromField       = field{Name: "from", Label: "From", Hint: timeHint, adminName: "From"}
	beforeField     = field{Name: "to", Label: "Before", Hint: "now", adminName: "To"}
	newGroupField   = field{Name: "name", Label: "Name", Required: true, adminName: "Group"}
	resetTopicField = field{Name: "topic", Label: "Topic", Required: true, adminName: "Topic"}
	resetTimeField  = field{Name: "to", Label: "Go on from", Hint: "last, " + timeHint, Required: true, adminName: "To"}
)

// form is a request's fields.
type form struct {
	values url.Values
	now    time.Time // in the browser's zone
}

// Get trims the value.
func (f form) Get(name string) string { return strings.TrimSpace(f.values.Get(name)) }

// Count is 0 unless the value is a count.
func (f form) Count(name string) int {
	n, _ := strconv.Atoi(f.Get(name))
	return max(n, 0)
}

// With is a link to this page with some fields changed. It takes names and values in turn.
func (f form) With(pairs ...string) string { return query(maps.Clone(f.values), pairs) }

// link takes names and values in turn.
func link(path string, pairs ...string) string { return path + query(url.Values{}, pairs) }

// query leaves out the fields that are empty.
func query(values url.Values, pairs []string) string {
	for i := 0; i < len(pairs); i += 2 {
		values.Set(pairs[i], pairs[i+1])
	}
	maps.DeleteFunc(values, func(_ string, value []string) bool { return value[0] == "" })
	return "?" + values.Encode()
}

func (f form) moment(in field) (time.Time, error) {
	t, err := human.ParseMoment(f.Get(in.Name), f.now)
	if err != nil {
		return t, &rocketmq.InvalidError{Field: in.adminName, Reason: err.Error()}
	}
	return t, nil
}

// span reads From and Before.
func (f form) span() (admin.Span, error) {
	from, badFrom := f.moment(fromField)
	to, badTo := f.moment(beforeField)
	span := admin.Span{From: from, To: to}
	if badFrom == nil && badTo == nil && human.IsEmptySpan(span) {
		badTo = &rocketmq.InvalidError{Field: beforeField.adminName, Reason: "it is not later than " + fromField.Label + ", so nothing lies between them"}
	}
	return span, cmp.Or(badFrom, badTo)
}

// Future points out a typed time that has not come yet. It is empty for any other.
func (f form) Future(name string) string {
	t, _ := f.moment(field{Name: name}) // the page has reported a bad one
	return human.Future(t, f.now)
}

// pinned writes a time so that a later request reads the same one, which an age such as "3m" would not give.
func (f form) pinned(t time.Time) string {
	switch {
	case t.IsZero():
		return ""
	case t.Equal(admin.Beginning):
		return "first"
	case t.Equal(admin.End):
		return "last"
	default:
		return human.PreciseTimeIn(t, f.now.Location())
	}
}

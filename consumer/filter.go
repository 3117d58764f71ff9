package consumer

import (
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/javahash"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// tagSeparator has spaces, which keep it apart from a "|" at the end of a tag.
const tagSeparator = " || "

// Filter chooses among a topic's messages. The zero Filter takes them all.
type Filter struct {
	tags  []string // sorted; none means all
	sql   string
	isSQL bool
	blank bool // tags were given, but none has any text
}

// Tags takes the messages that carry one of the tags, or all if none is given.
// An argument may also be an expression as Java takes it: "a || b", or "*".
func Tags(tags ...string) Filter {
	var f Filter
	expression := strings.TrimSpace(strings.Join(tags, tagSeparator))
	for tag := range strings.SplitSeq(expression, "||") {
		if tag = strings.TrimSpace(tag); tag == "*" {
			return Filter{}
		} else if tag != "" {
			f.tags = append(f.tags, tag)
		}
	}
	slices.Sort(f.tags)
	f.tags = slices.Compact(f.tags)
	f.blank = expression != "" && f.tags == nil
	return f
}

// SQL92 takes the messages whose properties satisfy an expression such as
// "region = 'eu' AND total > 100". Brokers need enablePropertyFilter=true.
func SQL92(expression string) Filter {
	return Filter{sql: strings.TrimSpace(expression), isSQL: true}
}

// String returns the expression that brokers get.
func (f Filter) String() string {
	switch {
	case f.isSQL:
		return f.sql
	case f.takesAll():
		return "*"
	default:
		return strings.Join(f.tags, tagSeparator)
	}
}

func (f Filter) check() error {
	if f.isSQL {
		return require("Filter", f.sql != "", "the SQL92 expression is empty")
	}
	if slices.ContainsFunc(f.tags, func(tag string) bool { return tag[0] < ' ' || tag[len(tag)-1] < ' ' }) {
		return require("Filter", false, "a tag starts or ends with a control character, which brokers cut off")
	}
	return require("Filter", !f.blank, "it has separators but no tag")
}

func (f Filter) takesAll() bool { return !f.isSQL && len(f.tags) == 0 }

func (f Filter) kind() string {
	if f.isSQL {
		return remote.ExpressionSQL92
	}
	return remote.ExpressionTag
}

// admits finishes the broker's work, which compares only the hashes of tags.
func (f Filter) admits(tag string) bool { return len(f.tags) == 0 || slices.Contains(f.tags, tag) }

// covers reports whether f is certain to take everything that other takes.
func (f Filter) covers(other Filter) bool {
	switch {
	case f.takesAll():
		return true
	case f.isSQL || other.isSQL:
		return f.sql == other.sql
	default:
		return !other.takesAll() && !slices.ContainsFunc(other.tags, func(tag string) bool { return !f.admits(tag) })
	}
}

func (f Filter) toWire(topic string, version int64) remote.Subscription {
	s := remote.Subscription{Topic: topic, Expression: f.String(), ExpressionType: f.kind(), Tags: f.tags, Version: version}
	for _, tag := range f.tags {
		s.Codes = append(s.Codes, remote.TagCode(javahash.String(tag)))
	}
	return s
}

func filterFromWire(s remote.Subscription) Filter {
	if s.ExpressionType == remote.ExpressionSQL92 {
		return SQL92(s.Expression)
	}
	return Tags(s.Expression)
}

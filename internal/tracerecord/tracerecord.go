// Package tracerecord reads the records of RocketMQ's message trace, as the
// Java client, the official Go client and package msgtrace write them.
package tracerecord

import (
	"strconv"
	"strings"
	"time"
)

// The format has no escapes for its two separators.
const (
	FieldEnd  = '\x01'
	RecordEnd = '\x02'
)

// Kind is a record's first field.
type Kind string

// The kinds of record.
const (
	Pub            Kind = "Pub"       // a send
	SubBefore      Kind = "SubBefore" // a handler is about to be called
	SubAfter       Kind = "SubAfter"  // it has returned
	EndTransaction Kind = "EndTransaction"
	Recall         Kind = "Recall"
)

// The verdicts of an EndTransaction record.
const (
	Commit    = "COMMIT_MESSAGE"
	Rollback  = "ROLLBACK_MESSAGE"
	NoVerdict = "UNKNOW" // RocketMQ's spelling
)

// Record is one step in the life of one message. A field that its kind lacks is zero.
type Record struct {
	Kind  Kind
	MsgID string
	Time  time.Time // on the writer's clock; a SubAfter of an old client or a hosted cluster has none
	Group string    // of the producer or the consumer, without its namespace; missing where Time is

	Topic, Tag string // without the namespace
	Keys       []string
	Took       time.Duration
	Success    bool

	Call           string // the same in a SubBefore and its SubAfter
	ReconsumeTimes int    // in a SubBefore
	Verdict        string
}

// Parse returns the records in the body of a trace message, and how many it had to pass over.
// It ignores fields after those that it knows, since each client has added some of its own.
func Parse(body string) (records []Record, unreadable int) {
	for text := range strings.SplitSeq(body, string(RecordEnd)) {
		if strings.TrimSpace(text) == "" {
			continue
		}
		if r, ok := parseRecord(text); ok {
			records = append(records, r)
		} else {
			unreadable++
		}
	}
	return records, unreadable
}

func parseRecord(text string) (Record, bool) {
	const mostFields = 15
	f := fields{values: strings.SplitN(text, string(FieldEnd), mostFields)}
	r := Record{Kind: Kind(f.text(0))}
	switch r.Kind {
	case Pub:
		r.Time, r.Group, r.Topic, r.MsgID, r.Tag, r.Keys = f.time(1), f.text(3), f.text(4), f.text(5), f.optional(6), f.keys(7)
		r.Took = f.millis(10)
		r.Success = f.flag(min(max(len(f.values)-1, 12), 13)) // the oldest clients have no offset id before it
	case SubBefore:
		r.Time, r.Group, r.Call, r.MsgID, r.ReconsumeTimes, r.Keys = f.time(1), f.text(3), f.text(4), f.text(5), int(f.number(6, 32)), f.keys(7)
	case SubAfter:
		r.Call, r.MsgID, r.Took, r.Success, r.Keys = f.text(1), f.text(2), f.millis(3), f.flag(4), f.keys(5)
		if len(f.values) > 8 {
			r.Time, r.Group = f.time(7), f.text(8)
		}
	case EndTransaction:
		r.Time, r.Group, r.Topic, r.MsgID, r.Tag, r.Keys = f.time(1), f.text(3), f.text(4), f.text(5), f.optional(6), f.keys(7)
		r.Verdict = f.text(11)
	case Recall:
		r.Time, r.Group, r.Topic, r.MsgID, r.Success = f.time(1), f.text(3), f.text(4), f.text(5), f.flag(6)
	}
	return r, !f.bad && r.MsgID != ""
}

// fields reads a record's fields by position, and remembers whether any was missing or malformed.
type fields struct {
	values []string
	bad    bool
}

func (f *fields) text(i int) string {
	if i >= len(f.values) {
		f.bad = true
		return ""
	}
	return f.values[i]
}

// optional takes "null" for no value, as Java writes it.
func (f *fields) optional(i int) string {
	if i >= len(f.values) || f.values[i] == "null" {
		return ""
	}
	return f.values[i]
}

func (f *fields) keys(i int) []string {
	return strings.FieldsFunc(f.optional(i), func(r rune) bool { return r == ' ' })
}

// number reads a negative one as 0. A client's clock can step back while it times a call.
func (f *fields) number(i, bits int) int64 {
	n, err := strconv.ParseInt(f.text(i), 10, bits)
	f.bad = f.bad || err != nil
	return max(n, 0)
}

func (f *fields) millis(i int) time.Duration {
	return time.Duration(f.number(i, 32)) * time.Millisecond
}

func (f *fields) time(i int) time.Time {
	const bits = 47 // which last until the year 4199, so JSON can write every one
	return time.UnixMilli(f.number(i, bits))
}

func (f *fields) flag(i int) bool {
	text := f.text(i)
	f.bad = f.bad || text != "true" && text != "false"
	return text == "true"
}

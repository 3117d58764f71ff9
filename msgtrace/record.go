package msgtrace

import (
	"iter"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/rocketmqgo/rocketmq-go/internal/tracerecord"
)

// recordOverhead is about what a record takes in memory besides its text.
const recordOverhead = 64

type record struct {
	topic string // that takes it
	text  string
	index string // the traced message's id and keys, joined by spaces
}

func newRecord(id, keys string, fields ...string) record {
	size := len(fields)
	for _, field := range fields {
		size += len(field)
	}
	var text strings.Builder
	text.Grow(size)
	for i, field := range fields {
		if i > 0 {
			text.WriteByte(tracerecord.FieldEnd)
		}
		text.WriteString(clean(field))
	}
	text.WriteByte(tracerecord.RecordEnd)

	index := clean(id + " " + keys)
	if len(index) > maxKeysSize { // then the last keys do not find the record
		index = index[:max(strings.LastIndexByte(index[:maxKeysSize], ' '), 0)]
	}
	return record{text: text.String(), index: index}
}

func (r record) size() int              { return len(r.text) + len(r.index) + recordOverhead }
func (r record) keys() iter.Seq[string] { return strings.SplitSeq(r.index, " ") }

// clean replaces separators, and bytes that are not UTF-8, with U+FFFD.
func clean(text string) string {
	return strings.Map(func(r rune) rune {
		if r == tracerecord.FieldEnd || r == tracerecord.RecordEnd {
			return utf8.RuneError
		}
		return r
	}, text)
}

func timestamp(t time.Time) string { return strconv.FormatInt(t.UnixMilli(), 10) }

// cost is in milliseconds, which Java reads as an int.
func cost(d time.Duration) string { return strconv.FormatInt(min(d.Milliseconds(), math.MaxInt32), 10) }

package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/internal/tracerecord"
)

// attempt is one call of a handler, as the trace has it.
type attempt struct {
	group  string
	number int // from 1; 0 if only the record of its end was found
	began  time.Time
	took   time.Duration

	ended, succeeded bool
}

// readTrace returns the records that name a key or an id, oldest first, and says what it could not read.
func (tr *tracker) readTrace(ctx context.Context, key string) (records []tracerecord.Record, notes []string) {
	topics := []string{names.TraceTopic}
	if tr.traceTopic != "" { // only our own tracer puts it in a namespace
		topics = append(topics, tr.traceTopic, tr.namespace.Wrap(tr.traceTopic))
	}
	s := tr.inIndex(ctx, topics, keyIndex, key, func(m *Message) bool { return slices.Contains(m.Keys, key) })
	for _, gap := range s.gaps {
		notes = append(notes, fmt.Sprintf("the trace on %s: %v", gap.Node, gap.Err))
	}
	for _, n := range s.order {
		if err := s.results[n]; session.CodeOf(err) >= 0 { // a broker that refuses this still answers the rest
			notes = append(notes, fmt.Sprintf("the trace on %s cannot be read: %v", n, err))
		} else {
			_ = tr.note(n, err)
		}
	}

	damaged := 0
	seen := map[string]bool{} // a tracer may have had to send a message twice
	for _, m := range s.sorted() {
		parsed, unreadable := tracerecord.Parse(string(m.Body))
		damaged += unreadable
		for _, r := range parsed {
			if r.MsgID != key && !slices.Contains(r.Keys, key) {
				continue
			}
			if text := fmt.Sprint(r); !seen[text] {
				seen[text], records = true, append(records, r)
			}
		}
	}
	if damaged > 0 {
		notes = append(notes, fmt.Sprintf("%d of the trace records that were stored with its own cannot be read", damaged))
	}
	slices.SortStableFunc(records, func(x, y tracerecord.Record) int { return x.Time.Compare(y.Time) })
	return records, notes
}

// attemptsOf pairs the records from before and after each call, and returns the calls in the order in which they began.
func attemptsOf(records []tracerecord.Record, groups []string) []attempt {
	var attempts []attempt
	byCall := map[string]int{}
	for _, r := range records {
		if r.Kind == tracerecord.SubBefore {
			byCall[r.Call] = len(attempts)
			attempts = append(attempts, attempt{group: tracedName(r.Group, groups), number: r.ReconsumeTimes + 1, began: r.Time})
		}
	}
	for _, r := range records {
		i, paired := byCall[r.Call]
		if r.Kind != tracerecord.SubAfter || !paired && r.Group == "" {
			continue
		}
		if !paired {
			i, attempts = len(attempts), append(attempts, attempt{group: tracedName(r.Group, groups), began: r.Time.Add(-r.Took)})
		}
		attempts[i].ended, attempts[i].succeeded, attempts[i].took = true, r.Success, r.Took
	}
	slices.SortStableFunc(attempts, func(x, y attempt) int { return x.began.Compare(y.began) })
	return attempts
}

// tracedName returns the known name that one from the trace stands for. The trace
// leaves out the namespace, which an Admin that has none sees as part of each name.
func tracedName(name string, known []string) string {
	if i := slices.IndexFunc(known, func(k string) bool { return strings.HasSuffix(k, "%"+name) }); i >= 0 && !slices.Contains(known, name) {
		return known[i]
	}
	return name
}

package admin

import (
	"context"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/internal/tracerecord"
)

// history is all that a tracker has found of one message.
type history struct {
	message   *Message // any of its copies or, if it has none, what the trace says of it
	consumers *topicGroups
	groups    []string // that read its topic, or have had it

	copies  []*storedCopy // oldest first
	indexed bool          // see findCopies

	records  []tracerecord.Record
	attempts []attempt
	notes    []string
}

func (tr *tracker) history(ctx context.Context, m *Message) (_ *history, err error) {
	h := &history{message: m}
	if h.consumers, err = tr.groupsOfTopic(ctx, m.Topic); err != nil {
		return nil, err
	}
	h.groups = sortedKeys(h.consumers.groups)
	h.records, h.notes = tr.readTrace(ctx, m.ID)
	h.keepOwnRecords()
	h.attempts = attemptsOf(h.records, h.groups)
	for _, a := range h.attempts {
		h.groups = append(h.groups, a.group)
	}
	if h.groups = sortedSet(h.groups); m.OffsetMsgID == "" {
		return h, nil
	}

	// A copy can show a group that has no offset on the topic, and which may have more copies.
	for searched := -1; searched < len(h.groups) && ctx.Err() == nil; {
		searched = len(h.groups)
		h.copies, h.indexed = tr.findCopies(ctx, m, h.groups)
		for _, c := range h.copies {
			if c.group != "" {
				h.groups = sortedSet(append(h.groups, c.group))
			}
		}
	}
	return h, ctx.Err()
}

// keepOwnRecords drops the records of other messages that have the same ID. Those of a
// handler name no topic, so if the message was sent on to another, only its own topic's groups count.
func (h *history) keepOwnRecords() {
	m := h.message
	otherTopic := func(r tracerecord.Record) bool {
		return r.Topic != "" && tracedName(r.Topic, []string{m.Topic}) != m.Topic
	}
	sentOn := slices.ContainsFunc(h.records, otherTopic)
	h.records = slices.DeleteFunc(h.records, func(r tracerecord.Record) bool {
		otherGroup := r.Topic == "" && r.Group != "" && !slices.Contains(h.groups, tracedName(r.Group, h.groups))
		return r.MsgID != m.ID || otherTopic(r) || sentOn && otherGroup || len(r.Keys) > 0 && !slices.Equal(r.Keys, m.Keys)
	})
}

// lastCopy returns the newest copy that is meant for a group, or nil. For "" it looks only at those for all groups.
func (h *history) lastCopy(group string) *storedCopy {
	for _, c := range slices.Backward(h.copies) {
		if (c.group == "" || c.group == group) && !isRecall(c.Message) {
			return c
		}
	}
	return nil
}

func (h *history) stage() Stage {
	hasCopy := func(test func(*storedCopy) bool) bool { return slices.ContainsFunc(h.copies, test) }
	last := h.lastCopy("")
	switch {
	case hasCopy(func(c *storedCopy) bool { return c.group == "" && !c.parked }):
		return StageStored
	case last == nil || len(h.attempts) > 0 || hasCopy(func(c *storedCopy) bool { return c.group != "" }):
		return StageMissing
	case last.isAbandoned():
		return StageAbandoned
	case last.isHalf() && slices.ContainsFunc(h.records, func(r tracerecord.Record) bool { return r.Verdict == tracerecord.Rollback }):
		return StageRolledBack
	case last.isHalf():
		return StageHalf
	case hasCopy(func(c *storedCopy) bool { return isRecall(c.Message) }):
		return StageRecalled
	default:
		return StageDelayed
	}
}

package admin

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/tracerecord"
)

// Event is one step of a [Timeline]. Its Time is a broker's if it has an OffsetMsgID, and
// else a client's, so steps that are closer than those clocks agree may be out of order.
type Event struct {
	Time  time.Time `json:"time,omitzero"`
	Kind  EventKind `json:"kind"`
	Group string    `json:"group,omitempty"` // the consumer group; empty for what concerns them all

	// Attempt is the call of the handler that it is, or is for: one more than Delivery.ReconsumeTimes. It is 0 if none, or not known.
	Attempt int           `json:"attempt,omitempty"`
	Took    time.Duration `json:"tookNanoseconds,omitempty"`
	Due     time.Time     `json:"due,omitzero"`     // of a delay
	Client  string        `json:"client,omitempty"` // the sender's address, or its group

	// These name the copy that shows the event, if one does.
	Queue       rocketmq.Queue `json:"queue,omitzero"`
	QueueOffset int64          `json:"queueOffset"`
	OffsetMsgID string         `json:"offsetID,omitempty"`
}

// EventKind says what happened.
type EventKind string

// The events that copies show.
const (
	EventSent           EventKind = "sent"
	EventHalfStored     EventKind = "half message stored"
	EventChecked        EventKind = "transaction checked" // the broker asked the producer's group for its verdict
	EventAbandoned      EventKind = "transaction abandoned"
	EventDelayed        EventKind = "delayed"
	EventRecalled       EventKind = "recalled"
	EventStored         EventKind = "stored" // in its topic
	EventRetryScheduled EventKind = "retry scheduled"
	EventRetryQueued    EventKind = "retry queued"
	EventDeadLettered   EventKind = "dead-lettered"
	EventResent         EventKind = "resent"
)

// The events that only the trace shows.
const (
	EventCommitted  EventKind = "committed"
	EventRolledBack EventKind = "rolled back"
	EventUndecided  EventKind = "left undecided"
	EventStarted    EventKind = "started" // a call of a handler whose end is not recorded
	EventHandled    EventKind = "handled"
	EventFailed     EventKind = "failed"
)

func (h *history) events() []Event {
	events := slices.Concat(h.senderEvents(), h.copyEvents(), h.attemptEvents())
	slices.SortStableFunc(events, func(x, y Event) int { return cmp.Or(x.Time.Compare(y.Time), cmp.Compare(x.rank(), y.rank())) })
	return events
}

// rank puts an event before what it causes in the same millisecond.
func (e *Event) rank() int {
	beforeGroups := []EventKind{EventSent, EventHalfStored, EventChecked, EventUndecided, EventCommitted, EventRolledBack, EventAbandoned, EventDelayed, EventRecalled, EventStored}
	switch {
	case e.Group == "":
		return slices.Index(beforeGroups, e.Kind) - len(beforeGroups)
	case e.Kind == EventDeadLettered:
		return math.MaxInt - 1
	case e.Kind == EventResent:
		return math.MaxInt
	case e.OffsetMsgID == "": // the call, after the copy that it is given
		return 2*e.Attempt + 1
	default:
		return 2 * e.Attempt
	}
}

func (h *history) senderEvents() (events []Event) {
	if len(h.copies) > 0 {
		first := h.copies[0]
		sent := Event{Time: knownTime(first.BornTime.UnixMilli()), Kind: EventSent}
		if first.group == "" { // a later copy may be from a consumer or the broker
			sent.Client = first.BornHost.String()
		}
		if sent.Time.After(first.StoreTime) { // the sender's clock is ahead
			sent.Time = first.StoreTime
		}
		events = append(events, sent)
	}
	described := false
	for _, r := range h.records {
		e := Event{Time: r.Time, Client: r.Group, Took: r.Took}
		switch {
		case r.Kind == tracerecord.Pub && len(h.copies) > 0 && !described:
			events[0].Took, described = r.Took, true
			continue
		case r.Kind == tracerecord.Pub:
			e.Kind = EventSent
		case r.Verdict == tracerecord.Commit:
			e.Kind = EventCommitted
		case r.Verdict == tracerecord.Rollback:
			e.Kind = EventRolledBack
		case r.Kind == tracerecord.EndTransaction:
			e.Kind = EventUndecided
		case r.Kind == tracerecord.Recall && r.Success && !slices.ContainsFunc(h.copies, func(c *storedCopy) bool { return isRecall(c.Message) }):
			e.Kind = EventRecalled
		default:
			continue
		}
		events = append(events, e)
	}
	return events
}

func (h *history) copyEvents() (events []Event) {
	before := map[string]*storedCopy{} // by group
	for _, c := range h.copies {
		e := Event{Time: c.StoreTime, Kind: c.eventKind(before[c.group]), Group: c.group, Queue: c.Queue, QueueOffset: c.QueueOffset, OffsetMsgID: c.OffsetMsgID}
		if e.Kind != EventRecalled {
			e.Due = c.due
		}
		if c.group != "" && !c.isDeadLetter() {
			e.Attempt = c.ReconsumeTimes + 1
		}
		if !c.parked || !c.isDeadLetter() {
			events = append(events, e)
		}
		before[c.group] = c
	}
	return events
}

// eventKind says what c stands for. before is the copy before it for the same group or groups, if any.
func (c *storedCopy) eventKind(before *storedCopy) EventKind {
	switch {
	case isRecall(c.Message):
		return EventRecalled
	case c.isAbandoned():
		return EventAbandoned
	case c.isHalf() && before != nil && before.isHalf():
		return EventChecked
	case c.isHalf():
		return EventHalfStored
	case c.group == "" && c.parked:
		return EventDelayed
	case c.group == "":
		return EventStored
	case c.isDeadLetter():
		return EventDeadLettered
	case before != nil && before.isDeadLetter() && c.isResendOf(before):
		return EventResent
	case c.parked:
		return EventRetryScheduled
	default:
		return EventRetryQueued
	}
}

// isResendOf tells a resend from the first retry after a reset, which counts its failures anew.
// A resend counts on from the letter or, for a POP group, from 0.
func (c *storedCopy) isResendOf(letter *storedCopy) bool {
	return c.ReconsumeTimes == 0 || c.ReconsumeTimes >= letter.ReconsumeTimes
}

func (h *history) attemptEvents() (events []Event) {
	for _, a := range h.attempts {
		e := Event{Time: a.began, Kind: EventStarted, Group: a.group, Attempt: a.number, Took: a.took}
		if a.succeeded {
			e.Kind = EventHandled
		} else if a.ended {
			e.Kind = EventFailed
		}
		events = append(events, e)
	}
	return events
}

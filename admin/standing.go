package admin

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/revive"
)

// Standing is what a consumer group has done with a message.
type Standing struct {
	Group   string  `json:"group"`
	Outcome Outcome `json:"outcome"`

	// Reason gives the evidence, or says why there is too little. It may hold a filter or a handler's error: escape it.
	Reason string `json:"reason"`

	// Attempt is the call of the handler that runs or comes next, from 1, and Next is when it is due. Each is zero if it is not known.
	Attempt int       `json:"attempt,omitempty"`
	Next    time.Time `json:"next,omitzero"`

	// The rest is about one copy: that given to Track or, in a Timeline, the newest for this group.

	// Passed says that the group's committed offset is beyond the copy. So it
	// was handled, sent back for a retry, filtered out or skipped, or else it is Leased.
	Passed bool `json:"passed"`

	// Leased says that the group has taken the copy by POP, and has not acked it.
	Leased bool `json:"leased"`

	// Ahead is how many messages the group has to get through before this one,
	// or -1 if the broker has no offset for it, as for a broadcasting group.
	Ahead int64 `json:"ahead"`
}

// Outcome is how far a message has got with one group.
type Outcome string

// The outcomes. An offset does not show whether a group handled a message or began after
// it, so OutcomeConsumed must come from the trace, a member of ours, or a POP ack.
const (
	OutcomeConsumed     Outcome = "consumed"
	OutcomeFilteredOut  Outcome = "filtered out"
	OutcomeWaiting      Outcome = "waiting" // its first attempt is to come, or has not ended
	OutcomeRetrying     Outcome = "retrying"
	OutcomeDeadLettered Outcome = "dead-lettered"
	OutcomeUnknown      Outcome = "unknown"
)

// Track says what each group has done with the message of which m is a copy, as
// [Admin.Timelines] does. For a retry or a dead letter it tells only of that copy's group.
func (a *messageAdmin) Track(ctx context.Context, m *Message) ([]Standing, error) {
	defer a.running()()
	if m == nil || m.ID == "" || m.OffsetMsgID == "" {
		return nil, invalid.Field("Message", "it must be one that this package has found")
	}
	tr, err := a.newTracker(ctx)
	if err != nil {
		return nil, err
	}
	h, err := tr.history(ctx, m)
	if err != nil {
		return nil, err
	}
	tracked, groups := tr.classify(ctx, m, m.Topic, h.groups), h.groups
	if tracked.group != "" {
		groups = []string{tracked.group}
	}
	standings := tr.standings(ctx, h, groups)
	for i, s := range standings {
		p := tr.position(ctx, h, s.Group, tracked)
		if errors.Is(p.err, errQueueMoved) {
			return nil, p.err
		}
		standings[i].Passed, standings[i].Leased, standings[i].Ahead = p.passed, p.leased, p.ahead
	}
	return standings, tr.err()
}

func (tr *tracker) standings(ctx context.Context, h *history, groups []string) []Standing {
	stage := h.stage()
	if stage == StageRecalled || stage == StageRolledBack || stage == StageAbandoned {
		return nil
	}
	standings := make([]Standing, len(groups))
	for i, name := range groups {
		e := evidence{history: h, group: h.consumers.groups[name], copy: h.lastCopy(name)}
		if e.group == nil {
			e.group = &Group{Name: name}
		}
		if e.copy != nil && e.copy.parked && e.copy.group == "" && stage == StageMissing { // it has moved on since
			e.copy = nil
		}
		if e.position = tr.position(ctx, h, name, e.copy); e.copy != nil {
			e.overdue = tr.overdue(ctx, e.copy)
		}
		e.failedNodes = tr.failedNodes()
		s := e.decide()
		s.Group, s.Passed, s.Leased, s.Ahead = name, e.position.passed, e.position.leased, e.position.ahead
		standings[i] = s
	}
	return standings
}

// position is what a broker knows of a group and one copy.
type position struct {
	passed bool
	ahead  int64
	err    error // why the offset cannot be read

	// Of a group that has used POP.
	leased, acked bool
	leaseEnd      time.Time
	uncounted     string // why a lease may be missing
}

func (tr *tracker) position(ctx context.Context, h *history, group string, c *storedCopy) position {
	p := position{ahead: -1}
	if c == nil || c.parked || c.isDeadLetter() {
		return p
	}
	var offset int64
	if offset, p.err = tr.storedOffset(ctx, h.consumers, group, c.Queue); offset >= 0 {
		p.passed, p.ahead = offset > c.QueueOffset, max(c.QueueOffset-offset, 0)
	}
	leases := h.consumers.leases[c.Queue.Broker]
	if !h.consumers.pops[group] {
		return p
	}
	p.uncounted = leases.uncounted
	queue := revive.Queue{Group: tr.namespace.Wrap(group), Topic: tr.namespace.Wrap(c.Queue.Topic), ID: c.Queue.ID}
	for lease, unacked := range leases.ledger {
		if lease.Queue == queue && slices.Contains(unacked, c.QueueOffset) {
			p.leased, p.leaseEnd = true, knownTime(lease.End)
		}
	}
	p.acked = !p.leased && slices.ContainsFunc(leases.entries, func(e revive.Entry) bool {
		return e.IsAck && e.Queue == queue && slices.Contains(e.Offsets, c.QueueOffset)
	})
	return p
}

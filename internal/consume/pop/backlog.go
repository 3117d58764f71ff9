package pop

import (
	"cmp"
	"context"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
)

// backlogInterval is how often a stream that makes no POP asks for its backlog.
const backlogInterval = 5 * time.Second

// head is the first message of a queue that no member has popped.
type head struct {
	offset int64
	count  int64     // of the messages from there on
	since  time.Time // when it was first seen waiting
}

// noteBacklogLocked takes in the answer to a POP. What waits behind its messages is about as old as the last of them.
func (s *stream) noteBacklogLocked(backlog int64, messages []message) {
	s.backlog, s.lastPop = backlog, time.Now()
	switch {
	case backlog == 0:
		s.backlogSince = time.Time{}
	case len(messages) > 0:
		s.backlogSince = time.UnixMilli(messages[len(messages)-1].stored)
	default:
		s.backlogSince = s.lastPop
	}
}

// watchBacklog keeps the backlog up to date while the stream is paused or has no
// room. That is when the backlog matters, and no POP tells of it.
func (s *stream) watchBacklog() {
	var heads []head // at the last measurement, if no POP has followed
	var lastPop time.Time
	for backoff.Sleep(s.ctx, backlogInterval) {
		var queues int
		var since time.Time
		if !s.streams.holds(func() bool {
			if !s.lastPop.Equal(lastPop) {
				heads = nil
			}
			lastPop, queues, since = s.lastPop, s.queues, s.backlogSince
			return s.inLine > 0 && time.Since(lastPop) >= backlogInterval/2
		}) {
			continue
		}
		measured, err := s.readHeads(s.ctx, queues)
		if err != nil {
			s.reportFailure("measuring the backlog", err)
			continue
		}
		for id := range measured {
			if h := &measured[id]; heads == nil {
				h.since = cmp.Or(since, h.since)
			} else if id < len(heads) && heads[id].offset == h.offset && heads[id].count > 0 { // no other member has taken it
				h.since = heads[id].since
			}
		}
		heads = measured
		s.streams.update(func() {
			if s.lastPop.Equal(lastPop) {
				s.backlog, s.backlogSince = sumHeads(heads)
			}
		})
	}
}

// readHeads returns the head of each queue. A POP moves the group's offset, so that is where the backlog begins.
func (s *stream) readHeads(ctx context.Context, queues int) ([]head, error) {
	session, heads := s.streams.env.Session, make([]head, queues)
	for id := range heads {
		q := rocketmq.Queue{Topic: s.queue.Topic, Broker: s.queue.Broker, ID: id}
		end, err := session.MaxOffset(ctx, q)
		if err != nil {
			return nil, err
		}
		offset, err := session.QueryOffset(ctx, s.streams.config.Group, q)
		if err != nil {
			return nil, err
		}
		heads[id] = head{offset: offset, count: max(end-offset, 0), since: time.Now()}
	}
	return heads, nil
}

func sumHeads(heads []head) (backlog int64, since time.Time) {
	for _, h := range heads {
		if backlog += h.count; h.count > 0 && (since.IsZero() || h.since.Before(since)) {
			since = h.since
		}
	}
	return backlog, since
}

// noteAge raises OldestAge to that of a message which was stored at the given time.
func (status *Status) noteAge(stored time.Time) {
	if !stored.IsZero() {
		status.OldestAge = max(status.OldestAge, time.Since(stored))
	}
}

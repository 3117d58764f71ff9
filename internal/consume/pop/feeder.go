package pop

import (
	"context"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/consume/dispatch"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// feeder gives popped messages to a handler pool, and settles them by what their handlers return.
type feeder struct {
	streams *Streams
	pool    *dispatch.Pool
	keeper  keeper

	demand    demand
	otherWork int     // handlers that run for the pool's other sources, as last seen
	filling   *source // that was last given room
	running   []*call
	spare     []*call
}

// call is one call of a handler.
type call struct {
	ctx       context.Context
	cancel    context.CancelCauseFunc
	messages  []*message
	index     int  // in feeder.running
	abandoned bool // by a shutdown, which has handed its messages back
}

// Feed makes pool the taker of ss.
func (ss *Streams) Feed(pool *dispatch.Pool) {
	f := &feeder{streams: ss, pool: pool}
	ss.taker, f.keeper.feeder = f, f
}

func (f *feeder) sourceLocked(s *stream) *source {
	if s.source == nil {
		s.source = &source{feeder: f, stream: s, ask: 1}
		s.source.slot = f.pool.Scheduler().Add(s.source)
	}
	return s.source
}

func (f *feeder) freeLocked(batchSize int) (free, worthAPop int) {
	if f.pool.RateWait() > maxWait {
		return -f.demand.queued, 1
	}
	return f.demand.free(time.Now(), f.pool.Capacity()-f.otherWork, f.pool.RateLimit(), batchSize)
}

func (f *feeder) claimLocked(c *claim) bool {
	batchSize := c.subscription.Handler.BatchSize
	s := f.sourceLocked(c.stream)
	wanted := min(c.count, s.ask)
	free, worthAPop := f.freeLocked(batchSize)

	// Streams that split the room for one batch would each wait for the rest of it.
	if missing := s.missingLocked(); missing > 0 && free < missing && s.more {
		free, worthAPop = missing, 1
	} else if other := f.filling; other != nil && other != s && !other.stream.stopped && (other.more || other.stream.requested > 0) {
		free -= other.missingLocked() * batchSize / other.stream.subscription.Handler.BatchSize
	}
	if free < min(wanted, worthAPop) {
		f.keeper.wakeLocked() // the pool says nothing when it changes its limits, or finishes other work
		return false
	}
	c.count, c.invisible = min(wanted, free), f.streams.config.InvisibleTime
	f.demand.add(c.count, batchSize)
	f.filling = s
	return true
}

func (f *feeder) unclaimLocked(c *claim) { f.demand.add(-c.count, c.subscription.Handler.BatchSize) }

func (f *feeder) addLocked(c *claim, messages []*message) {
	f.demand.add(len(messages), c.subscription.Handler.BatchSize)
	f.sourceLocked(c.stream).addLocked(c, messages)
	if len(messages) > 0 {
		f.keeper.wakeLocked()
	}
}

func (f *feeder) stopLocked(s *stream) {
	f.sourceLocked(s).removeLocked(func(m *message) bool {
		f.keeper.settleLocked(m, dispatch.Result{Action: dispatch.Release})
		return true
	})
}

// beginCallLocked returns a call without messages. Its context has served earlier calls,
// which is safe because the pool gives each handler one of its own below it.
func (f *feeder) beginCallLocked() (c *call) {
	if last := len(f.spare) - 1; last >= 0 {
		c, f.spare = f.spare[last], f.spare[:last]
	} else {
		c = new(call)
		c.ctx, c.cancel = context.WithCancelCause(f.streams.env.HandlerCtx)
	}
	c.index, f.running = len(f.running), append(f.running, c)
	f.demand.calls++
	return c
}

func (f *feeder) endCallLocked(c *call, b *dispatch.Batch, results []dispatch.Result) {
	if c.abandoned {
		return
	}
	last := f.running[len(f.running)-1]
	last.index, f.running[c.index] = c.index, last
	f.running = f.running[:len(f.running)-1]
	f.demand.finished(len(c.messages), b.Took, b.Ended)
	s, failed := c.messages[0].stream, 0
	for i, m := range c.messages {
		if results[i].Err != nil {
			s.lastFailure, failed = results[i].Err, failed+1
		}
		f.keeper.settleLocked(m, results[i])
	}
	s.work.Consumed(b.Ended, len(results)-failed, failed, b.Took)
	if clear(c.messages); c.ctx.Err() == nil {
		c.messages, f.spare = c.messages[:0], append(f.spare, c)
	}
}

func (f *feeder) runningLocked() int { return len(f.running) }

func (f *feeder) abandonLocked() {
	for _, c := range f.running {
		c.abandoned = true
		for _, m := range c.messages {
			if !m.fragile && !m.renewal.deleted { // its dead letter would be made from what the handler is still using
				f.keeper.settleLocked(m, dispatch.Result{Action: dispatch.Release})
			}
		}
	}
	f.running = nil
	f.keeper.stopLocked()
}

func (f *feeder) describeLocked(s *stream, status *Status) {
	for _, c := range f.running {
		if c.messages[0].stream == s {
			status.Running += len(c.messages)
			noteAges(status, c.messages, true)
		}
	}
	if s.source != nil {
		noteAges(status, s.source.waiting, false)
	}
}

func noteAges(status *Status, messages []*message, running bool) {
	for _, m := range messages {
		status.noteUnsettled(remote.Unsettled{Offset: m.lease.handle.Offset, ID: m.id, Stored: m.stored, Running: running})
		status.noteAge(m.arrived) // for a broker whose clock is ahead of ours
	}
}

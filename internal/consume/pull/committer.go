package pull

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/request"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
)

// maxRepeatGap is the most heartbeat intervals between two repeats of an idle queue's commit.
const maxRepeatGap = 4

// committer stores one queue's offset: at most once in each interval, and one
// commit at a time, since a broker runs requests in any order and keeps the last.
type committer struct {
	config   *Config
	env      *Env
	source   *source
	verifier *verifier
	broker   *brokerState

	turn      chan struct{} // held during a commit; it guards marked
	marked    landmark      // as the store has it
	due       atomic.Bool   // the timer is set for a commit, and not for a repeat
	hasStored atomic.Bool
	running   sync.WaitGroup

	mu        sync.Mutex
	timer     *time.Timer // nil before start and after stop
	last      time.Time
	repeatGap time.Duration
}

// start makes the first commit at once.
func (c *committer) start() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.due.Store(true)
	c.timer = time.AfterFunc(time.Hour, c.tick)
	c.tickAfterLocked(0)
}

// tickAfterLocked sets no timer that has expired already. Go 1.26 can crash on one under synctest with the race detector.
func (c *committer) tickAfterLocked(wait time.Duration) {
	if wait > 0 {
		c.timer.Reset(wait)
		return
	}
	c.timer.Stop()
	go c.tick()
}

// soon asks for a commit. It does not block.
func (c *committer) soon() {
	if c.due.Load() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer != nil && !c.due.Swap(true) {
		c.tickAfterLocked(c.config.CommitInterval - time.Since(c.last))
	}
}

func (c *committer) tick() {
	c.mu.Lock()
	if c.timer == nil {
		c.mu.Unlock()
		return
	}
	c.running.Add(1)
	defer c.running.Done()
	repeat, interval := !c.due.Load(), c.env.Session.Config.HeartbeatBrokerInterval
	c.repeatGap = min(2*c.repeatGap, maxRepeatGap*interval)
	if !repeat {
		c.repeatGap = interval
	}
	c.mu.Unlock()

	// A repeat mends an idle queue's offset. The commit that a broker ran last may
	// be one that timed out, or a former owner's. But a reader with assigned queues
	// that has stored nothing must not overwrite another consumer's offset.
	if repeat && !c.config.Broadcasting && (!c.config.SelfAssigned || c.hasStored.Load()) {
		c.source.update(func() { c.source.position.recommit = true })
	}
	// A commit is never cancelled for the next one: the broker might run them in the other order.
	err := c.commit(c.env.RequestCtx)
	if err != nil {
		c.env.reportFailure("committing offsets", c.source.queue, err)
	}

	c.mu.Lock()
	if c.timer != nil {
		c.due.Store(false)
		c.tickAfterLocked(c.env.Session.Align(c.repeatGap))
		if !repeat {
			c.last = time.Now()
		}
	}
	c.mu.Unlock()
	if _, pending := c.pending(); pending || err != nil {
		c.soon()
	}
}

// stop waits for the commit that is under way, and makes no more by itself.
func (c *committer) stop() {
	c.mu.Lock()
	if c.timer != nil {
		c.timer.Stop()
		c.timer = nil
	}
	c.mu.Unlock()
	c.running.Wait()
}

// pending returns the offset to commit, and whether the store lacks it.
func (c *committer) pending() (offset int64, _ bool) {
	c.source.mu.Lock()
	defer c.source.mu.Unlock()
	return c.pendingLocked()
}

func (c *committer) pendingLocked() (int64, bool) {
	s := c.source
	offset, known := s.commitOffsetLocked()
	return offset, known && s.leaseHoldsLocked() && (offset != s.position.committed || s.position.recommit)
}

// commit stores the source's offset, unless the store has it.
func (c *committer) commit(ctx context.Context) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := c.broker.untilNewMaster(ctx)
	defer cancel()
	s := c.source
	offset, pending, err := c.verifiedOffset(ctx)
	if err == nil {
		err = c.mark(ctx)
	}
	if err == nil && pending {
		err = c.env.Store.Write(ctx, s.queue, offset)
	}
	if !pending {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.position.recommit = true // it may have been stored all the same
		return fmt.Errorf("rocketmq: committing offset %d of %s: %w", offset, s.queue, err)
	}
	s.position.committed = offset
	c.hasStored.Store(true)
	return nil
}

// mark stores the queue's landmark, by which a later owner can tell whether the offset is still right.
func (c *committer) mark(ctx context.Context) (err error) {
	s := c.source
	s.mu.Lock()
	last := s.position.last
	s.mu.Unlock()
	if last.exists() && last != c.marked {
		if err = c.env.Positions.MarkMessage(ctx, s.queue, last.offset, last.storeTime); err == nil {
			c.marked = last
		}
	}
	return err
}

// verifiedOffset is pending, once the offset is known to be right on the connection that will carry it.
func (c *committer) verifiedOffset(ctx context.Context) (offset int64, pending bool, err error) {
	s := c.source
	for {
		// A broadcasting member's store is its own, and must not wait for a broker that is away.
		var conn session.Connection
		if !c.config.Broadcasting {
			conn, err = c.env.Session.MasterConnection(ctx, c.env.Session.BrokerOf(s.queue))
		}
		s.mu.Lock()
		offset, pending = c.pendingLocked()
		p := &s.position
		ready := c.config.Broadcasting || s.window == nil || !p.needsCheck(conn)
		if ready && pending {
			p.recommit = false
		}
		s.mu.Unlock()
		if ready || err != nil {
			return offset, pending, err
		}
		if err = c.verifier.verify(ctx); err != nil {
			return offset, pending, err
		}
	}
}

// commitLast follows stop. It returns an error if work that was done is not stored.
func (c *committer) commitLast() error {
	err := insist(c.env.RequestCtx, func() error { return c.commit(c.env.RequestCtx) })
	if err == nil {
		return nil
	}
	c.env.reportFailure("committing offsets", c.source.queue, err)
	c.source.mu.Lock()
	defer c.source.mu.Unlock()
	if offset, _ := c.source.commitOffsetLocked(); offset == c.source.position.committed {
		return nil
	}
	return err
}

// insist tries a closing request up to three times, but only once on a broker that is silent.
func insist(ctx context.Context, try func() error) error {
	pace := backoff.Backoff{Min: 50 * time.Millisecond, Max: time.Second}
	for tries := 1; ; tries++ {
		err := try()
		if err == nil || tries == 3 || request.IsFinal(err) || errors.Is(err, context.DeadlineExceeded) || !pace.Wait(ctx) {
			return err
		}
	}
}

package pull

import (
	"cmp"
	"context"
	"math"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/tally"
	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
)

const maxRetryDoublings = 5

// source is one queue's fetched messages, as a [dispatch.Source]. It does no I/O.
// Methods whose names end in Locked need its mutex.
type source struct {
	config     *Config
	queue      rocketmq.Queue
	retries    retryRole
	pauses     *dispatch.Pauses
	slot       *dispatch.Slot
	handlerCtx context.Context
	progress   wakeup.Signal // for the drain

	// These are called with the mutex held, and must not block.
	commitSoon func()
	sendBack   func(*entry, dispatch.Result) // begins to send a message back

	mu          sync.Mutex
	window      *window // nil until the position is known, and again after the last commit
	pendingSeek *int64  // a position that came before that
	position    position
	flow        flow
	lease       lease
	handOver    handOver
	stats       stats

	paused      bool
	orphans     int   // running messages of a window that was discarded
	lastToStart int64 // falls when the hand-over begins
	batchTimer  *time.Timer
	fetchErr    error // why locking, reading the offset or pulling fails
	retryErr    error // why the last message failed, or its send-back does
}

// lease is how far an ordered consumer may trust its lock on the queue.
type lease struct {
	renewed time.Time
	doubted bool // the broker may have forgotten the lock
	lost    bool
}

func newSource(handlerCtx context.Context, config *Config, q rocketmq.Queue, scheduler *dispatch.Scheduler, b *budget) *source {
	s := &source{config: config, queue: q, handlerCtx: handlerCtx, progress: wakeup.New(), lastToStart: math.MaxInt64}
	s.slot, s.flow.account, s.stats.work = scheduler.Add(s), b.open(), tally.NewCounter()
	return s
}

// update runs change under the mutex, and then looks at what may start.
func (s *source) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.changedLocked()
}

// changedLocked follows anything that may have let a message start, or a drain end.
func (s *source) changedLocked() {
	s.offerLocked()
	if s.handOver.isUnderWay() {
		s.progress.Notify()
	}
}

// offerLocked tells the pool whether a message may start.
func (s *source) offerLocked() {
	if s.retries.owner {
		s.divertLocked()
	}
	s.slot.SetReady(s.hasWorkLocked())
}

func (s *source) canStartLocked() bool { return s.hasWorkLocked() && s.leaseHoldsLocked() }

// hasWorkLocked is canStartLocked without the lease, so that the clock is read only when a message is taken.
func (s *source) hasWorkLocked() bool {
	if s.window == nil || s.paused {
		return false
	}
	head := s.window.peek()
	if head == nil || head.offset > s.lastToStart {
		return false
	}
	if s.config.Ordered() && (s.orphans > 0 || s.config.needsLock() && s.lease.doubted) {
		return false
	}
	return !s.config.Pushes || s.handOver.isUnderWay() || s.window.count[waiting] >= head.handler.BatchSize || !s.awaitsBatchLocked(head)
}

// leaseHoldsLocked reports whether no other member can have taken the queue from an ordered consumer.
func (s *source) leaseHoldsLocked() bool {
	return !s.config.needsLock() || !s.lease.lost && time.Since(s.lease.renewed) < lockLease
}

// awaitsBatchLocked reports whether a batch that is not full should wait for more.
func (s *source) awaitsBatchLocked(head *entry) bool {
	if s.flow.filling {
		return true
	}
	if s.config.BatchWait == 0 || s.flow.full {
		return false
	}
	left := s.config.BatchWait - time.Since(head.since)
	if left <= 0 {
		return false
	}
	if s.batchTimer == nil {
		s.batchTimer = time.AfterFunc(left, func() { s.update(func() {}) })
	}
	s.batchTimer.Reset(left)
	return true
}

// Take implements [dispatch.Source].
func (s *source) Take(b *dispatch.Batch, limit int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.canStartLocked() || s.handlerCtx.Err() != nil {
		s.slot.SetReady(false)
		return
	}
	b.Context, b.Handler = s.handlerCtx, s.window.peek().handler
	if limit == 0 {
		limit = b.Handler.BatchSize
	}
	b.Messages = s.window.take(b.Messages, limit, s.lastToStart)
	for _, m := range b.Messages {
		e := m.Ref.(*entry)
		m.Delivery.ReconsumeTimes, m.Delivery.Backlog = e.failures, max(s.flow.maxOffset-e.offset-1, 0)
		if s.handOver.isUnderWay() {
			e.since = time.Now()
		}
		if !s.config.Pushes { // from here on the memory is the application's
			s.freeLocked(e)
		}
	}
	if !s.config.Pushes {
		s.stats.consumed(time.Now(), len(b.Messages), 0, 0)
	}
	s.offerLocked()
	s.refillLocked()
}

// Finish implements [dispatch.Source].
func (s *source) Finish(b *dispatch.Batch, results []dispatch.Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changedLocked()
	if b.Messages[0].Ref.(*entry).window != s.window {
		s.orphans -= len(results)
		return
	}
	failed := 0
	for i := range results {
		e, result := b.Messages[i].Ref.(*entry), &results[i]
		if e.state != running { // a hand-over has stopped waiting for it
			continue
		}
		e.delivery = result.Delivery
		if result.Err != nil {
			failed++
		}
		switch {
		case result.Action == dispatch.Ack:
			s.settleLocked(e)
		case result.Action == dispatch.Release:
			s.window.requeue(e)
		case result.Action == dispatch.Retry && s.retriesInPlace():
			s.retryErr = result.Err
			s.suspendLocked(e, result.Delay)
		default:
			s.retryErr = result.Err
			s.window.move(e, sendingBack)
			s.sendBack(e, *result)
		}
	}
	s.stats.consumed(b.Ended, len(results)-failed, failed, b.Took)
	if failed > 0 && s.window.count[suspended] > 0 && s.window.peek() == nil {
		s.evictLocked()
	}
}

// retriesInPlace holds for a dead letter because its copy in the retry topic
// would keep the old count, and name the topic that it first had.
func (s *source) retriesInPlace() bool {
	return s.config.Ordered() || s.config.Broadcasting || names.IsDeadLetter(s.queue.Topic)
}

// suspendLocked has a failed message start again from memory.
func (s *source) suspendLocked(e *entry, chosen time.Duration) {
	delay := s.config.RetryPause
	// A message that the broker should have taken must not stop thousands of healthy ones for minutes.
	holdsUpOthers := !s.retriesInPlace() && len(s.window.entries) >= s.config.SpanLimit && s.window.unsettled() < s.config.QueueLimit
	if !s.config.Ordered() && !holdsUpOthers {
		delay <<= min(e.failures, maxRetryDoublings)
	}
	delay = cmp.Or(chosen, delay)
	e.failures, e.since = e.failures+1, time.Now().Add(delay)
	s.window.move(e, suspended)
	e.retry = time.AfterFunc(delay, func() {
		s.update(func() {
			if e.window != s.window {
				return
			}
			if s.awaitsRetryLocked(e) {
				s.window.requeue(e)
			} else {
				e.retry.Reset(time.Second) // the hand-over may be called off
			}
		})
	})
}

// sentBack ends what sendBack began. A message that no broker took is retried in place.
func (s *source) sentBack(e *entry, taken bool, delay time.Duration) {
	s.update(func() {
		if e.window != s.window {
			return
		}
		s.handOver.sendBacksFailSince = time.Time{}
		if taken {
			s.settleLocked(e)
		} else {
			s.suspendLocked(e, delay)
		}
	})
}

// sendBackFailed reports whether the message is still worth sending back.
func (s *source) sendBackFailed(e *entry, err error) (current bool) {
	s.update(func() {
		if current = e.window == s.window; current {
			s.retryErr, s.handOver.sendBacksFailSince = err, cmp.Or(s.handOver.sendBacksFailSince, time.Now())
		}
	})
	return current
}

// settleLocked lets the commit pass a message of the current window.
func (s *source) settleLocked(e *entry) {
	s.window.settle(e)
	s.freeLocked(e)
	s.commitSoon()
}

// open begins the window at offset, or where a seek has asked for meanwhile.
func (s *source) open(offset int64) {
	s.update(func() {
		if s.pendingSeek != nil {
			offset, s.position.sought = *s.pendingSeek, true
		}
		s.window, s.fetchErr, s.stats.unbrokenFrom = newWindow(s.config.Order, offset), nil, offset
	})
}

// seekLocked moves the queue to offset. What was fetched is dropped, and the
// results of running handlers will be ignored.
func (s *source) seekLocked(offset int64) {
	if s.window == nil {
		s.pendingSeek = &offset
		return
	}
	s.replaceWindowLocked(newWindow(s.config.Order, offset))
	s.stats.unbrokenFrom = offset
	s.position.forgetMessages()
	s.position.sought, s.position.recommit = true, true
	s.flow.evicted, s.flow.resumeAt, s.retryErr = nil, time.Time{}, nil
	s.commitSoon()
}

func (s *source) replaceWindowLocked(next *window) {
	for _, e := range s.window.entries {
		if e.retry != nil {
			e.retry.Stop()
		}
		s.freeLocked(e)
	}
	if s.config.Pushes {
		s.orphans += s.window.count[running]
	}
	s.window = next
	s.flow.interrupt()
	s.changedLocked()
}

// commitOffsetLocked is what a commit would store. Until the window opens, only a seek gives one.
func (s *source) commitOffsetLocked() (offset int64, known bool) {
	switch {
	case s.window != nil:
		return s.window.commitOffset(), true
	case s.pendingSeek != nil:
		return *s.pendingSeek, true
	default:
		return 0, false
	}
}

// close drops the messages. The source is of no more use.
func (s *source) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pendingSeek = nil
	if s.window != nil {
		s.replaceWindowLocked(nil)
	}
	if s.batchTimer != nil {
		s.batchTimer.Stop()
	}
	s.flow.account.close()
}

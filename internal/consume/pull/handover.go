package pull

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/sendback"
)

const (
	// LongCall is how long a hand-over holds back other messages before it takes a running handler for a long one.
	LongCall = 500 * time.Millisecond

	// CancelGrace is how long handlers are waited for once their context has been cancelled.
	CancelGrace = 250 * time.Millisecond

	// briefPatience is how long a hand-over waits where waiting may be of no use: for messages
	// that were polled and may never be acknowledged, or beside a client that does not wait for us.
	briefPatience = 4500 * time.Millisecond

	// retryPatience is how long a hand-over goes on retrying what fails.
	retryPatience = 3 * time.Second

	// fewFailures is how often a message may have failed and still be retried after retryPatience, which one long call can use up.
	fewFailures = 2

	// cutOffPatience is how long what was cut off may take to be sent back. The last commit needs time too.
	cutOffPatience = 2 * time.Second

	// slowHandOver is how long a queue's messages wait before that is reported.
	slowHandOver = 10 * time.Second
)

// stage is how far a queue is in leaving its member.
//
//	owned   → moving     it is assigned to another member
//	moving  → owned      it is assigned to us again
//	moving  → leaving    its handlers have finished
//	any     → leaving    a shutdown, an Unsubscribe or a lost lock
//	leaving → committed  nothing more is sent back
type stage uint8

const (
	owned stage = iota
	moving
	leaving
	committed
)

// handOver is a source's part in giving up its queue.
type handOver struct {
	stage     stage
	began     time.Time
	stopFetch context.CancelFunc

	retriesOver        bool      // what keeps failing is left to the next owner
	sendBacksFailSince time.Time // zero while they succeed

	// nextOwnerWaits is false beside other clients, which take a concurrent queue without its lock.
	nextOwnerWaits bool

	// shuttingDown counts the running messages whose handlers have called Shutdown, and wait for it.
	shuttingDown int
}

func (h *handOver) isUnderWay() bool { return h.stage != owned }

func (h *handOver) hasGivenUpSendBacks() bool {
	return h.retriesOver && !h.sendBacksFailSince.IsZero() && time.Since(h.sendBacksFailSince) >= retryPatience
}

// move begins to hand the queue to another member. It does not block.
func (s *source) move(nextOwnerWaits bool) { s.beginHandOver(moving, nextOwnerWaits) }

// leave gives the queue up for good. It does not block.
func (s *source) leave() { s.beginHandOver(leaving, true) }

func (s *source) beginHandOver(to stage, nextOwnerWaits bool) {
	s.update(func() {
		h := &s.handOver
		if h.stage >= to {
			return
		}
		if h.stage == owned {
			h.began = time.Now()
		}
		h.stage, h.nextOwnerWaits = to, nextOwnerWaits
		if s.window == nil || !s.config.Pushes || s.config.Order == dispatch.ByQueue {
			h.stage = leaving // there is nothing to serve beside a long call
		}
		h.stopFetch()
		s.holdBackLocked()
	})
}

// holdBackLocked lets only messages up to the highest that has started run, so that one offset can say all that was done.
func (s *source) holdBackLocked() {
	if s.window != nil && s.config.Pushes {
		s.lastToStart = min(s.lastToStart, s.window.highestStarted)
	} else {
		s.lastToStart = -1
	}
}

// keep calls off a hand-over, if no other member can have begun on the queue.
func (s *source) keep() {
	s.update(func() {
		if h := &s.handOver; h.stage == moving && h.nextOwnerWaits {
			s.progress.Notify()
			s.handOver, s.lastToStart = handOver{stopFetch: h.stopFetch}, math.MaxInt64
		}
	})
}

// resume lets every message start again, unless the hand-over is past the given stage.
// It returns the context to fetch under, which ends at the hand-over's next stage.
func (s *source) resume(parent context.Context, latest stage) context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx, cancel := context.WithCancel(parent)
	s.handOver.stopFetch()
	s.handOver.stopFetch = cancel
	if s.handOver.stage > latest {
		cancel()
	} else {
		s.lastToStart = math.MaxInt64
		s.changedLocked()
	}
	return ctx
}

// isDrainedLocked reports whether waiting longer would spare the next owner nothing.
func (s *source) isDrainedLocked(consumerClosed bool) bool {
	w, h := s.window, &s.handOver
	switch {
	case !s.config.Pushes && consumerClosed:
		return true // the application is the one that shuts down, so it is not working on what it polled
	case w.count[running] > 0 || s.orphans > 0:
		return !s.config.Ordered() && s.isOverdueLocked()
	case s.lease.lost:
		return true // nothing more can be committed
	case w.count[sendingBack] > 0 && !h.hasGivenUpSendBacks():
		return false
	case !w.wouldRepeat():
		return true
	// Below, finished messages lie behind an unfinished one, which is worth waiting for if it can still run.
	case s.canStartLocked(), s.config.Ordered() && s.lease.doubted && !h.retriesOver:
		return false
	default:
		return w.count[suspended] == 0 || !slices.ContainsFunc(w.entries, s.awaitsRetryLocked)
	}
}

// awaitsRetryLocked reports whether e is suspended, and no hand-over has left it to the next owner.
func (s *source) awaitsRetryLocked(e *entry) bool {
	isWorthIt := e.failures <= fewFailures && e.offset <= s.lastToStart && time.Until(e.since) <= retryPatience
	return e.state == suspended && (!s.handOver.retriesOver || isWorthIt)
}

// isOverdueLocked reports whether all that runs has been waited for long enough.
func (s *source) isOverdueLocked() bool {
	h, patience := &s.handOver, s.config.ConsumeTimeout+time.Second
	if !s.config.Pushes || !h.nextOwnerWaits && h.stage == moving {
		patience = briefPatience
	}
	hasTime := func(e *entry) bool { return e.state == running && time.Since(e.since) < patience }
	return patience > 0 && time.Since(h.began) >= patience && !slices.ContainsFunc(s.window.entries, hasTime) // the sum may overflow
}

// onlyAwaitsShutdownCallers reports whether the drain is held up by nothing but handlers that are in Shutdown themselves.
func (s *source) onlyAwaitsShutdownCallers() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	callers := s.handOver.shuttingDown
	return callers > 0 && s.window != nil && s.window.count[running]+s.orphans <= callers
}

// drainer sees one hand-over through, from its beginning to just before its last commit.
type drainer struct {
	consumer *queueConsumer
	source   *source

	heldSince time.Time // when other messages last stopped being served
	hasServed bool
	reported  bool
}

// run reports whether the queue is to be given up, as opposed to being ours again.
func (d *drainer) run() bool {
	s, env := d.source, d.consumer.env
	tick := time.NewTicker(LongCall)
	defer tick.Stop()
	retriesOver, cancelled := time.After(retryPatience), env.HandlerCtx.Done()
	var graceOver <-chan time.Time
	d.heldSince = time.Now()
	for cutShort := false; ; {
		d.consumer.reportLostLock()
		s.mu.Lock()
		kept := !s.handOver.isUnderWay()
		drained := !kept && (cutShort || s.isDrainedLocked(env.RunCtx.Err() != nil))
		if drained {
			s.handOver.stage, s.lastToStart = leaving, -1
		}
		s.mu.Unlock()
		if kept || drained {
			return drained
		}
		select {
		case <-s.progress:
		case <-tick.C:
			if d.serveBesideLongCalls() {
				retriesOver = time.After(retryPatience)
			}
			d.reportIfSlow()
		case <-retriesOver:
			s.update(func() { s.handOver.retriesOver = s.handOver.isUnderWay() })
		case <-cancelled:
			cancelled, graceOver = nil, time.After(CancelGrace)
			s.update(func() { s.handOver.retriesOver, s.lastToStart = true, -1 })
		case <-graceOver:
			cutShort = true
		}
	}
}

// serveBesideLongCalls goes on consuming while the long calls run, since the next owner cannot begin before they end.
// It stops when another message takes long too, or the hand-over could go on for ever. It reports whether it has served.
func (d *drainer) serveBesideLongCalls() bool {
	c, s := d.consumer, d.source
	s.mu.Lock()
	worthwhile := !d.hasServed && s.handOver.stage == moving && s.handOver.nextOwnerWaits && s.window.count[running] > 0
	window, lastLong := s.window, s.window.highestStarted
	s.mu.Unlock()
	if !worthwhile {
		return false
	}
	ctx, cancel := context.WithCancel(s.resume(c.env.RequestCtx, moving))
	var fetching sync.WaitGroup
	fetching.Go(func() { c.fetcher.run(ctx) })

	began := time.Now()
	runsLong := func(e *entry) bool { return e.offset <= lastLong && e.state == running }
	takesLongToo := func(e *entry) bool {
		return e.offset > lastLong && (e.state == waiting || e.state == running) && min(time.Since(e.since), time.Since(began)) >= LongCall
	}
	isStillWorthwhile := func() bool {
		isMoving := ctx.Err() == nil && s.handOver.stage == moving && s.window == window
		return isMoving && !s.isOverdueLocked() && slices.ContainsFunc(window.entries, runsLong) && !slices.ContainsFunc(window.entries, takesLongToo)
	}
	for serving := true; serving; {
		select {
		case <-ctx.Done():
		case <-time.After(LongCall / 2):
		}
		s.update(func() {
			serving = isStillWorthwhile()
			if !serving && s.handOver.isUnderWay() {
				s.holdBackLocked()
			}
		})
	}
	cancel()
	fetching.Wait()
	d.hasServed, d.heldSince = true, time.Now()
	return true
}

func (d *drainer) reportIfSlow() {
	if d.reported || time.Since(d.heldSince) < slowHandOver {
		return
	}
	s := d.source
	event := rocketmq.Event{Kind: rocketmq.EventHandOverSlow, Queue: s.queue, Err: errors.New("the queue's other messages wait for a handler of this member")}
	s.mu.Lock()
	if i := slices.IndexFunc(s.window.entries, func(e *entry) bool { return e.state == running }); i >= 0 {
		e := s.window.entries[i]
		event.Offset, event.MsgID, event.Count = e.offset, e.id, int64(s.window.count[running])
		event = dispatch.About(e.topic, event)
	}
	s.mu.Unlock()
	if d.reported = event.Count > 0; d.reported {
		d.consumer.env.Session.Report(event)
	}
}

// sendBackCutOff gives the broker the unfinished messages that lie before finished ones, so that the commit can pass them all.
func (d *drainer) sendBackCutOff() {
	c, s := d.consumer, d.source
	ctx, cancel := context.WithTimeout(c.sendBackCtx, cutOffPatience)
	defer cancel()
	var sending sync.WaitGroup
	s.mu.Lock()
	awaitsFailed := s.window.count[sendingBack] > 0 && !s.handOver.hasGivenUpSendBacks() && !s.lease.lost // which failed just before the cut
	if s.config.Pushes && !s.retriesInPlace() && s.handOver.nextOwnerWaits {
		for _, e := range s.window.beforeSettled() {
			s.window.move(e, sendingBack)
			delivery, failures := e.delivery, e.failures
			sending.Go(func() {
				if d.sendBack(ctx, e.offset, delivery, failures) {
					s.sentBack(e, true, 0)
				}
			})
		}
	}
	s.mu.Unlock()
	sending.Wait()

	for awaitsFailed {
		s.mu.Lock()
		awaitsFailed = s.window.count[sendingBack] > 0
		s.mu.Unlock()
		awaitsFailed = awaitsFailed && s.progress.Wait(ctx)
	}
}

// sendBack reports whether the broker has taken the message. A nil delivery is still with its handler, and is read again.
func (d *drainer) sendBack(ctx context.Context, offset int64, delivery *rocketmq.Delivery, failures int) bool {
	c := d.consumer
	var err error
	if delivery == nil {
		if delivery, _, err = c.verifier.messageAt(ctx, offset); err == nil && (delivery == nil || delivery.QueueOffset != offset) {
			err = fmt.Errorf("the broker no longer has offset %d", offset)
		}
	}
	if err != nil {
		c.env.reportFailure("sending unfinished messages back", c.queue, err)
		return false
	}
	delivery.ReconsumeTimes = failures
	return c.sendBacks.Send(ctx, sendback.Message{Delivery: delivery, CutOff: true}, func(error) bool { return true }) == sendback.SentForRetry
}

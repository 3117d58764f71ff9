package consumer

import (
	"context"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
)

// owner is one term of this member on one queue: lock it, read its offset,
// fetch until it is released, finish what has started, commit, unlock.
type owner struct {
	*engine
	queue rocketmq.Queue

	holding, tending, work              context.Context // until the release; until the drain is over; for ordered handlers
	stopHolding, stopTending, abortWork context.CancelFunc
	helpers                             sync.WaitGroup // commits, lock renewals and send-backs

	room, dirty, checkLock, progress wakeup.Signal
	commitTurn                       chan struct{}
	sendBackTurns                    chan struct{}
	pullTurns                        *semaphore.Weighted

	// The rest is guarded by the engine's mutex.
	window         *window // nil until the position is known, and again after the drain
	seekTo         *int64  // a position that came before that
	interruptFetch context.CancelFunc
	trail          trail
	maxOffset      int64
	lastPull       time.Time
	lastConsume    time.Time
	fetchErr       error // why locking, reading the offset or pulling fails
	retryErr       error // why the last message failed, or its send-back does
	skipped        int64
	topicRates     *rates

	bytes   int
	filling bool // a pull for messages that are known to exist is under way
	blocked bool // by its own limits
	stuckOn *entry

	isPaused    bool
	isReady     bool // in the engine's ready queue
	isQuick     bool // its latest handler call, with the settling before it, was under quickCall
	nextReady   *owner
	fillTimer   *time.Timer
	strays      int   // running messages of a window that was discarded
	lastToStart int64 // falls when the queue is released

	lock         lockState
	committed    int64
	recommit     bool
	hasCommitted bool

	releasing, impatient, sendBackFailed bool
}

func newOwner(e *engine, q rocketmq.Queue) *owner {
	o := &owner{
		engine: e, queue: q,
		room: wakeup.New(), dirty: wakeup.New(), checkLock: wakeup.New(), progress: wakeup.New(),
		commitTurn:    make(chan struct{}, 1),
		sendBackTurns: make(chan struct{}, sendBacksAtOnce),
		pullTurns:     e.pullTurnsLocked(q.Broker),
		isPaused:      e.isPausedLocked(q),
		topicRates:    e.ratesLocked(q.Topic),
		lastToStart:   math.MaxInt64,
		committed:     -1,
	}
	o.holding, o.stopHolding = context.WithCancel(e.life)
	o.tending, o.stopTending = context.WithCancel(e.life)
	o.work, o.abortWork = context.WithCancel(e.handling)
	return o
}

func (o *owner) run() {
	defer o.retire()
	defer o.unlock()
	if !o.awaitLock() {
		return
	}
	o.helpers.Go(o.tendLock)
	if !o.position() {
		o.stopHelpers()
		return
	}
	o.notify(o.onAssign)
	o.helpers.Go(o.commitLoop)
	o.fetchLoop()
	o.drain()
	o.stopHelpers()
	o.commitLast()
	o.notify(o.onRevoke)
}

func (o *owner) stopHelpers() {
	o.locked(o.stopTending) // so that no send-back starts from here on
	o.helpers.Wait()
}

func (o *owner) notify(callback func(rocketmq.Queue)) {
	if callback != nil {
		_ = o.session.Guard(func() { callback(o.queue) })
	}
}

// position opens the window at the stored offset, and reports whether we still hold the queue.
func (o *owner) position() bool {
	for pace := (backoff.Backoff{Min: 50 * time.Millisecond, Max: 2 * time.Second}); o.holding.Err() == nil; pace.Wait(o.holding) {
		stored, err := o.offsets.read(o.holding, []rocketmq.Queue{o.queue})
		offset, found := stored[o.queue]
		if err == nil && !found {
			offset, err = o.session.MinOffset(o.holding, o.group, o.queue)
		}
		if err != nil {
			o.fail("reading offsets", err)
			continue
		}
		o.mu.Lock()
		if found {
			o.committed = offset
		}
		if o.seekTo != nil {
			offset = *o.seekTo
		}
		o.window, o.trail, o.fetchErr = newWindow(o.order, offset), trail{next: offset, chosen: o.seekTo != nil}, nil
		o.mu.Unlock()
		o.dirty.Notify()
		return true
	}
	return false
}

// fail notes why the queue stands still.
func (o *owner) fail(action string, err error) {
	o.locked(func() { o.fetchErr = err })
	o.session.RefreshSoon(o.queue.Topic)
	o.reportFailure(action, err)
}

// reportFailure names no queue, so that a broker's failure is reported once for each topic.
func (o *owner) reportFailure(action string, err error) {
	o.session.ReportFailure(action+" on "+o.queue.Broker, rocketmq.Queue{Topic: o.queue.Topic}, err)
}

// seekLocked moves the queue to offset. What was fetched is dropped, and the
// results of running handlers will be ignored.
func (o *owner) seekLocked(offset int64) {
	if o.window == nil {
		o.seekTo = &offset
		return
	}
	o.discardWindowLocked()
	o.window, o.trail, o.recommit = newWindow(o.order, offset), trail{next: offset, chosen: true}, true
	o.interruptFetchLocked()
	o.dirty.Notify()
	o.progress.Notify()
}

func (o *owner) discardWindowLocked() {
	for _, e := range o.window.entries {
		if e.retry != nil {
			e.retry.Stop()
		}
	}
	if o.pushes {
		o.strays += o.window.count[running]
	}
	o.window, o.retryErr = nil, nil
	o.freeLocked(o.bytes)
}

// distrustBrokerLocked follows a lost connection: a broker that was killed
// forgets its locks and its last seconds of commits.
func (o *owner) distrustBrokerLocked() {
	if !o.broadcasting() {
		o.recommit, o.lock.doubted = true, true
		o.dirty.Notify()
		o.checkLock.Notify()
	}
}

func (o *owner) retire() {
	o.stopHolding()
	o.stopTending()
	o.abortWork()
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.fillTimer != nil {
		o.fillTimer.Stop()
	}
	delete(o.owners, o.queue)
	o.staffQueueLocked(o.queue)
}

package consumer

import (
	"cmp"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
)

// ownerQueue is the owners that have a message to start. Taking from the front
// and rejoining at the back serves the queues in turn.
type ownerQueue struct {
	first, last *owner
	served      int // messages, in the first one's turn
}

// While its handler calls take under quickCall, a queue gives longTurn messages in a row.
// Reaching them in memory is then much of the cost, and they lie side by side.
const (
	quickCall = 5 * time.Microsecond
	longTurn  = 32
)

func (q *ownerQueue) empty() bool { return q.first == nil }

func (q *ownerQueue) push(o *owner) {
	if q.first == nil {
		q.first = o
	} else {
		q.last.nextReady = o
	}
	q.last, o.isReady = o, true
}

func (q *ownerQueue) pop() {
	o := q.first
	if q.first = o.nextReady; q.first == nil {
		q.last = nil
	}
	o.nextReady, o.isReady, q.served = nil, false, 0
}

// scheduleLocked follows anything that may have let a message start.
func (o *owner) scheduleLocked() {
	if !o.isReady && o.canStartLocked() {
		o.ready.push(o)
		o.sink.wakeLocked()
	}
}

func (o *owner) canStartLocked() bool {
	if o.window == nil || o.isPaused {
		return false
	}
	head := o.window.peek()
	if head == nil || head.offset > o.lastToStart {
		return false
	}
	if o.ordered() && (o.strays > 0 || o.needsLock() && o.lock.doubted || !o.leaseLiveLocked()) {
		return false
	}
	return o.releasing || o.window.count[waiting] >= head.sub.batchSize || !o.awaitsBatchLocked(head)
}

// awaitsBatchLocked reports whether a batch that is not full should wait for more.
func (o *owner) awaitsBatchLocked(head *entry) bool {
	if o.filling {
		return true
	}
	if o.batchWait == 0 || o.blocked {
		return false
	}
	left := o.batchWait - time.Since(head.arrived)
	if left <= 0 {
		return false
	}
	if o.fillTimer == nil {
		o.fillTimer = time.AfterFunc(left, func() { o.locked(o.scheduleLocked) })
	}
	o.fillTimer.Reset(left)
	return true
}

// takeLocked starts the next messages of the queue whose turn it is, and appends them to batch.
// A limit of 0 means the subscription's batch size.
func (e *engine) takeLocked(batch []*entry, limit int) (*owner, []*entry) {
	for ; !e.ready.empty(); e.ready.pop() {
		o := e.ready.first
		if !o.canStartLocked() {
			continue
		}
		batch = o.window.take(batch, cmp.Or(limit, o.window.peek().sub.batchSize), o.lastToStart)
		if e.ready.served += len(batch); !o.isQuick || e.ready.served >= longTurn || o.window.peek() == nil {
			e.ready.pop()
			o.scheduleLocked()
		}
		return o, batch
	}
	return nil, batch
}

// handOutLocked returns the Delivery for one attempt. Where the message may be
// retried from memory it is a copy, as a handler can change it.
func (o *owner) handOutLocked(e *entry) *rocketmq.Delivery {
	d := e.delivery
	if o.pushes && o.retriesInPlace() {
		d = d.Clone()
	}
	d.ReconsumeTimes, d.Backlog = e.failures, max(o.maxOffset-e.offset-1, 0)
	return d
}

// settleLocked lets the commit pass a message of the current window.
func (o *owner) settleLocked(e *entry) {
	o.window.settle(e)
	o.freeLocked(e.size)
	o.dirty.Notify()
	o.advanceLocked()
}

// advanceLocked follows a change in a started message's state.
func (o *owner) advanceLocked() {
	o.scheduleLocked()
	if o.releasing {
		o.progress.Notify()
	}
}

// setPaused pauses or resumes the given queues, or all if none is given.
func (e *engine) setPaused(paused bool, queues []rocketmq.Queue) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(queues) == 0 {
		e.pausedAll = paused
		clear(e.paused)
	}
	for _, q := range queues {
		e.paused[q] = paused
	}
	for q, o := range e.owners {
		if is := e.isPausedLocked(q); is != o.isPaused {
			o.isPaused, o.blocked = is, false // until the fetcher has looked again
			o.room.Notify()
		}
		o.advanceLocked()
	}
}

func (e *engine) isPausedLocked(q rocketmq.Queue) bool {
	if paused, named := e.paused[q]; named {
		return paused
	}
	return e.pausedAll
}

package consumer

import (
	"cmp"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
)

type entryState uint8

const (
	waiting     entryState = iota // for a handler or a poll
	running                       // in a handler, or polled
	suspended                     // failed, and waits for a local retry
	sendingBack                   // failed, and on its way to the retry or dead-letter topic
	settled
	entryStates
)

// entry is one fetched message. It has its own copy of what a send-back needs,
// because the application may change a Delivery.
type entry struct {
	delivery *rocketmq.Delivery
	window   *window
	lane     *lane
	sub      *subscription
	state    entryState

	offset          int64
	commitLogOffset int64
	id, topic       string
	failures        int // those that the broker counted included
	size            int
	arrived         time.Time
	retry           *time.Timer
}

// lane is the messages that must be handled one after another.
type lane struct {
	key       string
	waiting   []*entry // by offset
	out       int      // started and not settled; the rest wait while there are any
	suspended bool
}

// window is a queue's messages from its oldest unsettled one to the last
// fetched. It decides what may start and what may be committed, and does no I/O.
type window struct {
	order   Order
	entries []*entry // by offset; the first is never settled
	ready   []*entry // by offset: what may start now, one for each free lane
	lanes   map[string]*lane
	count   [entryStates]int // of entries

	next           int64 // where fetching goes on
	highestStarted int64
}

func newWindow(order Order, next int64) *window {
	return &window{order: order, next: next, highestStarted: -1, lanes: map[string]*lane{}}
}

// commitOffset is the lowest offset that is not settled.
func (w *window) commitOffset() int64 {
	if e := w.oldest(); e != nil {
		return e.offset
	}
	return w.next
}

// oldest returns the first message that is not settled, or nil.
func (w *window) oldest() *entry {
	if len(w.entries) == 0 {
		return nil
	}
	return w.entries[0]
}

func (w *window) unsettled() int { return len(w.entries) - w.count[settled] }

// wouldRepeat reports whether a new owner, starting at commitOffset, would get a settled message again.
func (w *window) wouldRepeat() bool { return w.count[settled] > 0 }

// add appends a message, which is waiting or else was found undecodable.
func (w *window) add(e *entry) {
	e.window = w
	w.entries = append(w.entries, e)
	w.count[e.state]++
	if e.state != waiting {
		return
	}
	if w.order == Concurrent {
		w.ready = append(w.ready, e)
		return
	}
	var key string
	if w.order == OrderByKey {
		key = e.delivery.ShardingKey
	}
	if e.lane = w.lanes[key]; e.lane == nil {
		e.lane = &lane{key: key}
		w.lanes[key] = e.lane
		w.ready = append(w.ready, e)
	}
	e.lane.waiting = append(e.lane.waiting, e)
}

// peek returns the message that would start next, or nil.
func (w *window) peek() *entry {
	if len(w.ready) == 0 {
		return nil
	}
	return w.ready[0]
}

// take starts up to limit messages for one handler, none of them past lastOffset,
// and appends them to batch. Lowest offsets go first, which keeps the commit moving.
func (w *window) take(batch []*entry, limit int, lastOffset int64) []*entry {
	sub, end := w.peek().sub, len(batch)+limit
	fits := func(e *entry) bool { return len(batch) < end && e.offset <= lastOffset && e.sub == sub }
	start := func(e *entry) {
		w.move(e, running)
		w.highestStarted = max(w.highestStarted, e.offset)
		batch = append(batch, e)
	}
	for len(w.ready) > 0 && fits(w.ready[0]) {
		head := shift(&w.ready)
		if head.lane == nil {
			start(head)
			continue
		}
		for l := head.lane; len(l.waiting) > 0 && fits(l.waiting[0]); l.out++ {
			start(shift(&l.waiting))
		}
	}
	return batch
}

// find returns the entry at offset, or nil.
func (w *window) find(offset int64) *entry {
	if i, found := slices.BinarySearchFunc(w.entries, offset, byOffset); found {
		return w.entries[i]
	}
	return nil
}

// settle lets the commit pass a message that was started.
func (w *window) settle(e *entry) {
	w.move(e, settled)
	e.delivery = nil
	w.leaveLane(e.lane)
	for len(w.entries) > 0 && w.entries[0].state == settled {
		shift(&w.entries)
		w.count[settled]--
	}
}

// suspend holds a failed message, and its lane, until requeue.
func (w *window) suspend(e *entry) {
	w.move(e, suspended)
	if e.lane != nil {
		e.lane.suspended = true
	}
}

// requeue makes a message that was started wait again, in its old place.
func (w *window) requeue(e *entry) {
	wasSuspended := e.state == suspended
	w.move(e, waiting)
	if e.lane == nil {
		insert(&w.ready, e)
		return
	}
	if wasSuspended {
		e.lane.suspended = false
	}
	insert(&e.lane.waiting, e)
	w.leaveLane(e.lane)
}

func (w *window) leaveLane(l *lane) {
	if l == nil {
		return
	}
	if l.out--; l.out > 0 {
		return
	}
	if len(l.waiting) > 0 {
		insert(&w.ready, l.waiting[0])
	} else {
		delete(w.lanes, l.key)
	}
}

func (w *window) move(e *entry, to entryState) {
	w.count[e.state]--
	w.count[to]++
	e.state = to
}

func byOffset(e *entry, offset int64) int { return cmp.Compare(e.offset, offset) }

func insert(sorted *[]*entry, e *entry) {
	i, _ := slices.BinarySearchFunc(*sorted, e.offset, byOffset)
	*sorted = slices.Insert(*sorted, i, e)
}

// shift removes the first entry, and leaves no pointer to it in the array.
func shift(entries *[]*entry) *entry {
	first := (*entries)[0]
	(*entries)[0], *entries = nil, (*entries)[1:]
	return first
}

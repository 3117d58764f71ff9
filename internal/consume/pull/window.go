package pull

import (
	"cmp"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/dispatch"
)

type entryState uint8

const (
	waiting     entryState = iota // for a handler or a poll
	running                       // in a handler, or polled
	suspended                     // failed, and waits for a retry in place
	sendingBack                   // failed, and on its way to the retry or dead-letter topic
	held                          // a retry whose topic is paused, and that could not be set aside
	settled
	entryStates
)

// entry is one fetched message.
type entry struct {
	delivery     *rocketmq.Delivery // nil while the application has it
	handler      *dispatch.Handler
	window       *window
	chain        *chain
	state        entryState
	refusedAside bool  // no broker would take a copy that sets it aside
	sysFlag      int32 // of a body that could not be inflated

	offset   int64
	id       string
	topic    string    // that it was sent to
	stored   int64     // the store time in milliseconds, which tells it from an earlier message at its offset
	failures int       // those that the broker counted included
	size     int       // in the budget
	since    time.Time // when it arrived, or may start again after a failure, or started during a hand-over
	retry    *time.Timer
}

// chain is the messages that must be handled one after another: those of one key, or of the whole queue.
type chain struct {
	key     string
	waiting []*entry // by offset
	started int      // and not settled; the rest wait while there are any
}

// window is a queue's messages from its oldest unsettled one to the last
// fetched. It decides what may start and what may be committed, and does no I/O.
type window struct {
	order   dispatch.Order
	entries []*entry // by offset; the first is never settled
	ready   []*entry // by offset: what may start now, one for each free chain
	chains  map[string]*chain
	spare   []*chain         // empty ones, for the next keys
	count   [entryStates]int // of entries

	next           int64 // where fetching goes on
	lastAdded      int64
	highestStarted int64
	detachedTo     int64 // see detachStragglers
}

func newWindow(order dispatch.Order, next int64) *window {
	return &window{order: order, next: next, lastAdded: -1, highestStarted: -1, chains: map[string]*chain{}}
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

// beforeSettled returns the unfinished messages that keep the commit from passing settled ones.
// It stops at a suspended or held one, which the broker would not take.
func (w *window) beforeSettled() (unfinished []*entry) {
	worthwhile := 0
	for _, e := range w.entries {
		switch e.state {
		case suspended, held:
			return unfinished[:worthwhile]
		case settled:
			worthwhile = len(unfinished)
		case waiting, running:
			unfinished = append(unfinished, e)
		}
	}
	return unfinished[:worthwhile]
}

// detachStragglers copies the messages that wait for their key while later ones have started.
// Each would keep its whole reply in memory, of which only its own size is counted.
func (w *window) detachStragglers() {
	from, _ := slices.BinarySearchFunc(w.entries, w.detachedTo, byOffset)
	for _, e := range w.entries[from:] {
		if e.offset > w.highestStarted {
			break
		}
		if e.state == waiting {
			e.delivery = e.delivery.Clone()
			e.id = e.delivery.ID
		}
	}
	w.detachedTo = w.highestStarted + 1
}

// add appends a message, which is waiting or else was found undecodable.
func (w *window) add(e *entry) {
	e.window, w.lastAdded = w, e.offset
	w.entries = append(w.entries, e)
	w.count[e.state]++
	if e.state != waiting {
		return
	}
	if w.order == dispatch.Concurrent {
		w.ready = append(w.ready, e)
		return
	}
	key := w.order.Key(e.delivery)
	if e.chain = w.chains[key]; e.chain == nil {
		e.chain = w.newChain(key)
		w.ready = append(w.ready, e)
	}
	e.chain.waiting = append(e.chain.waiting, e)
}

func (w *window) newChain(key string) (c *chain) {
	if last := len(w.spare) - 1; last >= 0 {
		c, w.spare = w.spare[last], w.spare[:last]
	} else {
		c = new(chain)
	}
	c.key, w.chains[key] = key, c
	return c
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
func (w *window) take(batch []dispatch.Message, limit int, lastOffset int64) []dispatch.Message {
	handler, end := w.peek().handler, len(batch)+limit
	fits := func(e *entry) bool { return len(batch) < end && e.offset <= lastOffset && e.handler == handler }
	start := func(e *entry) {
		w.move(e, running)
		w.highestStarted = max(w.highestStarted, e.offset)
		batch = append(batch, dispatch.Message{Delivery: e.delivery, Ref: e})
		e.delivery = nil
	}
	for len(w.ready) > 0 && fits(w.ready[0]) {
		head := shift(&w.ready)
		if head.chain == nil {
			start(head)
			continue
		}
		for c := head.chain; len(c.waiting) > 0 && fits(c.waiting[0]); c.started++ {
			start(shift(&c.waiting))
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
	w.leaveChain(e.chain)
	for len(w.entries) > 0 && w.entries[0].state == settled {
		shift(&w.entries)
		w.count[settled]--
	}
}

// requeue makes a message that was started wait again, in its old place.
func (w *window) requeue(e *entry) {
	w.move(e, waiting)
	if e.chain == nil {
		insert(&w.ready, e)
		return
	}
	insert(&e.chain.waiting, e)
	w.leaveChain(e.chain)
}

func (w *window) leaveChain(c *chain) {
	if c == nil {
		return
	}
	if c.started--; c.started > 0 {
		return
	}
	if len(c.waiting) > 0 {
		insert(&w.ready, c.waiting[0])
	} else {
		delete(w.chains, c.key)
		c.key, w.spare = "", append(w.spare, c)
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
	if len(*entries) == 1 { // keep the array, or an ordered queue would allocate one for each message
		(*entries)[0], *entries = nil, (*entries)[:0]
		return first
	}
	(*entries)[0], *entries = nil, (*entries)[1:]
	return first
}

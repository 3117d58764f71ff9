package dispatch

import (
	"sync"
	"sync/atomic"
)

// Scheduler serves in turn the sources that have a message to start.
type Scheduler struct {
	onReady func()
	ready   atomic.Int32

	mu   sync.Mutex
	next *Slot // in a ring of the ready slots; nil if there is none
}

// NewScheduler returns a scheduler that calls onReady, which must not block, whenever a source becomes ready.
func NewScheduler(onReady func()) *Scheduler { return &Scheduler{onReady: onReady} }

// Slot is a source's place in a scheduler.
type Slot struct {
	scheduler     *Scheduler
	source        Source
	ready         bool
	before, after *Slot
}

// Add returns a slot that is not ready. There is nothing to remove: the scheduler knows only ready slots.
func (s *Scheduler) Add(source Source) *Slot { return &Slot{scheduler: s, source: source} }

// SetReady says whether the source has a message to start. Calls for one slot must not overlap.
func (slot *Slot) SetReady(ready bool) {
	if slot.ready == ready {
		return
	}
	slot.ready = ready
	if ready {
		slot.scheduler.link(slot)
		slot.scheduler.onReady()
	} else {
		slot.scheduler.unlink(slot)
	}
}

func (s *Scheduler) link(slot *Slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ready.Add(1)
	if s.next == nil {
		s.next, slot.before, slot.after = slot, slot, slot
		return
	}
	slot.before, slot.after = s.next.before, s.next // last in the round
	slot.before.after, slot.after.before = slot, slot
}

func (s *Scheduler) unlink(slot *Slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	slot.before.after, slot.after.before = slot.after, slot.before
	if s.ready.Add(-1) == 0 {
		s.next = nil
	} else if s.next == slot {
		s.next = slot.after
	}
	slot.before, slot.after = nil, nil
}

// AnyReady reports whether some source has a message to start.
func (s *Scheduler) AnyReady() bool { return s.ready.Load() > 0 }

// Take fills the empty batch b from the source whose turn it is, and returns
// that source, or nil if none has a message. A source that gives nothing must
// have called SetReady(false).
func (s *Scheduler) Take(b *Batch, limit int) Source {
	for {
		s.mu.Lock()
		slot := s.next
		if slot == nil {
			s.mu.Unlock()
			return nil
		}
		s.next = slot.after
		s.mu.Unlock()
		slot.source.Take(b, limit)
		if len(b.Messages) > 0 {
			return slot.source
		}
	}
}

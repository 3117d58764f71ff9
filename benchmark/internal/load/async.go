package load

import (
	"sync/atomic"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
)

// SendAsync keeps job.Parallel messages in flight until the job's time is up.
func SendAsync(job Job, send func(*Slot) error) Result {
	var meter Meter
	messages, free := NewMessages(job), &freeSlots{wake: wakeup.New()}
	for i := range job.Parallel {
		free.put(&Slot{Index: i, meter: &meter, free: free})
	}
	meter.Begin()
	for end, more := time.Now().Add(job.Duration()), true; more; {
		s := free.take()
		messages.Fill(s)
		more = s.sent.Before(end)
		if err := send(s); err != nil {
			s.Done(err)
		}
	}
	for range job.Parallel {
		free.take()
	}
	return meter.End()
}

// Done takes the outcome of an async send.
func (s *Slot) Done(err error) {
	s.meter.Record(1, s.sent, err)
	s.free.put(s)
}

// freeSlots has one taker. Like the Semaphore in Java's program it takes no lock, which a channel would.
type freeSlots struct {
	returned atomic.Pointer[Slot]
	wake     wakeup.Signal
	_        [64]byte // the taker's own cache line follows
	taken    *Slot
}

func (f *freeSlots) put(s *Slot) {
	for {
		next := f.returned.Load()
		s.next = next
		if f.returned.CompareAndSwap(next, s) {
			if next == nil {
				f.wake.Notify()
			}
			return
		}
	}
}

func (f *freeSlots) take() *Slot {
	for f.taken == nil {
		if f.taken = f.returned.Swap(nil); f.taken == nil {
			<-f.wake
		}
	}
	s := f.taken
	f.taken = s.next
	return s
}

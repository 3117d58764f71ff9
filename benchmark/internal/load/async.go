package load

import (
	"sync/atomic"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
)

// Ticket is the right to have one async message in flight.
type Ticket struct {
	Index int // below job.Parallel

	office *office
	sent   time.Duration // after the start
	next   *Ticket
}

// office takes tickets back. Like the Semaphore in Java's program it needs no lock, which a channel would.
type office struct {
	start    time.Time
	wake     wakeup.Signal
	meter    Meter
	returned atomic.Pointer[Ticket]
}

// SendAsync keeps job.Parallel messages in flight until the job's time is up.
func SendAsync(job Job, send func(*Slot, *Ticket) error) Result {
	o, messages, s := &office{wake: wakeup.New()}, NewMessages(job), new(Slot)
	for i := range job.Parallel {
		o.takeBack(&Ticket{Index: i, office: o})
	}
	var inHand *Ticket
	next := func() *Ticket {
		for inHand == nil {
			if inHand = o.returned.Swap(nil); inHand == nil {
				<-o.wake
			}
		}
		ticket := inHand
		inHand = ticket.next
		return ticket
	}

	o.meter.Begin()
	o.start = time.Now()
	for elapsed, limit := time.Duration(0), job.Duration(); elapsed < limit; {
		ticket := next()
		messages.Fill(s)
		elapsed = s.sent.Sub(o.start)
		ticket.sent = elapsed
		if err := send(s, ticket); err != nil {
			ticket.Done(err)
		}
	}
	for range job.Parallel {
		next()
	}
	return o.meter.End()
}

// Done takes the outcome of the send.
func (t *Ticket) Done(err error) {
	t.office.meter.Record(1, time.Since(t.office.start)-t.sent, err)
	t.office.takeBack(t)
}

func (o *office) takeBack(t *Ticket) {
	for {
		next := o.returned.Load()
		t.next = next
		if o.returned.CompareAndSwap(next, t) {
			if next == nil {
				o.wake.Notify()
			}
			return
		}
	}
}

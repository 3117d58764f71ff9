package pop

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	// forgetPeriod is how often the leases that have ended are looked for.
	forgetPeriod = 10 * time.Second

	// rememberedAcks is the least number of messages for which a second Ack succeeds.
	rememberedAcks = 1 << 13
)

// Receiver hands popped messages to an application that asks for them, and settles them as it is told.
type Receiver struct {
	streams *Streams

	calls    []*receiveCall // that wait, oldest first
	received map[place]*received
	acked    [2]map[place]bool // the latest, and those before
	forget   *time.Timer
}

// place tells a message from all others. A retry has a place of its own.
type place struct {
	queue  rocketmq.Queue
	offset int64
}

// receiveCall is one call of Receive. At most one POP is under way for it, so none brings more than is wanted.
type receiveCall struct {
	count      int
	invisible  time.Duration
	claimed    bool
	deliveries []*rocketmq.Delivery
	served     wakeup.Signal
}

// received is a message that the application has.
type received struct {
	place  place
	stream *stream
	lease  lease

	original *rocketmq.Delivery // for a dead letter, whatever the application does to its own

	// A message has one request at a time: each change gives it a new handle, and a change after an ack brings it back.
	request *outcome
}

// outcome is the end of a request, which goes on even if its caller stops waiting.
type outcome struct {
	done chan struct{}
	err  error
}

func (o *outcome) wait(ctx context.Context) error {
	select {
	case <-o.done:
		return o.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// NewReceiver makes the application the taker of ss.
func NewReceiver(ss *Streams) *Receiver {
	r := &Receiver{streams: ss, received: map[place]*received{}, acked: [2]map[place]bool{{}}}
	ss.taker = r
	return r
}

// Receive waits for up to count messages. It fails when ctx ends or closed is.
func (r *Receiver) Receive(ctx context.Context, closed <-chan struct{}, count int, invisible time.Duration) ([]*rocketmq.Delivery, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	call := &receiveCall{count: count, invisible: invisible, served: wakeup.New()}
	r.streams.update(func() { r.calls = append(r.calls, call) })
	var err error
	select {
	case <-call.served:
		return call.deliveries, nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-closed:
		err = rocketmq.ErrClosed
	}
	r.streams.update(func() {
		if !r.removeLocked(call) { // it has just been served
			err = nil
		}
	})
	return call.deliveries, err
}

func (r *Receiver) removeLocked(call *receiveCall) (wasWaiting bool) {
	i := slices.Index(r.calls, call)
	if i >= 0 {
		r.calls = slices.Delete(r.calls, i, i+1)
	}
	return i >= 0
}

// claimLocked lets the calls that want the same invisible time share a POP.
func (r *Receiver) claimLocked(c *claim) bool {
	wanted := 0
	for _, call := range r.calls {
		if !call.claimed && wanted < c.count && (wanted == 0 || call.invisible == c.invisible) {
			call.claimed, c.calls, c.invisible = true, append(c.calls, call), call.invisible
			wanted += min(call.count, c.count-wanted)
		}
	}
	if wanted > 0 {
		c.count = wanted
	}
	return wanted > 0
}

func (r *Receiver) unclaimLocked(c *claim) {
	for _, call := range c.calls {
		call.claimed = false
	}
}

// addLocked deals the messages to the calls that they were popped for or, if those have ended, to later ones like them.
func (r *Receiver) addLocked(c *claim, messages []*message) {
	for _, call := range slices.Concat(c.calls, r.calls) {
		if count := min(call.count, len(messages)); count > 0 && call.invisible == c.invisible && r.removeLocked(call) {
			r.serveLocked(call, messages[:count])
			messages = messages[count:]
		}
	}
	for _, m := range messages {
		m.handBackLocked()
	}
}

func (r *Receiver) serveLocked(call *receiveCall, messages []*message) {
	for _, m := range messages {
		at := place{m.delivery.Queue, m.delivery.QueueOffset}
		r.received[at] = &received{place: at, stream: m.stream, lease: m.lease, original: m.delivery.Clone()}
		delete(r.acked[0], at) // it comes again after a reset
		delete(r.acked[1], at)
		call.deliveries = append(call.deliveries, m.delivery)
		r.streams.room.freeLocked(m)
		m.stream.settled(nil)
	}
	messages[0].stream.work.Consumed(time.Now(), len(messages), 0, 0)
	call.served.Notify()
	r.forgetSoonLocked()
}

func (r *Receiver) forgetSoonLocked() {
	if r.forget != nil || len(r.received) == 0 || r.streams.closed {
		return
	}
	r.forget = time.AfterFunc(forgetPeriod, func() {
		r.streams.update(func() {
			now := time.Now()
			maps.DeleteFunc(r.received, func(_ place, m *received) bool { return m.request == nil && now.After(m.lease.ends) })
			r.forget = nil
			r.forgetSoonLocked()
		})
	})
}

func (r *Receiver) stopLocked(*stream) {}
func (r *Receiver) runningLocked() int { return 0 }

// abandonLocked leaves the leases as they are, since the application may still be at work.
func (r *Receiver) abandonLocked() {
	if r.forget != nil {
		r.forget.Stop()
	}
}

func (r *Receiver) describeLocked(s *stream, status *Status) {
	now := time.Now()
	for _, m := range r.received {
		if m.stream == s && now.Before(m.lease.ends) {
			status.Running++
			status.noteUnsettled(remote.Unsettled{Offset: m.original.QueueOffset, ID: m.original.ID, Stored: m.original.StoreTime.UnixMilli(), Running: true})
		}
	}
	status.Unsettled, status.Full = status.Unsettled+status.Running, false
}

var errAcked = invalid.Field("Delivery", "it has been acked already")

// begin waits until d has no request under way, and then calls start with the mutex held.
func (r *Receiver) begin(ctx context.Context, d *rocketmq.Delivery, start func(*received)) (*outcome, error) {
	if d == nil {
		return nil, invalid.Field("Delivery", "it is nil")
	}
	for ctx.Err() == nil {
		request, started, err := r.tryBegin(d, start)
		if started || err != nil {
			return request, err
		}
		_ = request.wait(ctx)
	}
	return nil, ctx.Err()
}

func (r *Receiver) tryBegin(d *rocketmq.Delivery, start func(*received)) (_ *outcome, started bool, _ error) {
	r.streams.mu.Lock()
	defer r.streams.mu.Unlock()
	at := place{d.Queue, d.QueueOffset}
	switch m := r.received[at]; {
	case r.streams.closed:
		return nil, false, rocketmq.ErrClosed
	case d.Group != r.streams.config.Group: // which may have the same message from the same place
		return nil, false, invalid.Fieldf("Delivery", "it went to group %q, and this consumer is in %q", d.Group, r.streams.config.Group)
	case m != nil && !d.StoreTime.IsZero() && !d.StoreTime.Equal(m.original.StoreTime):
		return nil, false, fmt.Errorf("%w (message %q), or the broker has lost it and reused its offset", ErrLeaseLost, d.ID)
	case m != nil && m.request != nil:
		return m.request, false, nil
	case m != nil && time.Now().Before(m.lease.ends):
		m.request = &outcome{done: make(chan struct{})}
		start(m)
		return m.request, true, nil
	case r.acked[0][at] || r.acked[1][at]:
		return nil, false, errAcked
	default:
		return nil, false, fmt.Errorf("%w (message %q), or another consumer received it", ErrLeaseLost, d.ID)
	}
}

func (m *received) endRequestLocked(err error) {
	m.request.err = err
	close(m.request.done)
	m.request = nil
}

func (r *Receiver) ackLocked(m *received) {
	m.stream.broker.acker.addLocked(m.stream, m.lease, func(err error) {
		if m.endRequestLocked(err); err != nil || r.received[m.place] != m {
			return
		}
		delete(r.received, m.place)
		if r.acked[0][m.place] = true; len(r.acked[0]) >= rememberedAcks {
			r.acked = [2]map[place]bool{{}, r.acked[0]}
		}
	})
}

// Ack tries every message, and joins the errors of those that fail.
func (r *Receiver) Ack(ctx context.Context, deliveries []*rocketmq.Delivery) error {
	var errs []error
	var requests []*outcome
	for _, d := range deliveries {
		if request, err := r.begin(ctx, d, r.ackLocked); err == nil {
			requests = append(requests, request)
		} else if !errors.Is(err, errAcked) {
			errs = append(errs, err)
		}
	}
	for _, request := range requests {
		errs = append(errs, request.wait(ctx))
	}
	return errors.Join(slices.CompactFunc(errs, errors.Is)...) // messages that shared a request share its error
}

// Change gives d a lease that starts now.
func (r *Receiver) Change(ctx context.Context, d *rocketmq.Delivery, invisible time.Duration) error {
	ss := r.streams
	request, err := r.begin(ctx, d, func(m *received) {
		ss.goLocked(func() {
			changed, err := m.stream.change(ss.requestCtx, "changing invisible times", m.lease, invisible, false)
			ss.update(func() {
				m.lease = changed
				m.endRequestLocked(err)
			})
		})
	})
	if err != nil {
		return err
	}
	return request.wait(ctx)
}

var errGivenUp = errors.New("the application gave up on it")

// DeadLetter acks d once a copy of it is in the dead-letter queue.
func (r *Receiver) DeadLetter(ctx context.Context, d *rocketmq.Delivery) error {
	ss := r.streams
	request, err := r.begin(ctx, d, func(m *received) {
		ss.goLocked(func() {
			err := m.stream.deadLetter(ss.requestCtx, m.lease, m.original, 0, errGivenUp)
			ss.update(func() {
				if err == nil {
					r.ackLocked(m)
				} else {
					m.endRequestLocked(err)
				}
			})
		})
	})
	if err != nil {
		return err
	}
	return request.wait(ctx)
}

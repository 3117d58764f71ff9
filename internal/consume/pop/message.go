package pop

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/request"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/sendback"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// maxRetriedProperties leaves room for what a broker adds when it copies a
// message to the retry topic. If the copy is too large to store, the message is lost.
const maxRetriedProperties = remote.MaxPropertiesSize - 1024

var errFragile = errors.New("its properties are too large for a broker to deliver it again")

// message is a popped message, until it is settled.
type message struct {
	stream   *stream
	lease    lease
	id       string
	stored   int64 // the store time in milliseconds
	handler  *dispatch.Handler
	delivery *rocketmq.Delivery
	size     int
	sysFlag  int32            // says how the body is compressed, if it could not be inflated
	fragile  bool             // see maxRetriedProperties
	refused  *dispatch.Result // what becomes of one that is not for the application

	// A feeder uses these.
	arrived time.Time
	renewal renewal
}

// handBackLocked lets any member have m, at no cost in retries.
func (m *message) handBackLocked() { m.settleLocked(dispatch.Result{Action: dispatch.Release}) }

// settleLocked begins to tell the broker what has become of m. Whenever that
// fails, the lease runs out and the message comes again, so nothing is lost.
func (m *message) settleLocked(result dispatch.Result) {
	s, ss := m.stream, m.stream.streams
	if result.Action == dispatch.Ack {
		ss.room.freeLocked(m)
		s.broker.acker.addLocked(s, m.lease, s.settled)
		return
	}
	result.Delivery = cmp.Or(result.Delivery, m.delivery)
	ss.goLocked(func() {
		needsAck := m.giveUp(ss.requestCtx, result)
		ss.update(func() {
			if ss.room.freeLocked(m); needsAck {
				s.broker.acker.addLocked(s, m.lease, s.settled)
			} else {
				s.settled(nil)
			}
		})
	})
}

// giveUp has the broker deliver m again, or else dead-letters it and reports true.
func (m *message) giveUp(ctx context.Context, result dispatch.Result) (deadLettered bool) {
	switch {
	case result.Action == dispatch.DeadLetter:
	case m.fragile:
		result.Err = errors.Join(result.Err, errFragile)
	case m.renewal.deleted: // ours is the last copy
		result.Err, m.lease.ends = errors.Join(result.Err, m.renewal.err), time.Now().Add(m.stream.streams.config.InvisibleTime)
	case m.renewal.unanswered: // another change could only add one more copy
		return false
	case result.Action == dispatch.Release:
		_ = m.change(ctx, "handing messages back", 0, true)
		return false
	default:
		delay := min(cmp.Or(result.Delay, sendback.RetryDelay(result.Delivery.ReconsumeTimes)), MaxInvisibleTime)
		if err := m.change(ctx, "delaying retries", delay, false); !isDeleted(err) {
			return false
		}
	}
	return m.stream.deadLetter(ctx, m.lease, result.Delivery, m.sysFlag, result.Err) == nil
}

func (m *message) change(ctx context.Context, action string, invisible time.Duration, free bool) error {
	_, err := m.stream.change(ctx, action, m.lease, invisible, free)
	return err
}

// change is [broker.change], repeated while that is safe and can help.
func (s *stream) change(ctx context.Context, action string, l lease, invisible time.Duration, free bool) (lease, error) {
	err := s.whileLeased(ctx, action, l, func() (again bool, err error) {
		l, err = s.broker.change(ctx, s.queue.Topic, l, invisible, free)
		return hadNoEffect(err) && !isDeleted(err), err
	})
	return l, err
}

// deadLetter stores a copy of d in the group's dead-letter queue, and reports that.
func (s *stream) deadLetter(ctx context.Context, l lease, d *rocketmq.Delivery, sysFlag int32, cause error) error {
	err := s.whileLeased(ctx, "dead-lettering", l, func() (bool, error) { return true, s.broker.deadLetter(ctx, d, sysFlag) })
	if err == nil {
		event := rocketmq.Event{Kind: rocketmq.EventDeadLettered, Queue: d.Queue, Offset: d.QueueOffset, MsgID: d.ID, Count: 1, Err: cause}
		s.streams.env.Session.Report(dispatch.About(s.queue.Topic, event))
	}
	return err
}

// whileLeased repeats a request that fails, until l ends.
func (s *stream) whileLeased(ctx context.Context, action string, l lease, try func() (again bool, err error)) error {
	for pace := (backoff.Backoff{Min: 100 * time.Millisecond, Max: 2 * time.Second}); ; {
		again, err := try()
		if err == nil || errors.Is(err, ErrLeaseLost) {
			return err
		}
		s.reportFailure(action, err)
		if !again || request.IsFinal(err) || !pace.Wait(ctx) || !time.Now().Before(l.ends) {
			return err
		}
	}
}

package sender

import (
	"context"
	"errors"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// slowAfter is how long a request may go unanswered before its broker is avoided.
const slowAfter = time.Second

// condition ranks brokers, best first.
type condition uint8

const (
	healthy     condition = iota
	triedBefore           // healthy, but the message has already failed there
	resting               // it turned a request away, and is worth a short wait
	slow                  // used only if no other broker is alive
	down                  // it gets nothing until it answers a probe
)

// broker is what the sender knows of one master. It is guarded by Sender.mu.
type broker struct {
	name    string
	addr    string
	flights []*flight // oldest first
	vetted  bool      // it has accepted the credentials

	lastStamp *stamp

	failure error // why it is resting or down; nil if it is neither
	answers bool  // the failure was a refusal, so it is resting
	pace    backoff.Backoff
	probeAt time.Time
	probing bool
	doubted time.Time // when a request left whose caller gave up on it, until a probe ends
}

// locate records the address of a broker that a route names.
func (s *Sender) locate(name string) {
	b := s.brokers[name]
	if b == nil {
		b = &broker{name: name, pace: backoff.Backoff{Min: 10 * time.Millisecond, Max: time.Second}}
		s.brokers[name] = b
	}
	if addr, err := s.Session.SendAddr(name); err == nil {
		b.addr = addr
	}
}

// examine returns b's condition. A broker that has failed is probed only while
// messages ask after it, so an idle sender does nothing.
func (s *Sender) examine(b *broker, now time.Time) condition {
	overdue := len(b.flights) > 0 && now.Sub(b.flights[0].start) >= slowAfter ||
		!b.doubted.IsZero() && now.Sub(b.doubted) >= slowAfter
	switch {
	case b.failure != nil:
		s.probe(b)
		if b.answers && !overdue {
			return resting
		}
		return down
	case overdue:
		return slow
	default:
		return healthy
	}
}

// avoid keeps messages from b for a while, which grows until b stores one again.
func (b *broker) avoid(failure error) {
	if b.failure == nil {
		b.probeAt = time.Now().Add(b.pace.Next())
	}
	code := session.CodeOf(failure)
	b.failure, b.answers = failure, code >= 0 && code != remote.GoAway
}

// doubt follows up a request that its caller gave up on. Otherwise callers with
// short deadlines would keep a frozen broker from ever looking slow.
func (s *Sender) doubt(b *broker, since time.Time) {
	if b.doubted.IsZero() {
		b.doubted = since
	}
	s.probe(b)
}

func (s *Sender) probe(b *broker) {
	if b.probing {
		return
	}
	addr, at := b.addr, b.probeAt
	b.probing = s.Session.Go(func(ctx context.Context) {
		backoff.Sleep(ctx, time.Until(at))
		err := s.ping(ctx, addr, s.Session.Config.RequestTimeout)

		s.mu.Lock()
		defer s.unlock()
		b.probing, b.doubted, b.failure = false, time.Time{}, nil
		// An error that no wait will cure is left for the messages to meet and report.
		if err != nil && judge(err, 1).avoidBroker {
			b.avoid(err)
		}
		s.dispatchAll()
	})
}

// ping returns an error if the broker at addr is not there, not working, or denies the credentials.
func (s *Sender) ping(ctx context.Context, addr string, timeout time.Duration) error {
	response, err := s.Session.Ping(ctx, addr, timeout)
	if err != nil || response.Code == remote.Success {
		return err
	}
	if err := session.Refusal(addr, response); errors.Is(err, rocketmq.ErrBusy) || errors.Is(err, rocketmq.ErrAccessDenied) {
		return err
	}
	return nil
}

package outbox

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
)

// patience is how long a round waits for its slowest lane before it goes on with the others.
const patience = 100 * time.Millisecond

var errNoResults = errors.New("outbox: SendBatch did not return a result for each message")

// flight is one attempt at the first rows of a lane. Each has a goroutine, so
// that a slow broker holds up only its own keys; the producer merges them into
// batch requests.
type flight struct {
	rows []*row
	sent int   // how many of them were confirmed
	err  error // of the one after those

	launched time.Time
}

func (s *shift) launch(ctx context.Context, flights []*flight) {
	if len(flights) == 0 {
		return
	}
	now := time.Now()
	for _, f := range flights {
		f.launched = now
		s.flying++
		s.occupy(f)
		go func() {
			f.send(ctx, s.sender)
			s.landings <- f
		}()
	}
	timeout := time.After(patience)
	for awaited := len(flights); awaited > 0; {
		select {
		case f := <-s.landings:
			if s.land(f); f.launched.Equal(now) {
				awaited--
			}
		case <-timeout:
			return
		}
	}
}

func (s *shift) occupy(f *flight) {
	s.busy[f.rows[0].lane] = true
	for _, r := range f.rows {
		s.busyRows, s.busyBytes = s.busyRows+1, s.busyBytes+r.size
	}
}

func (s *shift) vacate(f *flight) {
	delete(s.busy, f.rows[0].lane)
	for _, r := range f.rows {
		s.busyRows, s.busyBytes = s.busyRows-1, s.busyBytes-r.size
	}
}

func (s *shift) land(f *flight) {
	s.flying--
	s.landed = append(s.landed, f)
	s.senderClosed = s.senderClosed || errors.Is(f.err, rocketmq.ErrClosed)
	if f.sent > 0 || !isSilence(f.err) {
		s.cutOffSince = time.Time{}
	} else if s.cutOffSince.IsZero() {
		s.cutOffSince = time.Now()
	}
}

// send stops at the first failure. What follows it counts as unsent even if it
// was stored, since a broker that did not confirm the one may lose both.
func (f *flight) send(ctx context.Context, sender Sender) {
	for f.sent < len(f.rows) && f.err == nil {
		var plain []*rocketmq.Message
		for _, r := range f.rows[f.sent:] {
			if r.err != nil || r.msg.DelayLevel != 0 || r.msg.Delay != 0 || !r.msg.DeliverAt.IsZero() {
				break
			}
			plain = append(plain, r.msg)
		}
		switch next := f.rows[f.sent]; {
		case len(plain) > 0:
			f.sendBatch(ctx, sender, plain)
		case next.err != nil:
			f.err = next.err
		default: // a batch cannot hold a delayed message
			if _, f.err = sender.Send(ctx, next.msg); f.err == nil {
				f.sent++
			}
		}
	}
}

func (f *flight) sendBatch(ctx context.Context, sender Sender, msgs []*rocketmq.Message) {
	results, err := sender.SendBatch(ctx, msgs)
	if len(results) != len(msgs) {
		f.err = cmp.Or(err, errNoResults)
		return
	}
	for _, result := range results {
		if f.err = result.Err; f.err != nil {
			return
		}
		f.sent++
	}
}

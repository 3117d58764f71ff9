package sender

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
)

// Everything in this file runs under Sender.mu.

// ErrKeyFailed is the error of a message that was held back to keep its key's order.
var ErrKeyFailed = errors.New("rocketmq: an earlier message with this sharding key failed")

var errOutOfTime = fmt.Errorf("SendMsgTimeout ran out: %w", context.DeadlineExceeded)

// alarmGap keeps the alarm from ringing for each message when thousands run out of time in a row.
const alarmGap = 2 * time.Millisecond

const fillPatience = 20 * time.Millisecond

// dispatch does all that can be done for l's waiting messages now.
func (s *Sender) dispatch(l *lane, now time.Time) {
	for f := s.board(l, now); f != nil; f = s.board(l, now) {
		s.departing = append(s.departing, f)
	}
	if m := l.waiting.first; m != nil {
		if s.list(l); len(s.backlog) == 1 {
			s.alarmAt = time.Time{} // it is l's alone, so it can be put off and need not wake a thread for nothing
		}
		at := s.overdueAt(m)
		isFilling := l.slots == batchSlots && at.After(now)
		if isFilling {
			s.setAlarm(at, now)
		}
		l.isYoung = isFilling && s.rideWindow() == fillPatience
		s.setAlarm(s.lastCall(m), now)
	}
}

func (s *Sender) list(l *lane) {
	if !l.listed {
		l.listed = true
		s.backlog = append(s.backlog, l)
	}
}

func (s *Sender) dispatchAll() {
	now := time.Now()
	s.backlog = slices.DeleteFunc(s.backlog, func(l *lane) bool {
		s.dispatch(l, now)
		l.listed = l.waiting.first != nil
		return !l.listed
	})
}

// lastCall is when m stops waiting. A request made in the last moments would
// only turn a message that is surely not stored into one that may be.
func (s *Sender) lastCall(m *message) time.Time { return m.deadline.Add(-s.config.Timeout / 100) }

// overdueAt is when m takes a free slot however few go with it, so that one request that hangs holds up no other.
func (s *Sender) overdueAt(m *message) time.Time {
	return m.deadline.Add(min(fillPatience, s.config.Timeout/10) - s.config.Timeout)
}

func (s *Sender) setAlarm(at, now time.Time) {
	if !s.alarmAt.IsZero() && !at.Before(s.alarmAt) {
		return
	}
	s.alarmAt = at
	wait := max(at.Sub(now), alarmGap)
	if s.alarm != nil {
		s.alarm.Reset(wait)
		return
	}
	s.alarm = time.AfterFunc(wait, func() {
		s.mu.Lock()
		defer s.unlock()
		s.alarmAt = time.Time{}
		s.dispatchAll()
	})
}

// board takes a slot, and then fills a flight with the messages at the front of
// l. It returns nil if nothing can leave now.
func (s *Sender) board(l *lane, now time.Time) *flight {
	s.weed(l, now)
	first := l.waiting.first
	if first == nil {
		return nil
	}
	o, queue := s.pick(l, first, now)
	if o == nil {
		return nil
	}
	f := s.flights.Get().(*flight)
	f.lane, f.outlet, f.queue, f.addr = l, o, queue, o.broker.addr
	f.start, f.deadline, f.vetted = now, first.deadline, o.broker.vetted
	size := 0
	for m := range l.waiting.all {
		size += len(m.data)
		if m != first && (size > s.config.MaxBatchBytes || !s.mayShare(first, m)) {
			break
		}
		l.waiting.remove(m)
		m.state = flying
		f.messages, f.count = append(f.messages, m), f.count+m.count()
		if m.deadline.Before(f.deadline) {
			f.deadline = m.deadline
		}
	}
	if limit := s.config.AttemptTimeout; limit > 0 && f.deadline.Sub(now) > limit {
		f.deadline = now.Add(limit)
	}
	o.aboard += f.count
	if first.kind != Reply { // which is as slow as the requester is
		o.broker.flights = append(o.broker.flights, f)
	}
	return f
}

// mayShare reports whether m can travel in the request that starts with first.
// A request has one deadline, so a new message does not join one that is nearly out of time.
func (s *Sender) mayShare(first, m *message) bool {
	return !first.alone && !m.alone && m.sysFlag == first.sysFlag && m.failedOn == first.failedOn &&
		m.deadline.Sub(first.deadline).Abs() <= s.config.Timeout/20
}

// weed fails the waiting messages that must not be sent any more.
func (s *Sender) weed(l *lane, now time.Time) {
	if l.waiting.first != nil {
		deadEnd := s.deadEnd(l)
		for m := range l.waiting.all {
			err := deadEnd
			if err == nil && now.Before(s.lastCall(m)) {
				break
			} else if err == nil {
				err = because(errOutOfTime, l.obstacle(m))
			}
			l.waiting.remove(m)
			s.fail(m, err)
		}
	}
	if l.failedKeys == nil {
		return
	}
	for m := range l.waiting.all {
		if failed, ok := l.failedKeys[m.key]; ok && m.place > failed.place {
			l.waiting.remove(m)
			s.finish(m, failed.err)
		}
	}
	l.failedKeys = nil
}

// deadEnd returns an error if there is no point in waiting in l.
func (s *Sender) deadEnd(l *lane) error {
	switch {
	case s.aborted:
		return rocketmq.ErrClosed
	case l.hasQueue():
		return nil
	case l.pin.broker != "":
		s.Session.RefreshSoon(l.topic.name)
		return fmt.Errorf("%w: queue %d of %q is not in the topic's route", rocketmq.ErrBrokerUnavailable, l.pin.queue, l.pin.broker)
	case l.topic.readOnly():
		s.Session.RefreshSoon(l.topic.name)
		return l.topic.unwritable()
	default:
		return nil // a master may come back in time
	}
}

// fail finishes m, and marks the messages of its key that are behind it to fail too.
func (s *Sender) fail(m *message, err error) {
	m.err = err
	if l := m.lane; m.key != "" && l.slots == orderedSlots {
		if l.failedKeys == nil {
			l.failedKeys = map[string]failedKey{}
		}
		if earlier, ok := l.failedKeys[m.key]; !ok || m.place < earlier.place {
			l.failedKeys[m.key] = failedKey{m.place, behind(m)}
		}
	}
	s.finish(m, err)
}

// behind returns the error for the messages that follow a failed one. It does
// not wrap the cause, which may say of that message what is not true of these.
func behind(failed *message) error {
	return fmt.Errorf("%w: %s: %s", ErrKeyFailed, failed.id, failed.err.Error())
}

// finish hands m, which is in no line, to whoever waits for it. The caller must not touch it again.
func (s *Sender) finish(m *message, err error) {
	m.state, m.err = done, err
	if !m.awaited {
		s.finished.pushBack(m)
		return
	}
	m.cohort.leave()
	if !m.abandoned {
		m.ready.Notify()
	}
}

// because adds to err what led to it, if that is known.
func because(err, cause error) error {
	if cause == nil {
		return err
	}
	return fmt.Errorf("%w, after: %w", err, cause)
}

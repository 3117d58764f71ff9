package pull

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/subscription"
	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
)

// crowdedPoll is how often a queue that holds messages asks again for memory that others have.
const crowdedPoll = 250 * time.Millisecond

// flow is what a source and its fetcher agree on: what to fetch, and how much.
type flow struct {
	subscriptions subscription.Set
	peers         subscription.Peers
	cancelFetch   context.CancelFunc
	longHold      bool // the pull under way may be held for long

	account  *account
	reserved int // of the account, for replies on their way

	minOffset, maxOffset int64 // of the queue, at the last pull

	// unfetchedSince is about when the first message past the window was stored. It is zero if there is none.
	unfetchedSince time.Time

	filling bool   // a pull for messages that are known to exist is under way
	full    bool   // by the queue's own limits
	crowded bool   // by the other queues
	watched bool   // the fetcher wants to be told when no message waits any more
	stuckOn *entry // that has been reported

	// refillAt is how far the number of waiting messages must fall before a full queue fetches again.
	refillAt int

	// After an eviction:
	evicted  map[int64]int // the failures of the messages that had any, by offset
	resumeAt time.Time
}

// interrupt drops the pull that is under way. The fetcher begins again from the window's end.
func (f *flow) interrupt() {
	if f.cancelFetch != nil {
		f.cancelFetch()
	}
}

// noteUnfetched follows a pull that brought those entries, and after which fetching goes on at next.
// A message that waits behind them is about as old as the last of them.
func (f *flow) noteUnfetched(next int64, entries []entry, now time.Time) {
	switch {
	case next >= f.maxOffset:
		f.unfetchedSince = time.Time{}
	case len(entries) > 0:
		f.unfetchedSince = time.UnixMilli(entries[len(entries)-1].stored)
	case f.unfetchedSince.IsZero():
		f.unfetchedSince = now
	}
}

// bytes is what the queue's messages take.
func (f *flow) bytes() int { return f.account.held - f.reserved }

// heldLocked leaves out what a pull consumer has handed over.
func (s *source) heldLocked() int {
	if s.config.Pushes {
		return s.window.unsettled()
	}
	return s.window.count[waiting]
}

// hasRoomLocked applies the queue's own limits. The share of the bytes keeps a stuck queue from using up the others'.
func (s *source) hasRoomLocked() bool {
	return !s.paused && s.heldLocked() < s.config.QueueLimit && len(s.window.entries) < s.config.SpanLimit && s.flow.bytes() <= s.flow.account.share()
}

func (s *source) freeLocked(e *entry) {
	s.flow.account.free(e.size)
	e.size = 0
	if s.flow.crowded {
		s.flow.account.room.Notify()
	}
	s.refillLocked()
}

// refillLocked wakes the fetcher if it waits for the queue's own room, and that has come.
func (s *source) refillLocked() {
	f, left := &s.flow, s.window.count[waiting]
	if f.full && left <= f.refillAt && s.hasRoomLocked() || f.watched && left == 0 {
		f.watched = false
		f.account.room.Notify()
	}
}

// whenAllTaken returns a signal for when the messages that wait have been taken, or nil if none waits. It may come early.
func (s *source) whenAllTaken() wakeup.Signal {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.flow.watched = s.window.count[waiting] > 0; s.flow.watched {
		return s.flow.account.room
	}
	return nil
}

// spare returns how many more messages and bytes the queue's own limits allow.
func (s *source) spare() (messages, bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return min(s.config.QueueLimit-s.heldLocked(), s.config.SpanLimit-len(s.window.entries)), s.flow.account.share() - s.flow.bytes()
}

var errStillFull = errors.New("the queue's buffer stays full")

// awaitRoom reserves between least and most bytes for replies, which may both be
// 0. It gives up with errStillFull after probeInterval, so that the fetcher stays in touch.
func (s *source) awaitRoom(ctx context.Context, least, most int) (reserved int, err error) {
	var giveUp <-chan time.Time
	for f := &s.flow; ; {
		s.mu.Lock()
		resumeIn := time.Until(f.resumeAt)
		f.full, f.crowded = !s.hasRoomLocked() || resumeIn > 0, false
		if !f.full && most > 0 {
			f.reserved = f.account.take(least, most, f.bytes() == 0)
			f.crowded = f.reserved == 0
		}
		if f.crowded && f.bytes() == 0 {
			f.account.joinLine()
		} else {
			f.account.leaveLine()
		}
		if !f.full && !f.crowded {
			defer s.mu.Unlock()
			return f.reserved, nil
		}
		var askAgain <-chan time.Time
		if resumeIn > 0 {
			askAgain = time.After(resumeIn)
		} else if f.crowded && !f.account.inLine {
			askAgain = time.After(crowdedPoll)
		}
		if f.account.inLine { // it must be there when its turn comes
			giveUp = nil
		} else if giveUp == nil {
			giveUp = time.After(probeInterval)
		}
		// Several pulls at once cost less than one for each 32 messages. But the next message may be of a key that could start now.
		if f.refillAt = s.window.count[waiting] * 3 / 4; s.config.Order == dispatch.ByKey {
			f.refillAt = math.MaxInt
		}
		f.filling = false
		s.changedLocked()
		s.mu.Unlock()

		select {
		case <-f.account.room:
		case <-askAgain:
		case <-giveUp:
			return 0, errStillFull
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// reserveUpTo enlarges the reservation to total bytes if it can, for a reply
// that has become larger than was thought. plain is its size before inflating.
func (s *source) reserveUpTo(total, plain int, firstMessage bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := &s.flow
	more := total - f.reserved
	if more <= 0 {
		return true
	}
	if !firstMessage && total > max(f.account.share()-f.bytes(), plain) {
		return false
	}
	given := f.account.take(more, more, firstMessage && f.bytes() == 0)
	f.reserved += given
	return given > 0
}

// reserveAhead enlarges the reservation to total bytes for further pulls,
// unless the queue must stop fetching, or has a landmark to check or find first.
func (s *source) reserveAhead(total int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := &s.flow
	if !s.hasRoomLocked() || s.position.unchecked.exists() || !s.position.hasLandmarkNear(s.window.next) {
		return false
	}
	if more := total - f.reserved; more > 0 {
		f.reserved += f.account.take(more, more, false)
	}
	return f.reserved >= total
}

// cancelReservation gives back what no reply has used, and the queue's place in the line.
func (s *source) cancelReservation() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flow.account.leaveLine()
	s.flow.account.free(s.flow.reserved)
	s.flow.reserved = 0
}

// addLocked appends the messages of a reply, for which there must be a reservation.
func (s *source) addLocked(entries []entry, now time.Time) {
	if s.config.Order == dispatch.ByKey {
		s.window.detachStragglers()
	}
	for i := range entries {
		e := &entries[i]
		e.since = now
		s.flow.reserved -= e.size
		if failures, was := s.flow.evicted[e.offset]; was {
			e.failures = failures
			delete(s.flow.evicted, e.offset)
		}
		s.window.add(e)
		if e.state == sendingBack {
			s.sendBack(e, deadLetter(e.delivery, rocketmq.ErrCorrupt))
		}
	}
}

// evictLocked frees the memory of a queue that stands still, if others are waiting
// for it. Its messages are fetched again when their retries are due.
func (s *source) evictLocked() {
	w, f := s.window, &s.flow
	if !f.account.crowdsOut() || s.handOver.isUnderWay() || w.count[running]+w.count[sendingBack] > 0 || w.wouldRepeat() {
		return
	}
	for _, e := range w.entries {
		if e.failures > 0 {
			if f.evicted == nil {
				f.evicted = map[int64]int{}
			}
			f.evicted[e.offset] = e.failures
		}
		if e.state == suspended && e.since.After(f.resumeAt) {
			f.resumeAt = e.since
		}
	}
	if e := w.oldest(); e != nil {
		f.unfetchedSince = time.UnixMilli(e.stored)
	}
	s.replaceWindowLocked(newWindow(s.config.Order, w.commitOffset()))
}

// oldest returns the first message that is not settled, or nil.
func (s *source) oldest() *entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.window.oldest()
}

// stoodStill follows a wait in which the queue had no room, and suspect was its
// oldest message at first. It returns an event if that message is to blame, once.
func (s *source) stoodStill(suspect *entry) (_ rocketmq.Event, stuck bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w, f := s.window, &s.flow
	if s.paused || w.count[suspended] > 0 && w.peek() == nil {
		s.evictLocked()
	}
	if !f.full || s.paused || s.hasRoomLocked() || suspect == nil || suspect != w.oldest() || suspect == f.stuckOn || suspect.offset > w.highestStarted ||
		!s.config.Pushes && len(w.entries) < s.config.SpanLimit {
		return rocketmq.Event{}, false
	}
	f.stuckOn = suspect
	return dispatch.About(suspect.topic, rocketmq.Event{Kind: rocketmq.EventQueueStuck, Queue: s.queue, Offset: suspect.offset, MsgID: suspect.id, Err: s.retryErr}), true
}

package pull

import (
	"errors"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/tally"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// State says what a queue is doing, or why it stands still.
type State string

// The states, as applications and operators see them.
const (
	Starting       State = "reading its offset"
	WaitingForLock State = "waiting for its lock"
	Consuming      State = remote.StateConsuming
	CaughtUp       State = remote.StateCaughtUp
	Paused         State = "paused"
	Retrying       State = "retrying a failed message"
	BufferFull     State = "buffer full"
	Stuck          State = "stuck behind its oldest message"
	FetchFailing   State = "cannot fetch"
	HandingOver    State = "handing over"
)

// Status is one queue at one moment.
type Status struct {
	Queue     rocketmq.Queue
	RetriesOf string // the topic, if only the retries that are set aside for it are read
	State     State
	Err       error

	Offset, Committed int64 // -1 until they are known
	MaxOffset         int64
	LastBuffered      int64 // the offset of the newest buffered message

	Buffered, Bytes, Running int
	Skipped                  int64
	Tally                    tally.Tally
	LastFailure              error         // of a handler, if that is within Tally
	OldestAge                time.Duration // of the first message that is not settled

	Locked                          bool
	LastLock, LastPull, LastConsume time.Time
}

// Lag is how many messages were not settled at the last pull.
func (s Status) Lag() int64 { return max(s.MaxOffset-max(s.Offset, 0), 0) }

func (s *source) status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := Status{
		Queue: s.queue, RetriesOf: s.retries.setAsideOf, Offset: -1, Committed: s.position.committed, MaxOffset: s.flow.maxOffset,
		Bytes: s.flow.bytes(), Skipped: s.stats.skipped, Tally: s.stats.work.Tally(time.Now()),
		Locked: s.config.needsLock() && s.leaseHoldsLocked(), LastLock: s.lease.renewed, LastPull: s.stats.lastPull, LastConsume: s.stats.lastConsume,
	}
	if w := s.window; w != nil {
		status.Offset, status.LastBuffered, status.Buffered, status.Running = w.commitOffset(), w.lastAdded, w.unsettled(), w.count[running]
		status.OldestAge = s.oldestAgeLocked()
	}
	if status.Tally.HasFailures() {
		status.LastFailure = s.retryErr
	}
	status.State, status.Err = s.stateLocked()
	return status
}

func (s *source) oldestAgeLocked() time.Duration {
	if e := s.window.oldest(); e != nil {
		// The second is for a broker whose clock is ahead of ours.
		return max(time.Since(time.UnixMilli(e.stored)), time.Since(e.since), 0)
	}
	if s.window.next >= s.flow.maxOffset || s.flow.unfetchedSince.IsZero() {
		return 0
	}
	return max(time.Since(s.flow.unfetchedSince), 0)
}

func (s *source) stateLocked() (State, error) {
	w, f, needsLock := s.window, &s.flow, s.config.needsLock()
	switch {
	case s.handOver.isUnderWay():
		return HandingOver, nil
	case w == nil && (errors.Is(s.fetchErr, errLockTaken) || needsLock && s.lease.renewed.IsZero()):
		return WaitingForLock, s.fetchErr
	case w == nil:
		return Starting, s.fetchErr
	case s.paused:
		return Paused, nil
	case s.fetchErr != nil:
		return FetchFailing, s.fetchErr
	case needsLock && s.lease.doubted:
		return WaitingForLock, nil
	case f.stuckOn != nil && f.stuckOn == w.oldest():
		return Stuck, s.retryErr
	case w.count[suspended] > 0 || w.count[sendingBack] > 0 || len(f.evicted) > 0 && s.retryErr != nil:
		return Retrying, s.retryErr
	case f.full || f.crowded:
		return BufferFull, nil
	case len(w.entries) == 0 && w.next >= f.maxOffset && !s.stats.lastPull.IsZero():
		return CaughtUp, nil
	default:
		return Consuming, nil
	}
}

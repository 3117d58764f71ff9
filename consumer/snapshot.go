package consumer

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
)

// Snapshot is a consumer's state at one moment, for a health page or a test.
type Snapshot struct {
	ClientID string   // as brokers show it; empty before Start
	Members  []string // of a clustering group, at the last rebalance

	// Idle says why the consumer has no queue of its topics, and is empty if it has one.
	Idle string

	// MissingTopics are subscribed, but do not exist yet.
	MissingTopics []string

	Queues []QueueSnapshot // sorted; those of the group's retry topic too

	// Handlers are running now, and HandlerLimit may. Both are 0 for a pull consumer.
	Handlers, HandlerLimit int
}

// QueueSnapshot is the progress of one queue.
type QueueSnapshot struct {
	Queue rocketmq.Queue
	State QueueState
	Err   error // what keeps it in that state, if anything

	Offset    int64 // the lowest that is not settled; -1 until it is known
	Committed int64 // as last stored; -1 until then
	MaxOffset int64 // the end of the queue at the last pull

	Buffered      int // fetched and not settled
	BufferedBytes int
	Running       int   // in a handler, or polled and not settled
	Skipped       int64 // by SkipBacklog, since this member got the queue
	LastPull      time.Time
}

// Lag is how many messages of the queue were not settled at the last pull.
func (q QueueSnapshot) Lag() int64 { return max(q.MaxOffset-max(q.Offset, 0), 0) }

// QueueState says what a queue is doing, or why it stands still.
type QueueState string

// The states of a queue.
const (
	QueueStarting       QueueState = "reading its offset"
	QueueWaitingForLock QueueState = "waiting for its lock"
	QueueConsuming      QueueState = "consuming"
	QueueCaughtUp       QueueState = "caught up"
	QueuePaused         QueueState = "paused"
	QueueRetrying       QueueState = "retrying a failed message"
	QueueBufferFull     QueueState = "buffer full"
	QueueStuck          QueueState = "stuck behind its oldest message"
	QueueFetchFailing   QueueState = "cannot fetch"
	QueueHandingOver    QueueState = "handing over"
)

func (e *engine) snapshotLocked() Snapshot {
	s := Snapshot{Members: slices.Clone(e.members)}
	if e.session != nil {
		s.ClientID = e.session.Config.ClientID
		s.MissingTopics = keep(e.wanted.topics(), func(topic string) bool { return e.session.CachedRoute(topic) == nil })
	}
	for _, o := range e.owners {
		s.Queues = append(s.Queues, o.snapshotLocked())
	}
	slices.SortFunc(s.Queues, func(a, b QueueSnapshot) int { return a.Queue.Compare(b.Queue) })

	switch {
	case e.phase == phaseClosed:
		s.Idle = "shut down"
	case e.phase != phaseRunning:
		s.Idle = "not started"
	case e.standby != nil:
		s.Idle = "staying out of the group: " + e.standby.Error()
	case slices.ContainsFunc(s.Queues, func(q QueueSnapshot) bool { return e.active[q.Queue.Topic] != nil }):
	case len(e.wanted) == 0:
		s.Idle = "no subscriptions"
	case e.problem != nil:
		s.Idle = "rebalancing fails: " + e.problem.Error()
	case len(s.MissingTopics) == len(e.wanted):
		s.Idle = fmt.Sprintf("topics %q do not exist yet", s.MissingTopics)
	default:
		s.Idle = fmt.Sprintf("the allocation strategy gives no queue to this one of %d members", len(e.members))
	}
	return s
}

func (o *owner) snapshotLocked() QueueSnapshot {
	s := QueueSnapshot{
		Queue: o.queue, Offset: -1, Committed: o.committed, MaxOffset: o.maxOffset,
		BufferedBytes: o.bytes, Skipped: o.skipped, LastPull: o.lastPull,
	}
	if w := o.window; w != nil {
		s.Offset, s.Buffered, s.Running = w.commitOffset(), w.unsettled(), w.count[running]
	}
	s.State, s.Err = o.stateLocked()
	return s
}

func (o *owner) stateLocked() (QueueState, error) {
	w := o.window
	switch {
	case o.releasing:
		return QueueHandingOver, nil
	case w == nil && (errors.Is(o.fetchErr, errLockTaken) || o.needsLock() && o.lock.renewed.IsZero()):
		return QueueWaitingForLock, o.fetchErr
	case w == nil:
		return QueueStarting, o.fetchErr
	case o.isPaused:
		return QueuePaused, nil
	case o.fetchErr != nil:
		return QueueFetchFailing, o.fetchErr
	case o.needsLock() && o.lock.doubted:
		return QueueWaitingForLock, nil
	case o.stuckOn != nil && o.stuckOn == w.oldest():
		return QueueStuck, o.retryErr
	case w.count[suspended] > 0 || w.count[sendingBack] > 0:
		return QueueRetrying, o.retryErr
	case o.blocked || slices.Contains(o.budget.waiters, o):
		return QueueBufferFull, nil
	case len(w.entries) == 0 && w.next >= o.maxOffset && !o.lastPull.IsZero():
		return QueueCaughtUp, nil
	default:
		return QueueConsuming, nil
	}
}

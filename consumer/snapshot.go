package consumer

import (
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/pull"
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

// QueueSnapshot is the progress of one queue. For a consumer that pops, it stands for all
// the queues that a broker has of a topic: Queue.ID, Offset, Committed and MaxOffset are then -1.
type QueueSnapshot struct {
	Queue rocketmq.Queue
	State QueueState
	Err   error // what keeps it in that state, if anything

	// RetriesOf is set for a second reader of a retry queue, which takes only the retries that were set
	// aside for that topic: while it was paused, or by a member that lacks it. Its lag counts the others too.
	RetriesOf string

	Offset    int64 // the lowest that is not settled; -1 until it is known
	Committed int64 // as last stored; -1 until then
	MaxOffset int64 // the end of the queue at the last pull
	Backlog   int64 // that no member had taken when the broker was last asked

	Buffered      int // fetched and not settled
	BufferedBytes int
	Running       int   // in a handler, or polled and not settled
	Skipped       int64 // by SkipBacklog, since this member got the queue
	LastPull      time.Time

	// OldestAge is the age of the oldest message that Lag counts, or 0. It compares the store time
	// with this host's clock. A message that is not fetched yet counts from when it was first noticed.
	OldestAge time.Duration
}

// Lag is how many messages of the queue were not settled at the last pull.
// With POP it leaves out those that other members hold, and those that wait for a retry.
func (q QueueSnapshot) Lag() int64 {
	if q.Queue.ID < 0 {
		return q.Backlog + int64(q.Buffered)
	}
	return pull.Status{Offset: q.Offset, MaxOffset: q.MaxOffset}.Lag()
}

// QueueState says what a queue is doing, or why it stands still.
type QueueState string

// The states of a queue.
const (
	QueueStarting       = QueueState(pull.Starting)       // "reading its offset"
	QueueWaitingForLock = QueueState(pull.WaitingForLock) // "waiting for its lock"
	QueueConsuming      = QueueState(pull.Consuming)      // "consuming"
	QueueCaughtUp       = QueueState(pull.CaughtUp)       // "caught up"
	QueuePaused         = QueueState(pull.Paused)         // "paused"
	QueueRetrying       = QueueState(pull.Retrying)       // "retrying a failed message"
	QueueBufferFull     = QueueState(pull.BufferFull)     // "buffer full"
	QueueStuck          = QueueState(pull.Stuck)          // "stuck behind its oldest message"
	QueueFetchFailing   = QueueState(pull.FetchFailing)   // "cannot fetch"
	QueueHandingOver    = QueueState(pull.HandingOver)    // "handing over"
)

func snapshotOf(status consume.Status) Snapshot {
	s := Snapshot{ClientID: status.ID, Members: slices.Clone(status.Members), Idle: status.Idle(), MissingTopics: status.MissingTopics}
	for _, q := range status.Queues {
		s.Queues = append(s.Queues, QueueSnapshot{
			Queue: q.Queue, RetriesOf: q.RetriesOf, State: QueueState(q.State), Err: q.Err, Offset: q.Offset, Committed: q.Committed, MaxOffset: q.MaxOffset,
			Buffered: q.Buffered, BufferedBytes: q.Bytes, Running: q.Running, Skipped: q.Skipped, LastPull: q.LastPull, OldestAge: q.OldestAge,
		})
	}
	for _, p := range status.Streams {
		s.Queues = append(s.Queues, QueueSnapshot{
			Queue: p.Queue, State: QueueState(consume.StreamState(p)), Err: p.Err, Offset: -1, Committed: -1, MaxOffset: -1, Backlog: p.Backlog,
			Buffered: p.Unsettled, BufferedBytes: p.Bytes, Running: p.Running, LastPull: p.LastPop, OldestAge: p.OldestAge,
		})
	}
	slices.SortStableFunc(s.Queues, func(a, b QueueSnapshot) int { return a.Queue.Compare(b.Queue) })
	return s
}

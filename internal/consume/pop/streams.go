package pop

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/subscription"
	"github.com/rocketmqgo/rocketmq-go/internal/tally"
	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// lastRequestsTime is the least that a shutdown waits for brokers once its handlers have returned.
const lastRequestsTime = 5 * time.Second

// taker is where popped messages go.
type taker interface {
	// claimLocked reports whether there is room for c, and may lower its count.
	claimLocked(c *claim) bool

	// unclaimLocked gives that room back.
	unclaimLocked(c *claim)

	// addLocked takes the messages that c brought, which may be none. It follows unclaimLocked.
	addLocked(c *claim, messages []*message)

	// stopLocked is told that a stream has stopped, and hands back what has not started.
	stopLocked(s *stream)

	// runningLocked counts the handler calls under way, and abandonLocked stops waiting for them.
	runningLocked() int
	abandonLocked()

	describeLocked(s *stream, status *Status)
}

// Streams consumes a member's topics.
type Streams struct {
	config   Config
	env      Env
	taker    taker
	progress wakeup.Signal // for Wait

	requestCtx  context.Context
	endRequests context.CancelFunc

	mu              sync.Mutex
	started, closed bool
	subscriptions   subscription.Set
	streams         map[rocketmq.Queue]*stream
	brokers         map[string]*broker
	room            room
	tasks           int   // goroutines
	shuttingDown    int   // handlers that have called Shutdown, and wait for it
	ackErr          error // the first since Close
}

// New returns streams that note their subscriptions, and consume nothing until
// Start. Before that, call [Streams.Feed] or [NewReceiver].
func New(config Config, env Env) *Streams {
	ss := &Streams{config: config, env: env, progress: wakeup.New(), streams: map[rocketmq.Queue]*stream{}, brokers: map[string]*broker{}}
	ss.requestCtx, ss.endRequests = context.WithCancel(env.RequestCtx)
	ss.room.streams = ss
	return ss
}

// update runs change under the mutex, and then gives out what room there is.
func (ss *Streams) update(change func()) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	change()
	ss.changedLocked()
}

func (ss *Streams) changedLocked() {
	if ss.closed {
		ss.progress.Notify()
	} else {
		ss.room.grantLocked()
	}
}

// goLocked starts a goroutine that Wait waits for.
func (ss *Streams) goLocked(task func()) {
	ss.tasks++
	go func() {
		defer ss.update(func() { ss.tasks-- })
		task()
	}()
}

// Start begins to consume.
func (ss *Streams) Start() {
	ss.update(func() {
		ss.started = true
		ss.followRoutesLocked()
	})
}

// Subscribe replaces the subscriptions.
func (ss *Streams) Subscribe(subs subscription.Set) {
	ss.update(func() {
		ss.subscriptions = subs
		ss.followRoutesLocked()
	})
}

// RouteChanged does not block.
func (ss *Streams) RouteChanged() { ss.update(ss.followRoutesLocked) }

// followRoutesLocked keeps one stream for each broker that can be read.
func (ss *Streams) followRoutesLocked() {
	if !ss.started || ss.closed {
		return
	}
	wanted := map[rocketmq.Queue]int{}
	for topic := range ss.subscriptions {
		if r := ss.env.Session.CachedRoute(topic); r != nil {
			for _, share := range r.Shares {
				if share.Perm&remote.PermRead != 0 && share.ReadQueues > 0 {
					wanted[rocketmq.Queue{Topic: topic, Broker: share.Broker, ID: remote.AllQueues}] = share.ReadQueues
				}
			}
		}
	}
	for q, s := range ss.streams {
		if wanted[q] == 0 {
			s.stopLocked()
			delete(ss.streams, q)
		}
	}
	for q, queues := range wanted {
		s := ss.streams[q]
		if s == nil {
			if ss.brokers[q.Broker] == nil {
				ss.brokers[q.Broker] = newBroker(ss, q.Broker)
			}
			s = newStream(ss, q)
			ss.streams[q] = s
			ss.goLocked(s.run)
		}
		s.subscription, s.queues = ss.subscriptions[q.Topic], queues
		s.followMasterLocked()
	}
}

// Close stops popping, and hands back the messages that have not started.
func (ss *Streams) Close() {
	ss.update(func() {
		ss.closed = true
		for _, s := range ss.streams {
			s.stopLocked()
		}
	})
}

// WaitForHandlers follows Close, and reports whether they all returned before ctx ended.
func (ss *Streams) WaitForHandlers(ctx context.Context) bool {
	return ss.waitUntil(ctx, func() bool { return ss.taker.runningLocked() == 0 })
}

// Wait follows Close, and returns when every message is settled or the shutdown has given up on it.
func (ss *Streams) Wait() {
	ss.WaitForHandlers(ss.env.GraceCtx)
	ss.update(ss.taker.abandonLocked)
	giveUp := time.AfterFunc(max(lastRequestsTime, ss.env.Session.Config.RequestTimeout), ss.endRequests)
	defer giveUp.Stop()
	ss.waitUntil(ss.env.RequestCtx, func() bool { return ss.tasks == 0 })
}

func (ss *Streams) waitUntil(ctx context.Context, done func() bool) bool {
	for !ss.holds(done) {
		if !ss.progress.Wait(ctx) {
			return false
		}
	}
	return true
}

func (ss *Streams) holds(condition func() bool) bool {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return condition()
}

// WaitBeside is [Streams.Wait] for a handler, whose messages came from caller.
// It does not wait for that handler, nor for others that are doing the same.
func (ss *Streams) WaitBeside(caller dispatch.Source) {
	if _, ours := caller.(*source); ours {
		ss.update(func() { ss.shuttingDown++ })
	}
	onlyCallers := func() bool { return ss.tasks == 0 && ss.taker.runningLocked() <= ss.shuttingDown }
	for !ss.holds(onlyCallers) && backoff.Sleep(ss.env.RequestCtx, 10*time.Millisecond) {
	}
}

// AckErr returns why messages that were handled during the shutdown will come again, if any will.
func (ss *Streams) AckErr() error {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return ss.ackErr
}

// Status is one stream at one moment.
type Status struct {
	Queue rocketmq.Queue // its ID is remote.AllQueues
	Err   error

	Opened, Paused, Stopped, Full bool

	Backlog                   int64 // at the broker, when it was last asked
	Unsettled, Bytes, Running int
	LastPop                   time.Time
	Oldest                    remote.Unsettled // of the unsettled messages; it has no ID if there are none
	Tally                     tally.Tally
	LastFailure               error         // of a handler, if that is within Tally
	OldestAge                 time.Duration // of the backlog and the unsettled messages
}

func (s *Status) noteUnsettled(u remote.Unsettled) {
	s.noteAge(time.UnixMilli(u.Stored))
	if s.Oldest.ID == "" || u.Stored < s.Oldest.Stored {
		s.Oldest = u
	}
}

// Status returns that of each stream, sorted.
func (ss *Streams) Status() []Status {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	var all []Status
	for _, s := range ss.streams {
		status := Status{
			Queue: s.queue, Err: s.err, Opened: s.opened, Paused: s.paused, Stopped: s.stopped, Full: s.inLine > 0 && s.requested == 0,
			Backlog: s.backlog, Unsettled: s.unsettled, Bytes: s.bytes, LastPop: s.lastPop,
		}
		if status.Tally = s.work.Tally(time.Now()); status.Tally.HasFailures() {
			status.LastFailure = s.lastFailure
		}
		status.noteAge(s.backlogSince)
		ss.taker.describeLocked(s, &status)
		all = append(all, status)
	}
	slices.SortFunc(all, func(a, b Status) int { return a.Queue.Compare(b.Queue) })
	return all
}

// PausesChanged has the streams obey Env.Pauses.
func (ss *Streams) PausesChanged() {
	ss.update(func() {
		for q, s := range ss.streams {
			if s.paused = ss.env.Pauses.Has(q); s.source != nil {
				s.source.offerLocked()
			}
		}
	})
}

// Package sender is the one path that every message takes to a broker.
//
// The caller's goroutine checks and encodes a message, and puts it in a lane: a
// line of messages that may go the same way. A lane has a few slots on each of
// its brokers. Whenever one is free, all that waits and fits leaves in it as one
// request, a flight. So an idle sender sends at once and a busy one batches,
// with no timer. When a flight lands, the retry policy finishes each of its
// messages or puts it back in line.
//
//	prepare → lane ⇄ flight → finish → the waiting caller, or a callback
//
// One mutex guards lanes, brokers and the messages in them. It is never held
// across I/O, compression or the application's code.
package sender

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/compress"
	"github.com/rocketmqgo/rocketmq-go/internal/msgid"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/internal/slab"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// closeGrace is the time that Shutdown has to leave, even if its context has ended.
const closeGrace = 5 * time.Second

// Config has no defaults: its owner checks it and fills it in.
type Config struct {
	Group string

	Timeout        time.Duration
	AttemptTimeout time.Duration // 0 gives an attempt all the time that is left
	SyncRetries    int
	AsyncRetries   int

	MaxMessageSize int
	NewTopicQueues int

	AutoBatch     bool
	MaxBatchBytes int

	MaxPendingMessages int
	MaxPendingBytes    int

	Deflater     *compress.Deflater // nil compresses nothing
	CompressFrom int                // the smallest body to compress

	LogSends bool

	// Serve answers the requests that brokers make. It may be nil.
	Serve func(ctx context.Context, broker string, request remote.Command) remote.Command
}

// Sender is safe for concurrent use.
type Sender struct {
	Session *session.Session
	IDs     *msgid.Generator

	config   Config
	rules    Rules
	hooks    []sendHook
	budget   *budget
	workers  *workers
	messages messagePool
	flights  sync.Pool

	closing  atomic.Bool // set under mu
	stopOnce sync.Once
	stopped  chan struct{}

	topics sync.Map // name → *topic; added to under mu

	mu        sync.Mutex
	aborted   bool
	brokers   map[string]*broker
	backlog   []*lane   // every lane in which messages wait, and some that have emptied
	departing []*flight // those that have boarded; see unlock
	finished  line      // async messages whose callbacks are due; likewise
	cohort    *cohort
	headroom  []byte
	alarm     *time.Timer // for the first waiting message to run out of time
	alarmAt   time.Time   // zero if the alarm is not set

	lastHostLane *lane // and so probably that of the next rider
	riderIDs     slab.Text
}

// New returns a sender with a session of its own. It does no I/O.
func New(cc rocketmq.ClientConfig, config Config) (*Sender, error) {
	s := &Sender{
		IDs:     msgid.New(),
		config:  config,
		budget:  newBudget(config.MaxPendingMessages, config.MaxPendingBytes),
		stopped: make(chan struct{}),
		brokers: map[string]*broker{},
		cohort:  newCohort(),
	}
	var err error
	s.Session, err = session.New(cc, session.Owner{Group: config.Group, Serve: config.Serve, RouteChanged: s.routeChanged})
	if err != nil {
		return nil, err
	}
	if err := s.Session.Namespace.CheckGroup("Group", config.Group); err != nil {
		return nil, err
	}
	s.rules = Rules{Namespace: s.Session.Namespace, MaxMessageSize: config.MaxMessageSize}
	s.hooks = s.sendHooks()
	s.workers = newWorkers(s.work)
	s.flights.New = func() any { return s.newFlight() }
	return s, nil
}

// unlock releases mu, launches the flights that boarded under it, and has a worker run the callbacks that became due.
func (s *Sender) unlock() {
	if len(s.departing) == 0 && s.finished.first == nil {
		s.mu.Unlock()
		return
	}
	departing, due := append(make([]*flight, 0, batchSlots), s.departing...), s.finished.takeAll()
	s.departing = slices.Delete(s.departing, 0, len(s.departing))
	s.mu.Unlock()
	s.workers.startIfAny(due)
	for i, f := range departing {
		if i < batchSlots { // more would hold up a caller whose own business is done
			s.launch(f)
		} else {
			f.handOver()
		}
	}
}

// Hold makes Flush and Shutdown wait for release, as they do for a message.
func (s *Sender) Hold() (release func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing.Load() {
		return nil, rocketmq.ErrClosed
	}
	return s.cohort.join().leave, nil
}

// Flush waits until every message accepted so far is finished and its callback has returned.
func (s *Sender) Flush(ctx context.Context) error {
	settled := s.settled()
	select {
	case <-settled:
	case <-ctx.Done():
	}
	select {
	case <-settled:
		return nil
	default:
		return fmt.Errorf("rocketmq: sends are still pending: %w", ctx.Err())
	}
}

func (s *Sender) settled() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	ending := s.cohort
	s.cohort = ending.succeed()
	return ending.settled
}

// Shutdown refuses new messages and flushes. What is unfinished when ctx ends fails with ErrClosed.
func (s *Sender) Shutdown(ctx context.Context) error {
	s.mu.Lock()
	s.closing.Store(true)
	s.mu.Unlock()
	err := s.Flush(ctx)
	s.stopOnce.Do(func() { go s.stop() })
	select {
	case <-s.stopped:
		return err
	case <-time.After(closeGrace):
		return errors.Join(err, fmt.Errorf("rocketmq: a callback is still running: %w", context.DeadlineExceeded))
	}
}

// Stopped is closed when Shutdown has ended every goroutine.
func (s *Sender) Stopped() <-chan struct{} { return s.stopped }

func (s *Sender) stop() {
	defer close(s.stopped)
	s.mu.Lock()
	s.aborted, s.headroom = true, nil
	s.dispatchAll()
	if s.alarm != nil {
		s.alarm.Stop()
	}
	s.unlock()

	s.Session.Leave(context.Background())
	s.Session.Close() // which brings down every flight
	<-s.settled()
	s.workers.stop()
}

// cohort counts the unfinished messages that were accepted between two flushes.
// It also counts itself while it takes new ones, and the cohort before it.
type cohort struct {
	open    atomic.Int64
	next    *cohort
	settled chan struct{}
}

func newCohort() *cohort { return (&cohort{settled: make(chan struct{})}).join() }

func (c *cohort) join() *cohort {
	c.open.Add(1)
	return c
}

func (c *cohort) leave() {
	for ; c.open.Add(-1) == 0; c = c.next {
		close(c.settled)
	}
}

// succeed ends c's intake and returns the next cohort, which cannot settle before c.
func (c *cohort) succeed() *cohort {
	c.next = newCohort().join()
	c.leave()
	return c.next
}

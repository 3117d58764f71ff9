package consumer

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
)

// engine is what push and pull consumers share. One coordinator keeps the
// membership and decides which queues are ours; each of those has an owner,
// which fetches into a window and commits it; a sink takes messages out of the
// windows. One mutex guards all that they share. Methods whose names end in
// Locked need it, and it is never held across I/O or the application's code.
type engine struct {
	settings
	sink sink

	// These exist from Start on.
	session *session.Session
	offsets offsetKeeper
	started time.Time

	// Shutdown ends these three, in this order.
	coordinating, handling, life          context.Context
	stopCoordinating, cancelHandlers, die context.CancelFunc

	turn         chan struct{} // held by whoever coordinates; it guards member
	member       memberState
	wake         wakeup.Signal // for the coordinator
	tasks        sync.WaitGroup
	shutDown     chan struct{}
	shutdownErrs []error // guarded by mu

	mu        sync.Mutex
	phase     phase
	wanted    subscriptions // what the application asked for
	active    subscriptions // what the group has admitted
	byHand    bool          // queues are assigned by the application, which is then no member
	standby   error         // why we stay out of the group
	problem   error         // why the last rebalance failed
	members   []string
	alone     bool // every member runs this module
	assigned  map[rocketmq.Queue]bool
	owners    map[rocketmq.Queue]*owner
	ready     ownerQueue
	budget    budget
	headroom  headroom
	pausedAll bool
	paused    map[rocketmq.Queue]bool // exceptions to pausedAll
	rates     map[string]*rates       // by topic

	turnsByBroker map[string]*semaphore.Weighted
}

type phase int

const (
	phaseNew phase = iota
	phaseStarting
	phaseRunning
	phaseClosed
)

// sink takes messages out of the engine: a pool of handlers, or the application's polls.
type sink interface {
	// wakeLocked is told that a queue has messages to take.
	wakeLocked()
	// close returns when no handler runs any more, or when ctx ends.
	close(ctx context.Context)
}

func newEngine(s settings) *engine {
	e := &engine{
		settings: s,
		turn:     make(chan struct{}, 1),
		wake:     wakeup.New(),
		shutDown: make(chan struct{}),
		owners:   map[rocketmq.Queue]*owner{},
		budget:   budget{limit: s.byteLimit},
		paused:   map[rocketmq.Queue]bool{},
		rates:    map[string]*rates{},

		turnsByBroker: map[string]*semaphore.Weighted{},
	}
	e.coordinating, e.stopCoordinating = context.WithCancel(context.Background())
	e.handling, e.cancelHandlers = context.WithCancel(context.Background())
	e.life, e.die = context.WithCancel(context.Background())
	return e
}

func (e *engine) retryTopic() string { return names.Retry(e.group) }

// retriesThroughBroker reports whether the consumer reads its group's retry topic.
func (e *engine) retriesThroughBroker() bool { return e.pushes && !e.broadcasting() }

// locked runs f under the mutex.
func (e *engine) locked(f func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	f()
}

// takeTurn returns a context that also ends at Shutdown, and the function that ends the turn.
func (e *engine) takeTurn(ctx context.Context) (context.Context, func(), error) {
	ctx, cancel := e.untilShutdown(ctx)
	select {
	case e.turn <- struct{}{}:
		return ctx, func() { cancel(); <-e.turn }, nil
	case <-ctx.Done():
		cancel()
		return nil, nil, context.Cause(ctx)
	}
}

func (e *engine) untilShutdown(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(e.coordinating, func() { cancel(rocketmq.ErrClosed) })
	return ctx, func() { stop(); cancel(nil) }
}

// waitFor waits for a group until ctx ends.
func waitFor(ctx context.Context, group *sync.WaitGroup) {
	done := make(chan struct{})
	go func() { group.Wait(); close(done) }()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// Package consume is a consumer's life from Start to Shutdown. It connects the packages below it:
//
//	group     which queues are this member's
//	offsets   where each of them begins
//	pull      fetching, committing and handing over each queue
//	pop       popping, renewing and acking, in place of pull for the subscribed topics
//	dispatch  running the handlers
//	sendback  giving failed messages back to the brokers
package consume

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/group"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/pop"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/pull"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/subscription"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// changeTimeout bounds a change of subscriptions on a running consumer, whose methods take no context.
const changeTimeout = 30 * time.Second

var (
	errStarted    = errors.New("rocketmq: the consumer is already started")
	errNotStarted = errors.New("rocketmq: the consumer is not started")
)

// Config is a consumer's settings, checked and with their defaults.
type Config struct {
	Client rocketmq.ClientConfig
	Member group.Config
	Start  offsets.Config
	Pull   pull.Config
	Pop    pop.Config

	// A broadcasting member has at most one of these.
	OffsetFile    string
	OffsetStorage offsets.Storage
}

// Phase is how far a consumer is in its life.
type Phase int

// The phases. A Start that fails leads back to New.
const (
	New Phase = iota
	Starting
	Running
	Closed
)

// Consumer is what push and pull consumers have in common.
type Consumer struct {
	config    Config
	scheduler *dispatch.Scheduler
	pool      *dispatch.Pool // nil for a pull consumer
	pauses    dispatch.Pauses
	shutdown  *shutdown
	starting  chan struct{} // held by Start

	mu       sync.Mutex
	phase    Phase
	initial  subscription.Set // what Start subscribes to
	instance *instance        // nil in phase New
}

// NewPush returns a consumer whose messages go to pool.
func NewPush(config Config, pool *dispatch.Pool) *Consumer {
	c := NewPull(config, pool.Scheduler())
	c.pool = pool
	return c
}

// NewPull returns a consumer whose messages are taken from scheduler.
func NewPull(config Config, scheduler *dispatch.Scheduler) *Consumer {
	return &Consumer{config: config, scheduler: scheduler, shutdown: newShutdown(), starting: make(chan struct{}, 1)}
}

// Start leaves nothing behind when it fails, and may then be called again.
func (c *Consumer) Start(ctx context.Context) error {
	ctx, cancel := c.shutdown.untilBegun(ctx)
	defer cancel()
	if err := c.excludeStart(ctx); err != nil {
		return err
	}
	defer func() { <-c.starting }()
	in, subs, err := c.beginStart()
	if err != nil {
		return err
	}
	err = in.member.Join(ctx, in.change(subs, func(s subscription.Set) { maps.Copy(s, subs) }))
	if err == nil {
		in.succession.begin(ctx, in.member.Status())
		in.positions.AwaitMarkers(ctx)
	}

	c.mu.Lock()
	if c.phase == Closed {
		err = rocketmq.ErrClosed
	} else if c.phase = New; err == nil {
		c.phase = Running
		in.start()
	}
	if err != nil {
		c.instance = nil
	}
	c.mu.Unlock()
	if err != nil {
		in.close()
		return err
	}
	in.session.Observe(c.load)
	return nil
}

// excludeStart waits for a Start that is under way. The caller must then receive from c.starting.
func (c *Consumer) excludeStart(ctx context.Context) error {
	select {
	case c.starting <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (c *Consumer) beginStart() (_ *instance, _ subscription.Set, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.phase == Closed:
		return nil, nil, rocketmq.ErrClosed
	case c.phase != New:
		return nil, nil, errStarted
	case len(c.initial) == 0:
		return nil, nil, invalid.Field("subscriptions", "there are none; subscribe before Start")
	}
	if c.instance, err = newInstance(c); err == nil {
		c.phase = Starting
	}
	return c.instance, c.initial, err
}

// Change edits the subscriptions, of which added are new or replaced. On a
// running consumer it returns when the change is in force. selfAssigned says that they name their queues.
func (c *Consumer) Change(added subscription.Set, selfAssigned bool, edit func(subscription.Set)) error {
	ctx, cancelTimeout := context.WithTimeout(context.Background(), changeTimeout)
	defer cancelTimeout()
	ctx, cancel := c.shutdown.untilBegun(ctx)
	defer cancel()
	if err := c.excludeStart(ctx); err != nil {
		return err
	}
	in, err := c.changeInitial(selfAssigned, edit)
	<-c.starting
	if in == nil {
		return err
	}
	return in.member.Subscribe(ctx, in.change(added, edit))
}

// changeInitial makes the change if the consumer has not started, and else returns what runs.
func (c *Consumer) changeInitial(selfAssigned bool, edit func(subscription.Set)) (*instance, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.phase == Closed:
		return nil, rocketmq.ErrClosed
	case selfAssigned != c.config.Member.SelfAssigned && (len(c.initial) > 0 || c.phase != New):
		return nil, invalid.Field("subscriptions", "a consumer uses either Subscribe or Assign")
	case c.phase == Running:
		return c.instance, nil
	}
	next := subscription.Set{}
	maps.Copy(next, c.initial)
	edit(next)
	c.initial = next
	c.config.Member.SelfAssigned, c.config.Start.SelfAssigned, c.config.Pull.SelfAssigned = selfAssigned, selfAssigned, selfAssigned
	return nil, nil
}

func (c *Consumer) state() (Phase, *instance) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.phase, c.instance
}

// Queues returns nil before Start.
func (c *Consumer) Queues() *pull.Queues {
	if _, in := c.state(); in != nil {
		return in.queues
	}
	return nil
}

// Receiver returns what takes the popped messages of a consumer without a pool, or an error if it is not running.
func (c *Consumer) Receiver() (*pop.Receiver, *dispatch.Observers, error) {
	observers, err := c.Observers()
	if err != nil {
		return nil, nil, err
	}
	_, in := c.state()
	return in.receiver, observers, nil
}

// Observers returns what watches the consumer, or an error if it is not running.
func (c *Consumer) Observers() (*dispatch.Observers, error) {
	switch phase, in := c.state(); phase {
	case Running:
		return in.observers, nil
	case Closed:
		return nil, rocketmq.ErrClosed
	default:
		return nil, errNotStarted
	}
}

// SetPaused pauses or resumes the given queues, or all if none is given. One without a broker stands for its topic.
func (c *Consumer) SetPaused(paused bool, queues []rocketmq.Queue) {
	if c.config.Member.Pops { // a POP reads all the queues that a broker has of a topic
		for _, q := range slices.Clone(queues) {
			if topic, isRetry := names.PoppedTopic(q.Topic, c.config.Member.Group); isRetry {
				q.Topic = names.Namespace(c.config.Client.Namespace).Strip(topic)
			}
			queues = append(slices.Clip(queues), rocketmq.Queue{Topic: q.Topic, Broker: q.Broker, ID: remote.AllQueues})
		}
	}
	c.pauses.Set(paused, queues)
	if _, in := c.state(); in != nil {
		in.queues.PausesChanged()
		in.streams.PausesChanged()
	}
}

// Status is a consumer at one moment.
type Status struct {
	group.Status
	Phase         Phase
	MissingTopics []string
	Queues        []pull.Status
	Streams       []pop.Status
}

// Status makes no request.
func (c *Consumer) Status() Status {
	phase, in := c.state()
	if in == nil {
		return Status{Phase: phase}
	}
	return in.status(phase)
}

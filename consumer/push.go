package consumer

import (
	"cmp"
	"context"
	"slices"

	"github.com/rocketmqgo/rocketmq-go"
)

// Push is a consumer that calls handlers. It is safe for concurrent use.
type Push struct {
	engine *engine
	pool   *pool
}

// NewPush checks config. Nothing connects until Start or Run.
func NewPush(config PushConfig) (*Push, error) {
	s, err := config.complete()
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(
		require("Middleware", !slices.ContainsFunc(config.Middleware, func(m Middleware) bool { return m == nil }), "it holds nil"),
		require("BatchMiddleware", !slices.ContainsFunc(config.BatchMiddleware, func(m BatchMiddleware) bool { return m == nil }), "it holds nil"),
	); err != nil {
		return nil, err
	}
	e := newEngine(s)
	p := &pool{engine: e, config: config}
	e.sink = p
	p.setThreads(config.ConsumeThreadMin, config.ConsumeThreadMax)
	p.setRate(config.RateLimit)
	return &Push{e, p}, nil
}

// Subscribe has handler called for each message of topic that filter takes. It
// replaces an earlier subscription to that topic, for the messages that are not
// fetched yet. On a running consumer it makes the checks that Start does, for up
// to 30 s, and returns when the change is in force.
func (c *Push) Subscribe(topic string, filter Filter, handler Handler) error {
	if err := require("handler", handler != nil, "it is nil"); err != nil {
		return err
	}
	return c.engine.subscribe(&subscription{topic: topic, filter: filter, handler: wrap(handler, c.pool.config.Middleware), batchSize: 1})
}

// SubscribeBatch is [Push.Subscribe] for up to ConsumeMessageBatchMaxSize messages at a time.
func (c *Push) SubscribeBatch(topic string, filter Filter, handler BatchHandler) error {
	if err := require("handler", handler != nil, "it is nil"); err != nil {
		return err
	}
	config := &c.pool.config
	return c.engine.subscribe(&subscription{
		topic: topic, filter: filter, batchHandler: wrap(handler, config.BatchMiddleware), batchSize: config.ConsumeMessageBatchMaxSize,
	})
}

// Unsubscribe starts no more messages of topic, beyond those that its queues' hand-over needs.
func (c *Push) Unsubscribe(topic string) error { return c.engine.unsubscribe(topic) }

// Start returns once the consumer is a member of its group and its start
// offsets are fixed; ctx bounds only that. It keeps trying while the cluster is
// out of reach. Wrong credentials, a group that the brokers will not create and
// a filter that they cannot evaluate are errors at once. After an error nothing
// runs, and Start may be called again.
func (c *Push) Start(ctx context.Context) error { return c.engine.start(ctx) }

// Shutdown stops fetching and waits for running handlers until ctx ends, when
// it cancels theirs. Then it commits, unlocks and leaves the group, which takes
// up to 5 s more. A message that is cut off costs no retry. It waits for
// handlers and callbacks, so they must call it from another goroutine.
func (c *Push) Shutdown(ctx context.Context) error { return c.engine.shutdown(ctx) }

// Run consumes until ctx ends or Shutdown is called, and then shuts down,
// within AwaitTerminationWhenShutdown. After a clean stop it returns nil.
func (c *Push) Run(ctx context.Context) error {
	if err := c.Start(ctx); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-c.engine.shutDown:
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.pool.config.AwaitTerminationWhenShutdown)
	defer cancel()
	return c.Shutdown(ctx)
}

// Pause starts no more messages from the given queues, or from any if none is
// given. Running handlers finish, and the member keeps its queues.
func (c *Push) Pause(queues ...rocketmq.Queue) { c.engine.setPaused(true, queues) }

// Resume undoes Pause for the given queues, or for all if none is given.
func (c *Push) Resume(queues ...rocketmq.Queue) { c.engine.setPaused(false, queues) }

// SetConsumeThreads changes ConsumeThreadMin and ConsumeThreadMax. Handlers over a lowered limit finish first.
func (c *Push) SetConsumeThreads(least, most int) error {
	least, most, err := completeThreads(least, most)
	if err == nil {
		c.pool.setThreads(least, most)
	}
	return err
}

// SetRateLimit changes RateLimit. 0 means no limit.
func (c *Push) SetRateLimit(perSecond float64) error {
	err := checkRate(perSecond)
	if err == nil {
		c.pool.setRate(perSecond)
	}
	return err
}

// Snapshot returns the consumer's state, without any request.
func (c *Push) Snapshot() Snapshot {
	c.engine.mu.Lock()
	defer c.engine.mu.Unlock()
	s := c.engine.snapshotLocked()
	s.Handlers, s.HandlerLimit = c.pool.workers-c.pool.seeking, c.pool.limit
	return s
}

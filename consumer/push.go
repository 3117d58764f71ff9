package consumer

import (
	"cmp"
	"context"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
)

// Push is a consumer that calls handlers. It is safe for concurrent use.
type Push struct {
	config   PushConfig
	topics   topicNames
	pool     *dispatch.Pool
	consumer *consume.Consumer
}

// NewPush checks config. Nothing connects until Start or Run.
func NewPush(config PushConfig) (*Push, error) {
	settings, topics, err := config.settings(true)
	if err != nil {
		return nil, err
	}
	poolConfig, err := config.poolConfig(settings.Pull)
	if err != nil {
		return nil, err
	}
	if settings.Pop, err = config.popConfig(settings.Pull, poolConfig.Policy.MaxRetries); err != nil {
		return nil, err
	}
	pool := dispatch.NewPool(poolConfig)
	return &Push{config, topics, pool, consume.NewPush(settings, pool)}, nil
}

// Subscribe has handler called for each message of topic that filter takes. It
// replaces an earlier subscription to that topic, for the messages that are not
// fetched yet. On a running consumer it makes the checks that Start does, for up
// to 30 s, and returns when the change is in force.
func (c *Push) Subscribe(topic string, filter Filter, handler Handler) error {
	if err := cmp.Or(
		invalid.Unless(handler != nil, "handler", "it is nil"),
		invalid.Unless(c.config.Middleware != nil || len(c.config.BatchMiddleware) == 0, "Middleware",
			"only BatchMiddleware is set, and it does not wrap the handlers of Subscribe; set Middleware too, to []consumer.Middleware{} if they need none"),
	); err != nil {
		return err
	}
	return c.topics.subscribe(c.consumer, topic, filter, &dispatch.Handler{One: wrap(handler, c.config.Middleware), BatchSize: 1})
}

// SubscribeBatch is [Push.Subscribe] for up to ConsumeMessageBatchMaxSize messages at a time.
func (c *Push) SubscribeBatch(topic string, filter Filter, handler BatchHandler) error {
	if err := cmp.Or(
		invalid.Unless(handler != nil, "handler", "it is nil"),
		invalid.Unless(c.config.BatchMiddleware != nil || len(c.config.Middleware) == 0, "BatchMiddleware",
			"only Middleware is set, and it does not wrap the handlers of SubscribeBatch; set BatchMiddleware too, to []consumer.BatchMiddleware{} if they need none"),
	); err != nil {
		return err
	}
	return c.topics.subscribe(c.consumer, topic, filter, &dispatch.Handler{Many: wrap(handler, c.config.BatchMiddleware), BatchSize: c.config.ConsumeMessageBatchMaxSize})
}

// Unsubscribe starts no more messages of topic, beyond those that its queues' hand-over needs.
func (c *Push) Unsubscribe(topic string) error { return c.topics.unsubscribe(c.consumer, topic) }

// Start returns once the consumer is a member of its group and its start
// offsets are fixed; ctx bounds only that. It keeps trying while the cluster is
// out of reach, but does not wait for one broker of several, nor for a group
// that an operator has disabled. Wrong credentials, a group that the brokers will not create and
// a filter that they cannot evaluate are errors at once. After an error nothing
// runs, and Start may be called again.
func (c *Push) Start(ctx context.Context) error {
	if err := c.config.checkPopConflicts(); err != nil {
		return err
	}
	return c.consumer.Start(ctx)
}

// Shutdown stops fetching and waits for running handlers until ctx ends, when
// it cancels theirs. Then it commits, unlocks and leaves the group, which takes
// up to 5 s more. A message that is cut off costs no retry. If it is called
// several times, the first context to end counts.
//
// A handler may call it with the context that it was given. It then waits for
// everything else, and the handler's own queue is committed when the handler
// returns. With any other context it waits for that handler too, and likewise
// for a callback or hook that calls it, so give such a call a deadline.
func (c *Push) Shutdown(ctx context.Context) error { return c.consumer.Shutdown(ctx) }

// Run consumes until ctx ends or Shutdown is called, and then shuts down,
// within AwaitTerminationWhenShutdown. After a clean stop it returns nil.
func (c *Push) Run(ctx context.Context) error {
	if err := c.Start(ctx); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-c.consumer.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.config.AwaitTerminationWhenShutdown)
	defer cancel()
	return c.Shutdown(ctx)
}

// Pause starts no more messages from the given queues, or from any if none is
// given. Running handlers finish, and the member keeps its queues. In ModePop a
// queue stands for all that its broker has of the topic, and other members go on with them.
func (c *Push) Pause(queues ...rocketmq.Queue) { c.consumer.SetPaused(true, queues) }

// Resume undoes Pause for the given queues. If none is given it resumes everything, paused topics included.
func (c *Push) Resume(queues ...rocketmq.Queue) { c.consumer.SetPaused(false, queues) }

// PauseTopic starts no more messages of topic on this member: none from the queues that it has or
// gets later, and no retries. Those keep their count, and the retries of other topics go on.
// It may be called before Subscribe or Start. Running handlers finish.
func (c *Push) PauseTopic(topic string) { c.Pause(rocketmq.Queue{Topic: c.topics.normal(topic)}) }

// ResumeTopic undoes PauseTopic. What Pause has paused stays so.
func (c *Push) ResumeTopic(topic string) { c.Resume(rocketmq.Queue{Topic: c.topics.normal(topic)}) }

// SetConsumeThreads changes ConsumeThreadMin and ConsumeThreadMax. Handlers over a lowered limit finish first.
func (c *Push) SetConsumeThreads(least, most int) error {
	least, most, err := completeThreads(least, most)
	if err == nil {
		c.pool.SetWorkers(least, most)
	}
	return err
}

// SetRateLimit changes RateLimit. 0 means no limit.
func (c *Push) SetRateLimit(perSecond float64) error {
	err := checkRate(perSecond)
	if err == nil {
		c.pool.SetRateLimit(perSecond)
	}
	return err
}

// Snapshot returns the consumer's state, without any request.
func (c *Push) Snapshot() Snapshot {
	s := snapshotOf(c.consumer.Status())
	s.Handlers, s.HandlerLimit = c.pool.Load()
	return s
}

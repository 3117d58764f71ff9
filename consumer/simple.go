package consumer

import (
	"cmp"
	"context"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/pop"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
)

// SimpleConfig configures a [Simple] consumer. The zero value of a field means
// its default. Fields without a comment are as in [PushConfig].
type SimpleConfig struct {
	rocketmq.ClientConfig `koanf:",squash" mapstructure:",squash" yaml:",inline"`

	// Group is the consumer group. It is required.
	Group string

	// MaxReconsumeTimes is how often a message that is not acked is delivered
	// again. After that it goes to the dead-letter queue. Default: 16. See also [NoRetries].
	MaxReconsumeTimes int

	ConsumeFromWhere StartPosition
	ConsumeTimestamp time.Time
	RequireTopics    bool
}

// Simple is a consumer from which the application receives messages, and then acks
// each of them. It consumes by POP, and so needs RocketMQ 5, without a proxy. It
// fetches nothing ahead and renews nothing by itself. It is safe for concurrent use.
type Simple struct {
	topics   topicNames
	consumer *consume.Consumer
}

// NewSimple checks config. Nothing connects until Start.
func NewSimple(config SimpleConfig) (*Simple, error) {
	shared := &PushConfig{
		ClientConfig: config.ClientConfig, Group: config.Group, RequestMode: ModePop, MaxReconsumeTimes: config.MaxReconsumeTimes,
		ConsumeFromWhere: config.ConsumeFromWhere, ConsumeTimestamp: config.ConsumeTimestamp, RequireTopics: config.RequireTopics,
	}
	settings, topics, err := shared.settings(false)
	if err != nil {
		return nil, err
	}
	pool, err := shared.poolConfig(settings.Pull)
	if err != nil {
		return nil, err
	}
	if settings.Pop, err = shared.popConfig(settings.Pull, 0); err != nil {
		return nil, err
	}
	settings.Pop.MaxReconsumeTimes = pool.Policy.MaxRetries // here a lease that runs out is the way to fail
	return &Simple{topics, consume.NewPull(settings, nil)}, nil
}

// Subscribe is as [Push.Subscribe].
func (c *Simple) Subscribe(topic string, filter Filter) error {
	return c.topics.subscribe(c.consumer, topic, filter, nil)
}

// Unsubscribe receives no more of topic. What has been received can still be acked.
func (c *Simple) Unsubscribe(topic string) error { return c.topics.unsubscribe(c.consumer, topic) }

// Start is as [Push.Start].
func (c *Simple) Start(ctx context.Context) error { return c.consumer.Start(ctx) }

// Shutdown ends the calls of Receive, finishes the acks that are under way, and leaves
// the group. Messages that are not acked by then come again when their invisible time ends.
func (c *Simple) Shutdown(ctx context.Context) error { return c.consumer.Shutdown(ctx) }

// Receive waits until there are messages, and returns between one and maxMessages of
// them; a broker gives at most 32. They are invisible to the rest of the group for
// invisibleTime, between 1 s and 72 h, and then come again unless they have been acked.
//
// It waits out the failures of brokers, and reports them as events. When ctx ends first it returns ctx's error.
func (c *Simple) Receive(ctx context.Context, maxMessages int, invisibleTime time.Duration) ([]*rocketmq.Delivery, error) {
	receiver, observers, notRunning := c.consumer.Receiver()
	if err := cmp.Or(
		invalid.Unless(maxMessages > 0, "maxMessages", "want at least 1"),
		checkInvisibleTime("invisibleTime", invisibleTime, pop.MinInvisibleTime),
		notRunning,
	); err != nil {
		return nil, err
	}
	began := time.Now()
	deliveries, err := receiver.Receive(ctx, c.consumer.Closing(), maxMessages, invisibleTime)
	observers.ShowPulled(ctx, deliveries, time.Since(began))
	return deliveries, err
}

// Ack tells the brokers that messages from this consumer are done, and waits for
// their answers. Calls at the same time share requests. It tries every message, and
// joins the errors. That of a message whose invisible time has ended matches [ErrLeaseLost].
//
// When ctx ends first, the acks that have begun go on. To repeat an Ack does no harm.
func (c *Simple) Ack(ctx context.Context, deliveries ...*rocketmq.Delivery) error {
	receiver, _, err := c.consumer.Receiver()
	if err != nil {
		return err
	}
	return receiver.Ack(ctx, deliveries)
}

// ChangeInvisibleTime makes a message invisible for so long from now, up to 72 h: to
// go on working on it, or to have it retried then. With 0 it comes again at once, as a retry.
// If the broker's answer is lost, the message may come again even though it is acked.
func (c *Simple) ChangeInvisibleTime(ctx context.Context, d *rocketmq.Delivery, invisibleTime time.Duration) error {
	receiver, _, notRunning := c.consumer.Receiver()
	if err := cmp.Or(checkInvisibleTime("invisibleTime", invisibleTime, 0), notRunning); err != nil {
		return err
	}
	return receiver.Change(ctx, d, invisibleTime)
}

// DeadLetter gives up on a message: it stores d in the group's dead-letter queue, and then acks it.
func (c *Simple) DeadLetter(ctx context.Context, d *rocketmq.Delivery) error {
	receiver, _, err := c.consumer.Receiver()
	if err != nil {
		return err
	}
	return receiver.DeadLetter(ctx, d)
}

// Snapshot returns the consumer's state, without any request.
func (c *Simple) Snapshot() Snapshot { return snapshotOf(c.consumer.Status()) }

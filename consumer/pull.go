package consumer

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/pull"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/subscription"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
)

// ErrNotAssigned means that a queue is not, or is no longer, this consumer's.
var ErrNotAssigned = errors.New("rocketmq: the queue is not assigned to this consumer")

// Pull is a consumer that the application asks for messages. It fetches ahead
// in the background. It has no retries: a message that is never settled comes
// again after a seek, a rebalance or a restart. It is safe for concurrent use,
// but see [PullConfig.ManualCommit].
type Pull struct {
	settings consume.Config
	topics   topicNames
	poller   *pull.Poller
	consumer *consume.Consumer
	direct   *session.Session // for the calls that work without Start
}

// NewPull checks config. Nothing connects until it is used; after that, call Shutdown.
func NewPull(config PullConfig) (*Pull, error) {
	settings, topics, err := config.asPush().settings(false)
	if err != nil {
		return nil, err
	}
	direct, err := session.New(settings.Client, session.Owner{Group: settings.Member.Group})
	if err != nil {
		return nil, err
	}
	poller := pull.NewPoller(config.ManualCommit)
	return &Pull{settings, topics, poller, consume.NewPull(settings, poller.Scheduler()), direct}, nil
}

// Subscribe shares the queues of topic with the group's other members. It is
// otherwise as [Push.Subscribe].
func (c *Pull) Subscribe(topic string, filter Filter) error {
	return c.topics.subscribe(c.consumer, topic, filter, nil)
}

// Unsubscribe hands the queues of topic over.
func (c *Pull) Unsubscribe(topic string) error { return c.topics.unsubscribe(c.consumer, topic) }

// Assign consumes exactly these queues, in place of those assigned before. The
// consumer then joins no group, but still keeps its offsets under Group. A
// consumer uses either Assign or Subscribe.
func (c *Pull) Assign(filter Filter, queues ...rocketmq.Queue) error {
	subs := subscription.Set{}
	for _, q := range queues {
		sub, err := c.topics.subscription(q.Topic, filter, nil)
		if err != nil {
			return err
		}
		if q.Topic = sub.Topic; subs[q.Topic] == nil {
			subs[q.Topic] = sub
		}
		subs[q.Topic].Queues = append(subs[q.Topic].Queues, q)
	}
	return c.consumer.Change(subs, true, func(s subscription.Set) {
		clear(s)
		maps.Copy(s, subs)
	})
}

// Start is as [Push.Start].
func (c *Pull) Start(ctx context.Context) error { return c.consumer.Start(ctx) }

// Shutdown commits what is settled, and leaves the group. The messages of the
// last Poll are not settled, unless Commit or Ack was called for them.
func (c *Pull) Shutdown(ctx context.Context) error {
	defer c.direct.Close()
	return c.consumer.Shutdown(ctx)
}

// Poll waits until there are messages, and returns up to PullBatchSize of them,
// those of one queue in order. When ctx ends first it returns ctx's error.
// Unless ManualCommit is set, it first settles the messages of the last Poll,
// but not if ctx has ended already: the caller may have dropped them for that reason.
func (c *Pull) Poll(ctx context.Context) ([]*rocketmq.Delivery, error) {
	return c.poll(ctx, c.settings.Pull.PullBatch, false)
}

func (c *Pull) poll(ctx context.Context, limit int, forLoop bool) ([]*rocketmq.Delivery, error) {
	observers, err := c.consumer.Observers()
	if err != nil {
		return nil, err
	}
	deliveries, waited, err := c.poller.Poll(ctx, c.consumer.Closing(), limit, forLoop)
	observers.ShowPulled(ctx, deliveries, waited)
	return deliveries, err
}

// Messages yields one message after another. It ends with an error: ctx's, or
// rocketmq.ErrClosed. Unless ManualCommit is set, a message is settled when the
// loop goes on to the next. The one on which the loop is left, or during which ctx
// ends, is not. It comes again with the next Poll or Messages, unless Ack or Commit settles it first.
func (c *Pull) Messages(ctx context.Context) iter.Seq2[*rocketmq.Delivery, error] {
	return func(yield func(*rocketmq.Delivery, error) bool) {
		for {
			polled, err := c.poll(ctx, 1, true)
			if err != nil {
				yield(nil, err)
				return
			}
			if !yield(polled[0], nil) {
				return
			}
			if ctx.Err() == nil {
				c.poller.Next()
			}
		}
	}
}

// Commit settles every message that has been handed out, and returns once the offsets are stored.
func (c *Pull) Commit(ctx context.Context) error {
	if _, err := c.consumer.Observers(); err != nil {
		return err
	}
	c.poller.SettleAll()
	return c.consumer.Queues().Commit(ctx)
}

// Ack settles the given messages, in any order and from any goroutine. Offsets
// follow in the background, up to each queue's oldest unsettled message. A
// message whose queue has moved to another member is passed over.
func (c *Pull) Ack(deliveries ...*rocketmq.Delivery) {
	queues := c.consumer.Queues()
	for _, d := range deliveries {
		if d != nil && queues != nil { // Messages yields nil with an error
			c.poller.Ack(queues, d)
		}
	}
}

// Seek makes offset the next message of one of this consumer's queues, and its
// committed offset. It fails with [ErrNotAssigned] once a hand-over has come to its last commit.
func (c *Pull) Seek(q rocketmq.Queue, offset int64) error {
	if err := invalid.Negative("offset", offset); err != nil {
		return err
	}
	if queues := c.consumer.Queues(); queues == nil || !queues.Seek(q, offset) {
		return fmt.Errorf("%w: %s", ErrNotAssigned, q)
	}
	return nil
}

// SeekToTime seeks to the first message stored at or after t, or else to the end.
func (c *Pull) SeekToTime(ctx context.Context, q rocketmq.Queue, t time.Time) error {
	offset, err := c.OffsetAt(ctx, q, t)
	if err != nil {
		return err
	}
	return c.Seek(q, offset)
}

// Pause hands out no more messages from the given queues, or from any if none is given.
func (c *Pull) Pause(queues ...rocketmq.Queue) { c.consumer.SetPaused(true, queues) }

// Resume is as [Push.Resume].
func (c *Pull) Resume(queues ...rocketmq.Queue) { c.consumer.SetPaused(false, queues) }

// PauseTopic hands out no more messages of topic, from the queues that the member has or gets later.
func (c *Pull) PauseTopic(topic string) { c.Pause(rocketmq.Queue{Topic: c.topics.normal(topic)}) }

// ResumeTopic undoes PauseTopic. What Pause has paused stays so.
func (c *Pull) ResumeTopic(topic string) { c.Resume(rocketmq.Queue{Topic: c.topics.normal(topic)}) }

// Snapshot returns the consumer's state, without any request.
func (c *Pull) Snapshot() Snapshot { return snapshotOf(c.consumer.Status()) }

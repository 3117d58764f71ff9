package consumer

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/group"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/pull"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
)

// PullRequest is one pull from one queue.
type PullRequest struct {
	Queue  rocketmq.Queue
	Offset int64
	Filter Filter

	// MaxMessages is PullBatchSize by default. A broker gives no more than its own limit, usually 32.
	MaxMessages int

	// Wait lets the broker hold the request at the end of the queue until a
	// message arrives. It may answer up to 5 s late. Default: it answers at once.
	Wait time.Duration
}

// PullResult is the answer to a [PullRequest].
type PullResult struct {
	Deliveries []*rocketmq.Delivery

	// NextOffset is where to go on. It may have moved with no deliveries: past
	// messages that the filter left out, or into range if Offset was outside the queue.
	NextOffset int64

	MinOffset, MaxOffset int64
}

// Queues returns the readable queues of a topic, sorted. It works without Start.
func (c *Pull) Queues(ctx context.Context, topic string) ([]rocketmq.Queue, error) {
	topic = c.topics.normal(topic)
	if err := c.topics.namespace.CheckTopic("Topic", topic); err != nil {
		return nil, err
	}
	r, err := c.direct.LookUp(ctx, topic)
	if err != nil {
		return nil, err
	}
	return slices.Clone(r.Subscribe), nil
}

// OffsetAt returns the offset of the first message stored at or after t, or
// else that of the end of the queue. It works without Start.
func (c *Pull) OffsetAt(ctx context.Context, q rocketmq.Queue, t time.Time) (int64, error) {
	if err := c.locate(ctx, q); err != nil {
		return 0, err
	}
	return c.direct.ExactOffsetAt(ctx, c.settings.Member.Group, q, t)
}

// Pull reads one queue at an offset. It works without Start, and commits
// nothing. At a message that does not decode it returns those before it, and
// then an error that matches rocketmq.ErrCorrupt, with NextOffset past that
// message if its place is known.
func (c *Pull) Pull(ctx context.Context, r PullRequest) (PullResult, error) {
	start := time.Now()
	result, err := c.pull(ctx, r)
	consume.NewObservers(c.direct, &c.settings.Member).ShowPulled(ctx, result.Deliveries, time.Since(start))
	return PullResult(result), err
}

func (c *Pull) pull(ctx context.Context, r PullRequest) (pull.Pulled, error) {
	name, filter := c.settings.Member.Group, r.Filter.filter
	err := cmp.Or(invalid.Negative("Offset", r.Offset), invalid.Outside("MaxMessages", r.MaxMessages, maxBatchSize), invalid.Negative("Wait", r.Wait), filter.Check())
	if err == nil {
		err = c.locate(ctx, r.Queue)
	}
	if err == nil && filter.IsSQL() {
		err = group.CheckSQL(ctx, c.direct, name, c.direct.BrokerOf(r.Queue), r.Queue.Topic, filter)
	}
	if err != nil {
		return pull.Pulled{NextOffset: r.Offset}, err
	}
	request := session.PullRequest{Group: name, Queue: r.Queue, Offset: r.Offset, MaxMessages: cmp.Or(r.MaxMessages, c.settings.Pull.PullBatch), Hold: r.Wait}
	return pull.Once(ctx, c.direct, request, filter)
}

// locate makes sure that the address of the queue's broker is known.
func (c *Pull) locate(ctx context.Context, q rocketmq.Queue) error {
	if err := c.topics.namespace.CheckTopic("Topic", q.Topic); err != nil {
		return err
	}
	r := c.direct.CachedRoute(q.Topic)
	if r == nil {
		var err error
		if r, err = c.direct.Refresh(ctx, q.Topic); err != nil {
			return err
		}
		c.direct.ForgetLater(q.Topic)
	}
	if _, known := r.Broker(r.Leader(q)); !known {
		_, err := c.direct.LookUp(ctx, q.Topic)
		return err
	}
	return nil
}

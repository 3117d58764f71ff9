package consumer

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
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
	topic = c.engine.normalTopic(topic)
	if err := c.engine.namespace.CheckTopic("Topic", topic); err != nil {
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
	return c.direct.OffsetAt(ctx, c.engine.group, q, t)
}

// Pull reads one queue at an offset. It works without Start, and commits
// nothing. At a message that does not decode it returns those before it, and
// then an error that matches rocketmq.ErrCorrupt, with NextOffset past that
// message if its place is known.
func (c *Pull) Pull(ctx context.Context, r PullRequest) (PullResult, error) {
	start := time.Now()
	result, err := c.pull(ctx, r)
	c.engine.showPulled(ctx, c.direct, result.Deliveries, time.Since(start))
	return result, err
}

func (c *Pull) pull(ctx context.Context, r PullRequest) (PullResult, error) {
	result := PullResult{NextOffset: r.Offset}
	err := cmp.Or(notNegative("Offset", r.Offset), within("MaxMessages", r.MaxMessages, maxBatchSize), notNegative("Wait", r.Wait), r.Filter.check())
	if err == nil {
		err = c.locate(ctx, r.Queue)
	}
	if err == nil && r.Filter.isSQL {
		err = checkSQL(ctx, c.direct, c.engine.group, r.Queue.Broker, r.Queue.Topic, r.Filter)
	}
	if err != nil {
		return result, err
	}
	request := session.PullRequest{
		Group: c.engine.group, Queue: r.Queue, Offset: r.Offset, MaxMessages: cmp.Or(r.MaxMessages, c.engine.pullBatch), Hold: r.Wait,
		Expression: r.Filter.String(), ExpressionType: r.Filter.kind(),
	}
	pulled, err := c.direct.Pull(ctx, request)
	if err != nil {
		c.direct.RefreshSoon(r.Queue.Topic)
		return result, err
	}
	result = PullResult{NextOffset: pulled.NextOffset, MinOffset: pulled.MinOffset, MaxOffset: pulled.MaxOffset}
	if pulled.Code != remote.Success {
		return result, nil
	}

	u := newUnpacker(new(remote.RecordDecoder), c.direct.Decoder, &request, &pulled)
	for m := range u.messages() {
		switch {
		case m.err == nil && r.Filter.admits(m.delivery.Tag):
			result.Deliveries = append(result.Deliveries, m.delivery)
		case m.err != nil && len(result.Deliveries) > 0:
			result.NextOffset = m.delivery.QueueOffset
			return result, nil
		case m.err != nil:
			result.NextOffset = u.next
			return result, m.err
		}
	}
	if result.NextOffset = u.next; len(result.Deliveries) > 0 {
		return result, nil
	}
	return result, u.err
}

// locate makes sure that the address of the queue's broker is known.
func (c *Pull) locate(ctx context.Context, q rocketmq.Queue) error {
	if err := c.engine.namespace.CheckTopic("Topic", q.Topic); err != nil {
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
	if _, known := r.Broker(q.Broker); !known {
		_, err := c.direct.LookUp(ctx, q.Topic)
		return err
	}
	return nil
}

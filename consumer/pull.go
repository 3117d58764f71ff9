package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
)

// ErrNotAssigned means that a queue is not, or is no longer, this consumer's.
var ErrNotAssigned = errors.New("rocketmq: the queue is not assigned to this consumer")

var errNotStarted = errors.New("rocketmq: the consumer is not started")

// Pull is a consumer that the application asks for messages. It fetches ahead
// in the background. It has no retries: a message that is never settled comes
// again after a seek, a rebalance or a restart. It is safe for concurrent use,
// but see [PullConfig.ManualCommit].
type Pull struct {
	engine *engine
	lender *lender
	direct *session.Session // for the calls that work without Start
}

// NewPull checks config. Nothing connects until it is used; after that, call Shutdown.
func NewPull(config PullConfig) (*Pull, error) {
	s, err := config.complete()
	if err != nil {
		return nil, err
	}
	direct, err := session.New(s.client, session.Owner{Group: s.group})
	if err != nil {
		return nil, err
	}
	e := newEngine(s)
	l := &lender{engine: e, manual: config.ManualCommit, available: wakeup.New(), debtors: map[*owner]bool{}}
	e.sink = l
	return &Pull{e, l, direct}, nil
}

// Subscribe shares the queues of topic with the group's other members. It is
// otherwise as [Push.Subscribe].
func (c *Pull) Subscribe(topic string, filter Filter) error {
	return c.engine.subscribe(&subscription{topic: topic, filter: filter, batchSize: 1})
}

// Unsubscribe hands the queues of topic over.
func (c *Pull) Unsubscribe(topic string) error { return c.engine.unsubscribe(topic) }

// Assign consumes exactly these queues, in place of those assigned before. The
// consumer then joins no group, but still keeps its offsets under Group. A
// consumer uses either Assign or Subscribe.
func (c *Pull) Assign(filter Filter, queues ...rocketmq.Queue) error {
	subs := subscriptions{}
	for _, q := range queues {
		q.Topic = c.engine.normalTopic(q.Topic)
		if err := cmp.Or(c.engine.namespace.CheckTopic("Topic", q.Topic), filter.check()); err != nil {
			return err
		}
		if subs[q.Topic] == nil {
			subs[q.Topic] = &subscription{topic: q.Topic, filter: filter, batchSize: 1}
		}
		subs[q.Topic].queues = append(subs[q.Topic].queues, q)
	}
	return c.engine.change(subs, true, func(s subscriptions) {
		clear(s)
		maps.Copy(s, subs)
	})
}

// Start is as [Push.Start].
func (c *Pull) Start(ctx context.Context) error { return c.engine.start(ctx) }

// Shutdown commits what is settled, and leaves the group. The messages of the
// last Poll are not settled, unless Commit or Ack was called for them.
func (c *Pull) Shutdown(ctx context.Context) error {
	defer c.direct.Close()
	return c.engine.shutdown(ctx)
}

// Commit settles every message that has been handed out, and returns once the offsets are stored.
func (c *Pull) Commit(ctx context.Context) error {
	e := c.engine
	e.mu.Lock()
	err := e.runningLocked()
	if err == nil {
		c.lender.settleAllLocked()
	}
	owners := slices.Collect(maps.Values(e.owners))
	e.mu.Unlock()
	if err != nil {
		return err
	}
	errs := make([]error, len(owners))
	var committing sync.WaitGroup
	for i, o := range owners {
		committing.Go(func() { errs[i] = o.commit(ctx) })
	}
	committing.Wait()
	return errors.Join(errs...)
}

// Ack settles the given messages, in any order and from any goroutine. Offsets
// follow in the background, up to each queue's oldest unsettled message. A
// message whose queue has moved to another member is passed over.
func (c *Pull) Ack(deliveries ...*rocketmq.Delivery) {
	e := c.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, d := range deliveries {
		if d == nil { // what Messages yields with an error
			continue
		}
		if o := e.owners[d.Queue]; o != nil && o.window != nil {
			if lent := o.window.find(d.QueueOffset); lent != nil && lent.state == running {
				c.lender.settleLocked(o, lent)
			}
		}
	}
}

// Seek makes offset the next message of one of this consumer's queues, and its
// committed offset. It fails with [ErrNotAssigned] once a hand-over has come to its last commit.
func (c *Pull) Seek(q rocketmq.Queue, offset int64) error {
	if err := notNegative("offset", offset); err != nil {
		return err
	}
	if !c.engine.seek(q, offset) {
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
func (c *Pull) Pause(queues ...rocketmq.Queue) { c.engine.setPaused(true, queues) }

// Resume undoes Pause for the given queues, or for all if none is given.
func (c *Pull) Resume(queues ...rocketmq.Queue) { c.engine.setPaused(false, queues) }

// Snapshot returns the consumer's state, without any request.
func (c *Pull) Snapshot() Snapshot {
	c.engine.mu.Lock()
	defer c.engine.mu.Unlock()
	return c.engine.snapshotLocked()
}

func (e *engine) runningLocked() error {
	switch e.phase {
	case phaseRunning:
		return nil
	case phaseClosed:
		return rocketmq.ErrClosed
	default:
		return errNotStarted
	}
}

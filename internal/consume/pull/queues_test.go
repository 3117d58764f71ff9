package pull

import (
	"context"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/subscription"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testsession"
)

// consumeAll assigns the topic's queues to a new member, without any group.
func consumeAll(t *testing.T, c *testsession.Cluster, id string) (*Queues, *Poller) {
	s, poller, ctx := c.Session(id), NewPoller(true), context.Background()
	store := offsets.OnBrokers{Session: s, Group: testsession.Group}
	qs := New(
		Config{Group: testsession.Group, PullBatch: 32, QueueLimit: 100, SpanLimit: 100, ByteLimit: 1 << 20, CommitInterval: time.Second},
		Env{
			Session: s, Store: store, Positions: offsets.NewPositions(s, store, offsets.Config{Group: testsession.Group}),
			Scheduler: poller.Scheduler(), Pauses: new(dispatch.Pauses), RunCtx: ctx, HandlerCtx: ctx, RequestCtx: ctx,
		})
	queues := map[rocketmq.Queue]bool{}
	for _, q := range s.CachedRoute(testsession.Topic).Subscribe {
		queues[q] = true
	}
	qs.Assign(subscription.Set{testsession.Topic: {Topic: testsession.Topic}}, queues, subscription.Peers{AllOurs: true})
	qs.Start()
	t.Cleanup(func() { qs.Close(); qs.Wait(ctx) })
	time.Sleep(time.Second)
	return qs, poller
}

func TestNextOwnerWaitsForTheLockAndGetsWhatWasNotSettled(t *testing.T) {
	testsession.Run(t, func(t *testing.T, c *testsession.Cluster) {
		c.Seed(testsession.Topic, "a", "b", "c", "d")
		first, poller := consumeAll(t, c, "first")
		polled, _, err := poller.Poll(t.Context(), nil, 10, false)
		if c.Must(err); len(polled) != 4 {
			t.Fatalf("polled %d of 4", len(polled))
		}
		for _, d := range polled {
			if d.QueueOffset == 0 {
				poller.Ack(first, d)
			}
		}

		second, poller := consumeAll(t, c, "second")
		if status := second.Status()[0]; status.State != WaitingForLock {
			t.Errorf("before the hand-over the queue is %+v", status)
		}
		first.Close()
		first.Wait(t.Context())
		time.Sleep(2 * time.Second)
		if polled, _, err = poller.Poll(t.Context(), nil, 10, false); err != nil || len(polled) != 2 || polled[0].QueueOffset != 1 || polled[1].QueueOffset != 1 {
			t.Errorf("the next owner polled %v, %v", polled, err)
		}
	})
}

package suite_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// pauseWithRetriesPending starts a member that has paused r's topic while its messages wait for a retry,
// and returns once the retries of another topic have come past them.
func pauseWithRetriesPending(r *rig, config consumer.PushConfig, count int) (_ *consumer.Push, _ *tray, sent []string) {
	refunds := r.beside(1)
	y, ofRefunds, paused := r.newTray(), refunds.newTray(), make(latch)
	config.MaxReconsumeTimes, config.Logger = 2, quietLog
	soon := func(err error) error {
		if err != nil {
			return consumer.RetryAfter(time.Second, err)
		}
		return nil
	}
	c := r.start(config, func(ctx context.Context, d *rocketmq.Delivery) error {
		defer func() { _ = paused.wait(ctx) }()
		return soon(y.failingTwice(ctx, d))
	})
	r.must(c.Subscribe(refunds.topic, consumer.Tags(), func(ctx context.Context, d *rocketmq.Delivery) error {
		return soon(ofRefunds.failingTwice(ctx, d))
	}))
	sent = r.send(count)
	y.await(count)
	c.PauseTopic(" " + r.topic)
	paused.open()
	sent = append(sent, r.send(2)...)
	ofRefunds.awaitAttempts(3, refunds.send(3))
	if y.count() != count {
		r.t.Errorf("%d deliveries of the paused topic began", y.count()-count)
	}
	return c, y, sent
}

func TestPausedTopicRunsNoRetriesAndSpendsNone(t *testing.T) {
	t.Parallel()
	test := func(mode consumer.RequestMode) func(*testing.T, *rig) {
		return func(_ *testing.T, r *rig) {
			config := r.config()
			config.RequestMode = mode
			c, y, sent := pauseWithRetriesPending(r, config, 4)
			c.ResumeTopic(r.topic)
			y.awaitAttempts(3, sent)
		}
	}
	t.Run("pull", func(t *testing.T) { onRig(t, 2, test(consumer.ModePull)) })
	t.Run("pop", func(t *testing.T) { onPopRig(t, 2, test(consumer.ModePop)) })
}

func TestRetriesOfAPausedTopicHoldUpNoOthersAndOutlastTheMember(t *testing.T) {
	onRig(t, 4, func(t *testing.T, r *rig) {
		config := r.config()
		config.ConsumeConcurrentlyMaxSpan, config.PullThresholdForQueue = 8, 8
		c, y, sent := pauseWithRetriesPending(r, config, 8)
		r.awaitRetriesCommitted(2*8 + 2*3)
		r.Eventually("the snapshot to show the retries as paused", func() bool {
			return slices.ContainsFunc(c.Snapshot().Queues, func(q consumer.QueueSnapshot) bool {
				return q.RetriesOf == r.topic && q.State == consumer.QueuePaused
			})
		})
		r.stop(c)
		r.start(named("next", r.config()), y.failingTwice)
		y.awaitAttempts(3, sent)
	})
}

func TestRetriesOfAPausedTopicWaitInMemoryIfTheirCopyIsRefused(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		var refused atomic.Int64
		config := r.config()
		r.intercept(&config.ClientConfig, remote.SendMessageV2, func(remote.Command) (remote.Command, bool) {
			refused.Add(1)
			return remote.Command{Code: remote.MessageIllegal, Remark: "the message is illegal"}, true
		})
		if r.IsProxy() {
			t.Skip("every retry is such a copy behind a proxy")
		}
		c, y, sent := pauseWithRetriesPending(r, config, 2)
		r.Eventually("a copy to be refused", func() bool { return refused.Load() > 0 })
		c.Resume()
		y.awaitAttempts(3, sent)
	})
}

func TestPausedTopicCoversQueuesThatAreAssignedLater(t *testing.T) {
	onRig(t, 2, func(_ *testing.T, r *rig) {
		other, c := r.startPull(r.pullConfig()), r.newPull(r.pullConfig())
		c.PauseTopic(r.topic)
		r.must(c.Subscribe(r.topic, consumer.Tags()))
		r.must(r.tryStart(c))
		r.stop(other)
		sent := r.sendToEach(2, 1)
		r.Eventually("both queues to be paused", func() bool {
			owned := r.queuesOf(c)
			return len(owned) == 2 && owned[0].State == consumer.QueuePaused && owned[1].State == consumer.QueuePaused
		})
		c.ResumeTopic(r.topic)
		var got []string
		for len(got) < len(sent) {
			polled, err := c.Poll(r.t.Context())
			r.must(err)
			got = append(got, deliveredBodies(polled)...)
		}
		r.wantSame("polled", got, sent)
	})
}

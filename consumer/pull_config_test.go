package consumer_test

import (
	"context"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
	"github.com/rocketmqgo/rocketmq-go/consumer"
)

// pullRig is a queue with the messages "0" to "9", stored a second apart from firstStored on.
type pullRig struct {
	t           *testing.T
	cluster     *brokertest.Cluster
	config      consumer.PullConfig
	firstStored time.Time
}

func onPullRig(t *testing.T, test func(t *testing.T, r *pullRig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &pullRig{t: t, cluster: brokertest.Start(t, broker.Config{InMemory: true}), firstStored: time.Now()}
		must(t, r.cluster.CreateTopic("orders", 1))
		for _, body := range "0123456789" {
			r.cluster.Seed("orders", string(body))
			time.Sleep(time.Second)
		}
		r.config = consumer.PullConfig{ClientConfig: configFor(r.cluster).ClientConfig, Group: "audit", ConsumeFromWhere: consumer.FromFirstOffset}
		test(t, r)
	})
}

// start returns once the consumer has fetched what it will.
func (r *pullRig) start() *consumer.Pull {
	c, err := consumer.NewPull(r.config)
	must(r.t, err)
	must(r.t, c.Subscribe("orders", consumer.Tags()))
	must(r.t, c.Start(r.t.Context()))
	r.t.Cleanup(func() { must(r.t, c.Shutdown(context.Background())) })
	time.Sleep(time.Second)
	return c
}

// wantPolled polls until nothing more comes.
func (r *pullRig) wantPolled(c *consumer.Pull, want string) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), 5*time.Second)
	defer cancel()
	var got []byte
	for d, err := range c.Messages(ctx) {
		if err == nil {
			got = append(got, d.Body...)
		}
	}
	if string(got) != want {
		r.t.Errorf("polled %q, want %q", got, want)
	}
}

func TestPullBeginsAtConsumeTimestamp(t *testing.T) {
	onPullRig(t, func(_ *testing.T, r *pullRig) {
		r.config.ConsumeFromWhere, r.config.ConsumeTimestamp = consumer.FromTimestamp, r.firstStored.Add(7*time.Second)
		r.wantPolled(r.start(), "789")
	})
}

func TestPullSkipsChosenMessagesAboveTheBacklogThreshold(t *testing.T) {
	onPullRig(t, func(_ *testing.T, r *pullRig) {
		r.config.BacklogThreshold = 2
		r.config.SkipBacklog = func(d *rocketmq.Delivery) bool { return string(d.Body) != "3" }
		r.wantPolled(r.start(), "3789")
	})
}

func TestPullFetchesAheadOnlyUpToItsThresholds(t *testing.T) {
	for want, limit := range map[int]func(*consumer.PullConfig){
		3: func(c *consumer.PullConfig) { c.PullThresholdForQueue = 3 },
		1: func(c *consumer.PullConfig) { c.PullThresholdSizeForAll = 1 },
	} {
		onPullRig(t, func(t *testing.T, r *pullRig) {
			r.config.PullBatchSize = 1
			limit(&r.config)
			c := r.start()
			if got := c.Snapshot().Queues[0].Buffered; got != want {
				t.Errorf("%d messages are buffered, want %d", got, want)
			}
			r.wantPolled(c, "0123456789")
		})
	}
}

func TestPullTakesTheShareOfItsStrategyAndAnnouncesIt(t *testing.T) {
	onPullRig(t, func(t *testing.T, r *pullRig) {
		must(t, r.cluster.CreateTopic("orders", 2))
		var calls []string
		r.config.AllocateStrategy = consumer.Fixed(ordersQueue(1))
		r.config.OnAssign = func(q rocketmq.Queue) { calls = append(calls, "assign "+q.String()) }
		r.config.OnRevoke = func(q rocketmq.Queue) { calls = append(calls, "revoke "+q.String()) }
		c := r.start()
		r.wantPolled(c, "")
		must(t, c.Shutdown(t.Context()))
		if q := ordersQueue(1).String(); !slices.Equal(calls, []string{"assign " + q, "revoke " + q}) {
			t.Errorf("the calls were %q", calls)
		}
	})
}

type mapStore map[rocketmq.Queue]int64

func (s mapStore) Load(context.Context) (map[rocketmq.Queue]int64, error) { return s, nil }

func (s mapStore) Save(_ context.Context, offsets map[rocketmq.Queue]int64) error {
	maps.Copy(s, offsets)
	return nil
}

func TestPullKeepsBroadcastOffsetsInItsOffsetStore(t *testing.T) {
	onPullRig(t, func(t *testing.T, r *pullRig) {
		store := mapStore{ordersQueue(0): 8}
		r.config.MessageModel, r.config.OffsetStore = consumer.Broadcasting, store
		c := r.start()
		r.wantPolled(c, "89")
		must(t, c.Shutdown(t.Context()))
		if got := store[ordersQueue(0)]; got != 10 {
			t.Errorf("the store has offset %d", got)
		}
	})
}

func TestPullCommitsOnlyOnceInEachPersistInterval(t *testing.T) {
	onPullRig(t, func(t *testing.T, r *pullRig) {
		r.config.PersistConsumerOffsetInterval = 20 * time.Second
		c := r.start()
		r.wantPolled(c, "0123456789")
		early := c.Snapshot().Queues[0].Committed
		time.Sleep(20 * time.Second)
		if late := c.Snapshot().Queues[0].Committed; early != 0 || late != 10 {
			t.Errorf("committed %d within the interval and %d after it", early, late)
		}
	})
}

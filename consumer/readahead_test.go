package consumer_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func TestFarBrokerIsReadAheadWithoutLossOrRepeat(t *testing.T) {
	const roundTrip = 30 * time.Millisecond
	for name, test := range map[string]struct {
		stored, mostRoundTrips int
		shape                  func(random *rand.Rand, offset int) (wanted bool, size int)
	}{
		"every message":     {10_000, 18, func(*rand.Rand, int) (bool, int) { return true, 1 }},
		"every fifth":       {20_000, 18, func(_ *rand.Rand, offset int) (bool, int) { return offset%5 == 0, 1 }},
		"a random fifth":    {20_000, 45, func(r *rand.Rand, _ int) (bool, int) { return r.IntN(5) == 0, 1 }},
		"of uneven size":    {1500, 45, func(r *rand.Rand, _ int) (bool, int) { return true, 1 + r.IntN(40<<10) }},
		"wanted in stripes": {20_000, 60, func(r *rand.Rand, offset int) (bool, int) { return r.IntN(1+offset/1000%3*15) == 0, 1 }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster := brokertest.Start(t, broker.Config{InMemory: true})
				must(t, cluster.CreateTopic("orders", 1))
				var want []int64
				random := rand.New(rand.NewPCG(1, 2))
				for offset := range test.stored {
					tag := "other"
					wanted, size := test.shape(random, offset)
					if wanted {
						tag, want = "wanted", append(want, int64(offset))
					}
					record := remote.Record{Topic: "orders", Body: make([]byte, size), Properties: remote.Properties("").With(remote.PropTags, tag)}
					must(t, cluster.Store(broker.StoredRecord{Record: record, Broker: "broker-a"}))
				}
				must(t, cluster.SetLatency("broker-a", roundTrip))

				config := configFor(cluster)
				config.Order = consumer.OrderByQueue
				c, err := consumer.NewPush(config)
				must(t, err)
				var got []int64
				var first, last time.Time
				must(t, c.Subscribe("orders", consumer.Tags("wanted"), func(_ context.Context, d *rocketmq.Delivery) error {
					if got, last = append(got, d.QueueOffset), time.Now(); first.IsZero() {
						first = last
					}
					return nil
				}))
				must(t, c.Start(t.Context()))
				cluster.WaitCaughtUp("billing", "orders")
				must(t, c.Shutdown(t.Context()))

				if !slices.Equal(got, want) {
					t.Errorf("got %d messages, which are not the %d wanted in their order", len(got), len(want))
				}
				took := int(last.Sub(first) / roundTrip)
				if t.Logf("%d round trips", took); took > test.mostRoundTrips {
					t.Errorf("want %d at most", test.mostRoundTrips)
				}
			})
		})
	}
}

func TestSlowHandlerIsSuppliedBySeveralPullsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const stored = 4000
		cluster := brokertest.Start(t, broker.Config{InMemory: true})
		must(t, cluster.CreateTopic("orders", 1))
		cluster.Seed("orders", slices.Repeat([]string{"body"}, stored)...)
		var mu sync.Mutex
		pulledAt, handled := map[time.Time]bool{}, make(chan struct{}, stored)
		cluster.Inject(func(ctx context.Context, request *broker.Request, next broker.Handler) (*remote.Command, error) {
			mu.Lock()
			pulledAt[time.Now()] = true
			mu.Unlock()
			return next(ctx, request)
		}, broker.When{Topic: "orders", Codes: []int{remote.PullMessage}})
		config := configFor(cluster)
		config.ConsumeThreadMax = 1
		started(t, config, func(context.Context, *rocketmq.Delivery) error {
			time.Sleep(time.Millisecond)
			handled <- struct{}{}
			return nil
		})

		<-handled
		time.Sleep(stored * time.Millisecond)
		mu.Lock()
		defer mu.Unlock()
		if len(handled) != stored-1 || len(pulledAt) > 20 {
			t.Errorf("%d messages were handled, and pulled at %d moments", len(handled)+1, len(pulledAt))
		}
	})
}

func TestFailedMessagesDoNotWaitForEachOthersChecks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const stored, roundTrip = 640, 30 * time.Millisecond
		cluster := brokertest.Start(t, broker.Config{InMemory: true})
		must(t, cluster.CreateTopic("orders", 1))
		cluster.Seed("orders", slices.Repeat([]string{"body"}, stored)...)
		must(t, cluster.SetLatency("broker-a", roundTrip))
		failing := make(chan struct{}, stored)
		c := started(t, configFor(cluster), func(context.Context, *rocketmq.Delivery) error {
			failing <- struct{}{}
			return errors.New("no")
		})

		<-failing
		time.Sleep(60 * roundTrip) // each takes two, 32 at a time
		for _, q := range c.Snapshot().Queues {
			if q.Queue.Topic == "orders" && q.Offset != stored {
				t.Errorf("only the first %d were sent back", q.Offset)
			}
		}
	})
}

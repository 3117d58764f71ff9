package consumer_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func TestBrokerThatLostItsTailMakesNoUnsettledMessageBeSkipped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := brokertest.Start(t, broker.Config{InMemory: true})
		must(t, cluster.CreateTopic("orders", 1))
		cluster.Seed("orders", "running", "waiting")
		config, proceed, handled := configFor(cluster), make(chan struct{}), make(chan string, 10)
		config.ConsumeThreadMax = 1
		started(t, config, func(_ context.Context, d *rocketmq.Delivery) error {
			<-proceed
			handled <- string(d.Body)
			return nil
		})
		time.Sleep(10 * time.Second)
		cluster.Seed("orders", "unflushed")
		synctest.Wait()
		must(t, cluster.Crash("broker-a"))
		must(t, cluster.Restart("broker-a"))
		time.Sleep(10 * time.Second)

		close(proceed)
		cluster.WaitCaughtUp("billing", "orders")
		synctest.Wait()
		var got []string
		for len(handled) > 0 {
			got = append(got, <-handled)
		}
		if !slices.Contains(got, "waiting") || slices.Contains(got, "unflushed") {
			t.Errorf("handled %q", got)
		}
	})
}

func TestBatchDoesNotWaitThroughABacklogThatTheFilterLeavesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := brokertest.Start(t, broker.Config{InMemory: true})
		must(t, cluster.CreateTopic("orders", 1))
		cluster.SeedMessages(&rocketmq.Message{Topic: "orders", Tag: "Aa", Body: []byte("wanted")})
		for range 20 * 32 { // this tag has the same hash, so each pull brings 32 and leaves none
			cluster.SeedMessages(&rocketmq.Message{Topic: "orders", Tag: "BB", Body: []byte("other")})
		}
		cluster.Inject(broker.Slow(time.Second), broker.When{Codes: []int{remote.PullMessage}})
		c, err := consumer.NewPush(configFor(cluster))
		must(t, err)
		handled := make(chan struct{})
		must(t, c.SubscribeBatch("orders", consumer.Tags("Aa"), func(context.Context, []*rocketmq.Delivery) error {
			close(handled)
			return nil
		}))
		must(t, c.Start(t.Context()))
		defer func() { must(t, c.Shutdown(t.Context())) }()

		start := time.Now()
		if <-handled; time.Since(start) > 3*time.Second {
			t.Errorf("the message waited %v", time.Since(start))
		}
	})
}

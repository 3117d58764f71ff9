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

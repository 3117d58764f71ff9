package consumer_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
)

func TestMemberThatMayNotCompareFiltersSaysSoOnceAndJoins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rights := map[string]broker.Rights{"*": broker.Sub}
		cluster := brokertest.Start(t, broker.Config{InMemory: true, Users: []broker.User{
			{AccessKey: "reader", SecretKey: "a secret", Topics: rights, Groups: rights},
		}})
		cluster.Seed("orders", "one")
		var reports atomic.Int64
		config := configFor(cluster)
		config.Credentials = rocketmq.Credentials{AccessKey: "reader", SecretKey: "a secret"}
		config.Hooks = []rocketmq.Hooks{{Event: func(e rocketmq.Event) {
			if e.Kind == rocketmq.EventFilterUnchecked {
				reports.Add(1)
			}
		}}}
		for range 2 {
			started(t, config, func(context.Context, *rocketmq.Delivery) error { return nil })
		}
		cluster.WaitCaughtUp("billing", "orders")
		if time.Sleep(time.Minute); reports.Load() != 2 {
			t.Errorf("two members made %d reports", reports.Load())
		}
	})
}

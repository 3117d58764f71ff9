package brokertest_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// The tests in this file use the package as an application's tests would.

// startBilling runs handler as the group "billing" on the topic "orders" until the test ends.
func startBilling(t *testing.T, config rocketmq.ClientConfig, handler func(context.Context, *rocketmq.Delivery) error) {
	t.Helper()
	config.Logger = slog.New(slog.DiscardHandler)
	c, err := consumer.NewPush(consumer.PushConfig{ClientConfig: config, Group: "billing", ConsumeFromWhere: consumer.FromFirstOffset})
	check(t, err)
	t.Cleanup(func() { check(t, c.Shutdown(context.Background())) })
	check(t, c.Subscribe("orders", consumer.Tags(), handler))
	check(t, c.Start(t.Context()))
}

func startCheckout(t *testing.T, config rocketmq.ClientConfig) *producer.Producer {
	t.Helper()
	p, err := producer.New(producer.Config{ClientConfig: config, Group: "checkout"})
	check(t, err)
	t.Cleanup(func() { check(t, p.Shutdown(context.Background())) })
	return p
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCheckoutPublishesTheOrder(t *testing.T) {
	cluster := brokertest.Start(t)
	p := startCheckout(t, cluster.ClientConfig())

	order := strings.Repeat("a long order ", 1000)
	_, err := p.Send(t.Context(), &rocketmq.Message{Topic: "orders", Tag: "paid", Body: []byte(order)})
	check(t, err)

	if got := cluster.WaitMessages("orders", 1)[0]; got.Tag != "paid" || string(got.Body) != order {
		t.Errorf("got tag %q and body %.20q", got.Tag, got.Body)
	}
}

func TestBillingHandlesEveryOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := brokertest.Start(t, broker.Config{InMemory: true})
		cluster.Seed("orders", "order 1", "order 2", "order 3")

		billed := make(chan string, 3)
		startBilling(t, cluster.ClientConfig(), func(_ context.Context, d *rocketmq.Delivery) error {
			if d.ReconsumeTimes == 0 {
				return errors.New("the bank is busy")
			}
			billed <- string(d.Body)
			return nil
		})

		cluster.WaitCaughtUp("billing", "orders")
		if len(billed) != 3 {
			t.Errorf("billed %d orders, want 3", len(billed))
		}
	})
}

func TestShippingWaitsForAFailedPayment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := brokertest.Start(t, broker.Config{InMemory: true})
		cluster.SeedMessages(
			&rocketmq.Message{Topic: "orders", ShardingKey: "order-1", Body: []byte("paid")},
			&rocketmq.Message{Topic: "orders", ShardingKey: "order-1", Body: []byte("shipped")},
		)
		c, err := consumer.NewPush(consumer.PushConfig{
			ClientConfig: cluster.ClientConfig(), Group: "shipping", Order: consumer.OrderByKey, ConsumeFromWhere: consumer.FromFirstOffset,
		})
		check(t, err)
		defer c.Shutdown(context.Background())
		var applied []string
		check(t, c.Subscribe("orders", consumer.Tags(), func(_ context.Context, d *rocketmq.Delivery) error {
			if string(d.Body) == "paid" && d.ReconsumeTimes == 0 {
				return errors.New("the bank is busy")
			}
			applied = append(applied, string(d.Body))
			return nil
		}))
		check(t, c.Start(t.Context()))

		cluster.WaitCaughtUp("shipping", "orders")
		if got := strings.Join(applied, ", "); got != "paid, shipped" {
			t.Errorf("applied %s", got)
		}
	})
}

func TestPoisonOrderIsDeadLetteredAfterSixteenRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := brokertest.Start(t, broker.Config{InMemory: true})
		cluster.Timeout = 5 * time.Hour
		cluster.Seed("orders", "poison")
		start := time.Now()
		startBilling(t, cluster.ClientConfig(), func(context.Context, *rocketmq.Delivery) error {
			return errors.New("cannot bill this")
		})

		dead := cluster.WaitDeadLetters("billing", 1)[0]
		if took := dead.StoreTime.Sub(start); dead.ReconsumeTimes != 17 || took.Truncate(time.Minute) != 4*time.Hour+45*time.Minute {
			t.Errorf("dead after %d attempts and %v", dead.ReconsumeTimes, took)
		}
	})
}

func TestLostReplyStoresTheOrderTwiceUnderOneID(t *testing.T) {
	cluster := brokertest.Start(t, broker.Config{Brokers: 2})
	check(t, cluster.CreateTopic("orders", 4))
	cluster.Inject(broker.LoseReply(), broker.When{Sends: true, Times: 1})

	p := startCheckout(t, cluster.ClientConfig())
	_, err := p.Send(t.Context(), &rocketmq.Message{Topic: "orders", Body: []byte("order 1")})
	check(t, err)

	if stored := cluster.WaitMessages("orders", 2); stored[0].ID != stored[1].ID {
		t.Errorf("the copies have the ids %s and %s", stored[0].ID, stored[1].ID)
	}
}

func TestSeededKeysShareTheProducersQueues(t *testing.T) {
	cluster := brokertest.Start(t, broker.Config{Brokers: 2})
	check(t, cluster.CreateTopic("orders", 3))
	p := startCheckout(t, cluster.ClientConfig())
	for _, key := range []string{"a", "order-1001", "订单", "a key whose hash is negative"} {
		m := &rocketmq.Message{Topic: "orders", Body: []byte("x"), ShardingKey: key}
		cluster.SeedMessages(m)
		_, err := p.Send(t.Context(), m)
		check(t, err)
	}
	queues := map[string]rocketmq.Queue{}
	for _, d := range cluster.WaitMessages("orders", 8) {
		if first, seen := queues[d.ShardingKey]; seen && first != d.Queue {
			t.Errorf("key %q is in %v and in %v", d.ShardingKey, first, d.Queue)
		}
		queues[d.ShardingKey] = d.Queue
	}
}

func TestCheckoutSendsToTheNewMaster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := brokertest.Start(t, broker.Config{InMemory: true, Failover: broker.Controller})
		check(t, cluster.CreateTopic("orders", 4))
		p := startCheckout(t, cluster.ClientConfig())

		check(t, cluster.SwitchMaster("broker-a"))
		_, err := p.Send(t.Context(), &rocketmq.Message{Topic: "orders", Body: []byte("order 1")})
		check(t, err)

		if master := cluster.Master("broker-a"); master != "broker-a-slave" {
			t.Errorf("the master is %q", master)
		}
	})
}

func TestLongJobIsRetriedOnceAndThenAcked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := brokertest.Start(t, broker.Config{InMemory: true})
		cluster.Timeout = time.Hour
		cluster.Seed("renders", "scene 1")
		var attempts atomic.Int32
		startRenderer(t, cluster.ClientConfig(), func(context.Context, *rocketmq.Delivery) error {
			time.Sleep(10 * time.Minute)
			if attempts.Add(1) == 1 {
				return errors.New("out of memory")
			}
			return nil
		})

		cluster.WaitCaughtUp("renderers", "renders")
		if attempts.Load() != 2 {
			t.Errorf("caught up after %d attempts", attempts.Load())
		}
	})
}

// startRenderer runs handler as the POP group "renderers" on the topic "renders" until the test ends.
func startRenderer(t *testing.T, config rocketmq.ClientConfig, handler consumer.Handler) {
	t.Helper()
	config.Logger = slog.New(slog.DiscardHandler)
	c, err := consumer.NewPush(consumer.PushConfig{
		ClientConfig: config, Group: "renderers", RequestMode: consumer.ModePop, ConsumeFromWhere: consumer.FromFirstOffset,
	})
	check(t, err)
	t.Cleanup(func() { check(t, c.Shutdown(context.Background())) })
	check(t, c.Subscribe("renders", consumer.Tags(), handler))
	check(t, c.Start(t.Context()))
}

func TestASeededPriorityPicksTheQueue(t *testing.T) {
	cluster := brokertest.Start(t)
	cluster.SeedMessages(&rocketmq.Message{Topic: "renders", Body: []byte("urgent"), Priority: new(2)})
	if got := cluster.Messages("renders")[0]; got.Queue.ID != 2 {
		t.Errorf("it is in %v", got.Queue)
	}
}

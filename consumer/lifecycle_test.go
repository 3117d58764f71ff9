package consumer_test

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func configFor(cluster *brokertest.Cluster) consumer.PushConfig {
	config := consumer.PushConfig{ClientConfig: cluster.ClientConfig(), Group: "billing", ConsumeFromWhere: consumer.FromFirstOffset}
	config.Logger = slog.New(slog.DiscardHandler)
	return config
}

func started(t testing.TB, config consumer.PushConfig, handler consumer.Handler) *consumer.Push {
	t.Helper()
	c, err := consumer.NewPush(config)
	must(t, err)
	must(t, c.Subscribe("orders", consumer.Tags(), handler))
	must(t, c.Start(t.Context()))
	t.Cleanup(func() { must(t, c.Shutdown(context.Background())) })
	return c
}

func TestNoGoroutineOutlivesShutdownOrAFailedStart(t *testing.T) {
	cluster := brokertest.Start(t, broker.Config{Brokers: 2})
	cluster.Seed("orders", "first")
	before := goleak.IgnoreCurrent()

	for _, order := range []consumer.Order{consumer.Concurrent, consumer.OrderByQueue, consumer.OrderByKey} {
		config, handled := configFor(cluster), make(chan struct{}, 100)
		config.Order = order
		c := started(t, config, func(context.Context, *rocketmq.Delivery) error {
			handled <- struct{}{}
			return consumer.RetryAfter(time.Hour, nil)
		})
		cluster.Seed("orders", "next")
		<-handled
		must(t, c.Shutdown(t.Context()))
	}

	failing, err := consumer.NewPull(consumer.PullConfig{ClientConfig: cluster.ClientConfig(), Group: "audit", RequireTopics: true})
	must(t, err)
	must(t, failing.Subscribe("missing", consumer.Tags()))
	if err := failing.Start(t.Context()); !errors.Is(err, rocketmq.ErrTopicNotFound) {
		t.Errorf("Start returned %v", err)
	}
	goleak.VerifyNone(t, before)
}

func TestHandlerThatEndsItsGoroutineHasFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := brokertest.Start(t, broker.Config{InMemory: true})
		cluster.Seed("orders", "one")
		config, retried := configFor(cluster), make(chan struct{})
		config.ConsumeThreadMax = 1
		started(t, config, func(_ context.Context, d *rocketmq.Delivery) error {
			if d.ReconsumeTimes == 0 {
				runtime.Goexit()
			}
			close(retried)
			return nil
		})
		<-retried
	})
}

func TestShutdownTakesFiveSecondsAtMostOnAFrozenCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := brokertest.Start(t, broker.Config{InMemory: true})
		cluster.Seed("orders", "one")
		config, running := configFor(cluster), make(chan struct{})
		config.Order = consumer.OrderByQueue
		c := started(t, config, func(ctx context.Context, _ *rocketmq.Delivery) error {
			close(running)
			<-ctx.Done()
			return nil
		})
		<-running
		must(t, cluster.Freeze("broker-a"))
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		start := time.Now()
		if err := c.Shutdown(ctx); !errors.Is(err, context.Canceled) || time.Since(start) > 5*time.Second {
			t.Errorf("Shutdown returned %v after %v", err, time.Since(start))
		}
	})
}

func TestBroadcastMembersOnOneHostEachFindTheirFileAgain(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("USERPROFILE", t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		cluster := brokertest.Start(t, broker.Config{InMemory: true})
		must(t, cluster.CreateTopic("orders", 1))
		got := map[string][]string{}
		bodies := make(chan [2]string, 100)
		start := func(name, clientID string) *consumer.Push {
			config := configFor(cluster)
			config.MessageModel, config.ConsumeFromWhere, config.Order = consumer.Broadcasting, consumer.FromLastOffset, consumer.OrderByQueue
			config.ClientID = clientID
			return started(t, config, func(_ context.Context, d *rocketmq.Delivery) error {
				bodies <- [2]string{name, string(d.Body)}
				return nil
			})
		}
		deliver := func(body string) {
			cluster.Seed("orders", body)
			time.Sleep(time.Second)
		}

		start("steady", "")
		unnamed, named := start("unnamed", ""), start("named", "../pod/7")
		deliver("1")
		must(t, unnamed.Shutdown(t.Context()))
		deliver("2")
		must(t, named.Shutdown(t.Context()))
		deliver("3")
		start("named", "../pod/7")
		start("unnamed", "")
		deliver("4")

		for len(bodies) > 0 {
			delivered := <-bodies
			got[delivered[0]] = append(got[delivered[0]], delivered[1])
		}
		for _, name := range []string{"steady", "unnamed", "named"} {
			if !slices.Equal(got[name], []string{"1", "2", "3", "4"}) {
				t.Errorf("%s got %q", name, got[name])
			}
		}
	})
}

func TestBroadcastOffsetsOfOneClusterInMemoryAreNotTakenForAnothers(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("USERPROFILE", t.TempDir())
	for run := range 2 {
		synctest.Test(t, func(t *testing.T) {
			cluster := brokertest.Start(t, broker.Config{InMemory: true})
			cluster.Seed("orders", "one")
			config, handled := configFor(cluster), make(chan struct{}, 1)
			config.MessageModel = consumer.Broadcasting
			started(t, config, func(context.Context, *rocketmq.Delivery) error {
				handled <- struct{}{}
				return nil
			})
			if time.Sleep(time.Second); len(handled) != 1 {
				t.Errorf("cluster %d delivered nothing", run)
			}
		})
	}
}

func TestLateUnlockCannotFreeTheLockOfTheNextTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := brokertest.Start(t, broker.Config{InMemory: true})
		must(t, cluster.CreateTopic("orders", 1))
		config, terms := configFor(cluster), make(chan time.Time, 2)
		config.Order = consumer.OrderByQueue
		config.OnAssign = func(q rocketmq.Queue) {
			if q.Topic == "orders" {
				terms <- time.Now()
			}
		}
		c := started(t, config, accept)
		<-terms
		const late = 8 * time.Second
		defer cluster.Inject(broker.Slow(late), broker.When{Codes: []int{remote.UnlockQueues}}).Remove()
		released := time.Now()
		must(t, c.Unsubscribe("orders"))
		must(t, c.Subscribe("orders", consumer.Tags(), accept))
		if waited := (<-terms).Sub(released); waited < late {
			t.Errorf("the next term began after %v, with the unlock still to run", waited)
		}
	})
}

func TestGroupIsNotTakenForNewWhenItsBrokerLeavesDuringStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := brokertest.Start(t, broker.Config{InMemory: true, Brokers: 2})
		must(t, cluster.CreateTopic("orders", 1, "broker-a"))
		config, got := configFor(cluster), make(chan string, 2)
		config.ConsumeFromWhere = consumer.FromLastOffset
		must(t, started(t, config, accept).Shutdown(t.Context()))
		must(t, cluster.CreateTopic("orders", 1, "broker-b"))
		cluster.Seed("orders", "for a", "for b")

		must(t, cluster.Freeze("broker-a")) // it leaves the route after two minutes
		started(t, config, func(_ context.Context, d *rocketmq.Delivery) error {
			got <- d.Queue.Broker
			return nil
		})
		time.Sleep(time.Minute)
		if len(got) != 1 || <-got != "broker-b" {
			t.Error("the added broker's first message was skipped")
		}
	})
}

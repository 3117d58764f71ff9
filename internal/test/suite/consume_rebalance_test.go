package suite_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

var orderModes = map[string]consumer.Order{"concurrent": consumer.Concurrent, "by queue": consumer.OrderByQueue, "by key": consumer.OrderByKey}

// keepSending sends a batch every 20 ms until the returned function is called, which gives the bodies.
func (r *rig) keepSending(batch int, edits ...func(int, *rocketmq.Message)) (stop func() []string) {
	var sent []string
	stopped, done := make(latch), make(latch)
	go func() {
		defer done.open()
		for {
			select {
			case <-stopped:
				return
			case <-time.After(20 * time.Millisecond):
				sent = append(sent, r.send(batch, edits...)...)
			}
		}
	}()
	stop = sync.OnceValue(func() []string { stopped.open(); <-done; return sent })
	r.t.Cleanup(func() { stop() })
	return stop
}

func TestRollingRestartsLoseRepeatAndReorderNothing(t *testing.T) {
	t.Parallel()
	for name, order := range orderModes {
		t.Run(name, func(t *testing.T) {
			testcluster.Run(t, testcluster.Spec{}, func(t *testing.T, c *testcluster.Cluster) {
				r := newRig(t, c, 3, c.Brokers()...)
				y := r.newTray()
				start := func() anyConsumer {
					config := r.ordered(order)
					config.ConsumeThreadMax = 4 // so that a backlog stands at every hand-over
					return r.start(config, func(ctx context.Context, d *rocketmq.Delivery) error {
						time.Sleep(5 * time.Millisecond)
						return y.handle(ctx, d)
					})
				}
				backlog := r.send(2000, withKeys(50))
				stopSending := r.keepSending(20, withKeys(50))
				members := []anyConsumer{start(), start(), start()}
				for i := range 6 {
					y.await(y.count() + 100)
					r.stop(members[i%3])
					y.await(y.count() + 50)
					members[i%3] = start()
				}
				sent := stopSending()

				r.awaitCommitted(len(backlog) + len(sent))
				y.awaitExactly(backlog, sent)
				switch order {
				case consumer.OrderByQueue:
					wantOrder(t, y.deliveries(), func(d *rocketmq.Delivery) string { return d.Queue.String() })
				case consumer.OrderByKey:
					wantKeyOrder(t, y.deliveries())
				}
			})
		})
	}
}

// takeover fixes a member's id. The one that wins sorts first, and so gets a topic's only queue.
func (r *rig) takeover(wins bool) consumer.PushConfig {
	config := r.config()
	config.ClientID = map[bool]string{true: "a", false: "b"}[wins]
	return config
}

func TestOldOwnerFinishesAndCommitsBeforeTheNewOneStarts(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		sent := r.send(4)
		var mu sync.Mutex
		var steps []string
		configure := func(config consumer.PushConfig) consumer.PushConfig {
			note := func(step string) func(rocketmq.Queue) {
				return func(q rocketmq.Queue) {
					mu.Lock()
					defer mu.Unlock()
					if q.Topic == r.topic {
						steps = append(steps, config.ClientID+" "+step)
					}
				}
			}
			config.ConsumeThreadMax, config.OnAssign, config.OnRevoke = 2, note("assigned"), note("revoked")
			return config
		}
		proceed, before, after := make(latch), r.newTray(), r.newTray()
		old := r.start(configure(r.takeover(false)), before.held(proceed))
		before.await(2)
		r.start(configure(r.takeover(true)), after.handle)
		r.awaitState(old, consumer.QueueHandingOver)
		proceed.open()

		after.awaitExactly(sent[2:])
		before.awaitExactly(sent[:2])
		mu.Lock()
		defer mu.Unlock()
		if want := []string{"b assigned", "b revoked", "a assigned"}; !slices.Equal(steps, want) {
			t.Errorf("the callbacks were %q, want %q", steps, want)
		}
		r.Eventually("the old owner to say why it is idle", func() bool { return strings.Contains(old.Snapshot().Idle, "one of 2 members") })
	})
}

func TestHungHandlerDelaysAConcurrentHandOverUntilItsTimeout(t *testing.T) {
	onRig(t, 1, func(_ *testing.T, r *rig) {
		sent := r.send(1)
		hung, before, after := make(latch), r.newTray(), r.newTray()
		config := r.takeover(false)
		config.ConsumeTimeout = 3 * time.Second
		r.start(config, func(_ context.Context, d *rocketmq.Delivery) error {
			if before.add(d); string(d.Body) == sent[0] {
				return hung.wait(r.t.Context())
			}
			return nil
		})
		before.await(1)
		r.start(r.takeover(true), after.handle)
		after.awaitExactly(sent)
		after.awaitExactly(sent, r.send(2))
		r.awaitCommitted(3)
		hung.open()
		time.Sleep(quietSpell)
		r.wantCommitted(3) // the late result moves nothing back
	})
}

// On RocketMQ 5 such a lock would turn other clients' retries into dead letters.
func TestConcurrentMemberTakesNoLockInItsGroupsName(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		r.awaitShare(1, r.start(r.config(), r.newTray().handle))
		if !r.lockAs(remote.LockQueues, "rival", r.queue(0)) {
			t.Error("the member holds a lock")
		}
	})
}

func TestStrategyDecidesTheShareAndRetriesStillArrive(t *testing.T) {
	onRig(t, 4, func(_ *testing.T, r *rig) {
		var failed atomic.Bool
		y, config := r.newTray(), r.config()
		config.AllocateStrategy = consumer.Fixed(r.queue(1), r.queue(3), r.queue(7))
		c := r.start(config, func(_ context.Context, d *rocketmq.Delivery) error {
			if y.add(d); string(d.Body) == "1" && !failed.Swap(true) {
				return errHandler
			}
			return nil
		})
		r.awaitShare(2, c)
		r.sendToEach(4, 1)
		y.awaitExactly([]string{"1", "1", "3"})
	})
}

// The second listing stands for a connection whose last heartbeat the broker ran after it had closed.
func TestMemberThatIsListedTwiceLeavesNoQueueUnread(t *testing.T) {
	onRig(t, 6, func(_ *testing.T, r *rig) {
		y := r.newTray()
		first, second := r.start(r.config(), y.handle), r.start(r.config(), y.handle)
		r.awaitShare(3, first, second)
		r.Call("broker-a", remote.Command{Code: remote.Heartbeat, Body: remote.Marshal(remote.HeartbeatData{
			ClientID: first.Snapshot().ClientID,
			Consumers: []remote.ConsumerData{{
				Group: r.group, ConsumeType: remote.ConsumePush, Model: remote.ModelClustering, From: remote.FromFirstOffset,
				Subscriptions: []remote.Subscription{{Topic: r.topic, Expression: "*"}},
			}},
		})})
		r.awaitEvent(rocketmq.EventDuplicateClientID)
		time.Sleep(quietSpell)
		y.awaitExactly(r.sendToEach(6, 1))
	})
}

func TestKilledBrokerIsToldTheOffsetsThatItForgot(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Exclusive: true}, func(t *testing.T, c *testcluster.Cluster) {
		trays := map[*rig]*tray{}
		sent := map[*rig][]string{}
		var forgotten atomic.Bool
		for name, order := range orderModes {
			r := newRig(t, c, 1, c.Brokers()...)
			config := r.ordered(order)
			// Whatever the broker's own timing, it has lost every commit made while consuming.
			r.intercept(&config.ClientConfig, remote.UpdateConsumerOffset, func(request remote.Command) (remote.Command, bool) {
				return remote.Command{}, !forgotten.Load() && request.Fields.Get("commitOffset") != "0"
			})
			trays[r] = r.newTray()
			member := r.start(config, trays[r].handle)
			sent[r] = r.sendTo(r.queue(0), 5)
			c.Eventually(fmt.Sprint(name, " to commit"), func() bool { q := r.queuesOf(member); return len(q) > 0 && q[0].Committed == 5 })
		}
		c.Kill("broker-a")
		forgotten.Store(true)
		for r, y := range trays {
			sent[r] = append(sent[r], r.sendTo(rocketmq.Queue{Topic: r.topic, Broker: "broker-b"}, 2)...)
			y.awaitExactly(sent[r])
		}
		time.Sleep(quietSpell) // the routes lose the broker
		c.Restart("broker-a")
		for r, y := range trays {
			r.awaitCommitted(7)
			r.must(r.producer.AcceptLayout(t.Context(), r.topic))
			y.awaitExactly(sent[r], r.sendTo(r.queue(0), 2))
		}
	})
}

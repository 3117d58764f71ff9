package suite_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// beside returns a rig for another topic of the same group.
func (r *rig) beside(queues int, brokers ...string) *rig {
	other := newRig(r.t, r.Cluster, queues, brokers...)
	other.group, other.user = r.group, r.user
	other.sent.Store(1000)
	return other
}

// named sorts the members: the first of them owns the retry queue.
func named(name string, config consumer.PushConfig) consumer.PushConfig {
	config.ClientID, config.Logger = name, quietLog
	return config
}

// failingTwice collects each delivery, and lets a message succeed at its second retry.
func (y *tray) failingTwice(_ context.Context, d *rocketmq.Delivery) error {
	if y.add(d); d.ReconsumeTimes < 2 {
		return errHandler
	}
	return nil
}

// awaitAttempts waits until each message has come once with each count of retries below attempts.
func (y *tray) awaitAttempts(attempts int, bodies []string) {
	y.rig.t.Helper()
	var got, want []string
	for _, d := range y.await(attempts * len(bodies)) {
		got = append(got, fmt.Sprint(d.Topic, " ", string(d.Body), " ", d.ReconsumeTimes, d.Properties))
	}
	for _, body := range bodies {
		for i := range attempts {
			want = append(want, fmt.Sprint(y.rig.topic, " ", body, " ", i, map[string]string{}))
		}
	}
	y.rig.wantSame("attempts", got, want)
}

// awaitRetriesCommitted waits until the group's offsets have passed at least so many retries, and all that are stored.
func (r *rig) awaitRetriesCommitted(least int) {
	r.t.Helper()
	r.Eventually("the retry topic to be committed", func() bool {
		var sum int64
		for q, offset := range r.Committed(r.group, "%RETRY%"+r.group) {
			if q.ID != 0 { // a marker
				continue
			}
			end := r.Call(q.Broker, remote.Command{Code: remote.GetMaxOffset, Header: remote.QueueHeader{Topic: q.Topic}})
			if sum += offset; end.Fields.Get("offset") != fmt.Sprint(offset) {
				return false
			}
		}
		return sum >= int64(least)
	})
}

func consumeOneTopicEach(orders, refunds *rig, edit func(*consumer.PushConfig)) {
	start := func(r *rig, name string, y *tray) *consumer.Push {
		config := named(name, r.config())
		config.MaxReconsumeTimes = 2
		edit(&config)
		return r.start(config, y.failingTwice)
	}
	ofOrders, ofRefunds := orders.newTray(), refunds.newTray()
	first, second, third := start(orders, "a", ofOrders), start(refunds, "b", ofRefunds), start(refunds, "c", ofRefunds)
	orders.awaitShare(4, first)
	refunds.awaitShare(2, second, third)
	sentOrders, sentRefunds := orders.send(8), refunds.send(8)
	ofOrders.awaitAttempts(3, sentOrders)
	ofRefunds.awaitAttempts(3, sentRefunds)
	orders.awaitRetriesCommitted(32)

	// The retry queue goes to a member that has the other topic.
	orders.stop(first)
	orders.awaitShare(4, start(orders, "d", ofOrders))
	sentOrders, sentRefunds = append(sentOrders, orders.send(4)...), append(sentRefunds, refunds.send(4)...)
	ofOrders.awaitAttempts(3, sentOrders)
	ofRefunds.awaitAttempts(3, sentRefunds)
	for _, kind := range []rocketmq.EventKind{rocketmq.EventTopicsDiffer, rocketmq.EventDeadLettered, rocketmq.EventRetriesWait} {
		if events := append(orders.eventsOf(kind), refunds.eventsOf(kind)...); len(events) > 0 {
			orders.t.Errorf("reported %+v", events)
		}
	}
}

func TestOneConsumerForEachTopicGetsItsQueuesAndRetries(t *testing.T) {
	t.Run("own connections", func(t *testing.T) {
		onRig(t, 4, func(_ *testing.T, r *rig) { consumeOneTopicEach(r, r.beside(4), func(*consumer.PushConfig) {}) })
	})
	t.Run("shared connections", func(t *testing.T) {
		onRig(t, 4, func(_ *testing.T, r *rig) {
			shared := r.clientConfig()
			shared.Connections, shared.Logger = new(rocketmq.Connections), quietLog
			consumeOneTopicEach(r, r.beside(4), func(c *consumer.PushConfig) {
				shared.ClientID = c.ClientID
				c.ClientConfig = shared
			})
		})
	})
	t.Run("other brokers", func(t *testing.T) {
		onRig(t, 4, func(_ *testing.T, r *rig) {
			consumeOneTopicEach(r, r.beside(4, "broker-b"), func(*consumer.PushConfig) {})
		})
	})
	t.Run("each may read only its own", func(t *testing.T) {
		testcluster.Run(t, testcluster.Spec{Secure: true}, func(t *testing.T, c *testcluster.Cluster) {
			orders := newRig(t, c, 4)
			refunds := orders.beside(4)
			orders.user, refunds.user = c.User(orders.topic, orders.group), c.User(refunds.topic, orders.group)
			consumeOneTopicEach(orders, refunds, func(*consumer.PushConfig) {})
		})
	})
}

func TestTopicThatOneMemberAddsAndDropsIsReadByItsSubscribers(t *testing.T) {
	onRig(t, 2, func(_ *testing.T, r *rig) {
		added := r.beside(4)
		y, ofAdded := r.newTray(), added.newTray()
		first, second := r.start(named("a", r.config()), y.handle), r.start(named("b", r.config()), y.handle)
		r.awaitShare(1, first, second)

		r.must(second.Subscribe(added.topic, consumer.Tags(), ofAdded.failingTwice))
		added.awaitShare(4, second)
		sent := added.send(4)
		ofAdded.awaitAttempts(3, sent)

		r.must(first.Subscribe(added.topic, consumer.Tags(), ofAdded.failingTwice))
		added.awaitShare(2, first, second)
		r.must(first.Unsubscribe(added.topic))
		added.awaitShare(4, second)
		ofAdded.awaitAttempts(3, append(sent, added.send(4)...))
		r.awaitShare(1, first, second)
		y.awaitExactly(r.sendToEach(2, 2))
	})
}

func TestRetriesWaitForAMemberWithTheirTopic(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		refunds := r.beside(1)
		y, config := refunds.newTray(), named("b", refunds.config())
		config.MaxReconsumeTimes = 2
		r.start(named("a", r.config()), r.newTray().handle)
		leaving := refunds.newPush(config)
		r.must(leaving.Subscribe(refunds.topic, consumer.Tags(), func(ctx context.Context, d *rocketmq.Delivery) error {
			leaving.Pause()
			return y.failingTwice(ctx, d)
		}))
		r.must(r.tryStart(leaving))
		sent := refunds.send(1)
		y.await(1)
		r.stop(leaving)
		r.awaitRetriesCommitted(2) // the retry, and the copy that is set aside
		if e := r.awaitEvent(rocketmq.EventRetriesWait); e.Queue.Topic != refunds.topic {
			t.Errorf("reported as %+v", e)
		}
		refunds.start(config, y.failingTwice)
		y.awaitAttempts(3, sent)
	})
}

func TestPullPushAndPopConsumersOfOtherTopicsShareAGroup(t *testing.T) {
	onPopRig(t, 2, func(_ *testing.T, r *rig) {
		pushed, popped := r.beside(2), r.beside(2)
		if r.user != nil {
			pushed.user = r.User(pushed.topic, r.group)
			popped.user = r.User(popped.topic, r.group, r.group+"_"+popped.topic)
		}
		pullConfig, popConfig := r.pullConfig(), named("c", popped.config())
		pullConfig.ClientID, popConfig.RequestMode = "a", consumer.ModePop
		ofPushed, ofPopped := pushed.newTray(), popped.newTray()
		puller := r.startPull(pullConfig)
		popped.start(popConfig, ofPopped.handle)
		pusher := pushed.start(named("d", pushed.config()), ofPushed.failingTwice)
		r.awaitShare(2, puller)
		pushed.awaitShare(2, pusher)
		ofPopped.awaitExactly(popped.send(4))
		ofPushed.awaitAttempts(3, pushed.send(4))
		for _, each := range []*rig{r, pushed, popped} {
			if events := each.eventsOf(rocketmq.EventModeConflict); len(events) > 0 {
				r.t.Errorf("reported %+v", events)
			}
		}
	})
}

func TestFiltersAreComparedThoughMembersHaveOtherTopics(t *testing.T) {
	onRig(t, 2, func(_ *testing.T, r *rig) {
		refunds := r.beside(2)
		r.start(r.config(), r.newTray().handle)
		refunds.awaitShare(2, refunds.start(refunds.config(), refunds.newTray().handle))
		r.wantStandby(r.startFiltered(r.config(), consumer.Tags("a"), r.newTray().handle))
	})
}

// The listed id stands for a member that shares each topic among all, and sorts after ours.
func TestBesideOtherClientsEveryMemberIsCounted(t *testing.T) {
	for _, id := range []string{"z@4242#1798700630799", "z@4242#N4XQ2LZ7KD@rmqgo"} {
		t.Run(id, func(t *testing.T) {
			onRig(t, 6, func(t *testing.T, r *rig) {
				skipIf(t, r.Cluster, hiddenMembers)
				refunds := r.beside(6)
				r.Call("broker-a", remote.Command{Code: remote.Heartbeat, Body: remote.Marshal(remote.HeartbeatData{
					ClientID: id,
					Consumers: []remote.ConsumerData{{
						Group: r.group, ConsumeType: remote.ConsumePush, Model: remote.ModelClustering, From: remote.FromFirstOffset,
						Subscriptions: []remote.Subscription{{Topic: r.topic, Expression: "*"}},
					}},
				})})
				first := r.start(named("a", r.config()), r.newTray().handle)
				second := refunds.start(named("b", refunds.config()), refunds.newTray().handle)
				r.awaitShare(2, first)
				refunds.awaitShare(2, second)
				if text := refunds.awaitEvent(rocketmq.EventTopicsDiffer).Err.Error(); !strings.Contains(text, r.topic) || !strings.Contains(text, refunds.topic) {
					t.Errorf("reported as %s", text)
				}
			})
		})
	}
}

func TestIdleMembersWithOtherTopicsLeaveEachOtherAlone(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Embedded: func(*broker.Config) {}}, func(t *testing.T, c *testcluster.Cluster) {
		var requests atomic.Int64
		rigs := []*rig{newRig(t, c, 1)}
		for range 5 {
			rigs = append(rigs, rigs[0].beside(1))
		}
		for _, r := range rigs {
			config := r.config()
			r.Tap(&config.ClientConfig, func(_ string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
				if slices.Contains([]int{remote.Heartbeat, remote.GetConsumerList, remote.GetConsumerConns, remote.QueryConsumerOffset}, request.Code) {
					requests.Add(1)
				}
				return next(request)
			})
			r.start(config, r.newTray().handle)
		}
		time.Sleep(time.Minute)
		requests.Store(0)
		time.Sleep(10 * time.Minute)
		// Two heartbeats and three rebalances a minute, each of which makes three requests.
		if perMinute := requests.Load() / int64(10*len(rigs)); perMinute > 11 {
			t.Errorf("each member makes %d requests a minute about its group", perMinute)
		}
	})
}

func TestEventsAboutARetryNameItsFirstTopic(t *testing.T) {
	test := func(mode consumer.RequestMode) func(*testing.T, *rig) {
		return func(t *testing.T, r *rig) {
			config := named("a", r.config())
			config.MaxReconsumeTimes, config.RequestMode = 1, mode
			r.start(config, func(_ context.Context, d *rocketmq.Delivery) error {
				if d.ReconsumeTimes == 0 {
					return consumer.RetryAfter(time.Second, errHandler)
				}
				panic("out of stock")
			})
			r.send(1)
			for _, kind := range []rocketmq.EventKind{rocketmq.EventPanic, rocketmq.EventDeadLettered} {
				if e := r.awaitEvent(kind); e.Queue != (rocketmq.Queue{Topic: r.topic}) || !strings.HasPrefix(e.RetryQueue.Topic, "%RETRY%"+r.group) {
					t.Errorf("%s names %s and %s", kind, e.Queue, e.RetryQueue)
				}
			}
		}
	}
	t.Run("pull", func(t *testing.T) { onRig(t, 1, test(consumer.ModePull)) })
	t.Run("pop", func(t *testing.T) { onPopRig(t, 1, test(consumer.ModePop)) })
}

func TestAdminFindsNoFaultWithOneConsumerForEachTopic(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		skipIf(t, d.Cluster, hiddenMembers)
		refunds := d.beside(1)
		d.start(d.config(), d.newTray().handle)
		refunds.awaitShare(1, refunds.start(refunds.config(), refunds.newTray().handle))
		var g admin.Group
		d.Eventually("both members to answer, and the group to have both topics", func() bool {
			g = d.describeGroup()
			return len(g.Members) == 2 && g.Members[0].Silence+g.Members[1].Silence == "" && len(g.Subscriptions) == 2
		})
		if g.Inconsistent {
			t.Errorf("%+v", g)
		}
	})
}

func TestMembersWithOtherTopicsFindEachOtherInANamespace(t *testing.T) {
	onRig(t, 0, func(t *testing.T, r *rig) {
		config := r.config()
		config.Namespace = "shop"
		p := sendProducer(t, r.Cluster, producer.Config{ClientConfig: config.ClientConfig})
		trays := map[*rig]*tray{}
		for _, each := range []*rig{r, r.beside(0)} {
			r.CreateTopic("shop%"+each.topic, 2, "broker-a")
			trays[each] = each.newTray()
			each.awaitShare(2, each.start(named(each.topic, config), trays[each].failingTwice))
			_, err := p.Send(r.t.Context(), sendText(each.topic, "paid"))
			r.must(err)
		}
		for _, y := range trays {
			y.awaitAttempts(3, []string{"paid"})
		}
	})
}

package suite_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/javahash"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const staticQueues = 8

// staticDesk is a desk whose topic is static, with four queues on each of two brokers.
type staticDesk struct{ *desk }

func onStaticTopic(t *testing.T, test func(t *testing.T, d staticDesk)) {
	testcluster.Run(t, testcluster.Spec{}, func(t *testing.T, c *testcluster.Cluster) {
		skipIf(t, c, noStaticTopics)
		d := staticDesk{newDesk(t, c, 0)}
		d.topic = c.StaticTopic(staticQueues)
		test(t, d)
	})
}

func (d staticDesk) logical(id int) rocketmq.Queue {
	return rocketmq.Queue{Topic: d.topic, Broker: "__syslo__global__", ID: id}
}

// sendKeyed sends n messages over 20 keys, whose bodies go on counting. Each must go to the queue that Java picks.
func (d staticDesk) sendKeyed(n int) (bodies []string) {
	d.t.Helper()
	for range n {
		number := int(d.sent.Add(1) - 1)
		key, body := fmt.Sprint("key-", number%20), strconv.Itoa(number)
		result, err := d.producer.Send(d.ctx, &rocketmq.Message{Topic: d.topic, ShardingKey: key, Keys: []string{key}, Body: []byte(body)})
		d.must(err)
		if id := int(javahash.String(key)) % staticQueues; result.Queue != d.logical(max(id, -id)) {
			d.t.Fatalf("%s went to %s, want queue %d", key, result.Queue, id)
		}
		bodies = append(bodies, body)
	}
	d.AwaitIndex()
	return bodies
}

func (d staticDesk) wantKeyOrder(deliveries []*rocketmq.Delivery) {
	d.t.Helper()
	last := map[string]int{}
	for _, delivery := range deliveries {
		number, _ := strconv.Atoi(string(delivery.Body))
		if before, seen := last[delivery.ShardingKey]; seen && number <= before {
			d.t.Errorf("%s: %d came after %d", delivery.ShardingKey, number, before)
		}
		last[delivery.ShardingKey] = number
	}
}

func TestStaticTopicTakesAndDeliversOnEveryQueue(t *testing.T) {
	onStaticTopic(t, func(t *testing.T, d staticDesk) {
		p := sendProducer(t, d.Cluster, producer.Config{RetryTimesWhenSendFailed: producer.NoRetries})
		var bodies []string
		used := map[rocketmq.Queue]bool{}
		for i := range 10 * staticQueues {
			bodies = append(bodies, fmt.Sprint("plain-", i))
			used[sendOK(t, p, sendText(d.topic, bodies[i])).Queue] = true
		}
		got := d.newTray()
		d.start(d.config(), got.handle)
		got.awaitExactly(bodies)
		read := map[rocketmq.Queue]bool{}
		for _, delivery := range got.deliveries() {
			read[delivery.Queue] = true
		}
		for id := range staticQueues {
			if q := d.logical(id); !used[q] || !read[q] {
				t.Errorf("%s: sent to %v, read %v", q, used[q], read[q])
			}
		}
		d.awaitCommitted(len(bodies))

		_, err := p.To(d.logical(staticQueues)).Send(d.ctx, sendText(d.topic, "past the end"))
		sendFailed(t, err, rocketmq.OutcomeNotStored, rocketmq.ErrInvalid)
	})
}

func TestStaticTopicIsSharedInOrderFromTheLastOffset(t *testing.T) {
	onStaticTopic(t, func(t *testing.T, d staticDesk) {
		d.sendKeyed(20)
		config, got := d.config(), d.newTray()
		config.ConsumeFromWhere, config.Order = consumer.FromLastOffset, consumer.OrderByQueue
		first, second := d.start(config, got.handle), d.start(config, got.handle)
		d.awaitShare(staticQueues/2, first, second)
		before := d.sendKeyed(40)
		d.stop(first)
		got.awaitExactly(before, d.sendKeyed(40))
		d.wantKeyOrder(got.deliveries())

		// A Java member would ask for the lock under this name, at the queue's leader.
		lock := remote.LockRequest{Group: d.group, ClientID: "java", Queues: []remote.MessageQueue{remote.MessageQueue(d.logical(1))}}
		var reply remote.LockReply
		d.must(remote.Unmarshal(d.Call("broker-b", remote.Command{Code: remote.LockQueues, Body: remote.Marshal(lock)}).Body, &reply))
		if len(reply.Granted) > 0 {
			t.Errorf("another client got the lock on %v", reply.Granted)
		}
	})
}

func TestStaticTopicRetriesAndDeadLetters(t *testing.T) {
	onStaticTopic(t, func(_ *testing.T, d staticDesk) {
		bodies, config, got := d.sendKeyed(20), d.config(), d.newTray()
		config.MaxReconsumeTimes, config.Logger = 1, quietLog
		d.start(config, func(_ context.Context, delivery *rocketmq.Delivery) error {
			got.add(delivery)
			return errors.New("not now")
		})
		d.awaitDeadLetters(bodies...)
		got.awaitExactly(bodies, bodies)
	})
}

func TestStaticTopicTakesTransactionsRequestsAndDirectPulls(t *testing.T) {
	onStaticTopic(t, func(t *testing.T, d staticDesk) {
		p := sendProducer(t, d.Cluster, producer.Config{
			Group: d.Name("checkout"), TransactionTopics: []string{d.topic},
			CheckTransaction: func(context.Context, *rocketmq.Delivery) producer.Verdict { return producer.Unknown },
		})
		_, err := p.To(d.logical(5)).SendInTransaction(d.ctx, sendText(d.topic, "committed"), func(context.Context, string) producer.Verdict { return producer.Commit })
		d.must(err)
		reader := d.newPull(d.pullConfig())
		queues, err := reader.Queues(d.ctx, d.topic)
		if d.must(err); len(queues) != staticQueues || queues[5] != d.logical(5) {
			t.Fatalf("the queues are %v", queues)
		}
		d.Eventually("the committed message", func() bool {
			pulled, err := reader.Pull(d.ctx, consumer.PullRequest{Queue: queues[5]})
			d.must(err)
			return slices.Equal(deliveredBodies(pulled.Deliveries), []string{"committed"})
		})

		d.start(d.config(), func(ctx context.Context, request *rocketmq.Delivery) error {
			if !producer.IsRequest(request) {
				return nil
			}
			return d.producer.Reply(ctx, request, &rocketmq.Message{Body: []byte("pong")})
		})
		ctx, cancel := context.WithTimeout(d.ctx, time.Minute)
		defer cancel()
		reply, err := p.To(d.logical(7)).Request(ctx, sendText(d.topic, "ping"))
		if d.must(err); string(reply.Body) != "pong" {
			t.Errorf("the reply is %q", reply.Body)
		}
	})
}

func TestStaticTopicInTheAdminClient(t *testing.T) {
	onStaticTopic(t, func(t *testing.T, d staticDesk) {
		early := d.sendKeyed(20)
		middle := d.moment()
		late, got := d.sendKeyed(20), d.newTray()
		member := d.start(d.config(), got.handle)
		got.awaitExactly(early, late)
		d.awaitCommitted(40)

		topic, err := d.admin.Topic(d.ctx, d.topic)
		if d.must(err); topic.Messages != 40 || len(topic.Queues) != staticQueues || topic.Queues[7].Queue != d.logical(7) {
			t.Errorf("the topic is %+v", topic)
		}
		browsed := d.all(d.admin.Browse(d.ctx, d.topic, admin.Span{From: middle}))
		d.wantSame("browsed", storedBodies(browsed), late)
		found, err := d.admin.FindByKey(d.ctx, d.topic, "key-1")
		d.must(err)
		for _, m := range append(found, browsed[0]) {
			standings, err := d.admin.Track(d.ctx, m)
			if d.must(err); len(standings) != 1 || !standings[0].Passed {
				t.Errorf("the standings on %s are %+v", m.Queue, standings)
			}
		}
		for _, q := range d.describeGroup().Queues {
			if q.Queue.Topic == d.topic && (q.Queue != d.logical(q.Queue.ID) || q.Owner != member.Snapshot().ClientID || q.Lag != 0) {
				t.Errorf("the progress is %+v", q)
			}
		}
		if _, err := d.admin.CreateTopic(d.ctx, admin.TopicSpec{Name: d.topic, Queues: 16}); !errors.Is(err, rocketmq.ErrInvalid) {
			t.Errorf("resizing gave %v", err)
		}

		reset := admin.Reset{Group: d.group, Topic: d.topic, To: middle}
		if _, err := d.admin.ResetOffsets(d.ctx, reset); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("a reset under a running member gave %v", err)
		}
		d.stop(member)
		_, err = d.admin.ResetOffsets(d.ctx, reset)
		if d.must(err); d.describeGroup().Lag != 20 {
			t.Errorf("after the reset the group is %+v", d.describeGroup())
		}
		again := d.newTray()
		d.start(d.config(), again.handle)
		again.awaitExactly(late)
	})
}

func TestStaticTopicQueuesMoveWithoutLossOrDisorder(t *testing.T) {
	onStaticTopic(t, func(t *testing.T, d staticDesk) {
		d.AwaitForwarding() // so that the move does not wait while the sends below go ahead
		config, got := d.config(), d.newTray()
		config.Order = consumer.OrderByQueue
		d.start(config, got.handle)
		early := d.sendKeyed(20)
		middle := d.moment()
		bodies := d.sendKeyed(20)

		var sending sync.WaitGroup
		var during []string
		if d.IsReal() { // or the move skips the test
			sending.Go(func() { during = d.sendKeyed(200) })
		}
		d.MoveStaticQueues(d.topic, staticQueues)
		sending.Wait()
		bodies = slices.Concat(bodies, during, d.sendKeyed(20))
		if topic, err := d.admin.Topic(d.ctx, d.topic); err != nil || topic.Queues[1].MaxOffset < 1000 {
			t.Fatalf("queue 1 has not moved: %+v, %v", topic, err)
		}
		got.awaitExactly(early, bodies)
		d.wantKeyOrder(got.deliveries())
		d.wantSame("browsed", storedBodies(d.all(d.admin.Browse(d.ctx, d.topic, admin.Span{From: middle}))), bodies)

		// A new group reads across the move, and gets back the messages that fail there.
		var failed sync.Map
		config, retried := d.config(), d.newTray()
		config.Group, config.Logger = d.Group(), quietLog
		d.start(config, func(_ context.Context, delivery *rocketmq.Delivery) error {
			if _, again := failed.LoadOrStore(string(delivery.Body), true); !again {
				return consumer.RetryAfter(time.Second, errors.New("not now"))
			}
			retried.add(delivery)
			return nil
		})
		retried.awaitExactly(early, bodies)
	})
}

func TestStaticTopicIsReadWholeByPop(t *testing.T) {
	onStaticTopic(t, func(_ *testing.T, d staticDesk) {
		d.sendKeyed(20)
		config, got := d.config(), d.newTray()
		config.RequestMode, config.ConsumeFromWhere = consumer.ModePop, consumer.FromLastOffset
		d.start(config, got.handle)
		got.awaitExactly(d.sendKeyed(40))
	})
}

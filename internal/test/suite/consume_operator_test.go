package suite_test

import (
	"context"
	"errors"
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

// ask sends an operator's request to broker-a, and decodes the body of the answer.
func (r *rig) ask(code int, header, body any) {
	r.t.Helper()
	response := r.Call("broker-a", remote.Command{Code: code, Header: header})
	if response.Code != remote.Success {
		r.t.Fatalf("request %d: code %d: %s", code, response.Code, response.Remark)
	}
	r.must(remote.Unmarshal(response.Body, body))
}

// reset moves the group to a time in epoch milliseconds, or to the end with -1.
// RocketMQ 4 tells the members; RocketMQ 5 answers their next pull.
func (r *rig) reset(timestamp int64) {
	r.t.Helper()
	r.ask(remote.InvokeResetOffset, remote.ResetOffsetHeader{Topic: r.topic, Group: r.group, Timestamp: timestamp, Force: true, QueueID: new(-1)}, new(remote.OffsetTable))
}

func TestResetReplaysAndIgnoresResultsFromBeforeIt(t *testing.T) {
	t.Parallel()
	for name, order := range orderModes {
		t.Run(name, func(t *testing.T) {
			onRig(t, 1, func(t *testing.T, r *rig) {
				sent := r.send(3)
				var wasReset atomic.Bool
				before, after := r.newTray(), r.newTray()
				finishOld, finishNew := make(latch), make(latch)
				r.start(r.ordered(order), func(ctx context.Context, d *rocketmq.Delivery) error {
					if wasReset.Load() {
						return after.held(finishNew)(ctx, d)
					}
					if before.add(d); string(d.Body) == "2" {
						return finishOld.wait(ctx)
					}
					return nil
				})
				before.awaitExactly(sent)
				r.awaitCommitted(2)

				wasReset.Store(true)
				r.reset(0)
				if e := r.awaitEvent(rocketmq.EventOffsetMoved); e.Offset != 0 || e.Queue != r.queue(0) {
					t.Errorf("reported as %+v", e)
				}
				if time.Sleep(quietSpell); order != consumer.Concurrent && after.count() > 0 {
					t.Error("the replay overtook a running handler")
				}
				finishOld.open()
				after.await(1)
				time.Sleep(quietSpell)
				r.wantCommitted(0)
				finishNew.open()
				after.awaitExactly(sent)
				r.awaitCommitted(3)
			})
		})
	}
}

func TestTheLaterOfTwoResetsHoldsThoughTheEarlierIsSlow(t *testing.T) {
	onRig(t, 2, func(_ *testing.T, r *rig) {
		sent := r.sendToEach(2, 3)
		var wasReset, isSlowed atomic.Bool
		config, replayed, finish := r.config(), r.newTray(), make(latch)
		config.Hooks = append(config.Hooks, rocketmq.Hooks{Event: func(e rocketmq.Event) {
			if e.Kind == rocketmq.EventOffsetMoved && !isSlowed.Swap(true) {
				time.Sleep(quietSpell) // between the first reset's two queues
			}
		}})
		r.start(config, func(ctx context.Context, d *rocketmq.Delivery) error {
			if wasReset.Load() {
				return replayed.held(finish)(ctx, d)
			}
			return nil
		})
		r.awaitCommitted(6)

		wasReset.Store(true)
		r.reset(-1)
		r.Eventually("the first reset reaches the member", isSlowed.Load)
		r.reset(0)
		replayed.awaitExactly(sent)
		time.Sleep(2 * quietSpell)
		r.awaitCommitted(0)
		finish.open()
		r.awaitCommitted(6)
	})
}

func TestResetFreesAQueueThatHasStoppedFetching(t *testing.T) {
	onRig(t, 1, func(_ *testing.T, r *rig) {
		r.send(50)
		y, config := r.newTray(), r.ordered(consumer.OrderByQueue)
		config.PullThresholdForQueue, config.Logger = 5, quietLog
		r.start(config, func(ctx context.Context, d *rocketmq.Delivery) error {
			if d.QueueOffset == 0 {
				return errHandler
			}
			return y.handle(ctx, d)
		})
		r.awaitEvent(rocketmq.EventQueueStuck)
		r.reset(-1)
		r.awaitEvent(rocketmq.EventOffsetMoved)
		y.awaitExactly(r.send(2))
		r.awaitCommitted(52)
	})
}

func TestMessagesThatTheBrokerDeletedAreReported(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		sent := r.send(10)
		y, config := r.newTray(), r.config()
		config.PullBatchSize = 2
		r.intercept(&config.ClientConfig, remote.PullMessage, func(request remote.Command) (remote.Command, bool) {
			expired := remote.Command{Code: remote.PullOffsetMoved, Remark: "OFFSET_TOO_SMALL", Header: remote.PullReply{NextOffset: 7, MinOffset: 7, MaxOffset: 10}}
			return expired, request.Fields.Get("topic") == r.topic && request.Fields.Get("queueOffset") == "2"
		})
		r.start(config, y.handle)
		if e := r.awaitEvent(rocketmq.EventOffsetMoved); e.Offset != 7 || e.Count != 5 {
			t.Errorf("reported as %+v", e)
		}
		y.awaitExactly(sent[:2], sent[7:])
		r.awaitCommitted(10)
	})
}

func TestBrokerCanAskForStatusRunningInfoAndOneDelivery(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		skipIf(t, r.Cluster, hiddenMembers)
		r.send(3, withTag("paid"))
		var failing atomic.Bool
		y := r.newTray()
		config := r.ordered(consumer.OrderByQueue)
		config.AllowStackDump = true
		c := r.startFiltered(config, consumer.Tags("paid"), func(_ context.Context, d *rocketmq.Delivery) error {
			if y.add(d); failing.Load() {
				return errHandler
			}
			return nil
		})
		r.awaitCommitted(3)
		id, queue := c.Snapshot().ClientID, remote.MessageQueue(r.queue(0))

		var status remote.GroupStatus
		r.ask(remote.InvokeConsumerStatus, remote.ConsumerStatusHeader{Topic: r.topic, Group: r.group}, &status)
		if offsets := status.Members[id]; len(offsets) != 1 || offsets[queue] != 3 {
			t.Errorf("the status is %+v", status)
		}

		var info remote.RunningInfo
		r.ask(remote.GetRunningInfo, remote.RunningInfoHeader{Group: r.group, ClientID: id, Stack: true}, &info)
		if q := info.Queues[queue]; q.CommitOffset != 3 || !q.Locked || info.Rates[r.topic].OKTPS <= 0 {
			t.Errorf("the queue is %+v, with rates %+v", q, info.Rates)
		}
		if info.Properties["PROP_CONSUMEORDERLY"] != "true" || info.Subscriptions[0].Expression != "paid" || !strings.Contains(info.Stack, "goroutine") {
			t.Errorf("the properties are %v and the subscriptions %+v", info.Properties, info.Subscriptions)
		}

		chosen := y.deliveries()[1]
		for _, want := range []string{"CR_SUCCESS", "CR_LATER"} {
			var result remote.ConsumeResult
			r.ask(remote.ConsumeDirectly, remote.ConsumeDirectlyHeader{Group: r.group, ClientID: id, OffsetID: chosen.OffsetMsgID, Topic: r.topic}, &result)
			if last := y.deliveries()[y.count()-1]; result.Result != want || last.ID != chosen.ID {
				t.Errorf("consumed %s with %+v, want %s with %s", last.ID, result, chosen.ID, want)
			}
			failing.Store(true)
		}
	})
}

func TestConsumerReadsFromTheReplicaThatItIsToldTo(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Replicated: true}, func(t *testing.T, c *testcluster.Cluster) {
		r := newRig(t, c, 1)
		group := remote.DefaultGroupConfig(r.group)
		group.BrokerID = 1
		c.Call("broker-a", remote.Command{Code: remote.CreateGroup, Body: remote.Marshal(group)})
		c.Call("broker-a-slave", remote.Command{Code: remote.CreateGroup, Body: remote.Marshal(group)})

		var servedBy sync.Map // by body
		var slaveIsEmpty atomic.Bool
		y, config := r.newTray(), r.config()
		config.PullBatchSize = 1
		c.Tap(&config.ClientConfig, func(node string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
			response, err := next(request)
			if request.Code != remote.PullMessage || request.Fields.Get("topic") != r.topic {
				return response, err
			}
			if node == "broker-a-slave" && slaveIsEmpty.Load() { // its old data is gone, and it points to the master
				var header remote.PullHeader
				_ = request.Fields.Decode(&header)
				return remote.Command{Code: remote.PullRetryImmediately, Header: remote.PullReply{NextOffset: header.QueueOffset}}, nil
			}
			records, _ := remote.DecodeRecords(response.Body)
			for _, record := range records {
				servedBy.Store(string(record.Body), node)
			}
			return response, err
		})
		sent := r.send(2)
		r.Eventually("the slave to put the messages in its queue", func() bool {
			return c.Call("broker-a-slave", remote.Command{Code: remote.GetMaxOffset, Header: remote.QueueHeader{Topic: r.topic}}).Fields.Get("offset") == "2"
		})
		r.start(config, y.handle)
		y.awaitExactly(sent)
		if node, _ := servedBy.Load(sent[1]); node != "broker-a-slave" {
			t.Errorf("the second message came from %v", node)
		}
		slaveIsEmpty.Store(true)
		y.awaitExactly(sent, r.send(3))
		r.awaitCommitted(5)
	})
}

// Deleting a topic while the member is cut off does to its queue what a power cut does to the end of one.
func TestOffsetsThatABrokerGivesOutAgainAreReadAgain(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Exclusive: true}, func(t *testing.T, c *testcluster.Cluster) {
		r := newRig(t, c, 1)
		var cutOff atomic.Bool
		dropped := make(chan struct{}, 1)
		y, config := r.newTray(), r.config()
		config.Logger = quietLog
		c.Tap(&config.ClientConfig, func(node string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
			response, err := next(request)
			if node == "broker-a" && cutOff.Load() {
				select {
				case dropped <- struct{}{}:
				default:
				}
				return response, errors.New("cut off")
			}
			return response, err
		})
		r.startFiltered(config, consumer.Tags("a"), y.handle)
		whileCutOff := func(change func()) {
			cutOff.Store(true)
			r.send(1, withTag("b")) // ends the held pull
			<-dropped
			change()
			cutOff.Store(false)
		}

		old := r.send(3, withTag("a"))
		r.send(2, withTag("b"))
		r.awaitCommitted(5)
		var intact []string
		whileCutOff(func() { intact = r.send(1, withTag("a")) })
		r.awaitCommitted(7)
		y.awaitExactly(old, intact)
		if events := r.eventsOf(rocketmq.EventOffsetMoved); len(events) > 0 {
			t.Errorf("a mere reconnection was reported as %+v", events)
		}

		var reused []string
		for len(dropped) > 0 {
			<-dropped
		}
		whileCutOff(func() {
			time.Sleep(5 * time.Millisecond)
			c.Call("broker-a", remote.Command{Code: remote.DeleteTopicInBroker, Header: remote.TopicHeader{Topic: r.topic}})
			c.CreateTopic(r.topic, 1, "broker-a")
			reused = r.send(10, withTag("a"))
		})
		y.awaitExactly(old, intact, reused)
		if e := r.awaitEvent(rocketmq.EventOffsetMoved); e.Offset != 0 {
			t.Errorf("reported as %+v", e)
		}
	})
}

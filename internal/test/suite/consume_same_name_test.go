package suite_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func TestReplicasWithOneClientIDShareTheQueues(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"concurrent", "ordered", "shared connections"} {
		t.Run(kind, func(t *testing.T) {
			onRig(t, 4, func(t *testing.T, r *rig) {
				y, config := r.newTray(), r.config()
				config.ClientID = "billing"
				switch kind {
				case "ordered":
					config.Order = consumer.OrderByQueue
				case "shared connections":
					config.Connections = new(rocketmq.Connections)
				}
				first, second := r.start(config, y.handle), r.start(config, y.handle)
				r.awaitShare(2, first, second)
				y.awaitExactly(r.sendToEach(4, 25))
				one, other := first.Snapshot().ClientID, second.Snapshot().ClientID
				if one == other || !strings.HasPrefix(one, "billing#") || len(r.eventsOf(rocketmq.EventDuplicateClientID)) > 0 {
					t.Errorf("they are listed as %q and %q", one, other)
				}
			})
		})
	}
}

func TestRequestersWithOneClientIDEachGetTheirReply(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		skipIf(t, c, noReplies)
		cc, topic := c.ClientConfig(), c.Topic(1)
		cc.ClientID = c.Name("checkout")
		var asking sync.WaitGroup
		for i := range 2 {
			asker, question := sendProducer(t, c, producer.Config{ClientConfig: cc}), fmt.Sprint("price ", i)
			asking.Go(func() {
				if reply, err := asker.Request(t.Context(), sendText(topic, question)); err != nil || string(reply.Body) != question {
					t.Errorf("%s got %v, %v", question, reply, err)
				}
			})
		}
		c.Eventually("both requests", func() bool { return len(c.Read(topic)) == 2 })
		responder := sendProducer(t, c, producer.Config{})
		for _, request := range sendStored(t, c, topic) {
			if err := responder.Reply(t.Context(), request, &rocketmq.Message{Body: request.Body}); err != nil {
				t.Error(err)
			}
		}
		asking.Wait()
	})
}

func TestMemberThatRestartsAfterACrashTakesOverItsLocksUnlessOrdered(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		order        consumer.Order
		noRetryRoute bool          // for the first member, as when the group is new and a name server lags
		delay        time.Duration // of each look at the retry topic's offsets
	}{
		"concurrent":                         {},
		"ordered":                            {order: consumer.OrderByQueue},
		"before the retry topic has a route": {noRetryRoute: true},
		"with a slow broker":                 {delay: 1200 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			onRig(t, 1, func(t *testing.T, r *rig) {
				skipIf(t, r.Cluster, hiddenMembers)
				config := named("billing-0", r.config())
				config.Order = test.order
				r.intercept(&config.ClientConfig, remote.QueryConsumerOffset, func(request remote.Command) (_ remote.Command, answered bool) {
					if request.Fields.Get("topic") == "%RETRY%"+r.group {
						time.Sleep(test.delay)
					}
					return remote.Command{}, false
				})
				var crashed atomic.Bool
				doomed := config
				r.Tap(&doomed.ClientConfig, func(_ string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
					if crashed.Load() {
						return remote.Command{}, net.ErrClosed
					}
					if test.noRetryRoute && request.Code == remote.GetRoute && request.Fields.Get("topic") == "%RETRY%"+r.group {
						return remote.Command{Code: remote.TopicNotExist}, nil
					}
					return next(request)
				})
				first := r.start(doomed, r.newTray().handle)
				r.awaitShare(1, first)
				crashed.Store(true)
				_ = shutDownWithin(first, time.Millisecond)
				r.Eventually("the broker to drop the member", func() bool {
					return r.Call("broker-a", remote.Command{Code: remote.GetConsumerList, Header: remote.GroupHeader{Group: r.group}}).Code != remote.Success
				})

				second := r.start(config, r.newTray().handle)
				if test.order != consumer.Concurrent {
					r.Eventually("its lock to be refused", func() bool { return r.awaitState(second, consumer.QueueWaitingForLock).Err != nil })
					return
				}
				r.awaitShare(1, second)
				lock := remote.LockRequest{Group: "%RETRY%" + r.group, ClientID: first.Snapshot().ClientID, Queues: []remote.MessageQueue{remote.MessageQueue(r.queue(0))}}
				var reply remote.LockReply
				r.must(remote.Unmarshal(r.Call("broker-a", remote.Command{Code: remote.LockQueues, Body: remote.Marshal(lock)}).Body, &reply))
				if len(reply.Granted) > 0 {
					t.Error("the queue is still locked for the member that crashed")
				}
			})
		})
	}
}

func TestReplicaWaitsForOneWithItsClientIDThatHasLeftButStillWorks(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		skipIf(t, r.Cluster, hiddenMembers)
		y, done := r.newTray(), make(latch)
		handle := func(ctx context.Context, d *rocketmq.Delivery) error {
			y.add(d)
			return done.wait(ctx)
		}
		first, sent := r.start(named("billing", r.config()), handle), r.send(1)
		y.await(1)
		var stopping sync.WaitGroup
		stopping.Go(func() { _ = shutDownWithin(first, time.Minute) })
		r.Eventually("the member to leave", func() bool {
			return r.Call("broker-a", remote.Command{Code: remote.GetConsumerList, Header: remote.GroupHeader{Group: r.group}}).Code != remote.Success
		})
		second := r.start(named("billing", r.config()), handle)
		r.awaitState(second, consumer.QueueWaitingForLock)
		done.open()
		stopping.Wait()
		y.awaitExactly(sent, r.send(1))
	})
}

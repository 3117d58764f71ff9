package suite_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func (r *rig) ordered(order consumer.Order) consumer.PushConfig {
	config := r.config()
	config.Order, config.SuspendCurrentQueueTime = order, 20*time.Millisecond
	return config
}

// lockAs asks for a queue's lock under another client's id.
func (r *rig) lockAs(code int, clientID string, q rocketmq.Queue) bool {
	r.t.Helper()
	request := remote.LockRequest{Group: r.group, ClientID: clientID, Queues: []remote.MessageQueue{remote.MessageQueue(q)}}
	response := r.Call(q.Broker, remote.Command{Code: code, Body: remote.Marshal(request)})
	var reply remote.LockReply
	return remote.Unmarshal(response.Body, &reply) == nil && len(reply.Granted) == 1
}

func TestOrderedFailureIsRetriedInPlaceAndNothingPassesIt(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		r.send(3, func(_ int, m *rocketmq.Message) { m.Properties = map[string]string{"state": "as sent"} })
		var times []time.Time
		y, config := r.newTray(), r.ordered(consumer.OrderByQueue)
		r.start(config, func(_ context.Context, d *rocketmq.Delivery) error {
			if y.add(d.Clone()); string(d.Body) != "1" {
				return nil
			}
			times = append(times, time.Now())
			d.Body[0], d.Properties["state"] = 'x', "scribbled on"
			switch d.ReconsumeTimes {
			case 0:
				return consumer.RetryAfter(300*time.Millisecond, errHandler)
			case 1:
				panic("once")
			case 20: // past the limit of concurrent mode
				return nil
			default:
				return errHandler
			}
		})
		r.awaitCommitted(3)
		if want := slices.Concat([]string{"0"}, slices.Repeat([]string{"1"}, 21), []string{"2"}); !slices.Equal(y.bodies(), want) {
			t.Fatalf("got %q", y.bodies())
		}
		if last := y.deliveries()[21]; last.Properties["state"] != "as sent" || last.ReconsumeTimes != 20 {
			t.Errorf("the last attempt came as number %d with %v", last.ReconsumeTimes, last.Properties)
		}
		if chosen, usual := times[1].Sub(times[0]), times[2].Sub(times[1]); chosen < 300*time.Millisecond || usual < config.SuspendCurrentQueueTime {
			t.Errorf("the pauses were %v and %v", chosen, usual)
		}
	})
}

func TestOrderedLimitGivesOneMoreDeliveryAndThenADeadLetter(t *testing.T) {
	for name, order := range map[string]consumer.Order{"by queue": consumer.OrderByQueue, "by key": consumer.OrderByKey} {
		t.Run(name, func(t *testing.T) {
			onRig(t, 1, func(t *testing.T, r *rig) {
				r.send(2, withKeys(1))
				y, config := r.newTray(), r.ordered(order)
				config.MaxReconsumeTimes = 1
				r.start(config, y.failing("0"))
				r.awaitDeadLetters("0")
				r.awaitCommitted(2)
				if want := []string{"0", "0", "1"}; !slices.Equal(y.bodies(), want) {
					t.Errorf("got %q, want %q", y.bodies(), want)
				}
			})
		})
	}
}

func TestManyOrderedFailuresNeverJamFlowControl(t *testing.T) {
	onRig(t, 1, func(_ *testing.T, r *rig) {
		sent := r.send(300)
		y, config := r.newTray(), r.ordered(consumer.OrderByKey)
		config.PullThresholdForQueue, config.SuspendCurrentQueueTime = 10, time.Millisecond
		config.Logger = quietLog
		r.start(config, func(ctx context.Context, d *rocketmq.Delivery) error {
			if d.ReconsumeTimes < 4 {
				return errHandler
			}
			return y.handle(ctx, d)
		})
		y.awaitExactly(sent)
	})
}

func TestOrderedConsumerWaitsForTheLockAndUsesItAtOnce(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		sent := r.send(2)
		r.lockAs(remote.LockQueues, "rival", r.queue(0))
		y := r.newTray()
		c := r.start(r.ordered(consumer.OrderByQueue), y.handle)
		r.awaitState(c, consumer.QueueWaitingForLock)
		time.Sleep(6 * time.Second) // concurrent mode would have gone ahead by now
		if y.count() > 0 {
			t.Fatalf("got %q without the lock", y.bodies())
		}
		r.lockAs(remote.UnlockQueues, "rival", r.queue(0))
		y.awaitExactly(sent)
		if r.lockAs(remote.LockQueues, "rival", r.queue(0)) {
			t.Error("the lock is free while the consumer runs")
		}
		r.stop(c)
		if !r.lockAs(remote.LockQueues, "rival", r.queue(0)) {
			t.Error("the lock outlived Shutdown")
		}
	})
}

func TestLostLockStopsDelivery(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		sent := r.send(3)
		var lost atomic.Bool
		y := r.newTray()
		c := r.start(r.ordered(consumer.OrderByQueue), func(ctx context.Context, d *rocketmq.Delivery) error {
			if y.add(d); string(d.Body) == "1" && !lost.Load() {
				<-ctx.Done()
				lost.Store(true)
			}
			return ctx.Err()
		})
		y.await(2)
		r.awaitCommitted(1)
		r.Eventually("a rival to take the lock", func() bool {
			r.lockAs(remote.UnlockQueues, c.Snapshot().ClientID, r.queue(0))
			return r.lockAs(remote.LockQueues, "rival", r.queue(0))
		})

		if e := r.awaitEvent(rocketmq.EventLockLost); e.Queue != r.queue(0) {
			t.Errorf("reported as %+v", e)
		}
		r.awaitState(c, consumer.QueueWaitingForLock)
		if !lost.Load() || y.count() != 2 {
			t.Fatalf("handler cancelled: %v; deliveries %q", lost.Load(), y.bodies())
		}
		r.lockAs(remote.UnlockQueues, "rival", r.queue(0))
		y.awaitExactly(sent, sent[1:2])
	})
}

func TestStuckKeyHoldsOnlyItselfAndTheCommit(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		sent := r.send(400, withKeys(4))
		var mended atomic.Bool
		y, config := r.newTray(), r.ordered(consumer.OrderByKey)
		config.ConsumeConcurrentlyMaxSpan, config.PullBatchSize, config.Logger = 100, 10, quietLog
		c := r.start(config, func(ctx context.Context, d *rocketmq.Delivery) error {
			if string(d.Body) == "5" && !mended.Load() {
				return errHandler
			}
			return y.handle(ctx, d)
		})

		if e := r.awaitEvent(rocketmq.EventQueueStuck); e.Offset != 5 || !errors.Is(e.Err, errHandler) {
			t.Errorf("reported as %+v", e)
		}
		if q := r.awaitState(c, consumer.QueueStuck); q.Offset != 5 || q.Lag() != 395 {
			t.Errorf("the snapshot says %+v", q)
		}
		r.awaitCommitted(5)
		// Fetching stopped at offset 110, the first whole pull that is 100 past it.
		var want []string
		for i, body := range sent[:110] {
			if i%4 != 1 || i < 5 {
				want = append(want, body)
			}
		}
		y.awaitExactly(want)
		r.wantCommitted(5)

		mended.Store(true)
		y.awaitExactly(sent)
		wantKeyOrder(t, y.deliveries())
	})
}

func TestKeysOfOneQueueRunInParallelAndUnkeyedMessagesInOrder(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		unkeyed := r.send(10)
		keyed := r.send(10, withKeys(5))
		proceed := make(latch)
		y := r.newTray()
		c := r.start(r.ordered(consumer.OrderByKey), func(ctx context.Context, d *rocketmq.Delivery) error {
			y.add(d)
			return proceed.wait(ctx)
		})
		y.await(6)
		time.Sleep(quietSpell)
		y.awaitExactly(unkeyed[:1], keyed[:5])
		if handlers := c.Snapshot().Handlers; handlers != 6 {
			t.Errorf("%d handlers run, want 6", handlers)
		}
		proceed.open()
		y.awaitExactly(unkeyed, keyed)
		wantKeyOrder(t, y.deliveries())
	})
}

// wantKeyOrder checks that the deliveries of each key, within a queue, came by rising offset.
func wantKeyOrder(t *testing.T, deliveries []*rocketmq.Delivery) {
	t.Helper()
	wantOrder(t, deliveries, func(d *rocketmq.Delivery) string { return d.Queue.String() + d.ShardingKey })
}

func wantOrder(t *testing.T, deliveries []*rocketmq.Delivery, laneOf func(*rocketmq.Delivery) string) {
	t.Helper()
	next := map[string]int64{}
	for _, d := range deliveries {
		lane := laneOf(d)
		if d.QueueOffset < next[lane] {
			t.Fatalf("%s: offset %d came after offset %d", lane, d.QueueOffset, next[lane]-1)
		}
		next[lane] = d.QueueOffset + 1
	}
}

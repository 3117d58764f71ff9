package suite_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// onRealClock shortens a duration for a real cluster.
func (r *rig) onRealClock(long, short time.Duration) time.Duration {
	if r.IsReal() {
		return short
	}
	return long
}

// lasting notes each delivery as it starts, and takes that long over those with the tag "long".
func (y *tray) lasting(long time.Duration) consumer.Handler {
	return func(ctx context.Context, d *rocketmq.Delivery) error {
		if y.add(d); d.Tag != "long" {
			return nil
		}
		select {
		case <-time.After(long):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func TestLongJobsRunOnceThroughAScaleUp(t *testing.T) {
	onRig(t, 8, func(t *testing.T, r *rig) {
		y, long := r.newTray(), r.onRealClock(2*time.Minute, 13*time.Second)
		first := r.start(r.config(), y.lasting(long))
		var jobs []string
		for id := range 8 {
			jobs = append(jobs, r.sendTo(r.queue(id), 1, withTag("long"))...)
		}
		y.await(8)
		second := r.start(r.config(), y.lasting(long))
		time.Sleep(long)
		r.awaitCommitted(8)
		r.awaitShare(4, first, second)
		y.awaitExactly(jobs, r.sendToEach(8, 1))
		if len(r.eventsOf(rocketmq.EventHandOverSlow)) == 0 {
			t.Error("the wait was not reported")
		}
	})
}

func TestRollingRestartRepeatsNothingThoughSomeCallsAreLong(t *testing.T) {
	t.Parallel()
	for name, order := range map[string]consumer.Order{"concurrent": consumer.Concurrent, "by key": consumer.OrderByKey} {
		t.Run(name, func(t *testing.T) {
			onRig(t, 6, func(_ *testing.T, r *rig) {
				y, long := r.newTray(), r.onRealClock(10*time.Second, 6*time.Second)
				start := func() anyConsumer { return r.start(r.ordered(order), y.lasting(long)) }
				members := []anyConsumer{start(), start()}
				stopSending := r.keepSending(2, func(_ int, m *rocketmq.Message) {
					n, _ := strconv.Atoi(string(m.Body))
					if m.ShardingKey = string(m.Body); n%100 == 0 {
						m.Tag = "long"
					}
				})
				for i := range members {
					y.await(y.count() + 110)
					r.stop(members[i])
					members[i] = start()
				}
				sent := stopSending()
				r.awaitCommitted(len(sent))
				y.awaitExactly(sent)
			})
		})
	}
}

func TestShutdownThatRunsOutOfTimeRepeatsOnlyWhatItCutOff(t *testing.T) {
	t.Parallel()
	for name, heedsContext := range map[string]bool{"the handler returns": true, "the handler goes on": false} {
		t.Run(name, func(t *testing.T) {
			onRig(t, 2, func(t *testing.T, r *rig) {
				before, after, config := r.newTray(), r.newTray(), r.takeover(true)
				config.MaxReconsumeTimes, config.ConsumeConcurrentlyMaxSpan = consumer.NoRetries, 1000
				old := r.start(config, func(ctx context.Context, d *rocketmq.Delivery) error {
					if !heedsContext {
						ctx = t.Context()
					}
					err := before.lasting(time.Hour)(ctx, d.Clone())
					clear(d.Body)
					return err
				})
				config.ClientID = "b" // it holds the lock on the other queue
				r.awaitShare(1, old, r.start(config, after.handle))
				job, quick := r.sendTo(r.queue(0), 1, withTag("long")), r.sendTo(r.queue(0), 1500)
				before.await(1000)
				r.Eventually("the queue to stop at its span", func() bool { return r.queuesOf(old)[0].Buffered == 1 })

				if err := shutDownWithin(old, r.onRealClock(25*time.Second, 7*time.Second)); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("Shutdown gave %v", err)
				}
				r.awaitCommitted(1501)
				after.await(1502 - before.count())
				r.wantSame("deliveries", slices.Concat(before.bodies(), after.bodies()), slices.Concat(job, job, quick))
				for _, d := range after.deliveries() {
					if d.ReconsumeTimes != 0 || d.Topic != r.topic || (d.Tag == "long") != (string(d.Body) == job[0]) {
						t.Fatalf("after the shutdown came %+v", d)
					}
				}
			})
		})
	}
}

func TestPlainUserHandsOverALongJobAndWhatIsCutOff(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Secure: true}, func(t *testing.T, c *testcluster.Cluster) {
		r := newRig(t, c, 1)
		before, after, config := r.newTray(), r.newTray(), r.takeover(false)
		config.Credentials = c.User(r.topic, r.group)
		old := r.start(config, before.lasting(time.Hour))
		job := r.send(1, withTag("long"))
		before.awaitExactly(job, r.send(5))
		config.ClientID = "a"
		r.start(config, after.handle)
		time.Sleep(7 * time.Second)
		if after.count() > 0 {
			t.Fatal("the next owner did not wait")
		}
		_ = shutDownWithin(old, time.Millisecond)
		r.awaitCommitted(6)
		after.awaitExactly(job)
	})
}

func TestQuickMessagesDoNotWaitForALongJobWhileItsQueueChangesHands(t *testing.T) {
	onRig(t, 1, func(_ *testing.T, r *rig) {
		proceed, before, after := make(latch), r.newTray(), r.newTray()
		old := r.start(r.takeover(false), func(ctx context.Context, d *rocketmq.Delivery) error {
			if before.add(d); d.Tag == "long" {
				return proceed.wait(ctx)
			}
			return nil
		})
		job := r.send(1, withTag("long"))
		before.await(1)
		next := r.start(r.takeover(true), after.handle)
		r.awaitState(old, consumer.QueueHandingOver)
		before.awaitExactly(job, r.send(5))
		proceed.open()
		r.awaitShare(1, next)
		after.awaitExactly(r.send(2))
	})
}

func TestHandOverEndsThoughLongJobsKeepComing(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		y, long := r.newTray(), r.onRealClock(20*time.Second, 3*time.Second)
		config := r.takeover(false)
		config.ConsumeThreadMax = 4
		r.start(config, y.lasting(long))
		jobs := r.send(60, withTag("long"))
		y.await(4)
		next := r.newTray()
		r.awaitShare(1, r.start(r.takeover(true), next.handle))
		next.awaitExactly(jobs[y.count():])
		if y.count() > 8 {
			t.Errorf("the old owner ran %d jobs", y.count())
		}
	})
}

func TestQueueThatComesBackDuringItsHandOverIsServedAgain(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		y := r.newTray()
		old := r.start(r.takeover(false), y.lasting(time.Hour))
		jobs := r.send(1, withTag("long"))
		y.await(1)
		visitor := r.start(r.takeover(true), y.handle)
		r.awaitState(old, consumer.QueueHandingOver)
		jobs = append(jobs, r.send(1, withTag("long"))...)
		y.await(2)
		time.Sleep(quietSpell) // the second long job ends the serving
		r.stop(visitor)
		r.awaitShare(1, old)
		y.awaitExactly(jobs, r.send(5))
	})
}

func TestOwnerThatDiesDuringAHandOverIsWaitedForOnlyBriefly(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		before, after, config := r.newTray(), r.newTray(), r.takeover(false)
		dead := make(latch)
		r.Tap(&config.ClientConfig, func(_ string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
			select {
			case <-dead:
				return remote.Command{Code: remote.SystemBusy}, nil
			default:
				return next(request)
			}
		})
		config.Logger = quietLog
		r.start(config, before.lasting(time.Hour))
		job := r.send(1, withTag("long"))
		before.await(1)
		r.start(r.takeover(true), after.handle)
		time.Sleep(r.onRealClock(time.Minute, 7*time.Second))
		if after.count() > 0 {
			t.Fatal("the next owner did not wait")
		}
		dead.open()
		died := time.Now()
		after.awaitExactly(job)
		if took := time.Since(died); !r.IsReal() && took > 7*time.Second {
			t.Errorf("it waited %v of the bubble's time", took)
		}
	})
}

func TestLongCallThatFailsDuringAHandOverIsRetriedBeforeTheQueueMoves(t *testing.T) {
	onRig(t, 1, func(_ *testing.T, r *rig) {
		y, long := r.newTray(), r.onRealClock(20*time.Second, 5*time.Second)
		handle := func(ctx context.Context, d *rocketmq.Delivery) error {
			if d.Tag == "long" && d.ReconsumeTimes == 0 {
				time.Sleep(long)
				return errors.New("it failed at its end")
			}
			return y.handle(ctx, d)
		}
		old := r.start(r.ordered(consumer.OrderByKey), handle)
		job := r.send(1, withTag("long"))
		quick := r.send(5, func(_ int, m *rocketmq.Message) { m.ShardingKey = string(m.Body) })
		y.await(5)
		r.stop(old)
		r.start(r.ordered(consumer.OrderByKey), handle)
		r.awaitCommitted(6)
		y.awaitExactly(job, quick)
	})
}

func TestLongCallThatFailsLateInAHandOverRepeatsNothingElse(t *testing.T) {
	t.Parallel()
	for name, order := range map[string]consumer.Order{"its send-back is refused once": consumer.Concurrent, "by key": consumer.OrderByKey} {
		t.Run(name, func(t *testing.T) {
			onRig(t, 1, func(_ *testing.T, r *rig) {
				y, config := r.newTray(), r.ordered(order)
				var refused atomic.Bool
				r.intercept(&config.ClientConfig, remote.SendMessageBack, func(remote.Command) (remote.Command, bool) {
					return remote.Command{Code: remote.SystemBusy}, !refused.Swap(true)
				})
				handle := func(_ context.Context, d *rocketmq.Delivery) error {
					if y.add(d); d.Tag == "long" && d.ReconsumeTimes == 0 {
						time.Sleep(5 * time.Second)
						return errHandler
					}
					return nil
				}
				old := r.start(config, handle)
				job, quick := r.send(1, withTag("long")), r.send(100, withKeys(50))
				y.await(101)
				r.stop(old)
				r.wantCommitted(101)
				r.start(config, handle)
				y.awaitExactly(job, job, quick)
			})
		})
	}
}

func TestLongJobRunsOnceWhileACrashedMembersLockExpires(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Embedded: func(*broker.Config) {}}, func(t *testing.T, c *testcluster.Cluster) {
		r := newRig(t, c, 1)
		lock := remote.LockRequest{Group: "%RETRY%" + r.group, ClientID: "crashed", Queues: []remote.MessageQueue{remote.MessageQueue(r.queue(0))}}
		r.Call("broker-a", remote.Command{Code: remote.LockQueues, Body: remote.Marshal(lock)})
		time.Sleep(2 * time.Second)
		y := r.newTray()
		r.start(r.takeover(false), y.lasting(2*time.Minute))
		job := r.send(1, withTag("long"))
		y.await(1)
		next := r.start(r.takeover(true), y.handle)
		time.Sleep(2 * time.Minute)
		r.awaitShare(1, next)
		y.awaitExactly(job, r.send(1))
	})
}

func TestNextOwnerWaitsForOnRevoke(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		y, old, next := r.newTray(), r.takeover(false), r.takeover(true)
		var revoked, early atomic.Bool
		old.OnRevoke = func(q rocketmq.Queue) {
			if q.Topic == r.topic {
				time.Sleep(7 * time.Second)
				revoked.Store(true)
			}
		}
		next.OnAssign = func(q rocketmq.Queue) {
			if q.Topic == r.topic && !revoked.Load() {
				early.Store(true)
			}
		}
		r.awaitShare(1, r.start(old, y.handle))
		r.awaitShare(1, r.start(next, y.handle))
		if early.Load() {
			t.Error("OnAssign ran before OnRevoke had returned")
		}
	})
}

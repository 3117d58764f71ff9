package suite_test

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func (r *rig) awaitStandby(c anyConsumer) {
	r.t.Helper()
	r.awaitEvent(rocketmq.EventModeConflict)
	time.Sleep(quietSpell)
	if s := c.Snapshot(); !strings.Contains(s.Idle, "waiting for those members to leave") || len(s.Queues) > 0 {
		r.t.Fatalf("beside a member in the other mode: %+v", s)
	}
}

func TestAGroupMovesFromPullToPopByARollingDeploy(t *testing.T) {
	onPopRig(t, 2, func(t *testing.T, r *rig) {
		r.user = nil // it needs the right Get on the group
		done, failed := r.newTray(), r.newTray()
		config := r.config()
		config.Logger = quietLog
		old := r.start(config, func(_ context.Context, d *rocketmq.Delivery) error {
			if d.Tag == "hard" {
				failed.add(d)
				return consumer.RetryAfter(time.Second, nil)
			}
			done.add(d)
			return nil
		})
		before := r.sendToEach(2, 5)
		done.await(len(before))
		replacement := r.start(r.popConfig(), done.handle)
		r.awaitStandby(replacement)

		// These wait in the retry topic of pull mode.
		retried := r.send(2, withTag("hard"))
		failed.await(2)
		old.Pause()
		fetchedOnly := r.sendToEach(2, 5)
		r.stop(old)
		done.awaitExactly(before, retried, fetchedOnly, r.sendToEach(2, 5))
		for _, d := range done.deliveries() {
			if d.Topic != r.topic {
				t.Errorf("a delivery has the topic %q", d.Topic)
			}
		}
	})
}

func TestAGroupMovesFromPopToPullByARollingDeploy(t *testing.T) {
	onPopRig(t, 2, func(t *testing.T, r *rig) {
		if r.user != nil {
			t.Skip("not applicable: ACL 2.0 lets nobody pull a POP retry topic")
		}
		done, stalled, shuttingDown := r.newTray(), r.newTray(), make(latch)
		old := r.start(r.popConfig(), func(ctx context.Context, d *rocketmq.Delivery) error {
			if d.Tag == "" {
				return done.handle(ctx, d)
			}
			stalled.add(d)
			_ = shuttingDown.wait(ctx)
			return consumer.RetryAfter(3*time.Second, nil)
		})
		before := r.sendToEach(2, 5)
		done.await(len(before))

		// The group's offsets are past these, and their retry topic does not exist yet.
		retried := r.send(2, withTag("hard"))
		stalled.await(2)
		config := r.config()
		config.Logger = quietLog
		replacement := r.start(config, func(ctx context.Context, d *rocketmq.Delivery) error {
			if d.Topic != r.topic {
				t.Errorf("a delivery has the topic %q", d.Topic)
			}
			if d.ReconsumeTimes == 1 { // once more, through the retry topic of pull mode
				return consumer.RetryAfter(time.Second, nil)
			}
			return done.handle(ctx, d)
		})
		r.awaitStandby(replacement)
		shuttingDown.open()
		r.stop(old)
		after := r.sendToEach(2, 5)
		done.awaitExactly(before, retried, after)

		r.stop(replacement)
		r.start(r.popConfig(), done.handle)
		done.awaitExactly(before, retried, after, r.sendToEach(2, 5))
	})
}

func TestPopRetriesReachPullModeThoughAKilledBrokerForgotThatTheGroupPops(t *testing.T) {
	onPopCluster(t, testcluster.Spec{Exclusive: true}, func(t *testing.T, c *testcluster.Cluster) {
		if c.IsReal() {
			t.Skip("a real broker that is killed just after a POP can stop returning some leases, also those of later tests")
		}
		r := newRig(t, c, 1, "broker-a")
		config, seen, done, shuttingDown := r.popConfig(), r.newTray(), r.newTray(), make(latch)
		// Whatever the broker's own timing, it has saved none of the markers from before the kill.
		var killed atomic.Bool
		r.intercept(&config.ClientConfig, remote.UpdateConsumerOffset, func(request remote.Command) (remote.Command, bool) {
			return remote.Command{}, !killed.Load() && request.Fields.Get("topic") != r.topic
		})
		old := r.start(config, func(ctx context.Context, d *rocketmq.Delivery) error {
			if seen.add(d); d.Tag == "" {
				return nil
			}
			_ = shuttingDown.wait(ctx)
			return consumer.RetryAfter(3*time.Second, nil)
		})
		r.send(1)
		seen.await(1)
		c.Kill("broker-a")
		killed.Store(true)
		c.Restart("broker-a")

		retried := r.send(1, withTag("hard"))
		c.Eventually("the hard message to be popped", func() bool { return slices.Contains(seen.bodies(), retried[0]) })
		r.awaitCommitted(2) // so it can come again only through the POP retry topic
		shuttingDown.open()
		r.stop(old)
		pulling := r.config()
		pulling.Logger = quietLog
		r.start(pulling, done.handle)
		c.Eventually("its retry", func() bool { return slices.Contains(done.bodies(), retried[0]) })
	})
}

func TestPopWaitsForTheLongJobOfAMemberThatPulled(t *testing.T) {
	onEmbeddedPop(t, asItIs, func(_ *testing.T, r *rig) {
		sent, got := r.sendTo(r.queue(0), 10), r.newTray()
		old := r.start(r.config(), func(ctx context.Context, d *rocketmq.Delivery) error {
			if got.add(d); d.QueueOffset == 0 {
				backoff.Sleep(ctx, 3*time.Minute)
			}
			return ctx.Err()
		})
		got.await(len(sent))
		r.start(r.popConfig(), got.handle)
		r.must(shutDownWithin(old, 5*time.Minute))
		got.awaitOnce(sent, r.send(10))
	})
}

// The broker still holds the old member's pulls. With the RocksDB POP service, each would take a message from the group.
func TestPopMissesNothingThatComesJustAfterTheGroupHasPulled(t *testing.T) {
	onPopRig(t, 4, func(_ *testing.T, r *rig) {
		config, pulled, popped := r.config(), r.newTray(), r.newTray()
		old := r.start(config, pulled.handle)
		pulled.awaitExactly(r.sendToEach(4, 1))
		time.Sleep(quietSpell) // for its long polls to arrive
		r.stop(old)
		r.awaitPopping(r.start(r.popConfig(), popped.handle))
		popped.awaitExactly(r.sendToEach(4, 2))
	})
}

func TestPopWaitsForHeldPullsOnlyWhereTheyCanDoHarm(t *testing.T) {
	rocksDB := remote.Command{Body: []byte("popConsumerKVServiceEnable=true\n")}
	for name, c := range map[string]struct {
		settings remote.Command
		before   func(*rig) consumer.PushConfig // of the group's last member, if it had one
		waits    bool
	}{
		"RocksDB after pulls": {rocksDB, (*rig).config, true},
		"hidden after pulls":  {remote.Command{Code: remote.NoPermission}, (*rig).config, true},
		"refused after pulls": {remote.Command{Code: remote.NotSupported}, (*rig).config, true},
		"default after pulls": {remote.Command{Body: []byte("popConsumerKVServiceEnable=false\n")}, (*rig).config, false},
		"RocksDB after POPs":  {rocksDB, (*rig).popConfig, false},
		"RocksDB, new group":  {rocksDB, nil, false},
	} {
		t.Run(name, func(t *testing.T) {
			onEmbeddedPop(t, asItIs, func(t *testing.T, r *rig) {
				if y := r.newTray(); c.before != nil {
					old := r.start(c.before(r), y.handle)
					y.awaitExactly(r.send(1))
					r.stop(old)
				}
				config, began := r.popFromLast(), time.Now()
				r.intercept(&config.ClientConfig, remote.GetBrokerConfig, func(remote.Command) (remote.Command, bool) { return c.settings, true })
				r.awaitPopping(r.start(config, r.newTray().handle))
				if took := time.Since(began); (took > 29*time.Second) != c.waits {
					t.Errorf("the first POP came after %v", took)
				}
			})
		})
	}
}

// The RocksDB POP service goes on from the group's last pull, so any pull would repeat or skip messages.
func TestAMemberThatJoinsAPopGroupPullsNothingOfItsTopic(t *testing.T) {
	onPopRig(t, 2, func(t *testing.T, r *rig) {
		skipIf(t, r.Cluster, roughSearch)
		sent, got := r.sendToEach(2, 2), r.newTray()
		r.start(r.popConfig(), got.handle)
		got.awaitExactly(sent)
		config := r.popConfig()
		log := r.logRequests(&config.ClientConfig)
		r.awaitPopping(r.start(config, got.handle))
		for _, pull := range log.of(remote.PullMessage) {
			if pull.Fields.Get("topic") == r.topic {
				t.Errorf("it pulled %v", maps.Collect(pull.Fields.All()))
			}
		}
		got.awaitExactly(sent, r.send(2))
	})
}

func TestAGroupThatNeverPoppedLooksForNoPopRetryTopic(t *testing.T) {
	onEmbeddedPop(t, asItIs, func(t *testing.T, r *rig) {
		config := r.config()
		log := r.logRequests(&config.ClientConfig)
		for range 2 {
			member := r.start(config, r.newTray().handle)
			time.Sleep(quietSpell)
			r.stop(member)
		}
		for _, lookUp := range log.of(remote.GetRoute) {
			if topic := lookUp.Fields.Get("topic"); topic == remote.PopRetryV1.Topic(r.group, r.topic) {
				t.Fatalf("it looked for %s", topic)
			}
		}
	})
}

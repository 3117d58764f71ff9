package suite_test

import (
	"sync/atomic"
	"testing"

	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// remakeTopic does what an operator's own tools do, so our admin has no part in it.
func (r *rig) remakeTopic(queues int) {
	r.t.Helper()
	r.deleteTopic()
	r.Call("namesrv", remote.Command{Code: remote.DeleteTopicInNamesrv, Header: remote.DeleteRouteHeader{Topic: r.topic}})
	r.CreateTopic(r.topic, queues, "broker-a")
}

// RocketMQ 5 deletes a group's offsets with their topic, so the group looks new. RocketMQ 4 keeps
// them, and so does a broadcasting member: there they point into the middle of the new messages.
func TestTopicRemadeWhileItsConsumersWereStoppedIsReadFromItsStart(t *testing.T) {
	push := func(config func(*rig) consumer.PushConfig) func(*rig) func(want []string) {
		return func(r *rig) func([]string) {
			config := config(r)
			return func(want []string) {
				y := r.newTray()
				c := r.start(config, y.handle)
				y.awaitExactly(want)
				r.stop(c)
			}
		}
	}
	pull := func(r *rig) func([]string) {
		return func(want []string) {
			config := r.pullConfig()
			config.ConsumeFromWhere = consumer.FromLastOffset
			c := r.startPull(config)
			r.wantPolled(c, want)
			r.must(c.Commit(r.t.Context()))
			r.stop(c)
		}
	}
	for name, test := range map[string]struct {
		member        func(*rig) (run func(want []string))
		before, after int // messages in each queue
	}{
		"longer than before":  {push((*rig).fromLast), 5, 1500},
		"as long as before":   {push((*rig).fromLast), 5, 5},
		"shorter than before": {push((*rig).fromLast), 5, 2},
		"empty before":        {push((*rig).fromLast), 0, 5},
		"broadcasting":        {push((*rig).broadcasting), 5, 20},
		"pull consumer":       {pull, 5, 20},
	} {
		t.Run(name, func(t *testing.T) {
			testcluster.Run(t, testcluster.Spec{Exclusive: true}, func(t *testing.T, c *testcluster.Cluster) {
				if name != "broadcasting" {
					skipIf(t, c, noMarker)
				}
				r := newRig(t, c, 2)
				run := test.member(r)
				run(nil)
				if test.before > 0 {
					run(r.sendToEach(2, test.before))
				}
				r.remakeTopic(2)
				run(r.sendToEach(2, test.after))
				run(r.sendToEach(2, 1)) // and only once
			})
		})
	}
}

func TestGroupThatHasRunIsStillNewToAnotherTopic(t *testing.T) {
	onRig(t, 1, func(_ *testing.T, r *rig) {
		y := r.newTray()
		first := r.start(r.fromLast(), y.handle)
		own := r.send(3)
		y.awaitExactly(own)
		r.stop(first)

		r.topic = r.Topic(1, "broker-a")
		r.send(3)
		r.start(r.fromLast(), y.handle)
		following := r.send(1)
		r.awaitCommitted(4)
		y.awaitExactly(own, following)
	})
}

func TestTopicRemadeAndRefilledBetweenTwoPullsIsReadFromItsStart(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Exclusive: true}, func(t *testing.T, c *testcluster.Cluster) {
		r := newRig(t, c, 1)
		old, y, config := r.send(5), r.newTray(), r.config()
		var waiting atomic.Bool
		refilled := make(latch)
		r.intercept(&config.ClientConfig, remote.PullMessage, func(request remote.Command) (remote.Command, bool) {
			if request.Fields.Get("topic") == r.topic && y.count() == len(old) {
				waiting.Store(true)
				_ = refilled.wait(t.Context())
			}
			return remote.Command{}, false
		})
		r.start(config, y.handle)
		r.awaitCommitted(5)
		r.Eventually("the next pull", waiting.Load)
		r.remakeTopic(1)
		anew := r.send(10)
		refilled.open()
		y.awaitAtLeast(old, anew)
	})
}

func TestTopicThatAppearsWhileItsWaitingMemberRestartsIsReadFromItsStart(t *testing.T) {
	for name, config := range map[string]func(*rig) consumer.PushConfig{"clustering": (*rig).fromLast, "broadcasting": (*rig).broadcasting} {
		t.Run(name, func(t *testing.T) {
			onRig(t, 0, func(t *testing.T, r *rig) {
				if name != "broadcasting" {
					skipIf(t, r.Cluster, noMarker)
				}
				y, config := r.newTray(), config(r)
				r.stop(r.start(config, y.handle))
				r.CreateTopic(r.topic, 1, "broker-a")
				sent := r.send(10)
				r.start(config, y.handle)
				y.awaitExactly(sent)
			})
		})
	}
}

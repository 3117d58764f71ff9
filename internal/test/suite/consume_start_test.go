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

func (r *rig) fromLast() consumer.PushConfig {
	config := r.config()
	config.ConsumeFromWhere = consumer.FromLastOffset
	return config
}

func TestNewLastOffsetGroupGetsNoHistoryAndAllThatFollows(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{}, func(t *testing.T, c *testcluster.Cluster) {
		r := newRig(t, c, 3, c.Brokers()...)
		queues, err := r.producer.Queues(t.Context(), r.topic)
		r.must(err)
		for _, q := range queues[1:] { // one stays empty
			r.sendTo(q, 2)
		}

		y, started := r.newTray(), make(chan error, 3)
		for range 3 {
			member := r.newPush(r.fromLast())
			r.must(member.Subscribe(r.topic, consumer.Tags(), y.handle))
			go func() { started <- r.tryStart(member) }()
		}
		var following []string
		for range 3 { // from the moment that the first is in
			r.must(<-started)
			for _, q := range queues {
				following = append(following, r.sendTo(q, 1)...)
			}
		}
		r.awaitCommitted(int(r.sent.Load()))
		y.awaitExactly(following)
	})
}

func TestStartOffsetsOutliveAMemberThatConsumedNothing(t *testing.T) {
	onRig(t, 2, func(_ *testing.T, r *rig) {
		r.sendToEach(2, 2)
		y, config := r.newTray(), r.fromLast()
		config.AllocateStrategy = consumer.Fixed()
		r.stop(r.start(config, y.handle))
		r.wantCommitted(4)

		meanwhile := r.sendToEach(2, 1)
		r.start(r.fromLast(), y.handle)
		y.awaitExactly(meanwhile)
	})
}

func TestGroupThatBeganAtTheFirstMessageIsNotNewToALaterMember(t *testing.T) {
	onRig(t, 2, func(_ *testing.T, r *rig) {
		sent, y, config := r.sendToEach(2, 2), r.newTray(), r.config()
		config.AllocateStrategy = consumer.Fixed() // so it commits nothing
		r.stop(r.start(config, y.handle))

		r.start(r.fromLast(), y.handle)
		y.awaitExactly(sent)
	})
}

// Of two commits that both find no table for the group and topic, a real broker keeps only one.
func TestFirstStartOffsetIsStoredAlone(t *testing.T) {
	onRig(t, 8, func(t *testing.T, r *rig) {
		var commits atomic.Int64
		var firstLanded atomic.Bool
		config := r.fromLast()
		r.Tap(&config.ClientConfig, func(_ string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
			if request.Code == remote.UpdateConsumerOffset && commits.Add(1) == 1 {
				time.Sleep(200 * time.Millisecond)
				defer firstLanded.Store(true)
			} else if request.Code == remote.UpdateConsumerOffset && !firstLanded.Load() {
				t.Error("a commit raced the first one")
			}
			return next(request)
		})
		r.start(config, r.newTray().handle)
		if stored := r.Committed(r.group, r.topic); len(stored) != 8 {
			t.Errorf("the start offsets are %v", stored)
		}
	})
}

func TestConsumerStartedBeforeItsTopicMissesNothing(t *testing.T) {
	onRig(t, 0, func(t *testing.T, r *rig) {
		y := r.newTray()
		c := r.start(r.fromLast(), y.handle)
		if e := r.awaitEvent(rocketmq.EventTopicMissing); e.Queue.Topic != r.topic {
			t.Errorf("reported as %+v", e)
		}
		if s := c.Snapshot(); !strings.Contains(s.Idle, "do not exist") || len(s.MissingTopics) != 1 {
			t.Errorf("the snapshot says %+v", s)
		}
		r.CreateTopic(r.topic, 2, "broker-a")
		y.awaitExactly(r.sendToEach(2, 3))
	})
}

func TestLaterMemberDoesNotSkipWhatAnEarlierOneWaitedFor(t *testing.T) {
	onRig(t, 0, func(_ *testing.T, r *rig) {
		noticed := make(latch)
		y, early := r.newTray(), r.fromLast()
		r.intercept(&early.ClientConfig, remote.GetRoute, func(request remote.Command) (remote.Command, bool) {
			select {
			case <-noticed:
				return remote.Command{}, false
			default:
				missing := remote.Command{Code: remote.TopicNotExist}
				if r.IsProxy() { // as it marks all its answers
					missing.Fields = missing.Fields.With(remote.PropTraceOn, "true")
				}
				return missing, request.Fields.Get("topic") == r.topic
			}
		})
		r.start(early, y.handle)
		r.CreateTopic(r.topic, 2, "broker-a")
		sent := r.sendToEach(2, 3)
		r.start(r.fromLast(), y.handle)
		noticed.open()
		y.awaitExactly(sent)
	})
}

func TestRequireTopicsFailsStartOnAMissingTopic(t *testing.T) {
	onRig(t, 0, func(t *testing.T, r *rig) {
		config := r.config()
		config.RequireTopics = true
		c := r.newPush(config)
		r.must(c.Subscribe(r.topic, consumer.Tags(), r.newTray().handle))
		if err := r.tryStart(c); !errors.Is(err, rocketmq.ErrTopicNotFound) || !strings.Contains(err.Error(), r.topic) {
			t.Errorf("Start returned %v", err)
		}
	})
}

func TestQueueAddedLaterBeginsAtItsFirstMessage(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		r.send(3)
		y := r.newTray()
		r.stop(r.start(r.fromLast(), y.handle))

		r.CreateTopic(r.topic, 1, "broker-b")
		r.must(r.producer.AcceptLayout(t.Context(), r.topic))
		whileStopped := r.sendTo(rocketmq.Queue{Topic: r.topic, Broker: "broker-b"}, 3)
		config := r.fromLast()
		config.PollNameServerInterval = 500 * time.Millisecond
		r.start(config, y.handle)
		y.awaitExactly(whileStopped)

		r.CreateTopic(r.topic, 2, "broker-a")
		r.must(r.producer.AcceptLayout(t.Context(), r.topic))
		y.awaitExactly(whileStopped, r.sendTo(r.queue(1), 3))
	})
}

func TestFromTimestampBeginsAtTheFirstMessageFromThen(t *testing.T) {
	onRig(t, 3, func(_ *testing.T, r *rig) {
		r.sendToEach(2, 3)
		time.Sleep(5 * time.Millisecond)
		config := r.config()
		config.ConsumeFromWhere, config.ConsumeTimestamp = consumer.FromTimestamp, time.Now()
		time.Sleep(300 * time.Millisecond) // so that the nearest message is an earlier one
		later := r.sendTo(r.queue(0), 3)

		y := r.newTray()
		r.start(config, y.handle)
		r.awaitCommitted(9)
		y.awaitExactly(later)
	})
}

func TestOffsetThatCannotBeReadIsNotTakenForNone(t *testing.T) {
	onRig(t, 2, func(t *testing.T, r *rig) {
		first := r.newTray()
		c := r.start(r.config(), first.handle)
		first.awaitExactly(r.sendToEach(2, 3))
		r.stop(c)
		unread := r.sendToEach(2, 1)

		// Every other query fails, at Start and for the queue's owner alike.
		var mu sync.Mutex
		var refused atomic.Int64
		fails := map[string]bool{}
		y, config := r.newTray(), r.fromLast()
		r.intercept(&config.ClientConfig, remote.QueryConsumerOffset, func(request remote.Command) (remote.Command, bool) {
			mu.Lock()
			defer mu.Unlock()
			queue := request.Fields.Get("topic") + request.Fields.Get("queueId")
			if fails[queue] = !fails[queue]; fails[queue] && refused.Load() < 8 {
				refused.Add(1)
				return remote.Command{Code: remote.SystemBusy}, true
			}
			return remote.Command{}, false
		})
		r.start(config, y.handle)
		r.awaitCommitted(8)
		y.awaitExactly(unread)
		if refused.Load() < 3 {
			t.Errorf("only %d queries were refused", refused.Load())
		}
	})
}

func TestStartSaysHowToCreateAGroupThatBrokersWillNot(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Secure: true}, func(t *testing.T, c *testcluster.Cluster) {
		r := newRig(t, c, 1)
		r.group = c.Name("unknown")
		y, member := r.newTray(), r.newPush(r.config())
		r.must(member.Subscribe(r.topic, consumer.Tags(), y.handle))
		if err := r.tryStart(member); !errors.Is(err, rocketmq.ErrGroupNotFound) || !strings.Contains(err.Error(), "rocketmq group create") {
			t.Fatalf("Start returned %v", err)
		}
		c.Call("broker-a", remote.Command{Code: remote.CreateGroup, Body: remote.Marshal(remote.DefaultGroupConfig(r.group))})
		r.must(r.tryStart(member))
		y.awaitExactly(r.send(2))
	})
}

func TestStartIsBoundedByItsContextAndNamesTheCause(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		config := r.config()
		r.intercept(&config.ClientConfig, remote.GetRoute, func(remote.Command) (remote.Command, bool) {
			return remote.Command{Code: remote.SystemError, Remark: "name server not ready"}, true
		})
		c := r.newPush(config)
		r.must(c.Subscribe(r.topic, consumer.Tags(), r.newTray().handle))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := c.Start(ctx); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "not ready") {
			t.Errorf("Start returned %v", err)
		}

		ended := make(chan error)
		go func() { ended <- c.Start(t.Context()) }()
		r.Eventually("Start to be under way", func() bool { return c.Snapshot().ClientID != "" })
		r.stop(c)
		if err := <-ended; !errors.Is(err, rocketmq.ErrClosed) {
			t.Errorf("Start during Shutdown returned %v", err)
		}
	})
}

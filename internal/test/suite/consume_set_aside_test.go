package suite_test

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func onEmbeddedRig(t *testing.T, test func(t *testing.T, r *rig)) {
	testcluster.Run(t, testcluster.Spec{Embedded: func(*broker.Config) {}}, func(t *testing.T, c *testcluster.Cluster) { test(t, newRig(t, c, 1)) })
}

// storeRetry puts a message into the group's retry topic, as if one of topic had failed. An empty topic is left out.
func (r *rig) storeRetry(topic, body string) {
	r.t.Helper()
	header := remote.SendHeader{
		ProducerGroup: r.group, Topic: "%RETRY%" + r.group, DefaultTopic: "TBW102", DefaultTopicQueues: 1, Broker: "broker-a",
		ReconsumeTimes: 1, MaxReconsumeTimes: new(16),
	}
	if topic != "" {
		header.Properties = header.Properties.With(remote.PropRetryTopic, topic)
	}
	r.Call("broker-a", remote.Command{Code: remote.SendMessageV2, Header: header, Body: []byte(body)})
}

func (r *rig) awaitRetryQueue(c anyConsumer) {
	r.t.Helper()
	r.Eventually("the member to fetch from the retry queue", func() bool {
		return slices.ContainsFunc(c.Snapshot().Queues, func(q consumer.QueueSnapshot) bool {
			return q.Queue.Topic == "%RETRY%"+r.group && q.RetriesOf == "" && !q.LastPull.IsZero()
		})
	})
}

func TestRetryThatNamesNoTopicBecomesADeadLetter(t *testing.T) {
	onEmbeddedRig(t, func(_ *testing.T, r *rig) {
		config := named("a", r.config())
		config.MaxReconsumeTimes = 1
		r.awaitRetryQueue(r.start(config, r.newTray().handle))
		r.storeRetry("", "stray")
		r.awaitDeadLetters("stray")
	})
}

func TestSetAsideRetriesAreNotAssignedToAPullConsumer(t *testing.T) {
	onEmbeddedRig(t, func(_ *testing.T, r *rig) {
		refunds := r.beside(2)
		y, pullConfig := refunds.newTray(), refunds.pullConfig()
		pullConfig.ClientID = "b"
		r.start(named("a", r.config()), r.newTray().handle)
		refunds.awaitShare(1, refunds.startPull(pullConfig), refunds.start(named("c", refunds.config()), y.handle))
		r.storeRetry(refunds.topic, "late")
		y.awaitExactly([]string{"late"})
	})
}

func TestRetriesAreReportedEachTimeTheirTopicHasLostItsSubscribers(t *testing.T) {
	onEmbeddedRig(t, func(t *testing.T, r *rig) {
		refunds := r.beside(1)
		y := refunds.newTray()
		r.start(named("a", r.config()), r.newTray().handle)
		for deploys := 1; deploys <= 2; deploys++ {
			c := refunds.start(named("b", refunds.config()), y.handle)
			r.storeRetry(refunds.topic, "handled")
			y.await(3*deploys - 2)
			r.stop(c)
			for range 2 {
				r.storeRetry(refunds.topic, "waiting")
				time.Sleep(time.Minute)
			}
			if got := len(r.eventsOf(rocketmq.EventRetriesWait)); got != deploys {
				t.Fatalf("%d events after the subscriber has left %d times", got, deploys)
			}
		}
	})
}

func TestNewOwnerOfTheRetryQueueFindsWhatTheOldOneSetAsideWithoutANotice(t *testing.T) {
	onEmbeddedRig(t, func(_ *testing.T, r *rig) {
		refunds := r.beside(1)
		y, config, heard := refunds.newTray(), named("b", r.config()), make(latch)
		var isDeaf atomic.Bool
		r.Tap(&config.ClientConfig, func(_ string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
			switch {
			case isDeaf.Load() && request.Code == remote.Heartbeat: // by which it would have the broker notify the others
				return remote.Command{}, nil
			case isDeaf.Load() && request.Code == remote.GetConsumerList:
				_ = heard.wait(r.t.Context())
			}
			return next(request)
		})
		old := r.start(config, r.newTray().handle)
		refunds.start(named("c", refunds.config()), y.handle) // so that no id changes later
		r.awaitRetryQueue(old)
		time.Sleep(time.Minute)

		isDeaf.Store(true)
		refunds.start(named("a", refunds.config()), y.handle)
		time.Sleep(time.Second)
		r.storeRetry(refunds.topic, "late")
		r.awaitRetriesCommitted(2)
		heard.open()
		y.awaitExactly([]string{"late"})
	})
}

func TestResetOfTheRetryTopicMovesItsOwnerAndSkipsNothingThatIsSetAside(t *testing.T) {
	onEmbeddedRig(t, func(t *testing.T, r *rig) {
		a, err := admin.New(admin.Config{ClientConfig: r.AdminConfig()})
		r.must(err)
		defer a.Close()
		y, ofRefunds, refunds := r.newTray(), r.newTray(), r.beside(1)
		c := r.start(r.config(), y.handle)
		r.must(c.Subscribe(refunds.topic, consumer.Tags(), ofRefunds.handle))
		c.PauseTopic(r.topic)
		r.storeRetry(r.topic, "paused")
		r.awaitRetriesCommitted(2)
		time.Sleep(time.Minute)
		from := time.Now()
		r.storeRetry(refunds.topic, "again")
		r.awaitRetriesCommitted(3)
		time.Sleep(10 * time.Second) // the owner's pull is held for longer than the paused reader pauses

		_, err = a.ResetOffsets(t.Context(), admin.Reset{Group: r.group, Topic: "%RETRY%" + r.group, To: from})
		r.must(err)
		time.Sleep(time.Minute)
		r.wantSame("retries of the other topic", ofRefunds.bodies(), []string{"again", "again"})
		c.ResumeTopic(r.topic)
		y.awaitExactly([]string{"paused"})
	})
}

func TestSetAsideRetriesAreReadThoughTheBrokerForgotWhereTheyBegin(t *testing.T) {
	onEmbeddedRig(t, func(_ *testing.T, r *rig) {
		refunds := r.beside(1)
		r.awaitRetryQueue(r.start(named("a", r.config()), r.newTray().handle))
		r.storeRetry(refunds.topic, "first")
		r.awaitRetriesCommitted(2)
		for q := range r.Committed(r.group, "%RETRY%"+r.group) {
			if q.ID != 0 { // a marker, for which 0 means none
				r.Call(q.Broker, remote.Command{Code: remote.UpdateConsumerOffset, Header: remote.UpdateOffsetHeader{Group: r.group, Topic: q.Topic, QueueID: q.ID}})
			}
		}
		r.storeRetry(refunds.topic, "second")
		r.awaitRetriesCommitted(4)
		y := refunds.newTray()
		refunds.start(named("b", refunds.config()), y.handle)
		y.awaitExactly([]string{"first", "second"})
	})
}

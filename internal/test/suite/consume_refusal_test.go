package suite_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func TestConsumerStartsWhileOneBrokerIsClosedForReading(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Exclusive: true}, func(t *testing.T, c *testcluster.Cluster) {
		r := newRig(t, c, 1, c.Brokers()...)
		y, config := r.newTray(), r.fromLast()
		c.Configure("broker-b", "brokerPermission", "2")
		c.Eventually("the route to show it", func() bool {
			var route remote.TopicRoute
			r.must(remote.Unmarshal(c.Call(c.Front("namesrv"), remote.Command{Code: remote.GetRoute, Header: remote.TopicHeader{Topic: r.topic}}).Body, &route))
			return slices.ContainsFunc(route.Queues, func(q remote.QueueData) bool { return q.Perm&remote.PermRead == 0 })
		})
		r.start(config, y.handle)
		y.awaitExactly(r.sendTo(r.queue(0), 2))
	})
}

func TestNewGroupStartsThoughOneBrokerWasBusyAtFirst(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{}, func(t *testing.T, c *testcluster.Cluster) {
		r := newRig(t, c, 1, c.Brokers()...)
		y, config := r.newTray(), r.fromLast()
		var pulls atomic.Int64
		r.intercept(&config.ClientConfig, remote.PullMessage, func(request remote.Command) (remote.Command, bool) {
			return remote.Command{Code: remote.SystemBusy}, request.Fields.Get("bname") == "broker-b" && pulls.Add(1) <= 2
		})
		r.start(config, y.handle)
		y.awaitExactly(r.sendTo(rocketmq.Queue{Topic: r.topic, Broker: "broker-b"}, 2))
	})
}

// A broker drops a group whose last member leaves, with any member that joins at that moment.
func TestMemberThatABrokerForgotHeartbeatsAgainAtOnce(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		y, config := r.newTray(), r.config()
		config.HeartbeatBrokerInterval = time.Minute
		var lists atomic.Int64
		r.Tap(&config.ClientConfig, func(_ string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
			if request.Code == remote.Heartbeat && lists.Load() < 2 {
				return remote.Command{}, nil
			}
			if request.Code == remote.GetConsumerList {
				lists.Add(1)
			}
			return next(request)
		})
		c := r.newPush(config)
		r.must(c.Subscribe(r.topic, consumer.Tags(), y.handle))
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Second)
		defer cancel()
		r.must(c.Start(ctx))
		y.awaitExactly(r.send(1))
	})
}

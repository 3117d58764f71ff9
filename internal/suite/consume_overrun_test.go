package suite_test

import (
	"sync"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// RocketMQ 4 keeps a group's offsets when their topic is deleted, and a power cut can leave them ahead too.
func TestStoredOffsetPastTheEndSkipsNothing(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		r.Call("broker-a", remote.Command{Code: remote.CreateGroup, Body: remote.Marshal(remote.DefaultGroupConfig(r.group))})
		r.Call("broker-a", remote.Command{Code: remote.UpdateConsumerOffset, Header: remote.UpdateOffsetHeader{Group: r.group, Topic: r.topic, Offset: 100}})
		r.wantCommitted(100)
		sent, y := r.send(3), r.newTray()
		r.start(r.config(), y.handle)
		r.awaitCommitted(3)
		y.awaitExactly(sent)
		if e := r.awaitEvent(rocketmq.EventOffsetMoved); e.Offset != 0 {
			t.Errorf("reported as %+v", e)
		}
	})
}

func TestTopicMadeAnewUnderARunningMemberIsReadFromItsStart(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Exclusive: true}, func(t *testing.T, c *testcluster.Cluster) {
		r := newRig(t, c, 1)
		old, y := r.send(5), r.newTray()
		r.start(r.config(), y.handle)
		r.awaitCommitted(5)
		time.Sleep(5 * time.Millisecond) // so that the new messages are stored later than the old
		c.Call("broker-a", remote.Command{Code: remote.DeleteTopicInBroker, Header: remote.TopicHeader{Topic: r.topic}})
		c.CreateTopic(r.topic, 1, "broker-a")
		y.awaitExactly(old, r.send(2))
	})
}

func TestTopicMadeAnewAndLongerThanBeforeIsReadFromItsStart(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Exclusive: true}, func(t *testing.T, c *testcluster.Cluster) {
		r := newRig(t, c, 1)
		old, y, config := r.send(5), r.newTray(), r.config()
		refused, refilled := make(chan struct{}), make(chan struct{})
		var once sync.Once
		r.Tap(&config.ClientConfig, func(_ string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
			response, err := next(request)
			if request.Code == remote.PullMessage && response.Code == remote.TopicNotExist && request.Fields.Get("topic") == r.topic {
				once.Do(func() { close(refused) })
				select {
				case <-refilled:
				case <-t.Context().Done():
				}
			}
			return response, err
		})
		r.start(config, y.handle)
		r.awaitCommitted(5)
		c.Call("broker-a", remote.Command{Code: remote.DeleteTopicInBroker, Header: remote.TopicHeader{Topic: r.topic}})
		<-refused
		time.Sleep(5 * time.Millisecond) // so that the new messages are stored later than the old
		c.CreateTopic(r.topic, 1, "broker-a")
		anew := r.send(10)
		close(refilled)
		y.awaitExactly(old, anew)
	})
}

func TestSeekPastTheEndGoesToTheEnd(t *testing.T) {
	onRig(t, 1, func(_ *testing.T, r *rig) {
		c := r.startPull(r.pullConfig())
		r.wantPolled(c, r.send(3))
		r.must(c.Seek(r.queue(0), 100))
		r.awaitEvent(rocketmq.EventOffsetMoved)
		r.wantPolled(c, r.send(1))
	})
}

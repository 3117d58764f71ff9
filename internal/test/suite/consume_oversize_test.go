package suite_test

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const oversizeID = "OVERSIZE"

// sendAsAnotherClient stores a message that our producer would refuse. Its one large
// property has size bytes, or else as many as the broker takes. It returns the message's
// offset, since 5.1.0 uses one up for each message that it refuses.
func (r *rig) sendAsAnotherClient(body string, size int) (offset int) {
	r.t.Helper()
	for ; ; size-- {
		properties := remote.Properties("").With(remote.PropUniqueID, oversizeID).With("large", strings.Repeat("x", size))
		response := r.Call("broker-a", remote.Command{Code: remote.SendMessageV2, Body: []byte(body), Header: remote.SendHeader{
			ProducerGroup: "another", Topic: r.topic, DefaultTopic: "TBW102", BornTimestamp: time.Now().UnixMilli(), Properties: properties,
		}})
		if response.Code == remote.Success {
			var reply remote.SendReply
			r.must(response.Fields.Decode(&reply))
			return int(reply.QueueOffset)
		}
		if response.Code != remote.MessageIllegal || size == 0 {
			r.t.Fatalf("the broker answered %d: %s", response.Code, response.Remark)
		}
	}
}

// sendWithHeader stores a message with a header that our producer would not send.
func (r *rig) sendWithHeader(body string, header remote.SendHeader) {
	r.t.Helper()
	header.ProducerGroup, header.Topic, header.DefaultTopic, header.BornTimestamp = "another", r.topic, "TBW102", time.Now().UnixMilli()
	header.Properties = header.Properties.With(remote.PropUniqueID, oversizeID)
	if response := r.Call("broker-a", remote.Command{Code: remote.SendMessageV2, Body: []byte(body), Header: header}); response.Code != remote.Success {
		r.t.Skipf("the broker does not store it: %d %s", response.Code, response.Remark)
	}
}

func (y *tray) failingTheOversize(_ context.Context, d *rocketmq.Delivery) error {
	if d.ID == oversizeID {
		return errHandler
	}
	y.add(d)
	return nil
}

func (r *rig) awaitOversizeDeadLetter(body string) {
	r.t.Helper()
	r.awaitDeadLetters(body)
	properties := r.Read("%DLQ%" + r.group)[0].Properties
	if id, topic := properties.Get(remote.PropUniqueID), properties.Get(remote.PropRetryTopic); id != oversizeID || topic != r.topic {
		r.t.Errorf("the dead letter has the id %q and the topic %q", id, topic)
	}
}

// A broker adds properties to each copy that it makes, and refuses the copy if they pass its limit.
func TestMessageTooLargeToCopyEndsAsADeadLetterAndItsQueueGoesOn(t *testing.T) {
	t.Parallel()
	concurrent := func(r *rig, config consumer.PushConfig, y *tray) { r.start(config, y.failingTheOversize) }
	for name, test := range map[string]struct {
		size, following int
		start           func(*rig, consumer.PushConfig, *tray)
	}{
		"more follow than may be fetched past it": {32_600, 5000, concurrent},
		"only a later copy is too large":          {32_500, 5, concurrent},
		"the largest that a broker takes":         {32_745, 5, concurrent},
		"ordered": {32_745, 5, func(r *rig, config consumer.PushConfig, y *tray) {
			config.Order = consumer.OrderByQueue
			r.start(config, y.failingTheOversize)
		}},
		"batches": {32_745, 5, func(r *rig, config consumer.PushConfig, y *tray) {
			config.Order = consumer.OrderByKey
			r.startBatch(config, oneByOne(y.failingTheOversize))
		}},
		"the handler asks for a dead letter": {32_745, 5, func(r *rig, config consumer.PushConfig, y *tray) {
			r.start(config, func(ctx context.Context, d *rocketmq.Delivery) error {
				if err := y.failingTheOversize(ctx, d); err != nil {
					return consumer.DeadLetter(err)
				}
				return nil
			})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			onRig(t, 1, func(_ *testing.T, r *rig) {
				offset := r.sendAsAnotherClient("oversize", test.size)
				following, y, config := r.send(test.following), r.newTray(), r.patientConfig()
				config.MaxReconsumeTimes, config.SuspendCurrentQueueTime = 2, 20*time.Millisecond
				test.start(r, config, y)
				y.awaitAtLeast(following)
				r.awaitOversizeDeadLetter("oversize")
				r.awaitCommitted(offset + 1 + len(following))
			})
		})
	}
}

func TestMessageTooLargeToCopyGivesWayUnderTheDefaultRetryLimit(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{FakeTimeLimit: 2 * time.Hour}, func(t *testing.T, c *testcluster.Cluster) {
		c.Embedded() // its retries take minutes
		r := newRig(t, c, 1)
		r.sendAsAnotherClient("oversize", 32_600)
		following, y, config := r.send(2500), r.newTray(), r.config()
		config.Logger = quietLog
		r.start(config, y.failingTheOversize)
		time.Sleep(15 * time.Minute)
		y.awaitExactly(following)
		r.awaitOversizeDeadLetter("oversize")
	})
}

func TestMessageWithTheLargestBodyEndsAsADeadLetter(t *testing.T) {
	t.Parallel()
	for name, deleted := range map[string]bool{"copied by the broker": false, "sent from memory": true} {
		t.Run(name, func(t *testing.T) {
			onRig(t, 1, func(_ *testing.T, r *rig) {
				body := make([]byte, 4<<20) // random, so compressing it makes it larger
				_, _ = rand.Read(body)
				r.sendAsAnotherClient(string(body), 1)
				config := r.patientConfig()
				config.MaxReconsumeTimes, config.SuspendCurrentQueueTime = 1, 20*time.Millisecond
				if deleted {
					r.expire(&config.ClientConfig)
				}
				r.start(config, r.newTray().failingTheOversize)
				r.awaitCommitted(1)
				r.awaitEvent(rocketmq.EventDeadLettered)
				r.awaitOversizeDeadLetter(string(body))
			})
		})
	}
}

// No copy of its body can be stored any more, so all that is left is to say so.
func TestMessageOverALoweredSizeLimitIsReportedAndItsQueueGoesOn(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Exclusive: true}, func(t *testing.T, c *testcluster.Cluster) {
		r := newRig(t, c, 1)
		body := make([]byte, 256<<10)
		_, _ = rand.Read(body)
		r.sendAsAnotherClient(string(body), 1)
		following := r.send(5)
		for _, broker := range c.Brokers() {
			c.Configure(broker, "maxMessageSize", "65536")
		}
		y, config := r.newTray(), r.patientConfig()
		config.MaxReconsumeTimes, config.SuspendCurrentQueueTime = 1, 20*time.Millisecond
		r.start(config, y.failingTheOversize)
		y.awaitExactly(following)
		r.awaitCommitted(6)
		r.Eventually("its end to be reported", func() bool {
			return len(r.eventsOf(rocketmq.EventDeadLettered))+len(r.eventsOf(rocketmq.EventDropped)) > 0
		})
	})
}

func TestMessageWithANegativeRetryCountGetsTheUsualRetries(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		y, config := r.newTray(), r.broadcasting()
		config.MaxReconsumeTimes = 1
		r.start(config, func(_ context.Context, d *rocketmq.Delivery) error {
			y.add(d)
			return errHandler
		})
		r.sendWithHeader("negative", remote.SendHeader{ReconsumeTimes: -5})
		r.awaitEvent(rocketmq.EventDropped)
		if got := y.count(); got != 2 {
			t.Errorf("it was delivered %d times, want 2", got)
		}
	})
}

func TestMessageThatIsWronglyFlaggedAsABatchEndsAsADeadLetter(t *testing.T) {
	onRig(t, 1, func(_ *testing.T, r *rig) {
		r.Embedded() // what a real broker makes of such a flag has not been tried
		r.sendWithHeader("no batch", remote.SendHeader{SysFlag: remote.SysInnerBatch})
		following, y := r.send(5), r.newTray()
		r.start(r.patientConfig(), y.handle)
		y.awaitExactly(following)
		r.awaitEvent(rocketmq.EventUndecodable)
		r.awaitOversizeDeadLetter("no batch")
		r.awaitCommitted(6)
	})
}

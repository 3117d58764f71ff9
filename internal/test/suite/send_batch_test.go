package suite_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func TestSendBatchesWhatPilesUpAndKeepsEachMessageItsOwn(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		r, topic := newSendRig(t, c, producer.Config{SendMsgTimeout: time.Minute}), c.Topic(4)
		msgs := sendNumbered(topic, "", 1000)
		for i, msg := range msgs {
			text := string(msg.Body)
			msg.Tag, msg.Keys, msg.Flag, msg.Properties = "标签"+text, []string{"k" + text}, int32(i), map[string]string{"n": text}
		}
		release := r.hold(nil, nil)
		outcomes := r.async(msgs...)
		release()
		sendExpectIntact(t, c, msgs, outcomes())
		if n := len(r.attempts()); n > 12 {
			t.Errorf("1,000 messages took %d requests", n)
		}
		for _, a := range r.attempts() {
			if a.Batch && a.Properties != "" {
				t.Errorf("a batch has the header properties %q", a.Properties)
			}
		}
	})
}

func TestSendBatchesConcurrentSyncSenders(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		r, topic := newSendRig(t, c, producer.Config{}), c.Topic(4, "broker-a")
		r.inject(func(_ sendAttempt, next sendNext) (remote.Command, error) {
			time.Sleep(100 * time.Millisecond)
			return next()
		})
		msgs, results := sendNumbered(topic, "", 100), make([]producer.BatchResult, 100)
		var senders sync.WaitGroup
		for i, msg := range msgs {
			senders.Go(func() { results[i].SendResult, results[i].Err = r.Send(t.Context(), msg) })
		}
		senders.Wait()
		sendExpectIntact(t, c, msgs, results)
		if n := len(r.attempts()); n > 20 {
			t.Errorf("100 senders made %d requests", n)
		}
	})
}

func TestSendPipelinesWhatItMayNotBatch(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		topic := c.Topic(4, "broker-a")
		pipelined := func(config producer.Config, change func(*rocketmq.Message)) {
			t.Helper()
			r, msgs := newSendRig(t, c, config), sendNumbered(topic, "", 100)
			for _, msg := range msgs {
				change(msg)
			}
			release := r.hold(nil, nil)
			outcomes := r.async(msgs...)
			r.awaitAttempts(100) // all at once, each by itself
			release()
			sendAllOK(t, outcomes())
		}
		pipelined(producer.Config{DisableAutoBatch: true}, func(*rocketmq.Message) {})
		pipelined(producer.Config{}, func(msg *rocketmq.Message) { msg.DelayLevel = 1 })
		if !c.Is4x() {
			pipelined(producer.Config{}, func(msg *rocketmq.Message) { msg.Delay = time.Hour })
		}
	})
}

func TestSendBatchIsSplitByTopicKeyAndSize(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		orders, payments := c.Topic(2), c.Topic(2)
		for setting, limit := range map[int]int{0: 512 << 10, 20_000: 20_000} {
			r := newSendRig(t, c, producer.Config{BatchMaxBytes: setting, DisableAutoBatch: true})
			r.allowBatches(orders)
			var msgs []*rocketmq.Message
			for i := range 900 {
				msg := &rocketmq.Message{Topic: orders, ID: producer.NewMessageID(), Body: fmt.Appendf(nil, "%1000d", i)}
				if i%3 == 0 {
					msg.Topic, msg.ShardingKey = payments, strconv.Itoa(i%2)
				}
				msgs = append(msgs, msg)
			}
			results, err := r.SendBatch(t.Context(), msgs)
			sendCheck(t, err)
			sendExpectIntact(t, c, msgs, results)
			for i := 6; i < len(msgs); i += 3 {
				if before, after := results[i-6], results[i]; before.Queue != after.Queue || before.QueueOffset >= after.QueueOffset {
					t.Fatalf("one key's messages are at %+v and then %+v", before, after)
				}
			}
			largest := slices.MaxFunc(r.attempts(), func(a, b sendAttempt) int { return a.size - b.size }).size
			if largest > limit || largest < limit-1200 {
				t.Errorf("the largest request has %d bytes, and the limit is %d", largest, limit)
			}
		}
	})
}

func TestSendBatchFailsOnlyItsBadMessagesAndTheirKeys(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		p, topic := sendProducer(t, c, producer.Config{}), c.Topic(1, "broker-a")
		if results, err := p.SendBatch(t.Context(), nil); len(results) != 0 || err != nil {
			t.Errorf("an empty batch gave %v, %v", results, err)
		}
		sendOK(t, p, sendKeyed(topic, "c", "first")) // or the two keys would leave in requests of their own, in either order
		results, err := p.SendBatch(t.Context(), []*rocketmq.Message{
			sendKeyed(topic, "a", "a1"),
			sendKeyed(topic, "a", ""),
			nil,
			{Topic: topic, Body: []byte("timer"), Delay: time.Hour},
			{Topic: topic, Body: []byte("level"), DelayLevel: 3},
			sendKeyed(topic, "a", "a3"),
			sendKeyed(topic, "b", "b1"),
		})
		sendFailed(t, err, rocketmq.OutcomeNotStored, rocketmq.ErrInvalid)
		for i, want := range []error{nil, rocketmq.ErrInvalid, rocketmq.ErrInvalid, rocketmq.ErrInvalid, rocketmq.ErrInvalid, producer.ErrKeyFailed, nil} {
			if !errors.Is(results[i].Err, want) {
				t.Errorf("message %d: got %v, want %v", i, results[i].Err, want)
			}
		}
		sendExpectStored(t, c, topic, "first", "a1", "b1")
	})
}

func TestSendResendsSinglyABatchThatIsRefusedForItsContent(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Exclusive: true}, func(t *testing.T, c *testcluster.Cluster) {
		r, topic := newSendRig(t, c, producer.Config{Compression: producer.NoCompression}), c.Topic(1, "broker-a")
		c.Configure("broker-a", "maxMessageSize", "100000")
		msgs := sendNumbered(topic, "", 30)
		msgs[20].Body = make([]byte, 200_000)
		release := r.hold(nil, nil)
		outcomes := r.async(msgs...)
		release()
		results := outcomes()
		sendFailed(t, results[20].Err, rocketmq.OutcomeNotStored)
		sendExpectIntact(t, c, slices.Delete(msgs, 20, 21), slices.Delete(results, 20, 21))
		if !slices.ContainsFunc(r.attempts(), func(a sendAttempt) bool { return a.Batch && a.size > 200_000 }) {
			t.Error("the bad message never shared a request")
		}
	})
}

func TestSendIsNotHeldUpByAFullerRequestThatHangs(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		cc, topic := c.ClientConfig(), c.Topic(1, "broker-a")
		hanging, released := make(latch), make(latch)
		c.Tap(&cc, func(_ string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
			if request.Code == remote.SendBatchMessage {
				hanging.open()
				_ = released.wait(t.Context())
			}
			return next(request)
		})
		p, batchErr := sendProducer(t, c, producer.Config{ClientConfig: cc}), make(chan error)
		sendOK(t, p, sendText(topic, "first")) // or a slow first answer would have the batch leave as single messages
		go func() {
			_, err := p.SendBatch(t.Context(), sendNumbered(topic, "", 10))
			batchErr <- err
		}()
		<-hanging
		sendOK(t, p, sendText(topic, "alone"))
		released.open()
		sendCheck(t, <-batchErr)
	})
}

func TestSendWaitsNoLongerForItsBatchToFillBecauseAnotherTopicIsBusy(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		cc, quiet, busy := c.ClientConfig(), c.Topic(1, "broker-a"), c.Topic(1, "broker-a")
		hanging, released := make(chan struct{}, 2), make(latch)
		c.Tap(&cc, func(_ string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
			if request.Code == remote.SendBatchMessage {
				hanging <- struct{}{}
				_ = released.wait(t.Context())
			}
			return next(request)
		})
		p, errs := sendProducer(t, c, producer.Config{ClientConfig: cc}), make(chan error, 3)
		for _, topic := range []string{quiet, busy} {
			sendOK(t, p, sendText(topic, "first")) // or a slow first answer would have the batch leave as single messages
			go func() {
				_, err := p.SendBatch(t.Context(), sendNumbered(topic, "", 10))
				errs <- err
			}()
			<-hanging
		}
		start := time.Now()
		time.AfterFunc(15*time.Millisecond, func() {
			_, err := p.Send(t.Context(), sendText(busy, "later"))
			errs <- err
		})
		sendOK(t, p, sendText(quiet, "alone"))
		if took := time.Since(start); !c.IsReal() && took != 20*time.Millisecond {
			t.Errorf("it took %v", took)
		}
		released.open()
		sendCheck(t, errors.Join(<-errs, <-errs, <-errs))
	})
}

func TestSendLearnsABrokersSizeLimit(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Exclusive: true}, func(t *testing.T, c *testcluster.Cluster) {
		c.Configure("broker-a", "maxMessageSize", "65536")
		for _, size := range []int{200, 1} {
			r, topic := newSendRig(t, c, producer.Config{SendMsgTimeout: time.Minute}), c.Topic(1, "broker-a")
			msgs := slices.Repeat([]*rocketmq.Message{{Topic: topic, Body: make([]byte, size)}}, 5000)
			release := r.hold(nil, nil)
			outcomes := r.async(msgs...)
			release()
			sendAllOK(t, outcomes())
			if requests, stored := len(r.attempts()), len(sendStored(t, c, topic)); requests > 65 || stored != len(msgs) {
				t.Errorf("%d requests stored %d messages of %d bytes", requests, stored, size)
			}
			written := 0
			for _, a := range r.attempts() {
				written += len(a.ids)
			}
			if written == len(msgs) {
				t.Error("the broker refused nothing, so its limit was not in effect")
			}
		}
	})
}

func TestSendKeepsASizeLimitForEachBrokerAndFollowsItsChanges(t *testing.T) {
	testcluster.Run(t, atDistance(0), func(t *testing.T, c *testcluster.Cluster) {
		r, topic := newSendRig(t, c, producer.Config{Compression: producer.NoCompression}), c.Topic(1)
		// The keys "0" and "1" go to broker-a and broker-b. One message in each burst is over the lower limits.
		burst := func(key string, tooLarge bool) (largest int) {
			t.Helper()
			msgs := slices.Repeat([]*rocketmq.Message{{Topic: topic, ShardingKey: key, Body: make([]byte, 2000)}}, 200)
			r.inject(nil)
			results, _ := r.SendBatch(t.Context(), append(msgs, &rocketmq.Message{Topic: topic, ShardingKey: key, Body: make([]byte, 70_000)}))
			if sendAllOK(t, results[:200]); tooLarge {
				sendFailed(t, results[200].Err, rocketmq.OutcomeNotStored)
			} else {
				sendAllOK(t, results[200:])
			}
			if n := len(r.attempts()); n > 35 {
				t.Errorf("key %s took %d requests", key, n)
			}
			return slices.MaxFunc(r.attempts(), func(a, b sendAttempt) int { return a.size - b.size }).size
		}
		for _, limit := range []string{"65536", "20000"} {
			sendCheck(t, c.Embedded().Set("broker-a", "maxMessageSize", limit))
			burst("0", true)
		}
		if largest := burst("1", false); largest < 200_000 {
			t.Errorf("the other broker got no request over %d bytes", largest)
		}
		sendCheck(t, c.Embedded().Set("broker-a", "maxMessageSize", "4194304"))
		time.Sleep(61 * time.Second)
		if largest := burst("0", false); largest < 200_000 {
			t.Errorf("with the limit raised, no request was over %d bytes", largest)
		}
	})
}

func TestSendChecksPlainMessagesAloneThoughADelayedOneWasStored(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		if c.Is4x() {
			t.Skip("RocketMQ 4 has no message types")
		}
		r, topic := newSendRig(t, c, producer.Config{}), c.Topic(1, "broker-a")
		r.inject(func(a sendAttempt, next sendNext) (remote.Command, error) { // as a proxy does for a topic of the type DELAY
			if !a.Batch && a.Properties.Get(remote.PropDelayLevel) == "" {
				return remote.Command{Code: remote.MessageIllegal, Remark: "the message type does not match the topic's"}, nil
			}
			return next()
		})
		r.must(&rocketmq.Message{Topic: topic, Body: []byte("x"), DelayLevel: 1})
		results, _ := r.SendBatch(t.Context(), sendNumbered(topic, "", 5))
		for _, result := range results {
			sendFailed(t, result.Err, rocketmq.OutcomeNotStored)
		}
	})
}

func TestSendToACompactedTopicRefusesAMessageWithoutKeysInABatchToo(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		topic := c.CompactedTopic(1, "broker-a")
		for _, key := range []string{"", "sharding key"} {
			r, msgs := newSendRig(t, c, producer.Config{}), sendNumbered(topic, key, 300)
			for _, msg := range msgs[:100] {
				msg.Keys = []string{string(msg.Body)}
			}
			msgs[200].Keys = []string{"\t"}
			results := r.async(msgs...)()
			sendAllOK(t, results[:100])
			for _, result := range results[100:] {
				sendFailed(t, result.Err, rocketmq.OutcomeNotStored)
			}
			if batch, err := r.SendBatch(t.Context(), msgs[100:110]); err == nil || batch[9].Err == nil {
				t.Errorf("SendBatch: %v", err)
			}
			if !slices.ContainsFunc(r.attempts(), func(a sendAttempt) bool { return a.Batch }) {
				t.Error("the messages with keys were not batched")
			}
		}
	})
}

func TestSendGivesABatchedMessageThePropertiesOfASingleOne(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		skipIf(t, c, ownTraceSwitch)
		r, topic := newSendRig(t, c, producer.Config{}), c.Topic(1, "broker-a")
		single := r.must(sendText(topic, "single"))
		_, err := r.SendBatch(t.Context(), sendNumbered(topic, "", 5))
		sendCheck(t, err)
		stored := sendStored(t, c, topic)
		if len(r.attempts()) != 2 || stored[single.MsgID].System.Get(remote.PropCluster) == "" {
			t.Fatalf("%d requests were made, and the single message has %v", len(r.attempts()), stored[single.MsgID].System)
		}
		for _, d := range stored {
			for _, name := range []string{remote.PropCluster, remote.PropRegion, remote.PropTraceOn} {
				if got, want := d.System.Get(name), stored[single.MsgID].System.Get(name); got != want {
					t.Errorf("%s is %q, and %q on the single message", name, got, want)
				}
			}
		}
	})
}

func TestSendNamesTheClusterInBatchesToATopicThatItHasCreated(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		skipIf(t, c, noAutoCreation)
		p, topic := sendProducer(t, c, producer.Config{}), c.Name("new")
		_, err := p.SendBatch(t.Context(), sendNumbered(topic, "key", 5))
		sendCheck(t, err)
		for _, d := range sendStored(t, c, topic) {
			if d.System.Get(remote.PropCluster) == "" {
				t.Errorf("message %s has %q", d.Body, d.System)
			}
		}
	})
}

package suite_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// The async messages of a burst share requests. These tests show that they share nothing else.

func mixedBurst(random *rand.Rand, topics []string, count int) (msgs []*rocketmq.Message) {
	topic := topics[0]
	for i := range count {
		text := strconv.Itoa(i)
		if random.IntN(40) == 0 {
			topic = topics[random.IntN(len(topics))]
		}
		msg := &rocketmq.Message{Topic: topic, Flag: int32(i), Body: fmt.Appendf(nil, "%*d", random.IntN(300), i)}
		switch random.IntN(30) {
		case 0:
			msg.ID = "own-" + producer.NewMessageID() + text
		case 1:
			msg.ShardingKey = text
		case 2:
			msg.Body = fmt.Appendf(nil, "%*d", 3000+random.IntN(3000), i) // on either side of compression
		case 3, 4, 5:
			msg.Tag, msg.Keys, msg.Properties = "标签"+text, []string{"a" + text, "b"}, map[string]string{"n": text}
		}
		msgs = append(msgs, msg)
	}
	return msgs
}

func TestSendAsyncKeepsEachMessageOfABurstItsOwnThroughRetriesAndSplits(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		for seed, code := range []int{remote.SystemBusy, remote.TopicNotExist, remote.MessageIllegal} {
			r := newSendRig(t, c, producer.Config{SendMsgTimeout: time.Minute, BatchMaxBytes: 64 << 10, RetryTimesWhenSendAsyncFailed: 1})
			topics := []string{c.Topic(2), c.Topic(2)}
			r.allowBatches(topics...)
			msgs := mixedBurst(rand.New(rand.NewPCG(uint64(seed), 0)), topics, 1000)
			refuseOnce := sendInTurn(sendRefuse(code, "not now"))
			release := r.hold(nil, func(a sendAttempt, next sendNext) (remote.Command, error) {
				if len(a.bodies) > 50 {
					return refuseOnce(a, next)
				}
				return next()
			})
			outcomes := r.async(msgs...)
			release()
			results, repeated := outcomes(), 0
			sendExpectIntact(t, c, msgs, results)
			for _, result := range results {
				repeated += result.Attempts - 1
			}
			if repeated <= 50 {
				t.Errorf("code %d: only %d messages had a second attempt", code, repeated)
			}
			for _, a := range r.attempts() {
				if a.size > 64<<10 {
					t.Errorf("a request has %d bytes", a.size)
				}
			}
		}
	})
}

func TestSendAsyncFailsEachMessageOfABurstUnderItsOwnID(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		r, msgs := newSendRig(t, c, producer.Config{SendMsgTimeout: time.Minute}), sendNumbered(c.Topic(1), "", 300)
		release := r.hold(nil, sendRefuse(remote.NoPermission, "denied"))
		outcomes := r.async(msgs...)
		release()
		results, idOf := outcomes(), map[string]string{}
		for _, a := range r.attempts() {
			for i, body := range a.bodies {
				idOf[body] = a.ids[i]
			}
		}
		for i, result := range results {
			sendFailed(t, result.Err, rocketmq.OutcomeNotStored, rocketmq.ErrAccessDenied)
			want := rocketmq.SendResult{MsgID: idOf[strconv.Itoa(i)], Attempts: 1}
			if failure, _ := errors.AsType[*rocketmq.SendError](result.Err); result.SendResult != want || failure.MsgID != want.MsgID {
				t.Fatalf("message %d has the result %+v and the error %v, want %+v", i, result.SendResult, result.Err, want)
			}
		}
	})
}

func TestSendAsyncHoldsABurstOfSmallMessagesToTheLimits(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		for _, want := range []struct {
			config      producer.Config
			least, most int
		}{
			{producer.Config{MaxPendingMessages: 700}, 700, 700},
			{producer.Config{MaxPendingBytes: 2 << 20}, 1000, 2 << 20 / 1100},
		} {
			want.config.SendMsgTimeout = time.Minute
			r, msg := newSendRig(t, c, want.config), &rocketmq.Message{Topic: c.Topic(1), Body: make([]byte, 1024)}
			for range 2 { // the second time shows that all the room came back
				release := r.hold(nil, sendRefuse(remote.NoPermission, "denied"))
				if accepted := sendUntilFull(t, r.Producer, msg); accepted < want.least || accepted > want.most {
					t.Errorf("it accepted %d messages, want %d to %d", accepted, want.least, want.most)
				}
				release()
				sendCheck(t, r.Flush(t.Context()))
			}
		}
	})
}

func TestSendAsyncCallsEachMessageOfABurstBackThoughSomeCallbacksDoNotReturn(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		cc, _ := sendLogged(c)
		r := newSendRig(t, c, producer.Config{ClientConfig: cc, SendMsgTimeout: time.Minute})
		release, calls := r.hold(nil, nil), make([]atomic.Int32, 300)
		for i, msg := range sendNumbered(c.Topic(1), "", len(calls)) {
			sendCheck(t, r.SendAsync(t.Context(), msg, func(rocketmq.SendResult, error) {
				switch calls[i].Add(1); i % 7 {
				case 1, 2:
					panic("a broken callback")
				case 3:
					runtime.Goexit()
				}
			}))
		}
		release()
		sendCheck(t, r.Flush(t.Context()))
		for i := range calls {
			if count := calls[i].Load(); count != 1 {
				t.Errorf("message %d was called back %d times", i, count)
			}
		}
	})
}

func TestSendAsyncGivesALateMessageOfAStuckQueueItsOwnTimeout(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		const timeout = 2 * time.Second
		r, topic := newSendRig(t, c, producer.Config{SendMsgTimeout: timeout}), c.Topic(1)
		r.must(sendText(topic, "connects"))
		defer r.hold(nil, nil)()
		for range 100 {
			sent := time.Now()
			sendCheck(t, r.SendAsync(t.Context(), sendText(topic, "x"), func(_ rocketmq.SendResult, err error) {
				// A request's messages may differ by a twentieth of the timeout, and none starts in the last hundredth.
				if took := time.Since(sent); err == nil || !c.IsReal() && took < timeout-timeout/20-timeout/100-20*time.Millisecond {
					t.Errorf("a message ended after %v with %v", took, err)
				}
			}))
			time.Sleep(7 * time.Millisecond)
		}
		sendCheck(t, r.Flush(t.Context()))
	})
}

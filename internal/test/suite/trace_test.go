package suite_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/delivery"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/msgtrace"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// traceRig is a tracer, and the settings of the clients that it traces.
type traceRig struct {
	*msgtrace.Tracer
	t          *testing.T
	c          *testcluster.Cluster
	cc         rocketmq.ClientConfig
	traceTopic string // on the wire
}

func newTraceRig(t *testing.T, c *testcluster.Cluster, namespace, traceTopic string) *traceRig {
	t.Helper()
	r := &traceRig{t: t, c: c, cc: c.ClientConfig(), traceTopic: msgtrace.DefaultTopic}
	r.cc.Namespace = namespace
	if traceTopic != "" {
		r.traceTopic = strings.TrimPrefix(namespace+"%"+traceTopic, "%")
		c.CreateTopic(r.traceTopic, 1)
	}
	var err error
	r.Tracer, err = msgtrace.New(msgtrace.Config{ClientConfig: r.cc, Topic: traceTopic, FlushInterval: 100 * time.Millisecond})
	sendCheck(t, err)
	t.Cleanup(func() { sendCheck(t, r.Shutdown(context.Background())) })
	r.cc.Hooks = []rocketmq.Hooks{r.Hooks()}
	return r
}

func (r *traceRig) producer() *producer.Producer {
	return sendProducer(r.t, r.c, producer.Config{ClientConfig: r.cc, Group: "checkout"})
}

func (r *traceRig) consume(group, topic string, handler consumer.BatchHandler) {
	r.t.Helper()
	c, err := consumer.NewPush(consumer.PushConfig{
		ClientConfig: r.cc, Group: group, ConsumeFromWhere: consumer.FromFirstOffset, ConsumeMessageBatchMaxSize: 8,
	})
	sendCheck(r.t, err)
	sendCheck(r.t, c.SubscribeBatch(topic, consumer.Tags(), handler))
	sendCheck(r.t, c.Start(r.t.Context()))
	r.t.Cleanup(func() { sendCheck(r.t, c.Shutdown(context.Background())) })
}

func (r *traceRig) awaitStored(records int64) {
	r.t.Helper()
	r.c.Eventually(fmt.Sprint(records, " trace records"), func() bool { return r.Stats().Stored >= records })
}

// expect shuts the tracer down, and compares the records that a key finds and
// that have the id with patterns, in any order. "*" is any field but an empty one.
func (r *traceRig) expect(key, id string, patterns ...string) (matched [][]string) {
	r.t.Helper()
	sendCheck(r.t, r.Shutdown(r.t.Context()))
	var records [][]string
	for _, stored := range r.c.Read(r.traceTopic) {
		d, err := delivery.NewDecoder("", 0).One(&stored, "")
		sendCheck(r.t, err)
		for text := range strings.SplitSeq(string(d.Body), "\x02") {
			if fields := strings.Split(text, "\x01"); slices.Contains(d.Keys, key) && slices.Contains(fields, id) {
				records = append(records, fields)
			}
		}
	}
	for _, pattern := range patterns {
		i := slices.IndexFunc(records, func(fields []string) bool {
			return slices.EqualFunc(strings.Split(pattern, "|"), fields, func(want, got string) bool { return want == got || want == "*" && got != "" })
		})
		if i < 0 {
			r.t.Fatalf("no record is %q among %q", pattern, records)
		}
		matched, records = append(matched, records[i]), slices.Delete(records, i, i+1)
	}
	if len(records) > 0 {
		r.t.Errorf("there are more records: %q", records)
	}
	return matched
}

func TestTraceFollowsAMessageFromItsSendThroughARetry(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		r, topic, group, key := newTraceRig(t, c, "", ""), c.Topic(1, "broker-a"), c.Group(), c.Name("键")
		start := time.Now().UnixMilli()
		sent := sendOK(t, r.producer(), &rocketmq.Message{Topic: topic, Body: []byte("paid"), Tag: "已支付", Keys: []string{key, "键"}})
		r.consume(group, topic, func(_ context.Context, batch []*rocketmq.Delivery) error {
			if batch[0].ReconsumeTimes == 0 {
				time.Sleep(50 * time.Millisecond)
				return errors.New("not yet")
			}
			return nil
		})
		r.awaitStored(5)

		id, keys := sent.MsgID, key+" 键"
		patterns := []string{
			fmt.Sprintf("Pub|*|DefaultRegion|checkout|%s|%s|已支付|%s|%s|4|*|0|%s|true", topic, id, keys, c.Addr(c.Front("broker-a")), sent.OffsetMsgID),
			fmt.Sprintf("SubBefore|*|DefaultRegion|%s|*|%s|0|%s", group, id, keys),
			fmt.Sprintf("SubAfter|*|%s|*|false|%s|4|*|%s", id, keys, group),
			fmt.Sprintf("SubBefore|*|DefaultRegion|%s|*|%s|1|%s", group, id, keys),
			fmt.Sprintf("SubAfter|*|%s|*|true|%s|0|*|%s", id, keys, group),
		}
		r.expect(key, id, patterns...)
		got := r.expect(id, id, patterns...)
		if got[1][4] != got[2][1] || got[3][4] != got[4][1] || got[1][4] == got[3][4] {
			t.Errorf("the request ids do not pair the records: %q", got)
		}
		sentAt, _ := strconv.ParseInt(got[0][1], 10, 64)
		if took, _ := strconv.Atoi(got[2][3]); took < 50 || sentAt < start || sentAt > time.Now().UnixMilli() {
			t.Errorf("wrong times for a test that began at %d: %q", start, got)
		}
		if stats := r.Stats(); stats != (msgtrace.Stats{Stored: 5}) {
			t.Errorf("the counts are %+v", stats)
		}
	})
}

func TestTraceOfABatchHasEachMessagesOwnResult(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		r, topic, group := newTraceRig(t, c, "", c.Name("trace")), c.Topic(1, "broker-a"), c.Group()
		results, err := r.producer().SendBatch(t.Context(), []*rocketmq.Message{sendText(topic, "good"), sendText(topic, "slow")})
		sendCheck(t, err)
		c.Eventually("both messages", func() bool { return len(c.Read(topic)) == 2 })
		r.consume(group, topic, func(_ context.Context, batch []*rocketmq.Delivery) error {
			// A producer's first messages go in requests of their own, so either may be stored first.
			slow := slices.IndexFunc(batch, func(d *rocketmq.Delivery) bool { return string(d.Body) == "slow" })
			return consumer.BatchError{slow: consumer.DeadLetter(context.DeadlineExceeded)}
		})
		r.awaitStored(6)
		for i, outcome := range []string{"true||0", "false||1"} {
			id := results[i].MsgID
			r.expect(id, id,
				fmt.Sprintf("Pub|*|*|checkout|%s|%s|||*|4|*|0|%s|true", topic, id, results[i].OffsetMsgID),
				fmt.Sprintf("SubBefore|*|*|%s|*|%s|0|null", group, id),
				fmt.Sprintf("SubAfter|*|%s|*|%s|*|%s", id, outcome, group))
		}
	})
}

func TestTraceHasEveryVerdictOfATransaction(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		r, topic, group := newTraceRig(t, c, "", c.Name("trace")), c.Topic(1, "broker-a"), c.Group()
		var commits, rollbacks atomic.Int32 // a broker asks again until it has noted a verdict
		p := sendProducer(t, c, producer.Config{
			ClientConfig: r.cc, Group: group, TransactionTopics: []string{topic},
			CheckTransaction: func(_ context.Context, half *rocketmq.Delivery) producer.Verdict {
				if string(half.Body) == producer.Unknown.String() {
					commits.Add(1)
					return producer.Commit
				}
				rollbacks.Add(1)
				return producer.Rollback
			},
		})
		send := func(verdict producer.Verdict) string {
			msg := &rocketmq.Message{Topic: topic, Body: []byte(verdict.String()), Tag: "paid", Keys: []string{"k"}}
			result, err := p.SendInTransaction(t.Context(), msg, func(context.Context, string) producer.Verdict { return verdict })
			sendCheck(t, err)
			return result.MsgID
		}
		rolledBack, undecided := send(producer.Rollback), send(producer.Unknown)
		c.Eventually("the check", func() bool { return len(c.Read(topic)) > 0 })
		sendCheck(t, p.Shutdown(t.Context()))

		half := func(id string) string { return fmt.Sprintf("Pub|*|*|%s|%s|%s|paid|k|*|*|*|1|*|true", group, topic, id) }
		end := func(id, verdict string) string {
			return fmt.Sprintf("EndTransaction|*|DefaultRegion|%s|%s|%s|paid|k|%s|2|%[3]s|%[5]s", group, topic, id, c.Addr(c.Front("broker-a")), verdict)
		}
		expect := func(id, verdict, answer string, checks int32) {
			t.Helper()
			r.expect(id, id, append(slices.Repeat([]string{end(id, answer+"|true")}, int(checks)), half(id), end(id, verdict+"|false"))...)
		}
		expect(rolledBack, "ROLLBACK_MESSAGE", "ROLLBACK_MESSAGE", rollbacks.Load())
		expect(undecided, "UNKNOW", "COMMIT_MESSAGE", commits.Load())
	})
}

func TestTraceHasARecallAndNamesWithoutTheirNamespace(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		if c.Is4x() {
			t.Skip("RocketMQ 4 has no timers")
		}
		skipIf(t, c, noRecall)
		r, topic := newTraceRig(t, c, "shop", ""), c.Name("topic")
		c.CreateTopic("shop%"+topic, 1)
		p := r.producer()
		sent := sendOK(t, p, &rocketmq.Message{Topic: topic, Body: []byte("later"), Delay: time.Hour})
		sendCheck(t, p.Recall(t.Context(), sent.RecallHandle))
		r.expect(sent.MsgID, sent.MsgID,
			fmt.Sprintf("Pub|*|*|checkout|%s|%s|||*|5|*|3|*|true", topic, sent.MsgID),
			fmt.Sprintf("Recall|*|DefaultRegion|checkout|%s|%s|true", topic, sent.MsgID))
	})
}

func TestTraceDoesNotTraceItsOwnTopic(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		traceTopic, topic := c.Name("trace"), c.Name("topic")
		r := newTraceRig(t, c, "shop", traceTopic)
		c.CreateTopic("shop%"+topic, 1)
		var read atomic.Int64
		r.consume(c.Group(), traceTopic, func(_ context.Context, batch []*rocketmq.Delivery) error {
			read.Add(int64(len(batch)))
			return nil
		})
		p := r.producer()
		sendOK(t, p, sendText(topic, "traced"))
		sendOK(t, p, sendText(traceTopic, "not traced"))
		c.Eventually("the trace to be read", func() bool { return read.Load() >= 2 })
		sendCheck(t, r.Shutdown(t.Context()))
		if stats := r.Stats(); stats != (msgtrace.Stats{Stored: 1}) {
			t.Errorf("the counts are %+v", stats)
		}
	})
}

func TestTraceIsOffWhereTheBrokerSaysSo(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Exclusive: true}, func(t *testing.T, c *testcluster.Cluster) {
		skipIf(t, c, ownTraceSwitch)
		c.Configure("broker-a", "traceOn", "false")
		r, topic, group := newTraceRig(t, c, "", c.Name("trace")), c.Topic(1, "broker-a"), c.Group()
		p := sendProducer(t, c, producer.Config{
			ClientConfig: r.cc, Group: c.Group(), TransactionTopics: []string{topic},
			CheckTransaction: func(context.Context, *rocketmq.Delivery) producer.Verdict { return producer.Unknown },
		})
		sent, err := p.SendInTransaction(t.Context(), sendText(topic, "x"), func(context.Context, string) producer.Verdict { return producer.Commit })
		sendCheck(t, err)
		r.consume(group, topic, func(context.Context, []*rocketmq.Delivery) error { return nil })
		c.Eventually("the commit", func() bool { return c.Committed(group, topic)[sent.Queue] == 1 })
		if c.Is4x() { // it tells the sender, but does not mark the message
			r.expect(sent.MsgID, sent.MsgID, "SubBefore|*|*|*|*|*|0|null", "SubAfter|*|*|*|true||0|*|*")
		} else {
			r.expect(sent.MsgID, sent.MsgID)
		}
	})
}

func TestTraceRecordSurvivesSeparatorsInAStrangersMessage(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		r, topic, group := newTraceRig(t, c, "", c.Name("trace")), c.Topic(1, "broker-a"), c.Group()
		response := c.Call("broker-a", remote.Command{Code: remote.SendMessageV2, Body: []byte("x"), Header: remote.SendHeader{
			ProducerGroup: "stranger", Topic: topic, DefaultTopic: "TBW102", BornTimestamp: time.Now().UnixMilli(),
			Properties: "UNIQ_KEY\x01id\x02KEYS\x01a\x01b\x02",
		}})
		if response.Code != remote.Success {
			t.Fatalf("the send gave %d, %s", response.Code, response.Remark)
		}
		r.consume(group, topic, func(context.Context, []*rocketmq.Delivery) error { return nil })
		r.awaitStored(2)
		r.expect("id", "id", "SubBefore|*|*|*|*|id|0|a\uFFFDb", "SubAfter|*|id|*|true|a\uFFFDb|0|*|"+group)
	})
}

func TestSettleHooksNestAndCannotHarmAVerdict(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		cc, topic := c.ClientConfig(), c.Topic(1, "broker-a")
		var calls []string
		observer := func(name string) rocketmq.Hooks {
			return rocketmq.Hooks{Settle: func(_ context.Context, info rocketmq.SettleInfo) func(error) {
				if info.Checked { // a broker may ask at any time, even just after the verdict
					return nil
				}
				calls = append(calls, fmt.Sprintln(name, info.Action, info.Message.Keys, len(info.Message.Body)))
				info.Message.Keys[0] = "changed"
				return func(err error) { calls = append(calls, fmt.Sprintln(name, err)) }
			}}
		}
		broken := rocketmq.Hooks{Settle: func(context.Context, rocketmq.SettleInfo) func(error) { panic("broken") }}
		cc.Hooks = []rocketmq.Hooks{observer("outer"), broken, observer("inner")}
		p := sendProducer(t, c, producer.Config{
			ClientConfig: cc, Group: c.Group(), TransactionTopics: []string{topic},
			CheckTransaction: func(context.Context, *rocketmq.Delivery) producer.Verdict { return producer.Unknown },
		})
		msg := &rocketmq.Message{Topic: topic, Body: []byte("x"), Keys: []string{"k"}}
		result, err := p.SendInTransaction(t.Context(), msg, func(context.Context, string) producer.Verdict { return producer.Commit })
		sendCheck(t, err)
		sendCheck(t, p.Shutdown(t.Context()))
		want := []string{"outer commit [k] 0\n", "inner commit [k] 0\n", "inner <nil>\n", "outer <nil>\n"}
		if result.Settled == verdictsAwaitACheck.holds(c) || msg.Keys[0] != "k" || !slices.Equal(calls, want) {
			t.Errorf("got %+v, keys %q and calls %q", result, msg.Keys, calls)
		}
	})
}

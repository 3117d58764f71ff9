package otel_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

var root trace.SpanContext

func TestASendIsAProducerSpanAndIsCounted(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		ctx, caller := r.tracer.Start(t.Context(), "checkout")
		var clientID string
		r.cc.Hooks = append(r.cc.Hooks, rocketmq.Hooks{Send: func(_ context.Context, info rocketmq.SendInfo) func(rocketmq.SendResult, error) {
			clientID = info.ClientID
			return nil
		}})
		msg := &rocketmq.Message{Topic: r.topic, Body: []byte("paid"), Tag: "t", Keys: []string{"k"}, ShardingKey: "customer-7"}
		result, err := r.newProducer(producer.Config{ClientConfig: r.cc}).Send(ctx, msg)
		r.must(err)
		host, port, _ := net.SplitHostPort(r.Addr("broker-a"))
		r.expect(r.await("send", 1)[0], trace.SpanKindProducer, caller.SpanContext(), nil,
			"messaging.operation.name=send", "messaging.operation.type=send", "messaging.client.id="+clientID,
			"messaging.message.id="+result.MsgID, "messaging.message.body.size=4", "messaging.destination.partition.id=broker-a/0",
			"rocketmq.message.tag=t", `rocketmq.message.keys=["k"]`, "rocketmq.message.type=fifo", "rocketmq.message.group=customer-7",
			"rocketmq.message.queue_offset=0", "rocketmq.send.attempts=1", "server.address="+host, "server.port="+port, "error.type=")
		if msg.Properties != nil {
			t.Errorf("the caller's message got %v", msg.Properties)
		}

		r.must(r.producer.SendOneway(ctx, r.message()))
		r.must(r.producer.SendAsync(ctx, &rocketmq.Message{Topic: r.topic, Body: []byte("x"), DelayLevel: 2}, nil))
		spans := r.await("send", 3)
		r.expect(spans[1], trace.SpanKindProducer, caller.SpanContext(), nil, "rocketmq.message.type=normal", "rocketmq.message.queue_offset=")
		r.expect(spans[2], trace.SpanKindProducer, caller.SpanContext(), nil, "rocketmq.message.type=delay", "rocketmq.message.delay_time_level=2")
		labels := []string{"messaging.operation.name=send", "messaging.destination.name=" + r.topic, "server.port=" + port, "error.type=", "messaging.message.id="}
		r.expectCount("messaging.client.sent.messages", 3, labels...)
		r.expectCount("messaging.client.operation.duration", 3, labels...)
		r.expectCount("rocketmq.client.send.retries", 0)
	})
}

func TestSendRetriesAndFailuresAreShown(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		var refusals atomic.Int64
		r.Tap(&r.cc, func(_ string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
			if request.Code == remote.SendMessageV2 && refusals.Add(1) <= 4 {
				return remote.Command{Code: remote.SystemError, Remark: "store failed"}, nil
			}
			return next(request)
		})
		p := r.newProducer(producer.Config{ClientConfig: r.cc})
		for _, msg := range []*rocketmq.Message{r.message(), r.message(), {Topic: r.topic, Body: []byte("x"), Tag: "\xff", Keys: []string{"\xff"}}} {
			_, _ = p.Send(t.Context(), msg)
		}
		spans := r.await("send", 3)
		r.expect(spans[0], trace.SpanKindProducer, root, nil, "error.type=1", "rocketmq.send.attempts=3", "rocketmq.send.outcome=not stored")
		r.expect(spans[1], trace.SpanKindProducer, root, nil, "error.type=", "rocketmq.send.attempts=2")
		r.expect(spans[2], trace.SpanKindProducer, root, nil, "error.type=invalid", "rocketmq.message.tag=\uFFFD", "rocketmq.send.attempts=")
		if status := spans[0].Status(); status.Code != codes.Error || !strings.Contains(status.Description, "store failed") || spans[1].Status().Code != codes.Unset {
			t.Errorf("the statuses are %v and %v", status, spans[1].Status())
		}
		for _, attr := range spans[2].Attributes() {
			if text := fmt.Sprint(attr.Value.AsInterface()); !utf8.ValidString(text) {
				t.Errorf("%s is %q, which no exporter takes", attr.Key, text)
			}
		}
		r.expectCount("messaging.client.sent.messages", 1, "error.type=1")
		r.expectCount("rocketmq.client.send.retries", 3)
	})
}

func TestAMessageWithNoRoomForTheContextIsSentWithout(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		msg := r.message()
		msg.Properties = map[string]string{"p": strings.Repeat("v", rocketmq.MaxPropertiesSize-10)}
		r.send(t.Context(), msg)
		r.send(t.Context(), r.message())
		stored := r.Read("shop%" + r.topic)
		if full, small := stored[0].Properties.Get("traceparent"), stored[1].Properties.Get("traceparent"); full != "" || small == "" {
			t.Errorf("the contexts are %q and %q", full, small)
		}
	})
}

func TestAMessageThatCarriesAContextIsLinkedToIt(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.send(t.Context(), r.message())
		first := r.await("send", 1)
		msg := r.message()
		msg.Properties = map[string]string{"traceparent": r.Read("shop%" + r.topic)[0].Properties.Get("traceparent"), "tracestate": "old=1"}
		r.send(t.Context(), msg)
		ctx, caller := r.tracer.Start(t.Context(), "forward")
		r.send(ctx, msg)

		spans := r.await("send", 3)
		r.expect(spans[1], trace.SpanKindProducer, first[0].SpanContext(), first)
		r.expect(spans[2], trace.SpanKindProducer, caller.SpanContext(), first)
		last := r.Read("shop%" + r.topic)[2].Properties
		if !strings.Contains(last.Get("traceparent"), spans[2].SpanContext().SpanID().String()) || last.Get("tracestate") != "" {
			t.Errorf("the forwarded message has %q", last)
		}
	})
}

func TestVerdictsAreSettleSpansInTheSendersTrace(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		p := r.newProducer(producer.Config{
			ClientConfig: r.cc, Group: r.group, TransactionTopics: []string{r.topic},
			CheckTransaction: func(context.Context, *rocketmq.Delivery) producer.Verdict { return producer.Commit },
		})
		ctx, caller := r.tracer.Start(t.Context(), "checkout")
		result, err := p.SendInTransaction(ctx, r.message(), func(context.Context, string) producer.Verdict { return producer.Unknown })
		r.must(err)
		send, id := r.await("send", 1), "messaging.message.id="+result.MsgID
		r.expect(send[0], trace.SpanKindProducer, caller.SpanContext(), nil, "rocketmq.message.type=transaction")
		r.expect(r.await("defer", 1)[0], trace.SpanKindClient, caller.SpanContext(), nil, id, "rocketmq.transaction.checked=false")
		r.expect(r.await("commit", 1)[0], trace.SpanKindClient, send[0].SpanContext(), send, id, "rocketmq.transaction.checked=true", "messaging.operation.type=settle")
		r.expectCount("messaging.client.operation.duration", 1, "messaging.operation.name=commit")
	})
}

func TestARecallIsASettleSpan(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		if r.Is4x() {
			t.Skip("RocketMQ 4 has no timers")
		}
		msg := r.message()
		msg.DeliverAt = time.Now().Add(time.Hour)
		result := r.send(t.Context(), msg)
		r.must(r.producer.Recall(t.Context(), result.RecallHandle))
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		_ = r.producer.Recall(ended, result.RecallHandle)
		r.expect(r.await("send", 1)[0], trace.SpanKindProducer, root, nil, fmt.Sprint("rocketmq.message.delivery_timestamp=", msg.DeliverAt.UnixMilli()))
		recalls := r.await("recall", 2)
		r.expect(recalls[0], trace.SpanKindClient, root, nil, "messaging.message.id="+result.MsgID, "error.type=")
		r.expect(recalls[1], trace.SpanKindClient, root, nil, "error.type=canceled")
	})
}

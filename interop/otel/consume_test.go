package otel_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func TestEachAttemptOfAHandlerContinuesTheSendersTrace(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		tenant, err := baggage.Parse("tenant=acme")
		r.must(err)
		result := r.send(baggage.ContextWithBaggage(t.Context(), tenant), r.message())
		inHandler := make(chan trace.SpanContext, 10)
		r.push(consumer.PushConfig{MaxReconsumeTimes: 1}, func(ctx context.Context, batch []*rocketmq.Delivery) error {
			inHandler <- trace.SpanContextFromContext(ctx)
			if _, bounded := ctx.Deadline(); !bounded || baggage.FromContext(ctx).Member("tenant").Value() != "acme" {
				t.Errorf("the handler's context is %v", ctx)
			}
			if time.Sleep(20 * time.Millisecond); batch[0].ReconsumeTimes > 0 {
				panic("broken")
			}
			return errors.New("not yet")
		})

		send := r.await("send", 1)
		for i, span := range r.await("process", 2) {
			r.expect(span, trace.SpanKindConsumer, send[0].SpanContext(), send,
				"messaging.operation.type=process", "messaging.consumer.group.name="+r.group, "messaging.message.id="+result.MsgID,
				"rocketmq.consumption_model=clustering", fmt.Sprint("rocketmq.message.reconsume_times=", i), "error.type=_OTHER", "messaging.batch.message_count=")
			if !span.SpanContext().Equal(<-inHandler) || span.Status().Code != codes.Error {
				t.Errorf("attempt %d has status %v, or its handler had another span", i, span.Status())
			}
		}
		group := "messaging.consumer.group.name=" + r.group
		r.expectCount("messaging.client.consumed.messages", 2, group, "error.type=_OTHER")
		r.expectCount("rocketmq.client.redelivered.messages", 1, group)
		r.expectCount("rocketmq.client.events", 1, "rocketmq.event.group="+r.group, "rocketmq.event.kind="+string(rocketmq.EventDeadLettered))
		if took := r.expectCount("messaging.process.duration", 2, group); took < 39*time.Millisecond {
			t.Errorf("the handlers took %v", took)
		}
	})
}

func TestABatchHasATraceOfItsOwnWithALinkToEachSend(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		results, err := r.producer.SendBatch(t.Context(), []*rocketmq.Message{r.message(), r.message(), r.message()})
		r.must(err)
		r.awaitStored(3)
		r.push(consumer.PushConfig{ConsumeMessageBatchMaxSize: 8}, func(context.Context, []*rocketmq.Delivery) error {
			return consumer.BatchError{1: consumer.DeadLetter(context.DeadlineExceeded)}
		})
		span := r.await("process", 1)[0]
		r.expect(span, trace.SpanKindConsumer, root, r.await("send", 3), "messaging.batch.message_count=3", "messaging.message.id=", "error.type=timeout")
		for i, link := range span.Links() {
			if !has(link.Attributes, "messaging.message.id="+results[i].MsgID) {
				t.Errorf("link %d has %v", i, link.Attributes)
			}
		}
		r.expectCount("messaging.client.consumed.messages", 2, "error.type=")
		r.expectCount("messaging.client.consumed.messages", 1, "error.type=timeout")
	})
}

func TestAMessageWithoutAContextStartsATrace(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		plain, msg := r.cc, r.message()
		plain.Hooks, msg.Properties = nil, map[string]string{"traceparent": "nonsense"}
		_, err := r.newProducer(producer.Config{ClientConfig: plain}).Send(t.Context(), msg)
		r.must(err)
		config := consumer.PushConfig{MessageModel: consumer.Broadcasting, OffsetFile: t.TempDir() + "/offsets"}
		r.push(config, func(context.Context, []*rocketmq.Delivery) error { return nil })
		r.expect(r.await("process", 1)[0], trace.SpanKindConsumer, root, nil, "rocketmq.consumption_model=broadcasting", "error.type=")
	})
}

func TestAPollIsAReceiveSpanOfItsCaller(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		c, err := consumer.NewPull(consumer.PullConfig{ClientConfig: r.cc, Group: r.group, ConsumeFromWhere: consumer.FromFirstOffset})
		r.must(err)
		r.must(c.Subscribe(r.topic, consumer.Tags()))
		r.must(c.Start(t.Context()))
		r.stopLater(c)
		time.AfterFunc(time.Second, func() { _ = r.producer.SendAsync(t.Context(), r.message(), nil) })

		ctx, caller := r.tracer.Start(t.Context(), "import")
		polled, err := c.Poll(ctx)
		r.must(err)
		_, err = c.Pull(ctx, consumer.PullRequest{Queue: polled[0].Queue})
		r.must(err)
		spans := r.await("receive", 2)
		for _, span := range spans {
			r.expect(span, trace.SpanKindClient, caller.SpanContext(), r.await("send", 1), "messaging.operation.type=receive", "messaging.message.id="+polled[0].ID)
		}
		took := r.expectCount("messaging.client.operation.duration", 2, "messaging.operation.name=receive")
		if waited := spans[0].EndTime().Sub(spans[0].StartTime()); min(waited, took) < 500*time.Millisecond {
			t.Errorf("the span lasts %v and the metric has %v, which leaves out the wait", waited, took)
		}
		r.expectCount("messaging.client.consumed.messages", 2, "messaging.operation.name=receive")
		r.expectCount("messaging.process.duration", 0)
	})
}

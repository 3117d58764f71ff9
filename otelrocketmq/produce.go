package otelrocketmq

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/rocketmqgo/rocketmq-go"
)

func (in *instruments) send(ctx context.Context, info rocketmq.SendInfo) func(rocketmq.SendResult, error) {
	start, msg := time.Now(), info.Message
	op := operation{name: "send", kind: "send", namespace: info.Namespace, topic: msg.Topic}
	own := append(make(attributes, 0, maxOwnAttributes), messageType(info)).text(clientIDKey, info.ClientID).message(msg).schedule(msg, start)
	ctx, span, forwarded := in.startSpan(ctx, msg, in.described.of(op), trace.SpanKindProducer, own)
	if forwarded { // remove the old context, or a field that the new one lacks, such as tracestate, would stay
		for _, field := range in.propagator.Fields() {
			delete(msg.Properties, field)
		}
	}
	in.propagator.Inject(ctx, carrier{msg})

	return func(result rocketmq.SendResult, err error) {
		if span.IsRecording() {
			span.SetAttributes(outcome(result, err)...)
		}
		end(span, err)
		ended := op.endedWith(err)
		ended.server = result.Addr
		labels := in.described.of(ended)
		in.operationDuration.Record(ctx, time.Since(start).Seconds(), labels.record...)
		in.sent.Add(ctx, 1, labels.add...)
		if result.Attempts > 1 {
			in.retries.Add(ctx, int64(result.Attempts-1), labels.add...)
		}
	}
}

func (in *instruments) settle(ctx context.Context, info rocketmq.SettleInfo) func(error) {
	start, msg, name := time.Now(), info.Message, string(info.Action)
	if info.Action == rocketmq.SettleUnknown {
		name = "defer"
	}
	op := operation{name: name, kind: "settle", namespace: info.Namespace, topic: msg.Topic, server: info.Addr}
	own := make(attributes, 0, maxOwnAttributes).text(clientIDKey, info.ClientID).message(msg)
	if info.Action != rocketmq.SettleRecall {
		own = append(own, checkedKey.Bool(info.Checked))
	}
	ctx, span, _ := in.startSpan(ctx, msg, in.described.of(op), trace.SpanKindClient, own)
	return func(err error) {
		end(span, err)
		in.operationDuration.Record(ctx, time.Since(start).Seconds(), in.described.of(op.endedWith(err)).record...)
	}
}

// startSpan starts a child of ctx's span. A forwarded or checked message already carries a span:
// the new one links to that, and becomes its child if ctx has none.
func (in *instruments) startSpan(ctx context.Context, msg *rocketmq.Message, op *description, kind trace.SpanKind, own attributes) (_ context.Context, _ trace.Span, linked bool) {
	options := []trace.SpanStartOption{trace.WithSpanKind(kind), trace.WithAttributes(op.with(own)...)}
	carried, origin := in.extract(ctx, msg)
	if origin.IsValid() {
		options = append(options, trace.WithLinks(trace.Link{SpanContext: origin}))
		if !trace.SpanContextFromContext(ctx).IsValid() {
			ctx = carried
		}
	}
	ctx, span := in.tracer.Start(ctx, op.spanName, options...)
	return ctx, span, origin.IsValid()
}

func messageType(info rocketmq.SendInfo) attribute.KeyValue {
	switch msg := info.Message; {
	case info.Transactional:
		return messageTypeKey.String("transaction")
	case msg.DelayLevel != 0 || msg.Delay != 0 || !msg.DeliverAt.IsZero():
		return messageTypeKey.String("delay")
	case msg.ShardingKey != "":
		return messageTypeKey.String("fifo")
	default:
		return messageTypeKey.String("normal")
	}
}

func (a attributes) schedule(msg *rocketmq.Message, now time.Time) attributes {
	switch {
	case msg.DelayLevel != 0:
		return append(a, delayLevelKey.Int(msg.DelayLevel))
	case msg.Delay != 0:
		return append(a, deliveryTimeKey.Int64(now.Add(msg.Delay).UnixMilli()))
	case !msg.DeliverAt.IsZero():
		return append(a, deliveryTimeKey.Int64(msg.DeliverAt.UnixMilli()))
	default:
		return a
	}
}

func outcome(result rocketmq.SendResult, err error) attributes {
	attrs := make(attributes, 0, 6).server(result.Addr)
	if result.Attempts > 0 {
		attrs = append(attrs, attemptsKey.Int(result.Attempts))
	}
	if result.Queue.Broker != "" {
		attrs = attrs.partition(result.Queue)
	}
	if result.Status != 0 {
		attrs = append(attrs, offsetKey.Int64(result.QueueOffset))
	}
	if failure, ok := errors.AsType[*rocketmq.SendError](err); ok {
		attrs = attrs.text(outcomeKey, failure.Outcome.String())
	}
	return attrs
}

package otelrocketmq

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/rocketmqgo/rocketmq-go"
)

// consume makes one span for a handler call or a poll, with a link to the send of each message.
// A handler of one message continues that message's trace, a batch handler starts a new one,
// and a poll belongs to its caller's.
func (in *instruments) consume(ctx context.Context, info rocketmq.ConsumeInfo) (context.Context, func(error)) {
	name, kind, duration := "process", trace.SpanKindConsumer, in.processDuration
	if info.Pulled {
		name, kind, duration = "receive", trace.SpanKindClient, in.operationDuration
	}
	about := func(topic string, err error) *description {
		return in.described.of(operation{name: name, kind: name, namespace: info.Namespace, topic: topic, group: info.Group}.endedWith(err))
	}
	start, single := time.Now().Add(-info.Waited), len(info.Deliveries) == 1
	own := append(make(attributes, 0, maxOwnAttributes), model(info)).text(clientIDKey, info.ClientID)

	parent, topics, links := ctx, make([]string, len(info.Deliveries)), make([]trace.Link, 0, len(info.Deliveries))
	for i, d := range info.Deliveries {
		topics[i] = d.Topic // the handler may change d
		carried, origin := in.extract(ctx, &d.Message)
		link := trace.Link{SpanContext: origin}
		if single {
			own = own.delivery(d)
		} else if origin.IsValid() {
			link.Attributes = slices.Clone(make(attributes, 0, maxOwnAttributes).text(destinationKey, d.Topic).delivery(d))
		}
		if origin.IsValid() {
			links = append(links, link)
		}
		if single && !info.Pulled {
			parent = carried
		}
		if d.ReconsumeTimes > 0 {
			in.redelivered.Add(ctx, 1, about(d.Topic, nil).add...)
		}
	}

	topic := shared(topics)
	op := about(topic, nil)
	if !single {
		own = append(own, batchCountKey.Int(len(topics)))
	}
	options := []trace.SpanStartOption{trace.WithSpanKind(kind), trace.WithTimestamp(start), trace.WithLinks(links...), trace.WithAttributes(op.with(own)...)}
	if !single && !info.Pulled {
		options = append(options, trace.WithNewRoot())
	}
	spanCtx, span := in.tracer.Start(parent, op.spanName, options...)
	return spanCtx, func(err error) {
		end(span, err)
		if err == nil && topic != "" {
			duration.Record(spanCtx, time.Since(start).Seconds(), op.record...)
			in.consumed.Add(spanCtx, int64(len(topics)), op.add...)
			return
		}
		duration.Record(spanCtx, time.Since(start).Seconds(), about(topic, err).record...)
		for i, topic := range topics {
			in.consumed.Add(spanCtx, 1, about(topic, info.ErrorAt(err, i)).add...)
		}
	}
}

func (a attributes) delivery(d *rocketmq.Delivery) attributes {
	return append(a.message(&d.Message).partition(d.Queue), offsetKey.Int64(d.QueueOffset), reconsumeTimesKey.Int(d.ReconsumeTimes))
}

func model(info rocketmq.ConsumeInfo) attribute.KeyValue {
	if info.Broadcasting {
		return modelKey.String("broadcasting")
	}
	return modelKey.String("clustering")
}

// shared returns the topic that all have, or "".
func shared(topics []string) string {
	if len(topics) == 0 || slices.ContainsFunc(topics, func(topic string) bool { return topic != topics[0] }) {
		return ""
	}
	return topics[0]
}

package otelrocketmq

import (
	"context"
	"strings"
	"unicode/utf8"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/rocketmqgo/rocketmq-go"
)

// extract returns ctx with the baggage and the span that msg carries, in place of ctx's own span.
// The second result is msg's span, which is invalid if it has none.
func (in *instruments) extract(ctx context.Context, msg *rocketmq.Message) (context.Context, trace.SpanContext) {
	if trace.SpanContextFromContext(ctx).IsValid() {
		ctx = trace.ContextWithSpanContext(ctx, trace.SpanContext{})
	}
	ctx = in.propagator.Extract(ctx, propagation.MapCarrier(msg.Properties))
	return ctx, trace.SpanContextFromContext(ctx)
}

// carrier writes to a message's properties, but nothing for which a producer would refuse the message.
type carrier struct{ msg *rocketmq.Message }

func (c carrier) Get(key string) string { return c.msg.Properties[key] }

func (c carrier) Keys() []string { return propagation.MapCarrier(c.msg.Properties).Keys() }

func (c carrier) Set(key, value string) {
	if value == "" || !utf8.ValidString(value) || strings.ContainsAny(value, "\x01\x02") {
		return
	}
	properties := c.msg.Properties
	previous := properties[key]
	if properties[key] = value; c.msg.PropertiesSize() <= rocketmq.MaxPropertiesSize {
		return
	}
	if properties[key] = previous; previous == "" {
		delete(properties, key)
	}
}

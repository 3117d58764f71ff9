// Package otelrocketmq records OpenTelemetry spans and metrics for producers
// and consumers. Call [Hooks] once, and add the result to the
// ClientConfig.Hooks of every client in the process.
//
// The trace context travels in each message's properties, so a handler's span
// continues the sender's trace. That needs a propagator: set OpenTelemetry's
// global one, or [Config.Propagator].
//
// Names follow the semantic conventions for messaging. docs/telemetry.md lists
// the spans and metrics, and says which to alert on.
package otelrocketmq

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/otelrocketmq/internal/schema"
)

const scope = "github.com/rocketmqgo/rocketmq-go/otelrocketmq"

// Config says where telemetry goes. A nil field means the global one of package otel.
type Config struct {
	TracerProvider trace.TracerProvider `env:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`
	MeterProvider  metric.MeterProvider `env:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`

	// Propagator writes and reads the context in message properties. The global
	// one does nothing until otel.SetTextMapPropagator is called.
	Propagator propagation.TextMapPropagator `env:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`
}

type instruments struct {
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator
	described  descriptions

	operationDuration, processDuration           metric.Float64Histogram
	sent, consumed, retries, redelivered, events metric.Int64Counter
}

// Hooks returns the hooks that record spans and metrics. It fails only if the MeterProvider refuses an instrument.
func Hooks(config Config) (rocketmq.Hooks, error) {
	if config.TracerProvider == nil {
		config.TracerProvider = otel.GetTracerProvider()
	}
	if config.MeterProvider == nil {
		config.MeterProvider = otel.GetMeterProvider()
	}
	if config.Propagator == nil {
		config.Propagator = otel.GetTextMapPropagator()
	}

	var errs []error
	meter := config.MeterProvider.Meter(scope, metric.WithSchemaURL(schema.URL))
	counter := func(name, unit, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = append(errs, err)
		return c
	}
	seconds := func(name, description string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description),
			metric.WithExplicitBucketBoundaries(0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10))
		errs = append(errs, err)
		return h
	}
	in := &instruments{
		tracer:     config.TracerProvider.Tracer(scope, trace.WithSchemaURL(schema.URL)),
		propagator: config.Propagator,

		operationDuration: seconds("messaging.client.operation.duration", "Time taken by a send, a receive, a verdict or a recall."),
		processDuration:   seconds("messaging.process.duration", "Time taken by a handler call."),
		sent:              counter("messaging.client.sent.messages", "{message}", "Messages whose send has ended, well or not."),
		consumed:          counter("messaging.client.consumed.messages", "{message}", "Deliveries to the application."),
		retries:           counter("rocketmq.client.send.retries", "{attempt}", "Attempts to send a message after its first."),
		redelivered:       counter("rocketmq.client.redelivered.messages", "{message}", "Deliveries of a message that had failed before."),
		events:            counter("rocketmq.client.events", "{event}", "Background events, such as a dead-lettered message."),
	}
	gauges, err := newGauges(meter)
	if err := errors.Join(append(errs, err)...); err != nil {
		return rocketmq.Hooks{}, err
	}
	return rocketmq.Hooks{Send: in.send, Consume: in.consume, Settle: in.settle, Observe: gauges.observe, Event: in.event}, nil
}

func (in *instruments) event(event rocketmq.Event) {
	attrs := attributes{schema.System()}.
		text(eventKey, string(event.Kind)).text(eventGroupKey, event.Group).text(destinationKey, event.Queue.Topic)
	in.events.Add(context.Background(), 1, metric.WithAttributes(attrs...))
}

// Package oteloutbox reports the unsent messages of an outbox as OpenTelemetry
// gauges. Call [Observe] after you open the outbox, and call the function that it
// returns before you close the database.
//
// It is separate from package otelrocketmq so that a service without an outbox
// does not link database/sql.
package oteloutbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/otelrocketmq/internal/schema"
	"github.com/rocketmqgo/rocketmq-go/producer/outbox"
)

const scope = "github.com/rocketmqgo/rocketmq-go/otelrocketmq/oteloutbox"

// queryTimeout keeps a database that hangs from using up the time of a whole scrape.
const queryTimeout = 2 * time.Second

// Config says where the gauges go. The zero value of a field means its default.
type Config struct {
	// MeterProvider defaults to the global one of package otel.
	MeterProvider metric.MeterProvider `env:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`

	// Name is the attribute rocketmq.outbox.name. Default: the name of the outbox's table.
	Name string
}

// Observe reports box's backlog at each collection, until stop is called. Call that before closing the database.
//
// A collection makes one query, [outbox.Outbox.Backlog]. If that fails, the gauges
// have no value, the error goes to otel.Handle, and other metrics are collected as usual.
func Observe(box *outbox.Outbox, config Config) (stop func() error, err error) {
	if box == nil {
		return nil, &rocketmq.InvalidError{Field: "Outbox", Reason: "it is nil"}
	}
	if config.MeterProvider == nil {
		config.MeterProvider = otel.GetMeterProvider()
	}
	meter := config.MeterProvider.Meter(scope, metric.WithSchemaURL(schema.URL))
	pending, pendingErr := meter.Int64ObservableGauge("rocketmq.outbox.pending.messages", metric.WithUnit("{message}"),
		metric.WithDescription("Messages that are not sent yet, the failed ones included."))
	parked, parkedErr := meter.Int64ObservableGauge("rocketmq.outbox.parked.messages", metric.WithUnit("{message}"),
		metric.WithDescription("Failed messages that wait for an operator."))
	age, ageErr := meter.Float64ObservableGauge("rocketmq.outbox.oldest_message.age", metric.WithUnit("s"),
		metric.WithDescription("Age of the oldest message that is not sent yet."))
	if err := errors.Join(pendingErr, parkedErr, ageErr); err != nil {
		return nil, err
	}

	name := strings.ToValidUTF8(cmp.Or(strings.TrimSpace(config.Name), box.Table()), "\uFFFD")
	labels := metric.WithAttributes(schema.System(), attribute.String("rocketmq.outbox.name", name))
	registration, err := meter.RegisterCallback(func(ctx context.Context, observer metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, queryTimeout)
		defer cancel()
		backlog, err := box.Backlog(ctx)
		if err != nil {
			otel.Handle(fmt.Errorf("oteloutbox: the backlog of %q: %w", name, err)) // returned, it would fail the whole export
			return nil
		}
		observer.ObserveInt64(pending, backlog.Messages, labels)
		observer.ObserveInt64(parked, backlog.Parked, labels)
		observer.ObserveFloat64(age, backlog.OldestAge.Seconds(), labels)
		return nil
	}, pending, parked, age)
	if err != nil {
		return nil, err
	}
	return registration.Unregister, nil
}

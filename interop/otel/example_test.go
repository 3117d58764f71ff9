package otel_test

import (
	"context"
	"fmt"
	"log"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/otelrocketmq"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// With the zero Config, spans go to the SDK that the program has installed.
func Example() {
	exporter := tracetest.NewInMemoryExporter()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter)))
	otel.SetTextMapPropagator(propagation.TraceContext{})

	cluster, err := broker.Start(broker.Config{})
	check(err)
	defer cluster.Close()
	cc := cluster.ClientConfig()
	hooks, err := otelrocketmq.Hooks(otelrocketmq.Config{})
	check(err)
	cc.Hooks = append(cc.Hooks, hooks)

	ctx := context.Background()
	p, err := producer.New(producer.Config{ClientConfig: cc})
	check(err)
	defer p.Shutdown(ctx)
	_, err = p.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("paid")})
	check(err)

	c, err := consumer.NewPull(consumer.PullConfig{ClientConfig: cc, Group: "billing", ConsumeFromWhere: consumer.FromFirstOffset})
	check(err)
	check(c.Subscribe("orders", consumer.Tags()))
	check(c.Start(ctx))
	defer c.Shutdown(ctx)
	deliveries, err := c.Poll(ctx)
	check(err)
	for _, d := range deliveries {
		ctx := otel.GetTextMapPropagator().Extract(ctx, propagation.MapCarrier(d.Properties))
		_, span := otel.Tracer("billing").Start(ctx, "bill")
		span.End()
	}

	spans := exporter.GetSpans()
	for _, span := range spans {
		fmt.Printf("%s (%v), in the sender's trace: %t\n", span.Name, span.SpanKind, span.SpanContext.TraceID() == spans[0].SpanContext.TraceID())
	}
	// Output:
	// send orders (producer), in the sender's trace: true
	// receive orders (client), in the sender's trace: false
	// bill (internal), in the sender's trace: true
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

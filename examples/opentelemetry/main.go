// Opentelemetry carries a trace and its baggage from a web request, through a message, to the handler.
// Install an OpenTelemetry SDK as well, and the same hooks export spans and metrics.
//
// Output:
//
//	handling paid in trace 4bf92f3577b34da6a3ce929d0e0e4736 for tenant acme
package main

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
	"github.com/rocketmqgo/rocketmq-go/otelrocketmq"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func main() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	cc, stop := demo.Start("orders")
	defer stop()

	otel.SetTextMapPropagator(propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{}))
	hooks, err := otelrocketmq.Hooks(otelrocketmq.Config{})
	demo.Check(err)
	cc.Hooks = append(cc.Hooks, hooks)

	// An instrumented web server makes such a context from the headers of a request.
	request := otel.GetTextMapPropagator().Extract(ctx, propagation.MapCarrier{
		"traceparent": "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01",
		"baggage":     "tenant=acme",
	})
	p, err := producer.New(producer.Config{ClientConfig: cc})
	demo.Check(err)
	_, err = p.Send(request, &rocketmq.Message{Topic: "orders", Body: []byte("paid")})
	demo.Check(err)
	demo.Check(p.Shutdown(ctx))

	c, err := consumer.NewPush(consumer.PushConfig{ClientConfig: cc, Group: "billing", ConsumeFromWhere: consumer.FromFirstOffset})
	demo.Check(err)
	demo.Check(c.Subscribe("orders", consumer.Tags(), func(ctx context.Context, d *rocketmq.Delivery) error {
		id, tenant := trace.SpanContextFromContext(ctx).TraceID(), baggage.FromContext(ctx).Member("tenant").Value()
		fmt.Printf("handling %s in trace %s for tenant %s\n", d.Body, id, tenant)
		cancel()
		return nil
	}))
	demo.Check(c.Run(ctx))
}

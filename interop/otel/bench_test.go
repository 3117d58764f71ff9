package otel_test

import (
	"testing"

	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/otelrocketmq"
)

// BenchmarkHooks times the hooks and the SDK for one call, without a client or an exporter.
func BenchmarkHooks(b *testing.B) {
	for name, sampler := range map[string]sdktrace.Sampler{"sampled": sdktrace.AlwaysSample(), "unsampled": sdktrace.NeverSample()} {
		hooks, err := otelrocketmq.Hooks(otelrocketmq.Config{
			TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSampler(sampler)),
			MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader())),
			Propagator:     propagation.TraceContext{},
		})
		if err != nil {
			b.Fatal(err)
		}
		msg := rocketmq.Message{Topic: "orders", ID: "0A0B", Tag: "paid", Keys: []string{"order-1"}, Body: []byte("paid"), Properties: map[string]string{}}
		queue := rocketmq.Queue{Topic: "orders", Broker: "broker-a"}
		send := func(b *testing.B) {
			clear(msg.Properties)
			done := hooks.Send(b.Context(), rocketmq.SendInfo{ClientID: "client", Message: &msg})
			done(rocketmq.SendResult{Status: rocketmq.SendOK, Queue: queue, Addr: "127.0.0.1:10911", Attempts: 1}, nil)
		}
		consume := func(count int) func(*testing.B) {
			info := rocketmq.ConsumeInfo{Group: "billing", ClientID: "client"}
			for range count {
				info.Deliveries = append(info.Deliveries, &rocketmq.Delivery{Message: msg, Queue: queue})
			}
			return func(b *testing.B) {
				_, done := hooks.Consume(b.Context(), info)
				done(nil)
			}
		}
		send(b) // so that the deliveries carry a trace
		for operation, call := range map[string]func(*testing.B){"send": send, "process": consume(1), "process-32": consume(32)} {
			b.Run(name+"/"+operation, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					call(b)
				}
			})
		}
	}
}

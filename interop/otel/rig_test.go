package otel_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/otelrocketmq"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

// rig is a topic of one queue in the namespace "shop", an instrumented producer, and what the SDK recorded.
type rig struct {
	*testcluster.Cluster
	t            *testing.T
	cc           rocketmq.ClientConfig
	topic, group string
	producer     *producer.Producer

	tracer  trace.Tracer
	spans   *tracetest.SpanRecorder
	meters  *sdkmetric.MeterProvider
	metrics *sdkmetric.ManualReader
}

func run(t *testing.T, test func(t *testing.T, r *rig)) {
	testcluster.Run(t, testcluster.Spec{}, func(t *testing.T, c *testcluster.Cluster) {
		r := &rig{
			Cluster: c, t: t, cc: c.ClientConfig(), topic: c.Name("topic"), group: c.Group(),
			spans: tracetest.NewSpanRecorder(), metrics: sdkmetric.NewManualReader(),
		}
		c.CreateTopic("shop%"+r.topic, 1, "broker-a")
		r.meters = sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.metrics))
		tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans))
		hooks, err := otelrocketmq.Hooks(otelrocketmq.Config{
			TracerProvider: tracers,
			MeterProvider:  r.meters,
			Propagator:     propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{}),
		})
		r.must(err)
		r.tracer, r.cc.Namespace, r.cc.Hooks = tracers.Tracer("test"), "shop", []rocketmq.Hooks{hooks}
		r.producer = r.newProducer(producer.Config{ClientConfig: r.cc})
		test(t, r)
	})
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) stopLater(client interface{ Shutdown(context.Context) error }) {
	r.t.Cleanup(func() { r.must(client.Shutdown(context.Background())) })
}

func (r *rig) newProducer(config producer.Config) *producer.Producer {
	r.t.Helper()
	p, err := producer.New(config)
	r.must(err)
	r.stopLater(p)
	return p
}

func (r *rig) message() *rocketmq.Message {
	return &rocketmq.Message{Topic: r.topic, Body: []byte("paid")}
}

func (r *rig) send(ctx context.Context, msg *rocketmq.Message) rocketmq.SendResult {
	r.t.Helper()
	result, err := r.producer.Send(ctx, msg)
	r.must(err)
	return result
}

func (r *rig) awaitStored(n int) {
	r.t.Helper()
	r.Eventually("the messages", func() bool { return len(r.Read("shop%"+r.topic)) == n })
}

// push starts a consumer under a span, which no delivery must take for its parent.
func (r *rig) push(config consumer.PushConfig, handler consumer.BatchHandler) {
	r.t.Helper()
	config.ClientConfig, config.Group, config.ConsumeFromWhere = r.cc, r.group, consumer.FromFirstOffset
	c, err := consumer.NewPush(config)
	r.must(err)
	r.must(c.SubscribeBatch(r.topic, consumer.Tags(), handler))
	ctx, span := r.tracer.Start(r.t.Context(), "start-up")
	defer span.End()
	r.must(c.Start(ctx))
	r.stopLater(c)
}

// await returns the ended spans of an operation on the topic, once there are n.
func (r *rig) await(operation string, n int) (spans []sdktrace.ReadOnlySpan) {
	r.t.Helper()
	r.Eventually(fmt.Sprint(n, " spans of ", operation), func() bool {
		spans = slices.DeleteFunc(r.spans.Ended(), func(s sdktrace.ReadOnlySpan) bool { return s.Name() != operation+" "+r.topic })
		return len(spans) >= n
	})
	if len(spans) != n {
		r.t.Fatalf("there are %d spans of %s, want %d", len(spans), operation, n)
	}
	return spans
}

// has tests for "key=value", or with "key=" for the key's absence.
func has(attrs []attribute.KeyValue, wanted ...string) bool {
	set := attribute.NewSet(attrs...)
	return !slices.ContainsFunc(wanted, func(pair string) bool {
		key, want, _ := strings.Cut(pair, "=")
		value, present := set.Value(attribute.Key(key))
		return present != (want != "") || present && value.String() != want
	})
}

func (r *rig) expect(span sdktrace.ReadOnlySpan, kind trace.SpanKind, parent trace.SpanContext, links []sdktrace.ReadOnlySpan, wanted ...string) {
	r.t.Helper()
	if span.SpanKind() != kind || span.Parent().SpanID() != parent.SpanID() || span.Parent().TraceID() != parent.TraceID() {
		r.t.Errorf("%s is a %v span under %v, want %v under %v", span.Name(), span.SpanKind(), span.Parent().SpanID(), kind, parent.SpanID())
	}
	if !slices.EqualFunc(span.Links(), links, func(l sdktrace.Link, to sdktrace.ReadOnlySpan) bool {
		return l.SpanContext.SpanID() == to.SpanContext().SpanID()
	}) {
		r.t.Errorf("%s has the wrong links: %v", span.Name(), span.Links())
	}
	for _, pair := range append(wanted, "messaging.system.name=rocketmq", "rocketmq.namespace=shop", "messaging.destination.name="+r.topic) {
		if !has(span.Attributes(), pair) {
			set := attribute.NewSet(span.Attributes()...)
			r.t.Errorf("%s lacks %s: %s", span.Name(), pair, set.Encoded(attribute.DefaultEncoder()))
		}
	}
}

// measured returns a counter's sum, or a histogram's count and sum, over the points that have the attributes.
func (r *rig) measured(name string, wanted ...string) (count int64, total time.Duration) {
	var all metricdata.ResourceMetrics
	r.must(r.metrics.Collect(r.t.Context(), &all))
	for _, scope := range all.ScopeMetrics {
		for _, m := range scope.Metrics {
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, point := range data.DataPoints {
					if m.Name == name && has(point.Attributes.ToSlice(), wanted...) {
						count += point.Value
					}
				}
			case metricdata.Histogram[float64]:
				for _, point := range data.DataPoints {
					if m.Name == name && has(point.Attributes.ToSlice(), wanted...) {
						count, total = count+int64(point.Count), total+time.Duration(point.Sum*float64(time.Second))
					}
				}
			}
		}
	}
	return count, total
}

func (r *rig) expectCount(name string, want int64, wanted ...string) (total time.Duration) {
	r.t.Helper()
	var count int64
	r.Eventually(fmt.Sprint(name, wanted), func() bool {
		count, total = r.measured(name, wanted...)
		return count >= want
	})
	if count != want {
		r.t.Errorf("%s%v is %d, want %d", name, wanted, count, want)
	}
	return total
}

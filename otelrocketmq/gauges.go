package otelrocketmq

import (
	"context"
	"errors"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/otelrocketmq/internal/schema"
)

// gauges reports the load of the running clients. One callback serves them all,
// because clients of one group share a series, and their values must be added up.
type gauges struct {
	meter        metric.Meter
	lag, pending metric.Int64ObservableGauge
	age          metric.Float64ObservableGauge

	clients sync.Map // *rocketmq.ObserveInfo → nil

	// collect must not take mu: a MeterProvider may register and collect under one lock of its own.
	mu           sync.Mutex
	count        int
	registration metric.Registration // nil while there is no client
}

func newGauges(meter metric.Meter) (*gauges, error) {
	g := &gauges{meter: meter}
	var errs [3]error
	g.lag, errs[0] = meter.Int64ObservableGauge("rocketmq.consumer.lag", metric.WithUnit("{message}"),
		metric.WithDescription("Messages that are not settled, fetched or not."))
	g.age, errs[1] = meter.Float64ObservableGauge("rocketmq.consumer.oldest_message.age", metric.WithUnit("s"),
		metric.WithDescription("Age of the oldest message that is not settled."))
	g.pending, errs[2] = meter.Int64ObservableGauge("rocketmq.producer.pending.messages", metric.WithUnit("{message}"),
		metric.WithDescription("Messages that wait for a broker or for its answer."))
	return g, errors.Join(errs[:]...)
}

func (g *gauges) observe(info rocketmq.ObserveInfo) (stop func()) {
	g.clients.Store(&info, nil)
	g.countClients(+1)
	return func() {
		g.clients.Delete(&info)
		g.countClients(-1)
	}
}

// countClients keeps the callback registered only while there are clients.
func (g *gauges) countClients(change int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	var err error
	if g.count += change; g.count > 0 && g.registration == nil {
		g.registration, err = g.meter.RegisterCallback(g.collect, g.lag, g.age, g.pending)
	} else if g.count == 0 && g.registration != nil {
		g.registration, err = nil, g.registration.Unregister()
	}
	if err != nil {
		otel.Handle(err)
	}
}

// series tells the points of one gauge apart. A producer's has no topic.
type series struct{ namespace, group, topic string }

func (s series) attributes() attributes {
	return attributes{schema.System()}.text(namespaceKey, s.namespace).text(destinationKey, s.topic)
}

func (g *gauges) collect(_ context.Context, observer metric.Observer) error {
	pending, topics := map[series]int{}, map[series]rocketmq.TopicLoad{}
	for client := range g.clients.Range {
		info := client.(*rocketmq.ObserveInfo)
		load := info.Load()
		if info.Producer {
			pending[series{namespace: info.Namespace, group: info.Group}] += load.PendingSends
		}
		for topic, own := range load.Topics {
			key := series{info.Namespace, info.Group, topic}
			sum := topics[key]
			topics[key] = rocketmq.TopicLoad{Lag: sum.Lag + own.Lag, SharedLag: max(sum.SharedLag, own.SharedLag), OldestAge: max(sum.OldestAge, own.OldestAge)}
		}
	}
	for key, count := range pending {
		observer.ObserveInt64(g.pending, int64(count), metric.WithAttributes(key.attributes().text(producerGroupKey, key.group)...))
	}
	for key, load := range topics {
		labels := metric.WithAttributes(key.attributes().text(groupKey, key.group)...)
		observer.ObserveInt64(g.lag, load.Lag+load.SharedLag, labels)
		observer.ObserveFloat64(g.age, load.OldestAge.Seconds(), labels)
	}
	return nil
}

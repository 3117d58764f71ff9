package otel_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/semconv/v1.45.0/messagingconv"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// typed has a value of the right type for each attribute that we take from the conventions.
var typed = []attribute.KeyValue{
	semconv.MessagingOperationName(""), semconv.MessagingDestinationName(""), semconv.MessagingDestinationPartitionID(""),
	semconv.MessagingConsumerGroupName(""), semconv.MessagingClientID(""), semconv.MessagingBatchMessageCount(0),
	semconv.MessagingMessageID(""), semconv.MessagingMessageBodySize(0), semconv.ServerAddress(""), semconv.ServerPort(0), semconv.ErrorTypeOther,
	semconv.RocketMQNamespace(""), semconv.RocketMQMessageTag(""), semconv.RocketMQMessageKeys(""), semconv.RocketMQMessageGroup(""),
	semconv.RocketMQMessageDelayTimeLevel(0), semconv.RocketMQMessageDeliveryTimestamp(0),
}

// enumerated has every value of those that have few.
var enumerated = []attribute.KeyValue{
	semconv.MessagingSystemNameRocketMQ,
	semconv.MessagingOperationTypeSend, semconv.MessagingOperationTypeReceive, semconv.MessagingOperationTypeProcess, semconv.MessagingOperationTypeSettle,
	semconv.RocketMQConsumptionModelClustering, semconv.RocketMQConsumptionModelBroadcasting,
	semconv.RocketMQMessageTypeNormal, semconv.RocketMQMessageTypeFifo, semconv.RocketMQMessageTypeDelay, semconv.RocketMQMessageTypeTransaction,
}

// These are for what the conventions do not cover.
var (
	ownAttributes = []string{
		"rocketmq.message.queue_offset", "rocketmq.message.reconsume_times", "rocketmq.send.attempts", "rocketmq.send.outcome",
		"rocketmq.transaction.checked", "rocketmq.event.kind", "rocketmq.event.group", "rocketmq.producer.group.name", "rocketmq.outbox.name",
	}
	ownMetrics = []string{
		"rocketmq.client.send.retries", "rocketmq.client.redelivered.messages", "rocketmq.client.events", lagGauge, ageGauge, pendingGauge,
		"rocketmq.outbox.pending.messages", "rocketmq.outbox.parked.messages", "rocketmq.outbox.oldest_message.age",
	}
)

func describeTyped(kv attribute.KeyValue) string {
	return string(kv.Key) + " of type " + kv.Value.Type().String()
}
func describeValue(kv attribute.KeyValue) string { return string(kv.Key) + "=" + kv.Value.AsString() }

func describeAttribute(kv attribute.KeyValue) string {
	switch {
	case slices.Contains(ownAttributes, string(kv.Key)):
		return string(kv.Key)
	case slices.ContainsFunc(enumerated, func(known attribute.KeyValue) bool { return known.Key == kv.Key }):
		return describeValue(kv)
	default:
		return describeTyped(kv)
	}
}

func wantedNames() []string {
	names := append(slices.Concat(ownAttributes, ownMetrics), semconv.SchemaURL)
	for _, kv := range slices.Concat(typed, enumerated) {
		names = append(names, describeAttribute(kv))
	}
	for _, m := range []interface {
		Name() string
		Unit() string
	}{messagingconv.ClientSentMessages{}, messagingconv.ClientConsumedMessages{}, messagingconv.ClientOperationDuration{}, messagingconv.ProcessDuration{}} {
		names = append(names, m.Name()+" in "+m.Unit())
	}
	return slices.Sorted(slices.Values(names))
}

func attributesOf[N int64 | float64](points []metricdata.DataPoint[N]) (all []attribute.KeyValue) {
	for _, point := range points {
		all = append(all, point.Attributes.ToSlice()...)
	}
	return all
}

// recordedNames describes every schema, metric and attribute that has been recorded.
func (r *rig) recordedNames() []string {
	names := map[string]bool{}
	var attrs []attribute.KeyValue
	for _, span := range r.spans.Ended() {
		if scope := span.InstrumentationScope(); scope.Name != "test" {
			names[scope.SchemaURL], attrs = true, append(attrs, span.Attributes()...)
		}
		for _, link := range span.Links() {
			attrs = append(attrs, link.Attributes...)
		}
	}
	var all metricdata.ResourceMetrics
	r.must(r.metrics.Collect(r.t.Context(), &all))
	for _, scope := range all.ScopeMetrics {
		names[scope.Scope.SchemaURL] = true
		for _, m := range scope.Metrics {
			if slices.Contains(ownMetrics, m.Name) {
				names[m.Name] = true
			} else {
				names[m.Name+" in "+m.Unit] = true
			}
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				attrs = append(attrs, attributesOf(data.DataPoints)...)
			case metricdata.Gauge[int64]:
				attrs = append(attrs, attributesOf(data.DataPoints)...)
			case metricdata.Gauge[float64]:
				attrs = append(attrs, attributesOf(data.DataPoints)...)
			case metricdata.Histogram[float64]:
				for _, point := range data.DataPoints {
					attrs = append(attrs, point.Attributes.ToSlice()...)
				}
			default:
				r.t.Fatalf("%s is a %T", m.Name, data)
			}
		}
	}
	for _, kv := range attrs {
		names[describeAttribute(kv)] = true
	}
	return slices.Sorted(maps.Keys(names))
}

// It uses every feature, so a name that is recorded and not listed fails as does the reverse.
func TestNamesAreThoseOfTheDeclaredSchema(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.Embedded() // the names do not depend on the broker
		ctx, cc, refused := t.Context(), r.cc, false
		r.Tap(&cc, func(_ string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
			if request.Code == remote.SendMessageV2 && !refused {
				refused = true
				return remote.Command{Code: remote.SystemBusy}, nil
			}
			return next(request)
		})
		p := r.newProducer(producer.Config{
			ClientConfig: cc, Group: r.Group(), TransactionTopics: []string{r.topic},
			CheckTransaction: func(context.Context, *rocketmq.Delivery) producer.Verdict { return producer.Commit },
		})
		_, err := p.SendInTransaction(ctx, r.message(), func(context.Context, string) producer.Verdict { return producer.Commit })
		r.must(err)
		body := []byte("paid")
		r.send(ctx, &rocketmq.Message{Topic: r.topic, Body: body, Tag: "t", Keys: []string{"k"}})
		r.send(ctx, &rocketmq.Message{Topic: r.topic, Body: body, ShardingKey: "k"})
		r.send(ctx, &rocketmq.Message{Topic: r.topic, Body: body, DelayLevel: 1})
		if _, err := p.Send(ctx, &rocketmq.Message{Topic: r.topic, Delay: time.Second}); err == nil {
			t.Fatal("a message without a body was sent")
		}
		r.awaitStored(4)

		r.push(consumer.PushConfig{ConsumeMessageBatchMaxSize: 8, MaxReconsumeTimes: 1}, func(context.Context, []*rocketmq.Delivery) error {
			return errors.New("out of stock")
		})
		pull, err := consumer.NewPull(consumer.PullConfig{
			ClientConfig: r.cc, Group: r.Group(), ConsumeFromWhere: consumer.FromFirstOffset,
			MessageModel: consumer.Broadcasting, OffsetFile: t.TempDir() + "/offsets",
		})
		r.must(err)
		r.must(pull.Subscribe(r.topic, consumer.Tags()))
		r.must(pull.Start(ctx))
		r.stopLater(pull)
		_, err = pull.Poll(ctx)
		r.must(err)
		r.newOutbox()
		r.expectCount("rocketmq.client.events", 4, "rocketmq.event.kind="+string(rocketmq.EventDeadLettered))

		if got, want := r.recordedNames(), wantedNames(); !slices.Equal(got, want) {
			t.Errorf("recorded:\n%s\n\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	})
}

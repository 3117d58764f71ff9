package otelrocketmq

import (
	"context"
	"errors"
	"net"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/rocketmqgo/rocketmq-go"
)

// Attribute names from the semantic conventions. Importing their Go package would raise our users' minimum version of otel.
const (
	operationNameKey attribute.Key = "messaging.operation.name"
	operationTypeKey attribute.Key = "messaging.operation.type"
	destinationKey   attribute.Key = "messaging.destination.name"
	partitionKey     attribute.Key = "messaging.destination.partition.id"
	groupKey         attribute.Key = "messaging.consumer.group.name"
	clientIDKey      attribute.Key = "messaging.client.id"
	batchCountKey    attribute.Key = "messaging.batch.message_count"
	messageIDKey     attribute.Key = "messaging.message.id"
	bodySizeKey      attribute.Key = "messaging.message.body.size"
	serverAddressKey attribute.Key = "server.address"
	serverPortKey    attribute.Key = "server.port"
	errorTypeKey     attribute.Key = "error.type"

	namespaceKey    attribute.Key = "rocketmq.namespace"
	modelKey        attribute.Key = "rocketmq.consumption_model"
	messageTypeKey  attribute.Key = "rocketmq.message.type"
	tagKey          attribute.Key = "rocketmq.message.tag"
	keysKey         attribute.Key = "rocketmq.message.keys"
	messageGroupKey attribute.Key = "rocketmq.message.group"
	delayLevelKey   attribute.Key = "rocketmq.message.delay_time_level"
	deliveryTimeKey attribute.Key = "rocketmq.message.delivery_timestamp"
)

// Attribute names for what the conventions do not cover.
const (
	offsetKey         attribute.Key = "rocketmq.message.queue_offset"
	reconsumeTimesKey attribute.Key = "rocketmq.message.reconsume_times"
	attemptsKey       attribute.Key = "rocketmq.send.attempts"
	outcomeKey        attribute.Key = "rocketmq.send.outcome"
	checkedKey        attribute.Key = "rocketmq.transaction.checked"
	producerGroupKey  attribute.Key = "rocketmq.producer.group.name"
	eventKey          attribute.Key = "rocketmq.event.kind"
	eventGroupKey     attribute.Key = "rocketmq.event.group"
)

type attributes []attribute.KeyValue

// valid replaces bytes that are not UTF-8, since one such string fails the export of a whole batch of spans.
func valid(text string) string {
	if utf8.ValidString(text) { // several times as quick
		return text
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

func (a attributes) text(key attribute.Key, value string) attributes {
	if value == "" {
		return a
	}
	return append(a, key.String(valid(value)))
}

func (a attributes) message(msg *rocketmq.Message) attributes {
	a = a.text(messageIDKey, msg.ID).text(tagKey, msg.Tag).text(messageGroupKey, msg.ShardingKey)
	if len(msg.Body) > 0 {
		a = append(a, bodySizeKey.Int(len(msg.Body)))
	}
	if len(msg.Keys) > 0 {
		keys := make([]string, len(msg.Keys))
		for i, key := range msg.Keys {
			keys[i] = valid(key)
		}
		a = append(a, keysKey.StringSlice(keys))
	}
	return a
}

// partition names a queue by its broker too, since each broker numbers its own.
func (a attributes) partition(queue rocketmq.Queue) attributes {
	return a.text(partitionKey, queue.Broker+"/"+strconv.Itoa(queue.ID))
}

func (a attributes) server(addr string) attributes {
	host, digits, _ := net.SplitHostPort(addr)
	port, err := strconv.Atoi(digits)
	if err != nil {
		return a
	}
	return append(a.text(serverAddressKey, host), serverPortKey.Int(port))
}

var errorTypes = []struct {
	cause error
	name  string
}{
	{rocketmq.ErrNotDurable, "not_durable"},
	{context.DeadlineExceeded, "timeout"},
	{context.Canceled, "canceled"},
	{rocketmq.ErrInvalid, "invalid"},
	{rocketmq.ErrClosed, "closed"},
	{rocketmq.ErrAccessDenied, "access_denied"},
	{rocketmq.ErrTopicNotFound, "topic_not_found"},
	{rocketmq.ErrBrokerUnavailable, "broker_unavailable"},
	{rocketmq.ErrBusy, "busy"},
	{errors.ErrUnsupported, "unsupported"},
}

// errorType returns one of a few values, since each makes a time series.
func errorType(err error) string {
	for _, known := range errorTypes {
		if errors.Is(err, known.cause) {
			return known.name
		}
	}
	if refusal, ok := errors.AsType[*rocketmq.BrokerError](err); ok {
		return strconv.Itoa(refusal.Code)
	}
	return "_OTHER"
}

func end(span trace.Span, err error) {
	if err != nil && span.IsRecording() {
		span.SetAttributes(errorTypeKey.String(errorType(err)))
		span.SetStatus(codes.Error, valid(err.Error()))
	}
	span.End()
}

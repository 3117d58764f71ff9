package otelrocketmq

import (
	"slices"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/rocketmqgo/rocketmq-go/otelrocketmq/internal/schema"
)

// operation is all that the metrics say of a send or a handler call. An empty field is left out.
type operation struct {
	name, kind              string
	namespace, topic, group string
	server, errorType       string
}

func (o operation) endedWith(err error) operation {
	if err != nil {
		o.errorType = errorType(err)
	}
	return o
}

// description is an operation in OpenTelemetry's terms. It is shared, so nobody may change it.
type description struct {
	spanName   string
	attributes attributes
	add        []metric.AddOption
	record     []metric.RecordOption
}

func newDescription(o operation) *description {
	attrs := attributes{schema.System(), operationNameKey.String(o.name), operationTypeKey.String(o.kind)}.
		text(namespaceKey, o.namespace).text(destinationKey, o.topic).text(groupKey, o.group).server(o.server).text(errorTypeKey, o.errorType)
	labels := metric.WithAttributes(attrs...)
	return &description{
		spanName:   strings.TrimSpace(o.name + " " + valid(o.topic)), // a mixed batch has no topic
		attributes: attrs, add: []metric.AddOption{labels}, record: []metric.RecordOption{labels},
	}
}

// maxOwnAttributes is the most that a span starts with besides its operation's. A slice of that constant size needs no allocation.
const maxOwnAttributes = 12

// with returns a new slice of the operation's attributes and a span's own.
func (d *description) with(own attributes) []attribute.KeyValue {
	return slices.Concat(d.attributes, own)
}

// The cache is emptied when it has maxDescriptions. A topic longer than maxTopicSize is one that no broker has.
const maxDescriptions, maxTopicSize = 4096, 255

// descriptions is a cache, since sorting and hashing an attribute set costs more than a measurement does.
type descriptions struct {
	mu    sync.RWMutex
	known map[operation]*description
}

func (ds *descriptions) of(o operation) *description {
	ds.mu.RLock()
	d := ds.known[o]
	ds.mu.RUnlock()
	if d != nil {
		return d
	}
	o.topic = strings.Clone(o.topic) // a delivery's may be part of a large buffer
	if d = newDescription(o); len(o.topic) > maxTopicSize {
		return d
	}
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if ds.known == nil || len(ds.known) >= maxDescriptions {
		ds.known = map[operation]*description{}
	}
	ds.known[o] = d
	return d
}

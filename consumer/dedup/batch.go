package dedup

import (
	"context"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
)

// storeTimeout bounds the calls to a store that no handler's context bounds.
const storeTimeout = 30 * time.Second

// errBehind is the consumer's own error for a message behind a failed one,
// which in the ordered modes costs that message no retry.
var errBehind = consumer.FailFrom(make([]*rocketmq.Delivery, 2), 0, nil)[1]

type failures map[Marker]error

func failAll(markers []Marker, err error) failures {
	failed := failures{}
	for _, marker := range markers {
		failed[marker] = err
	}
	return failed
}

// batch is how the deliveries of one handler call stand. Copies of a message
// share a marker, and so a fate.
type batch struct {
	order      consumer.Order
	deliveries []*rocketmq.Delivery
	markers    []Marker
	errs       []error
	first      map[Marker]*rocketmq.Delivery // the copy that the handler gets
}

func newBatch(ctx context.Context, deliveries []*rocketmq.Delivery, key KeyFunc) *batch {
	b := &batch{deliveries: deliveries, markers: make([]Marker, len(deliveries)), errs: make([]error, len(deliveries))}
	var known bool
	if b.order, known = consumer.OrderOf(ctx); !known {
		b.order = consumer.OrderByQueue // the strictest is right for any caller
	}
	for i, d := range deliveries {
		b.markers[i], b.errs[i] = key.marker(d)
	}
	return b
}

// open returns the distinct markers of the messages that may still succeed. It
// first fails those that the order forbids to overtake a failed one.
func (b *batch) open() (markers []Marker) {
	b.first = make(map[Marker]*rocketmq.Delivery, len(b.deliveries))
	stopped := map[string]bool{}
	for i, d := range b.deliveries {
		lane := ""
		if b.order == consumer.OrderByKey {
			lane = d.ShardingKey
		}
		switch marker := b.markers[i]; {
		case b.errs[i] != nil:
			stopped[lane] = b.order != consumer.Concurrent
		case stopped[lane]:
			b.errs[i] = errBehind
		case b.first[marker] == nil:
			b.first[marker] = d
			markers = append(markers, marker)
		}
	}
	return markers
}

// handle calls the handler with the open messages that the claim has not seen.
func (b *batch) handle(ctx context.Context, claim Claim, open []Marker, handle consumer.BatchHandler) (done []Marker, failed failures) {
	fresh := slices.DeleteFunc(slices.Clone(open), claim.Seen)
	if len(fresh) == 0 {
		return nil, nil
	}
	deliveries := make([]*rocketmq.Delivery, len(fresh))
	for i, marker := range fresh {
		deliveries[i] = b.first[marker]
	}
	result, failed := handle(ctx, deliveries), failures{}
	for i, marker := range fresh {
		if err := consumer.ErrorAt(result, i, len(fresh)); err != nil {
			failed[marker] = err
		} else {
			done = append(done, marker)
		}
	}
	return done, failed
}

func (b *batch) fail(failed failures) {
	for i, marker := range b.markers {
		if b.errs[i] == nil {
			b.errs[i] = failed[marker]
		}
	}
}

func (b *batch) result() error {
	failed := consumer.BatchError{}
	for i, err := range b.errs {
		if err != nil {
			failed[i] = err
		}
	}
	if len(failed) == 0 {
		return nil
	}
	return failed
}

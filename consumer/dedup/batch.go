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

type failures map[identity]error

func failAll(ids []identity, err error) failures {
	failed := failures{}
	for _, id := range ids {
		failed[id] = err
	}
	return failed
}

// batch holds the results of the deliveries of one handler call. Copies of a
// message have one identity, and get the same result.
type batch struct {
	order      consumer.Order
	deliveries []*rocketmq.Delivery
	ids        []identity
	errs       []error
	first      map[identity]*rocketmq.Delivery // the copy that the handler gets
}

func newBatch(ctx context.Context, deliveries []*rocketmq.Delivery, key KeyFunc) *batch {
	b := &batch{deliveries: deliveries, ids: make([]identity, len(deliveries)), errs: make([]error, len(deliveries))}
	var known bool
	if b.order, known = consumer.OrderOf(ctx); !known {
		b.order = consumer.OrderByQueue // the strictest is right for any caller
	}
	for i, d := range deliveries {
		b.ids[i], b.errs[i] = key.identify(d)
	}
	return b
}

// open returns the distinct messages that may still succeed. It first fails
// those that the order forbids to overtake a failed one.
func (b *batch) open() (ids []identity) {
	b.first = make(map[identity]*rocketmq.Delivery, len(b.deliveries))
	stopped := map[string]bool{}
	for i, d := range b.deliveries {
		shardingKey := ""
		if b.order == consumer.OrderByKey {
			shardingKey = d.ShardingKey
		}
		switch id := b.ids[i]; {
		case b.errs[i] != nil:
			stopped[shardingKey] = b.order != consumer.Concurrent
		case stopped[shardingKey]:
			b.errs[i] = errBehind
		case b.first[id] == nil:
			b.first[id] = d
			ids = append(ids, id)
		}
	}
	return ids
}

// handle calls the handler with the open messages that the claim has not seen.
func (b *batch) handle(ctx context.Context, claim Claim, open []identity, handle consumer.BatchHandler) (done []identity, failed failures) {
	fresh := slices.DeleteFunc(slices.Clone(open), func(id identity) bool { return id.seenBy(claim.Seen) })
	if len(fresh) == 0 {
		return nil, nil
	}
	deliveries := make([]*rocketmq.Delivery, len(fresh))
	for i, id := range fresh {
		deliveries[i] = b.first[id]
	}
	result, failed := handle(ctx, deliveries), failures{}
	for i, id := range fresh {
		if err := consumer.ErrorAt(result, i, len(fresh)); err != nil {
			failed[id] = err
		} else {
			done = append(done, id)
		}
	}
	return done, failed
}

func (b *batch) fail(failed failures) {
	for i, id := range b.ids {
		if b.errs[i] == nil {
			b.errs[i] = failed[id]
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

// Package dedup makes a handler take effect once for each message, although
// RocketMQ can deliver a message twice. It stores a marker for each message that was
// handled, and skips a message that already has one.
//
// If the handler writes to a SQL database, use [SQL.Handler]. The handler then works
// in the transaction that writes the marker, so both commit or neither does, even in a crash.
// A [Layer] does the same with the transactions of GORM, sqlx or pgx. If your handler
// must begin the transaction itself, call [SQL.Mark] in it.
//
// For effects outside a database, use [Middleware] with any [Store]. It writes the
// marker after the effect, so a crash between the two still repeats the effect.
//
// Either way, a failed handler leaves no marker, and a duplicate waits while the
// first copy is being handled. If the store is down, the message fails and is delivered again.
package dedup

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
)

//go:generate go run github.com/golang/mock/mockgen@v1.6.0 -source dedup.go -destination mock_test.go -package dedup_test

// Store keeps markers. [Memory] and [SQL] are stores. It must be safe for concurrent use.
type Store interface {
	// Claim reserves the markers, which are distinct, for one attempt. While
	// another attempt holds one of them, it must wait or fail.
	Claim(ctx context.Context, markers []Marker) (Claim, error)
}

// Claim is one attempt's hold on its markers.
type Claim interface {
	// Seen reports whether an earlier attempt has committed the marker.
	Seen(marker Marker) bool

	// Commit records done, which are some or all of the markers that were not seen.
	Commit(ctx context.Context, done []Marker) error

	// Release ends the hold, and forgets whatever was not committed. It is
	// called once for every claim, last.
	Release()
}

// Middleware keeps from a handler the messages that it has already handled.
// It wraps the handlers of Subscribe. Those of SubscribeBatch need [BatchMiddleware].
func Middleware(store Store, key KeyFunc) consumer.Middleware {
	return func(next consumer.Handler) consumer.Handler {
		return single(BatchMiddleware(store, key)(func(ctx context.Context, batch []*rocketmq.Delivery) error {
			return failOne(next(ctx, batch[0]))
		}))
	}
}

// BatchMiddleware is [Middleware] for batch handlers. The handler gets one copy
// of each message that is new, and is not called if there is none. Those that
// it does not fail are marked, even if others of the batch fail.
func BatchMiddleware(store Store, key KeyFunc) consumer.BatchMiddleware {
	return func(next consumer.BatchHandler) consumer.BatchHandler {
		return func(ctx context.Context, deliveries []*rocketmq.Delivery) error {
			b := newBatch(ctx, deliveries, key)
			if open := b.open(); len(open) > 0 {
				b.fail(b.attempt(ctx, store, open, next))
			}
			return b.result()
		}
	}
}

// attempt runs a handler whose effects are outside the store, and so stay even if the commit fails.
func (b *batch) attempt(ctx context.Context, store Store, open []identity, handle consumer.BatchHandler) failures {
	claim, err := claimIn(ctx, store, open)
	if err != nil {
		return failAll(open, fmt.Errorf("dedup: claiming markers: %w", err))
	}
	defer claim.Release()
	done, failed := b.handle(ctx, claim, open, handle)
	if len(done) > 0 {
		maps.Copy(failed, commit(ctx, claim, done))
	}
	return failed
}

// claimIn claims the messages' markers. It adds their legacy markers if the store can outlive an upgrade.
func claimIn(ctx context.Context, store Store, ids []identity) (Claim, error) {
	markers, legacy := markersOf(ids)
	switch store := store.(type) {
	case nil:
		return nil, errNilStore
	case *SQL:
		return store.claimRetrying(ctx, markers, legacy)
	case *Memory:
		return store.Claim(ctx, markers)
	default:
		return store.Claim(ctx, distinct(slices.AppendSeq(markers, maps.Values(legacy))))
	}
}

// commit goes on after ctx has ended, since the handler's work is done.
func commit(ctx context.Context, claim Claim, done []identity) failures {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	markers, _ := markersOf(done)
	if slices.ContainsFunc(done, identity.isEntry) { // another entry may have committed the markers that they share
		markers = slices.DeleteFunc(markers, claim.Seen)
	}
	if err := claim.Commit(ctx, markers); err != nil {
		return failAll(done, fmt.Errorf("dedup: committing markers: %w", err))
	}
	return nil
}

func single(handle consumer.BatchHandler) consumer.Handler {
	return func(ctx context.Context, d *rocketmq.Delivery) error {
		return consumer.ErrorAt(handle(ctx, []*rocketmq.Delivery{d}), 0, 1)
	}
}

// failOne keeps any error of a plain handler a failure, even a BatchError that does not name index 0.
func failOne(err error) error {
	if err == nil {
		return nil
	}
	return consumer.BatchError{0: err}
}

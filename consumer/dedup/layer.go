package dedup

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/sqldb"
)

var errNilStore = invalid.Field("Store", "it is nil")

// Layer makes handlers that work in the transactions of a database library,
// which have the type T. [Wrap], [Sqlx] and [Pgx] return one.
type Layer[T any] struct {
	store *SQL
	err   error // what was wrong with the constructor's arguments; it fails every message

	// begin starts a transaction, and says how a handler gets it. Batch is set if it is for several messages.
	begin func(ctx context.Context, batch bool) (tx transaction, forHandler func(context.Context) T, err error)
}

// Wrap returns the layer for a library that can work in a *sql.Tx which it did
// not begin, as GORM and sqlc can. What wrap returns must run all its statements in tx.
//
//	layer := dedup.Wrap(store, func(ctx context.Context, tx *sql.Tx) *gorm.DB {
//		session := db.WithContext(ctx)
//		session.Statement.ConnPool = tx
//		return session
//	})
func Wrap[T any](store *SQL, wrap func(ctx context.Context, tx *sql.Tx) T) *Layer[T] {
	return &Layer[T]{
		store: store, err: invalid.Unless(wrap != nil, "wrap", "it is nil"),
		begin: func(ctx context.Context, batch bool) (transaction, func(context.Context) T, error) {
			own, tx, err := store.begin(ctx, batch)
			return tx, func(ctx context.Context) T { return wrap(ctx, own) }, err
		},
	}
}

// Handler is [SQL.Handler] for this layer. The rules of [TxHandler] apply to handle.
func (l *Layer[T]) Handler(key KeyFunc, handle func(ctx context.Context, tx T, d *rocketmq.Delivery) error) consumer.Handler {
	return single(l.BatchHandler(key, func(ctx context.Context, tx T, batch []*rocketmq.Delivery) error {
		return failOne(handle(ctx, tx, batch[0]))
	}))
}

// BatchHandler is [SQL.BatchHandler] for this layer.
func (l *Layer[T]) BatchHandler(key KeyFunc, handle func(ctx context.Context, tx T, batch []*rocketmq.Delivery) error) consumer.BatchHandler {
	return func(ctx context.Context, deliveries []*rocketmq.Delivery) error {
		if l.store == nil {
			return errNilStore
		}
		if l.err != nil {
			return l.err
		}
		b := newBatch(ctx, deliveries, key)
		for open := b.open(); len(open) > 0; open = b.open() {
			var failed failures
			_ = sqldb.Retry(ctx, func() error { // its error is among the failures
				failed = l.attempt(ctx, b, open, handle)
				return failed.conflict()
			})
			if len(failed) == 0 {
				break
			}
			b.fail(failed)
		}
		return b.result()
	}
}

// attempt commits all of the open messages, or none.
func (l *Layer[T]) attempt(ctx context.Context, b *batch, open []identity, handle func(context.Context, T, []*rocketmq.Delivery) error) failures {
	markers, legacy := markersOf(open)
	var forHandler func(context.Context) T
	claim, err := l.store.claim(ctx, markers, legacy, func(ctx context.Context, batch bool) (tx transaction, err error) {
		tx, forHandler, err = l.begin(ctx, batch)
		return tx, err
	})
	if err != nil {
		return failAll(open, fmt.Errorf("dedup: claiming markers: %w", err))
	}
	defer claim.Release()
	done, failed := b.handle(ctx, claim, open, func(ctx context.Context, fresh []*rocketmq.Delivery) error {
		return handle(ctx, forHandler(ctx), fresh)
	})
	if len(failed) > 0 || len(done) == 0 {
		return failed
	}
	return commit(ctx, claim, done)
}

func (f failures) conflict() error {
	for _, err := range f {
		if sqldb.IsConflict(err) {
			return err
		}
	}
	return nil
}

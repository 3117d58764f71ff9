package database

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"
	"gorm.io/gorm"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/consumer/dedup"
	"github.com/rocketmqgo/rocketmq-go/producer/outbox"
)

// The manual quotes this code, so it compiles on every system. The tests that run it need Linux.

type (
	Order   struct{ ID string }
	Invoice struct{ OrderID string }
)

func orderWithGORM(ctx context.Context, db *gorm.DB, box *outbox.Outbox, order Order, msg *rocketmq.Message) error {
	return db.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
		if err := tx.Create(&order).Error; err != nil {
			return err
		}
		_, err := box.EnqueueIn(ctx, tx.Statement.ConnPool, msg)
		return err
	})
}

func invoiceWithGORM(store *dedup.SQL, db *gorm.DB) (*dedup.Layer[*gorm.DB], consumer.Handler) {
	layer := dedup.Wrap(store, func(ctx context.Context, tx *sql.Tx) *gorm.DB {
		session := db.WithContext(ctx) // a copy, so db stays as it is
		session.Statement.ConnPool = tx
		return session
	})
	handler := layer.Handler(dedup.ByMessageID, func(_ context.Context, tx *gorm.DB, d *rocketmq.Delivery) error {
		return tx.Create(&Invoice{OrderID: string(d.Body)}).Error
	})
	return layer, handler
}

func invoiceWithMark(store *dedup.SQL, db *gorm.DB) consumer.Handler {
	return func(ctx context.Context, d *rocketmq.Delivery) error {
		return db.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
			first, err := store.Mark(ctx, tx.Statement.ConnPool, dedup.ByMessageID, d)
			if err != nil || !first {
				return err
			}
			return tx.Create(&Invoice{OrderID: string(d.Body)}).Error
		})
	}
}

func orderWithSqlx(ctx context.Context, db *sqlx.DB, box *outbox.Outbox, order Order, msg *rocketmq.Message) error {
	tx, err := db.BeginTxx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := tx.NamedExecContext(ctx, "INSERT INTO orders VALUES (:id)", order); err != nil {
		return err
	}
	if _, err := box.EnqueueIn(ctx, tx, msg); err != nil {
		return err
	}
	return tx.Commit()
}

func invoiceWithSqlx(store *dedup.SQL, db *sqlx.DB) consumer.Handler {
	handler := dedup.Sqlx(store, db).Handler(dedup.ByMessageID, func(ctx context.Context, tx *sqlx.Tx, d *rocketmq.Delivery) error {
		_, err := tx.NamedExecContext(ctx, "INSERT INTO invoices VALUES (:orderid)", Invoice{OrderID: string(d.Body)})
		return err
	})
	return handler
}

func openWithPgx(pool *pgxpool.Pool) *sql.DB {
	db := stdlib.OpenDBFromPool(pool) // for Migrate, outbox.Open and dedup.OpenSQL
	return db
}

func orderWithPgx(ctx context.Context, pool *pgxpool.Pool, box *outbox.Outbox, order Order, msg *rocketmq.Message) error {
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "INSERT INTO orders VALUES ($1)", order.ID); err != nil {
			return err
		}
		_, err := outbox.EnqueuePgx(ctx, box, tx, msg)
		return err
	})
}

func invoiceWithPgx(store *dedup.SQL, pool *pgxpool.Pool) consumer.Handler {
	handler := dedup.Pgx(store, pool).Handler(dedup.ByMessageID, func(ctx context.Context, tx pgx.Tx, d *rocketmq.Delivery) error {
		_, err := tx.Exec(ctx, "INSERT INTO invoices VALUES ($1)", string(d.Body))
		return err
	})
	return handler
}

package database

import (
	"context"
	"database/sql"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"gorm.io/gorm"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/consumer/dedup"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/producer/outbox"
)

// In each of these tests an order passes through the outbox, a broker and dedup, by the manual's code.

var anOrder = &rocketmq.Delivery{Group: "billing", Message: rocketmq.Message{Topic: "orders", ID: "o-1", Body: []byte("o-1")}}

func TestManualForGORM(t *testing.T) {
	skipOnRealCluster(t)
	pool := mysql8.kind("").Open(t)
	db := openGORM(t, mysql8.dialect, pool, gorm.Config{PrepareStmt: true})
	box, store := openShop(t, pool, mysql8.dialect)
	check(t, orderWithGORM(t.Context(), db, box, Order{anOrder.ID}, &anOrder.Message))
	_, handler := invoiceWithGORM(store, db)
	checkInvoicedOnce(t, pool, box, handler)
}

func TestManualForMark(t *testing.T) {
	skipOnRealCluster(t)
	pool := postgres.kind("").Open(t)
	db := openGORM(t, postgres.dialect, pool, gorm.Config{PrepareStmt: true})
	box, store := openShop(t, pool, postgres.dialect)
	check(t, orderWithGORM(t.Context(), db, box, Order{anOrder.ID}, &anOrder.Message))
	checkInvoicedOnce(t, pool, box, invoiceWithMark(store, db))
}

func TestManualForSqlx(t *testing.T) {
	skipOnRealCluster(t)
	db := sqlx.NewDb(postgres.kind("").Open(t), "pgx")
	box, store := openShop(t, db.DB, postgres.dialect)
	check(t, orderWithSqlx(t.Context(), db, box, Order{anOrder.ID}, &anOrder.Message))
	checkInvoicedOnce(t, db.DB, box, invoiceWithSqlx(store, db))
}

// One connection is enough, so the *sql.DB keeps none of the pool's to itself.
func TestManualForPgx(t *testing.T) {
	skipOnRealCluster(t)
	pool := openPgx(t, "&pool_max_conns=1")
	db := openWithPgx(pool)
	t.Cleanup(func() { db.Close() })
	box, store := openShop(t, db, postgres.dialect)
	check(t, orderWithPgx(t.Context(), pool, box, Order{anOrder.ID}, &anOrder.Message))
	checkInvoicedOnce(t, db, box, invoiceWithPgx(store, pool))
}

func openShop(t *testing.T, db *sql.DB, dialect string) (*outbox.Outbox, *dedup.SQL) {
	for _, table := range []string{"orders (id VARCHAR(64))", "invoices (order_id VARCHAR(64))"} {
		_, err := db.ExecContext(t.Context(), "CREATE TABLE "+table)
		check(t, err)
	}
	config := dedup.SQLConfig{Dialect: dedup.Dialect(dialect)}
	check(t, dedup.Migrate(t.Context(), db, config))
	store, err := dedup.OpenSQL(t.Context(), db, config)
	check(t, err)
	t.Cleanup(store.Close)
	return openBox(t, db, dialect), store
}

// checkInvoicedOnce relays the outbox's message, adds a copy of it, and has handler consume both.
func checkInvoicedOnce(t *testing.T, db *sql.DB, box *outbox.Outbox, handler consumer.Handler) {
	cluster := brokertest.Start(t)
	check(t, cluster.CreateTopic("orders", 2))
	cc := cluster.ClientConfig()
	cc.Logger = slog.New(slog.DiscardHandler)
	sender, err := producer.New(producer.Config{ClientConfig: cc})
	check(t, err)
	defer sender.Shutdown(t.Context())
	relay, err := outbox.NewRelay(box, sender, outbox.RelayConfig{})
	check(t, err)
	c, err := consumer.NewPush(consumer.PushConfig{
		ClientConfig: cc, Group: "billing", ConsumeFromWhere: consumer.FromFirstOffset, PersistConsumerOffsetInterval: 10 * time.Millisecond,
	})
	check(t, err)
	check(t, c.Subscribe("orders", consumer.Tags(), handler))

	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	for _, run := range []func(context.Context) error{relay.Run, c.Run} {
		running.Go(func() {
			if err := run(ctx); err != nil {
				t.Error(err)
			}
		})
	}
	sent := cluster.WaitMessages("orders", 1)[0]
	cluster.SeedMessages(&sent.Message)
	cluster.WaitCaughtUp("billing", "orders")
	wantRows(t, db, 1, "orders", "invoices")
}

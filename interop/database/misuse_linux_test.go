package database

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jmoiron/sqlx"
	"gorm.io/gorm"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/consumer/dedup"
	"github.com/rocketmqgo/rocketmq-go/internal/test/dbtest"
	"github.com/rocketmqgo/rocketmq-go/producer/outbox"
)

func wantRefusal(t *testing.T, what string, err error, reason string) {
	t.Helper()
	if !errors.Is(err, rocketmq.ErrInvalid) || !strings.Contains(err.Error(), reason) {
		t.Errorf("%s: got %v, want a refusal that says %q", what, err, reason)
	}
}

func wantRows(t *testing.T, db *sql.DB, want int, tables ...string) {
	t.Helper()
	for _, table := range tables {
		var rows int
		if check(t, db.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM "+table).Scan(&rows)); rows != want {
			t.Errorf("%s has %d rows, want %d", table, rows, want)
		}
	}
}

// The compiler refuses the pools and connections of pgx, so they are not among these.
func TestWhatIsNotATransactionIsRefused(t *testing.T) {
	skipOnRealCluster(t)
	ctx, pool := t.Context(), postgres.kind("").Open(t)
	box, store := openShop(t, pool, postgres.dialect)
	plain, prepared := openGORM(t, postgres.dialect, pool, gorm.Config{}), openGORM(t, postgres.dialect, pool, gorm.Config{PrepareStmt: true})
	conn, err := pool.Conn(ctx)
	check(t, err)
	defer conn.Close()
	ended, cancel := context.WithCancel(ctx)
	cancel()

	for name, test := range map[string]struct {
		tx     dedup.Tx
		reason string
	}{
		"a pool":                   {pool, "*sql.DB is not a transaction"},
		"a connection":             {conn, "*sql.Conn is not a transaction"},
		"sqlx's pool":              {sqlx.NewDb(pool, "pgx"), "*sqlx.DB is not a transaction"},
		"GORM's pool":              {plain.Statement.ConnPool, "is not a transaction"},
		"GORM's prepared pool":     {prepared.WithContext(ctx).Statement.ConnPool, "is not a transaction"},
		"GORM after Begin failed":  {plain.WithContext(ended).Begin().Statement.ConnPool, "nil"},
		"a nil transaction":        {(*sqlx.Tx)(nil), "nil"},
		"nil, of no specific type": {nil, "nil"},
	} {
		_, err := box.EnqueueIn(ctx, test.tx, &anOrder.Message)
		wantRefusal(t, "EnqueueIn with "+name, err, test.reason)
		_, err = store.Mark(ctx, test.tx, nil, anOrder)
		wantRefusal(t, "Mark with "+name, err, test.reason)
	}

	// A transaction that has ended is of the right type, and its library refuses it.
	for _, db := range []*gorm.DB{plain, prepared} {
		tx := db.Begin().Commit().Statement.ConnPool
		_, enqueueErr := box.EnqueueIn(ctx, tx, &anOrder.Message)
		if _, markErr := store.Mark(ctx, tx, nil, anOrder); !errors.Is(enqueueErr, sql.ErrTxDone) || !errors.Is(markErr, sql.ErrTxDone) {
			t.Errorf("after the commit: %v, and %v", enqueueErr, markErr)
		}
	}
	wantRows(t, pool, 0, "rocketmq_outbox", "rocketmq_dedup")
}

func mustNotRun[T any](t *testing.T, layer *dedup.Layer[T]) consumer.Handler {
	return layer.Handler(nil, func(context.Context, T, *rocketmq.Delivery) error {
		t.Error("the handler ran")
		return nil
	})
}

func TestBadArgumentsOfALayerAreRefused(t *testing.T) {
	skipOnRealCluster(t)
	ctx, pool, db := t.Context(), openPgx(t, ""), postgres.kind("").Open(t)
	box, store := openShop(t, db, postgres.dialect)
	sqliteBox, sqliteStore := openShop(t, dbtest.SQLite.Open(t), dbtest.SQLite.Dialect)
	linearizable, err := dedup.OpenSQL(ctx, db, dedup.SQLConfig{Dialect: dedup.PostgreSQL, Isolation: sql.LevelLinearizable})
	check(t, err)
	defer linearizable.Close()

	for reason, handler := range map[string]consumer.Handler{
		"wrap":             mustNotRun(t, dedup.Wrap[*gorm.DB](store, nil)),
		"db":               mustNotRun(t, dedup.Sqlx(store, (*sqlx.DB)(nil))),
		"pool":             mustNotRun(t, dedup.Pgx(store, (*pgxpool.Pool)(nil))),
		"Store":            mustNotRun(t, dedup.Pgx(nil, pool)),
		"needs PostgreSQL": mustNotRun(t, dedup.Pgx(sqliteStore, pool)),
		"Linearizable":     mustNotRun(t, dedup.Pgx(linearizable, pool)),
	} {
		wantRefusal(t, "a handler", handler(ctx, anOrder), reason)
	}
	if held := pool.Stat().AcquiredConns(); held != 0 {
		t.Errorf("%d connections were not given back", held)
	}

	tx, err := pool.Begin(ctx)
	check(t, err)
	defer tx.Rollback(ctx)
	for _, test := range []struct {
		box    *outbox.Outbox
		store  *dedup.SQL
		tx     pgx.Tx
		reason string
	}{{box, store, nil, "tx"}, {nil, nil, tx, "nil"}, {sqliteBox, sqliteStore, tx, "needs PostgreSQL"}} {
		_, err := outbox.EnqueuePgx(ctx, test.box, test.tx, &anOrder.Message)
		wantRefusal(t, "EnqueuePgx", err, test.reason)
		_, err = dedup.MarkPgx(ctx, test.store, test.tx, nil, anOrder)
		wantRefusal(t, "MarkPgx", err, test.reason)
	}
	_, err = dedup.MarkPgx(ctx, store, tx, nil, nil)
	wantRefusal(t, "MarkPgx", err, "Delivery")
}

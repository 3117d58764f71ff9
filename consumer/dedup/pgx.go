package dedup

import (
	"context"
	"database/sql"

	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/sqldb"
)

// These describe the types of pgx without importing it.
type (
	pgxPool[T any] interface {
		Begin(ctx context.Context) (T, error)
		Close() // which keeps out a pgx.Conn, for one goroutine only, and a pgx.Tx, whose Begin makes a savepoint
	}
	pgxTx[Tag pgxCommandTag, Rows pgxRows] interface {
		Exec(ctx context.Context, sql string, args ...any) (Tag, error)
		Query(ctx context.Context, sql string, args ...any) (Rows, error)
		Commit(ctx context.Context) error
		Rollback(ctx context.Context) error
	}
	pgxCommandTag interface{ RowsAffected() int64 }
	pgxRows       interface {
		Next() bool
		Scan(targets ...any) error
		Err() error
		Close()
	}
)

// Pgx returns the layer whose handlers get a pgx.Tx from pool, which is a *pgxpool.Pool
// on the store's database. The compiler infers the type parameters.
//
// A service that has only the pool gets the *sql.DB for [Migrate] and [OpenSQL]
// from pgx's stdlib.OpenDBFromPool.
func Pgx[T pgxTx[Tag, Rows], Tag pgxCommandTag, Rows pgxRows](store *SQL, pool pgxPool[T]) *Layer[T] {
	layer := &Layer[T]{store: store, begin: func(ctx context.Context, _ bool) (transaction, func(context.Context) T, error) {
		own, err := pool.Begin(ctx)
		if err != nil {
			return nil, nil, err
		}
		tx := pgxTransaction[Tag, Rows]{own}
		if err := tx.isolate(ctx, store.options.Isolation); err != nil {
			tx.release()
			return nil, nil, err
		}
		return tx, func(context.Context) T { return own }, nil
	}}
	if store != nil {
		layer.err = store.table.CheckPgx("pool", pool)
	}
	return layer
}

type pgxTransaction[Tag pgxCommandTag, Rows pgxRows] struct{ tx pgxTx[Tag, Rows] }

// isolate uses a statement, since BeginTx would need a value of pgx's own type.
func (t pgxTransaction[Tag, Rows]) isolate(ctx context.Context, level sql.IsolationLevel) error {
	switch level {
	case sql.LevelDefault:
		return nil
	case sql.LevelSnapshot: // as in pgx's driver for database/sql
		level = sql.LevelRepeatableRead
	case sql.LevelReadUncommitted, sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable:
	default:
		return invalid.Fieldf("Isolation", "PostgreSQL has no level %v", level)
	}
	_, err := t.tx.Exec(ctx, "SET TRANSACTION ISOLATION LEVEL "+level.String())
	return err
}

func (t pgxTransaction[Tag, Rows]) exec(ctx context.Context, statement string, args ...any) (int64, error) {
	tag, err := t.tx.Exec(ctx, statement, args...)
	if err != nil {
		return 0, err
	}
	return tag.RowsAffected(), nil
}

func (t pgxTransaction[Tag, Rows]) query(ctx context.Context, query string, args ...any) (sqldb.Rows, error) {
	rows, err := t.tx.Query(ctx, query, args...)
	return closerRows{rows}, err
}

func (t pgxTransaction[Tag, Rows]) commit(ctx context.Context) error { return t.tx.Commit(ctx) }

func (t pgxTransaction[Tag, Rows]) release() {
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	_ = t.tx.Rollback(ctx) // after a commit it does nothing
}

// closerRows gives the rows of pgx the Close of database/sql.
type closerRows struct{ pgxRows }

func (r closerRows) Close() error {
	r.pgxRows.Close()
	return nil
}

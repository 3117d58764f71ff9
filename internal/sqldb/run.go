package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
)

// Querier is a *sql.DB or a *sql.Tx.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// ErrConflict is for work that finds by itself that it has lost a race.
var ErrConflict = errors.New("another transaction changed the same rows")

// IsConflict reports whether err is ErrConflict, a deadlock, a serialization failure or a
// busy SQLite file: the work lost a race, and may well succeed if done again.
func IsConflict(err error) bool {
	type stated interface {
		error
		SQLState() string
	}
	if err == nil || errors.Is(err, ErrConflict) {
		return err != nil
	}
	if e, ok := errors.AsType[stated](err); ok {
		return e.SQLState() == "40001" || e.SQLState() == "40P01"
	}
	// The other drivers have no method for it, and we import none of them.
	// 1020 is a write conflict under the snapshot isolation of MariaDB 11.6 and later.
	text := err.Error()
	return strings.Contains(text, "Error 1213") || strings.Contains(text, "Error 1020") || strings.Contains(text, "database is locked")
}

// Retry calls work again while it ends in a conflict, for a few seconds at most.
func Retry(ctx context.Context, work func() error) error {
	const tries = 16
	pace := backoff.Backoff{Min: 2 * time.Millisecond, Max: 500 * time.Millisecond}
	for try := 1; ; try++ {
		if err := work(); !IsConflict(err) || try == tries || !pace.Wait(ctx) {
			return err
		}
	}
}

// Transact runs work in a transaction, again after a conflict.
func Transact(ctx context.Context, db *sql.DB, work func(*sql.Tx) error) error {
	return transact(ctx, db, nil, work)
}

// Isolated runs work, again after a conflict, so that all its statements reach one
// server and see only committed rows, whatever the database's default isolation is.
func (t Table) Isolated(ctx context.Context, db *sql.DB, work func(Querier) error) error {
	if t.Dialect == SQLite { // it has one server and no dirty reads, and a transaction would block the writers
		return Retry(ctx, func() error { return work(db) })
	}
	// Not READ COMMITTED, at which MySQL refuses to write if its binary log holds statements.
	return transact(ctx, db, &sql.TxOptions{Isolation: sql.LevelRepeatableRead}, func(tx *sql.Tx) error { return work(tx) })
}

func transact(ctx context.Context, db *sql.DB, options *sql.TxOptions, work func(*sql.Tx) error) error {
	return Retry(ctx, func() error {
		tx, err := db.BeginTx(ctx, options)
		if err != nil {
			return err
		}
		defer tx.Rollback()
		if err := work(tx); err != nil {
			return err
		}
		return tx.Commit()
	})
}

// Exec runs one statement by itself, again after a conflict, and returns how many rows it changed.
func Exec(ctx context.Context, db *sql.DB, statement string, args ...any) (changed int64, err error) {
	err = Retry(ctx, func() error {
		changed, err = Changed(db.ExecContext(ctx, statement, args...))
		return err
	})
	return changed, err
}

// Changed turns what ExecContext returns into the number of rows that it changed.
func Changed(result sql.Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// Select returns a value for each row of a query. Columns says where in it they go.
func Select[T any](ctx context.Context, db Querier, columns func(*T) []any, query string, args ...any) ([]T, error) {
	rows, err := db.QueryContext(ctx, query, args...) //nolint:rowserrcheck // Collect does
	if err != nil {
		return nil, err
	}
	return Collect(rows, columns)
}

// Rows is the part of a *sql.Rows that Collect uses.
type Rows interface {
	Next() bool
	Scan(targets ...any) error
	Err() error
	Close() error
}

// Collect is Select for a query that has been started. It closes rows.
func Collect[T any](rows Rows, columns func(*T) []any) ([]T, error) {
	defer rows.Close()
	var all []T
	var row T
	for targets := columns(&row); rows.Next(); all = append(all, row) {
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
	}
	return all, rows.Err()
}

// Only is Select's columns for a query that has one.
func Only[T any](value *T) []any { return []any{value} }

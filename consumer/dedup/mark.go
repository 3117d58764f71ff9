package dedup

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/sqldb"
)

// Tx is a transaction of database/sql or of a library that builds on it: a *sql.Tx,
// a *sqlx.Tx, or the Statement.ConnPool of a *gorm.DB that is in one.
//
// It must also have the Commit and Rollback of a *sql.Tx. GORM's type does not
// declare them, so that is checked at run time.
type Tx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Mark is for a handler that begins its own transaction. It writes the message's
// marker in tx, and reports whether this is the first copy. If so, do the work in
// tx and commit. If not, skip the work. After an error, roll tx back and fail the message.
//
// Call it first in tx. While another transaction holds the marker, it waits for
// that one's outcome. It refuses a tx that is not a transaction.
func (s *SQL) Mark(ctx context.Context, tx Tx, key KeyFunc, d *rocketmq.Delivery) (first bool, err error) {
	if err := sqldb.CheckTx(tx); err != nil {
		return false, err
	}
	return s.mark(ctx, sqlStatements{tx}, key, d)
}

// MarkPgx is [SQL.Mark] for a pgx.Tx. The compiler infers the type parameters.
func MarkPgx[Tag pgxCommandTag, Rows pgxRows](ctx context.Context, store *SQL, tx pgxTx[Tag, Rows], key KeyFunc, d *rocketmq.Delivery) (first bool, err error) {
	if store == nil {
		return false, errNilStore
	}
	if err := store.table.CheckPgx("tx", tx); err != nil {
		return false, err
	}
	return store.mark(ctx, pgxTransaction[Tag, Rows]{tx}, key, d)
}

func (s *SQL) mark(ctx context.Context, tx statements, key KeyFunc, d *rocketmq.Delivery) (first bool, err error) {
	if d == nil {
		return false, invalid.Field("Delivery", "it is nil")
	}
	id, err := key.identify(d)
	if err != nil {
		return false, err
	}
	markers, legacy := markersOf([]identity{id})
	rows, err := s.insertMarkers(ctx, tx, markers, legacy)
	if err == nil && id.seenBy(rows.Seen) {
		err = rows.keepOnly(ctx, nil) // the caller may commit all the same
	} else {
		first = err == nil
	}
	if err != nil {
		return false, fmt.Errorf("dedup: marking message %q: %w", d.ID, err)
	}
	return first, nil
}

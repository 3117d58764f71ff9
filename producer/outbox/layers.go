package outbox

import (
	"context"
	"database/sql"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/sqldb"
)

// Tx is a transaction of a library that builds on database/sql: a *sqlx.Tx, or
// the Statement.ConnPool of a *gorm.DB that is in one.
//
// It must also have the Commit and Rollback of a *sql.Tx. GORM's type does not
// declare them, so that is checked at run time.
type Tx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// EnqueueIn is [Outbox.Enqueue] for GORM, sqlx and the like. It refuses a tx that is not a transaction.
//
//	box.EnqueueIn(ctx, tx.Statement.ConnPool, msg) // tx is a *gorm.DB
//	box.EnqueueIn(ctx, tx, msg)                    // tx is a *sqlx.Tx
func (o *Outbox) EnqueueIn(ctx context.Context, tx Tx, msgs ...*rocketmq.Message) ([]string, error) {
	if err := sqldb.CheckTx(tx); err != nil {
		return nil, err
	}
	return o.enqueue(msgs, func(statement string, args []any) error {
		_, err := tx.ExecContext(ctx, statement, args...)
		return err
	})
}

// pgxTx is a pgx.Tx, described without importing pgx. Commit is there to keep out pools and connections.
type pgxTx[CommandTag any] interface {
	Exec(ctx context.Context, sql string, args ...any) (CommandTag, error)
	Commit(ctx context.Context) error
}

// EnqueuePgx is [Outbox.Enqueue] for a pgx.Tx. The compiler infers the type parameter.
//
// A service that has only a *pgxpool.Pool gets the *sql.DB for [Migrate] and
// [Open] from pgx's stdlib.OpenDBFromPool.
func EnqueuePgx[CommandTag any](ctx context.Context, box *Outbox, tx pgxTx[CommandTag], msgs ...*rocketmq.Message) ([]string, error) {
	if box == nil {
		return nil, invalid.Field("Outbox", "it is nil")
	}
	if err := box.table.CheckPgx("tx", tx); err != nil {
		return nil, err
	}
	return box.enqueue(msgs, func(statement string, args []any) error {
		_, err := tx.Exec(ctx, statement, args...)
		return err
	})
}

package dedup

import (
	"context"
	"database/sql"

	"github.com/rocketmqgo/rocketmq-go/internal/sqldb"
)

// sqlxDB and sqlxConn are a *sqlx.DB and a *sqlx.Conn, described without importing sqlx.
type (
	sqlxDB[T, Conn any] interface {
		BeginTxx(ctx context.Context, options *sql.TxOptions) (T, error)
		Connx(ctx context.Context) (Conn, error)
	}
	sqlxConn[T any] interface {
		sqlConn
		BeginTxx(ctx context.Context, options *sql.TxOptions) (T, error)
	}
)

// Sqlx returns the layer whose handlers get a *sqlx.Tx from db, which is a *sqlx.DB
// on the store's database. The compiler infers the type parameters.
func Sqlx[T sqlTx, Conn sqlxConn[T]](store *SQL, db sqlxDB[T, Conn]) *Layer[T] {
	return &Layer[T]{
		store: store, err: sqldb.NotNil("db", db),
		begin: func(ctx context.Context, batch bool) (transaction, func(context.Context) T, error) {
			own, tx, err := sqlPool[T, Conn]{db.BeginTxx, db.Connx, Conn.BeginTxx}.begin(ctx, store, batch)
			return tx, func(context.Context) T { return own }, err
		},
	}
}

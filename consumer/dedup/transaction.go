package dedup

import (
	"context"
	"database/sql"
	"database/sql/driver"

	"github.com/rocketmqgo/rocketmq-go/internal/sqldb"
)

// statements runs SQL in a transaction of any library.
type statements interface {
	exec(ctx context.Context, statement string, args ...any) (changed int64, err error)
	query(ctx context.Context, query string, args ...any) (sqldb.Rows, error)
}

// transaction is one that this package has begun.
type transaction interface {
	statements
	commit(ctx context.Context) error

	// release rolls back unless commit has succeeded. If that fails, the database does it when the connection ends.
	release()
}

// sqlTx and sqlConn are a *sql.Tx and a *sql.Conn, or types that embed them.
type (
	sqlTx interface {
		Tx
		Commit() error
		Rollback() error
	}
	sqlConn interface {
		ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
		Raw(use func(driverConn any) error) error
		Close() error
	}
)

// sqlPool is the calls by which database/sql or sqlx begins a transaction.
type sqlPool[T sqlTx, Conn sqlConn] struct {
	beginTx func(context.Context, *sql.TxOptions) (T, error)
	conn    func(context.Context) (Conn, error)
	beginOn func(Conn, context.Context, *sql.TxOptions) (T, error)
}

func (s *SQL) begin(ctx context.Context, batch bool) (*sql.Tx, transaction, error) {
	return sqlPool[*sql.Tx, *sql.Conn]{s.db.BeginTx, s.db.Conn, (*sql.Conn).BeginTx}.begin(ctx, s, batch)
}

// begin turns autocommit off for a batch on MySQL. There a deadlock ends the
// transaction, and a handler that went on with its next message would commit
// each statement by itself, without a marker.
func (p sqlPool[T, Conn]) begin(ctx context.Context, s *SQL, batch bool) (own T, _ transaction, err error) {
	if s.table.Dialect != sqldb.MySQL || !batch {
		if own, err = p.beginTx(ctx, &s.options); err != nil {
			return own, nil, err
		}
		return own, &sqlTransaction{sqlStatements: sqlStatements{own}, tx: own}, nil
	}
	conn, err := p.conn(ctx)
	if err != nil {
		return own, nil, err
	}
	if _, err = conn.ExecContext(ctx, "SET @rocketmq_autocommit = @@autocommit, autocommit = 0"); err == nil {
		own, err = p.beginOn(conn, ctx, &s.options)
	}
	if err != nil {
		returnConn(conn, false)
		return own, nil, err
	}
	return own, &sqlTransaction{sqlStatements: sqlStatements{own}, tx: own, conn: conn}, nil
}

type sqlStatements struct{ tx Tx }

func (s sqlStatements) exec(ctx context.Context, statement string, args ...any) (int64, error) {
	return sqldb.Changed(s.tx.ExecContext(ctx, statement, args...))
}

func (s sqlStatements) query(ctx context.Context, query string, args ...any) (sqldb.Rows, error) {
	return s.tx.QueryContext(ctx, query, args...) //nolint:rowserrcheck // the caller reads the rows
}

type sqlTransaction struct {
	sqlStatements
	tx        sqlTx
	conn      sqlConn // set while its autocommit is off
	committed bool
}

// commit needs no context, since database/sql watches the one that began the transaction.
func (t *sqlTransaction) commit(context.Context) error {
	err := t.tx.Commit()
	t.committed = err == nil
	return err
}

func (t *sqlTransaction) release() {
	ended := t.committed || t.tx.Rollback() == nil
	if t.conn != nil {
		returnConn(t.conn, ended)
	}
}

// returnConn gives the pool its connection back as it was, or else closes it.
// Turning autocommit on commits, so the transaction must be known to have ended.
func returnConn(conn sqlConn, ended bool) {
	defer conn.Close()
	if ended {
		ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
		defer cancel()
		if _, err := conn.ExecContext(ctx, "SET autocommit = @rocketmq_autocommit"); err == nil {
			return
		}
	}
	_ = conn.Raw(func(any) error { return driver.ErrBadConn })
}

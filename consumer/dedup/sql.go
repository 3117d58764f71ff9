package dedup

import (
	"cmp"
	"context"
	"database/sql"
	"log/slog"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/internal/sqldb"
)

// TxHandler processes a message in tx, which already holds the message's marker.
// It must not end tx, and must return any error of a statement. After a deadlock
// or a serialization failure it is called again, so it should have no other effects.
type TxHandler func(ctx context.Context, tx *sql.Tx, d *rocketmq.Delivery) error

// TxBatchHandler is a [TxHandler] for a batch.
type TxBatchHandler func(ctx context.Context, tx *sql.Tx, batch []*rocketmq.Delivery) error

// SQL keeps markers in a database. It is a [Store], but a handler that writes
// to that database belongs in [SQL.Handler] or [SQL.BatchHandler]: under
// [Middleware] it would wait for a second connection while its claim holds one.
type SQL struct {
	db        *sql.DB
	table     sqldb.Table
	retention time.Duration
	options   sql.TxOptions
	insertOne string

	// writer is a lock for writing on SQLite, and nil elsewhere. SQLite has one
	// writer at a time and lets the others poll, which starves some of them.
	writer chan struct{}

	stop    context.CancelFunc
	stopped chan struct{}
}

// OpenSQL checks that db has the tables at [SchemaVersion], and starts to delete
// expired markers in the background, until [SQL.Close].
func OpenSQL(ctx context.Context, db *sql.DB, config SQLConfig) (*SQL, error) {
	schema, err := config.schema()
	if err := cmp.Or(err, invalid.Duration("Retention", config.Retention), config.checkIsolation()); err != nil {
		return nil, err
	}
	if err := schema.Check(ctx, db); err != nil {
		return nil, err
	}
	s := &SQL{
		db: db, table: schema.Table, retention: cmp.Or(config.Retention, defaultRetention),
		options: sql.TxOptions{Isolation: cmp.Or(config.Isolation, sql.IsolationLevel(config.IsolationLevel))}, stopped: make(chan struct{}),
	}
	s.insertOne = s.insert(1)
	if s.table.Dialect == sqldb.SQLite {
		s.writer = make(chan struct{}, 1)
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	go s.expire(ctx, session.LoggerOrDefault(config.Logger))
	return s, nil
}

// Close stops the deletion of expired markers. It leaves the database open.
func (s *SQL) Close() {
	s.stop()
	<-s.stopped
}

// Handler returns a handler that commits the work of handle together with the
// message's marker, and skips a message that has one.
func (s *SQL) Handler(key KeyFunc, handle TxHandler) consumer.Handler {
	return s.plain().Handler(key, handle)
}

// BatchHandler is [SQL.Handler] with one transaction for a batch. Handle gets
// one copy of each message that is new, and is not called if there is none.
//
// If it fails some with a [consumer.BatchError], the transaction may hold half
// of their work. So it is rolled back, and handle is called again in a new one
// with the rest: in the ordered modes, those that are not behind a failed one.
func (s *SQL) BatchHandler(key KeyFunc, handle TxBatchHandler) consumer.BatchHandler {
	return s.plain().BatchHandler(key, handle)
}

func (s *SQL) plain() *Layer[*sql.Tx] {
	return Wrap(s, func(_ context.Context, tx *sql.Tx) *sql.Tx { return tx })
}

func (s *SQL) expire(ctx context.Context, log *slog.Logger) {
	defer close(s.stopped)
	for {
		pause := min(max(s.retention/10, 10*time.Millisecond), time.Minute)
		if more, err := s.expireSome(ctx); more {
			pause = time.Millisecond
		} else if err != nil && ctx.Err() == nil {
			log.Warn("deleting expired dedup markers failed", "table", s.table.Name, "error", err)
		}
		if !backoff.Sleep(ctx, pause) {
			return
		}
	}
}

// expireSome deletes few markers, and by their keys, so that it holds up no handler for long.
func (s *SQL) expireSome(ctx context.Context) (more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err := s.lockWriter(ctx); err != nil {
		return false, err
	}
	defer s.unlockWriter()
	// As a subquery the time is a constant, which every database can look up in the index.
	old, err := sqldb.Select(ctx, s.db, sqldb.Only[[]byte],
		s.table.SQL("SELECT marker FROM {table} WHERE expires_ms < (SELECT {now}) ORDER BY expires_ms LIMIT ?"), sqldb.MaxList)
	if err != nil || len(old) == 0 {
		return false, err
	}
	// Another instance may have deleted one meanwhile, and a handler written it anew.
	statement, args := sqldb.Delete(s.table, "marker", old, "expires_ms + 0 < {now}")
	_, err = sqldb.Exec(ctx, s.db, statement, args...)
	return err == nil && len(old) == sqldb.MaxList, err
}

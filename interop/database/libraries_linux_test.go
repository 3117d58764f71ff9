package database

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"
	gormmysql "gorm.io/driver/mysql"
	gormpostgres "gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer/dedup"
	"github.com/rocketmqgo/rocketmq-go/internal/test/dbtest"
	"github.com/rocketmqgo/rocketmq-go/producer/outbox"
)

func TestGORM(t *testing.T) {
	for name, config := range map[string]gorm.Config{"plain": {}, "prepared": {PrepareStmt: true}} {
		for _, s := range []*server{postgres, mariadb, mysql8} {
			t.Run(name+"/"+s.dialect, func(t *testing.T) {
				skipOnRealCluster(t)
				dbtest.Through(t, s.dialect, func(t *testing.T) dbtest.Library[*gorm.DB] {
					pool := s.kind("").Open(t)
					return gormLibrary(pool, openGORM(t, s.dialect, pool, config))
				})
			})
		}
	}
}

// Code that a handler calls may use db.Transaction, and enqueue the next message.
func TestGORMNestsInAHandlersTransaction(t *testing.T) {
	skipOnRealCluster(t)
	pool := mysql8.kind("").Open(t)
	box, store := openShop(t, pool, mysql8.dialect)
	layer, _ := invoiceWithGORM(store, openGORM(t, mysql8.dialect, pool, gorm.Config{PrepareStmt: true}))
	errGivenUp := errors.New("given up")
	for committed, outcome := range []error{errGivenUp, nil} {
		err := layer.Handler(nil, func(ctx context.Context, tx *gorm.DB, d *rocketmq.Delivery) error {
			for _, inner := range []error{errGivenUp, nil} {
				if err := tx.Session(&gorm.Session{PrepareStmt: true}).Transaction(func(tx *gorm.DB) error {
					_, err := box.EnqueueIn(ctx, tx.Statement.ConnPool, &d.Message)
					return errors.Join(err, tx.Create(&Invoice{OrderID: d.ID}).Error, inner)
				}); !errors.Is(err, inner) {
					t.Errorf("the inner transaction: got %v, want %v", err, inner)
				}
			}
			return outcome
		})(t.Context(), anOrder)
		if !errors.Is(err, outcome) {
			t.Errorf("got %v, want %v", err, outcome)
		}
		wantRows(t, pool, committed, "invoices", "rocketmq_outbox", "rocketmq_dedup")
	}
}

func TestSqlx(t *testing.T) {
	for _, p := range products {
		t.Run(p.dialect, func(t *testing.T) {
			skipOnRealCluster(t)
			dbtest.Through(t, p.dialect, func(t *testing.T) dbtest.Library[*sqlx.Tx] {
				driver := map[string]string{"sqlite": "sqlite3", "postgresql": "pgx", "mariadb": "mysql", "mysql": "mysql"}[p.dialect]
				return sqlxLibrary(sqlx.NewDb(open(t, p.dialect, p.newDatabase(t), nil), driver))
			})
		})
	}
}

// The simple protocol is what a service behind PgBouncer may use.
func TestPgx(t *testing.T) {
	for _, mode := range []string{"cache_statement", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			skipOnRealCluster(t)
			dbtest.Through(t, postgres.dialect, func(t *testing.T) dbtest.Library[pgx.Tx] {
				pool := openPgx(t, "&pool_max_conns=8&default_query_exec_mode="+mode)
				db := stdlib.OpenDBFromPool(pool)
				t.Cleanup(func() { db.Close() })
				return pgxLibrary(db, pool)
			})
		})
	}
}

func openGORM(t *testing.T, dialect string, pool *sql.DB, config gorm.Config) *gorm.DB {
	driver := gormmysql.New(gormmysql.Config{Conn: pool})
	if dialect == postgres.dialect {
		driver = gormpostgres.New(gormpostgres.Config{Conn: pool})
	}
	config.Logger = logger.Discard
	db, err := gorm.Open(driver, &config)
	check(t, err)
	return db
}

// openPgx returns a pool on a new database. Settings are the end of its DSN.
func openPgx(t *testing.T, settings string) *pgxpool.Pool {
	pool, err := pgxpool.New(t.Context(), postgres.newDatabase(t)+settings)
	check(t, err)
	t.Cleanup(pool.Close)
	return pool
}

type effect struct{ ID string }

func gormLibrary(pool *sql.DB, db *gorm.DB) dbtest.Library[*gorm.DB] {
	return dbtest.Library[*gorm.DB]{
		DB: pool,
		Transact: func(ctx context.Context, work func(*gorm.DB) error) error {
			return db.WithContext(ctx).Transaction(work)
		},
		Rollback: func(_ context.Context, tx *gorm.DB) error { return tx.Rollback().Error },
		Exec:     func(_ context.Context, tx *gorm.DB, statement string) error { return tx.Exec(statement).Error },
		// Create would begin and commit a transaction of its own, if GORM did not know that it is in one.
		Write: func(_ context.Context, tx *gorm.DB, id string) error { return tx.Create(&effect{id}).Error },
		Count: func(ctx context.Context, tx *gorm.DB) (int, error) {
			n, err := gorm.G[effect](tx).Count(ctx, "*")
			return int(n), err
		},
		Enqueue: func(ctx context.Context, box *outbox.Outbox, tx *gorm.DB, msgs ...*rocketmq.Message) ([]string, error) {
			return box.EnqueueIn(ctx, tx.Statement.ConnPool, msgs...)
		},
		Mark: func(ctx context.Context, store *dedup.SQL, tx *gorm.DB, d *rocketmq.Delivery) (bool, error) {
			return store.Mark(ctx, tx.Statement.ConnPool, nil, d)
		},
		Layer: func(store *dedup.SQL) *dedup.Layer[*gorm.DB] {
			layer, _ := invoiceWithGORM(store, db)
			return layer
		},
	}
}

func sqlxLibrary(db *sqlx.DB) dbtest.Library[*sqlx.Tx] {
	return dbtest.Library[*sqlx.Tx]{
		DB: db.DB,
		Transact: func(ctx context.Context, work func(*sqlx.Tx) error) error {
			tx, err := db.BeginTxx(ctx, nil)
			if err != nil {
				return err
			}
			defer tx.Rollback()
			if err := work(tx); err != nil {
				return err
			}
			return tx.Commit()
		},
		Rollback: func(_ context.Context, tx *sqlx.Tx) error { return tx.Rollback() },
		Exec: func(ctx context.Context, tx *sqlx.Tx, statement string) error {
			_, err := tx.ExecContext(ctx, statement)
			return err
		},
		// Named parameters work only in a transaction that knows its driver.
		Write: func(ctx context.Context, tx *sqlx.Tx, id string) error {
			_, err := tx.NamedExecContext(ctx, "INSERT INTO effects (id) VALUES (:id)", effect{id})
			return err
		},
		Count: func(ctx context.Context, tx *sqlx.Tx) (n int, err error) {
			err = tx.GetContext(ctx, &n, "SELECT COUNT(*) FROM effects")
			return n, err
		},
		Enqueue: func(ctx context.Context, box *outbox.Outbox, tx *sqlx.Tx, msgs ...*rocketmq.Message) ([]string, error) {
			return box.EnqueueIn(ctx, tx, msgs...)
		},
		Mark: func(ctx context.Context, store *dedup.SQL, tx *sqlx.Tx, d *rocketmq.Delivery) (bool, error) {
			return store.Mark(ctx, tx, nil, d)
		},
		Layer: func(store *dedup.SQL) *dedup.Layer[*sqlx.Tx] { return dedup.Sqlx(store, db) },
	}
}

func pgxLibrary(db *sql.DB, pool *pgxpool.Pool) dbtest.Library[pgx.Tx] {
	return dbtest.Library[pgx.Tx]{
		DB:       db,
		Transact: func(ctx context.Context, work func(pgx.Tx) error) error { return pgx.BeginFunc(ctx, pool, work) },
		Rollback: func(ctx context.Context, tx pgx.Tx) error { return tx.Rollback(ctx) },
		Exec: func(ctx context.Context, tx pgx.Tx, statement string) error {
			_, err := tx.Exec(ctx, statement)
			return err
		},
		Write: func(ctx context.Context, tx pgx.Tx, id string) error {
			_, err := tx.CopyFrom(ctx, pgx.Identifier{"effects"}, []string{"id"}, pgx.CopyFromRows([][]any{{id}}))
			return err
		},
		Count: func(ctx context.Context, tx pgx.Tx) (n int, err error) {
			err = tx.QueryRow(ctx, "SELECT COUNT(*) FROM effects").Scan(&n)
			return n, err
		},
		Enqueue: func(ctx context.Context, box *outbox.Outbox, tx pgx.Tx, msgs ...*rocketmq.Message) ([]string, error) {
			return outbox.EnqueuePgx(ctx, box, tx, msgs...)
		},
		Mark: func(ctx context.Context, store *dedup.SQL, tx pgx.Tx, d *rocketmq.Delivery) (bool, error) {
			return dedup.MarkPgx(ctx, store, tx, nil, d)
		},
		Layer: func(store *dedup.SQL) *dedup.Layer[pgx.Tx] { return dedup.Pgx(store, pool) },
	}
}

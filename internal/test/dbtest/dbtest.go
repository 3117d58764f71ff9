// Package dbtest holds the tests of the outbox and the de-duplication store that
// must pass on every database. The two packages run them on SQLite, and the
// interop module on PostgreSQL, MariaDB and MySQL. It imports no driver.
package dbtest

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/sqldb"
)

// Kind is a database product.
type Kind struct {
	Dialect string

	// Open returns a new, empty database that lasts as long as the test.
	Open func(t testing.TB) *sql.DB
}

// SQLiteDSN names a new database file for modernc.org/sqlite, with the settings that the manual advises.
func SQLiteDSN(t testing.TB) string {
	return "file:" + filepath.Join(t.TempDir(), "test.db") + "?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_txlock=immediate"
}

// SQLite needs the caller to import modernc.org/sqlite.
var SQLite = Kind{Dialect: "sqlite", Open: func(t testing.TB) *sql.DB {
	db, err := sql.Open("sqlite", SQLiteDSN(t))
	check(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}}

// database is one test's database.
type database struct {
	*sql.DB
	t       *testing.T
	dialect string
}

// run gives each test a database, and names it after its function.
func run(t *testing.T, kind Kind, tests ...func(*testing.T, database)) {
	for _, test := range tests {
		name := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
		t.Run(name[strings.LastIndex(name, ".")+1:], func(t *testing.T) {
			t.Parallel()
			test(t, database{kind.Open(t), t, kind.Dialect})
		})
	}
}

// SQL spells a statement's parameters for the dialect.
func SQL(dialect, statement string) string {
	table, _ := sqldb.NewTable(dialect, "", "unused")
	return table.SQL(statement)
}

func (db database) exec(statement string, args ...any) {
	db.t.Helper()
	_, err := db.Exec(SQL(db.dialect, statement), args...)
	check(db.t, err)
}

func (db database) number(query string) (n int64) {
	db.t.Helper()
	check(db.t, db.QueryRow(query).Scan(&n))
	return n
}

func (db database) begin() *sql.Tx {
	db.t.Helper()
	tx, err := db.Begin()
	check(db.t, err)
	db.t.Cleanup(func() { _ = tx.Rollback() })
	return tx
}

// apply runs a printed schema as a migration tool would.
func (db database) apply(script string) {
	db.t.Helper()
	for statement := range strings.SplitSeq(script, ";") {
		if strings.TrimSpace(statement) != "" {
			db.exec(statement)
		}
	}
}

func (db database) needTwoWriters() {
	if db.dialect == SQLite.Dialect {
		db.t.Skip("SQLite has one writer at a time")
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %.500s, want %.500s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// moment is how long a test watches for something that must not happen. A
// database has a clock of its own, so these tests cannot use a fake one.
const moment = 200 * time.Millisecond

func eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !cond(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited a minute in vain for: %s", what)
		}
	}
}

// background runs work until the returned function is called, or the test ends.
func background(t testing.TB, work func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := work(ctx); err != nil {
			t.Error(err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// transcript is a log that a test can read.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *transcript) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *transcript) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *transcript) has(text string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Contains(l.text.String(), text)
}

// awkwardKeys are all different, though some collation or column would take two of them for one.
var awkwardKeys = []string{
	"order", "Order", "ORDER", "order ", "ordér", "orde\u0301r", "straße", "strasse", "订单", "訂單", "😀", "😁", "a\x00b", "a\x00c",
	"'); DROP TABLE effects; --", "?", "$1", "{table}", strings.Repeat("k", 20_000) + "1", strings.Repeat("k", 20_000) + "2",
}

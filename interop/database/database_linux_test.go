package database

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"os"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/rocketmqgo/rocketmq-go/internal/test/dbtest"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
)

func TestMain(m *testing.M) {
	if job := os.Getenv(jobEnv); job != "" {
		fmt.Fprintln(os.Stderr, work(job))
		os.Exit(1)
	}
	testcluster.Main(m, postgres.stop, mariadb.stop, mysql8.stop)
}

// product is a kind of database.
type product struct {
	dialect     string
	newDatabase func(testing.TB) (dsn string)
}

var products = []product{
	{"sqlite", dbtest.SQLiteDSN},
	{postgres.dialect, postgres.newDatabase},
	{mariadb.dialect, mariadb.newDatabase},
	{mysql8.dialect, mysql8.newDatabase},
}

func TestDedup(t *testing.T)  { onServers(t, dbtest.Dedup) }
func TestOutbox(t *testing.T) { onServers(t, dbtest.Outbox) }

func TestLongBacklog(t *testing.T) {
	skipOnRealCluster(t)
	for _, s := range []*server{postgres, mariadb, mysql8} {
		t.Run(s.dialect, func(t *testing.T) { dbtest.LongBacklog(t, s.kind("")) })
	}
}

// kind makes databases on the server. Settings are those of each session, as the end of a DSN.
func (s *server) kind(settings string) dbtest.Kind {
	return dbtest.Kind{Dialect: s.dialect, Open: func(t testing.TB) *sql.DB { return open(t, s.dialect, s.newDatabase(t)+settings, nil) }}
}

// onServers runs the tests at each server's own default isolation, and at the others that an operator may choose.
func onServers(t *testing.T, tests func(*testing.T, dbtest.Kind)) {
	skipOnRealCluster(t)
	for _, setUp := range []struct {
		name     string
		server   *server
		settings string
	}{
		{"postgresql", postgres, ""},
		{"postgresql-serializable", postgres, "&default_transaction_isolation=serializable"},
		{"mariadb", mariadb, ""},
		{"mariadb-read-uncommitted", mariadb, "?tx_isolation='READ-UNCOMMITTED'"},
		{"mariadb-serializable", mariadb, "?tx_isolation='SERIALIZABLE'"},
		{"mysql", mysql8, ""},
		{"mysql-read-committed", mysql8, "?transaction_isolation='READ-COMMITTED'"},
	} {
		t.Run(setUp.name, func(t *testing.T) { tests(t, setUp.server.kind(setUp.settings)) })
	}
}

func skipOnRealCluster(t *testing.T) {
	if os.Getenv(testcluster.VersionEnv) != "" {
		t.Skip("these tests bring their own embedded cluster")
	}
}

func open(t testing.TB, dialect, dsn string, wrap func(net.Conn) net.Conn) *sql.DB {
	t.Helper()
	db, err := connect(dialect, dsn, wrap)
	check(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

// connect opens a database with its driver's defaults. Wrap, if not nil, gets each connection to a server.
func connect(dialect, dsn string, wrap func(net.Conn) net.Conn) (*sql.DB, error) {
	return connectThrough(dialect, dsn, dialer(wrap))
}

func connectThrough(dialect, dsn string, dial func(ctx context.Context, network, addr string) (net.Conn, error)) (*sql.DB, error) {
	switch dialect {
	case postgres.dialect:
		config, err := pgx.ParseConfig(dsn)
		if err != nil {
			return nil, err
		}
		config.DialFunc = dial
		return stdlib.OpenDB(*config), nil
	case mariadb.dialect, mysql8.dialect:
		config, err := mysql.ParseDSN(dsn)
		if err != nil {
			return nil, err
		}
		config.DialFunc, config.Logger = dial, &mysql.NopLogger{}
		connector, err := mysql.NewConnector(config)
		if err != nil {
			return nil, err
		}
		return sql.OpenDB(connector), nil
	default:
		return sql.Open("sqlite", dsn)
	}
}

func dialer(wrap func(net.Conn) net.Conn) func(ctx context.Context, network, addr string) (net.Conn, error) {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err == nil && wrap != nil {
			conn = wrap(conn)
		}
		return conn, err
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

package database

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/test/dbtest"
)

// another returns a server of the same kind, which runs until the test ends.
func (s *server) another(t *testing.T, password string, prepare func(s *server, port, password string) ([]string, string, error)) *server {
	other := &server{dialect: s.dialect, builtIn: s.builtIn, quit: s.quit, keepRoot: s.keepRoot, password: password, prepare: prepare}
	t.Cleanup(other.stop)
	other.once.Do(func() { check(t, other.start()) })
	return other
}

func (s *server) exec(t *testing.T, statement string) {
	t.Helper()
	_, err := s.admin.ExecContext(t.Context(), statement)
	check(t, err)
}

func (s *server) text(t *testing.T, query string) (value string) {
	t.Helper()
	check(t, s.admin.QueryRowContext(t.Context(), query).Scan(&value))
	return value
}

// await repeats a query until it gives the wanted value.
func (s *server) await(t *testing.T, query, want string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); s.text(t, query) != want; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%s never gave %s", query, want)
		}
	}
}

// failOver runs the test through one address that moves to the standby, as a DNS name or a virtual IP does.
func failOver(t *testing.T, primary, standby *server, stopReplication, promote func()) {
	var current atomic.Pointer[server]
	current.Store(primary)
	db, err := connectThrough(primary.dialect, primary.newDatabase(t), func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, "127.0.0.1:"+current.Load().port)
	})
	check(t, err)
	t.Cleanup(func() { db.Close() })
	db.SetMaxIdleConns(0) // or the test's own next statement would fail on a connection to the dead server
	dbtest.OutboxAcross(t, dbtest.Failover{Dialect: primary.dialect, DB: db, StopReplication: stopReplication, Promote: func() {
		primary.stop()
		promote()
		current.Store(standby)
	}})
}

func TestOutboxAcrossAPostgreSQLFailover(t *testing.T) {
	skipOnRealCluster(t)
	t.Parallel()
	primary := postgres.another(t, "", preparePostgres)
	standby := postgres.another(t, primary.password, func(s *server, port, password string) ([]string, string, error) {
		return preparePostgresWith(s, port, password, "pg_basebackup", "-d", fmt.Sprintf(primary.dsn, primary.builtIn), "--write-recovery-conf", "--checkpoint=fast")
	})
	failOver(t, primary, standby, func() {
		standby.await(t, "SELECT pg_last_wal_replay_lsn() >= '"+primary.text(t, "SELECT pg_current_wal_lsn()::text")+"'", "true")
		standby.exec(t, "ALTER SYSTEM SET primary_conninfo = ''")
		standby.exec(t, "SELECT pg_reload_conf()")
		standby.await(t, "SELECT COUNT(*) FROM pg_stat_wal_receiver", "0")
	}, func() { standby.await(t, "SELECT pg_promote()", "true") })
}

func TestOutboxAcrossAMariaDBFailover(t *testing.T) {
	skipOnRealCluster(t)
	t.Parallel()
	replicating := func(s *server, port, password string) ([]string, string, error) {
		args, dsn, err := prepareMariaDB(s, port, password)
		return append(args, "--log-bin=binary", "--relay-log=relay", "--server-id="+port), dsn, err
	}
	primary := mariadb.another(t, "", replicating)
	standby := mariadb.another(t, primary.password, replicating)
	primary.exec(t, "RESET MASTER") // the standby has made its own account
	standby.exec(t, fmt.Sprintf("CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = %s, MASTER_USER = 'test', MASTER_PASSWORD = '%s'", primary.port, primary.password))
	standby.exec(t, "START SLAVE")
	failOver(t, primary, standby, func() {
		standby.await(t, "SELECT @@gtid_slave_pos", primary.text(t, "SELECT @@gtid_binlog_pos"))
		standby.exec(t, "STOP SLAVE")
	}, func() { standby.exec(t, "RESET SLAVE ALL") })
}

func TestOutboxAcrossAMySQLFailover(t *testing.T) {
	skipOnRealCluster(t)
	t.Parallel()
	replicating := func(s *server, port, password string) ([]string, string, error) {
		args, dsn, err := prepareMySQL(s, port, password)
		return append(args, "--gtid-mode=ON", "--enforce-gtid-consistency", "--relay-log=relay", "--server-id="+port), dsn, err
	}
	primary := mysql8.another(t, "", replicating)
	standby := mysql8.another(t, primary.password, replicating)
	primary.exec(t, "RESET BINARY LOGS AND GTIDS") // the standby has made its own account
	standby.exec(t, fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %s, SOURCE_USER = 'test', SOURCE_PASSWORD = '%s', GET_SOURCE_PUBLIC_KEY = 1", primary.port, primary.password))
	standby.exec(t, "START REPLICA")
	failOver(t, primary, standby, func() {
		standby.await(t, "SELECT GTID_SUBSET('"+primary.text(t, "SELECT @@gtid_executed")+"', @@gtid_executed)", "1")
		standby.exec(t, "STOP REPLICA")
	}, func() { standby.exec(t, "RESET REPLICA ALL") })
}

package database

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// server is a database server that starts when a test first needs it.
type server struct {
	dialect string
	// prepare makes the data directory, and returns the server's command line and its DSN, with a %s for the database.
	prepare  func(s *server, port, password string) (args []string, dsn string, err error)
	builtIn  string // a database that exists from the start
	quit     syscall.Signal
	password string // a random one if empty
	keepRoot bool   // its program is in our cache directory, which another account may not be able to read

	once      sync.Once
	err       error
	dir       string
	account   *syscall.Credential // nil for our own
	port, dsn string
	process   *exec.Cmd
	exited    chan struct{}
	admin     *sql.DB
}

var (
	postgres = &server{dialect: "postgresql", prepare: preparePostgres, builtIn: "postgres", quit: syscall.SIGQUIT}
	mariadb  = &server{dialect: "mariadb", prepare: prepareMariaDB, quit: syscall.SIGKILL}
	mysql8   = &server{dialect: "mysql", prepare: prepareMySQL, quit: syscall.SIGKILL, keepRoot: true}
)

func preparePostgres(s *server, port, password string) ([]string, string, error) {
	if err := os.WriteFile(filepath.Join(s.dir, "password"), []byte(password), 0o644); err != nil {
		return nil, "", err
	}
	return preparePostgresWith(s, port, password, "initdb", "-U", "test", "--pwfile=password", "--auth=password", "--no-locale", "-E", "UTF8")
}

// preparePostgresWith has one of PostgreSQL's tools make the data directory.
func preparePostgresWith(s *server, port, password, tool string, args ...string) ([]string, string, error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(found) == 0 {
		return nil, "", errors.New("install the Debian package postgresql")
	}
	bin := filepath.Dir(found[len(found)-1])
	if out, err := s.command(bin+"/"+tool, append(args, "-D", "data", "--no-sync")...).CombinedOutput(); err != nil {
		return nil, "", fmt.Errorf("%s: %w\n%s", tool, err, out)
	}
	return []string{bin + "/postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-N", "200"},
		"postgres://test:" + password + "@127.0.0.1:" + port + "/%s?sslmode=disable", nil
}

// prepareMariaDB leaves the server's own collation in place, which ignores case and trailing spaces.
func prepareMariaDB(s *server, port, password string) ([]string, string, error) {
	const daemon = "/usr/sbin/mariadbd"
	if _, err := os.Stat(daemon); err != nil {
		return nil, "", errors.New("install the Debian packages mariadb-server-core and mariadb-client-core")
	}
	return prepareMySQLFamily(s, port, password, daemon, "mariadb-install-db", "--skip-test-db", "--force")
}

// prepareMySQL leaves the defaults too, which include a binary log.
func prepareMySQL(s *server, port, password string) ([]string, string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, "", err
	}
	daemon := filepath.Join(cache, "rocketmq-mysql", "bin", "mysqld")
	if _, err := os.Stat(daemon); err != nil {
		return nil, "", fmt.Errorf("install it as CONTRIBUTING.md says: %w", err)
	}
	args, dsn, err := prepareMySQLFamily(s, port, password, daemon, daemon, "--initialize-insecure")
	// Unless it is told so, it refuses to run as root, and opens a second port on every interface.
	return append(args, "--user=root", "--mysqlx=OFF"), dsn, err
}

// prepareMySQLFamily has a tool make the data directory.
func prepareMySQLFamily(s *server, port, password, daemon, tool string, args ...string) ([]string, string, error) {
	data, accounts := "--datadir="+filepath.Join(s.dir, "data"), filepath.Join(s.dir, "accounts.sql")
	grant := "CREATE USER test@'127.0.0.1' IDENTIFIED BY '" + password + "';\nGRANT ALL ON *.* TO test@'127.0.0.1';\n"
	if err := os.WriteFile(accounts, []byte(grant), 0o644); err != nil {
		return nil, "", err
	}
	if out, err := s.command(tool, append([]string{"--no-defaults", data}, args...)...).CombinedOutput(); err != nil {
		return nil, "", fmt.Errorf("%s: %w\n%s", tool, err, out)
	}
	return []string{
		daemon, "--no-defaults", data, "--bind-address=127.0.0.1", "--port=" + port, "--socket=server.sock",
		"--skip-name-resolve", "--init-file=" + accounts, "--max-connections=200",
	}, "test:" + password + "@tcp(127.0.0.1:" + port + ")/%s", nil
}

func (s *server) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Env = append(os.Environ(), "TMPDIR="+s.dir) // a starting MariaDB deletes the temporary tables that it finds there
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.account, Pdeathsig: s.quit}
	return cmd
}

// leaveRoot gives the server to the account nobody, since PostgreSQL refuses to run as root.
func (s *server) leaveRoot() error {
	if os.Geteuid() != 0 || s.keepRoot {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	s.account = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return errors.Join(uidErr, gidErr, os.Chown(s.dir, uid, gid))
}

func (s *server) start() (err error) {
	if s.dir, err = os.MkdirTemp("", s.dialect); err != nil {
		return err
	}
	if err := s.leaveRoot(); err != nil {
		return err
	}
	reserved, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.port, s.password = strconv.Itoa(reserved.Addr().(*net.TCPAddr).Port), cmp.Or(s.password, rand.Text())
	args, dsn, err := s.prepare(s, s.port, s.password)
	if err := errors.Join(err, reserved.Close()); err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	process := s.command(args[0], args[1:]...)
	process.Stdout, process.Stderr = log, log
	if err := process.Start(); err != nil {
		return err
	}
	s.dsn, s.process, s.exited = dsn, process, make(chan struct{})
	ctx, giveUp := context.WithTimeout(context.Background(), time.Minute)
	defer giveUp()
	go func() {
		_ = process.Wait()
		giveUp()
		close(s.exited)
	}()

	if s.admin, err = connect(s.dialect, fmt.Sprintf(dsn, s.builtIn), nil); err != nil {
		return err
	}
	for ; s.admin.PingContext(ctx) != nil; time.Sleep(50 * time.Millisecond) {
		if ctx.Err() != nil {
			said, _ := os.ReadFile(log.Name())
			return fmt.Errorf("it does not answer:\n%s", said)
		}
	}
	return nil
}

func (s *server) stop() {
	if s.admin != nil {
		s.admin.Close()
	}
	if s.process != nil {
		_ = s.process.Process.Signal(s.quit)
		<-s.exited
	}
	os.RemoveAll(s.dir)
}

// newDatabase returns the DSN of an empty database.
func (s *server) newDatabase(t testing.TB) string {
	t.Helper()
	if s.once.Do(func() { s.err = s.start() }); s.err != nil {
		t.Fatalf("starting %s: %v", s.dialect, s.err)
	}
	name := "test_" + strings.ToLower(rand.Text())
	_, err := s.admin.Exec("CREATE DATABASE " + name)
	check(t, err)
	return fmt.Sprintf(s.dsn, name)
}

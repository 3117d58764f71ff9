package dedup

import (
	"bytes"
	"context"
	"database/sql"
	"database/sql/driver"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/internal/sqldb"
)

// markersPerInsert keeps a statement under the 999 parameters of old SQLite builds.
const markersPerInsert = 256

// sqlClaim is a transaction that has inserted its markers. A rival's insert
// waits on the primary key until it ends, and then sees how.
type sqlClaim struct {
	store *SQL
	tx    *sql.Tx
	abort context.CancelFunc
	fresh map[string]bool // by the marker's bytes

	conn      *sql.Conn // set while its autocommit is off
	committed bool
}

// Claim implements [Store]. The claim holds a connection until it is released.
func (s *SQL) Claim(ctx context.Context, markers []Marker) (Claim, error) {
	var claim *sqlClaim
	if err := sqldb.Retry(ctx, func() (err error) {
		claim, err = s.claim(ctx, markers)
		return err
	}); err != nil {
		return nil, err
	}
	return claim, nil
}

func (s *SQL) claim(ctx context.Context, markers []Marker) (_ *sqlClaim, err error) {
	if err := s.takeTurn(ctx); err != nil {
		return nil, err
	}
	// Only the wait for the claim ends with ctx. Once a handler runs, its markers
	// stay locked until it returns, however late that is.
	lasting, abort := context.WithCancel(context.WithoutCancel(ctx))
	stopWatching := context.AfterFunc(ctx, abort)
	c := &sqlClaim{store: s, abort: abort, fresh: make(map[string]bool, len(markers))}
	defer func() {
		if !stopWatching() {
			err = ctx.Err()
		}
		if err != nil {
			c.Release()
		}
	}()
	if err := c.begin(lasting, len(markers) > 1); err != nil {
		return nil, err
	}
	// Claims that lock in one order do not deadlock.
	sorted := slices.SortedFunc(slices.Values(markers), func(a, b Marker) int { return bytes.Compare(a[:], b[:]) })
	for chunk := range slices.Chunk(sorted, markersPerInsert) {
		if err := c.insert(ctx, chunk); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// begin turns autocommit off for a batch on MySQL. There a deadlock ends the
// transaction, and a handler that went on with its next message would commit
// each statement by itself, without a marker.
func (c *sqlClaim) begin(ctx context.Context, batch bool) (err error) {
	s := c.store
	if s.table.Dialect != sqldb.MySQL || !batch {
		c.tx, err = s.db.BeginTx(ctx, &s.options)
		return err
	}
	if c.conn, err = s.db.Conn(ctx); err != nil {
		return err
	}
	if _, err := c.conn.ExecContext(ctx, "SET @rocketmq_autocommit = @@autocommit, autocommit = 0"); err != nil {
		return err
	}
	c.tx, err = c.conn.BeginTx(ctx, &s.options)
	return err
}

// returnConn gives the pool its connection back as it was, or else closes it.
// Turning autocommit on commits, so the transaction must be known to have ended.
func (c *sqlClaim) returnConn(ended bool) {
	defer c.conn.Close()
	if ended {
		ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
		defer cancel()
		if _, err := c.conn.ExecContext(ctx, "SET autocommit = @rocketmq_autocommit"); err == nil {
			return
		}
	}
	_ = c.conn.Raw(func(any) error { return driver.ErrBadConn })
}

func (s *SQL) insert(markers int) string {
	return s.table.SQL("{insert new} INTO {table} (marker, claim, expires_ms) VALUES " + sqldb.Repeat("(?, ?, {now} + ?)", markers) + "{if absent}")
}

func (c *sqlClaim) insert(ctx context.Context, markers []Marker) error {
	s, token := c.store, rand.Int64()
	statement := s.insertOne
	if len(markers) > 1 {
		statement = s.insert(len(markers))
	}
	fresh, args := make([][]byte, len(markers)), make([]any, 0, 3*len(markers))
	for i := range markers {
		fresh[i] = markers[i][:]
		args = append(args, fresh[i], token, s.retention.Milliseconds())
	}
	result, err := c.tx.ExecContext(ctx, statement, args...)
	if err != nil {
		return err
	}
	inserted, err := result.RowsAffected()
	if err != nil || inserted == 0 {
		return err
	}
	if int(inserted) < len(markers) { // MySQL cannot return the new rows, so the token tells them
		in, args := sqldb.In(fresh)
		query := s.table.SQL("SELECT marker FROM {table} WHERE marker " + in + " AND claim = ?")
		if fresh, err = sqldb.Select(ctx, c.tx, sqldb.Only[[]byte], query, append(args, token)...); err != nil {
			return err
		}
	}
	for _, marker := range fresh {
		c.fresh[string(marker)] = true
	}
	return nil
}

func (c *sqlClaim) Seen(marker Marker) bool { return !c.fresh[string(marker[:])] }

func (c *sqlClaim) Commit(ctx context.Context, done []Marker) error {
	defer context.AfterFunc(ctx, c.abort)()
	undone := maps.Clone(c.fresh)
	for _, marker := range done {
		delete(undone, string(marker[:]))
	}
	var unwanted [][]byte
	for marker := range undone {
		unwanted = append(unwanted, []byte(marker))
	}
	for chunk := range slices.Chunk(unwanted, sqldb.MaxList) {
		statement, args := sqldb.Delete(c.store.table, "marker", chunk, sqldb.Always)
		if _, err := c.tx.ExecContext(ctx, statement, args...); err != nil {
			return err
		}
	}
	err := c.tx.Commit()
	c.committed = err == nil
	return err
}

func (c *sqlClaim) Release() {
	// If the rollback fails, the database does it when the connection ends.
	ended := c.committed || c.tx != nil && c.tx.Rollback() == nil
	c.abort()
	if c.conn != nil {
		c.returnConn(ended)
	}
	c.store.endTurn()
}

func (s *SQL) takeTurn(ctx context.Context) error {
	if s.writer == nil {
		return nil
	}
	select {
	case s.writer <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *SQL) endTurn() {
	if s.writer != nil {
		<-s.writer
	}
}

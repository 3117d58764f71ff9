package dedup

import (
	"context"

	"github.com/rocketmqgo/rocketmq-go/internal/sqldb"
)

// sqlClaim is a transaction that has inserted its markers.
type sqlClaim struct {
	store *SQL
	tx    transaction
	abort context.CancelFunc
	rows  *markerRows
}

// beginFunc starts a claim's transaction. Batch is set if it is for several messages.
type beginFunc func(ctx context.Context, batch bool) (transaction, error)

// Claim implements [Store]. The claim holds a connection until it is released.
func (s *SQL) Claim(ctx context.Context, markers []Marker) (Claim, error) {
	return s.claimRetrying(ctx, markers, nil)
}

func (s *SQL) claimRetrying(ctx context.Context, markers []Marker, legacy map[Marker]Marker) (Claim, error) {
	var claim *sqlClaim
	if err := sqldb.Retry(ctx, func() (err error) {
		claim, err = s.claim(ctx, markers, legacy, func(ctx context.Context, batch bool) (transaction, error) {
			_, tx, err := s.begin(ctx, batch)
			return tx, err
		})
		return err
	}); err != nil {
		return nil, err
	}
	return claim, nil
}

func (s *SQL) claim(ctx context.Context, markers []Marker, legacy map[Marker]Marker, begin beginFunc) (_ *sqlClaim, err error) {
	if err := s.lockWriter(ctx); err != nil {
		return nil, err
	}
	// Only the wait for the claim ends with ctx. Once a handler runs, its markers
	// stay locked until it returns, however late that is.
	txCtx, abort := context.WithCancel(context.WithoutCancel(ctx))
	stopWatching := context.AfterFunc(ctx, abort)
	c := &sqlClaim{store: s, abort: abort}
	defer func() {
		if !stopWatching() {
			err = ctx.Err()
		}
		if err != nil {
			c.Release()
		}
	}()
	if c.tx, err = begin(txCtx, len(markers) > 1); err != nil {
		return nil, err
	}
	c.rows, err = s.insertMarkers(ctx, c.tx, markers, legacy)
	return c, err
}

func (c *sqlClaim) Seen(marker Marker) bool { return c.rows.Seen(marker) }

func (c *sqlClaim) Commit(ctx context.Context, done []Marker) error {
	defer context.AfterFunc(ctx, c.abort)()
	if err := c.rows.keepOnly(ctx, done); err != nil {
		return err
	}
	return c.tx.commit(ctx)
}

func (c *sqlClaim) Release() {
	if c.tx != nil {
		c.tx.release()
	}
	c.abort()
	c.store.unlockWriter()
}

func (s *SQL) lockWriter(ctx context.Context) error {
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

func (s *SQL) unlockWriter() {
	if s.writer != nil {
		<-s.writer
	}
}

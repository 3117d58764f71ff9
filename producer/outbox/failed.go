package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/sqldb"
)

// ErrNotFound means that the outbox has no failed message with the given Seq.
var ErrNotFound = errors.New("outbox: no such failed message")

// Failed is a message that could not be sent. The later messages of its sharding key wait behind it.
type Failed struct {
	Seq       int64             // names it to Retry and Discard
	Message   *rocketmq.Message // only its Body, if the stored header cannot be read
	Parked    bool              // the relay has given up on it
	Attempts  int
	LastError string
	Enqueued  time.Time
}

// Failed lists up to limit failed messages, parked or not, whose Seq is above
// after, oldest first. Start with 0, and go on from the last Seq.
func (o *Outbox) Failed(ctx context.Context, after int64, limit int) ([]Failed, error) {
	if limit < 1 {
		return nil, invalid.Field("limit", "it must be 1 or more")
	}
	type stored struct {
		Failed
		created                 int64
		lastError, header, body []byte
	}
	rows, err := sqldb.Select(ctx, o.db,
		func(s *stored) []any {
			return []any{&s.Seq, &s.Parked, &s.Attempts, &s.created, &s.lastError, &s.header, &s.body}
		},
		o.table.SQL("SELECT seq, parked, attempts, created_ms, last_error, header, body FROM {table} WHERE seq > ? AND attempts > 0 ORDER BY seq LIMIT ?"),
		after, limit)
	if err != nil {
		return nil, fmt.Errorf("outbox: listing failed messages: %w", err)
	}
	failed := make([]Failed, len(rows))
	for i, s := range rows {
		s.LastError, s.Enqueued = string(s.lastError), time.UnixMilli(s.created)
		if s.Message, err = decodeMessage(s.header, s.body); err != nil {
			s.Message = &rocketmq.Message{Body: s.body}
		}
		failed[i] = s.Failed
		o.reported.add(newRowID(s.Seq, s.created, s.header))
	}
	return failed, nil
}

func (o *Outbox) resetFailures(seqs ...int64) (statement string, args []any) {
	return sqldb.Update(o.table, "seq", seqs, "attempts > 0", "parked = 0, due_ms = 0, attempts = 0, refusals = 0, last_error = NULL")
}

// Retry has the relay try a failed message again now, as if it were new.
func (o *Outbox) Retry(ctx context.Context, seq int64) error {
	statement, args := o.resetFailures(seq)
	return o.changeFailed(ctx, seq, statement, args)
}

// Discard deletes a failed message, which lets the rest of its sharding key go.
// A broker may have stored it all the same, or may be about to.
//
// A database that fails over can give a Seq to another message. If this Outbox
// has reported seq, through Failed or OnPark, only the reported message is deleted.
func (o *Outbox) Discard(ctx context.Context, seq int64) error {
	statement, args := sqldb.Delete(o.table, "seq", []int64{seq}, "attempts > 0")
	return o.changeFailed(ctx, seq, statement, args)
}

func (o *Outbox) changeFailed(ctx context.Context, seq int64, statement string, args []any) error {
	err := o.table.Isolated(ctx, o.db, func(db sqldb.Querier) error {
		if id, ok := o.reported.get(seq); ok {
			if found, err := o.findRows(ctx, db, []rowID{id}); len(found) == 0 {
				return cmp.Or(err, ErrNotFound)
			}
		}
		if changed, err := sqldb.Changed(db.ExecContext(ctx, statement, args...)); changed == 0 {
			return cmp.Or(err, ErrNotFound)
		}
		return nil
	})
	switch {
	case errors.Is(err, ErrNotFound):
		return fmt.Errorf("%w: %d", err, seq)
	case err != nil:
		return fmt.Errorf("outbox: changing message %d: %w", seq, err)
	default:
		return nil
	}
}

// RetryParked is [Outbox.Retry] for every parked message. It returns how many it released.
func (o *Outbox) RetryParked(ctx context.Context) (released int64, err error) {
	for after := int64(0); ; {
		seqs, err := sqldb.Select(ctx, o.db, sqldb.Only[int64],
			o.table.SQL("SELECT seq FROM {table} WHERE seq > ? AND parked = 1 ORDER BY seq LIMIT ?"), after, sqldb.MaxList)
		if err == nil && len(seqs) == 0 {
			return released, nil
		}
		var changed int64
		if err == nil {
			statement, args := o.resetFailures(seqs...)
			changed, err = sqldb.Exec(ctx, o.db, statement, args...)
		}
		if err != nil {
			return released, fmt.Errorf("outbox: releasing parked messages: %w", err)
		}
		released, after = released+changed, seqs[len(seqs)-1]
	}
}

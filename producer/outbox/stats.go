package outbox

import (
	"context"
	"fmt"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/sqldb"
)

// MaxBacklog is the most messages that [Outbox.Backlog] counts.
const MaxBacklog = 100_000

// Stats is the state of an outbox at one moment.
type Stats struct {
	Messages  int64         // all of them
	Retrying  int64         // those that have failed and will be tried again
	Parked    int64         // those that wait for Retry or Discard
	OldestAge time.Duration // of any message; 0 if there is none
}

// Table returns the name of the table that holds the messages.
func (o *Outbox) Table() string { return o.table.Name }

// Stats counts the messages. It reads the whole table, so metrics should use [Outbox.Backlog].
func (o *Outbox) Stats(ctx context.Context) (Stats, error) { return o.count(ctx, "{table}") }

// Backlog is [Outbox.Stats] for the oldest [MaxBacklog] messages. Its cost stops
// growing there, so that metrics do not add to the load in a long outage.
func (o *Outbox) Backlog(ctx context.Context) (Stats, error) {
	return o.count(ctx, fmt.Sprintf("(SELECT attempts, parked, created_ms FROM {table} ORDER BY seq LIMIT %d) AS oldest", MaxBacklog))
}

func (o *Outbox) count(ctx context.Context, from string) (Stats, error) {
	var s Stats
	var age int64
	err := o.table.Isolated(ctx, o.db, func(db sqldb.Querier) error {
		return db.QueryRowContext(ctx, o.table.SQL(`SELECT COUNT(*),
			COUNT(CASE WHEN attempts > 0 AND parked = 0 THEN 1 END), COUNT(CASE WHEN parked = 1 THEN 1 END),
			COALESCE({now} - MIN(created_ms), 0) FROM `+from)).Scan(&s.Messages, &s.Retrying, &s.Parked, &age)
	})
	if err != nil {
		return Stats{}, fmt.Errorf("outbox: counting messages: %w", err)
	}
	s.OldestAge = time.Duration(age) * time.Millisecond
	return s, nil
}

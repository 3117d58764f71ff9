package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/internal/sqldb"
)

// RelayConfig sets up a [Relay]. The zero value of a field means its default.
type RelayConfig struct {
	// BatchSize is the most messages read and sent in one round, up to 10,000. Default: 512.
	BatchSize int

	// PollInterval is the pause when there is nothing to send. Default: 100 ms.
	PollInterval time.Duration

	// MinBackoff is a message's pause after its first failure. It doubles with
	// each further one, up to MaxBackoff. Defaults: 1 s and 1 min, each moved as
	// far as the other requires.
	MinBackoff time.Duration
	MaxBackoff time.Duration

	// MaxRefusals is how often a broker may refuse a message, or store it without
	// confirming its durability, before it is parked. Failures that an outage can
	// cause never count. Default: 10.
	MaxRefusals int

	// MissingTopicPatience is the age from which "no such topic" counts as a
	// refusal of a message. Name servers also forget a topic while its brokers
	// are down, so it should outlast an outage. Default: 24 h.
	MissingTopicPatience time.Duration

	// LeaseTime is how long the other relays wait for one that has died. At
	// least 100 ms. Default: 10 s.
	LeaseTime time.Duration

	// OnPark is called for each message that this relay parks. The relay waits for it.
	OnPark func(Failed)

	// Logger is told of failed sends, parked messages and database errors.
	// Default: logrus's standard logger.
	Logger *slog.Logger
}

func (c *RelayConfig) complete() error {
	const negative = "it is negative"
	c.BatchSize = cmp.Or(c.BatchSize, sqldb.MaxList)
	c.PollInterval = cmp.Or(c.PollInterval, 100*time.Millisecond)
	c.MaxBackoff = cmp.Or(c.MaxBackoff, max(time.Minute, c.MinBackoff))
	c.MinBackoff = cmp.Or(c.MinBackoff, min(time.Second, c.MaxBackoff))
	c.MaxRefusals = cmp.Or(c.MaxRefusals, 10)
	c.MissingTopicPatience = cmp.Or(c.MissingTopicPatience, 24*time.Hour)
	c.LeaseTime = cmp.Or(c.LeaseTime, 10*time.Second)
	c.Logger = session.LoggerOrDefault(c.Logger)
	switch {
	case c.BatchSize < 0 || c.BatchSize > 10_000:
		return invalid("BatchSize", "it must be between 0 and 10,000")
	case c.PollInterval < 0:
		return invalid("PollInterval", negative)
	case c.MaxBackoff < 0:
		return invalid("MaxBackoff", negative)
	case c.MinBackoff < 0 || c.MinBackoff > c.MaxBackoff:
		return invalid("MinBackoff", "it must be between 0 and MaxBackoff")
	case c.MaxRefusals < 0:
		return invalid("MaxRefusals", negative)
	case c.MissingTopicPatience < 0:
		return invalid("MissingTopicPatience", negative)
	case c.LeaseTime < 100*time.Millisecond:
		return invalid("LeaseTime", "it must be 0, or 100 ms or more")
	default:
		return nil
	}
}

// Relay sends the messages of an outbox. Run one in every instance of a
// service: the one that holds the lease sends, and the others stand by.
//
// The lease only saves duplicates. Order does not rest on it, because every
// relay sends a key's messages from the oldest that is unconfirmed.
type Relay struct {
	box    *Outbox
	sender Sender
	config RelayConfig
}

// NewRelay returns a relay that sends with sender, usually a *producer.Producer.
func NewRelay(box *Outbox, sender Sender, config RelayConfig) (*Relay, error) {
	if box == nil {
		return nil, invalid("Outbox", "it is nil")
	}
	if sender == nil {
		return nil, errNilSender
	}
	if err := config.complete(); err != nil {
		return nil, err
	}
	config.Logger = config.Logger.With("outbox", box.table.Name)
	return &Relay{box: box, sender: sender, config: config}, nil
}

// stopGrace is how long the sends under way may take once Run's context has
// ended, and then how long their results may take to record.
const stopGrace = 5 * time.Second

// Run relays until ctx ends. It then finishes the sends under way, gives up the
// lease and returns nil. It outlasts any outage of the cluster or the database,
// and returns an error only if the producer is shut down first.
func (r *Relay) Run(ctx context.Context) error {
	s := &shift{
		Relay: r, holder: rand.Int64N(1<<62) + 1, cursor: sweepStart, busy: map[int64]bool{},
		landings: make(chan *flight, batchesInFlight*r.config.BatchSize),
	}
	// Work that has begun outlives ctx a little, or its messages would be sent twice.
	working, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	defer context.AfterFunc(ctx, func() {
		backoff.Sleep(working, stopGrace)
		abort()
	})()

	pace := backoff.Backoff{Min: 50 * time.Millisecond, Max: 5 * time.Second}
	for ctx.Err() == nil && !s.senderClosed {
		pause, err := s.round(working)
		if err != nil {
			r.config.Logger.Warn("the outbox relay cannot use its database", "error", err)
			backoff.Sleep(ctx, pace.Next())
			continue
		}
		pace.Reset()
		s.rest(ctx, pause)
	}
	s.finish(context.WithoutCancel(ctx))
	if ctx.Err() == nil {
		return fmt.Errorf("outbox: the relay has lost its producer: %w", rocketmq.ErrClosed)
	}
	return nil
}

// shift is one call of Run. Only that goroutine uses it.
type shift struct {
	*Relay

	holder      int64
	renewAt     time.Time // zero without the lease
	cutOffSince time.Time // since when sends have reached no broker; zero if the last one did

	clogged   bool  // so the next window sweeps; see scan.go
	cursor    int64 // the lane that the sweep has passed
	sweepSent bool

	busy                map[int64]bool // the lanes that are in flight, or landed and not yet recorded
	busyRows, busyBytes int
	flying              int
	landings            chan *flight
	landed              []*flight
	senderClosed        bool
}

// round sends one batch, and returns how long to pause before the next.
func (s *shift) round(working context.Context) (pause time.Duration, err error) {
	ctx, cancel := context.WithTimeout(working, databaseTimeout)
	defer cancel()
	if err := s.record(ctx); err != nil {
		return 0, err
	}
	standBy := s.config.LeaseTime / 10
	if !s.cutOffSince.IsZero() && time.Since(s.cutOffSince) > s.config.LeaseTime {
		s.cutOffSince = time.Time{} // another instance may have a way to the cluster
		return 2 * standBy, s.resign(ctx)
	}
	if held, err := s.lease(ctx); !held {
		return standBy, err
	}
	flights, more, err := s.scan(ctx)
	if err != nil {
		return 0, err
	}
	s.launch(working, flights)
	if more || len(s.landed) > 0 {
		return 0, nil
	}
	return s.config.PollInterval, nil
}

// rest pauses, and meanwhile keeps the lease. For its holder, a send that lands ends the pause.
func (s *shift) rest(ctx context.Context, pause time.Duration) {
	for end := time.Now().Add(pause); time.Now().Before(end); {
		wait := time.Until(end)
		if !s.renewAt.IsZero() {
			if held, _ := s.lease(ctx); !held {
				return // the next round reports any error
			}
			wait = min(wait, time.Until(s.renewAt))
		}
		select {
		case f := <-s.landings:
			if s.land(f); !s.renewAt.IsZero() {
				return
			}
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

// lease takes or renews the lease when that is due, and reports whether this relay has it.
func (s *shift) lease(ctx context.Context) (held bool, err error) {
	now := time.Now()
	if now.Before(s.renewAt) {
		return true, nil
	}
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	// The count is there because MySQL reports only rows whose values change.
	changed, err := sqldb.Exec(ctx, s.box.db, s.box.table.SQL(
		"UPDATE {table_lease} SET holder = ?, renewals = renewals + 1, expires_ms = {now} + ? WHERE holder = ? OR expires_ms < {now}"),
		s.holder, s.config.LeaseTime.Milliseconds(), s.holder)
	if s.renewAt = now.Add(s.config.LeaseTime / 3); err != nil || changed == 0 {
		s.renewAt, s.cutOffSince = time.Time{}, time.Time{}
		return false, err
	}
	return true, nil
}

func (s *shift) resign(ctx context.Context) error {
	s.renewAt = time.Time{}
	_, err := sqldb.Exec(ctx, s.box.db, s.box.table.SQL("UPDATE {table_lease} SET expires_ms = 0 WHERE holder = ?"), s.holder)
	return err
}

func (s *shift) finish(ctx context.Context) {
	for s.flying > 0 {
		s.land(<-s.landings)
	}
	ctx, cancel := context.WithTimeout(ctx, stopGrace)
	defer cancel()
	if err := errors.Join(s.record(ctx), s.resign(ctx)); err != nil {
		s.config.Logger.Warn("the outbox relay stopped without its database, so some messages may be sent again", "error", err)
	}
}

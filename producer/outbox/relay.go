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
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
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
	OnPark func(Failed) `env:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`

	// Logger is told of failed sends, parked messages and database errors.
	// Default: logrus's standard logger.
	Logger *slog.Logger `env:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`
}

func (c *RelayConfig) complete() error {
	c.BatchSize = cmp.Or(c.BatchSize, sqldb.MaxList)
	c.PollInterval = cmp.Or(c.PollInterval, 100*time.Millisecond)
	c.MaxBackoff = cmp.Or(c.MaxBackoff, max(time.Minute, c.MinBackoff))
	c.MinBackoff = cmp.Or(c.MinBackoff, min(time.Second, c.MaxBackoff))
	c.MaxRefusals = cmp.Or(c.MaxRefusals, 10)
	c.MissingTopicPatience = cmp.Or(c.MissingTopicPatience, 24*time.Hour)
	c.LeaseTime = cmp.Or(c.LeaseTime, 10*time.Second)
	c.Logger = session.LoggerOrDefault(c.Logger)
	return cmp.Or(
		invalid.Outside("BatchSize", c.BatchSize, 10_000),
		invalid.Duration("PollInterval", c.PollInterval),
		invalid.Negative("MaxBackoff", c.MaxBackoff),
		invalid.Unless(c.MinBackoff >= 0 && c.MinBackoff <= c.MaxBackoff, "MinBackoff", "it must be between 0 and MaxBackoff"),
		invalid.Duration("MaxBackoff", c.MaxBackoff),
		invalid.Duration("MinBackoff", c.MinBackoff),
		invalid.Negative("MaxRefusals", c.MaxRefusals),
		invalid.Duration("MissingTopicPatience", c.MissingTopicPatience),
		invalid.Unless(c.LeaseTime >= 100*time.Millisecond, "LeaseTime", "it must be 0, or 100 ms or more"),
	)
}

// Relay sends the messages of an outbox. Run one in every instance of a
// service: the one that holds the lease sends, and the others stand by.
//
// The lease only avoids duplicates. Order does not depend on it, because every
// relay sends a key's messages from the oldest that is unconfirmed.
type Relay struct {
	box    *Outbox
	sender Sender
	config RelayConfig
}

// NewRelay returns a relay that sends with sender, usually a *producer.Producer.
func NewRelay(box *Outbox, sender Sender, config RelayConfig) (*Relay, error) {
	if box == nil {
		return nil, invalid.Field("Outbox", "it is nil")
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
	s := &relayLoop{
		relay:    r,
		lease:    lease{box: r.box, duration: r.config.LeaseTime, holder: rand.Int64N(1<<62) + 1},
		scanner:  scanner{box: r.box, limit: r.config.BatchSize, sweptLane: sweepStart},
		inFlight: newInFlight(r.config.BatchSize),
	}
	// Work that has begun outlives ctx a little, or its messages would be sent twice.
	workCtx, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	defer context.AfterFunc(ctx, func() {
		backoff.Sleep(workCtx, stopGrace)
		abort()
	})()

	pace := backoff.Backoff{Min: 50 * time.Millisecond, Max: 5 * time.Second}
	for ctx.Err() == nil && !s.inFlight.senderClosed {
		pause, err := s.round(workCtx)
		if err != nil {
			r.config.Logger.Warn("the outbox relay cannot use its database", "error", err)
			backoff.Sleep(ctx, pace.Next())
			continue
		}
		pace.Reset()
		s.wait(ctx, pause)
	}
	s.stop(context.WithoutCancel(ctx))
	if ctx.Err() == nil {
		return fmt.Errorf("outbox: the relay has lost its producer: %w", rocketmq.ErrClosed)
	}
	return nil
}

// relayLoop is the state of one call of Run. Only that goroutine uses it.
type relayLoop struct {
	relay    *Relay
	lease    lease
	scanner  scanner
	inFlight *inFlight
}

// round sends one batch, and returns how long to pause before the next.
func (s *relayLoop) round(workCtx context.Context) (pause time.Duration, err error) {
	ctx, cancel := context.WithTimeout(workCtx, databaseTimeout)
	defer cancel()
	if err := s.inFlight.flush(ctx, s.relay.record); err != nil {
		return 0, err
	}
	config := &s.relay.config
	standBy := config.LeaseTime / 10
	if since := s.inFlight.unreachableSince; !since.IsZero() && time.Since(since) > config.LeaseTime {
		s.inFlight.unreachableSince = time.Time{}
		return 2 * standBy, s.lease.release(ctx) // another instance may be able to reach the cluster
	}
	if held, err := s.lease.acquire(ctx); !held {
		s.inFlight.unreachableSince = time.Time{}
		return standBy, err
	}
	if !s.inFlight.hasRoom(config.BatchSize) {
		return config.PollInterval, nil
	}
	attempts, more, err := s.scanner.scan(ctx, s.inFlight.lanes)
	if err != nil {
		return 0, err
	}
	s.inFlight.start(workCtx, s.relay.sender, attempts)
	if more || len(s.inFlight.finished) > 0 {
		return 0, nil
	}
	return config.PollInterval, nil
}

// wait pauses, and meanwhile renews the lease. For its holder, a finished attempt ends the pause.
func (s *relayLoop) wait(ctx context.Context, pause time.Duration) {
	for end := time.Now().Add(pause); time.Now().Before(end); {
		wait := time.Until(end)
		if s.lease.held() {
			if held, _ := s.lease.acquire(ctx); !held {
				return // the next round reports any error
			}
			wait = min(wait, max(time.Until(s.lease.renewAt), time.Millisecond)) // a slow renewal may be due again
		}
		select {
		case a := <-s.inFlight.results:
			if s.inFlight.finish(a); s.lease.held() {
				return
			}
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

func (s *relayLoop) stop(ctx context.Context) {
	for s.inFlight.running > 0 {
		s.inFlight.finish(<-s.inFlight.results)
	}
	ctx, cancel := context.WithTimeout(ctx, stopGrace)
	defer cancel()
	if err := errors.Join(s.inFlight.flush(ctx, s.relay.record), s.lease.release(ctx)); err != nil {
		s.relay.config.Logger.Warn("the outbox relay stopped without its database, so some messages may be sent again", "error", err)
	}
}

// Package dedup makes a handler take effect once for each message, although
// RocketMQ delivers at least once.
//
// A marker records each message that was handled. With [SQL.Handler] the
// handler works in the transaction that writes the marker, so that both commit
// or neither does: that is exactly once, whatever crashes. [Middleware] serves
// effects outside a database, with any [Store]. It marks after the effect, so a
// crash between the two still repeats it.
//
// In both forms a failed handler leaves no marker, a duplicate waits for the
// outcome of a first copy that is still running, and a store that is down fails
// the message, so that it comes again.
package dedup

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
)

//go:generate go run github.com/golang/mock/mockgen@v1.6.0 -source dedup.go -destination mock_test.go -package dedup_test

// KeyFunc names the work that a message stands for. Within a consumer group,
// messages with equal keys are duplicates, whatever their topics. Keys are
// compared byte by byte and may have any length. An error or an empty key fails
// the message. A nil KeyFunc means [ByMessageID].
type KeyFunc func(d *rocketmq.Delivery) (string, error)

// ByMessageID takes messages with the same topic and ID for duplicates. That
// covers redeliveries, send retries and the outbox, but not a sender that makes
// a new message for the same event.
//
// Under an ID that a client generated, the tag, keys and body must be equal too,
// because brokers up to 5.3 give all messages of a Java client's batch one ID.
func ByMessageID(d *rocketmq.Delivery) (string, error) {
	if d.ID == "" {
		return "", errors.New("the message has no ID")
	}
	if !isGenerated(d.ID) {
		return d.Topic + " " + d.ID, nil
	}
	// Nothing else tells them apart after a retry. Properties stay out, as a send hook may vary them.
	return fmt.Sprintf("%s %s %q %q %x", d.Topic, d.ID, d.Tag, d.Keys, sha256.Sum256(d.Body)), nil
}

// isGenerated reports whether id has the form that clients give it, on an IPv4 or an IPv6 host.
func isGenerated(id string) bool {
	return (len(id) == 32 || len(id) == 56) && strings.Trim(id, "0123456789ABCDEF") == ""
}

// Marker stands for one key of one group. It is the SHA-256 of the group, a
// zero byte and the key.
type Marker [sha256.Size]byte

func (key KeyFunc) marker(d *rocketmq.Delivery) (Marker, error) {
	if key == nil {
		key = ByMessageID
	}
	name, err := key(d)
	if err == nil && name == "" {
		err = errors.New("it is empty")
	}
	if err != nil {
		return Marker{}, fmt.Errorf("dedup: no key for message %q: %w", d.ID, err)
	}
	return sha256.Sum256([]byte(d.Group + "\x00" + name)), nil
}

// Store keeps markers. [Memory] and [SQL] are stores. It must be safe for concurrent use.
type Store interface {
	// Claim reserves the markers, which are distinct, for one attempt. While
	// another attempt holds one of them, it must wait or fail.
	Claim(ctx context.Context, markers []Marker) (Claim, error)
}

// Claim is one attempt's hold on its markers.
type Claim interface {
	// Seen reports whether an earlier attempt has committed the marker.
	Seen(marker Marker) bool

	// Commit records done, which are some or all of the markers that were not seen.
	Commit(ctx context.Context, done []Marker) error

	// Release ends the hold, and forgets whatever was not committed. It is
	// called once for every claim, last.
	Release()
}

// Middleware keeps from a handler the messages that it has already handled.
func Middleware(store Store, key KeyFunc) consumer.Middleware {
	return func(next consumer.Handler) consumer.Handler {
		return single(BatchMiddleware(store, key)(func(ctx context.Context, batch []*rocketmq.Delivery) error {
			return failOne(next(ctx, batch[0]))
		}))
	}
}

// BatchMiddleware is [Middleware] for batch handlers. The handler gets one copy
// of each message that is new, and is not called if there is none. Those that
// it does not fail are marked, even if others of the batch fail.
func BatchMiddleware(store Store, key KeyFunc) consumer.BatchMiddleware {
	return func(next consumer.BatchHandler) consumer.BatchHandler {
		return func(ctx context.Context, deliveries []*rocketmq.Delivery) error {
			b := newBatch(ctx, deliveries, key)
			if open := b.open(); len(open) > 0 {
				b.fail(b.attempt(ctx, store, open, next))
			}
			return b.result()
		}
	}
}

// attempt runs a handler whose effects stay, whatever becomes of the claim.
func (b *batch) attempt(ctx context.Context, store Store, open []Marker, handle consumer.BatchHandler) failures {
	if store == nil {
		return failAll(open, &rocketmq.InvalidError{Field: "Store", Reason: "it is nil"})
	}
	claim, err := store.Claim(ctx, open)
	if err != nil {
		return failAll(open, fmt.Errorf("dedup: claiming markers: %w", err))
	}
	defer claim.Release()
	done, failed := b.handle(ctx, claim, open, handle)
	if len(done) == 0 {
		return failed
	}
	// The work is done, so its markers are worth writing even if its time is up.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	if err := claim.Commit(ctx, done); err != nil {
		for _, marker := range done {
			failed[marker] = fmt.Errorf("dedup: committing markers: %w", err)
		}
	}
	return failed
}

func single(handle consumer.BatchHandler) consumer.Handler {
	return func(ctx context.Context, d *rocketmq.Delivery) error {
		return consumer.ErrorAt(handle(ctx, []*rocketmq.Delivery{d}), 0, 1)
	}
}

// failOne keeps any error of a plain handler a failure, even a BatchError that does not name index 0.
func failOne(err error) error {
	if err == nil {
		return nil
	}
	return consumer.BatchError{0: err}
}

package consumer

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/route"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// fixStartOffsets stores an offset for every queue of a topic that is new to
// the group. From then on, a queue without one can only be a new queue, and its
// owner begins at its first message.
func (e *engine) fixStartOffsets(ctx context.Context, sub *subscription) error {
	r := e.session.CachedRoute(sub.topic)
	if r == nil || len(r.Subscribe) == 0 || e.active[sub.topic] != nil {
		return nil
	}
	if stored, missing, _ := e.countOffsets(ctx, r); stored > 0 && missing == 0 {
		return nil
	}
	// Missing offsets may be another member's work in progress, so look again under the lock.
	return e.underGroupLock(ctx, r, 0, func() error {
		stored, _, err := e.countOffsets(ctx, r)
		if stored > 0 || err != nil && e.from == FromFirstOffset && !isFinal(err) {
			return nil
		}
		if err != nil {
			return err // the broker that failed may be the one with the offsets
		}
		if e.session.LacksBroker(sub.topic) {
			return nil // likewise one that has just left, and replaying is safer than skipping
		}
		if awaited, err := e.awaitedByGroup(ctx, r); awaited || err != nil {
			return err
		}
		return e.storeStartOffsets(ctx, r.Subscribe)
	})
}

// countOffsets counts the queues with and without an offset, on the brokers that answer.
func (e *engine) countOffsets(ctx context.Context, r *route.Route) (stored, missing int, err error) {
	type tally struct{ stored, missing int }
	tallies, failures := eachBroker(ctx, r.BrokerNames(), func(ctx context.Context, broker string) (tally, error) {
		queues := keep(r.Subscribe, func(q rocketmq.Queue) bool { return q.Broker == broker })
		offsets, err := e.offsets.read(ctx, queues)
		return tally{len(offsets), len(queues) - len(offsets)}, err
	})
	for _, t := range tallies {
		stored, missing = stored+t.stored, missing+t.missing
	}
	return stored, missing, errors.Join(failures...)
}

// awaitedByGroup reports whether one of our members subscribed to the topic
// before it existed. Nothing else leaves a subscribed topic without offsets, and
// that member is owed the first message.
func (e *engine) awaitedByGroup(ctx context.Context, r *route.Route) (bool, error) {
	if e.broadcasting() {
		return false, nil
	}
	if _, err := e.session.Route(ctx, e.retryTopic()); err != nil && !errors.Is(err, rocketmq.ErrTopicNotFound) {
		return false, err
	}
	isPeer := func(id string) bool { return session.IsOurs(id) && id != e.session.Config.ClientID }
	answers, failures := eachBroker(ctx, e.brokersOf([]string{r.Topic, e.retryTopic()}), func(ctx context.Context, broker string) (bool, error) {
		live, err := e.session.LiveGroup(ctx, e.group, broker)
		if errors.Is(err, rocketmq.ErrAccessDenied) {
			// Without the subscriptions, any peer may be waiting. Replaying is safer than skipping.
			members, err := e.session.Members(ctx, e.group, broker)
			if session.CodeOf(err) == remote.SystemError {
				return false, nil
			}
			return slices.ContainsFunc(members, isPeer), err
		}
		_, subscribed := live.Subscriptions[r.Topic]
		return subscribed && slices.ContainsFunc(live.Connections, func(c remote.Connection) bool { return isPeer(c.ClientID) }), err
	})
	return slices.Contains(answers, true), enough(answers, failures)
}

// storeStartOffsets repeats each step by itself: starting over would take what
// it had stored for a sign that the group is not new.
func (e *engine) storeStartOffsets(ctx context.Context, queues []rocketmq.Queue) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(requestsAtOnce)
	for _, q := range queues {
		group.Go(func() error {
			offset := int64(-1)
			return e.persist(ctx, "storing start offsets", func(ctx context.Context) error {
				if offset < 0 {
					found, err := e.startOffset(ctx, q)
					if err != nil {
						return err
					}
					offset = found
				}
				return e.offsets.write(ctx, q, offset)
			})
		})
	}
	return group.Wait()
}

func (e *engine) startOffset(ctx context.Context, q rocketmq.Queue) (int64, error) {
	switch e.from {
	case FromFirstOffset:
		return e.session.MinOffset(ctx, e.group, q)
	case FromTimestamp:
		return e.session.OffsetAt(ctx, e.group, q, e.fromTime)
	default:
		return e.session.MaxOffset(ctx, q)
	}
}

// underGroupLock runs work while no other member does the same for the topic.
// The lock is on a queue that does not exist, which brokers do not check. With
// a patience above 0, it goes ahead without the lock after that long.
func (e *engine) underGroupLock(ctx context.Context, r *route.Route, patience time.Duration, work func() error) error {
	if e.broadcasting() {
		return work()
	}
	err := rocketmq.ErrBrokerUnavailable
	for _, broker := range r.BrokerNames() {
		var workErr error
		if workErr, err = e.tryGroupLock(ctx, rocketmq.Queue{Topic: r.Topic, Broker: broker, ID: -1}, patience, work); err == nil {
			return workErr
		}
		if isFinal(err) || ctx.Err() != nil {
			return err
		}
	}
	if patience > 0 {
		return work()
	}
	return err
}

func (e *engine) tryGroupLock(ctx context.Context, lock rocketmq.Queue, patience time.Duration, work func() error) (workErr, lockErr error) {
	// Even a request that was cut short may have been granted.
	defer func() { _ = e.session.Unlock(e.life, e.group, lock, stragglerWait) }() // it expires by itself
	pace := backoff.Backoff{Min: 10 * time.Millisecond, Max: 250 * time.Millisecond}
	for start := time.Now(); ; pace.Wait(ctx) {
		granted, err := e.session.Lock(ctx, e.group, lock)
		if err != nil {
			return nil, err
		}
		if granted || patience > 0 && time.Since(start) >= patience {
			return work(), nil
		}
	}
}

package request

import (
	"context"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
)

// LockGroup returns the name in which a group takes the locks that are not for order.
//
// While any lock is held in a group's own name, RocketMQ 5 makes a dead letter of
// every send to its retry topic. ACL gives this name the same rights as that one.
func LockGroup(group string) string { return names.Retry(group) }

// GroupLock lets the members of a group take turns at something that concerns a
// topic. It is a lock on a queue that does not exist, which brokers do not check.
type GroupLock struct {
	Session      *session.Session
	Group, Topic string
	Brokers      []string // the first that answers holds the lock

	// Patience, if above 0, is how long to wait before going ahead without the lock.
	Patience time.Duration

	// Unlocking, if set, lets Do return before the unlock is answered. The caller
	// must wait for it before it takes the lock again, or a late unlock could free that one.
	Unlocking *sync.WaitGroup
}

// Do runs work under the lock.
func (l GroupLock) Do(ctx context.Context, work func() error) error {
	err := rocketmq.ErrBrokerUnavailable
	for _, broker := range l.Brokers {
		var workErr error
		if workErr, err = l.try(ctx, rocketmq.Queue{Topic: l.Topic, Broker: broker, ID: -1}, work); err == nil {
			return workErr
		}
		if IsFinal(err) || ctx.Err() != nil {
			return err
		}
	}
	if l.Patience > 0 {
		return work()
	}
	return err
}

func (l GroupLock) try(ctx context.Context, lock rocketmq.Queue, work func() error) (workErr, lockErr error) {
	// Even a request that was cut short may have been granted. If the unlock fails, the lock expires by itself.
	unlock := func() {
		_ = l.Session.Unlock(context.WithoutCancel(ctx), LockGroup(l.Group), lock.Broker, StragglerWait, lock)
	}
	if l.Unlocking != nil {
		defer l.Unlocking.Go(unlock)
	} else {
		defer unlock()
	}
	pace := backoff.Backoff{Min: 10 * time.Millisecond, Max: 250 * time.Millisecond}
	for start := time.Now(); ; pace.Wait(ctx) {
		granted, err := l.Session.Lock(ctx, LockGroup(l.Group), lock.Broker, lock)
		if err != nil {
			return nil, err
		}
		if granted[lock] || l.Patience > 0 && time.Since(start) >= l.Patience {
			return work(), nil
		}
	}
}

package admin

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
)

// The first keys of the ledger's two parts. Real queue ids are far below them, and consumers' markers begin at 1<<30.
const (
	resetKeys  = 1 << 28
	resendKeys = 1 << 29
)

const lockRenewal = time.Second

// ledger is where admin clients note, on one broker, what they have done to a group. It maps numbers to
// numbers, stored as the group's offsets on queues of its retry topic that do not exist. So it needs no
// topic or permission of its own, is copied to slaves, shows in no tool, and is deleted with the group.
type ledger struct {
	session       *session.Session
	group, broker string
}

func (l ledger) place(key int) rocketmq.Queue {
	return rocketmq.Queue{Topic: names.Retry(l.group), Broker: l.broker, ID: key}
}

// read returns 0 for a key that was never written.
func (l ledger) read(ctx context.Context, key int) (int64, error) {
	value, err := l.session.QueryOffset(ctx, l.group, l.place(key))
	return max(value, 0), err
}

// write is not cancelled with ctx, because it notes what has happened already.
func (l ledger) write(ctx context.Context, key int, value int64) error {
	return l.session.Commit(context.WithoutCancel(ctx), l.group, l.place(key), value)
}

// lock waits until no other call, in any process, holds the same key. It uses a queue
// lock, so one whose holder has crashed ends after a minute. held ends if the lock is lost.
func (l ledger) lock(ctx context.Context, key int) (held context.Context, unlock func(), err error) {
	// While a lock is held in the group's own name, RocketMQ 5 makes a dead letter of each plain send to its retry topic.
	holder, name, queue := "admin-"+rand.Text(), names.Retry(l.group), l.place(key)
	steady := context.WithoutCancel(ctx) // a request that is given up could leave the lock taken
	take := func() (bool, error) {
		granted, err := l.session.LockAs(steady, holder, name, l.broker, queue)
		return granted[queue], err
	}
	for pace := (backoff.Backoff{Min: 20 * time.Millisecond, Max: time.Second}); ; {
		if taken, err := take(); err != nil {
			return nil, nil, err
		} else if taken {
			break
		}
		if !pace.Wait(ctx) {
			return nil, nil, fmt.Errorf("rocketmq: another client is making the same kind of change to %q, or crashed within the last minute: %w", l.group, ctx.Err())
		}
	}

	held, end := context.WithCancelCause(ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for backoff.Sleep(held, lockRenewal) {
			if taken, err := take(); err == nil && !taken {
				end(fmt.Errorf("rocketmq: another client has taken over the change to %q", l.group))
			}
		}
	})
	return held, func() {
		end(nil)
		renewer.Wait()
		_ = l.session.UnlockAs(steady, holder, name, l.broker, l.session.Config.RequestTimeout, queue) // or else it expires
	}, nil
}

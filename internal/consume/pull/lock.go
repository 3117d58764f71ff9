package pull

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/request"
	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
)

const (
	unlockPatience = 20 * time.Second

	// deadOwnerWait is how long a new owner in concurrent mode waits for a lock whose holder shows no sign of life.
	deadOwnerWait = 5 * time.Second
)

// queueLock is one queue's lock, from the first request to the unlock.
type queueLock struct {
	locker  *locker
	queue   rocketmq.Queue // as it is assigned
	source  *source
	granted wakeup.Signal // also told when asking is of no use
	onLost  func(error)   // must not block
	began   time.Time

	// The locker's mutex guards the rest.
	acquired  bool // the queue's consumer has gone ahead
	due       time.Time
	asked     bool // so it may be ours, and needs an unlock
	inRequest bool
	held      bool
	renewed   time.Time
}

// acquire follows [locker.add]. It returns when the queue may be consumed, or ctx has ended.
// In concurrent mode that does not need the lock, which a member that has crashed keeps for a minute.
func (k *queueLock) acquire(ctx context.Context) {
	l := k.locker
	if !l.config.takesLocks() {
		return
	}
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		k.acquired = true
	}()
	if l.config.needsLock() {
		k.granted.Wait(ctx)
		return
	}

	look := time.NewTicker(lookInterval)
	defer look.Stop()
	for lastSign, reported := k.began, false; time.Since(lastSign) < deadOwnerWait; {
		select {
		case <-k.granted:
			// An owner that went ahead while a crashed member had the lock may be at work without it.
			if lastSign != k.began {
				k.signOfLife().awaitEnd(ctx)
			}
			return
		case <-ctx.Done():
			return
		case <-look.C:
		}
		if !k.signOfLife().take(ctx) {
			continue
		}
		lastSign = time.Now()
		if !reported && time.Since(k.began) >= slowHandOver {
			reported = true
			l.env.Session.Report(rocketmq.Event{Kind: rocketmq.EventHandOverSlow, Queue: k.source.queue, Err: errOwnerBusy})
		}
	}
}

var errOwnerBusy = errors.New("the queue's last owner is still running a handler")

func (k *queueLock) signOfLife() signOfLife {
	return signOfLife{session: k.locker.env.Session, group: k.locker.config.lockGroup(), broker: k.locker.broker.name, queue: k.queue}
}

// showLife has the queue's next owner wait for the lock, until stop is called.
func (k *queueLock) showLife() (stop func()) {
	l := k.locker
	if !l.config.takesLocks() || l.config.needsLock() {
		return func() {}
	}
	ctx, cancel := context.WithCancel(l.env.RequestCtx)
	var showing sync.WaitGroup
	showing.Go(func() {
		for backoff.Sleep(ctx, signInterval) {
			k.signOfLife().give(ctx)
		}
	})
	return func() { cancel(); showing.Wait() }
}

// answeredLocked takes in the answer to a request that was made at asked.
func (k *queueLock) answeredLocked(asked time.Time, granted bool, err error) {
	s, needed, refused := k.source, k.locker.config.needsLock(), err == nil && !granted
	if refused {
		err = errLockTaken
	}
	var lost bool
	s.update(func() {
		// After a lease has run out, another member may have had the queue meanwhile.
		if lost = needed && k.held && (refused || !s.leaseHoldsLocked()); lost {
			s.lease.lost, s.lastToStart = true, -1
		} else if granted {
			s.lease.renewed, s.lease.doubted = asked, s.lease.doubted && k.due.IsZero()
		}
		if !k.acquired {
			s.fetchErr = err
		}
	})
	switch {
	case lost:
		k.held, k.due = false, time.Now().Add(time.Hour)
		k.onLost(cmp.Or(err, errors.New("the lock was renewed too late")))
	case granted:
		k.held, k.renewed = true, asked
		k.granted.Notify()
	case !needed && request.IsFinal(err):
		k.granted.Notify()
	case k.due.IsZero(): // it was asked for again meanwhile
	case !k.acquired: // the old owner's unlock notifies nobody, and usually comes within moments
		k.due = time.Now().Add(min(20*time.Millisecond+time.Since(k.began)/8, time.Second))
	case needed:
		k.due = time.Now().Add(failedRenewalPause)
	default: // the next hand-over needs it
		k.held, k.due = false, time.Now().Add(deadOwnerWait)
	}
}

// unlock does nothing if the lock was never asked for.
func (k *queueLock) unlock() {
	l := k.locker
	if !l.remove(k) {
		return
	}
	// An unlock that the broker ran late would free the lock when we next have this
	// queue. So that waits longer for it, unless a shutdown means that there is no next time.
	env, group, q := l.env, l.config.lockGroup(), k.queue
	err := insist(env.RequestCtx, func() error {
		if l.config.needsLock() {
			if err := env.Session.Unlock(env.RunCtx, group, l.broker.name, unlockPatience, q); !errors.Is(err, context.Canceled) {
				return err
			}
		}
		return env.Session.Unlock(env.RequestCtx, group, l.broker.name, env.Session.Config.RequestTimeout, q)
	})
	if err != nil {
		env.reportFailure("unlocking queues", q, err)
	}
}

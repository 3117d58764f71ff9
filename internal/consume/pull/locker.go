package pull

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
)

const (
	// A broker keeps a lock for 60 s. An ordered consumer trusts it for half of that.
	lockLease   = 30 * time.Second
	lockRenewal = 10 * time.Second

	// handOverLockRenewal is for concurrent mode, where a lock that lapses costs only some repeats.
	handOverLockRenewal = 40 * time.Second

	failedRenewalPause = 500 * time.Millisecond
	maxLocksInRequest  = 4096
)

var errLockTaken = errors.New("another member holds the queue's lock")

// locker takes and renews a member's locks on one broker, many in each request.
type locker struct {
	config *Config
	env    *Env
	broker *brokerState
	wake   wakeup.Signal

	mu      sync.Mutex
	locks   map[*queueLock]bool
	running bool
	asking  chan struct{} // closed when the request under way has its answer; nil if there is none
}

// askAgain has every lock asked for at once. No answer is taken in while it runs
// doubt, so one to an earlier request cannot be mistaken for the end of that doubt.
func (l *locker) askAgain(doubt func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	doubt()
	for lock := range l.locks {
		lock.due = time.Time{}
	}
	l.wake.Notify()
}

// add keeps asking for each of the locks until it is removed.
func (l *locker) add(locks []*queueLock) {
	if !l.config.takesLocks() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, lock := range locks {
		l.locks[lock], lock.began = true, time.Now()
	}
	l.wake.Notify()
	if !l.running {
		l.running = l.env.Session.Go(l.run)
	}
}

// remove reports whether the queue must be unlocked. It waits for a request that is under way, which the unlock must not overtake.
func (l *locker) remove(lock *queueLock) bool {
	l.mu.Lock()
	delete(l.locks, lock)
	asked, asking := lock.asked, l.asking
	if !lock.inRequest {
		asking = nil
	}
	l.wake.Notify()
	l.mu.Unlock()
	if asking != nil {
		<-asking
	}
	return asked
}

func (l *locker) run(ctx context.Context) {
	for ctx.Err() == nil {
		locks, wait := l.next()
		switch {
		case len(locks) > 0:
			l.request(locks)
		case wait < 0:
			return
		default:
			select {
			case <-time.After(wait):
			case <-l.wake:
			case <-ctx.Done():
			}
		}
	}
}

// next returns what to lock now. If there is nothing, it returns how long to wait, which is negative if the locker is done.
func (l *locker) next() (locks []*queueLock, wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.running = len(l.locks) > 0; !l.running {
		return nil, -1
	}
	now, renewing := time.Now(), false
	wait = time.Hour
	for lock := range l.locks {
		wait = min(wait, lock.due.Sub(now))
		renewing = renewing || lock.held && !lock.due.After(now)
	}
	nextRenewal := now.Add(l.renewal())
	for lock := range l.locks {
		joinsRenewal := renewing && lock.held && now.Sub(lock.renewed) >= time.Second // so that renewals share a request
		if len(locks) < maxLocksInRequest && (!lock.due.After(now) || joinsRenewal) {
			lock.asked, lock.inRequest, lock.due = true, true, nextRenewal
			locks = append(locks, lock)
		}
	}
	if len(locks) > 0 {
		l.asking = make(chan struct{})
	}
	return locks, wait
}

func (l *locker) renewal() time.Duration {
	if l.config.needsLock() {
		return lockRenewal
	}
	return l.env.Session.Align(handOverLockRenewal)
}

func (l *locker) request(locks []*queueLock) {
	ctx, cancel := l.broker.untilNewMaster(l.env.RequestCtx)
	defer cancel()
	var queues []rocketmq.Queue
	for _, lock := range locks {
		queues = append(queues, lock.queue)
	}
	slices.SortFunc(queues, rocketmq.Queue.Compare)
	s, asked := l.env.Session, time.Now()
	granted, err := s.Lock(ctx, l.config.lockGroup(), l.broker.name, queues...)

	l.mu.Lock()
	for _, lock := range locks {
		lock.inRequest = false
		if l.locks[lock] {
			lock.answeredLocked(asked, granted[lock.queue], err)
		}
	}
	close(l.asking)
	l.asking = nil
	l.mu.Unlock()

	if err != nil {
		s.RefreshSoon(queues[0].Topic)
		l.env.reportFailure("locking queues", queues[0], err)
	}
}

package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
)

// A broker keeps a lock for 60 s. We trust it for half of that.
const (
	lockLease   = 30 * time.Second
	lockRenewal = 10 * time.Second

	unlockPatience = 20 * time.Second
)

var errLockTaken = errors.New("another member holds the queue's lock")

type lockState struct {
	asked   bool // so it may be ours, and needs an unlock
	renewed time.Time
	doubted bool // the broker may have forgotten it
	lost    bool
}

// needsLock reports whether order depends on the lock.
func (o *owner) needsLock() bool { return o.ordered() && !o.broadcasting() }

// wantsLock adds concurrent mode, where the lock only tells the next owner that
// we have committed. Other clients would not heed it, and on RocketMQ 5 any lock
// in the group's name sends their retries straight to the dead-letter queue.
func (o *owner) wantsLock() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.needsLock() || o.alone
}

// leaseLiveLocked reports whether no other member can have taken the queue from an ordered consumer.
func (o *owner) leaseLiveLocked() bool {
	return !o.needsLock() || !o.lock.lost && time.Since(o.lock.renewed) < lockLease
}

// awaitLock reports whether we may go on with the queue.
func (o *owner) awaitLock() bool {
	for start := time.Now(); o.wantsLock(); {
		err := o.askLock()
		waited := time.Since(start)
		if err == nil || !o.needsLock() && waited >= handOverWait {
			break
		}
		if errors.Is(err, errLockTaken) {
			o.locked(func() { o.fetchErr = err })
		} else {
			o.fail("locking queues", err)
		}
		// The old owner's unlock notifies nobody, and usually comes within moments.
		if !backoff.Sleep(o.holding, min(20*time.Millisecond+waited/8, time.Second)) {
			break
		}
	}
	return o.holding.Err() == nil
}

// askLock is not cancelled by a release: the unlock must not overtake it.
func (o *owner) askLock() error {
	asked := time.Now()
	o.locked(func() { o.lock.asked = true })
	granted, err := o.session.Lock(o.life, o.group, o.queue)
	if err != nil {
		return err
	}
	if !granted {
		return errLockTaken
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.lock.renewed.IsZero() && !o.leaseLiveLocked() {
		return errors.New("the lock was renewed too late") // another member may have had the queue meanwhile
	}
	o.lock.renewed, o.lock.doubted = asked, false
	o.scheduleLocked()
	o.progress.Notify()
	return nil
}

func (o *owner) tendLock() {
	for next := lockRenewal; ; {
		select {
		case <-time.After(next):
		case <-o.checkLock:
		case <-o.tending.Done():
			return
		}
		next = lockRenewal
		if !o.wantsLock() {
			o.returnLock()
			continue
		}
		err := o.askLock()
		if err == nil || !o.needsLock() {
			continue
		}
		o.mu.Lock()
		lost := errors.Is(err, errLockTaken) || !o.leaseLiveLocked()
		if lost {
			o.releaseLocked()
			o.lock.lost, o.lastToStart = true, -1
		}
		o.mu.Unlock()
		if lost {
			o.abortWork()
			o.session.Report(rocketmq.Event{Kind: rocketmq.EventLockLost, Queue: o.queue, Err: err})
			return
		}
		o.reportFailure("renewing locks", err)
		next = 500 * time.Millisecond
	}
}

// unlock ends the term, which may have had a seek even if it never opened a window.
func (o *owner) unlock() {
	o.commitLast()
	o.returnLock()
}

func (o *owner) returnLock() {
	o.mu.Lock()
	asked := o.lock.asked
	o.lock.asked, o.lock.renewed = false, time.Time{}
	o.mu.Unlock()
	if !asked {
		return
	}
	// An unlock that the broker ran late would free the lock of our next term on
	// this queue. So that term waits longer for it, unless Shutdown means there is none.
	err := o.insist(func() error {
		if o.needsLock() {
			if err := o.session.Unlock(o.coordinating, o.group, o.queue, unlockPatience); !errors.Is(err, context.Canceled) {
				return err
			}
		}
		return o.session.Unlock(o.life, o.group, o.queue, o.session.Config.RequestTimeout)
	})
	if err != nil {
		o.reportFailure("unlocking queues", err)
	}
}

package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
)

func (o *owner) commitLoop() {
	repeat := time.NewTicker(o.session.Config.HeartbeatBrokerInterval)
	defer repeat.Stop()
	for {
		select {
		case <-o.dirty:
		case <-repeat.C:
			o.locked(o.repeatCommitLocked)
		case <-o.tending.Done():
			return
		}
		// A commit is never cancelled for the next one: the broker might run them in the other order.
		if err := o.commit(o.life); err != nil {
			o.reportFailure("committing offsets", err)
			o.dirty.Notify()
		}
		backoff.Sleep(o.tending, o.commitInterval)
	}
}

// repeatCommitLocked mends an idle queue's offset. A broker keeps the commit that
// it runs last, which may be one that timed out, or a former owner's. A reader
// that assigns by hand and has not moved may be looking on at another's queue.
func (o *owner) repeatCommitLocked() {
	o.recommit = o.recommit || !o.broadcasting() && (!o.byHand || o.hasCommitted)
}

// commit stores the window's offset, unless the store has it. Commits of a queue run one at a time.
func (o *owner) commit(ctx context.Context) error {
	select {
	case o.commitTurn <- struct{}{}:
		defer func() { <-o.commitTurn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	o.mu.Lock()
	offset, known := o.positionLocked()
	if !known || !o.leaseLiveLocked() || offset == o.committed && !o.recommit {
		o.mu.Unlock()
		return nil
	}
	o.recommit = false
	o.mu.Unlock()

	err := o.offsets.write(ctx, o.queue, offset)
	o.mu.Lock()
	defer o.mu.Unlock()
	if err != nil {
		o.recommit = true // it may have been stored all the same
		return fmt.Errorf("rocketmq: committing offset %d of %s: %w", offset, o.queue, err)
	}
	o.committed, o.hasCommitted = offset, true
	return nil
}

// positionLocked is what a commit would store. Until the window opens, only a seek gives one.
func (o *owner) positionLocked() (offset int64, known bool) {
	switch {
	case o.window != nil:
		return o.window.commitOffset(), true
	case o.seekTo != nil:
		return *o.seekTo, true
	default:
		return 0, false
	}
}

// commitLast makes the term's last commit, and closes the window. After that it does nothing.
func (o *owner) commitLast() {
	err := o.insist(func() error { return o.commit(o.life) })
	if err != nil {
		o.reportFailure("committing offsets", err)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if offset, _ := o.positionLocked(); err != nil && o.phase == phaseClosed && offset != o.committed {
		o.shutdownErrs = append(o.shutdownErrs, err)
	}
	if o.seekTo = nil; o.window != nil {
		o.discardWindowLocked()
	}
}

// insist tries a closing request up to three times, but only once on a broker that is silent.
func (o *owner) insist(request func() error) error {
	pace := backoff.Backoff{Min: 50 * time.Millisecond, Max: time.Second}
	for tries := 1; ; tries++ {
		err := request()
		if err == nil || tries == 3 || isFinal(err) || errors.Is(err, context.DeadlineExceeded) || !pace.Wait(o.life) {
			return err
		}
	}
}

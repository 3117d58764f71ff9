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
	if o.window == nil || !o.leaseLiveLocked() || o.window.commitOffset() == o.committed && !o.recommit {
		o.mu.Unlock()
		return nil
	}
	offset := o.window.commitOffset()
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

// commitLast makes the term's last commit, and closes the window.
func (o *owner) commitLast() {
	err := o.insist(func() error { return o.commit(o.life) })
	if err != nil {
		o.reportFailure("committing offsets", err)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if err != nil && o.phase == phaseClosed && o.window.commitOffset() != o.committed {
		o.shutdownErrs = append(o.shutdownErrs, err)
	}
	o.discardWindowLocked()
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

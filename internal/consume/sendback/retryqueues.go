package sendback

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
)

const (
	// groupConfigTrust is how old the group's settings may be for the check before request 36.
	groupConfigTrust = time.Second

	// registrationPeriod is how long a broker may take to tell the name servers of a new topic.
	registrationPeriod = 35 * time.Second
)

var (
	errNoRetryRoute = errors.New("the route of the group's retry topic does not list the broker yet")
	errNoRetryQueue = errors.New("no retry queue")
)

// retryQueues makes sure that a copy will be read. Request 36 puts it in any of
// the group's retryQueueNums queues, or nowhere if that is 0. Members read those
// of the retry topic, which keeps the size that it was made with.
type retryQueues struct {
	broker   *Broker
	settings optionalRequest

	turn     chan struct{} // held while reading, so that callers share one request. It guards nextRead
	nextRead time.Time

	mu           sync.Mutex
	used         int // queues that request 36 chooses from; -1 if unknown
	asked        time.Time
	unlistedFrom time.Time
}

// check returns nil if a copy made by the broker is safe, going by what it said after notBefore.
func (r *retryQueues) check(ctx context.Context, deadLetter bool, notBefore time.Time) error {
	if err := r.refresh(ctx, notBefore); err != nil {
		return err
	}
	b := r.broker
	readable, listed := b.readableRetryQueues()
	r.mu.Lock()
	defer r.mu.Unlock()
	if listed {
		r.unlistedFrom = time.Time{}
	} else if r.unlistedFrom.IsZero() {
		r.unlistedFrom = time.Now()
	}
	overdue := !listed && time.Since(r.unlistedFrom) >= registrationPeriod

	switch {
	case r.used == 0, r.used < 0 && listed && readable == 0:
		return unusable{b.noRetryQueue()}
	case r.used < 0:
		return unusable{errUnchecked}
	case deadLetter:
		return nil
	case listed && r.used > readable:
		b.session.RefreshSoon(names.Retry(b.group)) // the operator may have mended it
		return unusable{fmt.Errorf("the retryQueueNums of group %q on %q is above the %d readable queues of its retry topic; give that topic as many queues, "+
			"which also frees the retries that other clients have put there", b.group, b.name, readable)}
	case !listed && !overdue && r.used != 1:
		b.session.RefreshSoon(names.Retry(b.group))
		return errNoRetryRoute
	default:
		return nil
	}
}

func (r *retryQueues) askedAfter(t time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.asked.After(t)
}

// refresh learns how many queues request 36 uses, unless the broker was asked after notBefore.
// A caller for whom the last answer will do does not wait for the next.
func (r *retryQueues) refresh(ctx context.Context, notBefore time.Time) error {
	if r.askedAfter(notBefore) {
		return nil
	}
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if r.askedAfter(notBefore) {
		return nil
	}
	if !backoff.Sleep(ctx, time.Until(r.nextRead)) {
		return ctx.Err()
	}
	b, asked, used := r.broker, time.Now(), -1
	if r.settings.isAvailable() {
		config, err := b.session.GroupConfig(ctx, b.group, b.name)
		if err == nil {
			used = max(config.RetryQueues, 0)
		} else if !r.settings.noteDenial(err) {
			return err
		}
	}
	// RocketMQ 4 answers with all its groups, so it gets a rest that follows the time it took.
	r.nextRead = time.Now().Add(min(4*time.Since(asked), groupConfigTrust))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.used, r.asked = used, asked
	return nil
}

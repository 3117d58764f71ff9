package sendback

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Broker is what the queues on one broker share: what is known of the group there.
type Broker struct {
	session     *session.Session
	group, name string
	retryQueues retryQueues
	views       optionalRequest // to see the message at a commit-log offset
}

// NewBroker does no I/O.
func NewBroker(s *session.Session, group, name string) *Broker {
	b := &Broker{session: s, group: group, name: name}
	b.retryQueues = retryQueues{broker: b, turn: make(chan struct{}, 1)}
	return b
}

// NewQueue returns the sender for one of b's queues.
func (b *Broker) NewQueue() *Queue {
	return &Queue{broker: b, turns: make(chan struct{}, sendsAtOnce)}
}

func (b *Broker) noRetryQueue() error {
	return fmt.Errorf("group %q has %w on %q; set its retryQueueNums to 1", b.group, errNoRetryQueue, b.name)
}

// readableRetryQueues goes by the retry topic's route, which lacks the broker until it has registered the topic.
func (b *Broker) readableRetryQueues() (count int, listed bool) {
	r := b.session.CachedRoute(names.Retry(b.group))
	if r == nil {
		return 0, false
	}
	i := slices.IndexFunc(r.Shares, func(s remote.QueueData) bool { return s.Broker == b.name })
	if i < 0 {
		return 0, false
	}
	return r.Shares[i].ReadQueues, true
}

// deniedPause is how long a request is not made after it was denied.
const deniedPause = 10 * time.Minute

// optionalRequest is one that ACL may deny, or a proxy may lack.
type optionalRequest struct{ deniedAt atomic.Pointer[time.Time] }

func (r *optionalRequest) isAvailable() bool {
	deniedAt := r.deniedAt.Load()
	return deniedAt == nil || time.Since(*deniedAt) >= deniedPause
}

// noteDenial reports whether err shows the request to be of no use. That
// includes an answer that does not decode, as it may be too large for a frame.
func (r *optionalRequest) noteDenial(err error) bool {
	denied := errors.Is(err, rocketmq.ErrAccessDenied) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, rocketmq.ErrCorrupt)
	if denied {
		r.deniedAt.Store(new(time.Now()))
	}
	return denied
}

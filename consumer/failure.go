package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
)

const maxLocalDoublings = 5

// concludeLocked applies a handler's result to its messages.
func (p *pool) concludeLocked(o *owner, batch []*entry, err error, now time.Time, took time.Duration) {
	o.lastConsume, o.isQuick = now, took < quickCall
	if batch[0].window != o.window {
		o.strays -= len(batch)
		o.advanceLocked()
		return
	}
	if err == nil {
		for _, e := range batch {
			o.settleLocked(e)
		}
		o.topicRates.consumed(now, len(batch), 0, took)
		return
	}

	errorAt, failed := splitError(err, len(batch)), 0
	for i, e := range batch {
		err := errorAt(i)
		if err != nil {
			failed++
		}
		behindFailure := e.lane != nil && e.lane.suspended
		switch {
		case err == nil && !behindFailure:
			o.settleLocked(e)
		case err == nil || o.work.Err() != nil || e.lane != nil && errors.Is(err, errNotReached):
			o.window.requeue(e) // not its own fault, so it costs no retry
		case behindFailure:
			e.failures++
			o.window.requeue(e)
		default:
			p.failLocked(o, e, err)
		}
	}
	o.topicRates.consumed(now, len(batch)-failed, failed, took)
	o.advanceLocked()
}

func (p *pool) failLocked(o *owner, e *entry, err error) {
	next := verdict{cause: err}
	if chosen, ok := errors.AsType[*verdict](err); ok {
		next.delay, next.deadLetter = chosen.delay, chosen.deadLetter
	}
	next.deadLetter = next.deadLetter || e.failures >= p.config.MaxReconsumeTimes
	o.retryErr = err
	if !next.deadLetter && o.retriesInPlace() {
		p.retryInPlaceLocked(o, e, next.delay)
		return
	}
	o.window.move(e, sendingBack)
	o.giveUpLocked(e, &next)
}

func (o *owner) readsDeadLetters() bool { return names.IsDeadLetter(o.queue.Topic) }

// retriesInPlace holds for a dead letter because its copy in the retry topic
// would keep the old count, and name the topic that it first had.
func (o *owner) retriesInPlace() bool { return o.ordered() || o.broadcasting() || o.readsDeadLetters() }

// retryInPlaceLocked starts a message again from memory, after the chosen delay if there is one.
func (p *pool) retryInPlaceLocked(o *owner, e *entry, chosen time.Duration) {
	delay := p.config.SuspendCurrentQueueTime
	if !o.ordered() {
		delay <<= min(e.failures, maxLocalDoublings)
		e.delivery = e.delivery.Clone() // the handler may keep the one that it got
	}
	e.failures++
	o.window.suspend(e)
	e.retry = time.AfterFunc(cmp.Or(chosen, delay), func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if e.window == o.window && !o.impatient {
			o.window.requeue(e)
			o.advanceLocked()
		}
	})
}

// subscriptionForRetry finds the handler for a message from the retry topic.
// Without one the message fails, so that it reaches a member that has one, or the dead-letter queue.
func (f *fetcher) subscriptionForRetry(topic string) *subscription {
	if sub := f.subs.forRetry(topic); sub != nil {
		return sub
	}
	return &subscription{batchSize: 1, handler: func(ctx context.Context, d *rocketmq.Delivery) error {
		var sub *subscription
		f.locked(func() { sub = f.active.forRetry(topic) })
		switch {
		case sub == nil:
			return fmt.Errorf("this member does not subscribe to %q", topic)
		case sub.handler != nil:
			return sub.handler(ctx, d)
		default:
			return ErrorAt(sub.batchHandler(ctx, []*rocketmq.Delivery{d}), 0, 1)
		}
	}}
}

// forRetry also knows that a dead letter keeps the topic that it first had, so
// its retries do not name the dead-letter topic from which we read it.
func (s subscriptions) forRetry(topic string) *subscription {
	if sub := s[topic]; sub != nil {
		return sub
	}
	deadLetters := keep(s.topics(), names.IsDeadLetter)
	if len(deadLetters) == 1 {
		return s[deadLetters[0]]
	}
	return nil
}

package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	sendBacksAtOnce   = 8 // for each queue
	deadLetterLevel   = -1
	maxLocalDoublings = 5
)

// concludeLocked applies a handler's result to its messages.
func (p *pool) concludeLocked(o *owner, batch []*entry, err error, now time.Time, took time.Duration) {
	o.lastConsume = now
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
	if next.deadLetter || !o.ordered() && !o.broadcasting() {
		o.window.move(e, sendingBack)
		o.giveUpLocked(e, &next)
		return
	}

	delay := p.config.SuspendCurrentQueueTime
	if !o.ordered() {
		delay <<= min(e.failures, maxLocalDoublings)
	}
	e.failures++
	o.window.suspend(e)
	e.retry = time.AfterFunc(cmp.Or(next.delay, delay), func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if e.window == o.window && !o.impatient {
			o.window.requeue(e)
			o.advanceLocked()
		}
	})
}

// giveUpLocked passes a message on, and settles it only once that has worked.
// It does so away from the workers, which a dead broker must not hold up.
func (o *owner) giveUpLocked(e *entry, next *verdict) {
	if o.tending.Err() != nil {
		return
	}
	o.helpers.Go(func() {
		event := rocketmq.Event{Kind: rocketmq.EventDropped, Queue: o.queue, Offset: e.offset, MsgID: e.id, Count: 1, Err: next.cause}
		if !o.broadcasting() {
			if event.Kind = rocketmq.EventDeadLettered; !o.sendBack(e, next) {
				return
			}
		}
		if next.deadLetter {
			o.session.Report(event)
		}
		o.locked(func() {
			if e.window == o.window {
				o.sendBackFailed = false
				o.settleLocked(e)
			}
		})
	})
}

// sendBack repeats request 36 until it succeeds or the queue is no longer ours.
// The other clients fall back on a plain send to the retry topic, which
// RocketMQ 5 dead-letters whenever the group holds a lock.
func (o *owner) sendBack(e *entry, next *verdict) bool {
	select {
	case o.sendBackTurns <- struct{}{}:
		defer func() { <-o.sendBackTurns }()
	case <-o.tending.Done():
		return false
	}
	// We count the attempts ourselves, so the broker's own limit must not cut in.
	header := remote.SendBackHeader{
		CommitLogOffset: e.commitLogOffset, Group: o.group, OriginMsgID: e.id, OriginTopic: e.topic,
		DelayLevel: delayLevel(next.delay), MaxReconsumeTimes: new(e.failures + 1),
	}
	if next.deadLetter {
		header.DelayLevel = deadLetterLevel
	}
	for pace := (backoff.Backoff{Min: 100 * time.Millisecond, Max: 2 * time.Second}); ; {
		err := o.checkRetryQueue()
		if err == nil {
			err = o.session.SendBack(o.tending, o.queue.Broker, header)
		}
		if err == nil {
			return true
		}
		o.reportFailure("sending failed messages back", err)
		current := false
		o.locked(func() {
			if current = e.window == o.window; current {
				o.retryErr, o.sendBackFailed = err, true
				o.progress.Notify()
			}
		})
		if !current || !pace.Wait(o.tending) {
			return false
		}
	}
}

// checkRetryQueue guards against a group whose retryQueueNums is 0. Its broker
// answers a send-back with success and stores nothing.
func (o *owner) checkRetryQueue() error {
	r := o.session.CachedRoute(o.retryTopic())
	if r != nil && slices.ContainsFunc(r.Shares, func(s remote.QueueData) bool { return s.Broker == o.queue.Broker && s.WriteQueues <= 0 }) {
		return fmt.Errorf("rocketmq: group %q has no retry queue on %q, so a failed message would be lost; set its retryQueueNums to 1", o.group, o.queue.Broker)
	}
	return nil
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
	deadLetters := keep(s.topics(), func(t string) bool { return strings.HasPrefix(t, names.DeadLetterPrefix) })
	if len(deadLetters) == 1 {
		return s[deadLetters[0]]
	}
	return nil
}

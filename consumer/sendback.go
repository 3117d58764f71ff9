package consumer

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	sendBacksAtOnce = 8 // for each queue
	deadLetterLevel = -1

	// registrationPeriod is how long a broker may take to tell the name servers of a new topic.
	registrationPeriod = 35 * time.Second
)

var errNoRetryRoute = errors.New("the route of the group's retry topic does not list the broker yet")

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
	pace := backoff.Backoff{Min: 100 * time.Millisecond, Max: 2 * time.Second}
	for start := time.Now(); ; {
		err := o.checkRetryQueue(start)
		if err == nil {
			err = o.session.SendBack(o.tending, o.queue.Broker, header)
		}
		if err == nil {
			return true
		}
		if !errors.Is(err, errNoRetryRoute) {
			o.reportFailure("sending failed messages back", err)
		}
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
// answers a send-back with success and stores nothing. The retry topic's route
// tells, but only once the broker has registered it, which we wait for.
func (o *owner) checkRetryQueue(since time.Time) error {
	var shares []remote.QueueData
	if r := o.session.CachedRoute(o.retryTopic()); r != nil {
		shares = r.Shares
	}
	i := slices.IndexFunc(shares, func(s remote.QueueData) bool { return s.Broker == o.queue.Broker })
	switch {
	case !o.retriesThroughBroker():
		return nil
	case i >= 0 && shares[i].WriteQueues <= 0:
		return fmt.Errorf("rocketmq: group %q has no retry queue on %q, so a failed message would be lost; set its retryQueueNums to 1", o.group, o.queue.Broker)
	case i < 0 && time.Since(since) < registrationPeriod:
		o.session.RefreshSoon(o.retryTopic())
		return errNoRetryRoute
	default:
		return nil
	}
}

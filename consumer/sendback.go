package consumer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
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

// fate is what became of a message that was given up.
type fate int

const (
	unsettled fate = iota // the queue is no longer ours
	sentForRetry
	deadLettered
	dropped
	refused // the broker has the message, but will not take it back
)

// giveUpLocked passes a message on, and settles it only once that has worked.
// It does so away from the workers, which a dead broker must not hold up.
func (o *owner) giveUpLocked(e *entry, next *verdict) {
	if o.tending.Err() != nil {
		return
	}
	held := e.delivery
	o.helpers.Go(func() {
		outcome := dropped
		if !o.broadcasting() {
			outcome = o.sendBack(e, held, next)
		}
		event := rocketmq.Event{Kind: rocketmq.EventDropped, Queue: o.queue, Offset: e.offset, MsgID: e.id, Count: 1, Err: next.cause}
		switch outcome {
		case unsettled:
			return
		case deadLettered:
			event.Kind = rocketmq.EventDeadLettered
			o.session.Report(event)
		case dropped:
			o.session.Report(event)
		}
		o.locked(func() {
			if e.window != o.window {
				return
			}
			if o.sendBackFailed = false; outcome == refused {
				o.sink.(*pool).retryInPlaceLocked(o, e, next.delay) // a pull consumer asks for no retries
				o.advanceLocked()
			} else {
				o.settleLocked(e)
			}
		})
	})
}

// sendBack repeats offer until it has an outcome or the queue is no longer ours.
func (o *owner) sendBack(e *entry, held *rocketmq.Delivery, next *verdict) fate {
	select {
	case o.sendBackTurns <- struct{}{}:
		defer func() { <-o.sendBackTurns }()
	case <-o.tending.Done():
		return unsettled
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
	for start, unproven := time.Now(), unsettled; ; {
		outcome, err := unsettled, o.checkRetryQueue(start)
		switch {
		case err == nil && unproven != unsettled:
			outcome = unproven
		case err == nil:
			outcome, err = o.offer(header, held)
		case !errors.Is(err, errNoRetryRoute):
			start, unproven = time.Now(), unsettled
		case unproven == unsettled && o.session.ViaProxy():
			// There only a send-back makes the retry topic, so its route is the proof afterwards.
			if unproven, err = o.offer(header, held); err != nil {
				outcome, unproven = unproven, unsettled
			}
			start, err = time.Now(), cmp.Or(err, errNoRetryRoute)
		}
		if err != nil && !errors.Is(err, errNoRetryRoute) {
			o.reportFailure("sending failed messages back", err)
		}
		if outcome != unsettled {
			return outcome
		}
		current := false
		o.locked(func() {
			if current = e.window == o.window; current {
				o.retryErr, o.sendBackFailed = err, true
				o.progress.Notify()
			}
		})
		if !current || !pace.Wait(o.tending) {
			return unsettled
		}
	}
}

// offer has the broker copy the message. The other clients send their own copy
// after any failure of that, which RocketMQ 5 dead-letters whenever the group
// holds a lock. We do so only for a dead letter, or if ours is the last copy.
func (o *owner) offer(header remote.SendBackHeader, held *rocketmq.Delivery) (fate, error) {
	broker, deadLetter := o.queue.Broker, header.DelayLevel == deadLetterLevel
	err := o.session.SendBack(o.tending, broker, header)
	gone := remarked(err, "look message by offset failed")
	closed := remarked(err, "sending message is forbidden")
	unfit := remarked(err, "MESSAGE_ILLEGAL") || remarked(err, "PROPERTIES_SIZE_EXCEEDED")
	switch {
	case (closed || unfit) && !deadLetter:
		return refused, err
	case gone && len(held.Body) == 0:
		return dropped, err
	case (gone || closed || unfit) && len(held.Body) > 0:
		if closed {
			broker = o.otherWritableBroker()
		}
		var locked bool
		o.locked(func() { locked = o.lock.asked })
		deadLetter, err = o.session.Resend(o.tending, broker, header, held, locked)
	}
	switch {
	case err != nil:
		return unsettled, err
	case deadLetter:
		return deadLettered, nil
	default:
		return sentForRetry, nil
	}
}

// remarked tells apart the refusals that share a code.
func remarked(err error, text string) bool {
	refusal, ok := errors.AsType[*rocketmq.BrokerError](err)
	return ok && strings.Contains(refusal.Remark, text)
}

// otherWritableBroker stands in for a broker that is being drained. Without
// another it returns that one, which still takes a plain send.
func (o *owner) otherWritableBroker() string {
	if r := o.session.CachedRoute(o.retryTopic()); r != nil {
		for _, q := range r.Publish {
			if q.Broker != o.queue.Broker {
				return q.Broker
			}
		}
	}
	return o.queue.Broker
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
	overdue := time.Since(since) >= registrationPeriod
	switch {
	case !o.retriesThroughBroker():
		return nil
	case i >= 0 && shares[i].WriteQueues <= 0, i < 0 && overdue && o.session.ViaProxy():
		return fmt.Errorf("rocketmq: group %q has no retry queue on %q, so a failed message would be lost; set its retryQueueNums to 1", o.group, o.queue.Broker)
	case i < 0 && !overdue:
		o.session.RefreshSoon(o.retryTopic())
		return errNoRetryRoute
	default:
		return nil
	}
}

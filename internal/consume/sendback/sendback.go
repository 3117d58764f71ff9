// Package sendback gives a failed message back to its broker, for a retry or as a dead letter.
//
// The usual way is request 36, by which a broker copies the message at a
// commit-log offset. It answers with success even when it has copied another
// message, or put the copy where nobody reads it. So the request is used only
// when the offset and the retry queues have been checked. Otherwise the member
// sends a copy of its own or, where no broker would take that, keeps the message.
package sendback

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/answer"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	sendsAtOnce     = 32 // for each queue
	deadLetterLevel = -1

	// refusalPatience is how long request 36 is repeated while a broker refuses it for a reason that we do not know.
	refusalPatience = time.Minute
)

// Message is a failed message.
type Message struct {
	Delivery   *rocketmq.Delivery // as it was sent. ReconsumeTimes counts the earlier failures
	SysFlag    int32              // says how the body is compressed, if it could not be inflated
	DeadLetter bool
	Delay      time.Duration // of a retry; 0 lets the broker choose
	CutOff     bool          // it has not failed, and comes back at once with the count that it has
	SetAside   bool          // the same, but marked for [IsSetAside]
}

// Outcome is what became of a message.
type Outcome int

// The outcomes.
const (
	Unsettled    Outcome = iota // the sending was called off
	SentForRetry                // it will come back through the retry topic
	DeadLettered
	Kept // no broker will take it for a retry, so the caller must retry it itself
)

// Queue sends back the failed messages of one queue. It is safe for concurrent use.
type Queue struct {
	broker *Broker
	turns  chan struct{}
}

// These are reasons for a copy of our own that nobody needs to hear of.
var (
	errUnchecked = errors.New("ACL or a proxy hides what must be checked")
	errCutOff    = errors.New("request 36 would count a failure")
	errForwarded = errors.New("request 36 would keep the name of another topic")
)

// unusable says why request 36 is no way for a message.
type unusable struct{ error }

func (u unusable) Unwrap() error { return u.error }

// Send tries until the message has an outcome. After each try that fails it
// calls onFailure, and stops if that returns false or ctx ends.
func (q *Queue) Send(ctx context.Context, m Message, onFailure func(error) bool) Outcome {
	pace := backoff.Backoff{Min: 100 * time.Millisecond, Max: 2 * time.Second}
	failed := func(err error) (again bool) {
		if !errors.Is(err, errNoRetryRoute) {
			q.report(m, err)
		}
		return onFailure(err) && pace.Wait(ctx)
	}

	var why unusable
	for start, sentAt := time.Now(), (time.Time{}); ; {
		var err error
		if sentAt.IsZero() {
			if err = q.inTurn(ctx, func() error { return q.askBroker(ctx, m) }); err == nil {
				sentAt = time.Now()
			}
		}
		if err == nil { // the group may have been changed just before
			err = q.broker.retryQueues.check(ctx, m.DeadLetter, sentAt)
		}
		if err == nil {
			return outcome(m.DeadLetter)
		}
		if errors.As(err, &why) {
			break
		}
		if session.CodeOf(err) == remote.SystemError && time.Since(start) >= refusalPatience {
			why = unusable{err}
			break
		}
		if !failed(err) {
			return Unsettled
		}
	}

	if !slices.Contains([]error{errUnchecked, errCutOff, errForwarded}, why.error) {
		q.report(m, why)
	}
	for {
		var result Outcome
		err := q.inTurn(ctx, func() (err error) { result, err = q.broker.sendOwnCopy(ctx, m, why); return err })
		if err == nil {
			return result
		}
		if errors.As(err, &why) {
			q.report(m, why)
		} else if !failed(err) {
			return Unsettled
		}
	}
}

func outcome(deadLetter bool) Outcome {
	if deadLetter {
		return DeadLettered
	}
	return SentForRetry
}

func (q *Queue) report(m Message, err error) {
	q.broker.session.ReportFailure("sending failed messages back on "+q.broker.name, rocketmq.Queue{Topic: m.Delivery.Topic}, err)
}

func (q *Queue) inTurn(ctx context.Context, send func() error) error {
	select {
	case q.turns <- struct{}{}:
		defer func() { <-q.turns }()
		return send()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// askBroker makes request 36, if all that can be checked beforehand is right.
func (q *Queue) askBroker(ctx context.Context, m Message) error {
	d := m.Delivery
	if m.CutOff || m.SetAside {
		return unusable{errCutOff}
	}
	if q.broker.namesAnotherTopic(d) {
		return unusable{errForwarded}
	}
	if len(d.System) > maxCopiedProperties {
		return unusable{fmt.Errorf("message %q has %d bytes of properties: %w", d.ID, len(d.System), answer.TooLarge)}
	}
	// This request makes the retry topic if it is missing, so the lack of its route must not hold it up.
	if err := q.broker.retryQueues.check(ctx, m.DeadLetter, time.Now().Add(-groupConfigTrust)); err != nil && !errors.Is(err, errNoRetryRoute) {
		return err
	}
	commitLogOffset, err := q.broker.commitLogOffset(ctx, d)
	if err != nil {
		return err
	}

	// We count the attempts ourselves, so the broker's own limit must not cut in.
	header := remote.SendBackHeader{
		CommitLogOffset: commitLogOffset, Group: q.broker.group, OriginMsgID: d.ID, OriginTopic: d.Topic,
		DelayLevel: delayLevel(m.Delay), MaxReconsumeTimes: new(d.ReconsumeTimes + 1),
	}
	if m.DeadLetter {
		header.DelayLevel = deadLetterLevel
	}
	err = q.broker.session.SendBack(ctx, q.broker.name, header)
	if errors.Is(err, answer.MessageGone) || errors.Is(err, answer.TooLarge) || isClosed(err) {
		return unusable{err}
	}
	return err
}

func isClosed(err error) bool {
	return errors.Is(err, answer.ClosedForWriting) || errors.Is(err, answer.TopicNotWritable)
}

// delayLevel returns the level for delay in a broker's standard table. 0 lets the broker choose.
func delayLevel(delay time.Duration) int {
	if delay == 0 {
		return 0
	}
	steps := standardDelays()
	i, _ := slices.BinarySearch(steps, delay)
	return min(i+1, len(steps))
}

// RetryDelay returns the delay that a broker's standard table gives a message that has had so many retries.
func RetryDelay(retries int) time.Duration {
	steps := standardDelays()[firstRetryLevel-1:]
	return steps[min(max(retries, 0), len(steps)-1)]
}

func standardDelays() []time.Duration {
	const s, m = time.Second, time.Minute
	return []time.Duration{s, 5 * s, 10 * s, 30 * s, m, 2 * m, 3 * m, 4 * m, 5 * m, 6 * m, 7 * m, 8 * m, 9 * m, 10 * m, 20 * m, 30 * m, 60 * m, 120 * m}
}

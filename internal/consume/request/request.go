// Package request has a consumer's ways to ask brokers when some of them may be
// down: with retries, all at once, or under a lock that the group's members share.
package request

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/answer"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
)

const (
	// StragglerWait is how long other brokers are usually waited for once one has answered.
	StragglerWait = time.Second

	// LongestHold is the longest that a member asks a broker to hold a pull, unless the application chooses.
	LongestHold = 24 * time.Second

	atOnce = 16
)

type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// Final marks a failure that repeating the request would not cure.
func Final(err error) error { return finalError{err} }

// IsFinal reports whether err is marked by [Final], or is such a failure by its nature.
func IsFinal(err error) bool {
	_, marked := errors.AsType[finalError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return marked || untrusted || errors.Is(err, rocketmq.ErrAccessDenied) ||
		errors.Is(err, rocketmq.ErrGroupNotFound) || errors.Is(err, rocketmq.ErrInvalid)
}

// Explain says what a broker's "no permission" means when it is not about rights.
func Explain(err error) error {
	if errors.Is(err, answer.GroupDisabled) {
		return fmt.Errorf("rocketmq: waiting, since an operator has set consumeEnable=false for the group: %w", err)
	}
	return err
}

// Repeat runs step until it succeeds, fails for good, or ctx ends. It reports each failure as one of action.
func Repeat(ctx context.Context, s *session.Session, action string, step func(context.Context) error) error {
	pace := backoff.Backoff{Min: 50 * time.Millisecond, Max: time.Second}
	var last error
	for {
		err := Explain(step(ctx))
		if err == nil || IsFinal(err) {
			return err
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		s.ReportFailure(action, rocketmq.Queue{}, err)
		if !pace.Wait(ctx) {
			return fmt.Errorf("rocketmq: %s: %w; last failure: %w", action, context.Cause(ctx), last)
		}
	}
}

// RepeatEach is [Repeat] for each item, several at a time.
func RepeatEach[T any](ctx context.Context, s *session.Session, action string, items []T, step func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, item := range items {
		group.Go(func() error {
			return Repeat(ctx, s, action, func(ctx context.Context) error { return step(ctx, item) })
		})
	}
	return group.Wait()
}

// Answers is what several brokers said.
type Answers[T any] struct {
	ByBroker map[string]T
	Failures []error
}

// Reached returns the brokers that answered, sorted.
func (a Answers[T]) Reached() []string { return slices.Sorted(maps.Keys(a.ByBroker)) }

// Err accepts that some brokers cannot be reached, but not all, and no final refusal.
func (a Answers[T]) Err() error {
	if i := slices.IndexFunc(a.Failures, IsFinal); i >= 0 {
		return a.Failures[i]
	}
	if len(a.ByBroker) == 0 {
		return errors.Join(a.Failures...)
	}
	return nil
}

// EachBroker asks all the brokers at once. Once one has answered, the others have only patience left.
func EachBroker[T any](ctx context.Context, brokers []string, patience time.Duration, ask func(ctx context.Context, broker string) (T, error)) Answers[T] {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var (
		answers = Answers[T]{ByBroker: map[string]T{}}
		mu      sync.Mutex
		asking  sync.WaitGroup
		cutoff  *time.Timer
	)
	for _, broker := range brokers {
		asking.Go(func() {
			answer, err := ask(ctx, broker)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				if errors.Is(err, context.Canceled) {
					err = fmt.Errorf("rocketmq: broker %q: %w", broker, context.Cause(ctx))
				}
				answers.Failures = append(answers.Failures, err)
				return
			}
			answers.ByBroker[broker] = answer
			if cutoff == nil {
				cutoff = time.AfterFunc(patience, func() { cancel(context.DeadlineExceeded) })
			}
		})
	}
	asking.Wait()
	if cutoff != nil {
		cutoff.Stop()
	}
	return answers
}

// BrokersOf returns the names of the brokers in the known routes of the topics, sorted.
func BrokersOf(s *session.Session, topics ...string) []string {
	var brokers []string
	for _, topic := range topics {
		if r := s.CachedRoute(topic); r != nil {
			brokers = append(brokers, r.BrokerNames()...)
		}
	}
	slices.Sort(brokers)
	return slices.Compact(brokers)
}

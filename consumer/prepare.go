package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	requestsAtOnce = 16

	// stragglerWait is how long other brokers are waited for once one has answered.
	stragglerWait = time.Second
)

// prepare does what must come before a member announces subscriptions: it
// checks that the brokers accept them, and fixes where the group starts.
func (e *engine) prepare(ctx context.Context, subs subscriptions) error {
	if len(subs) == 0 {
		return nil
	}
	if err := e.eachSubscription(ctx, subs, "looking up routes", e.findTopic); err != nil {
		return err
	}
	if err := e.persist(ctx, "checking the group", func(ctx context.Context) error { return e.checkGroup(ctx, subs) }); err != nil {
		return err
	}
	if err := e.eachSubscription(ctx, subs, "checking filters", e.checkFilter); err != nil {
		return err
	}
	if e.offsets == nil {
		offsets, err := e.openOffsets(ctx, subs)
		if err != nil {
			return err
		}
		e.offsets = offsets
	}
	return e.eachSubscription(ctx, subs, "fixing start offsets", e.fixStartOffsets)
}

func (e *engine) eachSubscription(ctx context.Context, subs subscriptions, action string, step func(context.Context, *subscription) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(requestsAtOnce)
	for _, sub := range subs {
		group.Go(func() error {
			return e.persist(ctx, action, func(ctx context.Context) error { return step(ctx, sub) })
		})
	}
	return group.Wait()
}

func (e *engine) findTopic(ctx context.Context, sub *subscription) error {
	r, err := e.session.Refresh(ctx, sub.topic)
	if errors.Is(err, rocketmq.ErrTopicNotFound) {
		if e.requireTopics || e.byHand {
			return finalError{err}
		}
		e.session.Report(rocketmq.Event{Kind: rocketmq.EventTopicMissing, Queue: rocketmq.Queue{Topic: sub.topic}})
		return nil
	}
	for _, q := range sub.queues {
		if err == nil && !slices.Contains(r.Subscribe, q) {
			return &rocketmq.InvalidError{Field: "Queue", Reason: q.String() + " is not a readable queue of its topic"}
		}
	}
	return err
}

// checkGroup also picks a home broker, on which a member of a group whose topics are all missing can wait.
func (e *engine) checkGroup(ctx context.Context, subs subscriptions) error {
	check := func(ctx context.Context, broker string) (string, error) {
		return broker, e.session.CheckGroup(ctx, e.group, broker)
	}
	if brokers := e.brokersOf(subs.topics()); len(brokers) > 0 {
		return enough(eachBroker(ctx, brokers, check))
	}
	homes, err := e.session.Homes(ctx)
	if err != nil {
		return err
	}
	e.member.home, err = session.FirstAnswer(ctx, homes, check)
	return err
}

func (e *engine) checkFilter(ctx context.Context, sub *subscription) error {
	if !sub.filter.isSQL {
		return nil
	}
	return enough(eachBroker(ctx, e.brokersOrHome([]string{sub.topic}), func(ctx context.Context, broker string) (string, error) {
		return broker, checkSQL(ctx, e.session, e.group, broker, sub.topic, sub.filter)
	}))
}

func checkSQL(ctx context.Context, s *session.Session, group, broker, topic string, f Filter) error {
	err := s.CheckFilter(ctx, group, broker, f.toWire(topic, 0))
	code := session.CodeOf(err)
	if code == remote.SubscriptionParseFailed || code == remote.SystemError && !errors.Is(err, rocketmq.ErrAccessDenied) {
		reason := fmt.Sprintf("broker %q cannot evaluate %q (it needs valid SQL92 and enablePropertyFilter=true)", broker, f)
		return fmt.Errorf("%w: %w", &rocketmq.InvalidError{Field: "Filter", Reason: reason}, err)
	}
	return err
}

// brokersOf returns the names of the brokers in the topics' routes, sorted.
func (e *engine) brokersOf(topics []string) []string {
	brokers := map[string]bool{}
	for _, topic := range topics {
		if r := e.session.CachedRoute(topic); r != nil {
			for _, broker := range r.Brokers {
				brokers[broker.Name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(brokers))
}

// brokersOrHome is brokersOf or, if those topics are missing, wherever the member is known.
func (e *engine) brokersOrHome(topics []string) []string {
	if brokers := e.brokersOf(topics); len(brokers) > 0 {
		return brokers
	}
	if brokers := e.brokersOf(append(e.wanted.topics(), e.retryTopic())); len(brokers) > 0 {
		return brokers
	}
	return []string{e.member.home}
}

// eachBroker asks all the brokers at once, and returns the answers and the
// failures. A dead broker costs stragglerWait at most if another one lives.
func eachBroker[T any](ctx context.Context, brokers []string, ask func(ctx context.Context, broker string) (T, error)) (answers []T, failures []error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var (
		mu     sync.Mutex
		asking sync.WaitGroup
		cutoff *time.Timer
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
				failures = append(failures, err)
				return
			}
			if answers = append(answers, answer); cutoff == nil {
				cutoff = time.AfterFunc(stragglerWait, func() { cancel(context.DeadlineExceeded) })
			}
		})
	}
	asking.Wait()
	if cutoff != nil {
		cutoff.Stop()
	}
	return answers, failures
}

// enough accepts that some brokers cannot be reached, but not all, and no final refusal.
func enough[T any](answers []T, failures []error) error {
	if i := slices.IndexFunc(failures, isFinal); i >= 0 {
		return failures[i]
	}
	if len(answers) == 0 {
		return errors.Join(failures...)
	}
	return nil
}

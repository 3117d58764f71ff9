package group

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/request"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/subscription"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/internal/sql92"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// lookAheadWait is how long the questions that went out with the check of the group may take after it.
const lookAheadWait = 200 * time.Millisecond

// check makes sure that the brokers accept the added subscriptions, which are among the wanted.
func (m *membership) check(ctx context.Context, added, wanted subscription.Set, lookAhead func(context.Context)) error {
	subs := slices.Collect(maps.Values(added))
	if err := request.RepeatEach(ctx, m.session, "looking up routes", subs, m.findTopic); err != nil {
		return err
	}
	if err := request.Repeat(ctx, m.session, "checking the group", func(ctx context.Context) error {
		// The next steps' first questions share this round trip. Those steps ask again what has no answer.
		ahead, cancel := context.WithCancel(ctx)
		defer cancel()
		var asking sync.WaitGroup
		asking.Go(func() { lookAhead(ahead) })
		asking.Go(func() { m.lookAtGroup(ahead, added) })
		err := m.checkGroup(ctx, added)
		defer time.AfterFunc(lookAheadWait, cancel).Stop()
		asking.Wait()
		return err
	}); err != nil {
		return err
	}
	return request.RepeatEach(ctx, m.session, "checking filters", subs, func(ctx context.Context, sub *subscription.Subscription) error {
		if !sub.Filter.IsSQL() || m.isAway(sub.Topic) {
			return nil
		}
		brokers := request.BrokersOf(m.session, sub.Topic)
		if len(brokers) == 0 {
			brokers = m.brokers(wanted)
		}
		return request.EachBroker(ctx, brokers, request.StragglerWait, func(ctx context.Context, broker string) (struct{}, error) {
			return struct{}{}, CheckSQL(ctx, m.session, m.config.Group, broker, sub.Topic, sub.Filter)
		}).Err()
	})
}

// lookAtGroup finds out what the first join would: whether the group is empty, and the route of its retry topic.
func (m *membership) lookAtGroup(ctx context.Context, subs subscription.Set) {
	brokers := request.BrokersOf(m.session, subs.Topics()...)
	if m.lookedEmpty = false; m.joined || m.config.SelfAssigned || m.config.Broadcasting || len(brokers) == 0 {
		return
	}
	var lookingUp sync.WaitGroup
	defer lookingUp.Wait()
	lookingUp.Go(func() { _, _ = m.session.Route(ctx, m.config.RetryTopic()) })
	live, err := session.FirstAnswer(ctx, brokers, m.askAboutGroup)
	m.lookedEmpty = err == nil && len(live.Connections) == 0
}

func (m *membership) findTopic(ctx context.Context, sub *subscription.Subscription) error {
	r, err := m.session.Refresh(ctx, sub.Topic)
	if errors.Is(err, rocketmq.ErrTopicNotFound) {
		if m.config.RequireTopics || m.config.SelfAssigned {
			return request.Final(err)
		}
		m.session.Report(rocketmq.Event{Kind: rocketmq.EventTopicMissing, Queue: rocketmq.Queue{Topic: sub.Topic}})
		return nil
	}
	for _, q := range sub.Queues {
		if err == nil && !slices.Contains(r.Subscribe, q) {
			return invalid.Field("Queue", q.String()+" is not a readable queue of its topic")
		}
	}
	return err
}

// checkGroup also picks a home broker, on which a member of a group whose topics are all missing can wait.
func (m *membership) checkGroup(ctx context.Context, subs subscription.Set) error {
	check := func(ctx context.Context, broker string) (string, error) {
		return broker, m.session.CheckGroup(ctx, m.config.Group, broker)
	}
	if brokers := request.BrokersOf(m.session, subs.Topics()...); len(brokers) > 0 {
		answers := request.EachBroker(ctx, brokers, request.StragglerWait, check)
		m.away = slices.DeleteFunc(brokers, func(broker string) bool { return answers.ByBroker[broker] != "" })
		return answers.Err()
	}
	homes, err := m.session.Homes(ctx)
	if err != nil {
		return err
	}
	m.home, err = session.FirstAnswer(ctx, homes, check)
	return err
}

// isAway reports whether only the brokers of other topics answered the latest check.
func (m *membership) isAway(topic string) bool {
	brokers := request.BrokersOf(m.session, topic)
	return len(brokers) > 0 && !slices.ContainsFunc(brokers, func(broker string) bool { return !slices.Contains(m.away, broker) })
}

// CheckSQL asks a broker whether it can evaluate an SQL92 filter.
func CheckSQL(ctx context.Context, s *session.Session, group, broker, topic string, f subscription.Filter) error {
	if s.ViaProxy() { // which approves of every filter
		if _, err := sql92.Parse(f.String(), sql92.V5); err != nil {
			return invalid.Fieldf("Filter", "%q is not valid: %v", f, err)
		}
	}
	err := s.CheckFilter(ctx, group, broker, f.ToWire(topic, 0))
	code := session.CodeOf(err)
	if code == remote.SubscriptionParseFailed || code == remote.SystemError && !errors.Is(err, rocketmq.ErrAccessDenied) {
		reason := fmt.Sprintf("broker %q cannot evaluate %q (it needs valid SQL92 and enablePropertyFilter=true)", broker, f)
		return fmt.Errorf("%w: %w", invalid.Field("Filter", reason), err)
	}
	return err
}

package offsets

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/request"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// AfterPop finds out, for a member that pulls, which of its topics the group has consumed by POP.
// The offsets of those are past messages that come back only through a POP retry topic, for up to three days.
type AfterPop struct {
	store OnBrokers
	found func()

	mu     sync.Mutex
	asked  map[rocketmq.Queue]bool // by topic and broker; true once it has been answered
	popped map[string]bool
}

// NewAfterPop calls found, which must not block, when [AfterPop.RetryTopics] has grown.
func NewAfterPop(s *session.Session, group string, found func()) *AfterPop {
	return &AfterPop{store: OnBrokers{Session: s, Group: group}, found: found, asked: map[rocketmq.Queue]bool{}, popped: map[string]bool{}}
}

// Follow is told of the member's topics whenever they or their routes may have changed. It does not block.
func (a *AfterPop) Follow(topics []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.asked, func(q rocketmq.Queue, _ bool) bool { return !slices.Contains(topics, q.Topic) })
	maps.DeleteFunc(a.popped, func(topic string, _ bool) bool { return !slices.Contains(topics, topic) })
	for _, topic := range topics {
		for _, broker := range request.BrokersOf(a.store.Session, topic) {
			q := rocketmq.Queue{Topic: topic, Broker: broker}
			if _, asked := a.asked[q]; !asked {
				a.asked[q] = false
				a.store.Session.Go(func(ctx context.Context) { a.askUntilAnswered(ctx, q) })
			}
		}
	}
}

// Doubt has the next Follow ask again. It follows a new connection or a change of members, since
// a member that pops can get in for a moment while a broker that has restarted does not know us yet.
func (a *AfterPop) Doubt() {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.asked, func(_ rocketmq.Queue, answered bool) bool { return answered })
}

func (a *AfterPop) askUntilAnswered(ctx context.Context, q rocketmq.Queue) {
	untilAnswered(ctx, func() error { return a.ask(ctx, q.Topic, q.Broker) })
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, wanted := a.asked[q]; wanted {
		a.asked[q] = true
	}
}

func (a *AfterPop) ask(ctx context.Context, topic, broker string) error {
	s := a.store.Session
	if hasPop, err := s.AtLeast(ctx, broker, remote.Version500); err != nil || !hasPop || s.ViaProxy() {
		return err
	}
	mode, err := a.store.readMarker(ctx, modeKey(topic, broker))
	if err != nil || mode == 0 {
		return err
	}
	for _, retries := range popRetryTopics(s, a.store.Group, topic) {
		s.Watch(retries)
	}
	a.mu.Lock()
	isNews := !a.popped[topic]
	a.popped[topic] = true
	a.mu.Unlock()
	if isNews {
		a.found()
	}
	if mode == pullsAfterPop {
		return nil
	}
	return a.store.writeMarker(ctx, modeKey(topic, broker), pullsAfterPop)
}

// RetryTopics returns the POP retry topics that the member should read. Most do not exist.
func (a *AfterPop) RetryTopics() (topics []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for topic := range a.popped {
		topics = append(topics, popRetryTopics(a.store.Session, a.store.Group, topic)...)
	}
	return topics
}

// popRetryTopics returns both names that a broker may give the topic's POP retry topic.
func popRetryTopics(s *session.Session, group, topic string) []string {
	topic = s.Namespace.Wrap(topic)
	return []string{remote.PopRetryV1.Topic(group, topic), remote.PopRetryV2.Topic(group, topic)}
}

package consume

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/rocketmqgo/rocketmq-go"
)

// Ready returns nil if the consumer is running, and one of its brokers answers.
func (c *Consumer) Ready(ctx context.Context) error {
	if _, notRunning := c.Observers(); notRunning != nil {
		return notRunning
	}
	_, in := c.state()
	return in.readiness.Check(ctx, "", in.checkBrokers)
}

// checkBrokers asks for the end of a queue. Unlike a heartbeat, that request passes
// through a proxy, and needs the right to consume the topic.
func (in *instance) checkBrokers(ctx context.Context) error {
	s, queues := in.session, in.oneQueuePerBroker()
	if len(queues) == 0 {
		return in.readiness.AnyInCluster(ctx, func(ctx context.Context, broker string) error {
			addr, err := s.MasterAddr(broker)
			if err == nil {
				_, err = s.Ping(ctx, addr, s.Config.RequestTimeout)
			}
			return err
		})
	}
	return in.readiness.AnyOf(ctx, slices.Collect(maps.Keys(queues)), func(ctx context.Context, broker string) error {
		if _, err := s.MasterAddr(broker); err != nil && in.config.Member.Pops { // a slave serves only pulls
			return err
		}
		_, err := s.MaxOffset(ctx, queues[broker])
		return err
	})
}

func (in *instance) oneQueuePerBroker() map[string]rocketmq.Queue {
	byBroker := map[string]rocketmq.Queue{}
	for topic, sub := range in.member.Status().Wanted {
		queues := sub.Queues
		if r := in.session.CachedRoute(topic); r != nil && len(queues) == 0 {
			queues = r.Subscribe
		}
		for _, q := range queues {
			byBroker[in.session.BrokerOf(q)] = q
		}
	}
	return byBroker
}

// load sums the queues and streams by topic. A subscribed topic of which the member has none counts as 0.
func (c *Consumer) load() rocketmq.Load {
	status := c.Status()
	if status.Phase != Running {
		return rocketmq.Load{}
	}
	topics := map[string]rocketmq.TopicLoad{}
	for topic := range status.Wanted {
		topics[topic] = rocketmq.TopicLoad{}
	}
	for _, q := range status.Queues {
		topic := cmp.Or(q.RetriesOf, q.Queue.Topic)
		t := topics[topic]
		t.Lag, t.OldestAge = t.Lag+q.Lag(), max(t.OldestAge, q.OldestAge)
		topics[topic] = t
	}
	for _, s := range status.Streams {
		t := topics[s.Queue.Topic]
		t.Lag, t.SharedLag, t.OldestAge = t.Lag+int64(s.Unsettled), t.SharedLag+s.Backlog, max(t.OldestAge, s.OldestAge)
		topics[s.Queue.Topic] = t
	}
	return rocketmq.Load{Topics: topics}
}

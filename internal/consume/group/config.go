package group

import (
	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/subscription"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Config describes a member.
type Config struct {
	Group         string
	Broadcasting  bool
	Pushes        bool // it is a push consumer
	Pops          bool // it pops its topics, so only queues of the retry topic are assigned
	Ordered       bool
	From          string // the start position, as heartbeats name it
	RequireTopics bool

	// SelfAssigned means that the subscriptions name their queues. Such a consumer joins no group.
	SelfAssigned bool

	// Announced, if set, is told which brokers have just accepted the member's subscriptions. It must not block.
	Announced func(brokers []string)

	// Allocate returns this member's share of a topic's queues. Its arguments are sorted, and it may keep them.
	Allocate func(self string, members []string, queues []rocketmq.Queue) []rocketmq.Queue
}

// RetryTopic returns the name of the group's retry topic.
func (c *Config) RetryTopic() string { return names.Retry(c.Group) }

// ReadsRetries reports whether the member consumes that topic.
func (c *Config) ReadsRetries() bool { return c.Pushes && !c.Broadcasting }

// consumes reports whether a member with subs reads topic.
func (c *Config) consumes(subs subscription.Set, topic string) bool {
	return subs[topic] != nil || c.ReadsRetries() && topic == c.RetryTopic()
}

// ConsumeType returns the kind of consumer, as heartbeats name it.
func (c *Config) ConsumeType() string {
	switch {
	case c.Pops:
		return remote.ConsumePop
	case c.Pushes:
		return remote.ConsumePush
	default:
		return remote.ConsumePull
	}
}

// Model returns the message model, as heartbeats name it.
func (c *Config) Model() string {
	if c.Broadcasting {
		return remote.ModelBroadcasting
	}
	return remote.ModelClustering
}

// WireSubscriptions returns subs as heartbeats carry them, without the namespace.
func (c *Config) WireSubscriptions(subs subscription.Set, version int64) []remote.Subscription {
	var wire []remote.Subscription
	for _, topic := range subs.Topics() {
		wire = append(wire, subs[topic].Filter.ToWire(topic, version))
	}
	if c.ReadsRetries() {
		wire = append(wire, subscription.Filter{}.ToWire(c.RetryTopic(), version))
	}
	return wire
}

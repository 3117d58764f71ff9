package consumer

import (
	"cmp"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/group"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/pull"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/subscription"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const maxBatchSize = 1024

// settings checks the fields of c that a pull consumer has too, and gives them their defaults.
// This is their one definition: a [PullConfig] comes here as a PushConfig.
func (c *PushConfig) settings(pushes bool) (consume.Config, topicNames, error) {
	probe, err := session.New(c.ClientConfig, session.Owner{})
	if err != nil {
		return consume.Config{}, topicNames{}, err
	}
	probe.Close()
	name, broadcasting := probe.Namespace.Strip(strings.TrimSpace(c.Group)), c.MessageModel == Broadcasting
	if err := cmp.Or(
		probe.Namespace.CheckGroup("Group", name),
		requestModes.Check(c.RequestMode),
		messageModels.Check(c.MessageModel),
		orders.Check(c.Order),
		startPositions.Check(c.ConsumeFromWhere),
		invalid.Unless(c.ConsumeTimestamp.IsZero() != (c.ConsumeFromWhere == FromTimestamp), "ConsumeTimestamp", "set it together with ConsumeFromWhere: FromTimestamp"),
		invalid.Unless(c.AllocateStrategy == nil || !broadcasting, "AllocateStrategy", "a broadcasting member takes every queue"),
		invalid.Unless(c.OffsetFile == "" || broadcasting, "OffsetFile", "it is for Broadcasting only"),
		invalid.Unless(c.OffsetStore == nil || broadcasting, "OffsetStore", "it is for Broadcasting only"),
		invalid.Unless(c.OffsetStore == nil || c.OffsetFile == "", "OffsetStore", "set either it or OffsetFile"),
		invalid.Duration("PersistConsumerOffsetInterval", c.PersistConsumerOffsetInterval),
		invalid.Outside("PullBatchSize", c.PullBatchSize, maxBatchSize),
		invalid.Negative("PullThresholdForQueue", c.PullThresholdForQueue),
		invalid.Negative("PullThresholdSizeForAll", c.PullThresholdSizeForAll),
		invalid.Negative("BacklogThreshold", c.BacklogThreshold),
		invalid.Unless(c.BacklogThreshold == 0 || c.SkipBacklog != nil, "BacklogThreshold", "it needs SkipBacklog"),
	); err != nil {
		return consume.Config{}, topicNames{}, err
	}

	strategy := c.AllocateStrategy
	if strategy == nil {
		strategy = Average
	}
	config := consume.Config{
		Client: c.ClientConfig, OffsetFile: c.OffsetFile, OffsetStorage: c.OffsetStore,
		Member: group.Config{
			Group: name, Broadcasting: broadcasting, Pushes: pushes, RequireTopics: c.RequireTopics,
			From: [...]string{remote.FromLastOffset, remote.FromFirstOffset, remote.FromTimestamp}[c.ConsumeFromWhere],
			Allocate: func(self string, members []string, queues []rocketmq.Queue) []rocketmq.Queue {
				return strategy(Allocation{Member: self, Members: members, Queues: queues, Namespace: string(probe.Namespace)})
			},
		},
		Start: offsets.Config{Group: name, Broadcasting: broadcasting, From: offsets.From(c.ConsumeFromWhere), Time: c.ConsumeTimestamp},
		Pull: pull.Config{
			Group: name, Order: dispatch.Order(c.Order), Broadcasting: broadcasting, Pushes: pushes,
			PullBatch:        cmp.Or(c.PullBatchSize, 32),
			QueueLimit:       cmp.Or(c.PullThresholdForQueue, max(1000, 2*c.ConsumeMessageBatchMaxSize)),
			SpanLimit:        cmp.Or(c.ConsumeConcurrentlyMaxSpan, 2000),
			ByteLimit:        cmp.Or(c.PullThresholdSizeForAll, 32<<20),
			ConsumeTimeout:   cmp.Or(c.ConsumeTimeout, 15*time.Minute),
			BatchWait:        c.ConsumeMessageBatchMaxWait,
			RetryPause:       cmp.Or(c.SuspendCurrentQueueTime, time.Second),
			CommitInterval:   cmp.Or(c.PersistConsumerOffsetInterval, time.Second),
			BacklogThreshold: cmp.Or(c.BacklogThreshold, 100_000),
			SkipBacklog:      c.SkipBacklog, OnAssign: c.OnAssign, OnRevoke: c.OnRevoke,
		},
	}
	pops := c.RequestMode == ModePop
	config.Member.Pops, config.Start.Pops = pops, pops
	topics := topicNames{namespace: probe.Namespace, pops: pops}
	if config.Member.ReadsRetries() {
		topics.reserved = config.Member.RetryTopic()
	}
	return config, topics, nil
}

// topicNames checks the topics that the application names.
type topicNames struct {
	namespace names.Namespace
	reserved  string // the retry topic, if the consumer reads it by itself
	pops      bool
}

func (n topicNames) normal(topic string) string { return n.namespace.Strip(strings.TrimSpace(topic)) }

func (n topicNames) subscription(topic string, filter Filter, handler *dispatch.Handler) (*subscription.Subscription, error) {
	topic = n.normal(topic)
	return &subscription.Subscription{Topic: topic, Filter: filter.filter, Handler: handler}, cmp.Or(
		n.namespace.CheckTopic("Topic", topic),
		invalid.Unless(topic != n.reserved, "Topic", "a push consumer reads its retry topic by itself"),
		// One POP of a retry topic stops a broker from bringing back other groups' messages. A dead letter is past its retries.
		invalid.Unless(!n.pops || !names.IsRetry(topic) && !names.IsDeadLetter(topic), "Topic", "read a retry or dead-letter topic in pull mode"),
		filter.filter.Check(),
	)
}

func (n topicNames) subscribe(c *consume.Consumer, topic string, filter Filter, handler *dispatch.Handler) error {
	sub, err := n.subscription(topic, filter, handler)
	if err != nil {
		return err
	}
	return c.Change(subscription.Set{sub.Topic: sub}, false, func(s subscription.Set) { s[sub.Topic] = sub })
}

func (n topicNames) unsubscribe(c *consume.Consumer, topic string) error {
	return c.Change(nil, false, func(s subscription.Set) { delete(s, n.normal(topic)) })
}

package admin

import (
	"context"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

// typeAttribute is the topic attribute that holds its type.
const typeAttribute = "message.type"

// typeOf returns a topic's type, or "" if it has none.
func typeOf(config remote.TopicConfig) string {
	if kind := config.Attributes[typeAttribute]; kind != "UNSPECIFIED" {
		return kind
	}
	return ""
}

// addType notes the type that the topic has on one more broker.
func (t *Topic) addType(config remote.TopicConfig) {
	kinds := append(strings.Split(t.Type, ", "), typeOf(config))
	t.Type = strings.Join(sortedSet(slices.DeleteFunc(kinds, func(kind string) bool { return kind == "" })), ", ")
}

// readType asks the masters for a topic's type, which its route does not have.
func (a *topicAdmin) readType(ctx context.Context, r *round, masters nodes, t *Topic) {
	r.each(masters, func(n node) error {
		if v5, err := a.isV5(ctx, n); !v5 {
			return err
		}
		config, _, err := a.topicConfig(ctx, n, t.Name)
		r.collect(func() { t.addType(config) })
		return err
	})
}

func (a *brokerClient) isV5(ctx context.Context, n node) (bool, error) {
	version, err := a.session.Version(ctx, n.addr)
	return version >= remote.Version500, err
}

// topicConfig reads a topic's settings on one broker. RocketMQ 4 gives only its whole table.
func (a *brokerClient) topicConfig(ctx context.Context, n node, topic string) (config remote.TopicConfig, exists bool, err error) {
	v5, err := a.isV5(ctx, n)
	if err != nil {
		return config, false, err
	}
	if !v5 {
		configs, err := a.topicConfigs(ctx, n)
		config, exists = configs[a.namespace.Wrap(topic)]
		return config, exists, err
	}
	err = a.ask(ctx, n, remote.GetTopicConfig, remote.TopicHeader{Topic: a.namespace.Wrap(topic)}, &config)
	if isCode(err, remote.TopicNotExist) {
		return config, false, nil
	}
	return config, err == nil, err
}

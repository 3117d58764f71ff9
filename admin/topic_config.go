package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	typeAttribute = "message.type" // the topic attribute that holds its type

	routePoll     = 50 * time.Millisecond
	pollsEachTry  = 20
	routeAttempts = 10
)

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

// readTypes asks the masters for the topics' types, which their routes do not have.
func (a *topicAdmin) readTypes(ctx context.Context, r *round, masters nodes, topics map[string]*Topic) {
	r.each(masters, func(n node) error {
		if v5, err := a.isV5(ctx, n); !v5 {
			return err
		}
		return forAll(ctx, heldBy(n, topics), func(ctx context.Context, t *Topic) error {
			config, _, err := a.topicConfig(ctx, n, t.Name)
			r.collect(func() { t.addType(config) })
			return err
		})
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

// putTopic writes a topic's settings on one master, and waits until they are in the
// route. The broker keeps the topic's attributes, but for its type if kind is not empty.
func (a *brokerClient) putTopic(ctx context.Context, n node, config remote.TopicConfig, kind string) error {
	header := remote.CreateTopicHeader{
		Topic: config.Name, DefaultTopic: names.AutoCreateTopic, ReadQueues: config.ReadQueues, WriteQueues: config.WriteQueues,
		Perm: config.Perm, FilterType: cmp.Or(config.FilterType, "SINGLE_TAG"), Order: config.Order, SysFlag: config.SysFlag,
	}
	if kind != "" {
		header.Attributes = "+" + typeAttribute + "=" + kind
	}
	routed := func(share remote.QueueData) bool {
		return share.Broker == n.broker && share.ReadQueues == config.ReadQueues && share.WriteQueues == config.WriteQueues &&
			(share.Perm == config.Perm || a.overridesPermissions(ctx, n))
	}
	// The name server can miss a RocketMQ 4 broker's announcement when two
	// topics are created at once. Repeating the request makes a new one.
	for range routeAttempts {
		if err := a.ask(ctx, n, remote.CreateTopic, header, nil); err != nil {
			return err
		}
		for range pollsEachTry {
			route, err := a.session.LookUp(ctx, config.Name)
			switch {
			case err == nil && slices.ContainsFunc(route.Shares, routed):
				return nil
			case err != nil && !isCode(err, remote.TopicNotExist):
				return fmt.Errorf("it has the topic, but the route cannot be read: %w", err)
			case !backoff.Sleep(ctx, routePoll):
				return ctx.Err()
			}
		}
	}
	return fmt.Errorf("it has the topic, but the name server does not route to it: %w", context.DeadlineExceeded)
}

// overridesPermissions reports whether routes may show a broker's own permission and not its topics', as when it is drained.
func (a *brokerClient) overridesPermissions(ctx context.Context, n node) bool {
	const open = remote.PermRead | remote.PermWrite
	settings, err := a.brokerSettings(ctx, n)
	return err != nil || permissionOf(settings)&open != open
}

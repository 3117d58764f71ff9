package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// clientsOwnGroups are reserved by RocketMQ's clients. Brokers do not have them at first, so one that exists is listed like any other.
var clientsOwnGroups = []string{"DEFAULT_CONSUMER", "DEFAULT_PRODUCER", "CLIENT_INNER_PRODUCER", "SELF_TEST_P_GROUP"}

// CreateGroup creates a consumer group on each master, with RocketMQ's default
// settings. A master that has the group keeps its settings, and its result has
// Existed set. The names that RocketMQ reserves are refused.
func (a *groupAdmin) CreateGroup(ctx context.Context, name string) ([]Result, error) {
	defer a.running()()
	if err := a.namespace.CheckGroup("Group", name); err != nil {
		return nil, err
	}
	if !isApplicationGroup(name) || slices.Contains(clientsOwnGroups, name) || names.IsRetry(name) || names.IsDeadLetter(name) {
		return nil, invalid.Fieldf("Group", "RocketMQ reserves the name %q for itself", name)
	}
	all, err := a.clusterNodes(ctx)
	if err != nil {
		return nil, err
	}
	config := remote.DefaultGroupConfig(a.namespace.Wrap(name))
	var r round
	r.each(all.masters(), func(n node) error {
		configs, err := a.groupConfigs(ctx, n)
		if err != nil {
			return err
		}
		if _, exists := configs[config.Name]; exists {
			r.existed(n)
			return nil
		}
		if _, err = a.session.Call(ctx, n.addr, remote.Command{Code: remote.CreateGroup, Body: remote.Marshal(config)}, nil); err == nil {
			r.remark(n, "created")
		}
		return err
	})
	return r.outcome()
}

// DeleteGroup deletes a consumer group with its offsets, its pending retries
// and its dead letters. It fails with [ErrGroupOnline] while there are members,
// and deletes nothing unless every master has said that there are none.
//
// A broker holds the last pulls of a member that has left for up to 25 s (20 s
// for Java's), and if it creates groups on demand, they bring the group back, empty.
// So does a POP lease that ends without an ack, and its message comes with it.
func (a *groupAdmin) DeleteGroup(ctx context.Context, name string) ([]Result, error) {
	defer a.running()()
	if !isApplicationGroup(name) {
		return nil, invalid.Fieldf("Group", "RocketMQ keeps the group %q for itself", name)
	}
	var r round
	all, group, err := a.findGroup(ctx, &r, name)
	if err != nil {
		return nil, err
	}
	holders := all.masters().where(func(n node) bool { return slices.Contains(group.Brokers, n.broker) })
	a.readLive(ctx, &r, holders, group)
	if len(group.Members) > 0 {
		return nil, fmt.Errorf("%w: stop the %d of %q first", ErrGroupOnline, len(group.Members), name)
	}
	topics := append(a.ownPopRetryTopics(ctx, &r, holders, name), names.Retry(name), names.DeadLetter(name))
	if err := r.missing(nil); err != nil {
		return nil, fmt.Errorf("rocketmq: nothing was deleted, as %q may have members: %w", name, err)
	}
	for _, topic := range topics {
		if err := a.topics.deleteTopic(ctx, &r, topic); err != nil && !errors.Is(err, rocketmq.ErrTopicNotFound) {
			return nil, err
		}
	}
	r.each(holders, func(n node) error {
		return a.ask(ctx, n, remote.DeleteGroup, remote.DeleteGroupHeader{Group: a.namespace.Wrap(name), CleanOffset: true, RemoveOffset: true}, nil)
	})
	return r.outcome()
}

// ownPopRetryTopics leaves out a topic that another group reads too, as group a_b on topic c does with group a on topic b_c.
func (a *groupAdmin) ownPopRetryTopics(ctx context.Context, r *round, masters nodes, group string) []string {
	readers := map[string][]string{}
	r.each(masters, func(n node) error {
		signs, err := a.pops.findPopSigns(ctx, n, group)
		if err != nil {
			return err
		}
		return forAll(ctx, signs.retryTopics, func(ctx context.Context, topic string) error {
			groups, err := a.groupsOf(ctx, n, topic)
			r.collect(func() { readers[topic] = sortedSet(append(readers[topic], groups...)) })
			return err
		})
	})
	return slices.DeleteFunc(sortedKeys(readers), func(topic string) bool { return len(readers[topic]) > 1 })
}

func (a *groupAdmin) readLive(ctx context.Context, r *round, masters nodes, g *Group) {
	r.each(masters, func(n node) error {
		live, err := a.session.LiveGroup(ctx, g.Name, n.broker)
		r.collect(func() { g.addLive(n, live) })
		return err
	})
}

package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// GroupUpdate is a change to a consumer group's [GroupSettings]. A nil field keeps
// what the group has, and so do the settings that have no field here.
type GroupUpdate struct {
	Name    string
	Brokers []string // default: all that have the group

	ConsumeEnable, BroadcastEnable, Orderly, NotifyChanges *bool
	RetryQueues, RetryMaxTimes                             *int
	BrokerID, BrokerIDWhenSlow                             *int64
}

// groupUpdater changes the settings of the groups that exist.
type groupUpdater struct {
	*brokerClient
	groups *groupAdmin
}

// PlanGroupUpdate plans to change a consumer group's settings. More RetryQueues
// also grow its retry topic, since a broker would put retries in queues that nobody reads.
func (a *groupUpdater) PlanGroupUpdate(ctx context.Context, update GroupUpdate) (*Plan, error) {
	defer a.running()()
	if err := update.check(); err != nil {
		return nil, err
	}
	var r round
	all, group, err := a.groups.findGroup(ctx, &r, update.Name)
	if err != nil {
		return nil, err
	}
	holders := all.masters().where(func(n node) bool { return slices.Contains(group.Brokers, n.broker) || r.results[n] != nil })
	if holders, err = holders.named(update.Brokers); err != nil {
		return nil, err
	}
	if len(update.Brokers) > 0 { // the other brokers' silence does not matter then
		r.order = slices.Clone(holders)
	}
	update = GroupUpdate{
		Name: group.Name, ConsumeEnable: pinned(update.ConsumeEnable), BroadcastEnable: pinned(update.BroadcastEnable),
		Orderly: pinned(update.Orderly), NotifyChanges: pinned(update.NotifyChanges),
		RetryQueues: pinned(update.RetryQueues), RetryMaxTimes: pinned(update.RetryMaxTimes),
		BrokerID: pinned(update.BrokerID), BrokerIDWhenSlow: pinned(update.BrokerIDWhenSlow),
	}
	return newPlan(ctx, &r, holders, func(ctx context.Context, n node) (edit, error) { return a.editGroup(ctx, n, update) })
}

func (u GroupUpdate) check() error {
	wanted := u.applyTo(remote.DefaultGroupConfig(u.Name))
	switch {
	case !isApplicationGroup(u.Name):
		return invalid.Fieldf("Group", "RocketMQ keeps the group %q for itself", u.Name)
	case wanted.RetryQueues < 1 || wanted.RetryQueues > maxQueues:
		return invalid.Fieldf("RetryQueues", "%d is not between 1 and %d; with none, a broker drops every failed message", wanted.RetryQueues, maxQueues)
	}
	return cmp.Or(
		invalid.Outside("RetryMaxTimes", wanted.RetryMaxTimes, math.MaxInt32),
		invalid.Negative("BrokerID", wanted.BrokerID), invalid.Negative("BrokerIDWhenSlow", wanted.BrokerIDWhenSlow),
	)
}

func (u GroupUpdate) applyTo(c remote.GroupConfig) remote.GroupConfig {
	override(&c.ConsumeEnable, u.ConsumeEnable)
	override(&c.BroadcastEnable, u.BroadcastEnable)
	override(&c.Orderly, u.Orderly)
	override(&c.NotifyChanges, u.NotifyChanges)
	override(&c.RetryQueues, u.RetryQueues)
	override(&c.RetryMaxTimes, u.RetryMaxTimes)
	override(&c.BrokerID, u.BrokerID)
	override(&c.BrokerIDWhenSlow, u.BrokerIDWhenSlow)
	return c
}

func (a *groupUpdater) editGroup(ctx context.Context, n node, update GroupUpdate) (e edit, err error) {
	configs, err := a.groupConfigs(ctx, n)
	old, exists := configs[a.namespace.Wrap(update.Name)]
	if err != nil || !exists {
		return e, cmp.Or(err, fmt.Errorf("%w: %q", rocketmq.ErrGroupNotFound, update.Name))
	}
	wanted := update.applyTo(old)
	if v5, err := a.isV5(ctx, n); wanted.Orderly != old.Orderly && !v5 {
		return e, cmp.Or(err, invalid.Fieldf("Orderly", "RocketMQ 4 has no such setting"))
	}
	e = compareGroups(old, wanted)

	var retries remote.TopicConfig
	var grow bool
	if update.RetryQueues != nil {
		if retries, exists, err = a.topicConfig(ctx, n, names.Retry(update.Name)); err != nil {
			return e, err
		}
		grow = exists && e.compare("read queues of the retry topic", retries.ReadQueues, max(retries.ReadQueues, wanted.RetryQueues))
		retries.ReadQueues, retries.WriteQueues = max(retries.ReadQueues, wanted.RetryQueues), max(retries.WriteQueues, wanted.RetryQueues)
	}
	e.write = func(ctx context.Context) error {
		if grow {
			if err := a.putTopic(ctx, n, retries, ""); err != nil {
				return err
			}
		}
		return a.putGroup(ctx, n, wanted)
	}
	return e, nil
}

func compareGroups(old, wanted remote.GroupConfig) (e edit) {
	if e.compare("consume", old.ConsumeEnable, wanted.ConsumeEnable) && !wanted.ConsumeEnable {
		e.warnf("Its members get no more messages from these brokers until it is enabled again.")
	}
	e.compare("broadcast", old.BroadcastEnable, wanted.BroadcastEnable)
	e.compare("orderly", old.Orderly, wanted.Orderly)
	e.compare("notify changes", old.NotifyChanges, wanted.NotifyChanges)
	e.compare("retry queues", old.RetryQueues, wanted.RetryQueues)
	if e.compare("max retries", old.RetryMaxTimes, wanted.RetryMaxTimes) {
		e.warnf("Members of this SDK and of Java's remoting client go by their own MaxReconsumeTimes, not by the group's limit.")
	}
	e.compare("pull from", old.BrokerID, wanted.BrokerID)
	e.compare("pull from when slow", old.BrokerIDWhenSlow, wanted.BrokerIDWhenSlow)
	return e
}

// putGroup writes the settings of a group that exists. A broker replaces them all, and
// RocketMQ 5 has more than a GroupConfig holds, such as a retry policy. Those are sent back as they came.
func (a *groupUpdater) putGroup(ctx context.Context, n node, config remote.GroupConfig) error {
	fields := map[string]json.RawMessage{}
	v5, err := a.isV5(ctx, n)
	if v5 {
		_, err = a.session.Call(ctx, n.addr, remote.Command{Code: remote.GetGroupConfig, Fields: remote.Fields{}.With("group", config.Name)}, &fields)
	}
	if err != nil {
		return err
	}
	delete(fields, "attributes") // in a request they are changes, and none keeps them all
	if err := json.Unmarshal(remote.Marshal(config), &fields); err != nil {
		return err
	}
	_, err = a.session.Call(ctx, n.addr, remote.Command{Code: remote.CreateGroup, Body: remote.Marshal(fields)}, nil)
	return err
}

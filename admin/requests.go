package admin

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// brokerClient finds brokers and asks them. Every part of an [Admin] works through the same one.
type brokerClient struct {
	session   *session.Session
	namespace names.Namespace
	cluster   string
	toolReads toolReads
	*runningCalls
}

// ask sends a request that must succeed, and decodes its answer into reply unless that is nil.
func (a *brokerClient) ask(ctx context.Context, n node, code int, header, reply any) error {
	_, err := a.session.Call(ctx, n.addr, remote.Command{Code: code, Header: header}, reply)
	return err
}

func isCode(err error, code int) bool { return session.CodeOf(err) == code }

// unlessRefused drops an error that is a broker's answer, for a request that a call can do without.
func unlessRefused(err error) error {
	if session.CodeOf(err) >= 0 {
		return nil
	}
	return err
}

func (a *brokerClient) brokerSettings(ctx context.Context, n node) (map[string]string, error) {
	return a.session.BrokerSettings(ctx, n.addr)
}

// groupsOf returns the groups that subscribe to a topic on a node, or have offsets on it.
func (a *brokerClient) groupsOf(ctx context.Context, n node, topic string) ([]string, error) {
	var list remote.GroupList
	err := a.ask(ctx, n, remote.GetTopicConsumers, remote.TopicHeader{Topic: a.namespace.Wrap(topic)}, &list)
	return a.ours(list.Groups), err
}

// ours keeps the wire names that belong to the namespace, without it and sorted.
func (a *brokerClient) ours(wireNames []string) (stripped []string) {
	for _, name := range wireNames {
		if a.namespace.Contains(name) {
			stripped = append(stripped, a.namespace.Strip(name))
		}
	}
	return sortedSet(stripped)
}

func (a *brokerClient) queue(q remote.MessageQueue) rocketmq.Queue {
	q.Topic = a.namespace.Strip(q.Topic)
	return rocketmq.Queue(q)
}

// knownTime leaves as unknown what brokers write for a message that has expired or never was: 0 or -1.
func knownTime(millis int64) time.Time {
	const year9000 = 221_845_392_000_000 // JSON has no times far beyond it
	if millis <= 0 || millis >= year9000 {
		return time.Time{}
	}
	return time.UnixMilli(millis)
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// inOrder returns the values of those keys that have one.
func inOrder[V any](keys []string, values map[string]*V) (ordered []V) {
	for _, key := range keys {
		if value := values[key]; value != nil {
			ordered = append(ordered, *value)
		}
	}
	return ordered
}

// progress takes an empty topic for all on which the group has offsets.
func (a *brokerClient) progress(ctx context.Context, n node, group, topic string) (queues []Progress, err error) {
	var stats remote.ConsumeStats
	err = a.ask(ctx, n, remote.GetConsumeStats, remote.ConsumeStatsHeader{Group: a.namespace.Wrap(group), Topic: a.namespace.Wrap(topic)}, &stats)
	for q, p := range stats.Queues {
		queues = append(queues, a.progressOf(q, p))
	}
	return queues, err
}

func (a *brokerClient) progressOf(q remote.MessageQueue, p remote.QueueProgress) Progress {
	return Progress{
		Queue: a.queue(q), BrokerOffset: p.BrokerOffset, ConsumerOffset: p.ConsumerOffset,
		Lag: max(p.BrokerOffset-p.ConsumerOffset, 0), LastConsumed: knownTime(p.LastTimestamp),
	}
}

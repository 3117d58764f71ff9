package admin

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	keyedSendsWarning = "Sends with a sharding key are affected. A running producer of this SDK keeps each key on its queue, " +
		"so it fails the keys of this broker until it is back. Java producers, and ours that start meanwhile without KeyLayouts, " +
		"spread all keys over the other brokers: most keys change queue, and new messages can overtake old ones."
	keysReturnWarning = "Java producers, and those of this SDK that started during the drain without KeyLayouts, move most sharding keys " +
		"to another queue again, so new messages can overtake old ones."
	staleRoutesWarning = "Producers learn of it with their next route, within 30 s. Until then the broker still stores what they send."

	// probeTopic is on every broker, readable and writable, so its route shows what the broker itself allows.
	probeTopic = "SELF_TEST_TOPIC"

	topicsInWarning = 10
)

// drainAdmin closes brokers to sends, and opens them again.
type drainAdmin struct {
	*brokerClient
}

// PlanDrain plans to close a broker to sends, while consumers go on reading what it holds.
// It takes the write bit out of brokerPermission, on the slaves too since one may be
// elected. That lasts through restarts, and leaves the topics' own permissions as they are.
// The plan's warnings say what it does to sends with a sharding key.
func (a *drainAdmin) PlanDrain(ctx context.Context, broker string) (*Plan, error) {
	defer a.running()()
	return a.planWritable(ctx, broker, false)
}

// PlanUndrain plans to open a drained broker to sends again. It also undoes `mqadmin wipeWritePerm`.
func (a *drainAdmin) PlanUndrain(ctx context.Context, broker string) (*Plan, error) {
	defer a.running()()
	return a.planWritable(ctx, broker, true)
}

func (a *drainAdmin) planWritable(ctx context.Context, broker string, writable bool) (*Plan, error) {
	broker = strings.TrimSpace(broker)
	all, err := a.clusterNodes(ctx)
	if err != nil {
		return nil, err
	}
	replicas := all.where(func(n node) bool { return n.broker == broker })
	if len(replicas) == 0 {
		return nil, invalid.Fieldf("Broker", "there is no %q, only %q", broker, all.masters())
	}
	nameServers, err := a.nameServerNodes(ctx)
	if err != nil {
		return nil, err
	}

	var r round
	p, master := new(Plan), replicas[0]
	err = p.addStage(ctx, &r, replicas, func(ctx context.Context, n node) (edit, error) { return a.editPermission(ctx, n, writable) })
	if err == nil && r.results[master] == nil {
		err = p.addStage(ctx, &r, nameServers, func(ctx context.Context, n node) (edit, error) { return a.editRoute(ctx, n, master, writable) })
	}
	switch {
	case err != nil:
		return nil, err
	case p.Empty():
	case writable:
		p.warn(keysReturnWarning)
	default:
		p.warn(keyedSendsWarning, staleRoutesWarning)
		if answered := nameServers.where(func(n node) bool { return r.results[n] == nil }); len(answered) > 0 && r.results[master] == nil {
			p.warn(a.lastWriterWarnings(ctx, all, master, answered[0])...)
		}
	}
	return p.finish(&r)
}

func (a *drainAdmin) editPermission(ctx context.Context, n node, writable bool) (e edit, err error) {
	settings, err := a.brokerSettings(ctx, n)
	if err != nil {
		return e, err
	}
	wanted := withBit(permissionOf(settings), remote.PermWrite, &writable)
	e.compare(permissionSetting, describePermission(permissionOf(settings)), describePermission(wanted))
	e.write = func(ctx context.Context) error { return a.writePermission(ctx, n, wanted) }
	return e, nil
}

// writePermission also makes the broker register with every name server, even if the value is the old one.
func (a *drainAdmin) writePermission(ctx context.Context, n node, permission int) error {
	return a.writeSettings(ctx, n, map[string]string{permissionSetting: strconv.Itoa(permission)})
}

// editRoute is about what one name server tells producers. As a rule the broker has told it by the time of the write.
func (a *drainAdmin) editRoute(ctx context.Context, nameServer, master node, writable bool) (e edit, err error) {
	shares, err := a.sharesAt(ctx, nameServer, probeTopic)
	if err != nil {
		return e, err
	}
	// One that does not know the broker yet will get the new permission with its first registration.
	if i := slices.IndexFunc(shares, func(s remote.QueueData) bool { return s.Broker == master.broker }); i >= 0 {
		e.compare("routes sends to "+master.broker, shares[i].Perm&remote.PermWrite != 0, writable)
	}
	e.write = func(ctx context.Context) error {
		settings, err := a.brokerSettings(ctx, master)
		if err != nil {
			return err
		}
		return a.writePermission(ctx, master, permissionOf(settings))
	}
	return e, nil
}

// lastWriterWarnings names the topics that only this broker takes sends for. They are of every namespace, as the drain is.
func (a *drainAdmin) lastWriterWarnings(ctx context.Context, all nodes, master, nameServer node) []string {
	var r round
	var closed []string
	configs, err := a.topicConfigs(ctx, master)
	if err == nil {
		err = forAll(ctx, sortedKeys(configs), func(ctx context.Context, topic string) error {
			if all.ownTopic(topic) || names.IsRetry(topic) || names.IsDeadLetter(topic) || configs[topic].Perm&remote.PermWrite == 0 {
				return nil
			}
			shares, err := a.sharesAt(ctx, nameServer, topic)
			if !slices.ContainsFunc(shares, func(s remote.QueueData) bool {
				return s.Broker != master.broker && s.Perm&remote.PermWrite != 0 && s.WriteQueues > 0
			}) {
				r.collect(func() { closed = append(closed, topic) })
			}
			return err
		})
	}
	if err != nil {
		return []string{fmt.Sprintf("It is not known whether other brokers take sends for all its topics: %v.", err)}
	}
	if len(closed) == 0 {
		return nil
	}
	slices.Sort(closed)
	listed := strings.Join(closed[:min(len(closed), topicsInWarning)], ", ")
	if len(closed) > topicsInWarning {
		listed += fmt.Sprintf(" and %d more", len(closed)-topicsInWarning)
	}
	return []string{"Every send to these topics will fail, as no other broker takes them: " + listed + "."}
}

// sharesAt reads a topic's route from one name server. It is empty if that has none.
func (a *drainAdmin) sharesAt(ctx context.Context, nameServer node, wireTopic string) ([]remote.QueueData, error) {
	var route remote.TopicRoute
	err := a.ask(ctx, nameServer, remote.GetRoute, remote.TopicHeader{Topic: wireTopic}, &route)
	if isCode(err, remote.TopicNotExist) {
		return nil, nil
	}
	return route.Queues, err
}

func (a *brokerClient) nameServerNodes(ctx context.Context) (all nodes, err error) {
	addrs, err := a.session.NameServers(ctx)
	for _, addr := range sortedSet(addrs) {
		all = append(all, node{broker: "name server", addr: addr})
	}
	return all, err
}

// withBit sets or clears one bit of a permission. A nil on leaves it.
func withBit(permission, bit int, on *bool) int {
	switch {
	case on == nil:
		return permission
	case *on:
		return permission | bit
	default:
		return permission &^ bit
	}
}

// describePermission gives RocketMQ's number, with its meaning.
func describePermission(permission int) string {
	meanings := map[int]string{0: "none", remote.PermRead: "read", remote.PermWrite: "write", remote.PermRead | remote.PermWrite: "read, write"}
	return fmt.Sprintf("%d (%s)", permission, meanings[permission&(remote.PermRead|remote.PermWrite)])
}

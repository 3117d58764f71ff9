package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	defaultQueues = 8
	maxQueues     = 1 << 16
)

// TopicSpec describes a topic to create. The zero value of a field means its default.
type TopicSpec struct {
	Name string

	// Queues is their number on each broker. Default: 8, or as many as the topic has.
	Queues int

	// Type is the kind of message that a RocketMQ 5 proxy admits: NORMAL, FIFO,
	// DELAY, TRANSACTION or PRIORITY. Brokers themselves admit all, and RocketMQ 4
	// does not store it. A POP of a PRIORITY topic takes the highest priority
	// first. Default: none, or the one that the topic has.
	Type string

	// Brokers names the brokers that get the topic. Default: all.
	Brokers []string
}

// CreateTopic creates a topic on each master, and waits until it is in the
// route. A topic that exists keeps its messages and permissions and may gain
// queues. It never loses any, as their messages would be out of reach.
// Each result says whether the topic existed, and what changed.
func (a *topicAdmin) CreateTopic(ctx context.Context, spec TopicSpec) ([]Result, error) {
	defer a.running()()
	var err error
	spec.Type, err = checkType(spec.Type)
	if err := cmp.Or(a.namespace.CheckTopic("Name", spec.Name), checkQueues("Queues", spec.Queues), err); err != nil {
		return nil, err
	}
	all, err := a.clusterNodes(ctx)
	if err != nil {
		return nil, err
	}
	if all.ownTopic(a.namespace.Wrap(spec.Name)) {
		return nil, reservedTopic(spec.Name)
	}
	chosen, err := all.masters().named(spec.Brokers)
	if err != nil {
		return nil, err
	}
	if len(findStatic(ctx, a.session, []string{spec.Name})) > 0 {
		return nil, staticTopicRefusal(spec.Name)
	}
	var r round
	r.each(chosen, func(n node) error { return a.createTopicOn(ctx, &r, n, spec) })
	return r.outcome()
}

func (a *topicAdmin) createTopicOn(ctx context.Context, r *round, n node, spec TopicSpec) error {
	old, exists, err := a.topicConfig(ctx, n, spec.Name)
	if err != nil {
		return err
	}
	if !exists {
		old = remote.TopicConfig{Name: a.namespace.Wrap(spec.Name), Perm: remote.PermRead | remote.PermWrite}
		spec.Queues = cmp.Or(spec.Queues, defaultQueues)
	}
	if spec.Queues > 0 && spec.Queues < old.ReadQueues {
		return invalid.Fieldf("Queues", "%q has %d here, and with %d the messages in the others would be out of reach", spec.Name, old.ReadQueues, spec.Queues)
	}
	wanted := old
	wanted.ReadQueues, wanted.WriteQueues = cmp.Or(spec.Queues, old.ReadQueues), cmp.Or(spec.Queues, old.WriteQueues)
	v5, err := a.isV5(ctx, n)
	if err != nil {
		return err
	}
	var aside string
	if spec.Type != "" && !v5 {
		spec.Type, aside = "", "; RocketMQ 4 keeps no type"
	}
	// An unchanged topic is written too, as an earlier call may have ended before it had a route.
	if err := a.putTopic(ctx, n, wanted, spec.Type); err != nil {
		return err
	}
	if !exists {
		r.remark(n, "created"+aside)
		return nil
	}
	var changed []string
	for _, change := range compareTopics(old, wanted, spec.Type).changes {
		changed = append(changed, change.String())
	}
	r.existed(n)
	r.remark(n, "it exists; "+cmp.Or(strings.Join(changed, ", "), "nothing changed")+aside)
	return nil
}

func checkQueues(field string, queues int) error {
	return invalid.Unless(0 <= queues && queues <= maxQueues, field, fmt.Sprintf("%d is not between 1 and %d", queues, maxQueues))
}

// checkType returns a topic type as brokers spell it.
func checkType(typed string) (string, error) {
	kind := strings.ToUpper(strings.TrimSpace(typed))
	if !slices.Contains([]string{"", "NORMAL", "FIFO", "DELAY", "TRANSACTION", "PRIORITY"}, kind) {
		return "", invalid.Fieldf("Type", "%q is not NORMAL, FIFO, DELAY, TRANSACTION or PRIORITY", kind)
	}
	return kind, nil
}

func reservedTopic(name string) error {
	return invalid.Fieldf("Name", "RocketMQ keeps the topic %q for itself", name)
}

func staticTopicRefusal(name string) error {
	return invalid.Fieldf("Name", "%q is a static topic; change it with `mqadmin updateStaticTopic`", name)
}

// DeleteTopic deletes a topic and its messages from each master, and then its
// route from each name server. If a master fails the route stays, so that the
// call can be repeated.
func (a *topicAdmin) DeleteTopic(ctx context.Context, name string) ([]Result, error) {
	defer a.running()()
	var r round
	if err := a.deleteTopic(ctx, &r, name); err != nil {
		return nil, err
	}
	return r.outcome()
}

func (a *topicAdmin) deleteTopic(ctx context.Context, r *round, name string) error {
	all, _, err := a.topicNodes(ctx, name)
	if err != nil {
		return err
	}
	wireName := a.namespace.Wrap(name)
	if all.ownTopic(wireName) {
		return invalid.Fieldf("Topic", "RocketMQ keeps the topic %q for itself", name)
	}
	nameServers, err := a.nameServerNodes(ctx)
	if err != nil {
		return err
	}
	r.each(all.masters(), func(n node) error {
		return a.ask(ctx, n, remote.DeleteTopicInBroker, remote.TopicHeader{Topic: wireName}, nil)
	})
	if slices.ContainsFunc(all.masters(), func(n node) bool { return r.results[n] != nil }) {
		return nil
	}
	r.each(nameServers, func(n node) error {
		return a.ask(ctx, n, remote.DeleteTopicInNamesrv, remote.DeleteRouteHeader{Topic: wireName, Cluster: a.cluster}, nil)
	})
	return nil
}

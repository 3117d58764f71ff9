package admin

import (
	"cmp"
	"context"
	"fmt"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// TopicUpdate is a change to a topic that exists. A field left at its zero value
// keeps what the topic has, and so do its order flag and its other attributes.
type TopicUpdate struct {
	Name    string
	Brokers []string // default: all that have the topic

	// ReadQueues and WriteQueues are the numbers on each broker. To shrink a topic
	// that is in use, lower WriteQueues, let the groups catch up, and then lower ReadQueues.
	ReadQueues, WriteQueues int

	Readable, Writable *bool

	// Type is as in [TopicSpec]. RocketMQ 4 has none, so there it is an error.
	Type string

	// Force allows a number of read queues that puts unread messages out of reach,
	// now or as they are sent. They stay on disk, and come back if the number is raised.
	Force bool
}

// topicUpdater changes the topics that exist.
type topicUpdater struct {
	*brokerClient
}

// PlanTopicUpdate plans to change a topic's queues, permissions or type. Unless
// forced, it refuses to drop a queue that holds messages which some group has not read.
func (a *topicUpdater) PlanTopicUpdate(ctx context.Context, update TopicUpdate) (*Plan, error) {
	defer a.running()()
	var err error
	update.Readable, update.Writable = pinned(update.Readable), pinned(update.Writable)
	update.Type, err = checkType(update.Type)
	if err := cmp.Or(err, checkQueues("ReadQueues", update.ReadQueues), checkQueues("WriteQueues", update.WriteQueues)); err != nil {
		return nil, err
	}
	all, route, err := a.topicNodes(ctx, update.Name)
	switch {
	case err != nil:
		return nil, err
	case all.ownTopic(a.namespace.Wrap(update.Name)):
		return nil, reservedTopic(update.Name)
	case route.IsStatic():
		return nil, staticTopicRefusal(update.Name)
	}
	chosen, err := all.masters().named(update.Brokers)
	if err != nil {
		return nil, err
	}
	return newPlan(ctx, new(round), chosen, func(ctx context.Context, n node) (edit, error) { return a.editTopic(ctx, n, update) })
}

func (a *topicUpdater) editTopic(ctx context.Context, n node, update TopicUpdate) (e edit, err error) {
	old, exists, err := a.topicConfig(ctx, n, update.Name)
	if err != nil {
		return e, err
	} else if !exists {
		return e, fmt.Errorf("%w: %q", rocketmq.ErrTopicNotFound, update.Name)
	}
	if v5, err := a.isV5(ctx, n); update.Type != "" && !v5 {
		return e, cmp.Or(err, invalid.Fieldf("Type", "RocketMQ 4 has no topic types"))
	}
	wanted := old
	wanted.ReadQueues, wanted.WriteQueues = cmp.Or(update.ReadQueues, old.ReadQueues), cmp.Or(update.WriteQueues, old.WriteQueues)
	wanted.Perm = withBit(withBit(old.Perm, remote.PermRead, update.Readable), remote.PermWrite, update.Writable)
	e = compareTopics(old, wanted, update.Type)
	if err := a.checkReach(ctx, n, &e, old, wanted, update.Force); err != nil {
		return e, err
	}
	e.write = func(ctx context.Context) error {
		if err := a.putTopic(ctx, n, wanted, update.Type); err != nil || update.Force {
			return err
		}
		// Until the write, the broker stored sends to the queues that it has now dropped.
		unread, err := a.unreadIn(ctx, n, old, wanted.ReadQueues)
		if err != nil {
			return fmt.Errorf("it has dropped the queues, and cannot say whether messages arrived in them meanwhile: %w", err)
		} else if unread == 0 {
			return nil
		}
		kept := wanted
		kept.ReadQueues = old.ReadQueues
		if err := a.putTopic(ctx, n, kept, ""); err != nil {
			return fmt.Errorf("%d messages arrived in the dropped queues, and its %d read queues could not be restored: %w", unread, old.ReadQueues, err)
		}
		return fmt.Errorf("%d messages arrived in the dropped queues, so it keeps its %d read queues", unread, old.ReadQueues)
	}
	return e, nil
}

// compareTopics describes a change of a topic. An empty kind keeps its type.
func compareTopics(old, wanted remote.TopicConfig, kind string) (e edit) {
	e.compare("read queues", old.ReadQueues, wanted.ReadQueues)
	if e.compare("write queues", old.WriteQueues, wanted.WriteQueues) {
		e.warnf("Another number of write queues moves most sharding keys to another queue, so new messages can overtake old ones.")
	}
	e.compare("permission", describePermission(old.Perm), describePermission(wanted.Perm))
	lost := old.Perm &^ wanted.Perm
	if lost&remote.PermWrite != 0 {
		e.warnf("%s %s", staleRoutesWarning, keyedSendsWarning)
	}
	if lost&remote.PermRead != 0 {
		e.warnf("Consumers get no more of its messages from these brokers.")
	}
	if e.compare("type", typeOf(old), cmp.Or(kind, typeOf(old))) {
		e.warnf("A proxy then refuses messages of any other type.")
	}
	return e
}

// checkReach refuses queue numbers that put messages out of the consumers' reach, or warns of them if forced.
func (a *topicUpdater) checkReach(ctx context.Context, n node, e *edit, old, wanted remote.TopicConfig, force bool) error {
	unread, err := a.unreadIn(ctx, n, old, wanted.ReadQueues)
	if err != nil {
		return err
	}
	var harms []string
	if unread > 0 {
		harms = append(harms, fmt.Sprintf("with %d read queues, %d unread messages would be out of reach", wanted.ReadQueues, unread))
	}
	if wanted.WriteQueues-wanted.ReadQueues > max(old.WriteQueues-old.ReadQueues, 0) {
		harms = append(harms, fmt.Sprintf("with %d write and %d read queues, messages would be sent to queues that nobody reads", wanted.WriteQueues, wanted.ReadQueues))
	}
	for _, harm := range harms {
		if !force {
			return invalid.Fieldf("ReadQueues", "%s. Lower the write queues first, and the read queues when the groups have caught up; or force it", harm)
		}
		e.warnf("On %s, %s.", n, harm)
	}
	if wanted.ReadQueues < old.ReadQueues {
		e.warnf("Delayed messages and open transactions that are bound for a dropped queue are not counted, and will be out of reach.")
	}
	return nil
}

// unreadIn counts the messages in a topic's read queues from the id first on that its slowest group has
// not read. That is all of them if there is no group, or one that keeps no offsets on the broker.
func (a *topicUpdater) unreadIn(ctx context.Context, n node, topic remote.TopicConfig, first int) (unread int64, err error) {
	if first >= topic.ReadQueues {
		return 0, nil
	}
	queues, err := a.brokerExtents(ctx, n, topic.Name, topic.ReadQueues)
	if err != nil {
		return 0, err
	}
	groups, err := a.groupsOf(ctx, n, topic.Name)
	if err != nil {
		return 0, err
	}
	var r round
	err = forAll(ctx, queues, func(ctx context.Context, q QueueExtent) error {
		if q.Queue.ID < first || q.Queue.ID >= topic.ReadQueues || q.MaxOffset <= q.MinOffset {
			return nil
		}
		slowest, err := a.lowestOffset(ctx, n, groups, q.Queue)
		r.collect(func() { unread += max(q.MaxOffset-max(slowest, q.MinOffset), 0) })
		return err
	})
	return unread, err
}

// lowestOffset returns the lowest of the groups' offsets in a queue, and 0 for one that has none.
func (a *topicUpdater) lowestOffset(ctx context.Context, n node, groups []string, q rocketmq.Queue) (lowest int64, err error) {
	for i, group := range groups {
		header := remote.QueryOffsetHeader{Group: a.namespace.Wrap(group), Topic: a.namespace.Wrap(q.Topic), QueueID: q.ID}
		response, err := a.session.Call(ctx, n.addr, remote.Command{Code: remote.QueryConsumerOffset, Header: header}, nil)
		var reply remote.OffsetReply
		if err == nil {
			err = session.Undecodable(n.addr, response.Fields.Decode(&reply))
		}
		if err != nil && !isCode(err, remote.QueryNotFound) {
			return 0, err
		}
		if i == 0 || reply.Offset < lowest {
			lowest = reply.Offset
		}
	}
	return lowest, nil
}

package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// memberState belongs to whoever holds the turn.
type memberState struct {
	home         string // a broker to join on while every topic is missing
	joined       bool
	version      int64 // of our subscriptions; a broker keeps the group's highest
	cannotAudit  bool  // ACL hides the group's subscriptions
	topicsDiffer bool  // and that has been reported
	hasTwin      bool
	brokersLost  map[string]time.Time
}

// admit puts the wanted subscriptions in force, unless their filters would skip
// messages that the other members want. Then we stay out of the group, or leave it.
func (e *engine) admit(ctx context.Context) error {
	wanted := e.wanted
	if maps.Equal(wanted, e.active) && (e.member.joined || e.byHand || len(wanted) == 0) {
		return nil
	}
	for topic := range wanted {
		e.session.Watch(topic)
	}
	switch {
	case e.byHand:
		e.activate(wanted)
		return nil
	case len(wanted) == 0:
		return e.withdraw(ctx, nil)
	case e.broadcasting():
		return e.join(ctx, wanted)
	}

	live, err := e.liveGroup(ctx)
	if err != nil {
		return err
	}
	r := e.session.CachedRoute(wanted.topics()[0])
	if len(live.Connections) > 0 || e.member.cannotAudit || r == nil {
		return e.joinUnlessConflict(ctx, wanted, live)
	}
	// Members that start together would each find the group empty.
	return e.underGroupLock(ctx, r, handOverWait, func() error {
		live, err := e.liveGroup(ctx)
		if err != nil {
			return err
		}
		return e.joinUnlessConflict(ctx, wanted, live)
	})
}

// liveGroup returns the group without us, as the first broker that answers sees it.
func (e *engine) liveGroup(ctx context.Context) (remote.ConsumerConnections, error) {
	if e.member.cannotAudit {
		return remote.ConsumerConnections{}, nil
	}
	live, err := session.FirstAnswer(ctx, e.brokersOrHome(e.wanted.topics()), func(ctx context.Context, broker string) (remote.ConsumerConnections, error) {
		return e.session.LiveGroup(ctx, e.group, broker)
	})
	if errors.Is(err, rocketmq.ErrAccessDenied) {
		e.member.cannotAudit = true
		e.session.Report(rocketmq.Event{Kind: rocketmq.EventFilterUnchecked, Err: err})
		return live, nil
	}
	live.Connections = keep(live.Connections, func(c remote.Connection) bool {
		return c.ClientID != e.session.Config.ClientID || !e.member.joined
	})
	return live, err
}

func (e *engine) joinUnlessConflict(ctx context.Context, wanted subscriptions, live remote.ConsumerConnections) error {
	for _, topic := range wanted.topics() {
		theirs, shared := live.Subscriptions[topic]
		e.member.version = max(e.member.version, theirs.Version)
		mine, current := wanted[topic].filter, e.active[topic]
		if !shared || len(live.Connections) == 0 || mine.covers(filterFromWire(theirs)) || current != nil && mine.covers(current.filter) {
			continue
		}
		conflict := fmt.Errorf("the filter %q on topic %q would skip messages that the group's %q takes; waiting for those members to leave",
			mine, topic, theirs.Expression)
		if e.standby == nil {
			e.session.Report(rocketmq.Event{Kind: rocketmq.EventFilterConflict, Queue: rocketmq.Queue{Topic: topic}, Err: conflict})
		}
		return e.withdraw(ctx, conflict)
	}
	e.compareTopics(wanted, live)
	return e.join(ctx, wanted)
}

// withdraw hands over every queue and leaves the group.
func (e *engine) withdraw(ctx context.Context, reason error) error {
	e.activate(nil)
	e.locked(func() { e.standby, e.members = reason, nil })
	if e.member.joined {
		// The others wait for our locks, so the queues can drain while we leave.
		e.session.Leave(ctx)
		e.member.joined = false
	}
	return nil
}

func (e *engine) join(ctx context.Context, wanted subscriptions) error {
	e.announce(wanted)
	e.member.joined = true
	reached, failures := eachBroker(ctx, e.brokersOrHome(wanted.topics()), func(ctx context.Context, broker string) (string, error) {
		addr, _, err := e.session.ReplicaAddr(broker, remote.MasterID)
		if err == nil {
			err = e.session.Heartbeat(ctx, addr)
		}
		return broker, err
	})
	if err := enough(reached, failures); err != nil {
		e.announce(e.active)
		return err
	}
	// The heartbeats have created the retry topic, whose route also keeps us in
	// touch with a broker while our own topics are missing.
	e.session.Watch(e.retryTopic(), reached...)
	_, _ = e.session.Refresh(ctx, e.retryTopic()) // the watch goes on if this is too early
	e.activate(wanted)
	return nil
}

// announce gives the subscriptions a version above any that we have seen.
func (e *engine) announce(subs subscriptions) {
	e.member.version = max(e.member.version+1, time.Now().UnixMilli())
	member := remote.ConsumerData{
		Group: e.group, ConsumeType: e.consumeType(), Model: e.modelName(), From: e.fromName(),
		Subscriptions: e.wireSubscriptions(subs, e.member.version),
	}
	e.session.JoinConsumers(member)
}

func (e *engine) wireSubscriptions(subs subscriptions, version int64) []remote.Subscription {
	var wire []remote.Subscription
	for _, topic := range subs.topics() {
		wire = append(wire, subs[topic].filter.toWire(topic, version))
	}
	if e.retriesThroughBroker() {
		wire = append(wire, Filter{}.toWire(e.retryTopic(), version))
	}
	return wire
}

// activate makes the owners fetch by subs, and lets go of the topics that it lacks.
func (e *engine) activate(subs subscriptions) {
	before := e.active
	e.locked(func() {
		e.active, e.standby = subs, nil
		maps.DeleteFunc(e.assigned, func(q rocketmq.Queue, _ bool) bool {
			return subs[q.Topic] == nil && (q.Topic != e.retryTopic() || len(subs) == 0)
		})
		e.staffLocked()
		for q, o := range e.owners {
			if subs[q.Topic] != before[q.Topic] || q.Topic == e.retryTopic() {
				o.interruptFetchLocked()
			}
		}
	})
	e.forgetUnwanted(before)
}

// joined is told of a new connection to a broker, which may have restarted and
// forgotten our locks and our last commits.
func (e *engine) joined(broker string) {
	e.session.Watch(e.retryTopic(), broker)
	e.locked(func() {
		for q, o := range e.owners {
			if q.Broker == broker {
				o.distrustBrokerLocked()
			}
		}
	})
	e.wake.Notify()
}

// audit keeps the group's subscription table, which holds one filter for each
// topic, at the widest that a live member has. New members compare theirs with it.
func (e *engine) audit(ctx context.Context) {
	live, err := e.liveGroup(ctx)
	if err != nil {
		return // the next rebalance looks again
	}
	e.compareTopics(e.active, live)
	for topic, sub := range e.active {
		if theirs, shared := live.Subscriptions[topic]; shared && sub.filter.covers(filterFromWire(theirs)) && !filterFromWire(theirs).covers(sub.filter) {
			e.member.version = max(e.member.version, theirs.Version)
			e.announce(e.active)
			return
		}
	}
}

func (e *engine) compareTopics(mine subscriptions, live remote.ConsumerConnections) {
	if len(live.Connections) == 0 {
		e.member.topicsDiffer = false
		return
	}
	notRetry := func(topic string) bool { return topic != e.retryTopic() }
	theirs := keep(slices.Sorted(maps.Keys(live.Subscriptions)), notRetry)
	sameType := live.ConsumeType == e.consumeType()
	if e.member.topicsDiffer || sameType && slices.Equal(theirs, keep(mine.topics(), notRetry)) {
		return
	}
	e.member.topicsDiffer = true
	e.session.Report(rocketmq.Event{Kind: rocketmq.EventTopicsDiffer, Err: fmt.Errorf(
		"this member reads %q (%s) and another %q (%s); a queue that falls to a member without its topic is not read",
		mine.topics(), e.consumeType(), theirs, live.ConsumeType)})
}

func (e *engine) consumeType() string {
	if e.pushes {
		return remote.ConsumePush
	}
	return remote.ConsumePull
}

func (e *engine) modelName() string {
	return [...]string{remote.ModelClustering, remote.ModelBroadcasting}[e.model]
}

func (e *engine) fromName() string {
	return [...]string{remote.FromLastOffset, remote.FromFirstOffset, remote.FromTimestamp}[e.from]
}

package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/clientid"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/request"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/subscription"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// joinLockPatience is how long a member waits for another that is joining an empty group.
const joinLockPatience = 5 * time.Second

// membership is what the brokers are told of this member. A broker keeps one
// table of subscriptions for the whole group, with one filter for each topic.
type membership struct {
	config  *Config
	session *session.Session

	own          announcement
	home         string   // a broker to join on while every topic is missing
	away         []string // the brokers that did not answer the latest check
	joined       bool
	tableHidden  bool // by ACL
	topicsDiffer bool // and that has been reported
	otherMode    otherMode
	lookedEmpty  bool           // the group had no member during the latest check
	trailing     sync.WaitGroup // join's unlock and its last look-up, which share a round trip with the next step
}

// liveGroup is the group without us, as one broker sees it.
type liveGroup struct {
	members     memberList
	table       map[string]remote.Subscription // empty if ACL hides it
	consumeType string                         // of the latest heartbeat
}

// id returns the one under which the brokers list us.
func (m *membership) id() string { return cmp.Or(m.own.id, m.session.Config.ClientID) }

// peers sums up a list of all the members.
func (m *membership) peers(active subscription.Set, members memberList) subscription.Peers {
	return subscription.Peers{
		AllOurs: members.areAllOurs(), OtherTopics: members.differsFrom(m.own.describedID(active)), Ordered: members.has(clientid.ID.Ordered),
	}
}

// groupConflict says why we cannot be in the group together with its live members.
type groupConflict struct {
	kind          rocketmq.EventKind
	topic, reason string
}

func (c *groupConflict) Error() string { return c.reason + "; waiting for those members to leave" }

// join heartbeats the wanted subscriptions in place of the active ones, or returns a *groupConflict.
func (m *membership) join(ctx context.Context, wanted, active subscription.Set) error {
	if m.config.Broadcasting {
		return m.heartbeat(ctx, wanted, active)
	}
	topic := wanted.Topics()[0]
	canLock := func() bool { return !m.tableHidden && m.session.CachedRoute(topic) != nil }
	if !m.lookedEmpty || !canLock() {
		live, err := m.others(ctx, wanted)
		if err != nil {
			m.otherMode.emptySince = time.Time{}
			return err
		}
		if !live.members.isEmpty() || !canLock() {
			return m.joinUnlessConflict(ctx, wanted, active, live)
		}
	}
	m.lookedEmpty = false
	m.trailing.Wait()

	// Members that start together would each find the group empty.
	brokers := slices.DeleteFunc(request.BrokersOf(m.session, topic), func(broker string) bool { return slices.Contains(m.away, broker) })
	lock := request.GroupLock{Session: m.session, Group: m.config.Group, Topic: topic, Brokers: brokers, Patience: joinLockPatience, Unlocking: &m.trailing}
	return lock.Do(ctx, func() error {
		live, err := m.others(ctx, wanted)
		if err != nil {
			return err
		}
		return m.joinUnlessConflict(ctx, wanted, active, live)
	})
}

// others asks the first broker that answers.
func (m *membership) others(ctx context.Context, subs subscription.Set) (liveGroup, error) {
	if m.tableHidden && m.own.describes { // there is nothing more to learn
		return liveGroup{}, nil
	}
	live, err := session.FirstAnswer(ctx, m.brokers(subs), m.askAboutGroup)
	if errors.Is(err, rocketmq.ErrAccessDenied) && !m.tableHidden {
		m.tableHidden = true
		m.session.Report(rocketmq.Event{Kind: rocketmq.EventFilterUnchecked, Err: err})
		return m.others(ctx, subs)
	}
	var ids []string
	for _, c := range live.Connections {
		if !m.joined || clientid.Parse(c.ClientID).Plain != m.session.Config.ClientID {
			ids = append(ids, c.ClientID)
		}
	}
	return liveGroup{members: newMemberList(ids), table: live.Subscriptions, consumeType: live.ConsumeType}, err
}

// askAboutGroup makes do with the ids where ACL hides the rest.
func (m *membership) askAboutGroup(ctx context.Context, broker string) (live remote.ConsumerConnections, err error) {
	if !m.tableHidden {
		return m.session.LiveGroup(ctx, m.config.Group, broker)
	}
	ids, err := m.session.Members(ctx, m.config.Group, broker)
	if session.CodeOf(err) == remote.SystemError { // its answer for an empty group
		return live, nil
	}
	for _, id := range ids {
		live.Connections = append(live.Connections, remote.Connection{ClientID: id})
	}
	return live, err
}

// shares reports whether the group's table has a topic for the sake of another member.
func (m *membership) shares(live liveGroup, topic string) bool {
	_, has := live.table[topic]
	return has && live.members.mayConsume(m.session.Namespace.Wrap(topic))
}

func (m *membership) joinUnlessConflict(ctx context.Context, wanted, active subscription.Set, live liveGroup) error {
	for _, topic := range wanted.Topics() {
		theirs := live.table[topic]
		m.own.version = max(m.own.version, theirs.Version)
		ours, current := wanted[topic].Filter, active[topic]
		if m.shares(live, topic) && !ours.Covers(subscription.FilterFromWire(theirs)) && (current == nil || !ours.Covers(current.Filter)) {
			reason := fmt.Sprintf("the filter %q on topic %q would skip messages that the group's %q takes", ours, topic, theirs.Expression)
			return &groupConflict{rocketmq.EventFilterConflict, topic, reason}
		}
	}
	if err := m.checkMode(ctx, wanted, live); err != nil {
		return err
	}
	wasListed, before := m.joined, m.id()
	m.compareTopics(wanted, live)
	m.own.repeatOthers(ctx, wanted, live, m.brokers(wanted)[0])
	err := m.heartbeat(ctx, wanted, active)
	if err == nil && wasListed && m.id() != before && live.members.areAllOurs() {
		m.notifyOthers(ctx, wanted)
	}
	return err
}

func (m *membership) heartbeat(ctx context.Context, wanted, active subscription.Set) error {
	m.own.renew(wanted)
	m.joined = true
	answers := m.heartbeatTo(ctx, m.brokers(wanted))
	if err := answers.Err(); err != nil {
		m.own.renew(active)
		return err
	}
	if m.config.Announced != nil {
		m.config.Announced(answers.Reached())
	}
	// The heartbeats have created the retry topic, whose route also keeps us in
	// touch with a broker while our own topics are missing.
	m.session.Watch(m.config.RetryTopic(), answers.Reached()...)
	known := request.BrokersOf(m.session, m.config.RetryTopic())
	if slices.ContainsFunc(answers.Reached(), func(broker string) bool { return !slices.Contains(known, broker) }) {
		m.trailing.Go(func() { _, _ = m.session.Refresh(ctx, m.config.RetryTopic()) }) // the watch goes on if this is too early
	}
	return nil
}

func (m *membership) heartbeatTo(ctx context.Context, brokers []string) request.Answers[string] {
	return request.EachBroker(ctx, brokers, request.StragglerWait, func(ctx context.Context, broker string) (string, error) {
		addr, _, err := m.session.ReplicaAddr(broker, remote.MasterID)
		if err == nil {
			err = m.session.Heartbeat(ctx, addr)
		}
		return addr, err
	})
}

// notifyOthers has the brokers tell every member to rebalance. They do that for no new id, but whenever the
// table gains or loses a topic. So one heartbeat differs in the retry topic, which our pulls do not need there.
// If it fails, the others find out at their next periodic rebalance.
func (m *membership) notifyOthers(ctx context.Context, subs subscription.Set) {
	table, retries := m.own.table(subs), m.config.RetryTopic()
	differing := slices.DeleteFunc(slices.Clone(table), func(s remote.Subscription) bool { return s.Topic == retries })
	if len(differing) == len(table) {
		differing = append(differing, subscription.Filter{}.ToWire(retries, 0))
	}
	m.own.publish(subs, differing)
	m.heartbeatTo(ctx, request.BrokersOf(m.session, append(subs.Topics(), retries)...))
	m.own.publish(subs, table)
}

func (m *membership) leave(ctx context.Context) {
	if m.joined {
		m.session.Leave(ctx)
		m.joined = false
	}
}

// keepUp adapts what a member that has joined announces to what the others do.
func (m *membership) keepUp(ctx context.Context, active subscription.Set, live liveGroup) {
	described := m.own.describes
	m.compareTopics(active, live)
	due := m.own.repeatOthers(ctx, active, live, m.brokers(active)[0])
	switch isNewID := m.own.describes != described; {
	case isNewID && live.members.areAllOurs():
		m.notifyOthers(ctx, active)
	case isNewID || due:
		m.own.publish(active, m.own.table(active))
	}
	m.widenGroupFilters(active, live)
}

// stopRepeating is for a member that is alone, or whose heartbeats may be denied for another's topic.
func (m *membership) stopRepeating(active subscription.Set) {
	if len(m.own.repeated) > 0 {
		m.own.repeated = nil
		m.own.publish(active, m.own.table(active))
	}
}

// widenGroupFilters keeps the group's table at the widest filter that a live member has. New members compare theirs with it.
func (m *membership) widenGroupFilters(active subscription.Set, live liveGroup) {
	for topic, sub := range active {
		wire, shared := live.table[topic]
		if theirs := subscription.FilterFromWire(wire); shared && sub.Filter.Covers(theirs) && !theirs.Covers(sub.Filter) {
			m.own.version = max(m.own.version, wire.Version)
			m.own.renew(active)
			return
		}
	}
}

// compareTopics has our id describe us once the others may consume something else.
// It reports a difference if some of them cannot read that.
func (m *membership) compareTopics(subs subscription.Set, live liveGroup) {
	if live.members.isEmpty() {
		m.topicsDiffer = false
		return
	}
	isRetry := func(topic string) bool { return topic == m.config.RetryTopic() }
	ours, theirs := slices.DeleteFunc(subs.Topics(), isRetry), slices.DeleteFunc(slices.Sorted(maps.Keys(live.table)), isRetry)
	differs := !slices.Equal(ours, theirs) || live.consumeType != m.config.ConsumeType() && !m.config.Pops
	m.own.describes = m.own.describes || differs || live.members.differsFrom(m.own.describedID(subs))
	if !differs || m.tableHidden || m.topicsDiffer || live.members.sharesByTopic() {
		return
	}
	m.topicsDiffer = true
	m.session.Report(rocketmq.Event{Kind: rocketmq.EventTopicsDiffer, Err: fmt.Errorf(
		"this member reads %q (%s) and another %q (%s); beside other clients or an older release, a queue that falls to a member without its topic is not read",
		subs.Topics(), m.config.ConsumeType(), theirs, live.consumeType)})
}

// brokers returns those of the topics or, if they are missing, wherever the member is known.
func (m *membership) brokers(subs subscription.Set) []string {
	if brokers := request.BrokersOf(m.session, subs.Topics()...); len(brokers) > 0 {
		return brokers
	}
	if brokers := request.BrokersOf(m.session, m.config.RetryTopic()); len(brokers) > 0 {
		return brokers
	}
	return []string{m.home}
}

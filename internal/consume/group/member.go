// Package group keeps a consumer in its group, and works out which queues are its own.
//
// Members never talk to each other. Each heartbeats to the brokers, asks them
// who else is there, and applies the same allocation strategy to the same lists.
package group

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/request"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/subscription"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
)

const (
	// rebalanceInterval covers a lost notice. Brokers tell us of changes at once. It differs from the
	// heartbeats' 30 s, or topicInOtherMode could always look just after this member's own.
	rebalanceInterval = 20 * time.Second
	rebalanceGap      = 20 * time.Millisecond // lets a burst of notices become one pass
	proxyPoll         = time.Second           // a proxy tells of nothing, and a new member waits only a few seconds for a lock
	unsettledPoll     = 500 * time.Millisecond
)

// Consumer is what consumes a member's queues.
type Consumer interface {
	// Assign replaces the queues to consume, and the subscriptions to fetch them by.
	// It must not block. It may keep its arguments, and must not change them.
	Assign(subs subscription.Set, queues map[rocketmq.Queue]bool, peers subscription.Peers)

	// WorthKeeping reports whether q, whose broker has left the route, has a position that the broker may have forgotten.
	WorthKeeping(q rocketmq.Queue) bool

	// PopRetryTopics returns the topics in which retries may wait from when the group consumed by POP.
	PopRetryTopics() []string

	// WithRetries returns those of the set-aside queues that are worth reading. lookAgain says that another
	// member may have set retries aside, and that its notice may be lost. It must not block.
	WithRetries(setAside []rocketmq.Queue, lookAgain bool) []rocketmq.Queue

	// UnreadRetries returns the matching topics for which this member knows of set-aside retries that nobody has read.
	UnreadRetries(ctx context.Context, matches func(topic string) bool) []string
}

// Status is a member's view of its group. Its holder must not change it.
type Status struct {
	Wanted  subscription.Set // what the application asked for
	Active  subscription.Set // what the group has admitted
	ID      string           // under which the brokers list the member
	Members []string
	Standby error // why the member stays out of the group
	Problem error // why the last rebalance failed
}

// Member is one consumer's place in its group.
type Member struct {
	config   Config
	session  *session.Session
	consumer Consumer
	wake     wakeup.Signal

	turn       chan struct{} // held for a whole step, I/O included; it guards the next six
	membership *membership
	balancer   *balancer
	queues     map[rocketmq.Queue]bool
	members    memberList // the last that was learnt
	peers      subscription.Peers
	waiting    []string // the topics whose retries have been reported as waiting for a subscriber

	hasSetAside atomic.Bool // and the others are still to be told of it

	mu     sync.Mutex
	status Status // written only by the holder of turn
}

// NewMember does no I/O.
func NewMember(s *session.Session, config Config, consumer Consumer) *Member {
	m := &Member{config: config, session: s, consumer: consumer, wake: wakeup.New(), turn: make(chan struct{}, 1)}
	m.status.ID = s.Config.ClientID
	m.membership = &membership{config: &m.config, session: s, own: announcement{config: &m.config, session: s}}
	m.balancer = &balancer{config: &m.config, session: s, consumer: consumer}
	return m
}

// Status needs no I/O.
func (m *Member) Status() Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status
}

func (m *Member) setStatus(change func(*Status)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.status)
}

// Wake has the member rebalance soon. It does not block.
func (m *Member) Wake() { m.wake.Notify() }

// SetAside has the member tell the others to look for retries that were set aside for them. It does not block.
func (m *Member) SetAside() {
	m.hasSetAside.Store(true)
	m.Wake()
}

func (m *Member) inTurn(ctx context.Context, step func() error) error {
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
		defer m.membership.trailing.Wait()
		return step()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Change is a change of subscriptions.
type Change struct {
	Added subscription.Set       // those that are new or replaced
	Edit  func(subscription.Set) // makes the change in a copy of the wanted ones

	// LookAhead may read what Prepare will need of the new topics, while the brokers check the group.
	LookAhead func(ctx context.Context, newTopics []string)

	// Prepare is called when the brokers have accepted Added, and before the group
	// hears of it. It is given the topics that the member does not consume yet,
	// and a test for those of which no broker has answered.
	Prepare func(ctx context.Context, newTopics []string, isAway func(topic string) bool) error
}

// Join is [Member.Subscribe] for the first subscriptions. It also waits until the member has its share.
func (m *Member) Join(ctx context.Context, change Change) error {
	return m.inTurn(ctx, func() error { return m.apply(ctx, change, "joining the group", m.takeFirstShare) })
}

// takeFirstShare leaves to Run the topics whose brokers are all away.
func (m *Member) takeFirstShare(ctx context.Context) error {
	err := m.reconcile(ctx)
	isListed := len(m.status.Members) > 0 && !errors.Is(err, errNotListed)
	if isListed && !request.IsFinal(err) && slices.ContainsFunc(m.status.Active.Topics(), m.membership.isAway) {
		return nil
	}
	return err
}

// Subscribe returns when a change is in force. After an error nothing has changed.
func (m *Member) Subscribe(ctx context.Context, change Change) error {
	defer m.Wake()
	return m.inTurn(ctx, func() error {
		err := m.apply(ctx, change, "changing subscriptions", m.admit)
		if err == nil {
			_ = m.rebalance(ctx) // Run repeats and reports it
		}
		return err
	})
}

func (m *Member) apply(ctx context.Context, change Change, action string, takeEffect func(context.Context) error) error {
	before, wanted := m.status.Wanted, subscription.Set{}
	maps.Copy(wanted, before)
	change.Edit(wanted)
	defer m.forgetUnwanted(change.Added)
	if len(change.Added) > 0 {
		newTopics := slices.DeleteFunc(change.Added.Topics(), func(topic string) bool { return m.status.Active[topic] != nil })
		lookAhead := func(ctx context.Context) { change.LookAhead(ctx, newTopics) }
		if err := m.membership.check(ctx, change.Added, wanted, lookAhead); err != nil {
			return err
		}
		if err := change.Prepare(ctx, newTopics, m.membership.isAway); err != nil {
			return err
		}
	}
	m.setStatus(func(s *Status) { s.Wanted = wanted })
	err := request.Repeat(ctx, m.session, action, takeEffect)
	if err != nil {
		m.setStatus(func(s *Status) { s.Wanted = before })
	}
	return err
}

// forgetUnwanted stops watching the routes of those topics that are no longer wanted.
func (m *Member) forgetUnwanted(topics subscription.Set) {
	for topic := range topics {
		if m.status.Wanted[topic] == nil {
			m.session.Forget(topic)
		}
	}
}

// Run keeps the membership and the assignment up to date until ctx ends.
func (m *Member) Run(ctx context.Context) {
	failing := backoff.Backoff{Min: 100 * time.Millisecond, Max: 2 * time.Second}
	for next := unsettledPoll; ; {
		select {
		case <-m.wake:
			backoff.Sleep(ctx, rebalanceGap)
		case <-time.After(next):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return
		}
		members := m.Status().Members
		err := m.inTurn(ctx, func() error { return m.reconcile(ctx) })
		switch status := m.Status(); {
		case err != nil:
			next = failing.Next()
			if !errors.Is(err, errNotListed) {
				m.session.ReportFailure("rebalancing", rocketmq.Queue{}, err)
			}
		case status.Standby != nil || !slices.Equal(members, status.Members): // look at the subscriptions once the others have reacted
			next = unsettledPoll
		default:
			next = m.session.Align(rebalanceInterval)
			if m.session.ViaProxy() {
				next = proxyPoll
			}
			failing.Reset()
		}
	}
}

func (m *Member) reconcile(ctx context.Context) error {
	if err := m.admit(ctx); err != nil {
		return err
	}
	return m.rebalance(ctx)
}

// admit puts the wanted subscriptions in force, unless their filters would skip messages that
// the other members want, or those use the other request mode. Then we stay out of the group, or leave it.
func (m *Member) admit(ctx context.Context) error {
	wanted, active := m.status.Wanted, m.status.Active
	if maps.Equal(wanted, active) && (m.membership.joined || m.config.SelfAssigned || len(wanted) == 0) {
		return nil
	}
	for topic := range wanted {
		m.session.Watch(topic)
	}
	if m.config.SelfAssigned {
		m.activate(wanted, nil)
		return nil
	}
	var conflict *groupConflict
	if len(wanted) > 0 {
		err := m.membership.join(ctx, wanted, active)
		if err == nil {
			m.activate(wanted, nil)
		}
		if !errors.As(err, &conflict) {
			return err
		}
	}

	var standby error
	if conflict != nil {
		standby = conflict
		if m.status.Standby == nil {
			m.session.Report(rocketmq.Event{Kind: conflict.kind, Queue: rocketmq.Queue{Topic: conflict.topic}, Err: conflict})
		}
	}
	m.standBy(ctx, standby)
	return nil
}

// standBy leaves the group, until admit finds that the member may join again.
func (m *Member) standBy(ctx context.Context, why error) {
	m.activate(nil, why)
	m.members = memberList{}
	m.setStatus(func(s *Status) { s.Members = nil })
	m.membership.leave(ctx) // the others wait for our locks, so the queues can drain meanwhile
}

// activate has the queues fetch by subs, and lets go of the topics that it lacks.
func (m *Member) activate(subs subscription.Set, standby error) {
	before := m.status.Active
	m.setStatus(func(s *Status) { s.Active, s.Standby, s.ID = subs, standby, m.membership.id() })
	queues := maps.Clone(m.queues)
	maps.DeleteFunc(queues, func(q rocketmq.Queue, _ bool) bool {
		return subs[q.Topic] == nil && (q.Topic != m.config.RetryTopic() || len(subs) == 0)
	})
	m.queues = queues
	m.consumer.Assign(subs, queues, m.peers)
	m.forgetUnwanted(before)
}

func (m *Member) rebalance(ctx context.Context) error {
	active, before := m.status.Active, m.members.plainIDs()
	queues, members, err := m.balancer.balance(ctx, m.membership.id(), active, m.queues)
	if m.queues = queues; !members.isEmpty() {
		m.members, m.peers = members, m.membership.peers(active, members)
	}
	m.setStatus(func(s *Status) { s.Problem, s.Members = err, slices.Compact(slices.Clone(m.members.listed)) })
	m.consumer.Assign(active, queues, m.peers)
	if errors.Is(err, errNotListed) {
		m.membership.stopRepeating(active)
	}
	if members.isEmpty() {
		return err
	}

	now := members.plainIDs()
	if m.peers.OtherTopics && !slices.Equal(before, now) {
		m.session.RefreshSoon(m.config.RetryTopic()) // a new member may have brought another broker
	}
	// The group's table keeps the filter of a member that has left, until a higher version arrives.
	someoneLeft := m.peers.AllOurs && slices.ContainsFunc(before, func(id string) bool { return !slices.Contains(now, id) })
	if len(now) == 1 {
		m.membership.stopRepeating(active)
	}
	if someoneLeft {
		m.membership.own.renew(active)
	}
	if m.hasSetAside.Swap(false) && len(now) > 1 && m.peers.AllOurs {
		m.membership.notifyOthers(ctx, active)
	}
	m.reportWaitingRetries(ctx, active)
	if len(now) > 1 && (!someoneLeft || m.peers.OtherTopics) {
		m.compareWithOthers(ctx, active)
	}
	return err
}

func (m *Member) compareWithOthers(ctx context.Context, active subscription.Set) {
	live, err := m.membership.others(ctx, active)
	if err != nil { // the next rebalance looks again
		return
	}
	// Members of both modes can join while a broker knows only some of the group. Then each waits for the other to read its queues.
	if _, differs := m.membership.topicInOtherMode(active, live); differs && live.members.areAllOurs() {
		m.standBy(ctx, nil)
		return
	}
	m.membership.keepUp(ctx, active, live)
	if id := m.membership.id(); id != m.status.ID {
		m.setStatus(func(s *Status) { s.ID = id })
		m.Wake()
	}
}

// reportWaitingRetries names the topics whose set-aside retries no member would read, once for each time that this begins.
func (m *Member) reportWaitingRetries(ctx context.Context, active subscription.Set) {
	hasReader := func(topic string) bool {
		isOther := func(id string) bool { return id != m.session.Config.ClientID } // our own id may be plain
		return active[topic] != nil || slices.ContainsFunc(m.balancer.setAsideReaders(m.members, topic), isOther)
	}
	m.waiting = slices.DeleteFunc(m.waiting, hasReader)
	isNews := func(topic string) bool { return !hasReader(topic) && !slices.Contains(m.waiting, topic) }
	for _, topic := range m.consumer.UnreadRetries(ctx, isNews) {
		m.waiting = append(m.waiting, topic)
		m.session.Report(rocketmq.Event{Kind: rocketmq.EventRetriesWait, Queue: rocketmq.Queue{Topic: topic}})
	}
}

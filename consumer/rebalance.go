package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/route"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	// rebalanceInterval covers a lost notice. Brokers tell us of changes at once.
	rebalanceInterval = 20 * time.Second
	rebalanceGap      = 20 * time.Millisecond // lets a burst of notices become one pass
	proxyPoll         = time.Second           // a proxy tells of nothing, and a new member waits only handOverWait
	standbyPoll       = 500 * time.Millisecond

	// lostBrokerGrace is how long we keep our queues on a broker that has left the
	// route. If it comes back, we commit what it forgot and repeat nothing.
	lostBrokerGrace = 10 * time.Minute
)

var errNotListed = errors.New("the broker does not list this member yet")

func (e *engine) coordinate() {
	failing := backoff.Backoff{Min: 100 * time.Millisecond, Max: 2 * time.Second}
	for next := standbyPoll; backoff.Sleep(e.coordinating, rebalanceGap); {
		select {
		case <-e.wake:
		case <-time.After(next):
		case <-e.coordinating.Done():
		}
		ctx, endTurn, err := e.takeTurn(context.Background())
		if err != nil {
			return
		}
		members := e.members
		err = e.reconcile(ctx)
		switch {
		case err != nil:
			next = failing.Next()
		case e.standby != nil || !slices.Equal(members, e.members): // look at the subscriptions once the others have reacted
			next = standbyPoll
		default:
			if next = rebalanceInterval; e.session.ViaProxy() {
				next = proxyPoll
			}
			failing.Reset()
		}
		endTurn()
		if err != nil && !errors.Is(err, errNotListed) {
			e.session.ReportFailure("rebalancing", rocketmq.Queue{}, err)
		}
	}
}

func (e *engine) reconcile(ctx context.Context) error {
	if err := e.admit(ctx); err != nil {
		return err
	}
	return e.rebalance(ctx)
}

// rebalance works out our share of each topic. Where that fails, the share stays as it is.
func (e *engine) rebalance(ctx context.Context) error {
	topics := e.active.topics()
	if e.retriesThroughBroker() && len(topics) > 0 {
		topics = append(topics, e.retryTopic())
	}
	lists := memberLists{}
	shares := map[string][]rocketmq.Queue{}
	var failure error
	for _, topic := range topics {
		if r := e.session.CachedRoute(topic); r == nil {
			continue
		} else if share, err := e.shareOf(ctx, r, lists); err != nil {
			failure = err
		} else {
			shares[topic] = share
		}
	}

	members := lists.union()
	before := e.members
	e.locked(func() {
		e.problem = failure
		if len(members) > 0 {
			e.setMembersLocked(members)
		}
		e.assignLocked(shares)
	})
	if len(members) == 0 {
		return failure
	}
	e.noticeTwin(lists)
	// The table keeps the filter of a member that has left, until a higher version arrives.
	if e.alone && slices.ContainsFunc(before, func(id string) bool { return !slices.Contains(members, id) }) {
		e.announce(e.active)
	} else if len(members) > 1 {
		e.audit(ctx)
	}
	return failure
}

func (e *engine) shareOf(ctx context.Context, r *route.Route, lists memberLists) ([]rocketmq.Queue, error) {
	switch {
	case e.byHand:
		return e.active[r.Topic].queues, nil
	case e.broadcasting():
		return r.Subscribe, nil
	}
	brokers := r.BrokerNames()
	key := strings.Join(brokers, "\n")
	list, asked := lists[key]
	if !asked {
		list.ids, list.err = session.FirstAnswer(ctx, brokers, e.askMembers)
		lists[key] = list
	}
	if list.err != nil {
		return nil, list.err
	}
	var share []rocketmq.Queue
	err := e.session.Guard(func() {
		share = e.strategy(Allocation{
			Member: e.session.Config.ClientID, Members: slices.Clone(list.ids), Queues: slices.Clone(r.Subscribe), Namespace: string(e.namespace),
		})
	})
	return keep(share, func(q rocketmq.Queue) bool {
		_, offered := slices.BinarySearchFunc(r.Subscribe, q, rocketmq.Queue.Compare)
		return offered
	}), err
}

// askMembers takes a list without us for a failure, and heartbeats. The broker
// may have lost our connection, or dropped the group when its last member left
// just as we joined; then nothing else would tell it for a whole interval.
func (e *engine) askMembers(ctx context.Context, broker string) ([]string, error) {
	ids, err := e.session.Members(ctx, e.group, broker)
	if err == nil && !slices.Contains(ids, e.session.Config.ClientID) {
		err = fmt.Errorf("rocketmq: %q: %w", broker, errNotListed)
	}
	if errors.Is(err, errNotListed) || session.CodeOf(err) == remote.SystemError { // its answer for an empty group
		e.session.HeartbeatSoon(broker)
	}
	slices.SortFunc(ids, func(a, b string) int { return slices.Compare(utf16.Encode([]rune(a)), utf16.Encode([]rune(b))) })
	return ids, err
}

// memberLists holds one pass's answers, by the brokers that were asked.
type memberLists map[string]struct {
	ids []string
	err error
}

func (lists memberLists) union() []string {
	all := map[string]bool{}
	for _, list := range lists {
		for _, id := range list.ids {
			all[id] = true
		}
	}
	return slices.Sorted(maps.Keys(all))
}

// noticeTwin reports a second member with our id: both would take one share and leave another unread.
func (e *engine) noticeTwin(lists memberLists) {
	self, hasTwin := e.session.Config.ClientID, false
	for _, list := range lists {
		hasTwin = hasTwin || len(keep(list.ids, func(id string) bool { return id == self })) > 1
	}
	if hasTwin && !e.member.hasTwin {
		e.session.Report(rocketmq.Event{Kind: rocketmq.EventDuplicateClientID, Err: fmt.Errorf("the id %q is in the group twice", self)})
	}
	e.member.hasTwin = hasTwin
}

func (e *engine) setMembersLocked(members []string) {
	alone := !slices.ContainsFunc(members, func(id string) bool { return !session.IsOurs(id) })
	if alone != e.alone {
		for _, o := range e.owners {
			o.checkLock.Notify()
		}
	}
	e.members, e.alone = members, alone
}

// assignLocked replaces our shares of the given topics.
func (e *engine) assignLocked(shares map[string][]rocketmq.Queue) {
	lost := map[string]time.Time{}
	assigned := map[rocketmq.Queue]bool{}
	for q := range e.assigned {
		if _, replaced := shares[q.Topic]; !replaced || e.awaitsBrokerLocked(q, lost) {
			assigned[q] = true
		}
	}
	for _, share := range shares {
		for _, q := range share {
			assigned[q] = true
		}
	}
	e.assigned, e.member.brokersLost = assigned, lost
	e.staffLocked()
}

// awaitsBrokerLocked reports whether q's broker has left the route only lately, and notes since when in lost.
func (e *engine) awaitsBrokerLocked(q rocketmq.Queue, lost map[string]time.Time) bool {
	o := e.owners[q]
	if _, present := e.session.CachedRoute(q.Topic).Broker(q.Broker); present || e.byHand || o == nil || errors.Is(o.fetchErr, rocketmq.ErrTopicNotFound) {
		return false
	}
	since, known := e.member.brokersLost[q.Broker]
	if !known {
		since = time.Now()
	}
	lost[q.Broker] = since
	return time.Since(since) < lostBrokerGrace
}

// staffLocked gives each assigned queue an owner, and releases the other owners.
func (e *engine) staffLocked() {
	for q, o := range e.owners {
		if !e.assigned[q] || e.phase == phaseClosed {
			o.releaseLocked()
		}
	}
	for q := range e.assigned {
		e.staffQueueLocked(q)
	}
}

func (e *engine) staffQueueLocked(q rocketmq.Queue) {
	if e.phase == phaseRunning && e.assigned[q] && e.owners[q] == nil {
		o := newOwner(e, q)
		e.owners[q] = o
		e.tasks.Go(o.run)
	}
}

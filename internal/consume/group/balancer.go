package group

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/allocate"
	"github.com/rocketmqgo/rocketmq-go/internal/clientid"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/subscription"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/route"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// lostBrokerGrace is how long we keep our queues on a broker that has left the
// route. If it comes back, we commit what it forgot and repeat nothing.
const lostBrokerGrace = 10 * time.Minute

var errNotListed = errors.New("the broker does not list this member yet")

// balancer works out a member's share of each topic.
type balancer struct {
	config   *Config
	session  *session.Session
	consumer Consumer

	lostSince   map[string]time.Time // the brokers that have left a route
	listedTwice bool                 // and that has been reported
}

// pass is one working out of all the shares.
type pass struct {
	*balancer
	id    string                // under which the brokers should list us
	lists map[string]listAnswer // by the brokers that were asked
}

type listAnswer struct {
	members memberList
	err     error
}

// balance returns the member's queues, and the group's members as far as they
// could be learnt. Where a topic's share cannot be worked out, it stays as in current.
func (b *balancer) balance(ctx context.Context, id string, subs subscription.Set, current map[rocketmq.Queue]bool) (_ map[rocketmq.Queue]bool, _ memberList, failure error) {
	topics, retries := subs.Topics(), b.config.RetryTopic()
	if b.config.ReadsRetries() && len(topics) > 0 {
		topics = slices.Concat(topics, []string{retries}, b.consumer.PopRetryTopics())
	}
	p := pass{balancer: b, id: id, lists: map[string]listAnswer{}}
	queues, routes := map[rocketmq.Queue]bool{}, map[string]*route.Route{}
	for _, topic := range topics {
		r := b.session.CachedRoute(topic)
		if r == nil {
			continue
		}
		share, err := p.share(ctx, r, subs)
		if err != nil {
			failure = err
			continue
		}
		routes[topic] = r
		for _, q := range share {
			queues[q] = true
		}
	}

	lostSince := map[string]time.Time{}
	for q := range current {
		r := routes[q.Topic]
		if subscription.IsSetAside(q) {
			r = routes[retries]
		}
		if r == nil || b.awaitsBroker(q, r, lostSince) {
			queues[q] = true
		}
	}
	b.lostSince = lostSince

	var listed []string
	for _, list := range p.lists {
		listed = append(listed, list.members.listed...)
	}
	if len(listed) > 0 {
		p.noticeRepeatedID()
	}
	return queues, newMemberList(slices.Compact(slices.Sorted(slices.Values(listed)))), failure
}

func (p pass) share(ctx context.Context, r *route.Route, subs subscription.Set) ([]rocketmq.Queue, error) {
	sub := subs[r.Topic]
	switch {
	case p.config.SelfAssigned:
		return sub.Queues, nil
	case p.config.Broadcasting:
		return r.Subscribe, nil
	}
	members, err := p.membersOn(ctx, r.BrokerNames())
	if err != nil || p.config.Pops && sub != nil {
		return nil, err
	}
	topic := p.session.Namespace.Wrap(r.Topic)
	if popped, isRetries := names.PoppedTopic(r.Topic, p.config.Group); isRetries && sub == nil {
		topic = popped
	}
	self, sharers := p.sharers(members, topic)
	share, err := p.allocate(self, sharers, r.Subscribe)
	if err == nil && sub == nil && r.Topic == p.config.RetryTopic() {
		setAside := p.shareOfSetAside(r, subs, members, sharers, share)
		liesInAnothersQueue := func(q rocketmq.Queue) bool {
			return !slices.Contains(share, rocketmq.Queue{Topic: r.Topic, Broker: q.Broker})
		}
		share = append(share, p.consumer.WithRetries(setAside, slices.ContainsFunc(setAside, liesInAnothersQueue))...)
	}
	return share, err
}

// sharers returns the members among which a topic is shared, and our id as it stands among them.
func (p pass) sharers(members memberList, topic string) (self string, ids []string) {
	if !members.sharesByTopic() {
		return p.id, members.countedByAll()
	}
	if ids = members.consumersOf(topic); len(ids) == 0 { // the retry topic, if all consume in order
		ids = members.plainIDs()
	}
	return p.session.Config.ClientID, ids
}

// allocate runs the application's strategy, and keeps only queues that were on offer.
func (p pass) allocate(self string, ids []string, queues []rocketmq.Queue) (share []rocketmq.Queue, err error) {
	if !slices.Contains(ids, self) {
		return nil, nil
	}
	err = p.session.Guard(func() { share = slices.Clone(p.config.Allocate(self, slices.Clone(ids), slices.Clone(queues))) })
	offered := make(map[rocketmq.Queue]bool, len(queues))
	for _, q := range queues {
		offered[q] = true
	}
	return slices.DeleteFunc(share, func(q rocketmq.Queue) bool { return !offered[q] }), err
}

// shareOfSetAside returns the set-aside queues that would be ours. If all that share the retry topic have a topic,
// they go with the queues that they lie in, so that a member which pauses the topic also holds its retries.
func (p pass) shareOfSetAside(retries *route.Route, subs subscription.Set, members memberList, sharers []string, share []rocketmq.Queue) (setAside []rocketmq.Queue) {
	for _, topic := range subs.Topics() {
		queues := share
		if ids := p.setAsideReaders(members, topic); !slices.Equal(ids, sharers) {
			queues = allocate.Average(retries.Subscribe, slices.Index(ids, p.session.Config.ClientID), len(ids))
		}
		for _, q := range queues {
			if q.ID == 0 {
				setAside = append(setAside, subscription.SetAsideQueue(topic, q.Broker))
			}
		}
	}
	return setAside
}

// setAsideReaders returns the sorted plain ids of the members that would read a topic's set-aside retries.
// Those are its push consumers, whose ids name the retry topic unless they consume in order.
func (b *balancer) setAsideReaders(members memberList, topic string) []string {
	topic, retries := b.session.Namespace.Wrap(topic), b.session.Namespace.Wrap(b.config.RetryTopic())
	return members.plainIDsOf(func(id clientid.ID) bool {
		return id.ReadsDescriptions && id.MayConsume(topic) && (id.MayConsume(retries) || id.Ordered())
	})
}

func (p pass) membersOn(ctx context.Context, brokers []string) (memberList, error) {
	key := strings.Join(brokers, "\n")
	list, asked := p.lists[key]
	if !asked {
		list.members, list.err = session.FirstAnswer(ctx, brokers, p.askMembers)
		p.lists[key] = list
	}
	return list.members, list.err
}

// askMembers takes a list without us for a failure, and heartbeats. The broker
// may have lost our connection, or dropped the group when its last member left
// just as we joined; then nothing else would tell it for a whole interval.
func (p pass) askMembers(ctx context.Context, broker string) (memberList, error) {
	ids, err := p.session.Members(ctx, p.config.Group, broker)
	if err == nil && !slices.Contains(ids, p.id) {
		err = fmt.Errorf("rocketmq: %q: %w", broker, errNotListed)
	}
	if errors.Is(err, errNotListed) || session.CodeOf(err) == remote.SystemError { // its answer for an empty group
		p.session.HeartbeatSoon(broker)
	}
	return newMemberList(ids), err
}

// noticeRepeatedID reports that a broker still lists an old connection of ours.
func (p pass) noticeRepeatedID() {
	repeated := false
	for _, list := range p.lists {
		ids := list.members.listed
		first := slices.Index(ids, p.id)
		repeated = repeated || first >= 0 && slices.Contains(ids[first+1:], p.id)
	}
	if repeated && !p.listedTwice {
		p.session.Report(rocketmq.Event{Kind: rocketmq.EventDuplicateClientID, Err: fmt.Errorf("the id %q is in the group twice", p.id)})
	}
	p.listedTwice = repeated
}

// awaitsBroker reports whether q's broker has left the route only lately, and notes since when in lostSince.
func (b *balancer) awaitsBroker(q rocketmq.Queue, r *route.Route, lostSince map[string]time.Time) bool {
	if _, present := r.Broker(q.Broker); present || r.IsStatic() || b.config.SelfAssigned || !b.consumer.WorthKeeping(q) {
		return false
	}
	since, known := b.lostSince[q.Broker]
	if !known {
		since = time.Now()
	}
	lostSince[q.Broker] = since
	return time.Since(since) < lostBrokerGrace
}

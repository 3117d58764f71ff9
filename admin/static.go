package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/route"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
)

// staticTopic translates between a broker's own queues, of which it keeps its
// statistics, and the logical queues that the clients of a static topic see.
type staticTopic struct {
	session *session.Session
	route   *route.Route
}

// findStatic returns those of the topics that are static. One whose route cannot be read counts as ordinary.
func findStatic(ctx context.Context, s *session.Session, topics []string) map[string]staticTopic {
	var r round
	static := map[string]staticTopic{}
	_ = forAll(ctx, topics, func(ctx context.Context, topic string) error {
		found, err := s.LookUp(ctx, topic)
		if err == nil && found.IsStatic() {
			r.collect(func() { static[topic] = staticTopic{s, found} })
		}
		if errors.Is(err, rocketmq.ErrTopicNotFound) {
			return nil
		}
		return err // so that a silent name server costs one timeout
	})
	return static
}

// queuesLedBy returns the readable queues that the named broker serves.
func queuesLedBy(r *route.Route, broker string) []rocketmq.Queue {
	return slices.DeleteFunc(slices.Clone(r.Subscribe), func(q rocketmq.Queue) bool { return r.Leader(q) != broker })
}

// noteUnledQueues records the logical queues whose broker is not in the route. An ordinary topic's route just lacks such queues.
func noteUnledQueues(r *round, layout *route.Route) {
	unled := slices.DeleteFunc(slices.Clone(layout.Subscribe), func(q rocketmq.Queue) bool {
		_, registered := layout.Broker(layout.Leader(q))
		return registered
	})
	if len(unled) > 0 {
		r.leaveOut(node{broker: "name server"}, fmt.Sprintf("no registered broker leads %d of the %d queues of %q", len(unled), len(layout.Subscribe), layout.Topic))
	}
}

// extents takes those of a broker's own queues, and returns those of the logical queues that it leads.
func (t staticTopic) extents(ctx context.Context, broker string, physical []QueueExtent) ([]QueueExtent, error) {
	var logical []QueueExtent
	for _, q := range queuesLedBy(t.route, broker) {
		extent := QueueExtent{Queue: q}
		if i := slices.IndexFunc(physical, func(e QueueExtent) bool { return e.Queue == t.route.Physical(q) }); i >= 0 {
			extent.LastStored = physical[i].LastStored
		}
		logical = append(logical, extent)
	}
	err := forAll(ctx, pointers(logical), func(ctx context.Context, e *QueueExtent) (err error) {
		if e.MinOffset, err = t.session.MinOffset(ctx, names.ToolsGroup, e.Queue); err == nil {
			e.MaxOffset, err = t.session.MaxOffset(ctx, e.Queue)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return logical, nil
}

// progress returns a group's progress on the logical queues that a broker leads.
// Offsets have a gap where a queue has moved, which counts as lag until the group is past it.
func (t staticTopic) progress(ctx context.Context, group, broker string, physical []Progress) ([]Progress, error) {
	queues := queuesLedBy(t.route, broker)
	stored, err := t.session.StoredOffsets(ctx, group, queues)
	if err != nil {
		return nil, err
	}
	var logical []Progress
	for _, q := range queues {
		p := Progress{Queue: q, ConsumerOffset: stored[q]}
		if p.BrokerOffset, err = t.session.MaxOffset(ctx, q); err != nil {
			return nil, err
		}
		p.Lag = max(p.BrokerOffset-p.ConsumerOffset, 0)
		if i := slices.IndexFunc(physical, func(own Progress) bool { return own.Queue == t.route.Physical(q) }); i >= 0 {
			p.LastConsumed = physical[i].LastConsumed
		}
		logical = append(logical, p)
	}
	return logical, nil
}

// useLogicalQueues replaces the groups' progress on the brokers' own queues of static topics.
func useLogicalQueues(ctx context.Context, s *session.Session, r *round, masters nodes, groups map[string]*Group) {
	var topics []string
	for _, g := range groups {
		topics = append(topics, g.Topics...)
	}
	static := findStatic(ctx, s, sortedSet(topics))
	for _, t := range static {
		noteUnledQueues(r, t.route)
	}
	for _, g := range groups {
		for _, topic := range g.Topics {
			t, isStatic := static[topic]
			if !isStatic || g.Broadcasting {
				continue
			}
			physical := g.Queues
			g.Queues = slices.DeleteFunc(slices.Clone(physical), func(p Progress) bool { return p.Queue.Topic == topic })
			r.each(masters, func(n node) error {
				logical, err := t.progress(ctx, g.Name, n.broker, physical)
				r.collect(func() { g.Queues = append(g.Queues, logical...) })
				return err
			})
		}
	}
}

// reset stores a stopped group's offsets. A broker's own reset knows nothing of logical queues.
func (t staticTopic) reset(ctx context.Context, group string, moves []Move) error {
	return forAll(ctx, moves, func(ctx context.Context, m Move) error {
		if err := t.session.Commit(ctx, group, m.Queue, m.To); err != nil {
			return err
		}
		stored, err := t.session.QueryOffset(ctx, group, m.Queue)
		if err == nil && stored != m.To {
			err = fmt.Errorf("%s is at offset %d, not %d: a broker cannot take a group back to before the queue moved", m.Queue, stored, m.To)
		}
		return err
	})
}

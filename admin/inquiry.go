package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/revive"
	"github.com/rocketmqgo/rocketmq-go/internal/route"
)

// inquiry gathers the evidence for one call of Track or Timelines. Its messages
// share what is known of brokers and groups, and a silent node costs them one timeout.
type inquiry struct {
	*messageAdmin
	round
	nodes nodes

	audiences map[string]*audience // by topic
	indexes   map[node]*brokerIndex
	levels    map[string][]time.Duration // the delay levels, by broker
}

// audience is the consumer groups of one topic.
type audience struct {
	route  *route.Route // nil if the topic is gone, or all its brokers are
	groups map[string]*Group
	leases map[string]leases // by broker, for those on which a group has used POP
	pops   map[string]bool   // by group
}

// leases is what could be read of one broker's POP leases.
type leases struct {
	ledger    revive.Ledger
	entries   []revive.Entry
	uncounted string
}

func (a *messageAdmin) newInquiry(ctx context.Context) (*inquiry, error) {
	all, err := a.clusterNodes(ctx)
	return &inquiry{
		messageAdmin: a, nodes: all,
		audiences: map[string]*audience{}, indexes: map[node]*brokerIndex{}, levels: map[string][]time.Duration{},
	}, err
}

// newSearch returns a search of the nodes that have not failed. The topics are wire names.
func (q *inquiry) newSearch(topics []string) *search {
	answering := q.nodes.readers().where(func(n node) bool { return q.results[n] == nil })
	return &search{admin: q.messageAdmin, nodes: answering, topics: topics, found: map[string]*Message{}}
}

// inIndex looks a key up in a few topics, which need not exist. It asks each node about its index only once.
func (q *inquiry) inIndex(ctx context.Context, topics []string, index, key string, matches func(*Message) bool) *search {
	q.each(q.nodes.readers().where(func(n node) bool { return q.indexes[n] == nil }), func(n node) error {
		index, err := q.readIndex(ctx, n)
		q.collect(func() { q.indexes[n] = &index })
		return err
	})
	s := q.newSearch(sortedSet(topics))
	s.plans = map[node]*searchPlan{}
	for _, n := range s.nodes {
		s.plans[n] = &searchPlan{index: *q.indexes[n], topics: s.topics}
	}
	s.inIndex(ctx, index, key, matches)
	return s
}

// take returns what a search has found, oldest first, and counts its failures and gaps as the inquiry's.
func (q *inquiry) take(s *search) []*Message {
	for _, n := range s.order {
		_ = q.note(n, s.results[n])
	}
	q.gaps = slices.CompactFunc(slices.SortedFunc(slices.Values(append(q.gaps, s.gaps...)), compareResults), func(x, y Result) bool { return compareResults(x, y) == 0 })
	return s.sorted()
}

// askOptional runs task on a broker for a detail that the answer can do without, so a refusal is no failure.
func (q *inquiry) askOptional(broker string, task func(node) error) {
	q.each(q.nodes.readers().where(func(n node) bool { return n.broker == broker }), func(n node) error {
		return unlessRefused(task(n))
	})
}

// silence names the nodes that have failed, if any.
func (q *inquiry) silence() string {
	var failed []string
	for _, n := range q.order {
		if q.results[n] != nil {
			failed = append(failed, n.String())
		}
	}
	return strings.Join(failed, ", ")
}

// audience asks who reads a topic, and how far they have got. That must come before the search
// for copies: a message that a group is done with by now has all its retry copies by then.
func (q *inquiry) audience(ctx context.Context, topic string) (*audience, error) {
	if known := q.audiences[topic]; known != nil {
		return known, nil
	}
	all, topicRoute, err := q.topicNodes(ctx, topic)
	if err != nil && !errors.Is(err, rocketmq.ErrTopicNotFound) {
		return nil, err
	}
	a := &audience{route: topicRoute, groups: map[string]*Group{}, leases: map[string]leases{}, pops: map[string]bool{}}
	q.each(all.masters(), func(n node) error { return q.addReaders(ctx, a, n, topic) })
	q.askMembers(ctx, a.groups)
	q.audiences[topic] = a
	return a, nil
}

func (q *inquiry) addReaders(ctx context.Context, a *audience, n node, topic string) error {
	groups, err := q.groupsOf(ctx, n, topic)
	if err != nil {
		return err
	}
	popped := false
	err = forAll(ctx, slices.DeleteFunc(groups, func(name string) bool { return !isApplicationGroup(name) }), func(ctx context.Context, name string) error {
		live, err := q.session.LiveGroup(ctx, name, n.broker)
		if err != nil {
			return err
		}
		signs, err := q.pops.findPopSigns(ctx, n, name, topic)
		q.collect(func() {
			if a.groups[name] == nil {
				a.groups[name] = &Group{Name: name}
			}
			a.groups[name].addLive(n, live)
			a.pops[name], popped = a.pops[name] || signs.any(), popped || signs.any()
		})
		return err
	})
	if err != nil || !popped {
		return err
	}
	var ledger revive.Ledger
	reader, err := q.pops.beginLeases(ctx, n)
	if err == nil {
		ledger, err = reader.read(ctx)
	}
	q.collect(func() { a.leases[n.broker] = leases{ledger, reader.entries, reader.uncounted} })
	return err
}

// storedOffset returns the group's committed offset on a queue, or -1 if it has none.
func (q *inquiry) storedOffset(ctx context.Context, a *audience, group string, queue rocketmq.Queue) (int64, error) {
	static := a.route != nil && a.route.IsStatic() && a.route.Topic == queue.Topic
	broker := queue.Broker
	if static {
		broker = a.route.Leader(queue)
	}
	master := q.nodes.masters().where(func(n node) bool { return n.broker == broker })
	if len(master) == 0 {
		return -1, fmt.Errorf("%w: %q is not registered", rocketmq.ErrBrokerUnavailable, broker)
	}
	// A search finds the messages of a static topic under a broker's own queues.
	physical := static && !route.IsLogical(queue)
	if physical && !slices.ContainsFunc(a.route.Subscribe, func(logical rocketmq.Queue) bool { return a.route.Physical(logical) == queue }) {
		return -1, errQueueMoved
	}
	stored := map[rocketmq.Queue]int64{}
	q.each(master, func(n node) (err error) {
		if !physical {
			stored, err = q.session.StoredOffsets(ctx, group, []rocketmq.Queue{queue})
			return err
		}
		queues, err := q.progress(ctx, n, group, queue.Topic)
		for _, p := range queues {
			stored[p.Queue] = p.ConsumerOffset
		}
		return err
	})
	if offset, found := stored[queue]; found {
		return offset, nil
	}
	return -1, q.note(master[0], nil)
}

var errQueueMoved = fmt.Errorf("the queue has moved since the message was stored; track the copy that Browse gives: %w", errors.ErrUnsupported)

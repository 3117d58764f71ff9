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

// tracker gathers the evidence for one call of Track or Timelines. Its messages
// share what is known of brokers and groups, and a silent node costs them one timeout.
type tracker struct {
	*messageAdmin
	round
	nodes nodes

	consumers map[string]*topicGroups // by topic
	indexes   map[node]*brokerIndex
	levels    map[string][]time.Duration // the delay levels, by broker
}

// topicGroups is the consumer groups of one topic.
type topicGroups struct {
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

func (a *messageAdmin) newTracker(ctx context.Context) (*tracker, error) {
	all, err := a.clusterNodes(ctx)
	return &tracker{
		messageAdmin: a, nodes: all,
		consumers: map[string]*topicGroups{}, indexes: map[node]*brokerIndex{}, levels: map[string][]time.Duration{},
	}, err
}

// newSearch returns a search of the nodes that have not failed. The topics are wire names.
func (tr *tracker) newSearch(topics []string) *search {
	answering := tr.nodes.readers().where(func(n node) bool { return tr.results[n] == nil })
	return &search{admin: tr.messageAdmin, nodes: answering, topics: topics, found: map[string]*Message{}}
}

// inIndex looks a key up in a few topics, which need not exist. It asks each node about its index only once.
func (tr *tracker) inIndex(ctx context.Context, topics []string, index, key string, matches func(*Message) bool) *search {
	tr.each(tr.nodes.readers().where(func(n node) bool { return tr.indexes[n] == nil }), func(n node) error {
		index, err := tr.readIndex(ctx, n)
		tr.collect(func() { tr.indexes[n] = &index })
		return err
	})
	s := tr.newSearch(sortedSet(topics))
	s.plans = map[node]*searchPlan{}
	for _, n := range s.nodes {
		s.plans[n] = &searchPlan{index: *tr.indexes[n], topics: s.topics}
	}
	s.inIndex(ctx, index, key, matches)
	return s
}

// take returns what a search has found, oldest first, and counts its failures and gaps as the tracker's.
func (tr *tracker) take(s *search) []*Message {
	for _, n := range s.order {
		_ = tr.note(n, s.results[n])
	}
	tr.gaps = slices.CompactFunc(slices.SortedFunc(slices.Values(append(tr.gaps, s.gaps...)), compareResults), func(x, y Result) bool { return compareResults(x, y) == 0 })
	return s.sorted()
}

// askOptional runs task on a broker for a detail that the answer can do without, so a refusal is no failure.
func (tr *tracker) askOptional(broker string, task func(node) error) {
	tr.each(tr.nodes.readers().where(func(n node) bool { return n.broker == broker }), func(n node) error {
		return unlessRefused(task(n))
	})
}

// failedNodes names the nodes that have failed, if any.
func (tr *tracker) failedNodes() string {
	var failed []string
	for _, n := range tr.order {
		if tr.results[n] != nil {
			failed = append(failed, n.String())
		}
	}
	return strings.Join(failed, ", ")
}

// groupsOfTopic asks who reads a topic, and how far they have got. That must come before the search
// for copies: a message that a group is done with by now has all its retry copies by then.
func (tr *tracker) groupsOfTopic(ctx context.Context, topic string) (*topicGroups, error) {
	if known := tr.consumers[topic]; known != nil {
		return known, nil
	}
	all, topicRoute, err := tr.topicNodes(ctx, topic)
	if err != nil && !errors.Is(err, rocketmq.ErrTopicNotFound) {
		return nil, err
	}
	a := &topicGroups{route: topicRoute, groups: map[string]*Group{}, leases: map[string]leases{}, pops: map[string]bool{}}
	tr.each(all.masters(), func(n node) error { return tr.addReaders(ctx, a, n, topic) })
	tr.askMembers(ctx, a.groups)
	tr.consumers[topic] = a
	return a, nil
}

func (tr *tracker) addReaders(ctx context.Context, a *topicGroups, n node, topic string) error {
	groups, err := tr.groupsOf(ctx, n, topic)
	if err != nil {
		return err
	}
	popped := false
	err = forAll(ctx, slices.DeleteFunc(groups, func(name string) bool { return !isApplicationGroup(name) }), func(ctx context.Context, name string) error {
		live, err := tr.session.LiveGroup(ctx, name, n.broker)
		if err != nil {
			return err
		}
		signs, err := tr.pops.findPopSigns(ctx, n, name, topic)
		tr.collect(func() {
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
	reader, err := tr.pops.beginLeases(ctx, n)
	if err == nil {
		ledger, err = reader.read(ctx)
	}
	tr.collect(func() { a.leases[n.broker] = leases{ledger, reader.entries, reader.uncounted} })
	return err
}

// storedOffset returns the group's committed offset on a queue, or -1 if it has none.
func (tr *tracker) storedOffset(ctx context.Context, a *topicGroups, group string, queue rocketmq.Queue) (int64, error) {
	static := a.route != nil && a.route.IsStatic() && a.route.Topic == queue.Topic
	broker := queue.Broker
	if static {
		broker = a.route.Leader(queue)
	}
	master := tr.nodes.masters().where(func(n node) bool { return n.broker == broker })
	if len(master) == 0 {
		return -1, fmt.Errorf("%w: %q is not registered", rocketmq.ErrBrokerUnavailable, broker)
	}
	// A search finds the messages of a static topic under a broker's own queues.
	physical := static && !route.IsLogical(queue)
	if physical && !slices.ContainsFunc(a.route.Subscribe, func(logical rocketmq.Queue) bool { return a.route.Physical(logical) == queue }) {
		return -1, errQueueMoved
	}
	stored := map[rocketmq.Queue]int64{}
	tr.each(master, func(n node) (err error) {
		if !physical {
			stored, err = tr.session.StoredOffsets(ctx, group, []rocketmq.Queue{queue})
			return err
		}
		queues, err := tr.progress(ctx, n, group, queue.Topic)
		for _, p := range queues {
			stored[p.Queue] = p.ConsumerOffset
		}
		return err
	})
	if offset, found := stored[queue]; found {
		return offset, nil
	}
	return -1, tr.note(master[0], nil)
}

var errQueueMoved = fmt.Errorf("the queue has moved since the message was stored; track the copy that Browse gives: %w", errors.ErrUnsupported)

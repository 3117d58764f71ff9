package admin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/route"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Topic is a topic's layout and traffic.
type Topic struct {
	Name       string        `json:"name"`
	Type       string        `json:"type"` // see [TopicSpec.Type]; empty if it has none, and a list if its brokers differ
	Route      []Placement   `json:"route"`
	Queues     []QueueExtent `json:"queues"`
	Groups     []string      `json:"groups"`   // that subscribe to it or have offsets on it
	Messages   int64         `json:"messages"` // that the brokers still hold
	LastStored time.Time     `json:"lastStored,omitzero"`
	ProduceTPS float64       `json:"produceTPS"`
	ConsumeTPS float64       `json:"consumeTPS"` // by all its groups, from slaves too
}

// Placement is a topic's share of one broker.
type Placement struct {
	Broker      string `json:"broker"`
	Master      string `json:"master"` // its address; empty if it is not registered
	ReadQueues  int    `json:"readQueues"`
	WriteQueues int    `json:"writeQueues"`
	Readable    bool   `json:"readable"`
	Writable    bool   `json:"writable"`
}

// topicAdmin lists, describes, creates and deletes topics.
type topicAdmin struct {
	*brokerClient
}

// TopicNames returns every topic that has a route, sorted. RocketMQ's own and
// the groups' retry and dead-letter topics are among them.
func (a *topicAdmin) TopicNames(ctx context.Context) ([]string, error) {
	defer a.running()()
	request := remote.Command{Code: remote.GetTopicList}
	if a.cluster != "" {
		request = remote.Command{Code: remote.GetClusterTopics, Fields: remote.Fields{}.With("cluster", a.cluster)}
	}
	topics, err := a.session.Topics(ctx, request)
	return a.ours(topics), err
}

// ApplicationTopicNames returns the names of the topics that [Admin.Topics] describes, sorted. It asks only the name servers.
func (a *topicAdmin) ApplicationTopicNames(ctx context.Context) ([]string, error) {
	defer a.running()()
	all, err := a.clusterNodes(ctx)
	if err != nil {
		return nil, err
	}
	topics, err := a.TopicNames(ctx)
	return slices.DeleteFunc(topics, func(name string) bool { return !all.isApplicationTopic(a.namespace.Wrap(name)) }), err
}

// Topics describes the applications' topics, by name. It leaves out RocketMQ's
// own and the groups' retry and dead-letter topics, which [Admin.Topic] describes too.
func (a *topicAdmin) Topics(ctx context.Context) ([]Topic, error) {
	defer a.running()()
	all, err := a.clusterNodes(ctx)
	if err != nil {
		return nil, err
	}
	var r round
	topics := a.findTopics(ctx, &r, all, all.isApplicationTopic)
	sorted := sortedKeys(topics)
	a.describeTopics(ctx, &r, all, topics, findStatic(ctx, a.session, sorted))
	return inOrder(sorted, topics), r.err()
}

// DeadLetterTopics describes the dead-letter topics that hold messages, by name, without their Groups and rates.
func (a *topicAdmin) DeadLetterTopics(ctx context.Context) ([]Topic, error) {
	defer a.running()()
	all, err := a.clusterNodes(ctx)
	if err != nil {
		return nil, err
	}
	var r round
	topics := a.findTopics(ctx, &r, all, names.IsDeadLetter)
	a.addQueues(ctx, &r, all.masters(), topics, nil)
	return slices.DeleteFunc(inOrder(sortedKeys(topics), topics), func(t Topic) bool { return t.Messages == 0 }), r.err()
}

// findTopics reads the masters' tables, and returns the wanted topics with their Route and Type.
func (a *topicAdmin) findTopics(ctx context.Context, r *round, all nodes, wanted func(wireName string) bool) map[string]*Topic {
	topics := map[string]*Topic{}
	r.each(all.masters(), func(n node) error {
		configs, err := a.topicConfigs(ctx, n)
		r.collect(func() {
			for wireName, config := range configs {
				if !a.namespace.Contains(wireName) || !wanted(wireName) {
					continue
				}
				name := a.namespace.Strip(wireName)
				if topics[name] == nil {
					topics[name] = &Topic{Name: name}
				}
				topics[name].place(n, config.ReadQueues, config.WriteQueues, config.Perm)
				topics[name].addType(config)
			}
		})
		return err
	})
	return topics
}

// Topic describes one topic, with its route as clients get it.
func (a *topicAdmin) Topic(ctx context.Context, name string) (Topic, error) {
	defer a.running()()
	_, layout, err := a.topicNodes(ctx, name)
	if err != nil {
		return Topic{}, err
	}
	topics, err := a.describeRoutes(ctx, map[string]*route.Route{name: layout})
	return *topics[name], err
}

// DescribeTopics is [Admin.Topic] for several, in the order given. It leaves out a name that no topic has.
func (a *topicAdmin) DescribeTopics(ctx context.Context, topics ...string) ([]Topic, error) {
	defer a.running()()
	var lookUps round
	layouts := map[string]*route.Route{}
	err := forAll(ctx, sortedSet(topics), func(ctx context.Context, name string) error {
		_, layout, err := a.topicNodes(ctx, name)
		if err == nil {
			lookUps.collect(func() { layouts[name] = layout })
		} else if errors.Is(err, rocketmq.ErrTopicNotFound) {
			return nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	described, err := a.describeRoutes(ctx, layouts)
	return inOrder(topics, described), err
}

func (a *topicAdmin) describeRoutes(ctx context.Context, layouts map[string]*route.Route) (map[string]*Topic, error) {
	topics, static := map[string]*Topic{}, map[string]staticTopic{}
	brokers := map[string]remote.BrokerData{}
	for name, layout := range layouts {
		topics[name] = &Topic{Name: name}
		for _, n := range a.nodesOf(layout.Brokers).masters() {
			brokers[n.broker], _ = layout.Broker(n.broker)
			for _, share := range layout.Shares {
				if share.Broker == n.broker {
					topics[name].place(n, share.ReadQueues, share.WriteQueues, share.Perm)
				}
			}
		}
		if layout.IsStatic() {
			static[name] = staticTopic{a.session, layout}
		}
	}
	var r round
	all := a.nodesOf(slices.Collect(maps.Values(brokers)))
	a.readTypes(ctx, &r, all.masters(), topics)
	a.describeTopics(ctx, &r, all, topics, static)
	return topics, r.err()
}

func (t *Topic) place(master node, readQueues, writeQueues, perm int) {
	t.Route = append(t.Route, Placement{
		Broker: master.broker, Master: master.addr, ReadQueues: readQueues, WriteQueues: writeQueues,
		Readable: perm&remote.PermRead != 0, Writable: perm&remote.PermWrite != 0,
	})
	slices.SortFunc(t.Route, func(x, y Placement) int { return strings.Compare(x.Broker, y.Broker) })
}

// shareOf returns the zero Placement for a broker that does not have t.
func (t *Topic) shareOf(broker string) Placement {
	if i := slices.IndexFunc(t.Route, func(p Placement) bool { return p.Broker == broker }); i >= 0 {
		return t.Route[i]
	}
	return Placement{}
}

// heldBy returns those of the topics that a node's broker has.
func heldBy(n node, topics map[string]*Topic) []*Topic {
	return slices.DeleteFunc(slices.Collect(maps.Values(topics)), func(t *Topic) bool { return t.shareOf(n.broker).Broker == "" })
}

// describeTopics completes topics that have their Route.
func (a *topicAdmin) describeTopics(ctx context.Context, r *round, all nodes, topics map[string]*Topic, static map[string]staticTopic) {
	a.addQueues(ctx, r, all.masters(), topics, static)
	r.each(all.masters(), func(n node) error {
		return forAll(ctx, heldBy(n, topics), func(ctx context.Context, t *Topic) error {
			groups, err := a.groupsOf(ctx, n, t.Name)
			r.collect(func() { t.Groups = sortedSet(append(t.Groups, groups...)) })
			return err
		})
	})

	var counters []counter
	for _, t := range topics {
		counters = append(counters, a.topicPuts(t.Name))
		for _, group := range t.Groups {
			counters = append(counters, a.groupGets(t.Name, group))
		}
	}
	rates := a.rates(ctx, r, all, counters)
	for name, t := range topics {
		t.ProduceTPS = rates[a.topicPuts(name)]
		for _, group := range t.Groups {
			t.ConsumeTPS += rates[a.groupGets(name, group)]
		}
	}
}

// addQueues sets the Queues, Messages and LastStored of topics that have their Route.
func (a *topicAdmin) addQueues(ctx context.Context, r *round, masters nodes, topics map[string]*Topic, static map[string]staticTopic) {
	for _, t := range static {
		noteUnledQueues(r, t.route)
	}
	r.each(masters, func(n node) error {
		return forAll(ctx, heldBy(n, topics), func(ctx context.Context, t *Topic) error {
			share := t.shareOf(n.broker)
			queues, err := a.brokerExtents(ctx, n, t.Name, share.ReadQueues)
			if isCode(err, remote.TopicNotExist) { // deleted meanwhile
				return nil
			} else if err != nil {
				return err
			}
			var held int64
			for _, q := range queues {
				held += q.MaxOffset - q.MinOffset
			}
			if topic, isStatic := static[t.Name]; isStatic {
				queues, err = topic.extents(ctx, n.broker, queues)
			} else if share.ReadQueues > share.WriteQueues {
				err = a.addLastStored(ctx, n, queues)
			}
			r.collect(func() { t.Messages, t.Queues = t.Messages+held, append(t.Queues, queues...) })
			return err
		})
	})
	for _, t := range topics {
		slices.SortFunc(t.Queues, func(x, y QueueExtent) int { return x.Queue.Compare(y.Queue) })
		for _, q := range t.Queues {
			if q.LastStored.After(t.LastStored) {
				t.LastStored = q.LastStored
			}
		}
	}
}

// ownTopic reports whether brokers or proxies keep a topic for themselves. Some are named after a broker or its cluster.
func (all nodes) ownTopic(wireName string) bool {
	return names.IsSystem(wireName) || wireName == names.ProxyTopic || slices.ContainsFunc(all, func(n node) bool {
		return wireName == n.broker || wireName == n.cluster || wireName == n.cluster+names.ReplySuffix
	})
}

func (all nodes) isApplicationTopic(wireName string) bool {
	return !all.ownTopic(wireName) && !names.IsRetry(wireName) && !names.IsDeadLetter(wireName)
}

package admin

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/names"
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

// Topics describes the applications' topics, by name. It leaves out RocketMQ's
// own and the groups' retry and dead-letter topics, which [Admin.Topic] describes too.
func (a *topicAdmin) Topics(ctx context.Context) ([]Topic, error) {
	defer a.running()()
	all, err := a.clusterNodes(ctx)
	if err != nil {
		return nil, err
	}
	var r round
	topics := map[string]*Topic{}
	r.each(all.masters(), func(n node) error {
		configs, err := a.topicConfigs(ctx, n)
		r.collect(func() {
			for _, name := range a.ours(sortedKeys(configs)) {
				config := configs[a.namespace.Wrap(name)]
				if all.ownTopic(config.Name) || names.IsRetry(name) || names.IsDeadLetter(name) {
					continue
				}
				if topics[name] == nil {
					topics[name] = &Topic{Name: name}
				}
				topics[name].place(n, config.ReadQueues, config.WriteQueues, config.Perm)
				topics[name].addType(config)
			}
		})
		return err
	})
	return a.describeTopics(ctx, &r, all, topics), r.err()
}

// Topic describes one topic, with its route as clients get it.
func (a *topicAdmin) Topic(ctx context.Context, name string) (Topic, error) {
	defer a.running()()
	all, route, err := a.topicNodes(ctx, name)
	if err != nil {
		return Topic{}, err
	}
	topic := &Topic{Name: name}
	for _, n := range all.masters() {
		for _, share := range route.Shares {
			if share.Broker == n.broker {
				topic.place(n, share.ReadQueues, share.WriteQueues, share.Perm)
			}
		}
	}
	var r round
	a.readType(ctx, &r, all.masters(), topic)
	return a.describeTopics(ctx, &r, all, map[string]*Topic{name: topic})[0], r.err()
}

func (t *Topic) place(master node, readQueues, writeQueues, perm int) {
	t.Route = append(t.Route, Placement{
		Broker: master.broker, Master: master.addr, ReadQueues: readQueues, WriteQueues: writeQueues,
		Readable: perm&remote.PermRead != 0, Writable: perm&remote.PermWrite != 0,
	})
}

// shareOf returns the zero Placement for a broker that does not have t.
func (t *Topic) shareOf(broker string) Placement {
	if i := slices.IndexFunc(t.Route, func(p Placement) bool { return p.Broker == broker }); i >= 0 {
		return t.Route[i]
	}
	return Placement{}
}

// describeTopics completes topics that have their Route.
func (a *topicAdmin) describeTopics(ctx context.Context, r *round, all nodes, topics map[string]*Topic) []Topic {
	sorted := sortedKeys(topics)
	static := findStatic(ctx, a.session, sorted)
	for _, t := range static {
		noteUnledQueues(r, t.route)
	}
	r.each(all.masters(), func(n node) error {
		return forAll(ctx, sorted, func(ctx context.Context, name string) error {
			t := topics[name]
			share := t.shareOf(n.broker)
			if share.Broker == "" {
				return nil
			}
			queues, err := a.brokerExtents(ctx, n, name, share.ReadQueues)
			if isCode(err, remote.TopicNotExist) { // deleted meanwhile
				return nil
			} else if err != nil {
				return err
			}
			var held int64
			for _, q := range queues {
				held += q.MaxOffset - q.MinOffset
			}
			if topic, isStatic := static[name]; isStatic {
				queues, err = topic.extents(ctx, n.broker, queues)
			} else if share.ReadQueues > share.WriteQueues {
				err = a.addLastStored(ctx, n, queues)
			}
			if err != nil {
				return err
			}
			groups, err := a.groupsOf(ctx, n, name)
			r.collect(func() {
				t.Messages, t.Queues, t.Groups = t.Messages+held, append(t.Queues, queues...), sortedSet(append(t.Groups, groups...))
			})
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

	described := make([]Topic, len(sorted))
	for i, name := range sorted {
		t := topics[name]
		slices.SortFunc(t.Route, func(x, y Placement) int { return strings.Compare(x.Broker, y.Broker) })
		slices.SortFunc(t.Queues, func(x, y QueueExtent) int { return x.Queue.Compare(y.Queue) })
		for _, q := range t.Queues {
			if q.LastStored.After(t.LastStored) {
				t.LastStored = q.LastStored
			}
		}
		t.ProduceTPS = rates[a.topicPuts(name)]
		for _, group := range t.Groups {
			t.ConsumeTPS += rates[a.groupGets(name, group)]
		}
		described[i] = *t
	}
	return described
}

// ownTopic reports whether brokers keep a topic for themselves. Some are named after a broker or its cluster.
func (all nodes) ownTopic(wireName string) bool {
	return names.IsSystem(wireName) || slices.ContainsFunc(all, func(n node) bool {
		return wireName == n.broker || wireName == n.cluster || wireName == n.cluster+names.ReplySuffix
	})
}

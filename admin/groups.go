package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Group is a consumer group's members and progress.
type Group struct {
	Name    string   `json:"name"`
	Brokers []string `json:"brokers"` // that have the group
	Topics  []string `json:"topics"`  // that it subscribes to or has offsets on, its retry topics aside
	Members []Member `json:"members"`

	// Settings has an entry for each of Brokers.
	Settings []GroupSettings `json:"settings"`

	// Broadcasting members keep their own offsets, so the brokers know no lag for them.
	Broadcasting bool `json:"broadcasting"`

	// Pop says that the group consumes by POP, did so when it last ran, or still has leases.
	Pop bool `json:"pop"`

	// Subscriptions is the brokers' table, which has one filter for each topic.
	Subscriptions []Subscription `json:"subscriptions"`

	// Inconsistent says that the members differ in their filters for a topic or, beside
	// other clients, in their topics. Then some messages are skipped or never read.
	Inconsistent bool `json:"inconsistent"`

	Queues     []Progress `json:"queues"` // its retry topics' too
	Lag        int64      `json:"lag"`
	ProduceTPS float64    `json:"produceTPS"` // into its Topics
	ConsumeTPS float64    `json:"consumeTPS"` // pulled or popped, from slaves too

	// Rates adds up those of the members that report any, and is nil if none does.
	Rates *Rates `json:"rates,omitempty"`

	// Leased counts the messages that a POP group has taken and not acked: those
	// at work, and those that wait out a delay before their retry. Lag includes them.
	Leased int64 `json:"leased"`

	// Uncounted says why leases may be missing, if so. Leased and Lag are then lower bounds.
	Uncounted string `json:"uncounted,omitempty"`
}

// Progress is how far a group has got in one queue.
type Progress struct {
	Queue          rocketmq.Queue `json:"queue"`
	BrokerOffset   int64          `json:"brokerOffset"`
	ConsumerOffset int64          `json:"consumerOffset"` // 0 if it has committed none
	Lag            int64          `json:"lag"`
	Leased         int64          `json:"leased"` // part of Lag; ConsumerOffset is past them

	// LastConsumed is when the last consumed message was stored. It is zero if
	// there is none, or if that message has expired.
	LastConsumed time.Time `json:"lastConsumed,omitzero"`

	// Owner is the client id of the member that reads the queue, if one says so.
	Owner string `json:"owner,omitempty"`
}

// groupAdmin lists, describes, creates and deletes consumer groups.
type groupAdmin struct {
	*brokerClient
	pops   *popReader
	topics *topicAdmin
}

// GroupNames returns the applications' consumer groups, sorted.
func (a *groupAdmin) GroupNames(ctx context.Context) ([]string, error) {
	defer a.running()()
	var r round
	_, groups, err := a.findGroups(ctx, &r, isApplicationGroup)
	if err != nil {
		return nil, err
	}
	return sortedKeys(groups), r.err()
}

// Groups describes the applications' consumer groups, by name.
func (a *groupAdmin) Groups(ctx context.Context) ([]Group, error) {
	defer a.running()()
	var r round
	all, groups, err := a.findGroups(ctx, &r, isApplicationGroup)
	if err != nil {
		return nil, err
	}
	return a.describeGroups(ctx, &r, all, groups), r.err()
}

// Group describes one consumer group.
func (a *groupAdmin) Group(ctx context.Context, name string) (Group, error) {
	defer a.running()()
	var r round
	all, group, err := a.findGroup(ctx, &r, name)
	if err != nil {
		return Group{}, err
	}
	return a.describeGroups(ctx, &r, all, map[string]*Group{group.Name: group})[0], r.err()
}

// DescribeGroups is [Admin.Group] for several, in the order given. It leaves out a name that no group has.
func (a *groupAdmin) DescribeGroups(ctx context.Context, groups ...string) ([]Group, error) {
	defer a.running()()
	wanted, order := map[string]bool{}, make([]string, len(groups))
	for i, name := range groups {
		order[i] = a.namespace.Strip(name)
		wanted[order[i]] = true
	}
	var r round
	all, found, err := a.findGroups(ctx, &r, func(name string) bool { return wanted[name] })
	if err != nil {
		return nil, err
	}
	a.describeGroups(ctx, &r, all, found)
	return inOrder(order, found), r.err()
}

// GroupLags returns the lag of each of the applications' groups, at one request for each master. It is
// for choosing which groups to describe. Unlike [Group.Lag] it leaves out POP leases, queues that cannot be
// written, and topics on which the group has committed nothing.
func (a *groupAdmin) GroupLags(ctx context.Context) (map[string]int64, error) {
	defer a.running()()
	all, err := a.clusterNodes(ctx)
	if err != nil {
		return nil, err
	}
	var r round
	lags := map[string]int64{}
	r.each(all.masters(), func(n node) error {
		var stats remote.AllConsumeStats
		request := remote.Command{Code: remote.GetAllConsumeStats, Fields: remote.Fields{}.With("isOrder", "false")}
		_, err := a.session.Call(ctx, n.addr, request, &stats)
		for wireName, lag := range stats.Lags() {
			if name := a.namespace.Strip(wireName); a.namespace.Contains(wireName) && isApplicationGroup(name) {
				r.collect(func() { lags[name] += lag })
			}
		}
		return err
	})
	return lags, r.err()
}

func isApplicationGroup(name string) bool {
	switch name {
	case names.ToolsGroup, "FILTERSRV_CONSUMER", "SELF_TEST_C_GROUP", "SCHEDULE_CONSUMER", "__MONITOR_CONSUMER", "CID_ONS-HTTP-PROXY", "CID_" + names.ProxyTopic:
		return false
	}
	return !strings.HasPrefix(name, "CID_RMQ_SYS_") && !strings.HasPrefix(name, "CID_ONSAPI_")
}

// findGroups returns the cluster's nodes, and the wanted groups with their Brokers.
func (a *groupAdmin) findGroups(ctx context.Context, r *round, wanted func(name string) bool) (nodes, map[string]*Group, error) {
	all, err := a.clusterNodes(ctx)
	if err != nil {
		return nil, nil, err
	}
	groups := map[string]*Group{}
	r.each(all.masters(), func(n node) error {
		configs, err := a.groupConfigs(ctx, n)
		r.collect(func() {
			for _, name := range a.ours(sortedKeys(configs)) {
				if !wanted(name) {
					continue
				}
				if groups[name] == nil {
					groups[name] = &Group{Name: name}
				}
				groups[name].Brokers = sortedSet(append(groups[name].Brokers, n.broker))
				groups[name].addSettings(n, configs[a.namespace.Wrap(name)])
			}
		})
		return err
	})
	return all, groups, nil
}

func (a *groupAdmin) findGroup(ctx context.Context, r *round, name string) (nodes, *Group, error) {
	if err := required("Group", name); err != nil {
		return nil, nil, err
	}
	name = a.namespace.Strip(name)
	all, groups, err := a.findGroups(ctx, r, func(other string) bool { return other == name })
	switch {
	case err != nil:
		return nil, nil, err
	case groups[name] != nil:
		return all, groups[name], nil
	default:
		return nil, nil, r.missing(fmt.Errorf("%w: %q", rocketmq.ErrGroupNotFound, name))
	}
}

// describeGroups completes groups that have their Brokers.
func (a *groupAdmin) describeGroups(ctx context.Context, r *round, all nodes, groups map[string]*Group) []Group {
	sorted := sortedKeys(groups)
	r.each(all.masters(), func(n node) error {
		return forAll(ctx, sorted, func(ctx context.Context, name string) error {
			g := groups[name]
			if !slices.Contains(g.Brokers, n.broker) {
				return nil
			}
			live, err := a.session.LiveGroup(ctx, name, n.broker)
			if err != nil {
				return err
			}
			queues, err := a.progress(ctx, n, name, "")
			r.collect(func() {
				g.addLive(n, live)
				g.Queues = append(g.Queues, queues...)
			})
			return err
		})
	})
	a.askMembers(ctx, groups)
	for _, g := range groups {
		g.listTopics()
	}
	a.addUncommitted(ctx, r, all.masters(), groups)
	a.pops.addLeases(ctx, r, all.masters(), groups)
	useLogicalQueues(ctx, a.session, r, all.masters(), groups)

	var counters []counter
	for _, g := range groups {
		g.summarize()
		for _, topic := range g.Topics {
			counters = append(counters, a.topicPuts(topic))
		}
		for _, topic := range g.topicsRead() {
			counters = append(counters, a.groupGets(topic, g.Name))
		}
	}
	rates := a.rates(ctx, r, all, counters)

	described := make([]Group, len(sorted))
	for i, name := range sorted {
		g := groups[name]
		for _, topic := range g.Topics {
			g.ProduceTPS += rates[a.topicPuts(topic)]
		}
		for _, topic := range g.topicsRead() {
			g.ConsumeTPS += rates[a.groupGets(topic, name)]
		}
		described[i] = *g
	}
	return described
}

// addUncommitted adds the queues that brokers leave out unless asked: those of
// a topic on which the group has committed nothing there, however far behind it is.
func (a *groupAdmin) addUncommitted(ctx context.Context, r *round, masters nodes, groups map[string]*Group) {
	type gap struct {
		group *Group
		topic string
	}
	gaps := map[node][]gap{}
	for _, g := range groups {
		for _, topic := range g.Topics {
			for _, n := range masters {
				listed := func(p Progress) bool { return p.Queue.Topic == topic && p.Queue.Broker == n.broker }
				if !g.Broadcasting && !slices.ContainsFunc(g.Queues, listed) {
					gaps[n] = append(gaps[n], gap{g, topic})
				}
			}
		}
	}
	r.each(masters, func(n node) error {
		return forAll(ctx, gaps[n], func(ctx context.Context, g gap) error {
			queues, err := a.progress(ctx, n, g.group.Name, g.topic)
			r.collect(func() { g.group.Queues = append(g.group.Queues, queues...) })
			return err
		})
	})
}

// topicsRead returns the group's Topics and its retry topics.
func (g *Group) topicsRead() []string {
	topics := append(slices.Clone(g.Topics), names.Retry(g.Name))
	for _, p := range g.Queues {
		topics = append(topics, p.Queue.Topic)
	}
	return sortedSet(topics)
}

func (g *Group) listTopics() {
	subscriptions := slices.Clone(g.Subscriptions)
	for _, m := range g.Members {
		subscriptions = append(subscriptions, m.Subscriptions...)
	}
	for _, s := range subscriptions {
		g.Topics = append(g.Topics, s.Topic)
	}
	for _, p := range g.Queues {
		g.Topics = append(g.Topics, p.Queue.Topic)
	}
	g.Topics = sortedSet(slices.DeleteFunc(g.Topics, names.IsRetry))
}

func (g *Group) summarize() {
	slices.SortFunc(g.Queues, func(x, y Progress) int { return x.Queue.Compare(y.Queue) })
	owners := map[rocketmq.Queue]string{}
	for _, m := range g.Members {
		for _, q := range m.Queues {
			owners[q] = m.ClientID
		}
	}
	for i, p := range g.Queues {
		g.Queues[i].Owner = owners[p.Queue]
		g.Lag, g.Leased = g.Lag+p.Lag, g.Leased+p.Leased
	}
	g.Inconsistent = disagree(g.Members)
}

package admin

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/answer"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/revive"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// popSigns is what shows that a group has used POP on a master. A broker has no mode that its consumers must follow.
type popSigns struct {
	retryTopics []string // its POP retry topics

	// Our own consumers store their mode. Of others there is only a counter, which starts anew with the broker.
	marked, markedAsPop    bool
	sinceStart, lastMinute bool
}

// popReader finds out what a POP group has leased or waits to retry, which its offsets do not show.
type popReader struct {
	*brokerClient
}

func (s popSigns) any() bool { return len(s.retryTopics) > 0 || s.marked || s.sinceStart }

// pops is for a group whose members, if it has any, do not say that they use POP. Java's never do.
func (s popSigns) pops(hasMembers bool) bool {
	switch {
	case s.marked && !s.markedAsPop:
		return false
	case hasMembers:
		return s.lastMinute
	default:
		return s.any()
	}
}

// findPopSigns looks for POPs of the given topics, and for the retry topics of any.
func (a *popReader) findPopSigns(ctx context.Context, n node, group string, topics ...string) (signs popSigns, err error) {
	if version, err := a.session.Version(ctx, n.addr); err != nil || version < remote.Version500 || a.session.ViaProxy() {
		return signs, err
	}
	var withOffsets remote.TopicList
	request := remote.Command{Code: remote.GetGroupTopics, Fields: remote.Fields{}.With("group", a.namespace.Wrap(group))}
	if _, err := a.session.Call(ctx, n.addr, request, &withOffsets); err != nil {
		return signs, err
	}
	for _, topic := range withOffsets.Topics {
		if _, isRetry := names.PoppedTopic(topic, a.namespace.Wrap(group)); isRetry {
			signs.retryTopics = append(signs.retryTopics, a.namespace.Strip(topic))
		}
	}
	for _, topic := range topics {
		ever, now, err := offsets.OnBrokers{Session: a.session, Group: group}.ReadMode(ctx, topic, n.broker)
		if signs.marked, signs.markedAsPop = signs.marked || ever, signs.markedAsPop || now; err != nil {
			return signs, err
		}
		var stats remote.BrokerStats
		checkpoints := counter{Name: "GROUP_CK_NUMS", Key: a.groupGets(topic, group).Key}
		if err := a.ask(ctx, n, remote.ViewBrokerStats, checkpoints, &stats); err == nil {
			signs.sinceStart, signs.lastMinute = true, signs.lastMinute || stats.Minute.Sum > 0
		} else if !errors.Is(err, answer.NoStatistics) {
			return signs, err
		}
	}
	return signs, nil
}

// addLeases finds the groups that use POP, and adds their leases and their retries to their Queues.
func (a *popReader) addLeases(ctx context.Context, r *round, masters nodes, groups map[string]*Group) {
	uncounted := map[*Group][]string{}
	r.each(masters, func(n node) error {
		var poppers []*Group
		err := forAll(ctx, sortedKeys(groups), func(ctx context.Context, name string) error {
			g := groups[name]
			if g.Broadcasting || !slices.Contains(g.Brokers, n.broker) {
				return nil
			}
			signs, err := a.findPopSigns(ctx, n, name, g.Topics...)
			r.collect(func() {
				if g.Pop = g.Pop || signs.pops(len(g.Members) > 0); g.Pop || signs.any() {
					poppers = append(poppers, g)
				}
			})
			return err
		})
		if err != nil || len(poppers) == 0 {
			return err
		}
		queues, why, err := a.popProgress(ctx, n, poppers)
		r.collect(func() {
			for _, g := range poppers {
				if g.replaceQueues(queues[g]); why != "" {
					uncounted[g] = append(uncounted[g], why)
				}
			}
		})
		return err
	})
	for g, reasons := range uncounted {
		if g.Pop {
			g.Uncounted = strings.Join(sortedSet(reasons), "; ")
		}
	}
}

// popProgress returns the groups' progress on a master with their leases, and why some of those may be missing.
func (a *popReader) popProgress(ctx context.Context, n node, groups []*Group) (_ map[*Group][]Progress, uncounted string, err error) {
	leases, err := a.beginLeases(ctx, n)
	if err != nil {
		return nil, leases.uncounted, err
	}
	var r round
	queues := map[*Group][]Progress{}
	err = forAll(ctx, groups, func(ctx context.Context, g *Group) error {
		// Unless they are named, a broker leaves out the retry topics of members that have not popped lately.
		topics := []string{a.namespace.Wrap(names.Retry(g.Name))}
		for _, topic := range g.Topics {
			for marker := remote.PopOriginal; marker <= remote.PopRetryV2; marker++ {
				topics = append(topics, marker.Topic(a.namespace.Wrap(g.Name), a.namespace.Wrap(topic)))
			}
		}
		var stats remote.ConsumeStats
		err := a.ask(ctx, n, remote.GetConsumeStats, remote.ConsumeStatsHeader{Group: a.namespace.Wrap(g.Name), Topics: strings.Join(topics, ";")}, &stats)
		for q, p := range stats.Queues {
			if leases.settings[session.SettingRocksDBPop] == "true" { // there the stored offset trails by one POP
				p.ConsumerOffset = max(p.ConsumerOffset, p.PullOffset)
			}
			r.collect(func() { queues[g] = append(queues[g], a.progressOf(q, p)) })
		}
		return err
	})
	if err != nil {
		return nil, "", err
	}
	ledger, err := leases.read(ctx)
	counts := ledger.Counts()
	for g, all := range queues {
		for i, p := range all {
			all[i].Leased = int64(counts[revive.Queue{Group: a.namespace.Wrap(g.Name), Topic: a.namespace.Wrap(p.Queue.Topic), ID: p.Queue.ID}])
			all[i].Lag += all[i].Leased
		}
	}
	return queues, leases.uncounted, err
}

// replaceQueues takes newer figures for the queues that g has, and adds those of its retry topics that have had a message.
func (g *Group) replaceQueues(newer []Progress) {
	known := map[rocketmq.Queue]int{}
	for i, p := range g.Queues {
		known[p.Queue] = i
	}
	for _, p := range newer {
		if i, isKnown := known[p.Queue]; isKnown {
			g.Queues[i] = p
		} else if names.IsRetry(p.Queue.Topic) && p.BrokerOffset > 0 {
			g.Queues = append(g.Queues, p)
		}
		g.Pop = g.Pop || p.Leased > 0
	}
}

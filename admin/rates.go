package admin

import (
	"context"
	"errors"

	"github.com/rocketmqgo/rocketmq-go/internal/answer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// counter names one of a node's statistics.
type counter = remote.BrokerStatsHeader

const groupGets = "GROUP_GET_NUMS"

func (a *brokerClient) topicPuts(topic string) counter {
	return counter{Name: "TOPIC_PUT_NUMS", Key: a.namespace.Wrap(topic)}
}

func (a *brokerClient) groupGets(topic, group string) counter {
	return counter{Name: groupGets, Key: a.namespace.Wrap(topic) + "@" + a.namespace.Wrap(group)}
}

func (a *brokerClient) rate(ctx context.Context, n node, c counter) (float64, error) {
	minute, err := a.lastMinute(ctx, n, c)
	return minute.TPS, err
}

func (a *brokerClient) lastMinute(ctx context.Context, n node, c counter) (remote.StatsSpan, error) {
	var stats remote.BrokerStats
	err := a.ask(ctx, n, remote.ViewBrokerStats, c, &stats)
	if errors.Is(err, answer.NoStatistics) {
		return remote.StatsSpan{}, nil
	}
	return stats.Minute, err
}

// rates adds each counter up over the nodes. Slaves must be among them: a
// master knows nothing of what they serve, and they serve the groups that lag.
func (a *brokerClient) rates(ctx context.Context, r *round, all nodes, counters []counter) map[counter]float64 {
	sums := map[counter]float64{}
	var distinct []counter
	for _, c := range counters {
		if _, seen := sums[c]; !seen {
			sums[c], distinct = 0, append(distinct, c)
		}
	}
	if len(distinct) == 0 {
		return sums
	}
	r.each(all, func(n node) error {
		return forAll(ctx, distinct, func(ctx context.Context, c counter) error {
			tps, err := a.rate(ctx, n, c)
			r.collect(func() { sums[c] += tps })
			return err
		})
	})
	return sums
}

package broker

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

// pullSubscriptionLifetime is how long, on 5.5.1, a pull that brings its own
// filter makes its group count as subscribed to the topic.
const pullSubscriptionLifetime = 10 * time.Minute

type groupTopic struct{ group, topic string }

// statsService counts what a broker does, and answers the admin tools.
type statsService struct {
	server *server
	meters map[meterKey]*meter
}

func (st *statsService) meter(name, key string) *meter {
	return cmp.Or(st.meters[meterKey{name, key}], &meter{})
}

func (st *statsService) topicStats(_ *call, h *remote.TopicHeader) reply {
	b := st.server
	topic, exists := b.topics[h.Topic]
	if !exists {
		return noSuchTopic(h.Topic)
	}
	var stats struct {
		remote.TopicStats
		TPS *float64 `json:"topicPutTps,omitempty"`
	}
	stats.Queues = remote.QueueMap[remote.QueueStats]{}
	for id := range byVersion(b.config.Version, max(topic.WriteQueues, topic.ReadQueues), topic.WriteQueues) {
		q := b.store.peek(h.Topic, id)
		stats.Queues[b.offsets.messageQueue(h.Topic, id)] = remote.QueueStats{MinOffset: q.min, MaxOffset: q.max(), LastUpdate: q.storeTime(q.max()-1, 0)}
	}
	if b.v5() {
		stats.TPS = new(st.meter(statTopicPuts, h.Topic).over(time.Minute).TPS)
	}
	return okBody(stats)
}

// committedTopics returns the topics on which a group has an offset.
func (st *statsService) committedTopics(group string) []string {
	topics := map[string]bool{}
	for key := range st.server.offsets.committed {
		if key.group == group {
			topics[key.topic] = true
		}
	}
	return sortedKeys(topics)
}

func (st *statsService) consumeStats(_ *call, h *remote.ConsumeStatsHeader) reply {
	topics, live := []string{h.Topic}, st.server.members.consumers[h.Group]
	if h.Topics != "" && st.server.v5() {
		topics, live = strings.Split(h.Topics, ";"), nil
	} else if h.Topic == "" {
		topics = st.committedTopics(h.Group)
	}
	return okBody(st.groupStats(h.Group, topics, live))
}

func (st *statsService) allConsumeStats(*call) reply {
	b := st.server
	all := remote.AllConsumeStats{Addr: b.addr.String()}
	for _, group := range sortedKeys(b.groups) {
		stats := st.groupStats(group, st.committedTopics(group), b.members.consumers[group])
		for _, q := range stats.Queues {
			all.Lag += q.BrokerOffset - q.ConsumerOffset
		}
		all.Groups = append(all.Groups, map[string]remote.List[remote.ConsumeStats]{group: {stats}})
	}
	return okBody(all)
}

// groupStats shows an offset that was never committed as 0, and leaves out the
// topics that a live group does not subscribe to.
func (st *statsService) groupStats(group string, topics []string, live *consumerGroup) remote.ConsumeStats {
	b := st.server
	stats := remote.ConsumeStats{Queues: remote.QueueMap[remote.QueueProgress]{}}
	for _, topic := range topics {
		pulled := time.Since(b.pulls.pulledTopics[groupTopic{group, topic}]) < pullSubscriptionLifetime
		if live != nil && len(live.subscriptions) > 0 && live.subscriptions[topic].Topic == "" && !pulled {
			continue
		}
		for id := range b.topics[topic].ReadQueues {
			q, key := b.store.peek(topic, id), groupQueue{group, queueKey{topic, id}}
			committed := max(b.offsets.committed[key], 0)
			stats.Queues[b.offsets.messageQueue(topic, id)] = remote.QueueProgress{
				BrokerOffset: q.max(), ConsumerOffset: committed, LastTimestamp: q.storeTime(committed-1, 0),
				PullOffset: byVersion(b.config.Version, max(committed, b.offsets.pullOffsets[key]), 0),
			}
		}
		stats.TPS += st.meter(statGroupGets, topic+"@"+group).over(time.Minute).TPS
	}
	return stats
}

func (st *statsService) topicConsumers(_ *call, h *remote.TopicHeader) reply {
	groups := map[string]bool{}
	for name, group := range st.server.members.consumers {
		if _, subscribed := group.subscriptions[h.Topic]; subscribed {
			groups[name] = true
		}
	}
	for key := range st.server.offsets.committed {
		if key.topic == h.Topic {
			groups[key.group] = true
		}
	}
	return okBody(remote.GroupList{Groups: sortedKeys(groups)})
}

func (st *statsService) groupTopics(c *call) reply {
	return okBody(remote.TopicList{Topics: st.committedTopics(c.Fields.Get("group"))})
}

func (st *statsService) brokerStats(_ *call, h *remote.BrokerStatsHeader) reply {
	m := st.meters[meterKey{h.Name, h.Key}]
	if m == nil {
		return fail(remote.SystemError, "The stats <%s> <%s> not exist", h.Name, h.Key)
	}
	return okBody(remote.BrokerStats{Minute: m.over(time.Minute), Hour: m.over(time.Hour), Day: m.over(day)})
}

func (st *statsService) runtimeInfo(*call) reply {
	b := st.server
	now := time.Now()
	counter := func(name string) *meter { return st.meter(name, b.config.ClusterName) }
	rates := func(meters ...string) string { // over ten seconds, a minute and ten minutes
		var tps [3]float64
		for i, span := range []time.Duration{10 * time.Second, time.Minute, fineSpan} {
			for _, name := range meters {
				tps[i] += counter(name).over(span).TPS
			}
		}
		return fmt.Sprintf("%.2f %.2f %.2f", tps[0], tps[1], tps[2])
	}
	oldest, oldestOffset := int64(-1), b.store.end
	if len(b.store.log) > 0 {
		oldest, oldestOffset = b.store.log[0].timestamp, b.store.log[0].offset
	}
	up := now.Sub(b.bootTime)
	table := map[string]any{
		"brokerVersionDesc":        "V" + strings.ReplaceAll(string(b.config.Version), ".", "_"),
		"bootTimestamp":            b.timestamp(b.bootTime),
		"runtime":                  fmt.Sprintf("[ %d days, %d hours, %d minutes, %d seconds ]", up/day, up%day/time.Hour, up%time.Hour/time.Minute, up%time.Minute/time.Second),
		"earliestMessageTimeStamp": oldest,
		"commitLogMinOffset":       oldestOffset,
		"commitLogMaxOffset":       b.store.end,
		"commitLogDiskRatio":       float64(b.store.end-oldestOffset) / float64(b.config.MaxStoreBytes),
		"putMessageTimesTotal":     counter(statBrokerPuts).total,
		"putMessageSizeTotal":      counter(statPutBytes).total,
		"putTps":                   rates(statBrokerPuts),
		"getFoundTps":              rates(statHits),
		"getMissTps":               rates(statMisses),
		"getTotalTps":              rates(statHits, statMisses),

		byVersion(b.config.Version, "getTransferredTps", "getTransferedTps"): rates(statBrokerGets),
	}
	sinceMidnight := now.Sub(time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, now.Location()))
	for prefix, m := range map[string]*meter{"msgPutTotal": counter(statBrokerPuts), "msgGetTotal": counter(statBrokerGets)} {
		table[prefix+"TodayNow"] = m.total
		table[prefix+"TodayMorning"] = m.total - m.over(sinceMidnight).Sum
		table[prefix+"YesterdayMorning"] = m.total - m.over(sinceMidnight+day).Sum
	}
	// No request ever queues here, but the Java tools want the figures.
	idle := []string{
		"pageCacheLockTimeMills", "dispatchBehindBytes", "sendThreadPoolQueueSize", "pullThreadPoolQueueSize",
		"sendThreadPoolQueueHeadWaitTimeMills", "pullThreadPoolQueueHeadWaitTimeMills",
	}
	if b.v5() {
		table["brokerActive"], table["timerCongestNum"] = true, b.replicas.delayed.timers()
		idle = append(idle, "timerReadBehind", "timerOffsetBehind", "timerEnqueueTps", "timerDequeueTps", "ackThreadPoolQueueSize", "ackThreadPoolQueueHeadWaitTimeMills")
	}
	info := remote.RuntimeInfo{Table: map[string]string{}}
	for _, key := range idle {
		info.Table[key] = "0"
	}
	for key, value := range table {
		info.Table[key] = fmt.Sprint(value)
	}
	return okBody(info)
}

package remote

import (
	"fmt"
	"time"
)

// TopicConfig is a topic's settings on one broker.
type TopicConfig struct {
	Name        string            `json:"topicName"`
	ReadQueues  int               `json:"readQueueNums"`
	WriteQueues int               `json:"writeQueueNums"`
	Perm        int               `json:"perm"`
	FilterType  string            `json:"topicFilterType"`
	SysFlag     int               `json:"topicSysFlag"`
	Order       bool              `json:"order"`
	Attributes  map[string]string `json:"attributes,omitempty"`
}

// TopicConfigs is every topic on a broker.
type TopicConfigs struct {
	Topics  map[string]TopicConfig `json:"topicConfigTable"`
	Version DataVersion            `json:"dataVersion"`
}

// DataVersion counts the changes to one of a broker's tables.
type DataVersion struct {
	Counter      int64 `json:"counter"`
	Timestamp    int64 `json:"timestamp"`
	StateVersion int64 `json:"stateVersion,omitempty"` // changes with the master of a replica group
}

// GroupConfig is a consumer group's settings on one broker.
type GroupConfig struct {
	Name             string `json:"groupName"`
	ConsumeEnable    bool   `json:"consumeEnable"`
	FromMinEnable    bool   `json:"consumeFromMinEnable"`
	BroadcastEnable  bool   `json:"consumeBroadcastEnable"`
	Orderly          bool   `json:"consumeMessageOrderly"`
	RetryQueues      int    `json:"retryQueueNums"`
	RetryMaxTimes    int    `json:"retryMaxTimes"`
	BrokerID         int64  `json:"brokerId"`
	BrokerIDWhenSlow int64  `json:"whichBrokerWhenConsumeSlowly"`
	NotifyChanges    bool   `json:"notifyConsumerIdsChangedEnable"`
}

// DefaultGroupConfig returns the settings that a broker gives a group it creates itself.
func DefaultGroupConfig(name string) GroupConfig {
	return GroupConfig{
		Name: name, ConsumeEnable: true, FromMinEnable: true, BroadcastEnable: true,
		RetryQueues: 1, RetryMaxTimes: 16, BrokerIDWhenSlow: 1, NotifyChanges: true,
	}
}

// GroupConfigs is every consumer group on a broker.
type GroupConfigs struct {
	Groups  map[string]GroupConfig `json:"subscriptionGroupTable"`
	Version DataVersion            `json:"dataVersion"`
}

// GroupList is the groups that consume a topic.
type GroupList struct {
	Groups List[string] `json:"groupList"`
}

// TopicStats is the extent of a topic's queues on one broker.
type TopicStats struct {
	Queues QueueMap[QueueStats] `json:"offsetTable"`
}

// QueueStats is the extent of one queue.
type QueueStats struct {
	MinOffset  int64 `json:"minOffset"`
	MaxOffset  int64 `json:"maxOffset"`
	LastUpdate int64 `json:"lastUpdateTimestamp"`
}

// ConsumeStats is a group's progress on one broker.
type ConsumeStats struct {
	TPS    float64                 `json:"consumeTps"`
	Queues QueueMap[QueueProgress] `json:"offsetTable"`
}

// AllConsumeStats is the progress of every group on one broker.
type AllConsumeStats struct {
	Groups List[map[string]List[ConsumeStats]] `json:"consumeStatsList"` // each map has one group, with an entry for each topic
	Addr   string                              `json:"brokerAddr"`
	Lag    int64                               `json:"totalDiff"`
}

// Lags returns, by group, how many messages lie past its offsets.
func (all *AllConsumeStats) Lags() map[string]int64 {
	lags := map[string]int64{}
	for _, entry := range all.Groups {
		for group, topics := range entry {
			var lag int64
			for _, topic := range topics {
				for _, q := range topic.Queues {
					lag += max(q.BrokerOffset-q.ConsumerOffset, 0)
				}
			}
			lags[group] += lag
		}
	}
	return lags
}

// QueueProgress is a group's progress on one queue.
type QueueProgress struct {
	BrokerOffset   int64 `json:"brokerOffset"`
	ConsumerOffset int64 `json:"consumerOffset"`
	PullOffset     int64 `json:"pullOffset,omitempty"`
	LastTimestamp  int64 `json:"lastTimestamp"` // when the last consumed message was stored
}

// RuntimeInfo is a broker's counters.
type RuntimeInfo struct {
	Table map[string]string `json:"table"`
}

// Time returns the time on the broker's clock, up to a second early. No
// request asks for it, but a broker tells when it started and how long ago that was.
func (info *RuntimeInfo) Time() (time.Time, error) {
	var boot int64
	var days, hours, minutes, seconds time.Duration
	_, err := fmt.Sscanf(info.Table["bootTimestamp"]+info.Table["runtime"], "%d[ %d days, %d hours, %d minutes, %d seconds ]", &boot, &days, &hours, &minutes, &seconds)
	if err != nil {
		return time.Time{}, malformed("runtime info: %v", err)
	}
	return time.UnixMilli(boot).Add((24*days+hours)*time.Hour + minutes*time.Minute + seconds*time.Second), nil
}

// BrokerStats is one counter over three spans of time.
type BrokerStats struct {
	Minute StatsSpan `json:"statsMinute"`
	Hour   StatsSpan `json:"statsHour"`
	Day    StatsSpan `json:"statsDay"`
}

// StatsSpan is a counter's total and rate over one span.
type StatsSpan struct {
	Sum int64   `json:"sum"`
	TPS float64 `json:"tps"`
}

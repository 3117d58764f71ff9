package admin

import (
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

// GroupSettings is how one broker treats a consumer group.
type GroupSettings struct {
	Broker          string `json:"broker"`
	ConsumeEnable   bool   `json:"consumeEnable"`   // if not, the broker gives the group no messages
	BroadcastEnable bool   `json:"broadcastEnable"` // members may broadcast
	Orderly         bool   `json:"orderly"`         // a RocketMQ 5 proxy delivers in order to gRPC clients
	NotifyChanges   bool   `json:"notifyChanges"`   // members are told at once when one comes or goes
	RetryQueues     int    `json:"retryQueues"`

	// RetryMaxTimes is the limit for clients that send none of their own, such as
	// gRPC ones. This SDK and Java's remoting client send theirs.
	RetryMaxTimes int `json:"retryMaxTimes"`

	// The node that members should pull from, and the one for those that are far behind. 0 is the master.
	BrokerID         int64 `json:"brokerId"`
	BrokerIDWhenSlow int64 `json:"brokerIdWhenSlow"`
}

// Disabled reports whether some broker is set to give the group no messages.
func (g Group) Disabled() bool {
	return slices.ContainsFunc(g.Settings, func(s GroupSettings) bool { return !s.ConsumeEnable })
}

func (g *Group) addSettings(n node, c remote.GroupConfig) {
	g.Settings = append(g.Settings, GroupSettings{
		Broker: n.broker, ConsumeEnable: c.ConsumeEnable, BroadcastEnable: c.BroadcastEnable, Orderly: c.Orderly, NotifyChanges: c.NotifyChanges,
		RetryQueues: c.RetryQueues, RetryMaxTimes: c.RetryMaxTimes, BrokerID: c.BrokerID, BrokerIDWhenSlow: c.BrokerIDWhenSlow,
	})
	slices.SortFunc(g.Settings, func(x, y GroupSettings) int { return strings.Compare(x.Broker, y.Broker) })
}

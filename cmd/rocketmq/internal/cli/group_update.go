package cli

import "github.com/rocketmqgo/rocketmq-go/admin"

func groupSettingsTable(g admin.Group) *table {
	t := newTable("BROKER", "CONSUME", "BROADCAST", "ORDERLY", "NOTIFY CHANGES", "RETRY QUEUES", "MAX RETRIES", "PULL FROM", "WHEN SLOW")
	for _, s := range g.Settings {
		t.row(s.Broker, s.ConsumeEnable, s.BroadcastEnable, s.Orderly, s.NotifyChanges, s.RetryQueues, s.RetryMaxTimes,
			admin.Node{ID: s.BrokerID}.Role(), admin.Node{ID: s.BrokerIDWhenSlow}.Role())
	}
	return t
}

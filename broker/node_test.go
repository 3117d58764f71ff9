package broker_test

import (
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func routedBrokers(t *testing.T, cluster *broker.Cluster, nameServer string) int {
	t.Helper()
	return len(body[remote.TopicRoute](t, dial(t, cluster, nameServer).call(remote.GetRoute, remote.TopicHeader{Topic: topic}, nil)).Brokers)
}

func TestBrokerKeepsItsPortAndMessagesOverARestart(t *testing.T) {
	cluster := start(t, broker.Config{Brokers: 2})
	dial(t, cluster, "broker-a").send("kept")
	must(t, cluster.Kill("broker-a"))
	equal(t, "brokers in the route", routedBrokers(t, cluster, "namesrv"), 1)
	must(t, cluster.Restart("broker-a"))
	equal(t, "brokers in the route", routedBrokers(t, cluster, "namesrv"), 2)
	dial(t, cluster, "broker-a").wantBodies(pullHeader(topic, 0), "kept")
}

func TestFrozenBrokerLeavesTheRouteAndWorksOffItsBacklogWhenThawed(t *testing.T) {
	bubble(t, broker.Config{Brokers: 2, BrokerNotActiveTimeout: 26 * time.Second}, func(t *testing.T, cluster *broker.Cluster, p *peer) {
		must(t, cluster.Freeze("broker-a"))
		if _, err := p.try(remote.SendMessageV2, sendHeader(), []byte("late")); err == nil {
			t.Fatal("a frozen broker answered")
		}
		equal(t, "brokers in the route", routedBrokers(t, cluster, "namesrv"), 2)
		pass(time.Second)
		equal(t, "brokers in the route", routedBrokers(t, cluster, "namesrv"), 1)
		must(t, cluster.Thaw("broker-a"))
		pass(0)
		equal(t, "brokers in the route", routedBrokers(t, cluster, "namesrv"), 2)
		p.wantBodies(pullHeader(topic, 0), "late")
	})
}

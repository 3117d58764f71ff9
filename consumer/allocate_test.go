package consumer_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
)

func queuesOn(broker string, count int) (queues []rocketmq.Queue) {
	for id := range count {
		queues = append(queues, rocketmq.Queue{Topic: "t", Broker: broker, ID: id})
	}
	return queues
}

func room(name string) string { return strings.Split(name, "@")[0] }

func nearby() consumer.Strategy {
	return consumer.MachineRoomNearby(consumer.Average, func(q rocketmq.Queue) string { return room(q.Broker) }, room)
}

func TestStrategiesGiveTheKnownShares(t *testing.T) {
	members := []string{"east@1", "east@2", "north@3"}
	queues := slices.Concat(queuesOn("east@a", 5), queuesOn("west@b", 3))
	for name, test := range map[string]struct {
		strategy consumer.Strategy
		want     string // each member's positions among the queues
	}{
		"average":      {consumer.Average, "[[0 1 2] [3 4 5] [6 7]]"},
		"by circle":    {consumer.AverageByCircle, "[[0 3 6] [1 4 7] [2 5]]"},
		"machine room": {consumer.MachineRoom("east"), "[[0 3] [1 4] [2]]"},
		"nearby":       {nearby(), "[[0 1 2 5] [3 4 6] [7]]"},
		"fixed":        {consumer.Fixed(queues[6], queues[1]), "[[1 6] [1 6] [1 6]]"},
	} {
		shares := make([][]int, len(members))
		for i, member := range members {
			for _, q := range test.strategy(consumer.Allocation{Member: member, Members: members, Queues: queues}) {
				shares[i] = append(shares[i], slices.Index(queues, q))
			}
		}
		if got := fmt.Sprint(shares); got != test.want {
			t.Errorf("%s gives %s, want %s", name, got, test.want)
		}
	}
}

func TestStrategiesGiveEveryQueueToExactlyOneMember(t *testing.T) {
	strategies := []consumer.Strategy{consumer.Average, consumer.AverageByCircle, consumer.ConsistentHash(0), consumer.MachineRoom("east", "west"), nearby()}
	rapid.Check(t, func(t *rapid.T) {
		strategy := strategies[rapid.IntRange(0, len(strategies)-1).Draw(t, "strategy")]
		members := rapid.SliceOfNDistinct(rapid.StringMatching(`(east|west|north)@[a-z]{1,3}`), 1, 12, rapid.ID).Draw(t, "members")
		slices.Sort(members)
		queues := slices.Concat(queuesOn("east@a", rapid.IntRange(0, 9).Draw(t, "east")), queuesOn("west@b", rapid.IntRange(0, 9).Draw(t, "west")))

		var given []rocketmq.Queue
		for _, member := range append(members, "east@outsider") {
			given = append(given, strategy(consumer.Allocation{Member: member, Members: members, Queues: queues})...)
		}
		if slices.SortFunc(given, rocketmq.Queue.Compare); !slices.Equal(given, queues) {
			t.Fatalf("the members got %v of %v", given, queues)
		}
	})
}

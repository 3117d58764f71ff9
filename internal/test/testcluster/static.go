package testcluster

import (
	"slices"
	"strconv"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// StaticTopic creates a static topic with so many queues in all, dealt out in turn to the
// masters: with two, "broker-a" has the even ids. On 4.x it skips the test.
func (c *Cluster) StaticTopic(queues int) string {
	c.t.Helper()
	if c.Is4x() {
		c.t.Skip("4.x has no static topics")
	}
	name, brokers := c.Name("static"), c.Brokers()
	for _, broker := range brokers {
		create, hosted := CreateStaticTopic(name, queues, broker, brokers)
		c.ask(c.master(broker), create, nil)
		c.awaitRoute(name, broker, hosted)
		c.awaitMapping(name, broker, hosted)
	}
	return name
}

// awaitMapping waits until the route shows that a broker leads so many queues. A registration for another test
// can announce the topic a moment before the broker has its mapping, and the name server then ignores the real one.
func (c *Cluster) awaitMapping(topic, broker string, hosted int) {
	c.t.Helper()
	c.Eventually("the mapping of "+topic+" on "+broker, func() bool {
		var route remote.TopicRoute
		c.ask(nameServer, remote.Command{Code: remote.GetRoute, Header: remote.TopicHeader{Topic: topic}}, &route)
		mapped := len(route.Mappings[broker].LocalIDs) == hosted
		if !mapped {
			c.repairRoutes(broker)
		}
		return mapped
	})
}

// stretch is the part of a logical queue that one of a broker's own queues holds.
type stretch struct {
	Generation  int    `json:"gen"`
	Broker      string `json:"bname"`
	QueueID     int    `json:"queueId"`
	LogicOffset int64  `json:"logicOffset"` // of its first message; -1 while that is undecided
	EndOffset   int64  `json:"endOffset"`
	TimeOfStart int64  `json:"timeOfStart"`
	TimeOfEnd   int64  `json:"timeOfEnd"`
}

func firstStretches(queues int, broker string, brokers []string) map[int][]stretch {
	hosted := map[int][]stretch{}
	for id := slices.Index(brokers, broker); id < queues; id += len(brokers) {
		hosted[id] = []stretch{{Broker: broker, QueueID: len(hosted), EndOffset: -1, TimeOfStart: -1, TimeOfEnd: -1}}
	}
	return hosted
}

func mappingRequest(topic string, queues int, broker string, epoch int, hosted map[int][]stretch) remote.Command {
	mapping := map[string]any{"topic": topic, "scope": "__global__", "totalQueues": queues, "bname": broker, "epoch": epoch, "hostedQueues": hosted}
	return remote.Command{Code: 513, Header: topicHeader(topic, len(hosted), ""), Body: remote.Marshal(mapping)}
}

// CreateStaticTopic returns the request that gives one of the brokers its share of a static topic,
// and the number of queues in that share.
func CreateStaticTopic(name string, queues int, broker string, brokers []string) (request remote.Command, hosted int) {
	stretches := firstStretches(queues, broker, brokers)
	return mappingRequest(name, queues, broker, 1, stretches), len(stretches)
}

// AwaitForwarding waits until "broker-a" can pass on a moved queue's requests. A real broker first
// asks for the others' addresses 10 s after it has started, and no request shows whether it has them.
func (c *Cluster) AwaitForwarding() {
	c.t.Helper()
	if !c.IsReal() {
		return
	}
	var info remote.RuntimeInfo
	c.Eventually("broker-a to tell when it booted", func() bool { // it fails until it has sampled its rates
		response := c.Call("broker-a", remote.Command{Code: remote.GetBrokerRuntimeInfo})
		return response.Code == remote.Success && remote.Unmarshal(response.Body, &info) == nil
	})
	booted, err := strconv.ParseInt(info.Table["bootTimestamp"], 10, 64)
	c.check(err)
	time.Sleep(time.Until(time.UnixMilli(booted).Add(30 * time.Second))) // the boot itself takes part of that
}

// MoveStaticQueues moves the queues of a topic from [Cluster.StaticTopic] from "broker-b" to "broker-a",
// in the steps that mqadmin remappingStaticTopic takes. On the embedded cluster it skips the test.
func (c *Cluster) MoveStaticQueues(topic string, queues int) {
	c.t.Helper()
	if !c.IsReal() {
		c.t.Skip("the embedded cluster does not move queues")
	}
	c.AwaitForwarding()
	const from, to, block = "broker-b", "broker-a", 10_000
	moving, gaining := firstStretches(queues, from, c.Brokers()), firstStretches(queues, to, c.Brokers())
	for id, stretches := range moving {
		next := stretches[0]
		next.Generation, next.Broker, next.QueueID, next.LogicOffset = 1, to, len(gaining), -1
		moving[id] = append(stretches, next)
		gaining[id] = moving[id]
	}
	c.ask(to, mappingRequest(topic, queues, to, 2, gaining), nil)
	c.awaitMapping(topic, to, len(gaining)) // or for a while no broker would take the queues' commits
	c.ask(from, mappingRequest(topic, queues, from, 2, moving), nil)
	c.awaitDispatch(from)
	ends := c.queues(from, topic)
	for _, stretches := range moving {
		end := ends[rocketmq.Queue{Topic: topic, Broker: from, ID: stretches[0].QueueID}].MaxOffset
		stretches[1].LogicOffset = (end/block + 1) * block
	}
	c.ask(to, mappingRequest(topic, queues, to, 2, gaining), nil)
}

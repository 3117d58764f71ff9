package testcluster

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Topic creates a topic with a fresh name, as [Cluster.CreateTopic] does.
func (c *Cluster) Topic(queuesPerBroker int, brokers ...string) string {
	c.t.Helper()
	name := c.Name("topic")
	c.CreateTopic(name, queuesPerBroker, brokers...)
	return name
}

// CreateTopic creates or resizes a topic on the given masters, or on all of them,
// and waits until its route shows that. The slave, if there is one, has the topic too.
func (c *Cluster) CreateTopic(name string, queuesPerBroker int, brokers ...string) {
	c.t.Helper()
	c.createTopic(name, queuesPerBroker, c.topicAttributes(), brokers)
}

// CompactedTopic is [Cluster.Topic] with cleanup.policy=COMPACTION. On 4.x it skips the test.
func (c *Cluster) CompactedTopic(queuesPerBroker int, brokers ...string) string {
	c.t.Helper()
	if c.Is4x() {
		c.t.Skip("4.x has no compacted topics")
	}
	name := c.Name("compacted")
	c.createTopic(name, queuesPerBroker, strings.TrimPrefix(c.topicAttributes()+",+cleanup.policy=COMPACTION", ","), brokers)
	return name
}

// BatchTopic is [Cluster.Topic] with queue.type=BatchCQ. On 4.x it skips the test.
func (c *Cluster) BatchTopic(queuesPerBroker int, brokers ...string) string {
	c.t.Helper()
	if c.Is4x() {
		c.t.Skip("4.x has no BatchCQ topics")
	}
	name := c.Name("batches")
	c.createTopic(name, queuesPerBroker, strings.TrimPrefix(c.topicAttributes()+",+queue.type=BatchCQ", ","), brokers)
	return name
}

// PriorityTopic is [Cluster.Topic] with message.type=PRIORITY. Before 5.5 it skips the test.
func (c *Cluster) PriorityTopic(queuesPerBroker int, brokers ...string) string {
	c.t.Helper()
	if c.Is4x() || c.Is510() {
		c.t.Skip("this release has no priority topics")
	}
	name := c.Name("priority")
	c.createTopic(name, queuesPerBroker, "+message.type=PRIORITY", brokers)
	return name
}

func topicHeader(name string, queues int, attributes string) remote.CreateTopicHeader {
	return remote.CreateTopicHeader{
		Topic: name, DefaultTopic: "TBW102", FilterType: "SINGLE_TAG",
		ReadQueues: queues, WriteQueues: queues, Perm: remote.PermRead | remote.PermWrite, Attributes: attributes,
	}
}

func (c *Cluster) awaitRoute(topic, broker string, queues int) {
	c.t.Helper()
	repairAt := time.Now().Add(2 * time.Second)
	c.Eventually("the route of "+topic+" to "+broker, func() bool {
		if time.Now().After(repairAt) {
			c.repairRoutes(broker)
			repairAt = time.Now().Add(2 * time.Second)
		}
		return c.routedQueues(topic, broker) == queues
	})
}

func (c *Cluster) createTopic(name string, queuesPerBroker int, attributes string, brokers []string) {
	c.t.Helper()
	if len(brokers) == 0 {
		brokers = c.Brokers()
	}
	create := remote.Command{Code: remote.CreateTopic, Header: topicHeader(name, queuesPerBroker, attributes)}
	for _, broker := range brokers {
		c.ask(c.master(broker), create, nil)
		if c.Is4x() { // where the other topic is often a retry topic, for which nobody waits
			c.repairRoutes(broker)
		}
		c.awaitRoute(name, broker, queuesPerBroker)
	}
	if c.spec.Replicated && c.healthy(slave) {
		// A 5.x slave would copy its master's topics only once a minute, but takes the request.
		// A 4.x slave refuses it, and copies them every 10 s.
		c.Eventually("the slave to learn of "+name, func() bool {
			c.Call(slave, create) // each time, since a copy of the master's earlier topics removes it again
			return len(c.queues(slave, name)) == queuesPerBroker
		})
	}
}

func (c *Cluster) routedQueues(topic, broker string) int {
	c.t.Helper()
	response := c.Call(c.Front(nameServer), remote.Command{Code: remote.GetRoute, Header: remote.TopicHeader{Topic: topic}})
	if response.Code == remote.TopicNotExist {
		return 0
	}
	var route remote.TopicRoute
	c.accept(nameServer, response, &route)
	for _, share := range route.Queues {
		if share.Broker == broker {
			return share.WriteQueues
		}
	}
	return 0
}

// queues returns the extent of each of a topic's queues on one node.
func (c *Cluster) queues(node, topic string) map[rocketmq.Queue]remote.QueueStats {
	c.t.Helper()
	response := c.Call(node, remote.Command{Code: remote.GetTopicStats, Header: remote.TopicHeader{Topic: topic}})
	if response.Code == remote.TopicNotExist {
		return nil
	}
	var stats remote.TopicStats
	c.accept(node, response, &stats)
	queues := map[rocketmq.Queue]remote.QueueStats{}
	for queue, extent := range stats.Queues {
		queues[rocketmq.Queue(queue)] = extent
	}
	return queues
}

// Group returns a fresh group name. A Secure cluster would not create the group, so there Group does.
func (c *Cluster) Group() string {
	c.t.Helper()
	name := c.Name("group")
	if c.spec.Secure {
		for _, broker := range c.Brokers() {
			c.putGroup(broker, remote.DefaultGroupConfig(name))
		}
	}
	return name
}

// UpdateGroup changes a group's settings on the healthy masters, as updateSubGroup does, and
// creates the group if need be. A retry topic that exists keeps its size.
func (c *Cluster) UpdateGroup(name string, change func(*remote.GroupConfig)) {
	c.t.Helper()
	for _, broker := range c.healthyBrokers() {
		var all remote.GroupConfigs
		c.ask(c.master(broker), remote.Command{Code: remote.GetAllGroupConfig}, &all)
		group := cmp.Or(all.Groups[name], remote.DefaultGroupConfig(name))
		change(&group)
		c.putGroup(broker, group)
	}
}

func (c *Cluster) putGroup(broker string, group remote.GroupConfig) {
	c.t.Helper()
	c.ask(c.master(broker), remote.Command{Code: remote.CreateGroup, Body: remote.Marshal(group)}, nil)
}

// Read returns a topic's records as stored, by broker, queue and offset, and moves no group's offsets.
// A topic that does not exist has none. Masters that are killed or frozen are left out.
func (c *Cluster) Read(topic string) []remote.Record {
	c.t.Helper()
	var records []remote.Record
	for _, broker := range c.healthyBrokers() {
		c.awaitDispatch(broker)
		queues := c.queues(c.master(broker), topic)
		for _, queue := range slices.SortedFunc(maps.Keys(queues), rocketmq.Queue.Compare) {
			for offset := queues[queue].MinOffset; offset < queues[queue].MaxOffset; {
				var pulled []remote.Record
				if pulled, offset = c.pull(queue, offset); len(pulled) == 0 { // a compacted topic has dropped the rest
					break
				}
				records = append(records, pulled...)
			}
		}
	}
	return records
}

// AwaitIndex waits until the healthy masters can find, by key and by id, all that they have acknowledged.
func (c *Cluster) AwaitIndex() {
	c.t.Helper()
	for _, broker := range c.healthyBrokers() {
		c.awaitDispatch(broker)
	}
}

// awaitDispatch waits for acknowledged messages to reach their queues, which on a real broker takes a
// moment. The log is dispatched in order, so it follows them with a marker. The broker's runtime
// information would tell too, but 5.x walks its whole timer wheel to write that.
func (c *Cluster) awaitDispatch(broker string) {
	c.t.Helper()
	if !c.IsReal() {
		return
	}
	topic := broker // each broker has a topic of its own name
	var marker remote.SendReply
	c.Eventually(broker+" to store a marker", func() bool {
		return c.Call(broker, remote.Command{Code: remote.SendMessageV2, Body: []byte("marker"), Header: remote.SendHeader{
			ProducerGroup: "marker", Topic: topic, DefaultTopic: "TBW102", BornTimestamp: time.Now().UnixMilli(), Properties: "WAIT\x01false",
		}}).Fields.Decode(&marker) == nil
	})
	c.Eventually(broker+" to dispatch its log", func() bool {
		var end remote.OffsetReply
		c.check(c.ask(broker, remote.Command{Code: remote.GetMaxOffset, Header: remote.QueueHeader{Topic: topic}}, nil).Fields.Decode(&end))
		return end.Offset > marker.QueueOffset
	})
}

func (c *Cluster) pull(queue rocketmq.Queue, offset int64) (records []remote.Record, next int64) {
	c.t.Helper()
	const reader = "testcluster-reader"
	fields := remote.FieldsOf(remote.PullHeader{
		Group: reader, Topic: queue.Topic, Broker: queue.Broker, QueueID: queue.ID, QueueOffset: offset,
		MaxMessages: 32, SysFlag: remote.PullSubscription, Expression: "*", ExpressionType: "TAG",
	})
	// The queue id is the broker's own, even on a static topic.
	request := remote.Command{Code: remote.PullMessage, Fields: fields.With("lo", "false")}
	response := c.Call(c.master(queue.Broker), request)
	if response.Code == remote.GroupNotExist {
		c.putGroup(queue.Broker, remote.DefaultGroupConfig(reader))
		response = c.Call(c.master(queue.Broker), request)
	}
	if response.Code != remote.PullNotFound {
		c.accept(queue.Broker, response, nil)
	}
	var reply remote.PullReply
	c.check(response.Fields.Decode(&reply))
	records, err := remote.DecodeRecords(response.Body)
	c.check(err)
	return records, reply.NextOffset
}

// Committed returns the offsets that the masters hold for a group; a queue without one is absent.
// Masters that are killed or frozen are left out.
func (c *Cluster) Committed(group, topic string) map[rocketmq.Queue]int64 {
	c.t.Helper()
	offsets := map[rocketmq.Queue]int64{}
	for _, broker := range c.healthyBrokers() {
		var all remote.ConsumerOffsets
		c.ask(c.master(broker), remote.Command{Code: remote.GetAllConsumerOffset}, &all)
		for id, offset := range all.Offsets[topic+"@"+group] {
			offsets[rocketmq.Queue{Topic: topic, Broker: broker, ID: id}] = offset
		}
	}
	return offsets
}

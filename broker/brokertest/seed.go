package brokertest

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/javahash"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const seededQueues = 4

// Seed stores one message for each body in a topic. See [Cluster.SeedMessages].
func (c *Cluster) Seed(topic string, bodies ...string) {
	c.t.Helper()
	c.queues(topic)
	for _, body := range bodies {
		c.SeedMessages(&rocketmq.Message{Topic: topic, Body: []byte(body)})
	}
}

// SeedMessages stores messages as a producer would: in turn over a topic's
// queues, or in the queue of their ShardingKey. A missing topic is created with
// four queues on each broker. A consumer that starts afterwards must start from
// the first offset to see them.
func (c *Cluster) SeedMessages(messages ...*rocketmq.Message) {
	c.t.Helper()
	for _, m := range messages {
		if m == nil {
			c.t.Fatal("brokertest: a message to seed is nil")
		}
		queues := c.queues(m.Topic)
		i := c.seeded % len(queues)
		if c.seeded++; m.ShardingKey != "" {
			i = int(javahash.String(m.ShardingKey)) % len(queues)
		}
		queue := queues[max(i, -i)].Queue
		c.check(c.Store(broker.StoredRecord{Broker: queue.Broker, Record: remote.Record{
			Topic: m.Topic, QueueID: queue.ID, Flag: m.Flag, BornTimestamp: time.Now().UnixMilli(), Body: m.Body, Properties: c.properties(m),
		}}))
	}
}

func (c *Cluster) queues(topic string) []broker.QueueProgress {
	c.t.Helper()
	if len(c.progress("", topic)) == 0 {
		c.check(c.CreateTopic(topic, seededQueues))
	}
	return c.progress("", topic)
}

func (c *Cluster) properties(m *rocketmq.Message) remote.Properties {
	c.t.Helper()
	var packed []byte
	add := func(name, value string) {
		c.t.Helper()
		if strings.ContainsAny(name+value, remote.PropertySeparators) {
			c.t.Fatalf("brokertest: property %q holds a byte 0x01 or 0x02", name)
		}
		packed = remote.AppendProperty(packed, name, value)
	}
	for name, value := range m.Properties {
		add(name, value)
	}
	var id [16]byte
	_, _ = rand.Read(id[:])
	add(remote.PropUniqueID, cmp.Or(m.ID, fmt.Sprintf("%X", id)))
	add(remote.PropTags, m.Tag)
	add(remote.PropKeys, strings.Join(m.Keys, " "))
	add(remote.PropShardingKey, m.ShardingKey)
	add(remote.PropShardingKeyGo, m.ShardingKey)
	if m.Priority != nil {
		add(remote.PropPriority, strconv.Itoa(*m.Priority))
	}

	due := m.DeliverAt
	if m.Delay > 0 {
		due = time.Now().Add(m.Delay)
	}
	switch {
	case m.DelayLevel > 0:
		add(remote.PropDelayLevel, strconv.Itoa(m.DelayLevel))
	case !due.IsZero() && c.config.Version == broker.V4:
		c.t.Fatal("brokertest: Delay and DeliverAt need RocketMQ 5")
	case !due.IsZero():
		add(remote.PropTimerDeliverAt, strconv.FormatInt(due.UnixMilli(), 10))
	}
	return remote.Properties(packed)
}

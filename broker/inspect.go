package broker

import (
	"cmp"
	"slices"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/revive"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// What is in this file works on stopped masters too, and no interceptor or ACL
// sees it. Package brokertest builds on it.

// StoredRecord is a record and the master that has it.
type StoredRecord struct {
	remote.Record
	Broker string
}

// Records returns copies of what a topic's queues hold, oldest first. Delayed
// and transactional messages are there once consumers can see them.
func (c *Cluster) Records(topic string) ([]StoredRecord, error) {
	var records []StoredRecord
	err := c.eachMaster(nil, func(b *server) error {
		for _, e := range b.readable(topic) {
			r := e.record()
			r.Body = slices.Clone(r.Body)
			messages := []remote.Record{r}
			if e.messages > 1 {
				messages, _ = r.Unbatch() // it was counted by decoding it
			}
			for _, m := range messages {
				records = append(records, StoredRecord{m, b.config.BrokerName})
			}
		}
		return nil
	})
	slices.SortStableFunc(records, func(a, b StoredRecord) int { return cmp.Compare(a.StoreTimestamp, b.StoreTimestamp) })
	return records, err
}

// Store puts a record in its topic and queue on its master, as if it had been sent there.
func (c *Cluster) Store(record StoredRecord) error {
	return c.eachMaster([]string{record.Broker}, func(b *server) error {
		r := record.Record
		if r.QueueID < 0 || r.QueueID >= b.topics[r.Topic].WriteQueues {
			return invalid.Fieldf("Queue", "%s has no queue %d of topic %q", b.name, r.QueueID, r.Topic)
		}
		if len(r.Body) == 0 {
			return invalid.Fieldf("Body", "it is empty")
		}
		r.BornHost = b.addr
		if _, refusal := b.sends.putSingle(&r, &remote.SendHeader{Topic: r.Topic}, &remote.SendReply{}); refusal != nil {
			return invalid.Fieldf("Record", "%s", refusal.Remark)
		}
		return nil
	})
}

// QueueProgress is how far a group has got in one queue.
type QueueProgress struct {
	Queue     rocketmq.Queue
	Committed int64 // the next offset to consume; -1 if the group has stored none
	MinOffset int64
	MaxOffset int64
	Delayed   int // messages that join the queue when they are due
	Leased    int // messages that the group has popped and not acked; Committed is past them
}

// Lag returns how many of the queue's messages the group has not committed, or has popped and not acked.
func (p QueueProgress) Lag() int64 {
	return max(p.MaxOffset-max(p.Committed, p.MinOffset), 0) + int64(p.Leased)
}

// Progress returns a group's progress in each queue of a topic, in queue order.
func (c *Cluster) Progress(group, topic string) ([]QueueProgress, error) {
	var queues []QueueProgress
	err := c.eachMaster(nil, func(b *server) error {
		delayed := map[int]int{}
		for _, d := range b.replicas.delayed {
			if d.to.topic == topic {
				delayed[d.to.id]++
			}
		}
		var leased map[revive.Queue]int
		if _, exists := b.topics[topic]; exists && group != "" {
			leased = b.pop.reviver.leased(group)
		}
		for id := range b.topics[topic].ReadQueues {
			q := b.store.peek(topic, id)
			committed, stored := b.offsets.committed[groupQueue{group, queueKey{topic, id}}]
			if !stored {
				committed = -1
			}
			end := q.max()
			if isCompacted(b.topics[topic]) {
				end = b.replicas.compacted[queueKey{topic, id}].max()
			}
			queues = append(queues, QueueProgress{rocketmq.Queue(b.offsets.messageQueue(topic, id)), committed, q.min, end, delayed[id], leased[revive.Queue{Group: group, Topic: topic, ID: id}]})
		}
		return nil
	})
	slices.SortFunc(queues, func(a, b QueueProgress) int { return a.Queue.Compare(b.Queue) })
	return queues, err
}

// Topics returns the sorted names of the topics, without those that brokers create for themselves.
func (c *Cluster) Topics() []string {
	topics := map[string]bool{}
	_ = c.eachMaster(nil, func(b *server) error {
		for name := range b.topics {
			if b.configs.checkUserTopic(name) == nil {
				topics[name] = true
			}
		}
		return nil
	})
	return sortedKeys(topics)
}

// Snapshot copies no message, so it is quick. It works on a closed cluster too.
func (c *Cluster) Snapshot() *Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &Snapshot{}
	for _, b := range c.masters() {
		s.masters = append(s.masters, save(b))
	}
	return s
}

// readableQueues returns a topic's queues, sorted, as the first running name server has them.
func (c *Cluster) readableQueues(topic string) (queues []remote.MessageQueue) {
	i := slices.IndexFunc(c.nameServers, func(s *nameServer) bool { return s.active() })
	if i < 0 {
		return nil
	}
	shares := c.nameServers[i].queues[topic]
	for _, broker := range sortedKeys(shares) {
		for id := range shares[broker].ReadQueues {
			if shares[broker].Perm&remote.PermRead != 0 {
				queues = append(queues, remote.MessageQueue{Topic: topic, Broker: broker, ID: id})
			}
		}
	}
	return queues
}

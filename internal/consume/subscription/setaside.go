package subscription

import "github.com/rocketmqgo/rocketmq-go"

// setAsideID is far above any real queue's id.
const setAsideID = 1 << 30

// SetAsideQueue names the retries of a topic that have been set aside on a broker.
// They are assigned, locked and paused like one more queue of that topic.
func SetAsideQueue(topic, broker string) rocketmq.Queue {
	return rocketmq.Queue{Topic: topic, Broker: broker, ID: setAsideID}
}

// IsSetAside reports whether q comes from [SetAsideQueue].
func IsSetAside(q rocketmq.Queue) bool { return q.ID == setAsideID }

// Peers is what the consumer of a queue must know about the members of its group.
type Peers struct {
	AllOurs     bool // every member runs this module, and so waits for a queue's lock
	OtherTopics bool // they do not all have the same topics
	Ordered     bool // one of them has said that it consumes in order
}

package rocketmq

import (
	"cmp"
	"fmt"
	"strings"
)

// Queue is one ordered part of a topic, on one broker. It is comparable.
type Queue struct {
	Topic  string `json:"topic"`
	Broker string `json:"broker"` // the broker's name, which a master shares with its slaves
	ID     int    `json:"id"`
}

// String returns "topic/broker/id".
func (q Queue) String() string { return fmt.Sprintf("%s/%s/%d", q.Topic, q.Broker, q.ID) }

// Compare orders queues as every RocketMQ client does: by topic, broker and id.
func (q Queue) Compare(other Queue) int {
	return cmp.Or(strings.Compare(q.Topic, other.Topic), strings.Compare(q.Broker, other.Broker), cmp.Compare(q.ID, other.ID))
}

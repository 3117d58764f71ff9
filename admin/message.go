package admin

import (
	"cmp"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Message is one stored copy of a message. Topic is the one that it was sent
// to, and Queue says where this copy lies: there, or in a retry, dead-letter or
// delay topic. ID is the sender's id, which all copies share, and OffsetMsgID
// is the broker's id for this one.
type Message struct {
	rocketmq.Delivery

	// BodyErr says why Body is missing, if it would not decompress.
	BodyErr error

	// Resent is when a dead letter was last resent, by its broker's clock, or the zero
	// time if it never was. [Admin.DeadLetters] and [Admin.CheckResent] fill it in.
	Resent time.Time
}

func (a *messageAdmin) decode(r *remote.Record, broker string) *Message {
	d, err := a.session.Decoder.One(r, broker)
	d.Topic = a.namespace.Strip(sentTo(r))
	return &Message{Delivery: *d.Clone(), BodyErr: err}
}

// sentTo returns the wire name of the topic that a record's sender chose.
func sentTo(r *remote.Record) string {
	topic := r.Topic
	if names.IsSystem(topic) {
		topic = cmp.Or(r.Properties.Get(remote.PropRealTopic), topic)
	}
	if names.IsRetry(topic) || names.IsDeadLetter(topic) {
		topic = cmp.Or(r.Properties.Get(remote.PropRetryTopic), topic)
	}
	if popped, isRetry := names.PoppedTopic(topic, r.Properties.Get(remote.PropOriginGroup)); isRetry {
		return popped
	}
	return topic
}

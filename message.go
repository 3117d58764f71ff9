package rocketmq

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"time"
)

// Message is what a producer sends. The SDK never changes it, and holds no
// reference to it or its body once a send call has returned.
type Message struct {
	// Topic has up to 127 letters, digits and the signs % | _ -.
	Topic string

	// Body must not be empty.
	Body []byte

	// Tag is the one label that consumers filter on. It may be any text
	// without "||" and without spaces at its ends.
	Tag string

	// Keys find the message again in the broker's index. A key has no spaces.
	Keys []string

	// Properties are the application's own. SQL92 filters can test them.
	// Names that RocketMQ reserves, such as TAGS or DELAY, are refused. One
	// with an empty value is left out, so consumers do not find its name.
	Properties map[string]string

	// ID identifies the message across send retries and redeliveries. Empty
	// means a new one; set it to resend a message whose outcome is unknown.
	ID string

	// ShardingKey keeps the messages that share it in one queue, in order.
	ShardingKey string

	// Flag is a number that RocketMQ carries and does not read.
	Flag int32

	// Priority, such as new(3), puts the message in the queue of that number, or else the
	// last. On a topic of the type PRIORITY, consumers that pop read the highest queue first.
	// Older brokers than 5.5 may ignore it. It excludes a ShardingKey, a delay and a transaction.
	Priority *int

	// DelayLevel holds the message back by an entry of the broker's delay
	// table: 1 is 1 s and 18 is 2 h unless the operator changed it.
	// Set at most one of DelayLevel, Delay and DeliverAt.
	DelayLevel int

	// Delay holds the message back for this long. It needs RocketMQ 5.
	Delay time.Duration

	// DeliverAt holds the message back until this time. It needs RocketMQ 5.
	DeliverAt time.Time
}

// MaxPropertiesSize is the limit on [Message.PropertiesSize]. It leaves room for what brokers add on
// the way, retries included. At their own limit, RocketMQ 4 corrupts its log and says SEND_OK.
const MaxPropertiesSize = 30_000

// PropertiesSize returns the bytes that m's Properties, Tag, Keys and ShardingKey take together.
func (m *Message) PropertiesSize() int {
	size := len(m.Tag) + len(m.ShardingKey)
	for _, key := range m.Keys {
		size += len(key) + 1
	}
	if len(m.Properties) == 0 {
		return size // even a loop over nothing sets up an iterator
	}
	for name, value := range m.Properties {
		size += len(name) + len(value) + 2
	}
	return size
}

// Clone returns a copy that shares no body, keys or properties with m.
func (m *Message) Clone() *Message {
	c := *m
	c.Body = bytes.Clone(m.Body)
	c.Keys = slices.Clone(m.Keys)
	c.Properties = maps.Clone(m.Properties)
	if m.Priority != nil {
		c.Priority = new(*m.Priority)
	}
	return &c
}

// SystemProperties are all the properties of a stored message, RocketMQ's own
// among them, as on the wire: name, 0x01, value, 0x02, and so on.
type SystemProperties string

// Get returns the value of the named property, or "".
func (p SystemProperties) Get(name string) (value string) {
	for pair := range strings.SplitSeq(string(p), "\x02") {
		if k, v, _ := strings.Cut(pair, "\x01"); k == name && v != "" {
			value = v
		}
	}
	return value
}

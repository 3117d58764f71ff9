package consumer

import "github.com/rocketmqgo/rocketmq-go/internal/enum"

// MessageModel says how the members of a group share a topic.
type MessageModel int

const (
	// Clustering gives each message to one member. Brokers keep the offsets.
	Clustering MessageModel = iota
	// Broadcasting gives each message to every member. Each keeps its own offsets.
	Broadcasting
)

var messageModels = enum.NewSet("MessageModel",
	enum.Of(Clustering, "Clustering", "cluster"),
	enum.Of(Broadcasting, "Broadcasting", "broadcast"),
)

// String returns the name of the constant.
func (m MessageModel) String() string { return enum.Name(messageModels, m) }

// MarshalText returns the name of the constant.
func (m MessageModel) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText takes the name of a constant, in any letter case.
func (m *MessageModel) UnmarshalText(text []byte) error { return messageModels.Parse(m, text) }

// StartPosition says where a group begins on a topic for which it has no offsets.
// A topic that is missing at Start, and a queue that is added later, always
// begin at their first message.
type StartPosition int

const (
	// FromLastOffset begins with the messages that are sent after Start.
	FromLastOffset StartPosition = iota
	// FromFirstOffset begins with the oldest message that the brokers have.
	FromFirstOffset
	// FromTimestamp begins with the first message stored at or after ConsumeTimestamp.
	FromTimestamp
)

var startPositions = enum.NewSet("ConsumeFromWhere",
	enum.Of(FromLastOffset, "FromLastOffset", "CONSUME_FROM_LAST_OFFSET", "LastOffset", "last", "latest"),
	enum.Of(FromFirstOffset, "FromFirstOffset", "CONSUME_FROM_FIRST_OFFSET", "FirstOffset", "first", "earliest"),
	enum.Of(FromTimestamp, "FromTimestamp", "CONSUME_FROM_TIMESTAMP", "timestamp"),
)

// String returns the name of the constant.
func (p StartPosition) String() string { return enum.Name(startPositions, p) }

// MarshalText returns the name of the constant.
func (p StartPosition) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText takes the name of a constant, Java's, or "last", "first" or "timestamp", in any letter case.
func (p *StartPosition) UnmarshalText(text []byte) error { return startPositions.Parse(p, text) }

// Order says which messages must wait for one another.
type Order int

const (
	// Concurrent handles the messages of a queue in parallel.
	Concurrent Order = iota
	// OrderByQueue handles the messages of a queue one after another.
	OrderByQueue
	// OrderByKey handles the messages of one ShardingKey one after another, and
	// different keys in parallel. Messages without a key count as one key.
	OrderByKey
)

var orders = enum.NewSet("Order",
	enum.Of(Concurrent, "Concurrent", "CONCURRENTLY", "none"),
	enum.Of(OrderByQueue, "OrderByQueue", "ORDERLY", "ByQueue", "queue"),
	enum.Of(OrderByKey, "OrderByKey", "ByKey", "key"),
)

// String returns the name of the constant.
func (o Order) String() string { return enum.Name(orders, o) }

// MarshalText returns the name of the constant.
func (o Order) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText takes the name of a constant, Java's, or "queue" or "key", in any letter case.
func (o *Order) UnmarshalText(text []byte) error { return orders.Parse(o, text) }

// RequestMode says how a push consumer gets messages from brokers.
type RequestMode int

const (
	// ModePull gives each queue to one member, which keeps the group's offset in it.
	ModePull RequestMode = iota
	// ModePop lets any member take any message, and ack each by itself. It suits long
	// or uneven jobs, and more members than queues. It needs RocketMQ 5, without a proxy.
	ModePop
)

var requestModes = enum.NewSet("RequestMode",
	enum.Of(ModePull, "ModePull", "pull"),
	enum.Of(ModePop, "ModePop", "pop"),
)

// String returns the name of the constant.
func (m RequestMode) String() string { return enum.Name(requestModes, m) }

// MarshalText returns the name of the constant.
func (m RequestMode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText takes the name of a constant, or "pull" or "pop", in any letter case.
func (m *RequestMode) UnmarshalText(text []byte) error { return requestModes.Parse(m, text) }

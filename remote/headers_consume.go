package remote

// Bits of PullHeader.SysFlag.
const (
	PullCommit       = 1 // store CommitOffset
	PullSuspend      = 2 // hold the request until a message arrives
	PullSubscription = 4 // filter by this header and not by the group's heartbeats
)

// PullHeader asks for the records of one queue.
type PullHeader struct {
	Group          string `remote:"consumerGroup"`
	Topic          string `remote:"topic"`
	QueueID        int    `remote:"queueId"`
	QueueOffset    int64  `remote:"queueOffset"`
	MaxMessages    int    `remote:"maxMsgNums"`
	SysFlag        int32  `remote:"sysFlag"`
	CommitOffset   int64  `remote:"commitOffset"`
	SuspendMillis  int64  `remote:"suspendTimeoutMillis"`
	SubVersion     int64  `remote:"subVersion"`
	Expression     string `remote:"subscription,optional"`
	ExpressionType string `remote:"expressionType,optional"`
	Broker         string `remote:"bname,optional"`
}

// PullReply comes with Success, PullNotFound, PullRetryImmediately and PullOffsetMoved.
type PullReply struct {
	SuggestedBrokerID int64 `remote:"suggestWhichBrokerId"`
	NextOffset        int64 `remote:"nextBeginOffset"`
	MinOffset         int64 `remote:"minOffset"`
	MaxOffset         int64 `remote:"maxOffset"`
	OffsetDelta       int64 `remote:"offsetDelta,optional"` // added to each record's offset, on static topics
}

// QueueHeader names a queue.
type QueueHeader struct {
	Topic   string `remote:"topic"`
	QueueID int    `remote:"queueId"`
	Broker  string `remote:"bname,optional"`
}

// SearchOffsetHeader asks for the offset at a time.
type SearchOffsetHeader struct {
	Topic     string `remote:"topic"`
	QueueID   int    `remote:"queueId"`
	Timestamp int64  `remote:"timestamp"`
	Boundary  string `remote:"boundaryType,optional"` // LOWER or UPPER
	Broker    string `remote:"bname,optional"`
}

// QueryOffsetHeader asks for a group's stored offset.
type QueryOffsetHeader struct {
	Group          string `remote:"consumerGroup"`
	Topic          string `remote:"topic"`
	QueueID        int    `remote:"queueId"`
	ZeroIfNotFound *bool  `remote:"setZeroIfNotFound"` // RocketMQ 4 ignores it
	Broker         string `remote:"bname,optional"`
}

// UpdateOffsetHeader stores the next offset that a group will consume.
type UpdateOffsetHeader struct {
	Group   string `remote:"consumerGroup"`
	Topic   string `remote:"topic"`
	QueueID int    `remote:"queueId"`
	Offset  int64  `remote:"commitOffset"`
	Broker  string `remote:"bname,optional"`
}

// OffsetReply is one offset.
type OffsetReply struct {
	Offset int64 `remote:"offset"`
}

// TimestampReply is one time, in epoch milliseconds.
type TimestampReply struct {
	Timestamp int64 `remote:"timestamp"`
}

// SendBackHeader has a broker copy a stored message to a group's retry or dead-letter topic.
type SendBackHeader struct {
	CommitLogOffset   int64  `remote:"offset"`
	Group             string `remote:"group"`
	DelayLevel        int    `remote:"delayLevel"` // 0: the broker chooses; -1: dead-letter it
	OriginMsgID       string `remote:"originMsgId,optional"`
	OriginTopic       string `remote:"originTopic,optional"` // RocketMQ 5 needs it to dead-letter
	MaxReconsumeTimes *int   `remote:"maxReconsumeTimes"`
	Broker            string `remote:"bname,optional"`
}

// GroupHeader names a consumer group.
type GroupHeader struct {
	Group  string `remote:"consumerGroup"`
	Broker string `remote:"bname,optional"`
}

// UnregisterHeader ends the memberships of the connection that it is sent on.
type UnregisterHeader struct {
	ClientID      string `remote:"clientID"`
	ProducerGroup string `remote:"producerGroup,optional"`
	ConsumerGroup string `remote:"consumerGroup,optional"`
	Broker        string `remote:"bname,optional"`
}

// ResetOffsetHeader moves a group's offsets on a topic.
type ResetOffsetHeader struct {
	Topic     string `remote:"topic"`
	Group     string `remote:"group"`
	Timestamp int64  `remote:"timestamp"` // -1: the end of each queue
	Force     bool   `remote:"isForce"`
	QueueID   *int   `remote:"queueId"` // RocketMQ 5; -1: all
	Offset    *int64 `remote:"offset"`  // RocketMQ 5
}

// ConsumerStatusHeader asks for the offsets that members hold.
type ConsumerStatusHeader struct {
	Topic    string `remote:"topic"`
	Group    string `remote:"group"`
	ClientID string `remote:"clientAddr,optional"`
}

// RunningInfoHeader asks one member to describe itself.
type RunningInfoHeader struct {
	Group    string `remote:"consumerGroup"`
	ClientID string `remote:"clientId"`
	Stack    bool   `remote:"jstackEnable,optional"`
}

// ConsumeDirectlyHeader has one member run its handler on one message.
type ConsumeDirectlyHeader struct {
	Group    string `remote:"consumerGroup"`
	ClientID string `remote:"clientId,optional"`
	OffsetID string `remote:"msgId,optional"`
	Broker   string `remote:"brokerName,optional"`
	Topic    string `remote:"topic,optional"`
}

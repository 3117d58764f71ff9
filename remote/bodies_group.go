package remote

import (
	"bytes"
	"encoding/json"
)

// Values of the enumerations in a heartbeat.
const (
	ConsumePush = "CONSUME_PASSIVELY"
	ConsumePull = "CONSUME_ACTIVELY"
	ConsumePop  = "CONSUME_POP"

	ModelClustering   = "CLUSTERING"
	ModelBroadcasting = "BROADCASTING"

	FromLastOffset  = "CONSUME_FROM_LAST_OFFSET"
	FromFirstOffset = "CONSUME_FROM_FIRST_OFFSET"
	FromTimestamp   = "CONSUME_FROM_TIMESTAMP"

	ExpressionTag   = "TAG"
	ExpressionSQL92 = "SQL92"
)

// List is a slice that encodes as [] when nil, because brokers fail on null.
type List[T any] []T

// MarshalJSON implements json.Marshaler.
func (l List[T]) MarshalJSON() ([]byte, error) { return json.Marshal(append([]T{}, l...)) }

// HeartbeatData makes a connection a member of groups.
type HeartbeatData struct {
	ClientID  string             `json:"clientID"`
	Producers List[ProducerData] `json:"producerDataSet"`
	Consumers List[ConsumerData] `json:"consumerDataSet"`
}

// ProducerData is a membership of a producer group.
type ProducerData struct {
	Group string `json:"groupName"`
}

// ConsumerData is a membership of a consumer group.
type ConsumerData struct {
	Group         string             `json:"groupName"`
	ConsumeType   string             `json:"consumeType"`
	Model         string             `json:"messageModel"`
	From          string             `json:"consumeFromWhere"`
	Subscriptions List[Subscription] `json:"subscriptionDataSet"`
}

// Subscription is a group's filter on one topic.
type Subscription struct {
	Topic          string        `json:"topic"`
	Expression     string        `json:"subString"`
	ExpressionType string        `json:"expressionType"`
	Tags           List[string]  `json:"tagsSet"`
	Codes          List[TagCode] `json:"codeSet"`
	Version        int64         `json:"subVersion"` // the highest wins
	ClassFilter    bool          `json:"classFilterMode"`
}

// TagCode is the Java hash of a tag.
type TagCode int32

// UnmarshalJSON also takes a quoted number, as the official Go client writes it.
func (c *TagCode) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(bytes.Trim(data, `"`), (*int32)(c))
}

// FilterCheck asks a broker whether it can evaluate a filter.
type FilterCheck struct {
	ClientID     string       `json:"clientId"`
	Group        string       `json:"group"`
	Subscription Subscription `json:"subscriptionData"`
}

// ConsumerList is the client ids of a group's members, in no order.
type ConsumerList struct {
	ClientIDs List[string] `json:"consumerIdList"`
}

// Connection is one member of a group.
type Connection struct {
	Addr     string `json:"clientAddr"`
	ClientID string `json:"clientId"`
	Language string `json:"language"`
	Version  int    `json:"version"`
}

// ConsumerConnections is a live consumer group.
type ConsumerConnections struct {
	Connections   List[Connection]        `json:"connectionSet"`
	From          string                  `json:"consumeFromWhere"`
	ConsumeType   string                  `json:"consumeType"`
	Model         string                  `json:"messageModel"`
	Subscriptions map[string]Subscription `json:"subscriptionTable"`
}

// ProducerConnections is a live producer group.
type ProducerConnections struct {
	Connections List[Connection] `json:"connectionSet"`
}

// LockRequest takes, renews or releases queue locks.
type LockRequest struct {
	Group    string             `json:"consumerGroup"`
	ClientID string             `json:"clientId"`
	Queues   List[MessageQueue] `json:"mqSet"`
}

// LockReply lists the locks that were granted.
type LockReply struct {
	Granted List[MessageQueue] `json:"lockOKMQSet"`
}

// ConsumerOffsets is every stored offset on a broker, by "topic@group" and queue id.
type ConsumerOffsets struct {
	Offsets map[string]map[int]int64 `json:"offsetTable"`
}

// OffsetTable is the offsets of a reset.
type OffsetTable struct {
	Offsets QueueMap[int64] `json:"offsetTable"`
}

// ConsumerStatus is the offsets that one member holds.
type ConsumerStatus struct {
	Offsets QueueMap[int64] `json:"messageQueueTable"`
}

// GroupStatus is the offsets that each member holds, by client id.
type GroupStatus struct {
	Members map[string]QueueMap[int64] `json:"consumerTable"`
}

// RunningInfo is a member's description of itself.
type RunningInfo struct {
	Properties    map[string]string     `json:"properties"`
	Subscriptions List[Subscription]    `json:"subscriptionSet"`
	Queues        QueueMap[QueueInfo]   `json:"mqTable"`
	Rates         map[string]TopicRates `json:"statusTable"`
	Stack         string                `json:"jstack,omitempty"`
	Report        *MemberReport         `json:"memberReport,omitempty"`
}

// QueueInfo is a member's state for one queue.
type QueueInfo struct {
	CommitOffset    int64 `json:"commitOffset"`
	CachedMinOffset int64 `json:"cachedMsgMinOffset"`
	CachedMaxOffset int64 `json:"cachedMsgMaxOffset"`
	CachedCount     int   `json:"cachedMsgCount"`
	CachedMiB       int   `json:"cachedMsgSizeInMiB"`
	Locked          bool  `json:"locked"`
	LastLock        int64 `json:"lastLockTimestamp"`
	Dropped         bool  `json:"droped"` // RocketMQ's spelling
	LastPull        int64 `json:"lastPullTimestamp"`
	LastConsume     int64 `json:"lastConsumeTimestamp"`
}

// TopicRates is a member's recent work on one topic. Times are milliseconds.
type TopicRates struct {
	PullTime    float64 `json:"pullRT"`
	PullTPS     float64 `json:"pullTPS"`
	ConsumeTime float64 `json:"consumeRT"`
	OKTPS       float64 `json:"consumeOKTPS"`
	FailedTPS   float64 `json:"consumeFailedTPS"`
	Failed      int64   `json:"consumeFailedMsgs"`
}

// ConsumeResult is the outcome of ConsumeDirectly.
type ConsumeResult struct {
	Order       bool   `json:"order"`
	AutoCommit  bool   `json:"autoCommit"`
	Result      string `json:"consumeResult"` // CR_SUCCESS, CR_LATER, CR_THROW_EXCEPTION
	Remark      string `json:"remark,omitempty"`
	SpentMillis int64  `json:"spentTimeMills"`
}

var consumeResults = [...]string{"CR_SUCCESS", "CR_LATER", "CR_ROLLBACK", "CR_COMMIT", "CR_THROW_EXCEPTION", "CR_RETURN_NULL"}

// UnmarshalJSON also takes the result's position in Java's list, as the official Go client writes it.
func (r *ConsumeResult) UnmarshalJSON(data []byte) error {
	type plain ConsumeResult
	numbered := struct {
		*plain
		Result *uint `json:"consumeResult"`
	}{plain: (*plain)(r)}
	if json.Unmarshal(data, &numbered) == nil && numbered.Result != nil && *numbered.Result < uint(len(consumeResults)) {
		r.Result = consumeResults[*numbered.Result]
		return nil
	}
	return json.Unmarshal(data, (*plain)(r))
}

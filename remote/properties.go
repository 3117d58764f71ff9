package remote

import (
	"iter"
	"strings"
)

// MaxPropertiesSize is the broker's limit, after its own additions.
const MaxPropertiesSize = 32767

// PropertySeparators are the two bytes that no name or value may hold, as the
// format has no escapes.
const PropertySeparators = "\x01\x02"

// Names of the properties that RocketMQ gives a meaning.
const (
	PropTags             = "TAGS"
	PropKeys             = "KEYS" // joined by spaces
	PropUniqueID         = "UNIQ_KEY"
	PropWait             = "WAIT"
	PropShardingKey      = "__SHARDINGKEY"
	PropShardingKeyGo    = "SHARDING_KEY" // as the official Go client spells it
	PropDelayLevel       = "DELAY"
	PropTimerDelaySec    = "TIMER_DELAY_SEC"
	PropTimerDelayMillis = "TIMER_DELAY_MS"
	PropTimerDeliverAt   = "TIMER_DELIVER_MS"
	PropTimerOut         = "TIMER_OUT_MS"
	PropTimerRecalls     = "TIMER_DEL_UNIQKEY" // the message that this one recalls
	PropRealTopic        = "REAL_TOPIC"
	PropRealQueueID      = "REAL_QID"
	PropRetryTopic       = "RETRY_TOPIC"
	PropOriginMessageID  = "ORIGIN_MESSAGE_ID"
	PropTransaction      = "TRAN_MSG"
	PropProducerGroup    = "PGROUP"
	PropCheckImmunity    = "CHECK_IMMUNITY_TIME_IN_SECONDS"
	PropCheckTimes       = "TRANSACTION_CHECK_TIMES"
	PropCorrelationID    = "CORRELATION_ID"
	PropReplyTo          = "REPLY_TO_CLIENT"
	PropTTL              = "TTL"
	PropMessageType      = "MSG_TYPE"
	PropPushReplyTime    = "PUSH_REPLY_TIME"
	PropCluster          = "CLUSTER"
	PropRegion           = "MSG_REGION"
	PropTraceOn          = "TRACE_ON"
	PropPopHandle        = "POP_CK"
	PropFirstPopTime     = "1ST_POP_TIME"
	PropOriginGroup      = "ORIGIN_GROUP"
	PropPriority         = "_SYS_MSG_PRIORITY_"
)

// Properties are a message's properties as on the wire.
type Properties string

// AppendProperty appends one property. An empty value is left out, as a broker would drop it.
func AppendProperty(dst []byte, name, value string) []byte {
	if value == "" {
		return dst
	}
	dst = append(append(dst, name...), 1)
	return append(append(dst, value...), 2)
}

// All yields each name and value. As in Java, an entry that lacks either is passed over.
func (p Properties) All() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for rest := string(p); rest != ""; {
			var entry string
			entry, rest = cutAt(rest, 2)
			if name, value := cutAt(entry, 1); name != "" && value != "" && !yield(name, value) {
				return
			}
		}
	}
}

// cutAt is strings.Cut for one byte. It is faster, and runs twice for each property of each message.
func cutAt(s string, separator byte) (before, after string) {
	if i := strings.IndexByte(s, separator); i >= 0 {
		return s[:i], s[i+1:]
	}
	return s, ""
}

// Get returns the named value, or "". The last of a repeated name wins.
func (p Properties) Get(name string) (value string) {
	for k, v := range p.All() {
		if k == name {
			value = v
		}
	}
	return value
}

// With returns p with the named value replaced. An empty value removes it.
func (p Properties) With(name, value string) Properties {
	var out []byte
	for k, v := range p.All() {
		if k != name {
			out = AppendProperty(out, k, v)
		}
	}
	return Properties(AppendProperty(out, name, value))
}

// PropSetAside is this module's own. It marks a retry that waits for a member which consumes its topic.
const PropSetAside = "__RMQGO_SET_ASIDE"

// IsSystemProperty reports whether a name belongs to RocketMQ and not to applications.
func IsSystemProperty(name string) bool {
	switch name {
	case PropTags, PropKeys, PropUniqueID, PropWait, PropShardingKey, PropShardingKeyGo,
		PropDelayLevel, PropTimerDelaySec, PropTimerDelayMillis, PropTimerDeliverAt, PropTimerOut,
		PropRealTopic, PropRealQueueID, PropRetryTopic, PropOriginMessageID,
		PropTransaction, PropProducerGroup, PropCheckImmunity, PropCheckTimes,
		PropCorrelationID, PropReplyTo, PropTTL, PropMessageType, PropPushReplyTime,
		PropCluster, PropRegion, PropTraceOn, PropPopHandle, PropFirstPopTime, PropOriginGroup, PropPriority, PropSetAside,
		"MIN_OFFSET", "MAX_OFFSET", "BUYER_ID", "TRANSFER_FLAG", "CORRECTION_FLAG", "MQ2_FLAG",
		"RECONSUME_TIME", "MAX_RECONSUME_TIMES", "CONSUME_START_TIME", "POP_CK_OFFSET",
		"TRAN_PREPARED_QUEUE_OFFSET", "__transactionId__", "DUP_INFO", "EXTEND_UNIQ_INFO", "INSTANCE_ID", "ARRIVE_TIME",
		"INNER_MULTI_DISPATCH", "INNER_MULTI_QUEUE_OFFSET", "INNER_NUM", "INNER_BASE", "__BORNHOST", "BORN_TIMESTAMP",
		"DLQ_ORIGIN_TOPIC", "DLQ_ORIGIN_MESSAGE_ID", "__CRC32#", "__LITE_TOPIC",
		"TIMER_ENQUEUE_MS", "TIMER_DEQUEUE_MS", "TIMER_ROLL_TIMES", PropTimerRecalls, "TIMER_DELAY_LEVEL":
		return true
	}
	return false
}

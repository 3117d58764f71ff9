// Package names holds RocketMQ's rules for topic and group names, and the
// namespace prefix that they carry on the wire.
package names

import (
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
)

// Prefixes of the two topics that belong to a consumer group.
const (
	RetryPrefix      = "%RETRY%"
	DeadLetterPrefix = "%DLQ%"
)

// Topics that brokers create themselves.
const (
	AutoCreateTopic = "TBW102"
	TraceTopic      = "RMQ_SYS_TRACE_TOPIC"
	TimerTopic      = "rmq_sys_wheel_timer"
	ReplySuffix     = "_REPLY_TOPIC" // follows the cluster's name

	RocksDBHalfTopic   = "RMQ_SYS_ROCKSDB_TRANS_HALF_TOPIC"
	RocksDBOpHalfTopic = "RMQ_SYS_ROCKSDB_TRANS_OP_HALF_TOPIC"
)

// ProxyTopic is the topic through which RocketMQ 5 proxies tell each other of their clients.
const ProxyTopic = "DefaultHeartBeatSyncerTopic"

// CloudTracePrefix and a region make the trace topic of a hosted cluster.
const CloudTracePrefix = "rmq_sys_TRACE_DATA_"

// ToolsGroup is the consumer group that every broker has, for tools to read as.
const ToolsGroup = "TOOLS_CONSUMER"

const (
	maxTopicLength = 127
	maxGroupLength = 120 // so that the group's retry topic is a valid topic
)

// Retry returns the topic through which a group's failed messages come back.
func Retry(group string) string { return RetryPrefix + group }

// DeadLetter returns the topic that keeps the messages a group gave up on.
func DeadLetter(group string) string { return DeadLetterPrefix + group }

// IsRetry reports whether topic is some group's retry topic.
func IsRetry(topic string) bool { return strings.HasPrefix(topic, RetryPrefix) }

// PoppedTopic returns the topic whose retries a POP retry topic holds, if it is one of the group's. The topic is as on the wire.
func PoppedTopic(retryTopic, group string) (topic string, ok bool) {
	rest, ok := strings.CutPrefix(retryTopic, Retry(group))
	if !ok || group == "" || len(rest) < 2 || rest[0] != '_' && rest[0] != '+' {
		return "", false
	}
	return rest[1:], true
}

// IsDeadLetter reports whether topic is some group's dead-letter topic.
func IsDeadLetter(topic string) bool { return strings.HasPrefix(topic, DeadLetterPrefix) }

// SendForbidden reports whether only brokers may write to topic.
func SendForbidden(topic string) bool {
	switch topic {
	case ScheduleTopic, HalfTopic, "RMQ_SYS_TRANS_OP_HALF_TOPIC", AbandonedTopic, "SELF_TEST_TOPIC", "OFFSET_MOVED_EVENT":
		return true
	}
	return false
}

// IsSystem reports whether topic has one of the names that RocketMQ reserves.
func IsSystem(topic string) bool {
	switch topic {
	case AutoCreateTopic, TraceTopic, "BenchmarkTest", "CHECKPOINT_TOPIC", RocksDBHalfTopic, RocksDBOpHalfTopic:
		return true
	}
	return SendForbidden(topic) || strings.HasPrefix(topic, "rmq_sys_")
}

// Namespace is a prefix for topics and groups. The empty one changes nothing.
type Namespace string

// Check returns an InvalidError if ns cannot be part of a name.
func (ns Namespace) Check() error {
	if ns == "" {
		return nil
	}
	return check("Namespace", string(ns), maxGroupLength-len("%g"))
}

// CheckTopic returns an InvalidError for field if topic is not valid in ns.
func (ns Namespace) CheckTopic(field, topic string) error {
	return check(field, ns.Wrap(topic), maxTopicLength)
}

// CheckGroup returns an InvalidError for field if group is not valid in ns.
func (ns Namespace) CheckGroup(field, group string) error {
	return check(field, ns.Wrap(group), maxGroupLength)
}

func check(field, name string, limit int) error {
	if name == "" {
		return invalid.Fieldf(field, "it is empty")
	}
	if len(name) > limit {
		return invalid.Fieldf(field, "it has %d bytes, any namespace included, and the limit is %d", len(name), limit)
	}
	for _, r := range name {
		alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
		if !alphanumeric && !strings.ContainsRune("%|_-", r) {
			return invalid.Fieldf(field, "%q contains %q; use ASCII letters, digits and %% | _ -", name, r)
		}
	}
	return nil
}

// Wrap returns the wire form of a topic or group.
func (ns Namespace) Wrap(name string) string {
	if ns == "" || name == "" || IsSystem(name) || name == ToolsGroup || strings.HasPrefix(name, "CID_RMQ_SYS_") || ns.Contains(name) {
		return name
	}
	kind, base := splitKind(name)
	return kind + string(ns) + "%" + base
}

// Strip returns the application's form of a wire name.
func (ns Namespace) Strip(name string) string {
	if ns == "" || !ns.Contains(name) {
		return name
	}
	kind, base := splitKind(name)
	return kind + base[len(ns)+1:]
}

// Contains reports whether a wire name belongs to ns.
func (ns Namespace) Contains(name string) bool {
	_, base := splitKind(name)
	rest, ok := strings.CutPrefix(base, string(ns))
	return ns == "" || ok && strings.HasPrefix(rest, "%")
}

// splitKind separates a retry or dead-letter prefix, which stays in front of the namespace.
func splitKind(name string) (kind, base string) {
	for _, prefix := range []string{RetryPrefix, DeadLetterPrefix} {
		if base, ok := strings.CutPrefix(name, prefix); ok {
			return prefix, base
		}
	}
	return "", name
}

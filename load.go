package rocketmq

import "time"

// ObserveInfo describes a running client to [Hooks.Observe].
type ObserveInfo struct {
	Group, Namespace, ClientID string

	Producer bool // or else it is a consumer

	// Load makes no request, and may be called at any time from any goroutine.
	Load func() Load
}

// Load is the work that waits for one client.
type Load struct {
	// PendingSends are the messages that a producer has accepted, and whose sends have not ended.
	PendingSends int

	// Topics are those that a consumer reads, its retry topics included.
	Topics map[string]TopicLoad
}

// TopicLoad is what one member of a group has yet to consume of a topic.
type TopicLoad struct {
	// Lag counts the messages that are this member's to settle, fetched or not.
	Lag int64

	// SharedLag counts those that wait for any member that pops. All such members see the same ones.
	SharedLag int64

	// OldestAge is the age of the oldest message of either kind, or 0.
	OldestAge time.Duration
}

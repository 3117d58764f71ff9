package rocketmq

import (
	"context"
	"time"
)

// Hooks observe a client. Any field may be nil. They are called from many
// goroutines, and should return quickly.
type Hooks struct {
	// Send is called once for each message, before its first attempt. The
	// function that it returns, if any, gets the message's outcome.
	Send func(ctx context.Context, info SendInfo) (done func(SendResult, error))

	// Consume is called before each handler call, which runs under the context
	// that it returns. The function that it returns, if any, gets the handler's
	// result. A pull consumer calls both around nothing, as it hands messages over.
	Consume func(ctx context.Context, info ConsumeInfo) (_ context.Context, done func(error))

	// Settle is called before a producer tells a broker what to do with a message
	// that it holds back: a transaction's verdict, or a recall. The function that
	// it returns, if any, gets the error of that request.
	Settle func(ctx context.Context, info SettleInfo) (done func(error))

	// Observe is called when a producer is made and when a consumer has started, for
	// gauges. The function that it returns, if any, is called as the client shuts down.
	Observe func(info ObserveInfo) (stop func())

	// Event is told what an operator should know. Each event is logged too.
	Event func(Event)
}

// SendInfo describes a send to a hook.
type SendInfo struct {
	Group, Namespace, ClientID string

	// Message is a copy with its ID filled in. The hook may change its Properties, which
	// are never nil, and must neither keep nor write to its Body. A change to another field
	// is undone and reported as [EventHookChangeIgnored]: that is a job for producer.Middleware.
	Message *Message

	Transactional bool
}

// ConsumeInfo describes a handler call to a hook.
type ConsumeInfo struct {
	Group, Namespace, ClientID string

	Deliveries   []*Delivery
	Broadcasting bool
	Pulled       bool          // by a pull consumer, so no handler runs
	Waited       time.Duration // how long that consumer's caller waited for them
}

// ErrorAt returns what a handler's result means for Deliveries[index]. A batch
// handler may fail only some of its messages.
func (info ConsumeInfo) ErrorAt(result error, index int) error {
	if partial, ok := result.(interface{ ErrorAt(index, size int) error }); ok {
		return partial.ErrorAt(index, len(info.Deliveries))
	}
	return result
}

// SettleInfo describes a verdict or a recall to a hook.
type SettleInfo struct {
	Group, Namespace, ClientID string

	Action SettleAction

	// Message is a copy without its Body. Of a recalled one only Topic and ID are known.
	Message *Message

	// Checked says that the broker asked for the verdict.
	Checked bool

	// Addr, Region and TraceOff are as in [SendResult]. A recall has only Addr.
	Addr, Region string
	TraceOff     bool
}

// SettleAction is what a producer wants done with a message that a broker holds back.
type SettleAction string

// The actions.
const (
	SettleCommit   SettleAction = "commit"
	SettleRollback SettleAction = "rollback"
	SettleUnknown  SettleAction = "unknown" // no request is made, and the broker will ask
	SettleRecall   SettleAction = "recall"
)

// Event is something that happened in the background. Fields that do not apply
// to its Kind are zero.
type Event struct {
	Kind   EventKind
	Group  string
	Queue  Queue // only its Topic, for an event about a whole topic or about a retry
	Offset int64
	Count  int64 // messages affected
	MsgID  string
	Err    error

	// RetryQueue is where a retry is stored, at Offset. Queue then names the topic that it was sent to.
	RetryQueue Queue
}

// EventKind names an event. Its text is the log message.
type EventKind string

// The kinds of event.
const (
	// EventRequestFailed: a background request failed and will be repeated.
	// Err matches [ErrAccessDenied] when credentials have stopped working.
	EventRequestFailed EventKind = "request failed"
	// EventTopicMissing: a subscribed topic does not exist yet.
	EventTopicMissing EventKind = "topic does not exist yet"
	// EventFilterConflict: the member stays out of its group, because its
	// filter would skip messages that the live members want.
	EventFilterConflict EventKind = "staying out of the group: filter conflict"
	// EventModeConflict: the member stays out of its group until the members
	// that consume in the other mode, by pull or by POP, have left.
	EventModeConflict EventKind = "staying out of the group: its members use another request mode"
	// EventFilterUnchecked: ACL denied that comparison, and the member joined.
	EventFilterUnchecked EventKind = "could not compare filters with the group"
	// EventTopicsDiffer: members of one group subscribe to different topics, and some are
	// other clients or of an older release. Some queues are then not read.
	EventTopicsDiffer EventKind = "members subscribe to different topics"
	// EventRetriesWait: retries of a topic have been set aside, and no live member subscribes to it.
	EventRetriesWait EventKind = "retries wait for a member with their topic"
	// EventDuplicateClientID: a broker still lists a closed connection of this member. Beside
	// other clients, which count it twice, some queues wait until that ends, up to 2 min.
	EventDuplicateClientID EventKind = "member is listed twice"
	// EventPanic: a handler, middleware, hook or callback panicked. Err has the stack.
	EventPanic EventKind = "panic recovered"
	// EventHookChangeIgnored: a Send hook changed more than a message's Properties.
	// Err names the field. Each producer reports each field once.
	EventHookChangeIgnored EventKind = "a send hook's change was ignored"
	// EventCallbackStuck: send callbacks have been running for over a second,
	// and hold the room of Count messages among the pending sends.
	EventCallbackStuck EventKind = "send callbacks are blocked or slow"
	// EventHandlerOverdue: a handler keeps running past its deadline.
	EventHandlerOverdue EventKind = "handler ignores its deadline"
	// EventQueueStuck: fetching has stopped behind an unsettled message.
	EventQueueStuck EventKind = "queue is stuck behind a message"
	// EventHandOverSlow: a queue has been changing hands for 10 s, since its last owner
	// still runs a handler. That member names the message; the next owner reports it too.
	EventHandOverSlow EventKind = "hand-over waits for a handler"
	// EventLockLost: an ordered consumer lost a queue's lock and stopped delivering from it.
	EventLockLost EventKind = "queue lock lost"
	// EventLeaseLost: a popped message's invisible time could not be renewed. Its
	// handler's context has ended, and the broker delivers it again.
	EventLeaseLost EventKind = "message lease lost"
	// EventOffsetMoved: the queue's position jumped to Offset, by a reset, because
	// the broker deleted Count unconsumed messages, or because it lost the queue's end.
	EventOffsetMoved EventKind = "offset moved"
	// EventUndecodable: a stored message does not decode. Err matches [ErrCorrupt].
	EventUndecodable EventKind = "message does not decode"
	// EventDeadLettered: a message went to the group's dead-letter queue.
	EventDeadLettered EventKind = "message dead-lettered"
	// EventDropped: a broadcasting consumer gave up on a message.
	EventDropped EventKind = "message dropped"
	// EventBacklogSkipped: Count messages were skipped to catch up.
	EventBacklogSkipped EventKind = "backlog skipped"
	// EventTraceDropped: package msgtrace lost Count trace records. No message is affected.
	EventTraceDropped EventKind = "trace records dropped"
)

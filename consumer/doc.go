// Package consumer receives messages from RocketMQ.
//
// Most programs make a [Push] consumer with [NewPush], subscribe a [Handler] to a topic,
// and call [Push.Run]. With a [Pull] or a [Simple] consumer, the application asks for
// messages itself.
//
// All consumers deliver at least once. A message is "settled" when it has been
// handled, or the broker has taken it for a retry or as a dead letter. A queue's
// committed offset never passes an unsettled message.
//
// The running consumers of a group, its "members", divide the queues of their topics
// among them. When a queue moves to another member, the old owner finishes the messages
// that it has started and commits before the new owner begins. So a restart that
// goes through Shutdown repeats no message.
//
// A push consumer in [ModePop] and a simple consumer own no queues. The broker hands
// them single messages, and delivers a message again if it is not acked in time.
package consumer

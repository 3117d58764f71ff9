// Package history records what producers and consumers did in a run, and checks
// that against the promises of docs/reliability.md. It uses no cluster and no clock,
// so the events may come from one simulated process or from the logs of many real ones.
package history

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Kind says what an [Event] tells, and so which of its fields are set.
type Kind string

// A producer records Sending before its call, and one of the four results
// after it or in its callback. An error from SendAsync itself is a result too.
const (
	Sending    Kind = "sending" // Client, Msg, Queue.Topic; Tag, Key, Due and InTransaction if they apply
	Acked      Kind = "acked"   // Msg, Queue
	NotDurable Kind = "not durable"
	NotStored  Kind = "not stored"
	Unknown    Kind = "unknown"

	// Committed and RolledBack are the decision of Msg's local transaction.
	Committed  Kind = "committed"
	RolledBack Kind = "rolled back"
)

// TooLarge is the Note of a Sending whose message is over the brokers' size limit, and so must be refused.
const TooLarge = "too large"

// A consumer records Started as it gets a message, and Handled or Failed before
// the SDK can learn the result. All have Client, Group, Msg, Queue and Offset.
const (
	Started Kind = "started" // also Call
	Handled Kind = "handled"
	Failed  Kind = "failed"
)

// What brokers and offset stores saw.
const (
	// Stored is the copy of Msg at Queue and Offset. It may be recorded at any
	// time, such as by reading the topics and the retry topics after the run.
	Stored Kind = "stored"
	// SetAside: Group's copy at Queue and Offset was accepted for a retry or
	// for the dead-letter queue, or was reported as dropped. Without a Queue,
	// it is a copy of Msg that no handler got.
	SetAside Kind = "set aside"
	// DeadLettered: Msg is in Group's dead-letter queue, or was reported as dropped.
	DeadLettered Kind = "dead-lettered"
	// Commit: a broker or an offset store was given Offset for Group and Queue.
	Commit Kind = "commit"
	// Marker: a broker was given Offset for a queue of Group's retry topic that does not
	// exist. It is a store time by which consumers recognise a topic, and commits nothing.
	Marker Kind = "marker"
	// Leased: a POP took Group's copy at Queue and Offset. The broker now answers for it, so commits may pass it.
	Leased Kind = "leased"
	// Ack: a broker was told that Group is done with the popped copy at Queue and Offset.
	Ack Kind = "ack"
	// Lagging: when the run ended, Group had committed Queue only up to Offset.
	Lagging Kind = "lagging"
)

// What the run did to the system.
const (
	Fault       Kind = "fault"        // any that has no kind of its own; Note names it
	FaultEnded  Kind = "fault ended"  // a Fault without a Client; only a run with a [Load] needs these
	Crashed     Kind = "crashed"      // Client is gone, with the handlers that it ran
	Frozen      Kind = "frozen"       // Client stands still, with the handlers that it runs
	Thawed      Kind = "thawed"       // Client is about to go on
	LocksLost   Kind = "locks lost"   // Queue.Broker is about to start again
	QueuesAdded Kind = "queues added" // to Queue.Topic; this is no fault
	Healed      Kind = "healed"       // every fault is over
	Leaked      Kind = "leaked"       // Note says what outlived a shutdown
)

// Event is one line of a history.
type Event struct {
	At     time.Time
	Kind   Kind
	Client string // one life of one producer or consumer
	Group  string
	Msg    string // the message's id; one Sending for each
	Queue  rocketmq.Queue
	Offset int64

	Tag           string
	Key           string // the sharding key
	Due           time.Time
	InTransaction bool
	Call          int64 // of Client's handler; a batch shares one
	Note          string
}

// ResultOf returns the event for what a send of msg has returned.
func ResultOf(msg string, result rocketmq.SendResult, err error) (Event, error) {
	e := Event{Kind: Acked, Msg: msg, Queue: result.Queue, Offset: result.QueueOffset}
	if err == nil {
		return e, nil
	}
	failure, ok := errors.AsType[*rocketmq.SendError](err)
	if !ok {
		return e, fmt.Errorf("a send's error has no outcome: %w", err)
	}
	e.Note, e.Kind = err.Error(), map[rocketmq.Outcome]Kind{
		rocketmq.OutcomeUnknown: Unknown, rocketmq.OutcomeNotStored: NotStored, rocketmq.OutcomeStored: NotDurable,
	}[failure.Outcome]
	return e, nil
}

// OfCopy returns an event about the stored copy that d came from.
func OfCopy(kind Kind, group string, d *rocketmq.Delivery) Event {
	return Event{Kind: kind, Group: group, Msg: d.ID, Queue: d.Queue, Offset: d.QueueOffset}
}

// firstMarkerID is the lowest queue id under which consumers store a [Marker].
const firstMarkerID = 1 << 30

// OfCommit returns the event for a request that stores an offset.
func OfCommit(request *remote.Command) (Event, error) {
	var h remote.UpdateOffsetHeader
	err := request.Fields.Decode(&h)
	e := Event{Kind: Commit, Group: h.Group, Queue: rocketmq.Queue{Topic: h.Topic, Broker: h.Broker, ID: h.QueueID}, Offset: h.Offset}
	if h.Topic == names.Retry(h.Group) && h.QueueID >= firstMarkerID {
		e.Kind = Marker
	}
	return e, err
}

func (e Event) String() string {
	words := []string{e.At.UTC().Format("15:04:05.000000"), string(e.Kind), e.Msg}
	if e.Queue.Topic != "" && e.Queue.Broker != "" {
		words = append(words, fmt.Sprintf("%s@%d", e.Queue, e.Offset))
	} else {
		words = append(words, e.Queue.Broker)
	}
	for _, field := range [][2]string{{"key", e.Key}, {"group", e.Group}, {"client", e.Client}} {
		if field[1] != "" {
			words = append(words, field[0]+"="+field[1])
		}
	}
	return strings.Join(strings.Fields(strings.Join(append(words, e.Note), " ")), " ")
}

// Package history holds what happened in a run of producers and consumers to
// the promises of docs/reliability.md. It knows no cluster and no clock: the
// events may come from one simulated process or from the logs of many real ones.
package history

import (
	"fmt"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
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
	// for the dead-letter queue, or was reported as dropped.
	SetAside Kind = "set aside"
	// DeadLettered: Msg is in Group's dead-letter queue, or was reported as dropped.
	DeadLettered Kind = "dead-lettered"
	// Commit: a broker or an offset store was given Offset for Group and Queue.
	Commit Kind = "commit"
	// Lagging: when the run ended, Group had committed Queue only up to Offset.
	Lagging Kind = "lagging"
)

// What the run did to the system.
const (
	Fault       Kind = "fault"        // any that has no kind of its own; Note names it
	Crashed     Kind = "crashed"      // Client is gone, with the handlers that it ran
	LocksLost   Kind = "locks lost"   // Queue.Broker is about to start again
	QueuesAdded Kind = "queues added" // to Queue.Topic; this is no fault
	Healed      Kind = "healed"       // every fault is over
	Leaked      Kind = "leaked"       // Note says what outlived a shutdown
)

// Event is one line of a history.
type Event struct {
	At     time.Time      `json:"at"`
	Kind   Kind           `json:"kind"`
	Client string         `json:"client,omitzero"` // one life of one producer or consumer
	Group  string         `json:"group,omitzero"`
	Msg    string         `json:"msg,omitzero"` // the message's id; one Sending for each
	Queue  rocketmq.Queue `json:"queue,omitzero"`
	Offset int64          `json:"offset,omitzero"`

	Tag           string    `json:"tag,omitzero"`
	Key           string    `json:"key,omitzero"` // the sharding key
	Due           time.Time `json:"due,omitzero"`
	InTransaction bool      `json:"inTransaction,omitzero"`
	Call          int64     `json:"call,omitzero"` // of Client's handler; a batch shares one
	Note          string    `json:"note,omitzero"`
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

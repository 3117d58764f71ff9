// Package load is the part of the benchmark that runs in a Go client's process.
// The Java client's program does the same in Java.
//
// A client gets a Job as a line of JSON on its standard input, runs it, and
// answers with a Result. It lives through all the rounds of one workload, so it
// stays warm. A Java client goes on to the next workload.
package load

import "time"

// Kind is what a workload does.
type Kind string

// The kinds of workload.
const (
	Sync        Kind = "sync"
	Async       Kind = "async"
	Oneway      Kind = "oneway"
	Timer       Kind = "timer"
	Transaction Kind = "transaction" // each of which commits at once
	Request     Kind = "request"     // which a consumer in the same process answers
	Lines       Kind = "lines"       // piped to our command's "send --lines"
	Push        Kind = "push"
	Batch       Kind = "batch"
	Pull        Kind = "pull"
	Pop         Kind = "pop"     // a push consumer in POP mode
	Latency     Kind = "latency" // from the start of a send to its handler

	// The three steps of a [Service].
	StartService Kind = "start" // starts its clients, and has each group consume a few messages
	Idle         Kind = "idle"  // measures the process while nothing is sent
	Wake         Kind = "wake"  // times messages to its idle queues
)

// Drains reports whether the workload consumes a backlog.
func (k Kind) Drains() bool { return k == Push || k == Batch || k == Pull || k == Pop }

// BatchSize is the size of a batch handler's batches, and of a pull consumer's polls.
const BatchSize = 32

// Order says which deliveries wait for each other. Without one, none do.
type Order string

// The orders. The official clients can keep a key's order only by keeping its queue's.
const (
	ByQueue Order = "queue"
	ByKey   Order = "key"
)

// Spec is what a client does in every round of a workload.
type Spec struct {
	Kind     Kind
	BodySize int
	Parallel int   `json:",omitempty"` // senders, or async messages in flight
	Rate     int   `json:",omitempty"` // messages a second; 0 means as many as possible
	Backlog  int64 `json:",omitempty"` // of a workload, the messages to store; of a job, the deliveries to wait for
	Groups   int   `json:",omitempty"` // of a service, which has Parallel producers

	ShardingKeys bool `json:",omitempty"` // each message has one of 1,000

	// ColdStart gives each job a process of its own, which is timed from its start
	// until the result. So the client answers without shutting down.
	ColdStart bool `json:",omitempty"`

	// The rest is for push consumers.
	Order        Order         `json:",omitempty"`
	Broadcasting bool          `json:",omitempty"`
	Filter       string        `json:",omitempty"` // the one tag to subscribe to; default: all
	ReadsBody    bool          `json:",omitempty"` // the handler takes a checksum of each body
	HandlerTime  time.Duration `json:",omitempty"` // for which the handler sleeps
	FailEvery    int64         `json:",omitempty"` // see Fails
}

// Fails reports whether the handler fails the first delivery of the message at a queue offset.
func (s *Spec) Fails(offset int64) bool { return s.FailEvery > 0 && offset%s.FailEvery == 0 }

// Job is one round of a workload.
type Job struct {
	Spec
	Access

	Workload    string // its name
	Topics      []string
	Group       string   // new for each round
	Tuned       bool     // use the client's best settings, and not its defaults
	Seconds     float64  // a drain ends earlier, at Backlog
	FirstOffset int64    // which the group has committed in each queue
	Bodies      []string // to send, in place of random bytes
}

// Duration is Seconds.
func (j Job) Duration() time.Duration { return time.Duration(j.Seconds * float64(time.Second)) }

// Result is what a round achieved. A drain is timed from its first delivery.
type Result struct {
	Messages   int64 // acknowledged or delivered
	Failed     int64
	OffsetSum  int64 // of the deliveries, to check them against the broker's queues
	Seconds    float64
	CPUSeconds float64
	P50, P99   float64 // milliseconds
	Allocs     float64 // Java cannot count them
	AllocBytes float64
	Goroutines int // at the end

	BrokerCPUSeconds float64 // the runner fills it in
}

// Package load is the part of the benchmark that runs in a Go client's process.
// The Java client's program does the same in Java.
//
// A client gets a Job as a line of JSON on its standard input, runs it, and
// answers with a Result. It lives through all the rounds of one workload, so it
// stays warm.
package load

import (
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"runtime/pprof"
)

// Kind is what a workload does.
type Kind string

// The kinds of workload.
const (
	Sync    Kind = "sync"
	Async   Kind = "async"
	Oneway  Kind = "oneway"
	Timer   Kind = "timer"
	Push    Kind = "push"
	Batch   Kind = "batch"
	Pull    Kind = "pull"
	Latency Kind = "latency" // from the start of a send to its handler
)

// Drains reports whether the workload consumes a backlog.
func (k Kind) Drains() bool { return k == Push || k == Batch || k == Pull }

// BatchSize is the size of a batch handler's batches, and of a pull consumer's polls.
const BatchSize = 32

// Job is one round of a workload.
type Job struct {
	Kind        Kind
	NamesrvAddr string
	Topics      []string
	Group       string // new for each round
	Tuned       bool   // use the client's best settings, and not its defaults

	BodySize int
	Parallel int     // senders, or async messages in flight
	Rate     int     // messages a second; 0 means as many as possible
	Seconds  float64 // a drain ends earlier, at Backlog
	Backlog  int64
}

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

	BrokerCPUSeconds float64 // the runner fills it in
}

// Serve runs jobs until the input ends. If BENCHMARK_CPU_PROFILE names a file, it profiles them into that.
func Serve(run func(Job) (Result, error)) {
	if path := os.Getenv("BENCHMARK_CPU_PROFILE"); path != "" {
		profile, err := os.Create(path)
		if err == nil {
			err = pprof.StartCPUProfile(profile)
		}
		if err != nil {
			log.Fatal(err)
		}
		defer pprof.StopCPUProfile()
	}
	if err := serve(run); err != nil {
		panic(err)
	}
}

func serve(run func(Job) (Result, error)) error {
	for jobs, results := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout); ; {
		var job Job
		if err := jobs.Decode(&job); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		result, err := run(job)
		if err == nil {
			err = results.Encode(result)
		}
		if err != nil {
			return err
		}
	}
}

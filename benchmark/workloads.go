package main

import (
	"slices"

	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/load"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

// workload is one row of the report.
type workload struct {
	Name  string
	Title string
	Set   string // "main", "extra" or "scale"

	Kind     load.Kind
	BodySize int
	Parallel int   `json:",omitempty"`
	Rate     int   `json:",omitempty"`
	Backlog  int64 `json:",omitempty"`
	Topics   int
	Queues   int // of each topic

	clients []string
}

var (
	peers    = []string{ours, officialGo, officialGoTuned, java, javaTuned}
	everyone = append(slices.Clone(peers), bare)
	alone    = []string{ours}
)

func workloads() []workload {
	all := []workload{
		{Name: "sync-1", Title: "1 sync sender, 1 KiB", Set: "main", Kind: load.Sync, Parallel: 1, clients: everyone},
		{Name: "sync-100", Title: "100 sync senders, 1 KiB", Set: "main", Kind: load.Sync, Parallel: 100, clients: everyone},
		{Name: "async-1k", Title: "async, 1 KiB", Set: "main", Kind: load.Async, Parallel: 1000, clients: append(slices.Clone(peers), javaLargeBatches, bare)},
		{Name: "async-128", Title: "async, 128 B", Set: "main", Kind: load.Async, Parallel: 1000, BodySize: 128, clients: everyone},
		{Name: "push", Title: "push consumer, 2 million × 1 KiB", Set: "main", Kind: load.Push, Backlog: 2_000_000, clients: everyone},

		{Name: "batch", Title: "batch handler, 500,000 × 1 KiB", Set: "extra", Kind: load.Batch, Backlog: 500_000, clients: peers},
		{Name: "pull", Title: "pull consumer, 200,000 × 1 KiB", Set: "extra", Kind: load.Pull, Backlog: 200_000, clients: peers},
		{Name: "oneway", Title: "oneway at 5,000/s, 1 KiB", Set: "extra", Kind: load.Oneway, Parallel: 1, Rate: 5000, clients: peers},
		{Name: "latency", Title: "send to handler at 200/s, 1 KiB", Set: "extra", Kind: load.Latency, Parallel: 1, Rate: 200, clients: peers},

		// Last of those with peers, because the broker goes on filing timers for a while.
		{Name: "timer", Title: "100 timer senders, 1 KiB", Set: "main", Kind: load.Timer, Parallel: 100, clients: everyone},
	}
	all = slices.Concat(all,
		atScale("queues-100", "100 queues", workload{Queues: 100, Backlog: 500_000}),
		atScale("queues-1000", "1,000 queues", workload{Queues: 1000, Backlog: 500_000}),
		atScale("topics-100", "100 topics", workload{Topics: 100, Queues: 1, Backlog: 500_000}),
		atScale("topics-1000", "1,000 topics", workload{Topics: 1000, Queues: 1, Backlog: 500_000}),
		atScale("body-100k", "100 KiB bodies", workload{BodySize: 100 * kib, Backlog: 10_000}),
		atScale("body-1m", "1 MiB bodies", workload{BodySize: mib, Backlog: 1000}),
		atScale("backlog-500k", "a backlog of 500,000", workload{Backlog: 500_000})[1:],
		atScale("backlog-5m", "a backlog of 5 million", workload{Backlog: 5_000_000})[1:],
	)
	for i := range all {
		w := &all[i]
		w.Topics = max(w.Topics, 1)
		if w.BodySize == 0 {
			w.BodySize = kib
		}
		if w.Queues == 0 {
			w.Queues = 8
		}
	}
	return all
}

// atScale returns an async and a push workload of one shape, for our client alone.
func atScale(name, title string, shape workload) []workload {
	shape.Set, shape.clients = "scale", alone
	send, drain := shape, shape
	send.Name, send.Title, send.Kind, send.Parallel, send.Backlog = "async-"+name, "async, "+title, load.Async, 1000, 0
	drain.Name, drain.Title, drain.Kind = "push-"+name, "push consumer, "+title, load.Push
	return []workload{send, drain}
}

package main

import (
	"cmp"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/load"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	near = 5 * time.Millisecond
	far  = 30 * time.Millisecond
)

// workload is one row of the report.
type workload struct {
	Name  string
	Title string
	Set   string // "main", "wide", "extra", "scale" or "idle"

	load.Spec // by default with bodies of 1 KiB

	Topics    int           // default: 1
	Queues    int           // of each topic, on all brokers together; default: 8
	RoundTrip time.Duration `json:",omitempty"` // that a relay adds
	JSON      bool          `json:",omitempty"` // the bodies are JSON, which compresses, and not random
	Secure    bool          `json:",omitempty"` // the cluster has TLS and ACL, and our client has OpenTelemetry

	clients []string // default: peers
	heat    string   // the same for the sizes that are compared
}

var (
	alone     = []string{ours, otherBuild}
	goClients = slices.Concat(alone, []string{officialGo})
	peers     = slices.Concat(goClients, []string{java, javaTuned})
	withBare  = slices.Concat(peers, []string{bare})

	// Only the official Go client's consumers have settings to tune.
	withTunedGo = slices.Concat(goClients, []string{officialGoTuned, java, javaTuned})
)

var (
	syncSenders  = load.Spec{Kind: load.Sync, Parallel: 100}
	keyedSenders = load.Spec{Kind: load.Sync, Parallel: 100, ShardingKeys: true}
	asyncSender  = load.Spec{Kind: load.Async, Parallel: 1000}
	pushConsumer = load.Spec{Kind: load.Push, Backlog: 1_600_000}
)

// workloads are in the order in which they run. On each cluster, those after which the broker
// goes on working come last: retries, timers, POP's leases and the checks of transactions.
func workloads() []workload {
	return slices.Concat(set("main", mainSet), set("wide", wideSet), set("extra", extraSet), set("scale", scaleSet()), set("idle", idleSet))
}

// set fills in the defaults.
func set(name string, workloads []workload) []workload {
	workloads = slices.Clone(workloads)
	for i := range workloads {
		w := &workloads[i]
		w.Set, w.heat = name, cmp.Or(w.heat, w.Name)
		w.BodySize, w.Topics, w.Queues = cmp.Or(w.BodySize, kib), cmp.Or(w.Topics, 1), cmp.Or(w.Queues, 8)
		if w.clients == nil {
			w.clients = peers
		}
	}
	return workloads
}

var mainSet = []workload{
	// First, because a lone sender is slow to warm a JVM up.
	{Name: "sync-100", Title: "100 sync senders", Spec: syncSenders, clients: withBare},
	{Name: "sync-1", Title: "1 sync sender", Spec: load.Spec{Kind: load.Sync, Parallel: 1}, clients: withBare},
	{Name: "keyed-100", Title: "100 sync senders, 1,000 sharding keys", Spec: keyedSenders},
	{Name: "sync-100-topics", Title: "100 sync senders, 100 topics", Spec: syncSenders, Topics: 100},
	{Name: "sync-100-json", Title: "100 sync senders, 8 KiB of JSON", Spec: load.Spec{Kind: load.Sync, Parallel: 100, BodySize: 8 * kib}, JSON: true},
	{Name: "async-1k", Title: "async", Spec: asyncSender, clients: withBare},
	{Name: "async-128", Title: "async, 128 B", Spec: load.Spec{Kind: load.Async, Parallel: 1000, BodySize: 128}, clients: withBare},

	{Name: "push", Title: "consume a backlog", Spec: pushConsumer, clients: withBare},
	{Name: "in-order", Title: "consume in queue order", Spec: load.Spec{Kind: load.Push, Backlog: 1_200_000, Order: load.ByQueue}},
	{Name: "handler-5ms", Title: "consume with a 5 ms handler", Spec: load.Spec{Kind: load.Push, Backlog: 80_000, HandlerTime: 5 * time.Millisecond}},

	{Name: "sync-100-5ms", Title: "5 ms round trip: 100 sync senders", Spec: syncSenders, RoundTrip: near, clients: withBare},
	{Name: "keyed-100-5ms", Title: "5 ms round trip: 1,000 sharding keys", Spec: keyedSenders, RoundTrip: near},
	{Name: "async-5ms", Title: "5 ms round trip: async", Spec: asyncSender, RoundTrip: near, clients: withBare},
	{Name: "push-5ms", Title: "5 ms round trip: consume a backlog", Spec: load.Spec{Kind: load.Push, Backlog: 1_200_000}, RoundTrip: near},

	{Name: "timer", Title: "100 senders of timers", Spec: load.Spec{Kind: load.Timer, Parallel: 100}, clients: withBare},
	{Name: "transaction", Title: "100 senders of transactions", Spec: load.Spec{Kind: load.Transaction, Parallel: 100}},
}

var wideSet = []workload{
	{Name: "sync-100-128q", Title: "128 queues: 100 sync senders", Spec: syncSenders, Queues: 128},
	{Name: "async-128q", Title: "128 queues: async", Spec: asyncSender, Queues: 128},
	{Name: "push-128q", Title: "128 queues: consume a backlog", Spec: pushConsumer, Queues: 128},

	{Name: "sync-100-30ms", Title: "30 ms round trip: 100 sync senders", Spec: syncSenders, RoundTrip: far},
	{Name: "keyed-100-30ms", Title: "30 ms round trip: 1,000 sharding keys", Spec: keyedSenders, RoundTrip: far},
	{Name: "async-30ms", Title: "30 ms round trip: async", Spec: asyncSender, RoundTrip: far},
	{Name: "push-30ms", Title: "30 ms round trip: consume a backlog", Spec: load.Spec{Kind: load.Push, Backlog: 800_000}, RoundTrip: far},

	{Name: "filter", Title: "a filter that passes 1 in 20, 128 B", Spec: load.Spec{Kind: load.Push, Backlog: 6_400_000, BodySize: 128, Filter: rareTag}},
	{Name: "by-key", Title: "consume in key order", Spec: load.Spec{Kind: load.Push, Backlog: 1_200_000, Order: load.ByKey, ShardingKeys: true}},
	{
		Name: "by-key-5ms", Title: "consume in key order with a 5 ms handler",
		Spec: load.Spec{Kind: load.Push, Backlog: 80_000, Order: load.ByKey, ShardingKeys: true, HandlerTime: 5 * time.Millisecond},
	},
	{Name: "broadcast", Title: "broadcasting", Spec: load.Spec{Kind: load.Push, Backlog: 800_000, Broadcasting: true}},
	{Name: "request", Title: "100 senders of requests, with replies", Spec: load.Spec{Kind: load.Request, Parallel: 100}},

	{Name: "lines", Title: "the command's send --lines", Spec: load.Spec{Kind: load.Lines}, clients: []string{ours}},
	{Name: "first-send", Title: "process start to first send", Spec: load.Spec{Kind: load.Sync, Parallel: 1, ColdStart: true}},
	{Name: "first-delivery", Title: "process start to first delivery", Spec: load.Spec{Kind: load.Push, Backlog: 1, ColdStart: true}},
	{Name: "lines-30ms", Title: "30 ms round trip: send --lines", Spec: load.Spec{Kind: load.Lines}, RoundTrip: far, clients: []string{ours}},
	{Name: "first-send-30ms", Title: "30 ms round trip: start to first send", Spec: load.Spec{Kind: load.Sync, Parallel: 1, ColdStart: true}, RoundTrip: far},
	{Name: "first-delivery-30ms", Title: "30 ms round trip: start to first delivery", Spec: load.Spec{Kind: load.Push, Backlog: 1, ColdStart: true}, RoundTrip: far},
	{Name: "restart-30ms", Title: "30 ms round trip: the same in a group that has offsets", Spec: load.Spec{Kind: load.Push, Backlog: 9, ColdStart: true}, RoundTrip: far},

	{Name: "failing", Title: "a handler that fails 1 in 10", Spec: load.Spec{Kind: load.Push, Backlog: 800_000, FailEvery: 10}},
	{Name: "pop", Title: "consume on POP", Spec: load.Spec{Kind: load.Pop, Backlog: 320_000}, clients: []string{ours, java, javaTunedForPop}},

	{Name: "sync-100-secure", Title: "TLS, ACL, OpenTelemetry: 100 sync senders", Spec: syncSenders, Secure: true},
	{Name: "async-secure", Title: "TLS, ACL, OpenTelemetry: async", Spec: asyncSender, Secure: true},
	{Name: "push-secure", Title: "TLS, ACL, OpenTelemetry: consume a backlog", Spec: load.Spec{Kind: load.Push, Backlog: 800_000}, Secure: true},
}

var extraSet = []workload{
	{Name: "checksum", Title: "a handler that reads the body", Spec: load.Spec{Kind: load.Push, Backlog: 1_200_000, ReadsBody: true}, clients: alone},
	{Name: "batch", Title: "batch handler", Spec: load.Spec{Kind: load.Batch, Backlog: 1_200_000}, clients: withTunedGo},
	{Name: "pull", Title: "pull consumer", Spec: load.Spec{Kind: load.Pull, Backlog: 1_200_000}, clients: withTunedGo},
	{Name: "oneway", Title: "oneway at 5,000/s", Spec: load.Spec{Kind: load.Oneway, Parallel: 1, Rate: 5000}},
	{Name: "latency", Title: "send to handler at 200/s", Spec: load.Spec{Kind: load.Latency, Parallel: 1, Rate: 200}, clients: withTunedGo},
}

var idleSet = []workload{
	{Name: "idle-service", Title: "2 producers, 20 groups, 10 topics of 8 queues", Spec: load.Spec{Kind: load.Idle, Parallel: 2, Groups: 20}, Topics: 10, clients: goClients},
	{Name: "idle-queues", Title: "1 consumer of 4,000 queues", Spec: load.Spec{Kind: load.Idle, Parallel: 1, Groups: 1}, Queues: 4000, clients: goClients},
}

func scaleSet() []workload {
	queues := []workload{{Name: "queues-100", Title: "100 queues", Queues: 100}, {Name: "queues-1000", Title: "1,000 queues", Queues: 1000}}
	topics := []workload{{Name: "topics-100", Title: "100 topics", Topics: 100, Queues: 1}, {Name: "topics-1000", Title: "1,000 topics", Topics: 1000, Queues: 1}}
	bodies := []workload{
		{Name: "body-100k", Title: "100 KiB bodies", Spec: load.Spec{BodySize: 100 * kib, Backlog: 10_000}},
		{Name: "body-1m", Title: "1 MiB bodies", Spec: load.Spec{BodySize: mib, Backlog: 1000}},
	}
	backlogs := []workload{{Name: "backlog-500k", Title: "a backlog of 500,000"}, {Name: "backlog-5m", Title: "a backlog of 5 million", Spec: load.Spec{Backlog: 5_000_000}}}
	return slices.Concat(
		sendsAtScale(queues), drainsAtScale(queues),
		sendsAtScale(topics), drainsAtScale(topics),
		sendsAtScale(bodies), drainsAtScale(bodies),
		drainsAtScale(backlogs),
	)
}

func sendsAtScale(sizes []workload) []workload {
	return atScale(sizes, func(w *workload) {
		w.Name, w.Title, w.Kind, w.Parallel, w.Backlog = "async-"+w.Name, "async, "+w.Title, load.Async, 1000, 0
	})
}

func drainsAtScale(sizes []workload) []workload {
	return atScale(sizes, func(w *workload) {
		w.Name, w.Title, w.Kind, w.Backlog = "push-"+w.Name, "push consumer, "+w.Title, load.Push, cmp.Or(w.Backlog, 500_000)
	})
}

// atScale returns one heat, for our client alone.
func atScale(sizes []workload, complete func(*workload)) []workload {
	heat := slices.Clone(sizes)
	for i := range heat {
		complete(&heat[i])
		heat[i].clients, heat[i].heat = alone, heat[0].Name
	}
	return heat
}

// heats groups the workloads whose rounds alternate.
func heats(workloads []workload) [][]workload {
	return groupNeighbours(workloads, func(a, b workload) bool { return a.heat == b.heat })
}

// byCluster groups the workloads that share a cluster. Each set gets a new one, so that the stores do not add up on the disk.
func byCluster(workloads []workload) [][]workload {
	return groupNeighbours(workloads, func(a, b workload) bool { return a.Set == b.Set && a.Secure == b.Secure })
}

func groupNeighbours(workloads []workload, together func(a, b workload) bool) (all [][]workload) {
	for i, w := range workloads {
		if i == 0 || !together(workloads[i-1], w) {
			all = append(all, nil)
		}
		all[len(all)-1] = append(all[len(all)-1], w)
	}
	return all
}

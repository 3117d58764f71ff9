package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"encoding/xml"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/load"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
	"github.com/rocketmqgo/rocketmq-go/internal/test/realcluster"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcert"
)

func TestMain(m *testing.M) {
	// The workloads mostly wait, so more of them than there are cores can run at once.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	m.Run()
}

// The embedded broker says nothing about speed. This shows that every client runs and is counted.
func TestEveryClientRunsAndIsReported(t *testing.T) {
	t.Parallel()
	o := options{
		launch:    useRunning(brokertest.Start(t).NamesrvAddr()),
		workloads: regexp.MustCompile("^(sync-100|idle-service)$"), clients: regexp.MustCompile(""), other: "..",
		idleTime: 100 * time.Millisecond,
		rounds:   1, roundTime: 100 * time.Millisecond, warmUpTime: 100 * time.Millisecond, out: t.TempDir(),
	}
	var tables strings.Builder
	if err := benchmark(t.Context(), o, &tables); err != nil {
		t.Fatal(err)
	}
	var saved report
	data, _ := os.ReadFile(filepath.Join(o.out, "results.json"))
	chart, _ := os.ReadFile(filepath.Join(o.out, "chart.svg"))
	if json.Unmarshal(data, &saved) != nil || xml.Unmarshal(chart, new(struct{})) != nil || len(saved.Rows[0].Clients) != 6 || len(saved.Idle) != 3 {
		t.Fatalf("it saved:\n%s\n%s", data, chart)
	}
	for _, s := range saved.Rows[0].Clients {
		if s.Rate.Median <= 0 || s.P99.Median < s.P50.Median || s.PeakMiB <= 0 && !isJava(s.Client) || !strings.Contains(tables.String(), "| "+s.Client+" |") {
			t.Errorf("%+v is reported as:\n%s", s, &tables)
		}
	}
	for _, row := range saved.Idle {
		if row.Connections < 2 || row.Goroutines < 20 || row.P50 <= 0 || !strings.Contains(tables.String(), row.Workload.Title+" | "+row.Client+" |") {
			t.Errorf("%+v is reported as:\n%s", row, &tables)
		}
	}
}

// launchEmbedded stands in for RocketMQ, with TLS and ACL if they are asked for.
func launchEmbedded(_ context.Context, want realcluster.Config) (access load.Access, stop func(), err error) {
	var config broker.Config
	if want.ACL {
		certs, err := testcert.New()
		if err != nil {
			return access, nil, err
		}
		access = load.Access{AuthorityPEM: certs.AuthorityPEM, AccessKey: "benchmark", SecretKey: "benchmark-secret"}
		config.TLS = &tls.Config{Certificates: certs.ServerConfig().Certificates}
		config.Users = []broker.User{{AccessKey: access.AccessKey, SecretKey: access.SecretKey, Admin: true}}
	}
	started, err := broker.Start(config)
	if err != nil {
		return access, nil, err
	}
	access.NamesrvAddr = started.NamesrvAddr()
	return access, func() { started.Close() }, nil
}

// A round that the broker's offsets do not confirm is an error, so this checks each client's counts too.
func TestEveryMainAndWideWorkloadRunsOnTheGoClients(t *testing.T) {
	t.Parallel()
	for part := range slices.Chunk(slices.Concat(set("main", mainSet), set("wide", wideSet)), 9) {
		t.Run("from "+part[0].Name, func(t *testing.T) {
			t.Parallel()
			runOnTheGoClients(t, part)
		})
	}
}

func runOnTheGoClients(t *testing.T, workloads []workload) {
	var names []string
	for _, w := range workloads {
		names = append(names, w.Name)
	}
	o := options{
		launch: launchEmbedded, workloads: regexp.MustCompile("^(" + strings.Join(names, "|") + ")$"), clients: regexp.MustCompile("^(ours|official Go|bare socket)$"),
		rounds: 1, roundTime: time.Millisecond, warmUpTime: 100 * time.Millisecond, maxBacklog: 2560, out: t.TempDir(),
	}
	var tables strings.Builder
	if err := benchmark(t.Context(), o, &tables); err != nil {
		t.Error(err)
	}
	for _, w := range workloads {
		if !strings.Contains(tables.String(), "| "+w.Title+" | ours |") {
			t.Errorf("the tables lack %s", w.Name)
		}
		ratios := regexp.MustCompile(`\| ` + regexp.QuoteMeta(w.Title) + ` \| [\w ,]+ \| [\d.]+× \| [\d.]+× \|`)
		if slices.Contains(w.clients, officialGo) && !ratios.MatchString(tables.String()) {
			t.Errorf("the tables lack the ratios of rate and CPU for %s", w.Name)
		}
	}
}

func TestCountsThatTheBrokerDoesNotConfirmAreRefused(t *testing.T) {
	send, drain, failing := load.Spec{Kind: load.Async}, load.Spec{Kind: load.Push}, load.Spec{Kind: load.Push, FailEvery: 10}
	stored := backlog{9, 9, 10, 10}
	for _, test := range []struct {
		spec   load.Spec
		result load.Result
		grown  int64
		ok     bool
	}{
		{send, load.Result{Messages: 10}, 10, true},
		{send, load.Result{Messages: 11}, 10, false},
		{send, load.Result{Failed: 10}, 10, false},
		{drain, load.Result{Messages: 4, OffsetSum: 38}, 0, true},
		{drain, load.Result{Messages: 3, OffsetSum: 38}, 0, false},
		{drain, load.Result{Messages: 4, OffsetSum: 37}, 0, false},
		{failing, load.Result{Messages: 4, OffsetSum: 38}, 2, true},
		{failing, load.Result{Messages: 4, OffsetSum: 38}, 1, false},
	} {
		if err := verify(load.Job{Spec: test.spec}, test.result, test.grown, stored); (err == nil) != test.ok {
			t.Errorf("%+v: %v", test, err)
		}
	}
}

func TestTheTailOfABacklogBeginsAtOneOffsetInEveryQueue(t *testing.T) {
	all := backlog{0, 0, 20, 20, 40, 40}
	for n, want := range map[int]backlog{1: {40, 40}, 2: {40, 40}, 3: {20, 20, 40, 40}, 100: all} {
		if got := all.tail(n); !slices.Equal(got, want) {
			t.Errorf("the last %d are %v, want %v", n, got, want)
		}
	}
}

func TestJSONBodiesAreValidAndOfTheirSize(t *testing.T) {
	for _, body := range jsonBodies(8 * kib) {
		if len(body) != 8*kib || !json.Valid([]byte(body)) {
			t.Fatalf("%d bytes: %s", len(body), body)
		}
	}
}

func TestSummaryHasTheMedianAndComparesWithTheBestPeer(t *testing.T) {
	at := func(client string, rates ...int64) summary {
		var rounds []load.Result
		for _, n := range rates {
			rounds = append(rounds, load.Result{Messages: n, Seconds: 1, CPUSeconds: 1})
		}
		return summarize(client, rounds, 1)
	}
	var tables strings.Builder
	report{Rows: []row{{Workload: workload{Title: "w"}, Clients: []summary{
		at(ours, 9000, 1000, 6000), at(java, 2000, 4000), at(officialGo, 1000), at(bare, 1234567), at(otherBuild, 10_000, 2000, 4000),
	}}}}.writeTables(&tables)
	for _, want := range []string{"| w | Java | 2.00× | 0.44× |  | 411.52× | 6.00× | 6,000 | 167 |  |", "| w | 0.90× | 0.50× – 1.50× | 1.11× |", "| ours | 6,000 | 1,000 – 9,000 |", "| 1,230,000 |"} {
		if !strings.Contains(tables.String(), want) {
			t.Errorf("the tables lack %q:\n%s", want, &tables)
		}
	}
}

func TestOnlyTheTwoSizesOfOneWorkloadAlternate(t *testing.T) {
	for _, heat := range heats(workloads()) {
		want := 1
		if heat[0].Set == "scale" {
			want = 2
		}
		if len(heat) != want || heat[0].Kind != heat[want-1].Kind {
			t.Errorf("these run together: %+v", heat)
		}
	}
}

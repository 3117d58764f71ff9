package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/load"
)

// report is the JSON output, and the source of the table and the chart.
type report struct {
	Machine string
	Rows    []row
	Idle    []idleRow `json:",omitempty"`
}

type row struct {
	Workload workload
	Clients  []summary
}

// summary is one client's rounds of one workload.
type summary struct {
	Client    string
	Rate      spread  // messages a second
	P50, P99  spread  // milliseconds
	CPU       spread  // microseconds for each message
	BrokerCPU spread  // likewise
	Allocs    spread  // for each message; 0 for Java
	PeakMiB   float64 // 0 for Java
	Failed    int64
	RawRounds []load.Result
}

type spread struct{ Median, Min, Max float64 }

func spreadOf(values []float64) spread {
	slices.Sort(values)
	last := len(values) - 1
	return spread{(values[last/2] + values[(last+1)/2]) / 2, values[0], values[last]}
}

func rate(r load.Result) float64    { return float64(r.Messages) / r.Seconds }
func cpuEach(r load.Result) float64 { return r.CPUSeconds * 1e6 / float64(r.Messages) }

func summarize(client string, rounds []load.Result, peakMiB float64) summary {
	over := func(value func(load.Result) float64) spread {
		var values []float64
		for _, r := range rounds {
			values = append(values, value(r))
		}
		return spreadOf(values)
	}
	s := summary{
		Client: client, PeakMiB: peakMiB, RawRounds: rounds, Rate: over(rate), CPU: over(cpuEach),
		P50:       over(func(r load.Result) float64 { return r.P50 }),
		P99:       over(func(r load.Result) float64 { return r.P99 }),
		BrokerCPU: over(func(r load.Result) float64 { return r.BrokerCPUSeconds * 1e6 / float64(r.Messages) }),
		Allocs:    over(func(r load.Result) float64 { return r.Allocs / float64(r.Messages) }),
	}
	for _, r := range rounds {
		s.Failed += r.Failed
	}
	return s
}

// of returns a client's summary, or zeros if it did not run.
func (r row) of(client string) summary {
	if i := slices.IndexFunc(r.Clients, func(s summary) bool { return s.Client == client }); i >= 0 {
		return r.Clients[i]
	}
	return summary{}
}

// bestPeer returns the peer with the lowest cost, or zeros if none ran.
func (r row) bestPeer(cost func(summary) float64) (best summary) {
	for _, s := range r.Clients {
		if isPeer(s.Client) && (best.Client == "" || cost(s) < cost(best)) {
			best = s
		}
	}
	return best
}

// ratio divides two medians. It returns 0 if either is missing.
func ratio(a, b spread) float64 {
	if b.Median == 0 {
		return 0
	}
	return a.Median / b.Median
}

// againstOtherBuild returns the ratios of our rounds to the same rounds of the other build, or zeros if either is missing.
func (r row) againstOtherBuild(value func(load.Result) float64) spread {
	mine, other := r.of(ours).RawRounds, r.of(otherBuild).RawRounds
	ratios := make([]float64, min(len(mine), len(other)))
	if len(ratios) == 0 {
		return spread{}
	}
	for i := range ratios {
		ratios[i] = value(mine[i]) / value(other[i])
	}
	return spreadOf(ratios)
}

// comparison returns the cells that set our client beside the best peer.
func (r row) comparison() []string {
	mine := r.of(ours)
	fastest := r.bestPeer(func(s summary) float64 { return -s.Rate.Median })
	cheapest := r.bestPeer(func(s summary) float64 { return s.CPU.Median })
	steadiest := r.bestPeer(func(s summary) float64 { return s.P99.Median })
	speed := figure(mine.Rate.Median)
	if r.Workload.ColdStart {
		speed = figure(mine.P50.Median) + " ms"
	}
	official := r.of(officialGo)
	if r.Workload.Rate > 0 { // it is set, not measured
		fastest, official = summary{}, summary{}
	}
	return []string{
		r.Workload.Title, fastest.Client, times(ratio(mine.Rate, fastest.Rate)), times(ratio(mine.CPU, cheapest.CPU)), times(ratio(mine.P99, steadiest.P99)),
		times(ratio(r.of(bare).Rate, fastest.Rate)), times(ratio(mine.Rate, official.Rate)), speed, figure(mine.CPU.Median), figure(mine.BrokerCPU.Median),
	}
}

func (r report) writeTables(w io.Writer) {
	t := newTable(w, 2, "Workload", "Fastest peer", "Rate", "CPU", "p99", "Bare socket", "Against official Go", "Our messages/s", "Our CPU µs", "Broker's CPU µs")
	for _, row := range r.Rows {
		if row.of(ours).Client != "" {
			t.row(row.comparison()...)
		}
	}

	t = newTable(w, 1, "Ours against the other build, round by round", "Rate", "Lowest and highest", "CPU for each message")
	for _, row := range r.Rows {
		if faster := row.againstOtherBuild(rate); faster.Median > 0 {
			t.row(row.Workload.Title, times(faster.Median), times(faster.Min)+" – "+times(faster.Max), times(row.againstOtherBuild(cpuEach).Median))
		}
	}

	t = newTable(w, 2, "Workload", "Client", "Messages/s", "Slowest and fastest round", "p50 ms", "p99 ms", "CPU µs", "Broker's CPU µs", "Allocations", "Peak MiB", "Failed")
	for _, row := range r.Rows {
		title := row.Workload.Title
		for _, s := range row.Clients {
			t.row(title, s.Client, figure(s.Rate.Median), figure(s.Rate.Min)+" – "+figure(s.Rate.Max), figure(s.P50.Median), figure(s.P99.Median),
				figure(s.CPU.Median), figure(s.BrokerCPU.Median), figure(math.Round(s.Allocs.Median*100)/100), figure(s.PeakMiB), figure(float64(s.Failed)))
			title = ""
		}
	}
	writeIdleTable(w, r.Idle)
}

// table writes Markdown. Its head comes with the first row, so an empty table is left out.
type table struct {
	w    io.Writer
	head string
}

// newTable aligns the first textColumns to the left, and the rest to the right.
func newTable(w io.Writer, textColumns int, titles ...string) *table {
	rule := slices.Concat(slices.Repeat([]string{"---"}, textColumns), slices.Repeat([]string{"--:"}, len(titles)-textColumns))
	return &table{w, "\n" + tableLine(titles) + tableLine(rule)}
}

func (t *table) row(cells ...string) {
	fmt.Fprint(t.w, t.head, tableLine(cells))
	t.head = ""
}

func tableLine(cells []string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

// times writes a ratio. Zero is blank.
func times(factor float64) string {
	if factor == 0 {
		return ""
	}
	return fmt.Sprintf("%.2f×", factor)
}

// figure rounds to three significant digits and groups thousands. Zero is blank.
func figure(value float64) string {
	if value == 0 {
		return ""
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	text := strconv.FormatFloat(rounded, 'f', -1, 64)
	for at := len(text) - 3; rounded >= 1000 && at > 0; at -= 3 {
		text = text[:at] + "," + text[at:]
	}
	return text
}

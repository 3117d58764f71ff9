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
}

type row struct {
	Workload workload
	Clients  []summary
}

// summary is one client's rounds of one workload.
type summary struct {
	Client    string
	Rate      spread // messages a second
	P50, P99  spread // milliseconds
	CPU       spread // microseconds for each message
	BrokerCPU spread // likewise
	Allocs    spread // for each message; 0 for Java
	PeakMiB   float64
	Failed    int64
	RawRounds []load.Result
}

type spread struct{ Median, Min, Max float64 }

func rate(r load.Result) float64    { return float64(r.Messages) / r.Seconds }
func cpuEach(r load.Result) float64 { return r.CPUSeconds * 1e6 / float64(r.Messages) }

func summarize(client string, rounds []load.Result, peakMiB float64) summary {
	over := func(value func(load.Result) float64) spread {
		var values []float64
		for _, r := range rounds {
			values = append(values, value(r))
		}
		slices.Sort(values)
		last := len(values) - 1
		return spread{(values[last/2] + values[(last+1)/2]) / 2, values[0], values[last]}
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

// against returns our median over the best of the peers' medians, or 0 if either is missing.
func (r row) against(value func(summary) spread, best func([]float64) float64) float64 {
	var mine float64
	var theirs []float64
	for _, s := range r.Clients {
		if s.Client == ours {
			mine = value(s).Median
		} else if isPeer(s.Client) {
			theirs = append(theirs, value(s).Median)
		}
	}
	if len(theirs) == 0 || best(theirs) == 0 {
		return 0
	}
	return mine / best(theirs)
}

func (r report) writeTables(w io.Writer) {
	line := func(cells ...string) { fmt.Fprintln(w, "| "+strings.Join(cells, " | ")+" |") }
	times := func(ratio float64) string {
		if ratio == 0 {
			return ""
		}
		return fmt.Sprintf("%.2f×", ratio)
	}
	line("Ours against the best peer in each column", "Rate", "CPU for each message", "p99")
	line("---", "--:", "--:", "--:")
	for _, row := range r.Rows {
		if faster := row.against(func(s summary) spread { return s.Rate }, slices.Max); faster > 0 {
			if row.Workload.Rate > 0 {
				faster = 0 // it is set, not measured
			}
			line(row.Workload.Title, times(faster),
				times(row.against(func(s summary) spread { return s.CPU }, slices.Min)),
				times(row.against(func(s summary) spread { return s.P99 }, slices.Min)))
		}
	}

	fmt.Fprintln(w)
	line("Workload", "Client", "Messages/s", "Slowest and fastest round", "p50 ms", "p99 ms", "CPU µs", "Broker's CPU µs", "Allocations", "Peak MiB", "Failed")
	line(append([]string{"---", "---"}, slices.Repeat([]string{"--:"}, 9)...)...)
	for _, row := range r.Rows {
		title := row.Workload.Title
		for _, s := range row.Clients {
			line(title, s.Client, figure(s.Rate.Median), figure(s.Rate.Min)+" – "+figure(s.Rate.Max), figure(s.P50.Median), figure(s.P99.Median),
				figure(s.CPU.Median), figure(s.BrokerCPU.Median), figure(math.Round(s.Allocs.Median*100)/100), figure(s.PeakMiB), figure(float64(s.Failed)))
			title = ""
		}
	}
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

// Benchmark runs the same workloads on our client, the official Go client, the
// official Java client and a bare socket, against real brokers. It prints a
// table, and writes JSON and a chart. It needs Linux, a JDK and Maven.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/load"
)

type options struct {
	launch                launcher
	workloads, clients    *regexp.Regexp
	other                 string
	rounds                int
	maxBacklog            int64
	roundTime, warmUpTime time.Duration
	settleTime, idleTime  time.Duration
	out                   string
}

// entered returns the clients that run a workload.
func (o *options) entered(w workload) []string {
	return slices.DeleteFunc(slices.Clone(w.clients), func(client string) bool {
		if client == otherBuild {
			return o.other == ""
		}
		return !o.clients.MatchString(client)
	})
}

func main() {
	o := options{launch: launchRocketMQ, workloads: regexp.MustCompile("^main$"), clients: regexp.MustCompile("")}
	pattern := func(into **regexp.Regexp) func(string) error {
		return func(text string) (err error) {
			*into, err = regexp.Compile("(?i)^(" + text + ")$")
			return err
		}
	}
	flag.Func("namesrv", "use the cluster at this `address`, of one broker unless all workloads are idle, and leave gigabytes of topics in it (default: start RocketMQ "+rocketMQVersion+")", func(addr string) error {
		o.launch = useRunning(addr)
		return nil
	})
	flag.Func("workloads", "a `regexp` for the names of workloads, or of their sets: main, wide, extra, scale, idle (default main)", pattern(&o.workloads))
	flag.Func("clients", "a `regexp` for the names of clients (default: all)", pattern(&o.clients))
	flag.StringVar(&o.other, "other", "", "also run our client as built from the checkout in this `directory`, and compare the two round by round")
	flag.IntVar(&o.rounds, "rounds", 3, "measured rounds of each workload, on each client")
	flag.DurationVar(&o.roundTime, "time", 3*time.Second, "length of a round")
	flag.Int64Var(&o.maxBacklog, "max-backlog", 0, "store at most this many `messages` for a consumer, as for a quick trial (default: no limit)")
	flag.DurationVar(&o.warmUpTime, "warm-up", 20*time.Second, "length of a JVM's first warm-up; its later ones take a half or a quarter as long, and a Go client's a twentieth")
	flag.DurationVar(&o.settleTime, "settle", 45*time.Second, "how long an idle workload waits before it is measured")
	flag.DurationVar(&o.idleTime, "idle-time", time.Minute, "how long an idle workload is measured")
	flag.StringVar(&o.out, "out", "results", "`directory` for results.json and chart.svg")
	flag.Parse()

	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := benchmark(ctx, o, os.Stdout)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func benchmark(ctx context.Context, o options, tables io.Writer) error {
	chosen := slices.DeleteFunc(workloads(), func(w workload) bool {
		return !o.workloads.MatchString(w.Name) && !o.workloads.MatchString(w.Set) || len(o.entered(w)) == 0
	})
	if len(chosen) == 0 || o.rounds < 1 || o.maxBacklog < 0 {
		return errors.New("nothing to run: -workloads and -clients must match one, -rounds must be at least 1, and -max-backlog not negative")
	}
	if err := os.MkdirAll(o.out, 0o755); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "rocketmq-benchmark-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	log.Print("building the clients")
	r := runner{options: o}
	withJava := slices.ContainsFunc(chosen, func(w workload) bool { return slices.ContainsFunc(o.entered(w), isJava) })
	withCommand := slices.ContainsFunc(chosen, func(w workload) bool { return w.Kind == load.Lines })
	if r.programs, err = buildPrograms(ctx, dir, o.other, withJava, withCommand); err != nil {
		return err
	}

	results := report{Machine: fmt.Sprintf("%s/%s, %d CPUs, %s", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())}
	defer func() { results.writeTables(tables) }() // a failure keeps what was measured before it
	for _, group := range byCluster(chosen) {
		if err = errors.Join(err, r.runOnOneCluster(ctx, group, &results)); ctx.Err() != nil {
			break
		}
	}
	return err
}

func (r *runner) runOnOneCluster(ctx context.Context, workloads []workload, results *report) error {
	access, stop, err := r.launch(ctx, clusterFor(workloads[0]))
	if err != nil {
		return err
	}
	defer stop()
	if r.cluster, err = connect(ctx, access); err != nil {
		return err
	}
	defer r.cluster.Close()
	if workloads[0].Kind != load.Idle {
		return r.runHeats(ctx, workloads, results)
	}
	results.Idle, err = r.runIdle(ctx, workloads)
	return errors.Join(err, results.save(r.out))
}

func (r report) save(dir string) error {
	data, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "results.json"), data, 0o644),
		os.WriteFile(filepath.Join(dir, "chart.svg"), []byte(r.chart()), 0o644),
	)
}

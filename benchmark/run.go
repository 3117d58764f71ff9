package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/load"
	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/relay"
)

// coldStartsEachRound makes up for a cold start being a single message.
const coldStartsEachRound = 3

type runner struct {
	options
	cluster  *cluster
	programs programs

	// A JVM serves one workload after another, since its compiler needs long to finish.
	jvms map[string]*process
}

// entrant is one client on one workload.
type entrant struct {
	client   string
	process  *process // nil if each round has its own
	row      *row
	job      load.Job
	backlog  backlog
	rounds   []load.Result
	bestRate float64
}

// runHeats goes on after a workload that fails, so that one failure does not cost a long run.
func (r *runner) runHeats(ctx context.Context, workloads []workload, results *report) (failures error) {
	if brokers := len(r.cluster.brokers); brokers != 1 {
		return fmt.Errorf("the workloads are for one broker, and the cluster has %d", brokers)
	}
	r.jvms = map[string]*process{}
	defer r.stopJVMs()
	for _, heat := range heats(workloads) {
		rows, err := r.run(ctx, heat)
		if err != nil {
			log.Print(err)
			r.stopJVMs() // one may have ended
		}
		results.Rows = append(results.Rows, rows...)
		if failures = errors.Join(failures, err, results.save(r.out)); ctx.Err() != nil {
			break
		}
	}
	return failures
}

func (r *runner) stopJVMs() {
	for _, jvm := range r.jvms {
		jvm.stop()
	}
	clear(r.jvms)
}

// run gives each client a warm-up and then its rounds, on workloads that are to be compared.
// They take turns, in a new order each round, so that a slow spell or a busy disk hits all alike.
func (r *runner) run(ctx context.Context, heat []workload) ([]row, error) {
	rows := make([]row, len(heat))
	var entrants []*entrant
	var processes []*process
	for i, w := range slices.Backward(heat) { // a small backlog behind a large one might count as on disk
		rows[i].Workload = w
		job, stored, err := r.prepare(ctx, w)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", w.Name, err)
		}
		if w.RoundTrip > 0 {
			distant, err := r.cluster.startRelay(relay.Config{RoundTrip: w.RoundTrip})
			if err != nil {
				return nil, err
			}
			defer distant.Close()
			job.NamesrvAddr = distant.NamesrvAddr
		}
		for _, client := range r.entered(w) {
			e := &entrant{client: client, row: &rows[i], job: job, backlog: stored}
			if entrants = append(entrants, e); isOneShot(w.Spec) {
				continue
			}
			if e.process = r.jvms[client]; e.process == nil {
				if e.process, err = r.programs.start(ctx, client); err != nil {
					return nil, err
				}
			}
			if isJava(client) {
				r.jvms[client] = e.process
			} else {
				defer e.process.stop()
			}
			processes = append(processes, e.process)
		}
	}
	rounds := r.rounds
	if heat[0].ColdStart {
		rounds *= coldStartsEachRound
	}
	for round := range rounds + 1 {
		for _, i := range rand.Perm(len(entrants)) {
			if err := r.takeTurn(ctx, entrants[i], processes, round); err != nil {
				return nil, err
			}
		}
	}
	for _, e := range entrants {
		var peak float64
		if e.process != nil && !isJava(e.client) { // a JVM's may be that of an earlier workload
			var err error
			if peak, err = e.process.peakMiB(); err != nil {
				return nil, err
			}
		}
		e.row.Clients = append(e.row.Clients, summarize(e.client, e.rounds, peak))
	}
	return rows, nil
}

// prepare makes a workload's topics and its backlog.
func (r *runner) prepare(ctx context.Context, w workload) (job load.Job, stored backlog, err error) {
	job = load.Job{Spec: w.Spec, Access: r.cluster.access, Workload: w.Name}
	if r.maxBacklog > 0 {
		job.Backlog = min(job.Backlog, r.maxBacklog)
	}
	if w.JSON {
		job.Bodies = jsonBodies(w.BodySize)
	}
	if job.Topics, err = r.cluster.createTopics(ctx, w.Topics, w.Queues); err != nil || !w.Kind.Drains() {
		return job, nil, err
	}
	log.Printf("%s: storing the backlog", w.Name)
	stored, err = r.cluster.fill(ctx, job, w.Queues)
	job.Backlog = int64(len(stored))
	return job, stored, err
}

// takeTurn runs and logs one round, of which number 0 is the warm-up.
func (r *runner) takeTurn(ctx context.Context, e *entrant, all []*process, round int) (err error) {
	w, label := e.row.Workload, "warm-up"
	if w.Kind == load.Latency || w.Kind == load.Request { // their consumers must not get an earlier round's messages
		if e.job.Topics, err = r.cluster.createTopics(ctx, 1, w.Queues); err != nil {
			return err
		}
	}
	var result load.Result
	if round == 0 {
		result, err = r.warmUp(ctx, e)
	} else {
		result, err = r.round(ctx, e, all)
		label, e.rounds = fmt.Sprint("round ", round), append(e.rounds, result)
	}
	if err != nil {
		return fmt.Errorf("%s, %s: %w", w.Name, e.client, err)
	}
	if result.Messages > 0 {
		e.bestRate = max(e.bestRate, rate(result))
	}
	log.Printf("%s, %s: %-18s %9s/s %7.2f µs of CPU each, p99 %.2f ms", w.Name, label, e.client, figure(rate(result)), cpuEach(result), result.P99)
	return nil
}

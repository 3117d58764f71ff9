package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/load"
)

// drainLimit ends the round of a client that has stalled, whose count then fails the check.
const drainLimit = 5 * time.Minute

type runner struct {
	options
	cluster  *cluster
	programs programs
}

// run gives each client a warm-up and then its rounds. The clients take turns,
// in a new order each round, so that a slow spell or a busy disk hits all alike.
func (r *runner) run(ctx context.Context, w workload) (row, error) {
	job := load.Job{Kind: w.Kind, NamesrvAddr: r.namesrvAddr, BodySize: w.BodySize, Parallel: w.Parallel, Rate: w.Rate, Backlog: w.Backlog}
	var err error
	if job.Topics, err = r.cluster.createTopics(ctx, w.Topics, w.Queues); err != nil {
		return row{}, err
	}
	count := r.rounds
	if w.Kind.Drains() {
		count = r.drains
		log.Printf("%s: storing the backlog", w.Name)
		if err := r.cluster.fill(ctx, job, w.Queues); err != nil {
			return row{}, err
		}
	}

	var processes []*process
	for _, client := range slices.DeleteFunc(slices.Clone(w.clients), func(client string) bool { return !r.wants(client) }) {
		p, err := r.programs.start(ctx, client)
		if err != nil {
			return row{}, err
		}
		defer p.stop()
		processes = append(processes, p)
	}
	rounds := make([][]load.Result, len(processes))
	for round := range count + 1 {
		for _, i := range rand.Perm(len(processes)) {
			result, err := r.round(ctx, processes[i], processes, job, w, round == 0)
			if err != nil {
				return row{}, fmt.Errorf("%s, %s: %w", w.Name, processes[i].name, err)
			}
			label := "warm-up"
			if round > 0 {
				label, rounds[i] = fmt.Sprintf("round %d/%d", round, count), append(rounds[i], result)
			}
			log.Printf("%s, %s: %-18s %9s/s %7.2f µs of CPU each, p99 %.2f ms", w.Name, label, processes[i].name, figure(rate(result)), cpuEach(result), result.P99)
		}
	}

	summed := row{Workload: w}
	for i, p := range processes {
		peak, err := p.peakMiB()
		if err != nil {
			return row{}, err
		}
		summed.Clients = append(summed.Clients, summarize(p.name, rounds[i], peak))
	}
	return summed, nil
}

// round runs one job, and checks its count against the broker's offsets.
func (r *runner) round(ctx context.Context, p *process, all []*process, job load.Job, w workload, warmUp bool) (result load.Result, err error) {
	job.Group, job.Seconds = r.cluster.newName(), r.roundTime.Seconds()
	switch {
	case warmUp:
		job.Seconds, job.Rate = r.warmUpTime.Seconds(), min(job.Rate*25, 5000) // a light load would leave a JVM cold
		if !isJava(p.name) {
			job.Seconds /= 10
		}
	case job.Kind.Drains():
		job.Seconds = drainLimit.Seconds()
	}
	if job.Kind == load.Latency { // the official clients would replay a young topic's history
		if job.Topics, err = r.cluster.createTopics(ctx, 1, w.Queues); err != nil {
			return result, err
		}
	}
	before, err := r.cluster.measure(ctx, job)
	if err != nil {
		return result, err
	}
	if warmUp {
		return r.repeat(p, job)
	}
	cpuBefore, beforeErr := cpuBeside(all)
	if result, err = p.run(job); err != nil {
		return result, err
	}
	after, err := r.cluster.measure(ctx, job) // so the work that was left behind counts too
	cpuAfter, afterErr := cpuBeside(all)
	if job.Rate == 0 { // a light load is lost in the broker's idle work
		result.BrokerCPUSeconds = max(cpuAfter-cpuBefore, 0)
	}
	return result, cmp.Or(err, beforeErr, afterErr, verify(job, result, before, after))
}

// repeat runs a job until its time is used, since the drain of a small backlog ends early. It returns the first result.
func (r *runner) repeat(p *process, job load.Job) (load.Result, error) {
	end := time.Now().Add(job.Duration())
	first, err := p.run(job)
	for err == nil && time.Now().Before(end) {
		job.Group, job.Seconds = r.cluster.newName(), time.Until(end).Seconds()
		_, err = p.run(job)
	}
	return first, err
}

func verify(job load.Job, result load.Result, before, after extent) error {
	stored := after.messages - before.messages
	switch {
	case result.Messages == 0:
		return fmt.Errorf("no message got through, and %d failed", result.Failed)
	case job.Kind.Drains() && (result.Messages != after.messages || result.OffsetSum != after.offsetSum):
		return fmt.Errorf("it got %d messages whose offsets add up to %d; the broker has %d and %d",
			result.Messages, result.OffsetSum, after.messages, after.offsetSum)
	case !job.Kind.Drains() && stored < result.Messages:
		return fmt.Errorf("it counted %d messages, and the broker's offsets grew by only %d", result.Messages, stored)
	default:
		return nil
	}
}

package main

import (
	"cmp"
	"context"
	"time"

	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/load"
)

const (
	// drainLimit ends the round of a client that has stalled, whose count then fails the check.
	drainLimit = 5 * time.Minute

	// leastDrain keeps a round from being a single pull after a slow warm-up.
	leastDrain = 1000
)

// round runs one job, and checks its count against the broker's offsets.
func (r *runner) round(ctx context.Context, e *entrant, all []*process) (result load.Result, err error) {
	job := e.job
	var want backlog
	if job.Kind.Drains() {
		want = e.nextDrain(e.bestRate * r.roundTime.Seconds())
		job = drainOf(job, want)
	} else if !job.ColdStart { // with no time, a sender sends one message
		job.Seconds = r.roundTime.Seconds()
	}
	before, err := r.cluster.stored(ctx, job)
	if err != nil {
		return result, err
	}
	if job.Group, err = r.cluster.newGroup(ctx, job, e.row.Workload.Queues); err != nil {
		return result, err
	}
	cpuBefore, beforeErr := cpuBeside(all)
	if result, err = r.runJob(ctx, e, job); err != nil {
		return result, err
	}
	grown, err := r.cluster.grownBy(ctx, job, result, before) // so the work that was left behind counts too
	cpuAfter, afterErr := cpuBeside(all)
	if job.Rate == 0 && !job.ColdStart { // a light load is lost in the broker's idle work
		result.BrokerCPUSeconds = max(cpuAfter-cpuBefore, 0)
	}
	return result, cmp.Or(err, beforeErr, afterErr, verify(job, result, grown, want))
}

// nextDrain returns about n messages of the backlog, so that fast and slow clients can be given the same time.
// A broadcasting consumer gets it all, since it ignores the broker's offsets, and so do the workloads that compare sizes.
func (e *entrant) nextDrain(n float64) backlog {
	if w := e.row.Workload; w.Broadcasting || w.Set == "scale" {
		return e.backlog
	}
	if e.job.ColdStart { // if the backlog has more, the group is one that has read those
		return e.backlog.tail(1)
	}
	return e.backlog.tail(max(int(n), leastDrain))
}

// drainOf makes a job consume all of want. A drain is sized beforehand and not cut short by time,
// because the official Go client can panic if it is shut down while a pull brings it messages.
func drainOf(job load.Job, want backlog) load.Job {
	job.FirstOffset, job.Backlog, job.Seconds = want[0], int64(len(want)), drainLimit.Seconds()
	return job
}

// warmUp repeats a job until its time is used, since a drain may end early. It returns the result with the most messages.
func (r *runner) warmUp(ctx context.Context, e *entrant) (largest load.Result, err error) {
	if err := r.cluster.awaitFiled(ctx); err != nil {
		return largest, err
	}
	job := e.job
	job.Rate = min(job.Rate*25, 5000) // a light load would leave a JVM cold
	if e.process != nil {
		job.Seconds = r.warmUpTimeOf(e.process, job.Kind).Seconds()
		e.process.warm[job.Kind] = true
	}
	var rateSoFar float64
	for end := time.Now().Add(job.Duration()); ; {
		if job.Kind.Drains() {
			job = drainOf(job, e.nextDrain(rateSoFar*job.Seconds))
		}
		if job.Group, err = r.cluster.newGroup(ctx, job, e.row.Workload.Queues); err != nil {
			return largest, err
		}
		result, err := r.runJob(ctx, e, job)
		if result.Messages > largest.Messages {
			largest, rateSoFar = result, rate(result)
		}
		if job.Seconds = time.Until(end).Seconds(); err != nil || job.Seconds <= 0 {
			return largest, err
		}
	}
}

// warmUpTimeOf gives a JVM less time as its compiler has less left to do.
func (r *runner) warmUpTimeOf(p *process, kind load.Kind) time.Duration {
	switch {
	case !isJava(p.name):
		return r.warmUpTime / 20
	case p.warm[kind]:
		return r.warmUpTime / 4
	case len(p.warm) > 0:
		return r.warmUpTime / 2
	default:
		return r.warmUpTime
	}
}

func (r *runner) runJob(ctx context.Context, e *entrant, job load.Job) (load.Result, error) {
	switch {
	case job.ColdStart:
		return r.programs.coldStart(ctx, e.client, job)
	case job.Kind == load.Lines:
		return r.programs.sendLines(ctx, job)
	default:
		return e.process.run(job)
	}
}

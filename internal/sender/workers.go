package sender

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/rocketmqgo/rocketmq-go"
)

const maxIdleWorkers = singleSlots

// job is a flight to make, or callbacks to run.
type job struct {
	flight    *flight
	callbacks line
}

// workers run each job at once, on a goroutine that is kept for the next one.
// Slots and the budget bound their number.
type workers struct {
	work    func(job)
	jobs    chan job
	idle    atomic.Int32
	running sync.WaitGroup
}

func newWorkers(work func(job)) *workers { return &workers{work: work, jobs: make(chan job)} }

// start never blocks.
func (w *workers) start(j job) {
	select {
	case w.jobs <- j:
	default:
		w.running.Add(1)
		go w.run(j)
	}
}

func (w *workers) startIfAny(callbacks line) {
	if callbacks.first != nil {
		w.start(job{callbacks: callbacks})
	}
}

func (w *workers) run(j job) {
	defer w.running.Done()
	for more := true; more; {
		w.work(j)
		if more = w.idle.Add(1) <= maxIdleWorkers; more {
			j, more = <-w.jobs
		}
		w.idle.Add(-1)
	}
}

// stop waits for the workers. No job may be started any more.
func (w *workers) stop() {
	close(w.jobs)
	w.running.Wait()
}

// work runs a job. Callbacks come after the slot is free, so a slow one delays no request.
func (s *Sender) work(j job) {
	if j.flight != nil {
		j.callbacks = s.fly(context.Background(), j.flight)
	}
	if j.callbacks.first == nil {
		return
	}
	loan := s.budget.release(j.callbacks)
	defer s.budget.repay(loan)
	s.callAllBack(&j.callbacks)
}

// callAllBack goes on even after a callback has ended its goroutine, as t.Fatal does.
func (s *Sender) callAllBack(due *line) {
	defer func() {
		if due.first != nil {
			s.callAllBack(due)
		}
	}()
	for m := due.first; m != nil; m = due.first {
		for m.ridersDone < len(m.riders) {
			s.callRidersBack(m)
		}
		due.remove(m)
		s.callOwnBack(m)
	}
}

func (s *Sender) callOwnBack(m *message) {
	callback := m.callback
	defer m.cohort.leave()
	defer s.Session.Recover()
	result, err := s.conclude(m)
	s.callBack(callback, &result, err)
}

func (s *Sender) callBack(callback func(rocketmq.SendResult, error), result *rocketmq.SendResult, err error) {
	if callback != nil {
		callback(*result, err)
	} else if err != nil {
		s.Session.Log.Error("an async send without a callback failed", "msg_id", result.MsgID, "error", err)
	}
}

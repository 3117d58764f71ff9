package consumer

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/panjf2000/ants/v2"
)

const (
	// growthStep is how long messages must wait with every worker busy before the pool grows.
	growthStep = 100 * time.Millisecond

	// rateSlack lets the rate limit make up for a late timer, but not for idle time.
	rateSlack = 10 * time.Millisecond
)

// pool is the sink of a push consumer. A worker takes batch after batch until
// there is none, and another is woken only while work is left over, so a fast
// handler costs few switches between goroutines. The engine's mutex guards it.
type pool struct {
	*engine
	config PushConfig

	goroutines *ants.Pool // unbounded: limit bounds the workers. It exists from the first message on.
	busy       sync.WaitGroup
	closed     bool
	all, spare []*worker

	least, most int
	limit       int // between the two
	workers     int
	seeking     int // workers that are about to look for a batch
	growth      *time.Timer

	spacing   time.Duration // between two messages; 0 without a rate limit
	nextStart time.Time
	pacing    *time.Timer
}

func (p *pool) wakeLocked() {
	if p.seeking > 0 || p.pacing != nil || p.ready.empty() {
		return
	}
	if p.workers >= p.limit {
		if p.growth == nil && p.limit < p.most {
			p.growth = time.AfterFunc(growthStep, p.grow)
		}
		return
	}
	var w *worker
	if last := len(p.spare) - 1; last >= 0 {
		w, p.spare = p.spare[last], p.spare[:last]
	} else {
		w = newWorker(p)
	}
	if p.submitLocked(w.task) {
		p.workers++
		p.seeking++
	}
}

// submitLocked runs task, which must end with p.busy.Done, unless the pool is closed.
func (p *pool) submitLocked(task func()) bool {
	if p.closed {
		return false
	}
	if p.goroutines == nil {
		p.goroutines, _ = ants.NewPool(-1) // fails only on bad options
	}
	p.busy.Add(1)
	_ = p.goroutines.Submit(task) // fails only when full or released
	return true
}

func (p *pool) grow() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.growth = nil
	if p.workers >= p.limit && !p.ready.empty() {
		p.limit = min(p.limit+max(p.limit/4, 1), p.most)
	}
	p.wakeLocked()
}

// nextLocked gives a seeking worker its batch, or reports that it should end.
func (p *pool) nextLocked(w *worker, now time.Time) bool {
	w.owner, w.batch = nil, w.batch[:0]
	if p.workers <= p.limit && p.handling.Err() == nil && p.mayStartLocked(now) {
		w.owner, w.batch = p.takeLocked(w.batch, 0)
	}
	p.seeking--
	if w.owner == nil {
		p.workers--
		p.limit = max(p.least, min(p.limit, p.workers))
		p.spare = append(p.spare, w)
		return false
	}
	if p.spacing > 0 {
		if earliest := now.Add(-rateSlack); p.nextStart.Before(earliest) {
			p.nextStart = earliest
		}
		p.nextStart = p.nextStart.Add(time.Duration(len(w.batch)) * p.spacing)
	}
	p.wakeLocked()
	return true
}

// mayStartLocked applies the rate limit before a message is taken, so that a hand-over never waits for it.
func (p *pool) mayStartLocked(now time.Time) bool {
	if p.spacing == 0 || !now.Before(p.nextStart) {
		return true
	}
	if p.pacing == nil {
		p.pacing = time.AfterFunc(p.nextStart.Sub(now), func() { p.locked(p.stopPacingLocked) })
	}
	return false
}

func (p *pool) stopPacingLocked() {
	if p.pacing != nil {
		p.pacing.Stop()
		p.pacing = nil
	}
	p.wakeLocked()
}

func (p *pool) setThreads(least, most int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.least, p.most, p.limit = least, most, min(max(p.limit, least), most)
	p.wakeLocked()
}

func (p *pool) setRate(perSecond float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.spacing, p.nextStart = 0, time.Time{}
	if perSecond > 0 {
		p.spacing = time.Duration(float64(time.Second) / perSecond)
	}
	p.stopPacingLocked()
}

func (p *pool) close(ctx context.Context) {
	p.locked(func() {
		p.closed = true
		p.stopPacingLocked()
		if p.growth != nil {
			p.growth.Stop()
		}
		for _, w := range p.all {
			w.watchdog.Stop()
		}
	})
	waitFor(ctx, &p.busy)
	if p.goroutines != nil {
		_ = p.goroutines.ReleaseContext(yielding{ctx}) // a handler that ignores its context ends when it will
	}
}

// yielding lets the goroutines run that ReleaseContext waits for. It polls its
// context in a loop that never blocks, and so would hold a processor until it is preempted.
type yielding struct{ context.Context }

func (c yielding) Done() <-chan struct{} {
	runtime.Gosched()
	return c.Context.Done()
}

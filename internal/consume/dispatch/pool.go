package dispatch

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/panjf2000/ants/v2"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
)

const (
	// growthStep is how long messages must wait with every worker busy before the pool grows.
	growthStep = 20 * time.Millisecond

	// idleLife is how long the ants pool is kept without work. Its timers would
	// wake an idle process three times a second.
	idleLife = 5 * time.Second
)

// Config sets up a [Pool].
type Config struct {
	MinWorkers, MaxWorkers int
	RateLimit              float64       // messages a second; 0 for none
	Timeout                time.Duration // of one call
	Policy                 RetryPolicy
}

// Pool runs handlers on an ants pool, whose capacity bounds them. A worker takes
// batch after batch until there is none, and another is started only while work
// is left over, so a fast handler costs few switches between goroutines.
type Pool struct {
	config    Config
	scheduler *Scheduler
	rate      rateLimit
	watchdog  watchdog
	observers *Observers

	wake     wakeup.Signal // for the dispatcher
	tasks    sync.WaitGroup
	looking  atomic.Int32 // workers that are about to look for a batch
	workers  atomic.Int32
	limit    atomic.Int32 // between least and most; written under mu
	capacity atomic.Int32 // likewise

	mu          sync.Mutex
	goroutines  *ants.Pool // nil while the pool is idle
	least, most int
	spare       []*worker
	growth      *time.Timer
	closed      bool
}

// NewPool returns a pool that has no goroutine until there is a message.
func NewPool(config Config) *Pool {
	p := &Pool{config: config, wake: wakeup.New()}
	p.scheduler, p.rate.onFree = NewScheduler(p.wantWorker), p.wantWorker
	p.watchdog.timeout = config.Timeout
	p.SetWorkers(config.MinWorkers, config.MaxWorkers)
	p.SetRateLimit(config.RateLimit)
	return p
}

// Scheduler is where sources add themselves.
func (p *Pool) Scheduler() *Scheduler { return p.scheduler }

// Observe must be called before the first message.
func (p *Pool) Observe(o *Observers) { p.observers = o }

// SetWorkers changes the pool's size. Handlers over a lowered limit finish first.
func (p *Pool) SetWorkers(least, most int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.least, p.most = least, most
	p.setLimitLocked(int(p.limit.Load()))
	p.growSoonLocked()
}

// SetRateLimit takes 0 for no limit.
func (p *Pool) SetRateLimit(perSecond float64) { p.rate.set(perSecond) }

// Load returns how many handlers are running, and how many may.
func (p *Pool) Load() (running, limit int) { return p.watchdog.running(), int(p.limit.Load()) }

// Capacity returns how many handlers may run now, or after one step of growth if messages wait.
func (p *Pool) Capacity() int { return int(p.capacity.Load()) }

// RateLimit returns 0 for no limit.
func (p *Pool) RateLimit() float64 { return p.rate.perSecond() }

// RateWait returns how long the rate limit holds back the next message.
func (p *Pool) RateWait() time.Duration { return p.rate.wait() }

// wantWorker has one more worker look for a batch, unless one is about to.
func (p *Pool) wantWorker() {
	if p.looking.Load() > 0 || !p.scheduler.AnyReady() || p.rate.waiting.Load() || !p.looking.CompareAndSwap(0, 1) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.goroutines == nil && !p.closed {
		goroutines, _ := ants.NewPool(int(p.limit.Load()), ants.WithDisablePurge(true)) // fails only on bad options
		p.goroutines = goroutines
		p.tasks.Go(func() { p.dispatch(goroutines) })
	}
	p.wake.Notify()
}

// dispatch submits the workers that are wanted. That waits while the pool is full, which no source may.
func (p *Pool) dispatch(goroutines *ants.Pool) {
	defer goroutines.Release()
	idle := time.NewTicker(idleLife)
	defer idle.Stop()
	for used := false; ; {
		select {
		case <-p.wake:
			w := p.spareWorker()
			if w == nil {
				return
			}
			p.tasks.Add(1)
			used = true
			if goroutines.Submit(w.task) != nil { // Close has released the pool
				p.tasks.Done()
			}
		case <-idle.C:
			if !used && p.stopIfIdle() {
				return
			}
			used = false
		}
	}
}

// spareWorker returns nil once the pool is closed.
func (p *Pool) spareWorker() *worker {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil
	}
	p.growSoonLocked()
	last := len(p.spare) - 1
	if last < 0 {
		return newWorker(p)
	}
	w := p.spare[last]
	p.spare = p.spare[:last]
	return w
}

// workerDone takes back a worker that has found nothing to do, and shrinks the pool.
func (p *Pool) workerDone(w *worker) {
	p.mu.Lock()
	p.spare = append(p.spare, w)
	if left := p.workers.Add(-1); left < p.limit.Load() {
		p.setLimitLocked(int(left))
	}
	p.mu.Unlock()
	p.wantWorker()
}

func (p *Pool) stopIfIdle() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.workers.Load() > 0 || p.looking.Load() > 0 {
		return false
	}
	p.goroutines = nil
	return true
}

func (p *Pool) setLimitLocked(limit int) {
	limit = min(max(limit, p.least), p.most)
	p.capacity.Store(int32(min(grown(limit), p.most)))
	p.limit.Store(int32(limit))
	if p.goroutines != nil {
		p.goroutines.Tune(limit)
	}
}

func grown(limit int) int { return limit + max(limit/4, 1) }

func (p *Pool) isFull() bool { return p.workers.Load() >= p.limit.Load() }

func (p *Pool) growSoonLocked() {
	if p.growth == nil && !p.closed && p.isFull() && int(p.limit.Load()) < p.most {
		p.growth = time.AfterFunc(growthStep, p.grow)
	}
}

func (p *Pool) grow() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.growth = nil
	if limit := int(p.limit.Load()); p.isFull() && p.scheduler.AnyReady() && !p.rate.waiting.Load() {
		p.setLimitLocked(grown(limit))
	} else if p.looking.Load() > 0 { // a worker is waiting for its turn, and no other will be asked for meanwhile
		p.growSoonLocked()
	}
}

// Call runs handler on one message that is no source's, beside the workers.
func (p *Pool) Call(ctx context.Context, handler *Handler, d *rocketmq.Delivery) <-chan error {
	outcome := make(chan error, 1)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		outcome <- rocketmq.ErrClosed
		return outcome
	}
	p.tasks.Go(func() {
		err := errGoexit
		defer func() { outcome <- err }()
		w := &worker{pool: p, batch: Batch{Context: ctx, Handler: handler, Messages: []Message{{Delivery: d}}}}
		w.originals.Save(w.batch.Messages)
		err = w.call(time.Now())
	})
	return outcome
}

// Caller returns the source and the number of the messages whose handler was
// given ctx, if that is a handler of this pool and is still running.
func (p *Pool) Caller(ctx context.Context) (_ Source, messages int, ok bool) {
	c, ok := ctx.Value(callKey{}).(*callContext)
	if !ok || c.worker.pool != p {
		return nil, 0, false
	}
	c.worker.mu.Lock()
	defer c.worker.mu.Unlock()
	if c.ended.Load() {
		return nil, 0, false
	}
	return c.worker.source, c.worker.originals.Len(), true
}

// Close starts no more workers, and waits for those that run until ctx ends.
func (p *Pool) Close(ctx context.Context) {
	p.mu.Lock()
	p.closed = true
	if p.growth != nil {
		p.growth.Stop()
	}
	if p.goroutines != nil {
		p.goroutines.Release()
	}
	p.mu.Unlock()
	p.wake.Notify()
	p.rate.endWait()
	wakeup.WaitFor(ctx, &p.tasks) // a handler that ignores its context ends when it will
	p.watchdog.stop()
}

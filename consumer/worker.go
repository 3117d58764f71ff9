package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
)

// overdueGrace is how long after its deadline a handler is reported.
const overdueGrace = time.Second

var errGoexit = errors.New("the handler called runtime.Goexit")

// worker runs handlers. The pool keeps it between bursts, with its buffers and its timer.
type worker struct {
	pool     *pool
	task     func()
	watchdog *time.Timer
	contexts contextSlab

	// The engine's mutex guards the rest.
	owner      *owner // nil between batches
	began      time.Time
	watched    bool // the watchdog is set, though maybe for an earlier batch
	batch      []*entry
	deliveries []*rocketmq.Delivery
}

func newWorker(p *pool) *worker {
	w := &worker{pool: p}
	w.task = w.work
	w.watchdog = time.AfterFunc(time.Hour, w.reportOverdue)
	w.watchdog.Stop()
	p.all = append(p.all, w)
	return w
}

func (w *worker) work() {
	p, returned := w.pool, false
	defer p.busy.Done()
	defer func() {
		if !returned { // as t.Fatal in a handler does
			p.mu.Lock()
			defer p.mu.Unlock()
			w.finishLocked(errGoexit, time.Now(), 0)
			p.workers--
			p.spare = append(p.spare, w)
			p.wakeLocked()
		}
	}()

	now := time.Now()
	p.mu.Lock()
	for p.nextLocked(w, now) {
		o, first, start := w.owner, w.batch[0], now
		if w.began = start; !w.watched {
			w.watched = true
			w.watchdog.Reset(p.overdueAfter())
		}
		for _, e := range w.batch {
			w.deliveries = append(w.deliveries, o.handOutLocked(e))
		}
		p.mu.Unlock()

		parent := p.handling
		if o.ordered() {
			parent = o.work
		}
		err := p.call(w.contexts.next(parent, start, &p.config), &o.queue, first, w.deliveries)
		if err != nil && parent.Err() == nil {
			p.session.Log.Warn("handler failed", "queue", o.queue.String(), "offset", first.offset, "msg_id", first.id, "error", err)
		}
		took := time.Since(start) // one clock to read, where time.Now has two
		now = start.Add(took)

		p.mu.Lock()
		p.seeking++
		w.finishLocked(err, now, took)
	}
	p.mu.Unlock()
	returned = true
}

func (w *worker) finishLocked(err error, now time.Time, took time.Duration) {
	w.pool.concludeLocked(w.owner, w.batch, err, now, took)
	clear(w.batch)
	clear(w.deliveries)
	w.owner, w.deliveries = nil, w.deliveries[:0]
}

func (p *pool) overdueAfter() time.Duration {
	return max(p.config.ConsumeTimeout, p.config.ConsumeTimeout+overdueGrace) // the sum may overflow
}

// reportOverdue is the watchdog. Setting it for each message would cost more than looking again here.
func (w *worker) reportOverdue() {
	w.pool.mu.Lock()
	running, left := w.owner != nil && !w.pool.closed, w.pool.overdueAfter()-time.Since(w.began)
	if w.watched = running && left > 0; w.watched {
		w.watchdog.Reset(left)
	}
	if !running || left > 0 {
		w.pool.mu.Unlock()
		return
	}
	event := rocketmq.Event{
		Kind: rocketmq.EventHandlerOverdue, Queue: w.owner.queue, Offset: w.batch[0].offset, MsgID: w.batch[0].id, Count: int64(len(w.batch)),
		Err: fmt.Errorf("ConsumeTimeout is %v: %w", w.pool.config.ConsumeTimeout, context.DeadlineExceeded),
	}
	w.pool.mu.Unlock()
	w.pool.session.Report(event)
}

// call runs the hooks and the handler under the delivery's deadline. A panic is a failure.
func (p *pool) call(deadline *deadlineContext, queue *rocketmq.Queue, first *entry, deliveries []*rocketmq.Delivery) (err error) {
	defer deadline.end()
	ctx, done := p.runConsumeHooks(deadline, p.session, deliveries, 0)
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("the handler panicked: %v", value)
			p.session.Report(rocketmq.Event{Kind: rocketmq.EventPanic, Queue: *queue, Offset: first.offset, MsgID: first.id, Err: session.PanicError(value)})
		}
		if done != nil {
			done(err)
		}
	}()
	err = errGoexit
	sub := first.sub
	if sub.batchHandler == nil {
		return vetted(sub.handler(ctx, deliveries[0]))
	}
	err = sub.batchHandler(ctx, slices.Clone(deliveries))
	if partial, ok := err.(BatchError); ok && len(partial.Unwrap()) == 0 { //nolint:errorlint // only a bare one settles messages
		return nil
	}
	return vetted(err)
}

// vetted calls the methods of a handler's error while a panic still counts as
// the handler's, as that of a nil pointer does. Later they run under the mutex.
func vetted(err error) error {
	if err != nil {
		_, _ = err.Error(), errors.Is(err, errGoexit) // no match, so it unwraps everything
	}
	return err
}

// runConsumeHooks returns the handler's context, and what to call with its result, if anything.
func (e *engine) runConsumeHooks(ctx context.Context, s *session.Session, deliveries []*rocketmq.Delivery, waited time.Duration) (context.Context, func(error)) {
	var finish func(error)
	for _, hooks := range s.Config.Hooks {
		if hooks.Consume != nil {
			ctx, finish = runConsumeHook(ctx, s, hooks, finish, rocketmq.ConsumeInfo{
				Group: e.group, Namespace: s.Config.Namespace, ClientID: s.Config.ClientID,
				Deliveries: slices.Clone(deliveries), Broadcasting: e.broadcasting(), Pulled: !e.pushes, Waited: waited,
			})
		}
	}
	return ctx, finish
}

// showPulled shows the hooks what a pull consumer hands to its caller.
func (e *engine) showPulled(ctx context.Context, s *session.Session, deliveries []*rocketmq.Delivery, waited time.Duration) {
	if len(deliveries) == 0 {
		return
	}
	if _, done := e.runConsumeHooks(ctx, s, deliveries, waited); done != nil {
		done(nil)
	}
}

func runConsumeHook(ctx context.Context, s *session.Session, hooks rocketmq.Hooks, outer func(error), info rocketmq.ConsumeInfo) (context.Context, func(error)) {
	var done func(error)
	_ = s.Guard(func() {
		var hooked context.Context
		if hooked, done = hooks.Consume(ctx, info); hooked != nil {
			ctx = hooked
		}
	})
	if done == nil {
		return ctx, outer
	}
	return ctx, func(err error) {
		_ = s.Guard(func() { done(err) })
		if outer != nil {
			outer(err)
		}
	}
}

package dispatch

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
)

var errGoexit = errors.New("the handler called runtime.Goexit")

// worker runs one handler call after another. The pool keeps it between bursts, with its buffers.
type worker struct {
	pool       *Pool
	task       func() // work, as a value that is made once
	contexts   contextSlab
	batch      Batch
	deliveries []*rocketmq.Delivery
	results    []Result

	// While source is set, others may read these under mu.
	mu        sync.Mutex
	source    Source
	began     time.Time
	originals Originals
	reported  bool // as overdue
}

func newWorker(p *Pool) *worker {
	w := &worker{pool: p}
	w.task = w.work
	p.watchdog.add(w)
	return w
}

// work is started with the pool counting it as looking for a batch.
func (w *worker) work() {
	p := w.pool
	defer p.tasks.Done()
	defer p.workerDone(w)
	defer func() {
		if w.source != nil { // the handler ended the goroutine, as t.Fatal does
			w.finish(errGoexit)
			p.looking.Add(-1)
		}
	}()
	p.workers.Add(1)
	p.watchdog.start()
	now := time.Now()
	for source := w.take(now, nil); source != nil; source = w.take(now, source) {
		w.finish(w.call(now))
		now = w.batch.Ended
	}
}

// take returns the source of the worker's next batch, or nil if there is none. last gave the one before, if any.
func (w *worker) take(now time.Time, last Source) Source {
	p := w.pool
	var source Source
	if p.workers.Load() <= p.limit.Load() && p.scheduler.AnyReady() && p.rate.allow() {
		source = w.nextSource(last)
	}
	if source != nil {
		p.rate.charge(len(w.batch.Messages) - 1)
	}
	p.looking.Add(-1)
	if source == nil {
		return nil
	}
	p.wantWorker()

	w.originals.Save(w.batch.Messages)
	w.mu.Lock()
	w.source, w.began, w.reported = source, now, false
	w.mu.Unlock()
	return source
}

// nextSource fills the batch. A source's messages lie side by side in memory, so it is
// cheapest to stay with it. That delays no other source while the pool can start a worker for it.
func (w *worker) nextSource(last Source) Source {
	p := w.pool
	if last != nil && !p.isFull() && p.RateLimit() == 0 {
		last.Take(&w.batch, 0)
		if len(w.batch.Messages) > 0 {
			return last
		}
	}
	return p.scheduler.Take(&w.batch, 0)
}

// call runs the hooks and the handler. A panic is a failure.
func (w *worker) call(start time.Time) (err error) {
	for _, m := range w.batch.Messages {
		w.deliveries = append(w.deliveries, m.Delivery)
	}
	observers, handler := w.pool.observers, w.batch.Handler
	callCtx := w.contexts.next(w.batch.Context, start, w)
	defer callCtx.end()
	ctx, done := observers.begin(callCtx, w.deliveries, 0)
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("the handler panicked: %v", value)
			observers.Reporter.Report(w.event(rocketmq.EventPanic, session.PanicError(value)))
		}
		if done != nil {
			done(err)
		}
	}()
	err = errGoexit // what the hooks are told if the handler never returns
	if handler.One != nil {
		return vet(handler.One(ctx, w.deliveries[0]))
	}
	return vet(handler.Many(ctx, slices.Clone(w.deliveries)))
}

// vet calls the methods of a handler's error while a panic in them, such as
// that of a nil pointer, still counts as the handler's.
func vet(err error) error {
	if err != nil {
		_, _ = err.Error(), errors.Is(err, errGoexit) // no match, so it unwraps everything
	}
	return err
}

// finish gives the batch back to its source.
func (w *worker) finish(err error) {
	p, b := w.pool, &w.batch
	b.Took = time.Since(w.began) // one clock to read, where time.Now has two
	b.Ended = w.began.Add(b.Took)
	if err == nil {
		w.results = slices.Grow(w.results, len(b.Messages))[:len(b.Messages)] // all zero, which is Ack
	} else {
		cutOff := b.Context.Err() != nil
		if first := w.originals.peek(0); !cutOff {
			p.observers.Log.Warn("handler failed", "topic", first.Topic, "queue", first.Queue.String(), "offset", first.QueueOffset, "msg_id", first.ID, "error", err)
		}
		w.results = p.config.Policy.decide(w.results, &w.originals, err, cutOff)
	}

	w.mu.Lock()
	source := w.source
	w.source = nil
	w.mu.Unlock()
	p.looking.Add(1) // before the source can offer more, so that no other worker is started for that
	source.Finish(b, w.results)

	b.Reset()
	w.originals.Forget()
	clear(w.deliveries)
	clear(w.results)
	w.deliveries, w.results = w.deliveries[:0], w.results[:0]
}

// event is about the batch that is being handled.
func (w *worker) event(kind rocketmq.EventKind, err error) rocketmq.Event {
	first := w.originals.peek(0)
	return About(first.Topic, rocketmq.Event{Kind: kind, Queue: first.Queue, Offset: first.QueueOffset, MsgID: first.ID, Count: int64(w.originals.Len()), Err: err})
}

// About has an event about a message name the topic that the message was sent to, if it is stored in a retry topic.
func About(topic string, event rocketmq.Event) rocketmq.Event {
	if topic != event.Queue.Topic && names.IsRetry(event.Queue.Topic) {
		event.Queue, event.RetryQueue = rocketmq.Queue{Topic: topic}, event.Queue
	}
	return event
}

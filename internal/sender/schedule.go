package sender

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
)

const (
	// maxBatchWait is how long a message waits for others to share its request, if a spare one is free.
	maxBatchWait = 20 * time.Millisecond

	// watchGap is how often the brokers are looked at while any message is unfinished.
	watchGap = 250 * time.Millisecond

	// refreshGap paces the route look-ups for a topic whose broker is in trouble.
	refreshGap = 400 * time.Millisecond

	// minTimerWait keeps the timer from firing for each message when thousands run out of time in a row.
	minTimerWait = 2 * time.Millisecond
)

var (
	errOutOfTime       = fmt.Errorf("SendMsgTimeout ran out: %w", context.DeadlineExceeded)
	errContextTooShort = fmt.Errorf("the context would end before the broker could answer: %w", context.DeadlineExceeded)
)

// dispatch starts a worker if a request can leave q now.
func (d *dispatcher) dispatch(q *sendQueue, now time.Time) {
	if d.shed(q, now); q.waiting.first == nil {
		return
	}
	if d.activate(q); !q.scheduled {
		if _, t := d.next(q, now); t != nil {
			q.scheduled = true
			d.workers.start(job{queue: q})
		}
	}
}

func (d *dispatcher) activate(q *sendQueue) {
	if !q.active {
		q.active, d.active = true, append(d.active, q)
	}
}

func (d *dispatcher) dispatchAll(now time.Time) {
	d.active = slices.DeleteFunc(d.active, func(q *sendQueue) bool {
		d.dispatch(q, now)
		q.active = q.waiting.first != nil || q.scheduled // accept does not dispatch a scheduled queue
		return !q.active
	})
}

// take makes a request of what waits in q, or returns nil. It runs on a worker,
// so all that has come since dispatch goes with it.
func (d *dispatcher) take(q *sendQueue) *request {
	if d.uncollected.Load() > 0 {
		// Callers that have just been answered usually send again at once. Let them add to this request.
		runtime.Gosched()
	}
	d.mu.Lock()
	defer d.unlock()
	q.scheduled = false
	return d.makeRequest(q, time.Now())
}

// makeRequest returns the request that can leave q now, or nil. Whoever gets one must do and complete it.
func (d *dispatcher) makeRequest(q *sendQueue, now time.Time) *request {
	d.shed(q, now)
	first, t := d.next(q, now)
	if t == nil {
		d.activate(q)
		return nil
	}
	if t.broker.health.outlastsCaller(first, now) {
		d.shedForCallers(q, &t.broker.health, now)
		return nil
	}
	r, b := d.requests.Get().(*request), t.broker
	r.queue, r.topic, r.target, r.addr, r.authorized, r.extraProperties = q, q.topic, t, b.addr, b.authorized, b.extraProperties
	r.start, r.lateAt = now, now.Add(b.health.lateAfter())
	q.fill(r, first, now)
	if limit := d.config.AttemptTimeout; limit > 0 && r.deadline.Sub(now) > limit {
		r.deadline = now.Add(limit)
	}
	if r.isTracked() {
		b.begin(r)
	}
	d.dispatch(q, now)
	return r
}

// next returns the message that is to leave q next, and its target if it can leave now.
func (d *dispatcher) next(q *sendQueue, now time.Time) (m *message, chosen *target) {
	if m = q.first(); m == nil {
		return nil, nil
	}
	// It was accepted one Timeout before its deadline.
	overdueAt := m.deadline.Add(min(maxBatchWait, d.config.Timeout/10) - d.config.Timeout)
	overdue := !now.Before(overdueAt)

	// Only the brokers in the best condition are used, even if that means waiting for their windows.
	best := down
	for i := range q.targets {
		t := q.targets[(q.turn+i)%len(q.targets)]
		if len(t.queues) == 0 {
			continue
		}
		c := d.checkTarget(q.topic, t, now)
		if c == healthy && t.broker == m.failedOn {
			c = triedBefore
		}
		if c < best {
			best, chosen = c, nil
		}
		if c == best && chosen == nil && c != busy && c != down && t.isOpen(m, &q.waiting, overdue, now) {
			chosen = t
		}
	}
	if chosen == nil && !overdue {
		d.wakeAt(overdueAt, now)
	}
	return m, chosen
}

// checkTarget returns the condition of a target. If that is bad, it probes the broker and refreshes
// the route. It is called only while there are messages, so an idle sender makes no requests.
func (d *dispatcher) checkTarget(topic *topic, t *target, now time.Time) condition {
	c := t.broker.condition(now)
	if c == busy || c == down {
		d.probe(t.broker)
	}
	if now.Before(t.topic.pausedUntil) {
		c = down
		d.wakeAt(t.topic.pausedUntil, now)
	}
	if c != healthy {
		d.refresh(topic, now)
	}
	return c
}

// refresh asks for the topic's route. Name servers announce nothing, so a new master is found only by asking.
func (d *dispatcher) refresh(t *topic, now time.Time) {
	if now.Sub(t.sending.refreshed) >= refreshGap {
		t.sending.refreshed = now
		d.session.RefreshSoon(t.name)
	}
}

func (d *dispatcher) probe(b *broker) {
	if b.health.probing {
		return
	}
	addr, at, timeout := b.addr, b.health.probeAt, max(b.health.probeTimeout, d.session.Config.RequestTimeout)
	b.health.probing = d.session.Go(func(ctx context.Context) {
		backoff.Sleep(ctx, time.Until(at))
		start := time.Now()
		err := ping(ctx, d.session, addr, timeout)

		d.mu.Lock()
		defer d.unlock()
		if b.addr != addr {
			return
		}
		now := time.Now()
		b.health.probing, b.health.failure = false, nil
		b.health.probeTimeout = min(2*now.Sub(start), d.config.Timeout) // a broker that is fast enough for a send must be able to pass
		// After a permanent error, such as a denial, messages are let through so that they fail at once with it.
		if err != nil && !isPermanent(err) {
			b.health.avoid(err, now)
		} else {
			b.noteAnswer(now)
		}
		d.dispatchAll(now)
	})
}

// shed fails the waiting messages that must not be sent any more, and sets the timer for when the next one runs out of time.
func (d *dispatcher) shed(q *sendQueue, now time.Time) {
	if q.waiting.first != nil {
		minTimeLeft := q.minTimeLeft()
		var fatal error
		if d.aborted {
			fatal = rocketmq.ErrClosed
		} else if minTimeLeft == 0 {
			if d.refresh(q.topic, now); q.topic.layout.Load().isClosed(q.pin) {
				fatal = q.whyWaiting(q.waiting.first, now)
			}
		}
		for m := range q.waiting.all {
			err := fatal
			if cutoff := m.deadline.Add(-minTimeLeft); err == nil && now.Before(cutoff) {
				d.wakeAt(cutoff, now)
				break
			} else if err == nil {
				err = because(errOutOfTime, q.whyWaiting(m, now))
			}
			q.remove(m)
			d.fail(m, err)
		}
	}
	if len(q.failedKeys) == 0 {
		return
	}
	for m := range q.waiting.all {
		if failed, ok := q.failedKeys[m.key]; ok && m.sequence > failed.sequence {
			q.remove(m)
			d.finish(m, failed.err)
		}
	}
	clear(q.failedKeys)
}

// shedForCallers fails the waiting messages whose callers would not see the answer.
// Otherwise a queue that is behind would write each message just before its caller gives up.
func (d *dispatcher) shedForCallers(q *sendQueue, h *health, now time.Time) {
	for m := range q.waiting.all {
		if h.outlastsCaller(m, now) {
			q.remove(m)
			d.fail(m, because(errContextTooShort, m.err))
		}
	}
	d.dispatch(q, now)
}

// wakeAt has onTimer run at that time or sooner, and within watchGap.
func (d *dispatcher) wakeAt(at, now time.Time) {
	if d.timerAt.IsZero() || at.Before(d.timerAt) {
		wait := min(max(at.Sub(now), minTimerWait), watchGap)
		d.timerAt = now.Add(min(at.Sub(now), wait))
		d.timer.Reset(wait)
	}
}

func (d *dispatcher) onTimer() {
	d.mu.Lock()
	defer d.unlock()
	now := time.Now()
	d.timerAt = time.Time{}
	for _, b := range d.brokers {
		b.cancelAtOldMaster(now)
		for _, r := range b.requests {
			d.checkTarget(r.topic, r.target, now)
			d.wakeAt(now.Add(watchGap), now)
		}
	}
	d.dispatchAll(now)
}

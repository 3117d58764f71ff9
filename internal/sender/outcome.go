package sender

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/answer"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// complete acts on the result of a request, and recycles it. It returns the messages whose callbacks are due.
func (d *dispatcher) complete(r *request, err error) list {
	defer d.requests.Put(r)
	defer r.reset()
	d.mu.Lock()
	defer d.unlock()
	now, q, b := time.Now(), r.queue, r.target.broker
	wasSilent := b.health.isSilent(now)
	if b.end(r); r.answered && r.addr == b.addr {
		b.noteAnswer(now)
	}
	q.release(r)
	if err == nil {
		d.succeed(r, now)
	} else {
		d.retryOrFail(q, r, err, now)
	}
	if d.dispatch(q, now); wasSilent {
		d.dispatchAll(now)
	}
	return d.due.takeAll()
}

func (d *dispatcher) succeed(r *request, now time.Time) {
	t, b := r.target, r.target.broker
	b.stored(r)
	if r.isTracked() {
		if r.addr == b.addr {
			b.health.stored(r.start, now, t.requests+1)
		}
		if t.topic.resume(); !r.isBatch() {
			t.topic.storedAlone(r.messages[0].traits, now)
		}
	}
	if r.staleRoute {
		d.refresh(r.topic, now)
	} else if r.topic.layout.Load().toCreate[b.name] > 0 {
		d.session.RefreshSoon(r.topic.name)
	}
	var err error
	if r.status != rocketmq.SendOK && r.status != 0 {
		err = fmt.Errorf("%w: %s answered %s", rocketmq.ErrNotDurable, r.addr, r.status)
	}
	offsetIDs := r.reply.OffsetIDs
	for i, m := range r.messages {
		m.attempts++
		m.receipt = receipt{replyInfo: b.replyInfo, queue: r.to, offset: r.reply.QueueOffset + int64(i), recall: r.reply.RecallHandle}
		if m.hasPriority {
			m.receipt.queue.id = r.reply.QueueID
		}
		m.receipt.offsetID, offsetIDs, _ = strings.Cut(offsetIDs, ",")
		d.finish(m, err)
	}
}

// retryOrFail applies the retry policy to a request that failed.
func (d *dispatcher) retryOrFail(q *sendQueue, r *request, err error, now time.Time) {
	v, b := decide(r, err, now), r.target.broker
	switch {
	case r.withdrawn == len(r.messages) && !r.answered:
		// The callers gave up, which is not the broker's fault. Probe it all the same,
		// or a frozen broker would go unnoticed by callers with short deadlines.
		v = decision{action: giveUp, maybeStored: v.maybeStored}
		b.health.callersLeft = now
		d.probe(b)
	case q.replies && session.CodeOf(err) == remote.SystemError && !v.maybeStored:
		v = decision{action: giveUp} // the requester has gone, which is not the broker's fault
	case errors.Is(err, answer.TopicDeleted) && d.session.IsMissing(r.topic.name):
		v.action = giveUp
	case r.addr == b.addr:
		r.recordFailure(v, err, now)
	}
	if v.staleRoute {
		d.refresh(r.topic, now)
	}

	// The request has had all the time of its oldest message. The younger ones must not be stored twice for that.
	timedOut := d.config.AttemptTimeout == 0 && !r.answered && !now.Before(r.deadline)
	var ahead *message
	for _, m := range r.messages {
		m.attempts++
		m.maybeStored = m.maybeStored || v.maybeStored
		spent := v.action == retry && (timedOut || m.retries == 0 || m.deadline.Sub(now) <= b.health.minTimeLeft())
		if v.action == giveUp || spent || m.withdrawn {
			d.fail(m, err)
			continue
		}
		switch v.action {
		case retry:
			m.retries--
			m.failedOn = b
		case split:
			m.alone = true
		}
		m.err = err
		q.putBack(m, ahead)
		ahead = m
	}
}

// recordFailure records what the failure of r shows of its broker.
func (r *request) recordFailure(v decision, err error, now time.Time) {
	t, b := r.target, r.target.broker
	switch {
	case v.avoidBroker:
		b.health.avoid(err, now)
	case v.avoidTopic:
		t.topic.pause(err, now)
	case v.action == shrink:
		b.refusedBatch(r.size, now)
	case r.answered && !r.isBatch() && !r.messages[0].alone:
		t.topic.refusedAlone(r.messages[0].traits, err)
	case errors.Is(err, context.DeadlineExceeded):
		b.health.timedOut(r.start, now, t.requests+1)
	}
}

// fail finishes m, and marks the later messages of its key to fail too.
func (d *dispatcher) fail(m *message, err error) {
	m.err = err
	m.queue.failKey(m)
	d.finish(m, err)
}

// finish hands m, which is in no list, to whoever waits for it. The caller must not touch it again.
func (d *dispatcher) finish(m *message, err error) {
	m.queue, m.err = nil, err
	d.pending, d.pendingBytes = d.pending-1, d.pendingBytes-len(m.data)
	if m.conclude != nil { // it may wait for a retry, which must not hold up the other messages of its request
		var alone list
		alone.pushBack(m)
		d.workers.start(job{due: alone})
		return
	}
	if !m.awaited {
		d.due.pushBack(m)
		return
	}
	m.flush.leave()
	if !m.abandoned {
		d.uncollected.Add(1)
		m.ready.Notify()
	}
}

package sender

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
)

// dispatcher decides when messages leave and for which broker. This file has what
// the sender calls, schedule.go the decisions, and outcome.go what follows an answer.
type dispatcher struct {
	session  *session.Session
	config   *Config
	workers  *workers[job]
	callBack func(due list)
	requests sync.Pool

	closing     atomic.Bool  // set under mu
	uncollected atomic.Int32 // finished messages whose callers have not yet woken up

	mu      sync.Mutex
	aborted bool
	brokers map[string]*broker
	active  []*sendQueue // every queue in which messages wait, and some that have emptied
	due     list         // async messages that are finished; see unlock
	flush   *flushGroup  // of messages
	holds   *flushGroup  // of calls to Sender.Hold
	timer   *time.Timer
	timerAt time.Time // zero if the timer is not set

	pending, pendingBytes int // accepted and not finished
}

// job is a queue to make a request from, a request that has been made, or else callbacks to run.
type job struct {
	queue   *sendQueue
	request *request
	due     list
}

func newDispatcher(s *session.Session, config *Config, callBack func(list)) *dispatcher {
	d := &dispatcher{session: s, config: config, callBack: callBack, brokers: map[string]*broker{}, flush: newFlushGroup(), holds: newFlushGroup()}
	d.workers = newWorkers(d.work)
	d.requests.New = func() any { return newRequest(s, config) }
	d.timer = time.AfterFunc(time.Hour, d.onTimer)
	d.timer.Stop()
	return d
}

// unlock releases mu, and has a worker run the callbacks that became due under it.
func (d *dispatcher) unlock() {
	if d.due.first != nil {
		d.workers.start(job{due: d.due.takeAll()})
	}
	d.mu.Unlock()
}

// work runs a job. A request stops counting as in flight before its callbacks run, so they delay no other request.
func (d *dispatcher) work(j job) {
	if j.queue != nil {
		j.request = d.take(j.queue)
	}
	if r := j.request; r != nil {
		j.due = d.complete(r, r.do(r.ctx, nil))
	}
	if j.due.first != nil {
		d.callBack(j.due)
	}
}

// admits returns ErrClosed after Shutdown, unless that is waiting for the work that m belongs to.
func (d *dispatcher) admits(m *message) error {
	if d.closing.Load() && !m.admitted {
		return rocketmq.ErrClosed
	}
	return nil
}

// accept queues the messages that have no error. After Shutdown it gives them one, and returns false.
func (d *dispatcher) accept(now time.Time, msgs ...*message) (ok bool) {
	d.mu.Lock()
	defer d.unlock()
	for _, m := range msgs {
		if m.err != nil {
			continue
		}
		if ok = d.enqueue(m); ok && !m.queue.scheduled {
			d.dispatch(m.queue, now)
		}
	}
	return ok
}

// acceptFromCaller is accept for a message whose caller is going to wait. If no other message could
// share its request, the caller makes that itself, which saves two hand-overs between goroutines.
func (d *dispatcher) acceptFromCaller(ctx context.Context, now time.Time, m *message) {
	var r *request
	d.mu.Lock()
	if d.enqueue(m) && !m.queue.scheduled {
		if q := m.queue; q.waiting.count == 1 && (m.alone || d.uncollected.Load() == 0) {
			r = d.makeRequest(q, now)
		} else {
			d.dispatch(q, now)
		}
	}
	d.unlock()
	if r == nil {
		return
	}
	if d.session.KnownVersion(r.addr) == 0 {
		// The broker has yet to answer on this connection. A caller would wait for that even after a new master is elected.
		d.workers.start(job{request: r})
		return
	}
	err := r.do(ctx, func() { d.withdraw(ctx.Err(), []*message{m}) })
	if due := d.complete(r, err); due.first != nil {
		d.workers.start(job{due: due})
	}
}

// enqueue puts m in its queue. After Shutdown it gives m an error, and returns false.
func (d *dispatcher) enqueue(m *message) bool {
	if d.aborted || d.admits(m) != nil {
		m.err, m.awaited = rocketmq.ErrClosed, false
		return false
	}
	m.flush = d.flush.join()
	d.pending, d.pendingBytes = d.pending+1, d.pendingBytes+len(m.data)
	queueOf(m).push(m)
	return true
}

// acceptFinished has m called back without sending it. After Shutdown it gives m an error, and returns false.
func (d *dispatcher) acceptFinished(m *message) bool {
	d.mu.Lock()
	defer d.unlock()
	if m.err = d.admits(m); m.err != nil {
		return false
	}
	m.flush = d.flush.join()
	d.due.pushBack(m)
	return true
}

func queueOf(m *message) *sendQueue {
	t, key := &m.topic.sending, queueKeyOf(m)
	if t.last == nil || t.last.queueKey != key {
		if t.queues[key] == nil {
			t.queues[key] = newSendQueue(key, m.topic)
		}
		t.last = t.queues[key]
	}
	return t.last
}

// withdraw fails the messages that still wait, and ends the requests that nobody
// else waits for. A request that has other messages too goes on, and these are marked as abandoned.
func (d *dispatcher) withdraw(cause error, msgs []*message) {
	d.mu.Lock()
	defer d.unlock()
	now := time.Now()
	for _, m := range msgs {
		if m.withdrawn = true; m.request != nil {
			m.request.withdrawn++
		} else if q := m.queue; q != nil {
			q.remove(m)
			d.fail(m, because(cause, q.whyWaiting(m, now)))
		}
	}
	for _, m := range msgs {
		if r := m.request; r != nil && r.withdrawn == len(r.messages) {
			r.cancel(cause)
		} else {
			m.abandoned = r != nil
		}
	}
	d.dispatchAll(now)
}

// setLayout gives t a new layout, and updates the addresses of its brokers.
func (d *dispatcher) setLayout(t *topic, l *layout) {
	d.mu.Lock()
	defer d.unlock()
	if t.layout.Swap(l) == nil {
		t.sending = topicQueues{queues: map[queueKey]*sendQueue{}, brokers: map[string]*topicOnBroker{}}
	}
	now := time.Now()
	for name := range l.toCreate {
		b := d.updateBroker(t, name, now)
		if template := d.session.CachedRoute(names.AutoCreateTopic); template != nil {
			listed, _ := template.Broker(name)
			b.cluster = cmp.Or(listed.Cluster, b.cluster)
		}
	}
	if l.route != nil {
		for _, listed := range l.route.Brokers {
			d.updateBroker(t, listed.Name, now).cluster = listed.Cluster
		}
	}
	for _, q := range t.sending.queues {
		q.updateTargets()
	}
	d.dispatchAll(now)
}

func (d *dispatcher) updateBroker(t *topic, name string, now time.Time) *broker {
	b := d.brokers[name]
	if b == nil {
		b = &broker{name: name, maxBatchBytes: d.config.MaxBatchBytes}
		d.brokers[name] = b
	}
	if addr, err := d.session.SendAddr(name); err == nil && addr != b.addr {
		b.addr, b.health, b.learntUntil = addr, newHealth(d.config.Timeout), time.Time{}
		b.cancelAtOldMaster(now)
	}
	if t.sending.brokers[name] == nil {
		t.sending.brokers[name] = &topicOnBroker{broker: b, pace: newPace()}
	}
	t.sending.brokers[name].resume()
	return b
}

// usage reports whether t has unfinished messages, and whether it has had pinned ones.
func (d *dispatcher) usage(t *topic) (unfinished, pinned bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, q := range t.sending.queues {
		pinned = pinned || q.isOrdered()
		unfinished = unfinished || q.waiting.first != nil || slices.ContainsFunc(q.targets, func(t *target) bool { return t.requests > 0 })
	}
	return unfinished, pinned
}

func (d *dispatcher) hold() (release func(), err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closing.Load() {
		return nil, rocketmq.ErrClosed
	}
	return d.holds.join().leave, nil
}

// flushed returns channels that are closed when the messages, and the holds, accepted so far are over.
func (d *dispatcher) flushed() (sent, held <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.flush, sent = d.flush.seal()
	d.holds, held = d.holds.seal()
	return sent, held
}

func (d *dispatcher) refuseNew() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closing.Store(true)
}

// abort fails every message that waits, now or later.
func (d *dispatcher) abort() {
	d.mu.Lock()
	defer d.unlock()
	d.aborted = true
	d.dispatchAll(time.Now())
	d.timer.Stop()
}

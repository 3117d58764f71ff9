package sender

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"
)

// ErrKeyFailed is the error of a message that was held back to keep its key's order.
var ErrKeyFailed = errors.New("rocketmq: an earlier message with this sharding key failed")

// KeyFailed returns the error for the messages that follow the failed one with that id. It
// does not wrap the cause, which may say of that message what is not true of these.
func KeyFailed(id string, err error) error {
	return fmt.Errorf("%w: %s: %s", ErrKeyFailed, id, err.Error())
}

// topicQueues is the send queues of one topic.
type topicQueues struct {
	queues    map[queueKey]*sendQueue
	last      *sendQueue // of the latest message, and so probably of the next
	brokers   map[string]*topicOnBroker
	refreshed time.Time // when its route was last asked for
}

// queueKey tells apart the send queues of one topic.
type queueKey struct {
	pin     pin
	replies bool  // which are pinned to a broker, and have no order
	alone   bool  // unpinned messages that cannot be batched wait apart from those that can
	sysFlag int32 // and the messages of a batch share one compression
}

func queueKeyOf(m *message) queueKey {
	if m.pin != anyQueue {
		return queueKey{pin: m.pin, replies: m.kind == Reply}
	}
	return queueKey{alone: m.alone, sysFlag: m.sysFlag}
}

// sendQueue holds the waiting messages that may go the same way. It is guarded by dispatcher.mu.
type sendQueue struct {
	queueKey
	topic    *topic
	waiting  list
	sequence uint64

	targets []*target
	turn    int

	active    bool // it is in dispatcher.active
	scheduled bool // a worker is on its way to make a request

	// A broker runs requests on a thread pool, so a key keeps its order only if it is in one
	// request at a time. Pinned messages without a key count as one key. Both maps are nil without a pin.
	keysInFlight map[string]*request
	failedKeys   map[string]failedKey // since the queue was last dispatched

	// blocked is the last of the messages at the front whose keys are known to be in flight, or nil.
	// It saves scanning them again.
	blocked *message
}

type failedKey struct {
	sequence uint64
	err      error // for the messages after that one
}

func newSendQueue(key queueKey, t *topic) *sendQueue {
	q := &sendQueue{queueKey: key, topic: t}
	if key.pin != anyQueue && !key.replies {
		q.keysInFlight, q.failedKeys = map[string]*request{}, map[string]failedKey{}
	}
	q.updateTargets()
	q.turn = rand.N(max(len(q.targets), 1))
	return q
}

func (q *sendQueue) isOrdered() bool { return q.keysInFlight != nil }

// updateTargets fits the targets to the topic's layout. A target is never removed,
// so that its requests still count if its broker leaves and returns.
func (q *sendQueue) updateTargets() {
	l := q.topic.layout.Load()
	queues := l.writable
	if q.pin != anyQueue {
		queues = nil
		if leader := l.leaders[q.pin]; leader != "" {
			queues = map[string][]pin{leader: {q.pin}}
		} else if q.replies && l.route != nil && l.route.HasMaster(q.pin.broker) { // they go to a topic of the broker's own
			queues = map[string][]pin{q.pin.broker: {q.pin}}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		if !slices.ContainsFunc(q.targets, func(t *target) bool { return t.broker.name == name }) {
			// Short-lived producers would crowd the first queue if they all began there.
			onBroker := q.topic.sending.brokers[name]
			q.targets = append(q.targets, &target{topic: onBroker, broker: onBroker.broker, turn: rand.N(len(queues[name]))})
		}
	}
	for _, t := range q.targets {
		if t.queues, t.windowShares = queues[t.broker.name], 1; q.isOrdered() {
			t.windowShares = max(len(l.writable[t.broker.name]), 1)
		}
		if t.turn >= len(t.queues) {
			t.turn = 0
		}
	}
}

func (q *sendQueue) push(m *message) {
	q.sequence++
	m.queue, m.sequence = q, q.sequence
	q.waiting.pushBack(m)
}

func (q *sendQueue) remove(m *message) {
	if q.blocked == m {
		q.blocked = m.prev
	}
	q.waiting.remove(m)
}

// putBack returns m to its old place. The search starts after hint, a message that is ahead of it, if there is one.
func (q *sendQueue) putBack(m, hint *message) {
	next := q.waiting.first
	if hint != nil {
		next = hint.next
	}
	for next != nil && next.sequence < m.sequence {
		next = next.next
	}
	q.waiting.insertBefore(next, m)
}

// first returns the oldest message whose key is not in flight, or nil.
func (q *sendQueue) first() *message {
	m := q.waiting.first
	if q.blocked != nil {
		m = q.blocked.next
	}
	for ; m != nil && q.isOrdered(); q.blocked, m = m, m.next {
		if sameKey := q.blocked != nil && q.blocked.key == m.key; !sameKey && q.keysInFlight[m.key] == nil {
			break
		}
	}
	return m
}

// fill moves first into r, and after it all that may share the request.
func (q *sendQueue) fill(r *request, first *message, now time.Time) {
	t, b := r.target, r.target.broker
	batches, limit := t.topic.mayBatch(first, now), b.batchLimit(now)
	// A request has one deadline, so its messages must be of about the same age.
	spread := b.health.timeout / 20
	if q.isOrdered() { // a key gets one request in each round trip, which must take all that came in that time
		spread = max(spread, b.health.minTimeLeft())
	}
	earliest, latest := first.deadline.Add(-spread), first.deadline.Add(spread)
	var next *message
	for m := first; m != nil; m = next {
		next = m.next
		holder := q.keysInFlight[m.key]
		if holder != nil && holder != r {
			continue
		}
		size := r.size + len(m.data) + len(b.extraProperties)
		if m != first && (!batches || size > limit || m.sysFlag != first.sysFlag || m.failedOn != first.failedOn && !q.isOrdered() ||
			m.alone || m.traits != first.traits && !t.topic.mayBatch(m, now) || m.deadline.Before(earliest) || m.deadline.After(latest)) {
			break
		}
		if q.remove(m); holder == nil && q.isOrdered() {
			q.keysInFlight[m.key] = r
		}
		m.request, r.messages, r.size = r, append(r.messages, m), size
		if m == first || m.deadline.Before(r.deadline) {
			r.deadline = m.deadline
		}
	}
	t.requests, t.messages = t.requests+1, t.messages+len(r.messages)

	r.to, q.turn = t.queues[t.turn], slices.Index(q.targets, t)
	if t.turn++; t.turn == len(t.queues) {
		t.turn, q.turn = 0, (q.turn+1)%len(q.targets)
	}
}

// release frees what fill took for r.
func (q *sendQueue) release(r *request) {
	r.target.requests--
	r.target.messages -= len(r.messages)
	q.blocked = nil
	for _, m := range r.messages {
		m.request = nil
		delete(q.keysInFlight, m.key)
	}
}

// failKey marks the later messages with m's key to fail as m has.
func (q *sendQueue) failKey(m *message) {
	if earlier, ok := q.failedKeys[m.key]; q.isOrdered() && m.key != "" && (!ok || m.sequence < earlier.sequence) {
		q.failedKeys[m.key] = failedKey{m.sequence, KeyFailed(m.id, m.err)}
	}
}

// minTimeLeft is the lowest health.minTimeLeft among the queue's brokers, or 0 if the route has none of them.
func (q *sendQueue) minTimeLeft() (least time.Duration) {
	for _, t := range q.targets {
		if minTimeLeft := t.broker.health.minTimeLeft(); len(t.queues) > 0 && (least == 0 || minTimeLeft < least) {
			least = minTimeLeft
		}
	}
	return least
}

// whyWaiting returns why m has not been sent, or nil if it is only waiting its turn.
func (q *sendQueue) whyWaiting(m *message, now time.Time) error {
	if q.minTimeLeft() == 0 {
		return because(q.topic.unwritable(q.pin), m.err)
	}
	if m.err != nil {
		return m.err
	}
	for _, t := range q.targets {
		switch h := &t.broker.health; {
		case len(t.queues) == 0:
		case h.failure != nil || t.topic.refusal != nil:
			return cmp.Or(h.failure, t.topic.refusal)
		case h.isSilent(now):
			return fmt.Errorf("%s has stopped answering", t.broker.addr)
		}
	}
	return nil
}

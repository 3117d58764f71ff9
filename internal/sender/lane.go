package sender

import (
	"maps"
	"math/rand/v2"
	"slices"
	"time"
)

// A lane's slots on each broker. A broker runs requests on a thread pool, so
// only one at a time keeps an order.
const (
	orderedSlots = 1
	batchSlots   = 4 // few, so that messages pile up behind them into large requests
	singleSlots  = 256
)

// laneKey tells apart the lanes of one topic.
type laneKey struct {
	pin     pin
	slots   int
	sysFlag int32 // the messages of a batch share one compression
}

// lane is a line of messages that may go the same way.
type lane struct {
	laneKey
	topic     *topic
	waiting   line
	fullBatch int // bytes
	pushed    uint64
	listed    bool // in Sender.backlog

	// isYoung spares riders a look at the clock: the alarm clears it at about the end of the first message's ride window.
	isYoung  bool
	hostCame time.Time // the latest host
	hostUsed int       // bytes, in the latest host that took a rider

	outlets []*outlet
	turn    int

	// failedKeys has the sharding keys that have failed since the lane was last dispatched.
	failedKeys map[string]failedKey
}

type failedKey struct {
	place uint64
	err   error // for the messages behind that place
}

// outlet is a lane's way to one broker.
type outlet struct {
	broker *broker
	queues int // 0 while the broker is out of the route
	next   int // the queue whose turn it is
	flying int
	aboard int // messages in those flights
}

// isOpen reports whether l may start another request here. A request costs a
// broker as much as many messages do, so as many must be waiting as are under
// way, or a full batch. Otherwise they leave when a flight lands, or when they are overdue.
func (o *outlet) isOpen(l *lane, overdue bool) bool {
	return o.flying < l.slots && (l.slots != batchSlots || overdue || l.waiting.count >= o.aboard || l.waiting.bytes >= l.fullBatch)
}

// stirredBy reports whether the arrival of m is worth a dispatch. Otherwise m
// leaves with those ahead of it, when a flight lands or their alarm rings.
func (l *lane) stirredBy(m *message) bool {
	return l.waiting.first == m || l.hasOpenOutlet()
}

func (l *lane) hasOpenOutlet() bool {
	return slices.ContainsFunc(l.outlets, func(o *outlet) bool { return o.isOpen(l, false) })
}

func (s *Sender) laneOf(m *message) *lane {
	key := laneKey{pin: m.pin, slots: singleSlots}
	if m.pin.broker != "" && m.kind != Reply {
		key.slots = orderedSlots
	} else if !m.alone {
		key.slots, key.sysFlag = batchSlots, m.sysFlag
	}
	if l := m.topic.last; l != nil && l.laneKey == key {
		return l
	}
	l := m.topic.lanes[key]
	if l == nil {
		l = &lane{laneKey: key, topic: m.topic, fullBatch: s.config.MaxBatchBytes}
		m.topic.lanes[key] = l
		s.connect(l)
		l.turn = rand.N(max(len(l.outlets), 1))
	}
	m.topic.last = l
	return l
}

// connect fits l's outlets to its topic's layout. An outlet is never removed,
// so that its flights still count if its broker leaves and returns.
func (s *Sender) connect(l *lane) {
	queues := l.topic.layout.Load().writable
	if name := l.pin.broker; name != "" {
		forReplies := l.slots != orderedSlots // which go to a topic of the broker's own
		open := l.pin.queue < queues[name] || forReplies && l.topic.route != nil && l.topic.route.HasMaster(name)
		if queues = nil; open {
			queues = map[string]int{name: 1}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		if !slices.ContainsFunc(l.outlets, func(o *outlet) bool { return o.broker.name == name }) {
			// Short-lived producers would crowd the first queue if they all began there.
			l.outlets = append(l.outlets, &outlet{broker: s.brokers[name], next: rand.N(queues[name])})
		}
	}
	for _, o := range l.outlets {
		if o.queues = queues[o.broker.name]; o.next >= o.queues {
			o.next = 0
		}
	}
}

func (l *lane) push(m *message) {
	l.pushed++
	m.lane, m.place, m.state = l, l.pushed, waiting
	l.waiting.pushBack(m)
}

// putBack returns m to its old place. The search starts after hint, a message that is ahead of it, if there is one.
func (l *lane) putBack(m, hint *message) {
	next := l.waiting.first
	if hint != nil {
		next = hint.next
	}
	for next != nil && next.place < m.place {
		next = next.next
	}
	m.state = waiting
	l.waiting.insertBefore(next, m)
}

// pick takes a slot for a request that starts with m, and returns its outlet and
// queue. It returns nil if m has to wait for a flight to land or a probe to end.
func (s *Sender) pick(l *lane, m *message, now time.Time) (*outlet, int) {
	// Only the brokers in the best condition are used, even if that means waiting for their slots.
	best, chosen := down, -1
	for i := range l.outlets {
		index := (l.turn + i) % len(l.outlets)
		o := l.outlets[index]
		if o.queues == 0 {
			continue
		}
		c := s.examine(o.broker, now)
		if c == healthy && o.broker == m.failedOn {
			c = triedBefore
		}
		if c < best {
			best, chosen = c, -1
		}
		if c == best && chosen < 0 && o.isOpen(l, !now.Before(s.overdueAt(m))) {
			chosen = index
		}
	}
	if chosen < 0 || best == resting || best == down {
		return nil, 0
	}

	o := l.outlets[chosen]
	queue := l.pin.queue + o.next
	o.flying++
	l.turn = chosen
	if o.next++; o.next == o.queues {
		o.next, l.turn = 0, (chosen+1)%len(l.outlets)
	}
	return o, queue
}

func (l *lane) hasQueue() bool {
	return slices.ContainsFunc(l.outlets, func(o *outlet) bool { return o.queues > 0 })
}

// obstacle returns why m has not been sent, or nil if it is only waiting its turn.
func (l *lane) obstacle(m *message) error {
	if m.err != nil {
		return m.err
	}
	if !l.hasQueue() {
		return l.topic.unwritable()
	}
	for _, o := range l.outlets {
		if o.queues > 0 && o.broker.failure != nil {
			return o.broker.failure
		}
	}
	return nil
}

package sender

import (
	"context"
	"errors"
	"math/bits"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
)

// message is the sender's own copy of a rocketmq.Message, and how its send stands.
type message struct {
	// Guarded by dispatcher.mu until it is finished.
	prev, next  *message
	queue       *sendQueue // nil until it is accepted, and once it is finished
	request     *request   // nil unless it is in flight
	sequence    uint64     // its position in the order of its queue
	alone       bool       // it must have a request to itself
	maybeStored bool
	withdrawn   bool // its caller has stopped waiting
	abandoned   bool // withdrawn while other messages keep its request going, so it is never recycled
	awaited     bool // a caller waits on ready; or else callback is called
	attempts    int32
	retries     int
	failedOn    *broker
	flush       *flushGroup
	receipt     receipt
	err         error // of the latest attempt, and in the end of the send

	// Fixed before it is accepted.
	data        []byte // a whole batch entry
	sysFlag     int32
	kind        Kind
	traits      traits
	timer       bool
	hasPriority bool // so the broker chooses its queue
	admitted    bool // see Options
	deadline    time.Time
	ctxDeadline time.Time // of a caller that waits, or zero
	id          string
	topicName   string
	key         string
	topic       *topic
	pin         pin
	observers   []observer
	ready       wakeup.Signal
	callback    func(rocketmq.SendResult, error)
	conclude    func(rocketmq.SendResult, error) (rocketmq.SendResult, error) // see Options
	claim       claim
}

// traits are the features of a message that a broker or a proxy checks when it comes
// alone, and not in a batch. See topicOnBroker.
type traits uint8

const (
	hasKeys           traits = 1 << iota // a compacted topic refuses a message without Keys
	hasShardingKey                       // a proxy compares this with the topic's message type
	neverBatched                         // it is delayed or not Plain, and so says nothing of those that are batched
	traitCombinations                    // how many there are
)

// receipt is what a broker said of one message.
type receipt struct {
	*replyInfo // nil until it is stored
	queue      pin
	offset     int64
	offsetID   string
	recall     string
}

// replyInfo is the part of a receipt that seldom changes, so messages share one.
type replyInfo struct {
	status   rocketmq.SendStatus
	addr     string
	region   string
	traceOff bool
}

func (m *message) result() rocketmq.SendResult {
	r := &m.receipt
	if r.replyInfo == nil {
		return rocketmq.SendResult{MsgID: m.id, Attempts: int(m.attempts)}
	}
	return rocketmq.SendResult{
		Status: r.status, MsgID: m.id, OffsetMsgID: r.offsetID, RecallHandle: r.recall,
		Queue: rocketmq.Queue{Topic: m.topicName, Broker: r.queue.broker, ID: r.queue.id}, QueueOffset: r.offset,
		Attempts: int(m.attempts), Addr: r.addr, Region: r.region, TraceOff: r.traceOff,
	}
}

func (m *message) failure() error {
	if m.err == nil {
		return nil
	}
	outcome := rocketmq.OutcomeNotStored
	if errors.Is(m.err, rocketmq.ErrNotDurable) {
		outcome = rocketmq.OutcomeStored
	} else if m.maybeStored {
		outcome = rocketmq.OutcomeUnknown
	}
	return &rocketmq.SendError{Outcome: outcome, Topic: m.topicName, MsgID: m.id, Err: m.err}
}

func (m *message) waitFor(ctx context.Context, retries int, deadline time.Time) {
	m.awaited, m.retries, m.deadline = true, retries, deadline
	m.ctxDeadline, _ = ctx.Deadline()
	if m.ready == nil {
		m.ready = wakeup.New()
	}
}

// messagePool keeps messages by the size of their buffer, so that a small one
// never ties up a large buffer. Sizes rise in steps of an eighth to a quarter.
type messagePool [4 * 26]sync.Pool

func sizeClass(size int) (class, capacity int) {
	size = max(size, 256) - 1
	shift := bits.Len(uint(size)) - 3
	steps := size>>shift + 1 // 5 to 8
	return 4*shift + steps - 5, steps << shift
}

func (p *messagePool) get(size int) *message {
	class, capacity := sizeClass(size)
	if m, ok := p[class].Get().(*message); ok {
		return m
	}
	return &message{data: make([]byte, 0, capacity)}
}

func (p *messagePool) put(m *message) {
	if class, capacity := sizeClass(cap(m.data)); capacity == cap(m.data) {
		data, ready := m.data, m.ready
		*m = message{} // a literal with fields would be built elsewhere, and then copied
		m.data, m.ready = data[:0], ready
		p[class].Put(m)
	}
}

package sender

import (
	"context"
	"errors"
	"math/bits"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

type state uint8

const (
	fresh   state = iota // not accepted
	waiting              // in a lane
	flying               // in a flight
	done                 // its outcome is set
)

// message is the sender's own copy of a rocketmq.Message, and how its send stands.
type message struct {
	// Guarded by Sender.mu until the state is done.
	prev, next  *message
	state       state
	alone       bool // it must have a request to itself
	maybeStored bool
	withdrawn   bool // its caller has stopped waiting
	abandoned   bool // withdrawn in flight, so nobody will recycle it
	awaited     bool // a caller waits on ready; or else callback is called and the room is given back
	attempts    int32
	retries     int
	failedOn    *broker
	lane        *lane
	place       uint64 // rises along its lane
	cohort      *cohort
	receipt     receipt
	riders      []rider
	ridersDone  int   // how many have been called back
	err         error // of the latest attempt, and in the end of the send

	// Fixed before it enters a lane, except that riders add to data and weight.
	data      []byte // a whole batch entry
	sysFlag   int32
	kind      Kind
	timer     bool
	isHost    bool // it takes riders
	deadline  time.Time
	id        string
	topicName string
	key       string
	topic     *topic
	pin       pin
	observers []observer
	ready     wakeup.Signal
	callback  func(rocketmq.SendResult, error)
	weight    int64
	share     *semaphore.Weighted
}

// receipt is what a broker said of one message.
type receipt struct {
	*stamp   // nil until it is stored
	queue    int
	offset   int64
	offsetID string
	recall   string
}

// stamp is the part of a receipt that seldom differs from the one before.
type stamp struct {
	status       rocketmq.SendStatus
	broker, addr string
	region       string
	traceOff     bool
}

func (m *message) result() rocketmq.SendResult {
	r := &m.receipt
	if r.stamp == nil {
		return rocketmq.SendResult{MsgID: m.id, Attempts: int(m.attempts)}
	}
	return rocketmq.SendResult{
		Status: r.status, MsgID: m.id, OffsetMsgID: r.offsetID, RecallHandle: r.recall,
		Queue: rocketmq.Queue{Topic: m.topicName, Broker: r.broker, ID: r.queue}, QueueOffset: r.offset,
		Attempts: int(m.attempts), Addr: r.addr, Region: r.region, TraceOff: r.traceOff,
	}
}

// failure takes the id of m, or of one of its riders.
func (m *message) failure(id string) error {
	if m.err == nil {
		return nil
	}
	outcome := rocketmq.OutcomeNotStored
	if errors.Is(m.err, rocketmq.ErrNotDurable) {
		outcome = rocketmq.OutcomeStored
	} else if m.maybeStored {
		outcome = rocketmq.OutcomeUnknown
	}
	return &rocketmq.SendError{Outcome: outcome, Topic: m.topicName, MsgID: id, Err: m.err}
}

func (m *message) waitFor(retries int, deadline time.Time) {
	m.awaited, m.retries, m.deadline = true, retries, deadline
	if m.ready == nil {
		m.ready = wakeup.New()
	}
}

// encode runs the hooks, checks msg and copies it. A message that it refuses has its err set.
func (s *Sender) encode(ctx context.Context, msg *rocketmq.Message, options *Options, now time.Time) *message {
	if msg == nil {
		return &message{err: errNilMessage}
	}
	id := msg.ID
	if id == "" {
		id = s.IDs.Next(now)
	}
	var observers []observer
	if len(s.hooks) > 0 {
		hooked := *msg
		hooked.ID = id
		hooked.Properties, observers = s.runHooks(ctx, hooked, options.Kind)
		msg = &hooked
	}
	room, err := s.rules.measure(msg)
	if err == nil {
		err = ctx.Err()
	}
	if err == nil && s.closing.Load() && options.Kind != Half {
		err = rocketmq.ErrClosed
	}
	if err != nil {
		return &message{id: id, topicName: msg.Topic, observers: observers, err: err}
	}

	m := s.messages.get(remote.BatchEntryOverhead + len(msg.Body) + len(id) + room + len(options.System))
	m.id, m.topicName, m.observers = id, msg.Topic, observers
	m.key, m.kind, m.timer = msg.ShardingKey, options.Kind, isTimer(msg)
	m.alone = m.kind != Plain || m.timer || msg.DelayLevel > 0 || names.IsRetry(msg.Topic)
	entry := m.data[:remote.BatchBodyAt]
	if s.compresses(msg) {
		entry, m.sysFlag = s.config.Deflater.Append(entry, msg.Body)
	} else {
		entry = append(entry, msg.Body...)
	}
	if m.kind == Half {
		m.sysFlag |= remote.SysTransactionPrepared
	}
	m.data = finishEntry(entry, id, msg, options.System)
	return m
}

// finishEntry adds the properties to a batch entry that ends with its body, and seals it.
func finishEntry(entry []byte, id string, msg *rocketmq.Message, system remote.Properties) []byte {
	bodySize := len(entry) - remote.BatchBodyAt
	entry = append(appendProperties(entry[:len(entry)+remote.BatchBodyGap], id, msg), system...)
	remote.SealBatchEntry(entry, msg.Flag, bodySize)
	return entry
}

func isTimer(msg *rocketmq.Message) bool { return msg.Delay > 0 || !msg.DeliverAt.IsZero() }

func (s *Sender) compresses(msg *rocketmq.Message) bool {
	return s.config.Deflater != nil && len(msg.Body) >= s.config.CompressFrom
}

func appendProperties(dst []byte, id string, msg *rocketmq.Message) []byte {
	dst = remote.AppendProperty(dst, remote.PropUniqueID, id)
	dst = remote.AppendProperty(dst, remote.PropTags, msg.Tag)
	dst = remote.AppendProperty(dst, remote.PropShardingKey, msg.ShardingKey)
	dst = appendKeys(dst, msg.Keys)
	if len(msg.Properties) > 0 { // even a loop over nothing sets up an iterator
		for name, value := range msg.Properties {
			dst = remote.AppendProperty(dst, name, value)
		}
	}
	// Times are rounded up, so that no message is early.
	switch {
	case msg.DelayLevel > 0:
		dst = appendNumber(dst, remote.PropDelayLevel, int64(msg.DelayLevel))
	case msg.Delay > 0:
		dst = appendNumber(dst, remote.PropTimerDelayMillis, (msg.Delay-1).Milliseconds()+1)
	case !msg.DeliverAt.IsZero():
		dst = appendNumber(dst, remote.PropTimerDeliverAt, msg.DeliverAt.Add(time.Millisecond-1).UnixMilli())
	}
	return dst
}

func appendKeys(dst []byte, keys []string) []byte {
	start := len(dst)
	for _, key := range keys {
		if len(dst) == start {
			dst = remote.AppendProperty(dst, remote.PropKeys, key)
		} else if key != "" {
			dst[len(dst)-1] = ' ' // in place of the byte that ended the property
			dst = append(append(dst, key...), 2)
		}
	}
	return dst
}

func appendNumber(dst []byte, name string, n int64) []byte {
	return append(strconv.AppendInt(append(append(dst, name...), 1), n, 10), 2)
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
		clear(m.riders)
		*m = message{data: m.data[:0], riders: m.riders[:0], ready: m.ready}
		p[class].Put(m)
	}
}

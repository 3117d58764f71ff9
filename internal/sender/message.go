package sender

import (
	"context"
	"math/bits"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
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
	// Fixed before it enters a lane.
	data      []byte // the body, then the properties
	bodySize  int
	id        string
	topicName string
	key       string
	flag      int32
	sysFlag   int32
	kind      Kind
	timer     bool
	topic     *topic
	pin       pin
	deadline  time.Time
	observers []observer

	// A caller waits on ready, or else callback is called and the room is given back.
	awaited  bool
	ready    chan struct{}
	callback func(rocketmq.SendResult, error)
	weight   int64
	share    *semaphore.Weighted

	// Guarded by Sender.mu until the state is done.
	state       state
	lane        *lane
	prev, next  *message
	place       uint64 // rises along its lane
	cohort      *cohort
	alone       bool // it must have a request to itself
	retries     int
	failedOn    *broker
	maybeStored bool
	withdrawn   bool // its caller has stopped waiting
	abandoned   bool // withdrawn in flight, so nobody will recycle it
	result      rocketmq.SendResult
	err         error // of the latest attempt, and in the end of the send
}

func (m *message) body() []byte       { return m.data[:m.bodySize] }
func (m *message) properties() []byte { return m.data[m.bodySize:] }

func (m *message) waitFor(retries int, deadline time.Time) {
	m.awaited, m.retries, m.deadline = true, retries, deadline
	if m.ready == nil {
		m.ready = make(chan struct{}, 1)
	}
}

// encode runs the hooks, checks msg and copies it. A message that it refuses has its err set.
func (s *Sender) encode(ctx context.Context, msg *rocketmq.Message, options *Options, now time.Time) *message {
	if msg == nil {
		return &message{err: errNilMessage}
	}
	own := *msg
	if own.ID == "" {
		own.ID = s.IDs.Next(now)
	}
	var observers []observer
	if len(s.hooks) > 0 {
		own.Properties, observers = s.runHooks(ctx, own, options.Kind)
	}
	room, err := s.rules.measure(&own)
	if err == nil {
		err = ctx.Err()
	}
	if err == nil && s.closing.Load() && options.Kind != Half {
		err = rocketmq.ErrClosed
	}
	if err != nil {
		return &message{id: own.ID, topicName: own.Topic, observers: observers, err: err}
	}

	m := s.messages.get(len(own.Body) + room + len(options.System))
	m.id, m.topicName, m.observers = own.ID, own.Topic, observers
	m.key, m.flag, m.kind = own.ShardingKey, own.Flag, options.Kind
	m.timer = own.Delay > 0 || !own.DeliverAt.IsZero()
	m.alone = m.kind != Plain || m.timer || own.DelayLevel > 0 || names.IsRetry(own.Topic)
	if s.config.Deflater != nil && len(own.Body) >= s.config.CompressFrom {
		m.data, m.sysFlag = s.config.Deflater.Append(m.data, own.Body)
	} else {
		m.data = append(m.data, own.Body...)
	}
	if m.kind == Half {
		m.sysFlag |= remote.SysTransactionPrepared
	}
	m.bodySize = len(m.data)
	m.data = append(appendProperties(m.data, &own), options.System...)
	return m
}

func appendProperties(dst []byte, msg *rocketmq.Message) []byte {
	dst = remote.AppendProperty(dst, remote.PropUniqueID, msg.ID)
	dst = remote.AppendProperty(dst, remote.PropTags, msg.Tag)
	dst = remote.AppendProperty(dst, remote.PropShardingKey, msg.ShardingKey)
	dst = appendKeys(dst, msg.Keys)
	for name, value := range msg.Properties {
		dst = remote.AppendProperty(dst, name, value)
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
		*m = message{data: m.data[:0], ready: m.ready}
		p[class].Put(m)
	}
}

package sender

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"
	"unicode"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/msgid"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/slab"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// encoder turns the application's messages into the sender's own.
type encoder struct {
	config *Config
	rules  Rules
	ids    *msgid.Generator
	hooks  *hooks
	pool   *messagePool
	idText sync.Pool // of *slab.Text
}

func newEncoder(config *Config, rules Rules, ids *msgid.Generator, hooks *hooks, pool *messagePool) *encoder {
	return &encoder{config: config, rules: rules, ids: ids, hooks: hooks, pool: pool, idText: sync.Pool{New: func() any { return new(slab.Text) }}}
}

// encode runs the hooks, checks msg and copies it. A message that it refuses has its err set.
func (e *encoder) encode(ctx context.Context, msg *rocketmq.Message, options *Options, now time.Time) *message {
	if msg == nil {
		return &message{err: errNilMessage}
	}
	id := msg.ID
	if id == "" {
		id = e.newID(now)
	}
	var observers []observer
	if len(e.hooks.send) > 0 {
		hooked := *msg
		hooked.ID = id
		hooked.Properties, observers = e.hooks.run(ctx, hooked, options.Kind)
		msg = &hooked
	}
	room, err := e.rules.measure(msg)
	if err != nil {
		return &message{id: id, topicName: msg.Topic, observers: observers, err: err}
	}

	m := e.pool.get(remote.BatchEntryOverhead + len(msg.Body) + len(id) + room + len(options.System))
	m.id, m.topicName, m.observers = id, msg.Topic, observers
	m.key, m.kind, m.admitted, m.traits = msg.ShardingKey, options.Kind, options.Admitted, traitsOf(msg)
	m.timer, m.hasPriority = msg.Delay > 0 || !msg.DeliverAt.IsZero(), msg.Priority != nil
	if m.alone = m.kind != Plain || m.timer || msg.DelayLevel > 0 || m.hasPriority || names.IsRetry(msg.Topic); m.alone {
		m.traits = neverBatched
	}
	entry := m.data[:remote.BatchBodyAt]
	if e.config.Deflater != nil && len(msg.Body) >= e.config.CompressFrom {
		entry, m.sysFlag = e.config.Deflater.Append(entry, msg.Body)
	} else {
		entry = append(entry, msg.Body...)
	}
	if m.kind == Half {
		m.sysFlag |= remote.SysTransactionPrepared
	}
	bodySize := len(entry) - remote.BatchBodyAt
	m.data = append(appendProperties(entry[:len(entry)+remote.BatchBodyGap], id, msg), options.System...)
	remote.SealBatchEntry(m.data, msg.Flag, bodySize)
	return m
}

func (e *encoder) newID(now time.Time) string {
	var digits [msgid.Size]byte
	text := e.idText.Get().(*slab.Text)
	id := text.String(e.ids.Append(digits[:0], now))
	e.idText.Put(text)
	return id
}

func traitsOf(msg *rocketmq.Message) (s traits) {
	if slices.ContainsFunc(msg.Keys, isKey) {
		s |= hasKeys
	}
	if msg.ShardingKey != "" {
		s |= hasShardingKey
	}
	return s
}

// isKey reports whether key has more than what Java takes for white space.
func isKey(key string) bool {
	for _, r := range key {
		if r > ' ' && !unicode.IsSpace(r) {
			return true
		}
	}
	return false
}

func appendProperties(dst []byte, id string, msg *rocketmq.Message) []byte {
	dst = remote.AppendProperty(dst, remote.PropUniqueID, id)
	dst = remote.AppendProperty(dst, remote.PropTags, msg.Tag)
	dst = remote.AppendProperty(dst, remote.PropShardingKey, msg.ShardingKey)
	if hasRoomForSecondKey(msg) {
		dst = remote.AppendProperty(dst, remote.PropShardingKeyGo, msg.ShardingKey)
	}
	dst = appendKeys(dst, msg.Keys)
	if len(msg.Properties) > 0 { // even a loop over nothing sets up an iterator
		for name, value := range msg.Properties {
			dst = remote.AppendProperty(dst, name, value)
		}
	}
	// Times are rounded up, so that no message is early.
	switch {
	case msg.Priority != nil:
		dst = appendNumber(dst, remote.PropPriority, int64(*msg.Priority))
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

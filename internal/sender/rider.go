package sender

import (
	"context"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/msgid"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// rider is a small async message that was written into the buffer of the message
// ahead of it in line, its host, and shares that one's fate. A burst so becomes a
// few long buffers, where a message of its own for each would cost a dozen cache misses.
type rider struct {
	id, offsetID string
	callback     func(rocketmq.SendResult, error)
}

// rideWindow is how much later than its host a rider may come, and so the most that it loses of its timeout.
const rideWindow = 2 * time.Millisecond

// count is the number of the application's messages in m.
func (m *message) count() int { return 1 + len(m.riders) }

// maxHostSize is small enough that hosts fill batches well, and that their empty room hardly weighs.
func (s *Sender) maxHostSize() int { return min(s.config.MaxBatchBytes/8, int(s.budget.limit/256)) }

// riderSize returns the most that msg takes in a host, or 0 if it needs a message of its own.
func (s *Sender) riderSize(ctx context.Context, msg *rocketmq.Message, options *Options) int {
	if msg == nil || len(s.hooks) > 0 || !s.config.AutoBatch || options.Kind != Plain || options.Queue != nil || options.Selector != nil ||
		msg.ShardingKey != "" || msg.DelayLevel != 0 || isTimer(msg) || s.compresses(msg) {
		return 0
	}
	room, err := s.rules.measure(msg)
	size := remote.BatchEntryOverhead + len(msg.Body) + max(len(msg.ID), msgid.Size) + room
	if err != nil || ctx.Err() != nil || size > s.maxHostSize()/2 {
		return 0
	}
	return size
}

// ride adds msg to the last message of its lane, if it can. If not, hostSize is the
// buffer that msg should get to take riders in turn, which doubles while a burst lasts.
func (s *Sender) ride(msg *rocketmq.Message, size int, callback func(rocketmq.SendResult, error)) (rode bool, hostSize int) {
	s.mu.Lock()
	defer s.unlock()
	l := s.hostLane(msg.Topic)
	if l == nil {
		return false, size
	}
	if time.Since(l.hostCame) > min(rideWindow, s.config.Timeout/100) {
		return false, min(max(l.hostUsed, size), s.maxHostSize())
	}
	host := l.waiting.last
	if host == nil || !s.admit(host, size) {
		return false, min(l.hostUsed+max(l.hostUsed, size), s.maxHostSize())
	}

	id := msg.ID
	if id == "" {
		var digits [msgid.Size]byte
		id = s.riderIDs.String(s.IDs.Append(digits[:0], l.hostCame))
	}
	start := len(host.data)
	entry := append(host.data[start:][:remote.BatchBodyAt], msg.Body...)
	entry = appendProperties(entry[:len(entry)+remote.BatchBodyGap], id, msg)
	remote.SealBatchEntry(entry, msg.Flag, len(msg.Body))
	host.data = host.data[:start+len(entry)]
	host.riders = append(host.riders, rider{id: id, callback: callback})

	l.pushed++ // its place, should it have to get off
	l.waiting.count++
	if l.hostUsed = len(host.data); l.hasOpenOutlet() {
		s.dispatch(l, time.Now())
	}
	return true, 0
}

// hostLane returns the lane in which a topic's hosts wait, or nil if it has had none.
func (s *Sender) hostLane(name string) *lane {
	if l := s.lastHostLane; l != nil && l.topic.name == name {
		return l
	}
	if t, ok := s.topics.Load(name); ok {
		return t.(*topic).lanes[laneKey{slots: batchSlots}]
	}
	return nil
}

// admit reports whether host takes a rider of this size, and if so reserves its room.
func (s *Sender) admit(host *message, size int) bool {
	isLatest := host.place+uint64(len(host.riders)) == host.lane.pushed
	return host.isHost && isLatest && host.attempts == 0 && size <= cap(host.data)-len(host.data) &&
		host.cohort == s.cohort && !s.closing.Load() && s.budget.tryAddRider(host)
}

// dismount gives each of m's riders a message of its own, which stands where m does.
func (m *message) dismount() []*message {
	all, rest, each := []*message{m}, m.data, m.weight/int64(m.count())
	riders := m.riders
	m.riders = nil
	m.data, rest = remote.CutBatchEntry(rest)
	for i, r := range riders {
		own := *m
		own.id, own.callback, own.ready = r.id, r.callback, nil
		own.place, own.cohort, own.weight = m.place+uint64(i+1), m.cohort.join(), each
		own.data, rest = remote.CutBatchEntry(rest)
		m.weight -= each
		all = append(all, &own)
	}
	return all
}

// callRidersBack runs every callback of a finished host but the last, each rider then taking the host's place.
func (s *Sender) callRidersBack(m *message) {
	result := m.result()
	for m.ridersDone < len(m.riders) {
		callback, err := m.callback, m.failure()
		next := &m.riders[m.ridersDone]
		m.ridersDone++
		result.MsgID, result.OffsetMsgID = m.id, m.receipt.offsetID
		m.id, m.callback, m.receipt.offsetID = next.id, next.callback, next.offsetID
		m.receipt.offset++
		s.callBack(callback, &result, err)
		if result.Status != 0 {
			result.QueueOffset++
		}
	}
}

package sender

import (
	"context"
	"reflect"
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

// rideWindow is how much later than its host a rider may come, and so about the most that it loses of its timeout.
func (s *Sender) rideWindow() time.Duration { return min(fillPatience, s.config.Timeout/100) }

// count is the number of the application's messages in m.
func (m *message) count() int { return 1 + len(m.riders) }

// maxHostSize is small enough that hosts fill batches well, and that their empty room hardly weighs.
func (s *Sender) maxHostSize() int { return min(s.config.MaxBatchBytes/4, int(s.budget.limit/256)) }

func (s *Sender) maxRiderSize() int { return min(s.config.MaxBatchBytes/16, s.maxHostSize()/2) }

// riderSize returns the most that msg takes in a host, or 0 if it can be neither rider nor host.
func (s *Sender) riderSize(ctx context.Context, msg *rocketmq.Message, options *Options) int {
	if msg == nil || len(s.hooks) > 0 || !s.config.AutoBatch || options.Kind != Plain || options.Queue != nil || options.Selector != nil ||
		msg.ShardingKey != "" || msg.DelayLevel != 0 || isTimer(msg) || s.compresses(msg) {
		return 0
	}
	room, err := s.rules.measure(msg)
	size := remote.BatchEntryOverhead + len(msg.Body) + max(len(msg.ID), msgid.Size) + room
	if err != nil || ctx.Err() != nil || size > s.maxRiderSize() {
		return 0
	}
	return size
}

// ride adds msg to the last message of its lane, and reports whether it could.
func (s *Sender) ride(msg *rocketmq.Message, size int, callback func(rocketmq.SendResult, error)) bool {
	s.mu.Lock()
	defer s.unlock()
	host := s.openHost(msg.Topic)
	if host == nil || !s.tryMakeRoom(host, size) {
		return false
	}
	l, id := host.lane, msg.ID
	if id == "" {
		var digits [msgid.Size]byte
		id = s.riderIDs.String(s.IDs.Append(digits[:0], l.hostCame))
	}
	start := len(host.data)
	entry := host.data[start:][:remote.BatchBodyAt]
	entry = finishEntry(append(entry, msg.Body...), id, msg, "")
	host.data = host.data[:start+len(entry)]
	host.riders = append(host.riders, rider{id: id, callback: callback})

	l.pushed++ // its place, should it have to dismount
	l.waiting.count++
	l.waiting.bytes += len(entry)
	l.hostUsed = len(host.data)
	if l.hasOpenOutlet() {
		s.dispatch(l, time.Now())
	}
	return true
}

// openHost returns the message that takes a topic's riders now, or nil.
func (s *Sender) openHost(name string) *message {
	l := s.lastHostLane
	if l == nil || l.topic.name != name {
		t, ok := s.topics.Load(name)
		if !ok {
			return nil
		}
		l = t.(*topic).lanes[laneKey{slots: batchSlots}]
	}
	if l == nil || l.waiting.last == nil || s.closing.Load() {
		return nil
	}
	m := l.waiting.last
	isLatest := m.place+uint64(len(m.riders)) == l.pushed
	if m.isHost && isLatest && m.attempts == 0 && m.cohort == s.cohort && (l.isYoung || time.Since(l.hostCame) <= s.rideWindow()) {
		return m
	}
	return nil
}

// tryMakeRoom fits one more rider into host's buffer and into the budget, if that needs no wait.
func (s *Sender) tryMakeRoom(host *message, size int) bool {
	need := len(host.data) + size
	if need <= cap(host.data) {
		return s.budget.tryGrow(host, cap(host.data))
	}
	// While a burst lasts, a host will need what the one before it did.
	_, capacity := sizeClass(min(max(2*need, host.lane.hostUsed), s.maxHostSize()))
	if need > capacity || !s.budget.tryGrow(host, capacity) {
		return false
	}
	spare := s.messages.get(capacity)
	// This brings the buffers into the cache in one sweep. Each rider would otherwise wait for its own part.
	clear(spare.data[:capacity])
	clear(spare.riders[:cap(spare.riders)])
	host.data, spare.data = append(spare.data, host.data...), host.data
	host.riders, spare.riders = append(spare.riders, host.riders...), host.riders
	s.messages.put(spare)
	return true
}

// dismount gives each of m's riders a message of its own, which stands where m does.
func (m *message) dismount() []*message {
	all, riders := []*message{m}, m.riders
	if len(riders) == 0 {
		return all
	}
	entries, _ := remote.DecodeBatch(m.data) // we sealed them
	alone := func(e remote.BatchEntry) []byte {
		return remote.AppendBatchEntry(nil, e.Flag, e.Body, []byte(e.Properties))
	}
	each := m.weight / int64(m.count())
	m.data, m.riders = alone(entries[0]), nil
	for i, r := range riders {
		own := *m
		own.data, own.id, own.callback, own.ready = alone(entries[i+1]), r.id, r.callback, nil
		own.place, own.cohort, own.weight = m.place+uint64(i+1), m.cohort.join(), each
		m.weight -= each
		all = append(all, &own)
	}
	return all
}

// callRidersBack runs the callbacks of a finished host's riders, up to one that panics. Called again, it goes on from there.
func (s *Sender) callRidersBack(host *message) {
	defer s.Session.Recover()
	prefetchCallbacks(host.riders[host.ridersDone:])
	result := host.result()
	for host.ridersDone < len(host.riders) {
		r := &host.riders[host.ridersDone]
		host.ridersDone++
		result.MsgID, result.OffsetMsgID = r.id, r.offsetID
		if host.receipt.stamp != nil {
			result.QueueOffset = host.receipt.offset + int64(host.ridersDone)
		}
		s.callBack(r.callback, &result, host.failure(r.id))
	}
}

// prefetchCallbacks reads each closure, so that all come into the cache side by side. Their calls would miss it in turn.
func prefetchCallbacks(riders []rider) {
	for i := range riders {
		_ = reflect.ValueOf(riders[i].callback).Pointer()
	}
}

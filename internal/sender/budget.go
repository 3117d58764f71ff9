package sender

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// callbackPatience is how long callbacks that have fallen behind hold back new
// messages. It has an end because they may be waiting to send.
const callbackPatience = time.Second

// budget bounds the async messages that are accepted and not finished. A message
// weighs its buffer, but no less than bytes/count, so one semaphore keeps both limits.
type budget struct {
	limit     int64
	minWeight int64
	room      *semaphore.Weighted

	// The messages pinned to one of several brokers get only a share of the
	// room, so that the rest still flows when that broker stalls.
	shareLimit int64
	shares     sync.Map // broker name → *semaphore.Weighted

	callingBack atomic.Int64 // the weight of the messages whose callbacks are due or running
}

func newBudget(count, bytes int) *budget {
	minWeight := int64(max(bytes/count, 1))
	limit := min(int64(bytes), minWeight*int64(count))
	return &budget{limit: limit, minWeight: minWeight, room: semaphore.NewWeighted(limit), shareLimit: limit - limit/4}
}

// tryReserve weighs m, and takes its room if that needs no wait.
func (b *budget) tryReserve(m *message) bool {
	m.weight = min(max(int64(cap(m.data)), b.minWeight), b.limit) // a message over the limit goes by itself
	if m.pin.broker != "" && len(m.topic.layout.Load().writable) > 1 && m.weight <= b.shareLimit {
		share, ok := b.shares.Load(m.pin.broker)
		if !ok {
			share, _ = b.shares.LoadOrStore(m.pin.broker, semaphore.NewWeighted(b.shareLimit))
		}
		if m.share = share.(*semaphore.Weighted); !m.share.TryAcquire(m.weight) {
			return false
		}
	}
	if b.room.TryAcquire(m.weight) {
		return true
	}
	m.releaseShare()
	return false
}

// tryGrow makes host weigh what it must with one more rider, in a buffer of that capacity.
func (b *budget) tryGrow(host *message, capacity int) bool {
	more := max(int64(host.count()+1)*b.minWeight, int64(capacity)) - host.weight
	if more > 0 && !b.room.TryAcquire(more) {
		return false
	}
	host.weight += max(more, 0)
	return true
}

// reserve waits for the room that tryReserve could not take.
func (b *budget) reserve(ctx context.Context, m *message) (err error) {
	if m.share != nil {
		err = m.share.Acquire(ctx, m.weight)
	}
	if err == nil {
		if err = b.room.Acquire(ctx, m.weight); err == nil {
			return nil
		}
		m.releaseShare()
	}
	return fmt.Errorf("waiting for room among the pending sends: %w", err)
}

func (b *budget) cancel(m *message) {
	m.releaseShare()
	b.room.Release(m.weight)
}

func (m *message) releaseShare() {
	if m.share != nil {
		m.share.Release(m.weight)
	}
}

// loan is the room of messages whose callbacks are running.
type loan struct {
	weight   int64
	withheld *time.Timer // nil if the room has been released
}

// release frees the room of finished messages before their callbacks run, which
// may want it to send again. If callbacks lag by a whole budget, it waits for them.
func (b *budget) release(finished line) loan {
	var sum int64
	for m := range finished.all {
		m.releaseShare()
		sum += m.weight
	}
	weight := sum // never reassigned, so the closure below costs nothing until it is made
	if b.callingBack.Add(weight)-weight >= b.limit {
		return loan{weight, time.AfterFunc(callbackPatience, func() { b.room.Release(weight) })}
	}
	b.room.Release(weight)
	return loan{weight: weight}
}

// repay follows release once the callbacks have returned.
func (b *budget) repay(l loan) {
	b.callingBack.Add(-l.weight)
	if l.withheld != nil && l.withheld.Stop() {
		b.room.Release(l.weight)
	}
}

package sender

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rocketmqgo/rocketmq-go"
)

const (
	// The messages that callbacks send beyond the limit may take this much, or twice
	// the limit if that is more. Each counts as its buffer, or as minOverdraftWeight.
	minOverdraft       = 64 << 20
	minOverdraftWeight = 2 << 10
)

// budget bounds the async messages, from when they are accepted until their callbacks have returned.
// A message weighs its buffer, but no less than bytes/count, so one semaphore keeps both limits.
type budget struct {
	limit     int64
	minWeight int64
	room      *semaphore.Weighted

	// The messages pinned to one of several brokers get only a share of the
	// room, so that the rest still flows when that broker stalls.
	shareLimit int64
	shares     sync.Map // broker name → *semaphore.Weighted

	// A callback that sends cannot wait for room, which may be waiting for that very callback.
	// It takes from spare until its message is finished, and from overdraft until that
	// message's callback has returned. The overdraft runs out only if callbacks block.
	spare, overdraft *semaphore.Weighted
	overdraftWait    time.Duration

	open  context.Context // ends at Shutdown, and with it every wait for room
	close context.CancelFunc
}

// claim is what one message holds of the budget.
type claim struct {
	sending         portion // of a share or of spare, until the message is finished
	room, overdraft portion // until its callback has returned
}

// portion is a part of a semaphore. The zero value is none.
type portion struct {
	of     *semaphore.Weighted
	weight int64
}

func newBudget(config *Config) *budget {
	count, bytes := int64(config.MaxPendingMessages), int64(config.MaxPendingBytes)
	minWeight := max(bytes/count, 1)
	limit := min(bytes, minWeight*count)
	open, closeBudget := context.WithCancel(context.Background())
	return &budget{
		open: open, close: closeBudget,
		limit: limit, minWeight: minWeight, shareLimit: limit - limit/4,
		room: semaphore.NewWeighted(limit), spare: semaphore.NewWeighted(limit),
		overdraft: semaphore.NewWeighted(max(2*limit, minOverdraft)), overdraftWait: config.Timeout,
	}
}

// tryReserve weighs m, and takes its room if that needs no wait.
func (b *budget) tryReserve(m *message) bool {
	weight := min(max(int64(cap(m.data)), b.minWeight), b.limit) // a message over the limit goes by itself
	c := &m.claim
	*c = claim{room: portion{b.room, weight}}
	if m.pin != anyQueue && m.topic.layout.Load().spread && weight <= b.shareLimit {
		share, ok := b.shares.Load(m.pin.broker)
		if !ok {
			share, _ = b.shares.LoadOrStore(m.pin.broker, semaphore.NewWeighted(b.shareLimit))
		}
		if c.sending = (portion{share.(*semaphore.Weighted), weight}); !c.sending.of.TryAcquire(weight) {
			return false
		}
	}
	if b.room.TryAcquire(weight) {
		return true
	}
	c.sending.release()
	return false
}

// reserve waits for the room that tryReserve could not take.
func (b *budget) reserve(ctx context.Context, m *message) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(b.open, stop)()
	c := &m.claim
	second, secondCtx := c.room, ctx
	if calledFrom(AsCallback) {
		second = portion{b.overdraft, max(int64(cap(m.data)), minOverdraftWeight)}
		*c = claim{sending: portion{b.spare, c.room.weight}, overdraft: second}
		var cancel context.CancelFunc
		secondCtx, cancel = context.WithTimeout(ctx, b.overdraftWait) // the callers that hold it may all be waiting here
		defer cancel()
	}
	err := c.sending.acquire(ctx)
	if err == nil {
		if err = second.acquire(secondCtx); err == nil {
			return nil
		}
		c.sending.release()
	}
	if b.open.Err() != nil {
		return rocketmq.ErrClosed
	}
	return fmt.Errorf("waiting for room among the pending sends: %w", err)
}

func (c *claim) release() {
	c.sending.release()
	c.room.release()
	c.overdraft.release()
}

func (p portion) acquire(ctx context.Context) error {
	if p.of == nil {
		return nil
	}
	return p.of.Acquire(ctx, p.weight)
}

func (p portion) release() {
	if p.of != nil {
		p.of.Release(p.weight)
	}
}

// add joins another portion of the same semaphore to p.
func (p *portion) add(other portion) {
	if other.of != nil {
		p.of, p.weight = other.of, p.weight+other.weight
	}
}

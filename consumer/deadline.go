package consumer

import (
	"context"
	"sync"
	"time"
)

// deadlineContext is context.WithDeadline, made only if the handler asks. Most
// of that cost is a timer and a lock on the parent, for each message.
type deadlineContext struct {
	parent   context.Context
	deadline time.Time
	order    Order // for OrderOf

	mu     sync.Mutex
	real   context.Context
	cancel context.CancelFunc
	ended  bool
}

// contextSlab allocates contexts several at a time. None is used twice, as a handler may keep its own.
type contextSlab []deadlineContext

func (s *contextSlab) next(parent context.Context, start time.Time, config *PushConfig) *deadlineContext {
	if len(*s) == 0 {
		*s = make(contextSlab, 16)
	}
	c := &(*s)[0]
	*s = (*s)[1:]
	c.parent, c.deadline, c.order = parent, start.Add(config.ConsumeTimeout), config.Order
	return c
}

func (c *deadlineContext) Deadline() (time.Time, bool) { return c.deadline, true }
func (c *deadlineContext) Done() <-chan struct{}       { return c.realize().Done() }
func (c *deadlineContext) Err() error                  { return c.realize().Err() }

// Value goes through the real context once there is one, which is how package
// context links a child to it without a goroutine.
func (c *deadlineContext) Value(key any) any {
	if key == (orderKey{}) {
		return c.order
	}
	c.mu.Lock()
	source := c.real
	c.mu.Unlock()
	if source == nil {
		source = c.parent
	}
	return source.Value(key)
}

func (c *deadlineContext) realize() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.real == nil {
		if c.real, c.cancel = context.WithDeadline(c.parent, c.deadline); c.ended {
			c.cancel()
		}
	}
	return c.real
}

func (c *deadlineContext) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended = true; c.cancel != nil {
		c.cancel()
	}
}

package consumer

import (
	"context"
	"sync/atomic"
	"time"
)

// deadlineContext is context.WithDeadline, made only if the handler asks. Most
// of that cost is a timer and a lock on the parent, for each message.
type deadlineContext struct {
	*handlerScope
	began time.Duration // after the epoch
	real  atomic.Pointer[realContext]
}

// handlerScope is what many contexts have in common.
type handlerScope struct {
	parent  context.Context
	epoch   time.Time
	timeout time.Duration
	order   Order // for OrderOf
}

type realContext struct {
	context.Context
	cancel context.CancelFunc
}

// endedUnasked stands for the real context of a handler that returned without needing one.
var endedUnasked = new(realContext)

// contextSlab allocates contexts several at a time. None is used twice, as a handler may keep its own.
type contextSlab struct {
	scope  *handlerScope
	unused []deadlineContext
}

func (s *contextSlab) next(parent context.Context, start time.Time, config *PushConfig) *deadlineContext {
	if len(s.unused) == 0 {
		s.scope, s.unused = nil, make([]deadlineContext, 64)
	}
	if s.scope == nil || s.scope.parent != parent {
		s.scope = &handlerScope{parent, start, config.ConsumeTimeout, config.Order}
	}
	c := &s.unused[0]
	s.unused = s.unused[1:]
	c.handlerScope, c.began = s.scope, start.Sub(s.scope.epoch)
	return c
}

func (c *deadlineContext) Deadline() (time.Time, bool) {
	return c.epoch.Add(c.began).Add(c.timeout), true
}

func (c *deadlineContext) Done() <-chan struct{} { return c.realize().Done() }
func (c *deadlineContext) Err() error            { return c.realize().Err() }

// Value goes through the real context once there is one, which is how package
// context links a child to it without a goroutine.
func (c *deadlineContext) Value(key any) any {
	if key == (orderKey{}) {
		return c.order
	}
	if made := c.real.Load(); made != nil && made != endedUnasked {
		return made.Value(key)
	}
	return c.parent.Value(key)
}

func (c *deadlineContext) realize() context.Context {
	for {
		before := c.real.Load()
		if before != nil && before != endedUnasked {
			return before.Context
		}
		deadline, _ := c.Deadline()
		made := new(realContext)
		if made.Context, made.cancel = context.WithDeadline(c.parent, deadline); before == endedUnasked {
			made.cancel()
		}
		if !c.real.CompareAndSwap(before, made) {
			made.cancel()
		}
	}
}

func (c *deadlineContext) end() {
	if !c.real.CompareAndSwap(nil, endedUnasked) {
		c.real.Load().cancel()
	}
}

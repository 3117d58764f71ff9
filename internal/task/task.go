// Package task runs goroutines that end together.
package task

import (
	"context"
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/rocketmqgo/rocketmq-go"
)

// Group owns goroutines. It is safe for concurrent use.
type Group struct {
	ctx     context.Context
	cancel  context.CancelFunc
	flights singleflight.Group

	mu      sync.RWMutex // orders Stop against the start of a task
	running sync.WaitGroup
}

// NewGroup returns a group with no goroutines.
func NewGroup() *Group {
	g := new(Group)
	g.ctx, g.cancel = context.WithCancel(context.Background())
	return g
}

// Context ends at Stop.
func (g *Group) Context() context.Context { return g.ctx }

// Go runs task in a goroutine. After Stop it runs nothing and returns false.
func (g *Group) Go(task func(ctx context.Context)) bool {
	if !g.enter() {
		return false
	}
	go func() {
		defer g.running.Done()
		task(g.ctx)
	}()
	return true
}

// Do is Go on the caller's goroutine.
func (g *Group) Do(task func(ctx context.Context)) bool {
	if !g.enter() {
		return false
	}
	defer g.running.Done()
	task(g.ctx)
	return true
}

func (g *Group) enter() bool {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.ctx.Err() != nil {
		return false
	}
	g.running.Add(1)
	return true
}

// Stop ends the tasks' context, and admits no new task.
func (g *Group) Stop() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.cancel()
}

// Wait waits for every task to return. Call it after Stop.
func (g *Group) Wait() { g.running.Wait() }

// Sequence runs tasks one at a time, in the order in which it got them. Its zero value is ready for use.
type Sequence struct {
	mu   sync.Mutex
	last chan struct{} // closed when the latest task has returned
}

// Go runs task in a goroutine of g, after the sequence's earlier tasks. It does not block.
func (s *Sequence) Go(g *Group, task func(ctx context.Context)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	previous, done := s.last, make(chan struct{})
	started := g.Go(func(ctx context.Context) {
		defer close(done)
		if previous != nil {
			<-previous
		}
		task(ctx)
	})
	if started {
		s.last = done
	}
}

// Shared runs one job for all the callers that want the same key at the same
// time. The job belongs to the group, so one caller's ctx cannot fail the others.
func Shared[T any](ctx context.Context, g *Group, key string, job func(ctx context.Context) (T, error)) (T, error) {
	var none T
	outcome := g.flights.DoChan(key, func() (value any, err error) {
		if !g.Do(func(ctx context.Context) { value, err = job(ctx) }) {
			return none, rocketmq.ErrClosed
		}
		return value, err
	})
	select {
	case result := <-outcome:
		return result.Val.(T), result.Err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

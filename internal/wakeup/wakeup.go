// Package wakeup wakes a goroutine that waits for work, without blocking the one that has work for it.
package wakeup

import (
	"context"
	"sync"
)

// Signal is received from by one goroutine. Notifications that pile up count as one.
type Signal chan struct{}

// New returns a Signal that has not been notified.
func New() Signal { return make(Signal, 1) }

// Notify never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait takes a notification, and returns false if ctx ends first. It uses a plain
// receive where it can, because a select costs twice as much.
func (s Signal) Wait(ctx context.Context) bool {
	done := ctx.Done()
	if done == nil || len(s) > 0 {
		<-s
		return true
	}
	select {
	case <-s:
		return true
	case <-done:
		return false
	}
}

// WaitFor waits for a group until ctx ends, and reports whether the group is done.
// Once the group is empty nothing may be added to it, because the wait goes on in the background.
func WaitFor(ctx context.Context, group *sync.WaitGroup) bool {
	done := make(chan struct{})
	go func() { group.Wait(); close(done) }()
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}

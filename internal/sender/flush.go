package sender

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// closeGrace is how long Shutdown waits for the sender's goroutines to end, even if its context has ended.
const closeGrace = 5 * time.Second

var errWaitsForItself = errors.New("rocketmq: this call would wait for the callback or transaction that made it")

// Hold returns ErrClosed, or runs work and has Flush and Shutdown wait for it as they do for a message.
func (s *Sender) Hold(work func()) error {
	release, err := s.dispatcher.hold()
	if err == nil {
		defer release()
		work()
	}
	return err
}

// Flush waits until every message accepted so far is finished and its callback
// has returned. Unless it is called within a Hold, it waits for those too.
func (s *Sender) Flush(ctx context.Context) error {
	sent, held := s.dispatcher.flushed()
	if err := s.awaitCallbacks(ctx, sent); err != nil || calledFrom((*Sender).Hold) {
		return err
	}
	return awaitFlush(ctx, held)
}

// awaitCallbacks is awaitFlush, unless that would be a callback waiting for itself.
func (s *Sender) awaitCallbacks(ctx context.Context, sent <-chan struct{}) error {
	if calledFrom(AsCallback) {
		// The caller may be another producer's callback, which is free to wait. If it is ours, it soon shows as stuck.
		if s.callbacks.stuck() == 0 {
			brief, cancel := context.WithTimeout(ctx, stuckAfter)
			defer cancel()
			_ = awaitFlush(brief, sent)
		}
		if !isClosed(sent) && s.callbacks.stuck() > 0 {
			return errWaitsForItself
		}
	}
	return awaitFlush(ctx, sent)
}

func awaitFlush(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
	case <-ctx.Done():
	}
	if isClosed(done) {
		return nil
	}
	return fmt.Errorf("rocketmq: sends are still pending: %w", ctx.Err())
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// Shutdown refuses new messages and flushes. What is unfinished when ctx ends fails with ErrClosed.
func (s *Sender) Shutdown(ctx context.Context) error {
	s.dispatcher.refuseNew()
	s.budget.close()
	err := s.Flush(ctx)
	if _, held := s.dispatcher.flushed(); err == nil && !isClosed(held) && calledFrom((*Sender).Hold) {
		err = errWaitsForItself // Flush did not wait for the Hold that we are in
	}
	if errors.Is(err, errWaitsForItself) {
		go func() { _ = s.Shutdown(context.Background()) }() // it ends soon after our caller has
		return err
	}
	s.stopOnce.Do(func() { go s.stop() })
	select {
	case <-s.stopped:
		return err
	case <-time.After(closeGrace):
		return errors.Join(err, fmt.Errorf("rocketmq: a callback is still running: %w", context.DeadlineExceeded))
	}
}

// Stopped is closed when Shutdown has ended every goroutine.
func (s *Sender) Stopped() <-chan struct{} { return s.stopped }

func (s *Sender) stop() {
	defer close(s.stopped)
	s.dispatcher.abort()
	s.Session.Leave(context.Background())
	s.Session.Close() // which ends every request
	sent, held := s.dispatcher.flushed()
	<-sent
	<-held
	s.dispatcher.workers.stop()
}

// flushGroup counts the unfinished messages that were accepted between two flushes.
// It also counts itself while it takes new ones, and the group before it.
type flushGroup struct {
	open atomic.Int64
	next *flushGroup
	done chan struct{}
}

func newFlushGroup() *flushGroup { return (&flushGroup{done: make(chan struct{})}).join() }

func (g *flushGroup) join() *flushGroup {
	g.open.Add(1)
	return g
}

func (g *flushGroup) leave() {
	for ; g.open.Add(-1) == 0; g = g.next {
		close(g.done)
	}
}

// seal stops g from taking messages. It returns the next group, which cannot be done before g, and g's done.
func (g *flushGroup) seal() (next *flushGroup, done <-chan struct{}) {
	g.next = newFlushGroup().join()
	g.leave()
	return g.next, g.done
}

// Package backoff paces the repeats of something that keeps failing.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Backoff doubles a delay from Min up to Max.
type Backoff struct {
	Min, Max time.Duration
	last     time.Duration
}

// Next returns the next delay, shortened by up to a quarter so that clients do not repeat in step.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, b.Min), b.Max)
	return b.last - rand.N(b.last/4+1)
}

// Reset starts again from Min.
func (b *Backoff) Reset() { b.last = 0 }

// Wait sleeps for the next delay, and reports whether ctx is still live.
func (b *Backoff) Wait(ctx context.Context) bool { return Sleep(ctx, b.Next()) }

// Sleep waits for d or for the end of ctx, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	// No timer is made for a time that is over. Go 1.26 can crash on those under synctest with -race.
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

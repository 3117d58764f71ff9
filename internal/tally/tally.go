// Package tally counts a consumer's recent work, for the admin tools.
package tally

import (
	"time"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Counter counts the work on one queue over the current minute and the one before. Its owner locks it.
type Counter struct {
	since             time.Time // the start of the current minute
	current, previous Tally
	previousSpan      time.Duration
	failedEver        int64
}

// NewCounter returns a counter that begins now.
func NewCounter() Counter { return Counter{since: time.Now()} }

// Tally is work that was done over some time.
type Tally struct {
	pulls, fetched, calls, handled, failed, failedEver int64
	pullTime, handlerTime, span                        time.Duration
}

func (c *Counter) roll(now time.Time) {
	if span := now.Sub(c.since); span >= time.Minute {
		c.since, c.previous, c.previousSpan, c.current = now, c.current, span, Tally{}
	}
}

// Pulled leaves out empty long polls, whose time says nothing about the broker.
func (c *Counter) Pulled(now time.Time, messages int, took time.Duration) {
	c.roll(now)
	if messages > 0 {
		c.current.pulls++
		c.current.fetched += int64(messages)
		c.current.pullTime += took
	}
}

// Consumed counts one call of a handler.
func (c *Counter) Consumed(now time.Time, handled, failed int, took time.Duration) {
	c.roll(now)
	c.current.calls++
	c.current.handled += int64(handled)
	c.current.failed += int64(failed)
	c.current.handlerTime += took
	c.failedEver += int64(failed)
}

// Tally returns the work of the last minute or two.
func (c *Counter) Tally(now time.Time) Tally {
	c.roll(now)
	return Tally{failedEver: c.failedEver, span: now.Sub(c.since) + c.previousSpan}.Plus(c.current).Plus(c.previous)
}

// Plus adds work that was done in the same time.
func (t Tally) Plus(u Tally) Tally {
	return Tally{
		pulls: t.pulls + u.pulls, fetched: t.fetched + u.fetched, calls: t.calls + u.calls, handled: t.handled + u.handled,
		failed: t.failed + u.failed, failedEver: t.failedEver + u.failedEver,
		pullTime: t.pullTime + u.pullTime, handlerTime: t.handlerTime + u.handlerTime, span: max(t.span, u.span),
	}
}

// HasFailures reports whether a handler failed in that time.
func (t Tally) HasFailures() bool { return t.failed > 0 }

// Rates returns t as the admin tools show it.
func (t Tally) Rates() remote.TopicRates {
	seconds := max(t.span.Seconds(), 1)
	meanMillis := func(total time.Duration, count int64) float64 { return total.Seconds() * 1000 / float64(max(count, 1)) }
	return remote.TopicRates{
		PullTime:    meanMillis(t.pullTime, t.pulls),
		PullTPS:     float64(t.fetched) / seconds,
		ConsumeTime: meanMillis(t.handlerTime, t.calls),
		OKTPS:       float64(t.handled) / seconds,
		FailedTPS:   float64(t.failed) / seconds,
		Failed:      t.failedEver,
	}
}

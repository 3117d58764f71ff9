package consumer

import (
	"time"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

// rates counts one topic's work over the current minute and the one before, for the admin tools.
type rates struct {
	since             time.Time // the start of the current minute
	current, previous tally
	previousSpan      time.Duration
	failedEver        int64
}

type tally struct {
	pulls, fetched, calls, handled, failed int64
	pullTime, handlerTime                  time.Duration
}

func (e *engine) ratesLocked(topic string) *rates {
	if e.rates[topic] == nil {
		e.rates[topic] = &rates{since: time.Now()}
	}
	return e.rates[topic]
}

func (r *rates) roll(now time.Time) {
	if span := now.Sub(r.since); span >= time.Minute {
		r.since, r.previous, r.previousSpan, r.current = now, r.current, span, tally{}
	}
}

// pulled leaves out empty long polls, whose time says nothing about the broker.
func (r *rates) pulled(now time.Time, messages int, took time.Duration) {
	if r.roll(now); messages > 0 {
		r.current.pulls++
		r.current.fetched += int64(messages)
		r.current.pullTime += took
	}
}

func (r *rates) consumed(now time.Time, handled, failed int, took time.Duration) {
	r.roll(now)
	r.current.calls++
	r.current.handled += int64(handled)
	r.current.failed += int64(failed)
	r.current.handlerTime += took
	r.failedEver += int64(failed)
}

func (r *rates) toWire(now time.Time) remote.TopicRates {
	r.roll(now)
	a, b := r.current, r.previous
	seconds := max((now.Sub(r.since) + r.previousSpan).Seconds(), 1)
	meanMillis := func(total time.Duration, count int64) float64 { return total.Seconds() * 1000 / float64(max(count, 1)) }
	return remote.TopicRates{
		PullTime:    meanMillis(a.pullTime+b.pullTime, a.pulls+b.pulls),
		PullTPS:     float64(a.fetched+b.fetched) / seconds,
		ConsumeTime: meanMillis(a.handlerTime+b.handlerTime, a.calls+b.calls),
		OKTPS:       float64(a.handled+b.handled) / seconds,
		FailedTPS:   float64(a.failed+b.failed) / seconds,
		Failed:      r.failedEver,
	}
}

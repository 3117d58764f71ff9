// Package pull consumes queues by pulling from offsets, for push and pull consumers alike.
//
// [Queues] runs one queueConsumer for each assigned queue, which goes through
// these steps:
//
//	lock → read the offset → fetch, until a hand-over begins → drain → commit → unlock
//
// Its parts each have one job. The fetcher pulls messages into the source, from
// which the handler pool or a [Poller] takes them. The source keeps them in a
// window, which knows what may start and what may be committed. The committer
// stores that offset, once the verifier has made sure that the broker's offsets
// still mean the same messages.
//
// Each source has its own mutex. A holder of it may take that of the budget, the
// committer or the scheduler, and never the other way round.
package pull

import (
	"context"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/request"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
)

// Config says how to consume. No field may be left at a default.
type Config struct {
	Group        string
	Order        dispatch.Order
	Broadcasting bool
	Pushes       bool // handlers get the messages, and not a Poller
	SelfAssigned bool // the application chose the queues, and is no member of the group

	PullBatch  int
	QueueLimit int // messages held for one queue
	SpanLimit  int // messages fetched past the oldest unsettled one
	ByteLimit  int // bytes held for all queues

	ConsumeTimeout time.Duration // of a handler
	BatchWait      time.Duration // for a batch to fill
	RetryPause     time.Duration // before a retry in place
	CommitInterval time.Duration

	SkipBacklog      func(*rocketmq.Delivery) bool
	BacklogThreshold int64

	OnAssign, OnRevoke func(rocketmq.Queue)
}

// Ordered reports whether some messages must wait for others.
func (c *Config) Ordered() bool { return c.Order != dispatch.Concurrent }

// needsLock reports whether order depends on each queue's lock.
func (c *Config) needsLock() bool { return c.Ordered() && !c.Broadcasting }

// takesLocks holds in concurrent mode too, where a lock only tells the next owner that the last commit is still to come.
func (c *Config) takesLocks() bool { return c.needsLock() || !c.Broadcasting && !c.SelfAssigned }

// lockGroup is the name in which queues are locked. For order it is the one that other clients use.
func (c *Config) lockGroup() string {
	if c.needsLock() {
		return c.Group
	}
	return request.LockGroup(c.Group)
}

// Env is the rest of the consumer, as its queues see it.
type Env struct {
	Session   *session.Session
	Store     offsets.Store
	Positions *offsets.Positions
	SetAside  *offsets.SetAside
	Scheduler *dispatch.Scheduler
	Pauses    *dispatch.Pauses

	// A shutdown ends these in this order.
	RunCtx     context.Context // when it begins
	HandlerCtx context.Context // when it runs out of time
	RequestCtx context.Context // when even the last commits and unlocks must stop
}

// reportFailure names no queue, so that a broker's failure is reported once for each topic.
func (e *Env) reportFailure(action string, q rocketmq.Queue, err error) {
	e.Session.ReportFailure(action+" on "+e.Session.BrokerOf(q), rocketmq.Queue{Topic: q.Topic}, err)
}

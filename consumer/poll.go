package consumer

import (
	"context"
	"iter"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
)

// Poll waits until there are messages, and returns up to PullBatchSize of them,
// those of one queue in order. When ctx ends first it returns ctx's error.
// Unless ManualCommit is set, it first settles the messages of the last Poll.
func (c *Pull) Poll(ctx context.Context) ([]*rocketmq.Delivery, error) {
	return c.lender.lend(ctx, c.engine.pullBatch, false)
}

// Messages yields one message after another. It ends with an error: ctx's, or
// rocketmq.ErrClosed. Unless ManualCommit is set, a message is settled when the
// loop goes on to the next. The one on which the loop is left is not, and comes
// again with the next Poll or Messages, unless Ack or Commit settles it first.
func (c *Pull) Messages(ctx context.Context) iter.Seq2[*rocketmq.Delivery, error] {
	return func(yield func(*rocketmq.Delivery, error) bool) {
		for {
			lent, err := c.lender.lend(ctx, 1, !c.lender.manual)
			if err != nil {
				yield(nil, err)
				return
			}
			if !yield(lent[0], nil) {
				return
			}
			if !c.lender.manual {
				c.engine.locked(c.lender.settleAllLocked)
			}
		}
	}
}

// lender is the sink of a pull consumer. The engine's mutex guards it.
type lender struct {
	*engine
	manual    bool
	available wakeup.Signal
	debtors   map[*owner]bool // those that may have messages out
	batch     []*entry

	// onTrial is the message in the body of a range loop.
	onTrial      *entry
	onTrialOwner *owner
}

func (l *lender) wakeLocked()           { l.available.Notify() }
func (l *lender) close(context.Context) {}

func (l *lender) lend(ctx context.Context, limit int, onTrial bool) ([]*rocketmq.Delivery, error) {
	var waited time.Duration
	for first := true; ; first = false {
		l.mu.Lock()
		err := l.runningLocked()
		if err == nil && first && !l.manual {
			l.takeBackTrialLocked()
			l.settleAllLocked()
		}
		var deliveries []*rocketmq.Delivery
		if err == nil {
			if err = ctx.Err(); err == nil {
				deliveries = l.lendLocked(limit, onTrial)
			}
		}
		if !l.ready.empty() {
			l.available.Notify() // for another goroutine that polls
		}
		l.mu.Unlock()
		if err != nil {
			return nil, err
		}
		if len(deliveries) > 0 {
			l.showPulled(ctx, l.session, deliveries, waited)
			return deliveries, nil
		}
		idle := time.Now()
		select {
		case <-l.available:
		case <-ctx.Done():
		case <-l.coordinating.Done():
		}
		waited += time.Since(idle)
	}
}

func (l *lender) lendLocked(limit int, onTrial bool) []*rocketmq.Delivery {
	var deliveries []*rocketmq.Delivery
	for len(deliveries) < limit {
		var o *owner
		if o, l.batch = l.takeLocked(l.batch[:0], limit-len(deliveries)); o == nil {
			break
		}
		if deliveries == nil {
			deliveries = make([]*rocketmq.Delivery, 0, limit)
		}
		l.debtors[o], o.lastConsume = true, time.Now()
		o.topicRates.consumed(o.lastConsume, len(l.batch), 0, 0)
		for _, e := range l.batch {
			deliveries = append(deliveries, o.handOutLocked(e))
			// From here on the memory is the application's.
			o.freeLocked(e.size)
			if e.size = 0; onTrial {
				l.onTrial, l.onTrialOwner = e, o
			} else {
				e.delivery = nil
			}
		}
		clear(l.batch)
	}
	return deliveries
}

// takeBackTrialLocked makes the message on which a range loop was left wait again.
func (l *lender) takeBackTrialLocked() {
	if e, o := l.onTrial, l.onTrialOwner; e != nil && e.window == o.window && e.state == running {
		e.delivery = e.delivery.Clone()
		o.window.requeue(e)
		o.advanceLocked()
	}
	l.onTrial, l.onTrialOwner = nil, nil
}

func (l *lender) settleAllLocked() {
	for o := range l.debtors {
		// Settling can drop entries from the front, so each search starts anew there.
		for from := 0; o.window != nil && o.window.count[running] > 0; {
			before := len(o.window.entries)
			if e := o.window.entries[from]; e.state == running {
				o.settleLocked(e)
			}
			if from++; len(o.window.entries) < before {
				from = 0
			}
		}
	}
	clear(l.debtors)
}

func (l *lender) settleLocked(o *owner, e *entry) {
	if o.settleLocked(e); o.window.count[running] == 0 {
		delete(l.debtors, o)
	}
}

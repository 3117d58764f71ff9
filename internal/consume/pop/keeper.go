package pop

import (
	"errors"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/dispatch"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	// maxWait is how long a message waits for a worker before it is handed back, if too many wait.
	maxWait = time.Second

	maxKeeperPeriod = 500 * time.Millisecond
)

// renewal is how the renewing of one lease stands.
type renewal struct {
	underWay   bool
	unanswered bool             // the broker may have made a lease whose handle we lack
	deleted    bool             // the broker no longer has the message, so no other member can get it
	lost       bool             // and that has been reported
	err        error            // of the last try
	result     *dispatch.Result // that came while one was under way
}

func (m *message) isLeased(now time.Time) bool { return now.Before(m.lease.ends) || m.renewal.deleted }

// keeper looks after the leases of a feeder's messages. It renews them, cancels the
// calls that have lost one, and hands back what no worker is free for. One timer
// serves them all, and runs only while there is something to look after.
type keeper struct {
	feeder  *feeder
	timer   *time.Timer // nil while it is not set
	stopped bool
}

func (k *keeper) wakeLocked() {
	if k.timer == nil && !k.stopped {
		k.timer = time.AfterFunc(min(k.feeder.streams.config.InvisibleTime/8, maxKeeperPeriod), k.check)
	}
}

func (k *keeper) stopLocked() {
	if k.stopped = true; k.timer != nil {
		k.timer.Stop()
	}
}

func (k *keeper) check() {
	f, ss := k.feeder, k.feeder.streams
	ss.update(func() {
		k.timer = nil
		now := time.Now()
		running, _ := f.pool.Load()
		f.otherWork = max(running-len(f.running), 0)
		for _, c := range f.running {
			for _, m := range c.messages {
				if !k.keepLocked(m, now) {
					c.cancel(ErrLeaseLost)
				}
			}
		}
		for _, s := range ss.streams {
			f.sourceLocked(s).removeLocked(func(m *message) bool {
				if !k.isSurplusLocked(m, now) && k.keepLocked(m, now) {
					return false
				}
				k.settleLocked(m, dispatch.Result{Action: dispatch.Release})
				return true
			})
		}
		if len(f.running) > 0 || f.demand.queued > 0 {
			k.wakeLocked()
		}
	})
}

// isSurplusLocked reports whether a waiting message would be better off with another member.
func (k *keeper) isSurplusLocked(m *message, now time.Time) bool {
	if now.Sub(m.arrived) < maxWait || m.fragile || m.renewal.deleted {
		return false
	}
	if level := m.delivery.System.Get(remote.PropDelayLevel); level != "" && level != "0" {
		return false // a broker would make it wait out its delay again
	}
	free, _ := k.feeder.freeLocked(m.handler.BatchSize)
	return free < 0 || m.stream.paused
}

// keepLocked renews a lease once a third of it has passed, and reports whether it still holds.
func (k *keeper) keepLocked(m *message, now time.Time) bool {
	ss, r := k.feeder.streams, &m.renewal
	if r.lost || !m.isLeased(now) {
		if !r.lost {
			r.lost = true
			h := m.lease.handle
			event := rocketmq.Event{Kind: rocketmq.EventLeaseLost, Queue: m.stream.queueOf(h), Offset: h.Offset, MsgID: m.id, Count: 1, Err: errors.Join(ErrLeaseLost, r.err)}
			ss.goLocked(func() { ss.env.Session.Report(dispatch.About(m.stream.queue.Topic, event)) })
		}
		return false
	}
	invisible := ss.config.InvisibleTime
	if r.underWay || r.unanswered || r.deleted || m.lease.ends.Sub(now) > invisible-invisible/3 {
		return true
	}
	r.underWay = true
	old := m.lease
	ss.goLocked(func() {
		renewed, err := m.stream.broker.change(ss.requestCtx, m.stream.queue.Topic, old, invisible, false)
		ss.update(func() {
			// After a request without an answer, another member may get the message however we go on.
			// So the lease is left to run out, which cancels the handler in time.
			m.lease, r.underWay, r.err = renewed, false, err
			r.unanswered, r.deleted = err != nil && !hadNoEffect(err), isDeleted(err)
			if r.result != nil {
				m.settleLocked(*r.result)
			}
		})
		if err != nil {
			m.stream.reportFailure("renewing leases", err)
		}
	})
	return true
}

// settleLocked waits for a renewal that is under way, whose answer has the only handle that counts.
func (k *keeper) settleLocked(m *message, result dispatch.Result) {
	if m.renewal.underWay {
		m.renewal.result = new(result)
	} else {
		m.settleLocked(result)
	}
}

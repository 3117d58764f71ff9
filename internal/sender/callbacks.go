package sender

import (
	"reflect"
	"runtime"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
)

const (
	// stuckAfter is how long the callbacks of one request may take before they are reported.
	stuckAfter = time.Second

	// reportGap spaces out those reports.
	reportGap = 30 * time.Second
)

// callbacks is the one place that calls the application's send callbacks.
type callbacks struct {
	session  *session.Session
	reporter *reporter

	mu       sync.Mutex
	running  map[uint64]callbackRun // by serial number
	serial   uint64
	watch    *time.Timer // for check
	watching bool
	reported time.Time
}

// callbackRun is the callbacks that one goroutine calls in turn.
type callbackRun struct {
	start time.Time
	count int
}

func newCallbacks(s *session.Session, r *reporter) *callbacks {
	c := &callbacks{session: s, reporter: r, running: map[uint64]callbackRun{}}
	c.watch = time.AfterFunc(stuckAfter, c.check)
	c.watch.Stop()
	return c
}

// run calls back finished messages, and then gives their room back.
func (c *callbacks) run(due list) {
	var held claim
	for m := range due.all {
		m.claim.sending.release()
		held.room.add(m.claim.room)
		held.overdraft.add(m.claim.overdraft)
	}
	defer due.first.flush.join().leave() // so that the room is free when Flush returns
	defer held.release()
	defer c.end(c.begin(due.count))
	AsCallback(func() { c.callAll(&due) })
}

// AsCallback runs code that a message may wait for while it holds its room. So that it cannot
// wait for itself, its async sends may exceed the limit, and its Flush and Shutdown may be refused.
func AsCallback(code func()) { code() }

// callAll goes on after a callback has panicked, and even after it has ended its goroutine, as t.Fatal does.
func (c *callbacks) callAll(due *list) {
	defer func() {
		if due.first != nil {
			c.callAll(due)
		}
	}()
	for due.first != nil {
		_ = c.session.Guard(func() {
			for due.first != nil {
				c.callNext(due)
			}
		})
	}
}

// callNext takes a message off due before it calls its callback, which may not return.
func (c *callbacks) callNext(due *list) {
	m := due.first
	due.remove(m)
	callback, conclude := m.callback, m.conclude
	defer m.flush.leave()
	result, err := c.reporter.report(m)
	if conclude != nil {
		result, err = conclude(result, err)
	}
	if callback != nil {
		callback(result, err)
	} else if err != nil {
		c.session.Log.Error("an async send without a callback failed", "msg_id", result.MsgID, "error", err)
	}
}

// calledFrom reports whether function is among its callers. That is the only way to tell
// that a call comes from a callback, which has no context. It is slow, so only calls that wait use it.
func calledFrom(function any) bool {
	name := runtime.FuncForPC(reflect.ValueOf(function).Pointer()).Name()
	var callers [128]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for {
		if frame, more := frames.Next(); frame.Function == name || !more {
			return frame.Function == name
		}
	}
}

func (c *callbacks) begin(count int) (serial uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.serial++
	c.running[c.serial] = callbackRun{time.Now(), count}
	if !c.watching {
		c.watching = true
		c.watch.Reset(stuckAfter)
	}
	return c.serial
}

func (c *callbacks) end(serial uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.running, serial)
}

// stuck returns how many messages are held by callbacks that have been running for stuckAfter.
func (c *callbacks) stuck() (count int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, run := range c.running {
		if time.Since(run.start) >= stuckAfter {
			count += int64(run.count)
		}
	}
	return count
}

// check runs once in stuckAfter for as long as callbacks are running.
func (c *callbacks) check() {
	count := c.stuck()
	c.mu.Lock()
	if c.watching = len(c.running) > 0; c.watching {
		c.watch.Reset(stuckAfter)
	}
	due := count > 0 && time.Since(c.reported) >= reportGap
	if due {
		c.reported = time.Now()
	}
	c.mu.Unlock()
	if due {
		c.session.Report(rocketmq.Event{Kind: rocketmq.EventCallbackStuck, Count: count})
	}
}

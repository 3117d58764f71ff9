package pull

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/request"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/sendback"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
)

// queueConsumer consumes one assigned queue, from its lock to its unlock.
type queueConsumer struct {
	config *Config
	env    *Env
	queue  rocketmq.Queue // in which the messages are stored
	broker *brokerState

	source    *source
	fetcher   *fetcher
	verifier  *verifier
	committer *committer
	lock      *queueLock
	sendBacks *sendback.Queue

	openCtx, sendBackCtx        context.Context // the first ends when the hand-over begins
	stopSendBacks, stopHandlers context.CancelFunc
	sendingBack                 sync.WaitGroup

	lockLost  atomic.Pointer[error]
	commitErr error // of the last commit, once run has returned
}

func newQueueConsumer(config *Config, env *Env, assigned rocketmq.Queue, broker *brokerState, b *budget) *queueConsumer {
	q, role, env := placeOf(config, env, assigned)
	c := &queueConsumer{config: config, env: env, queue: q, broker: broker}
	c.sendBackCtx, c.stopSendBacks = context.WithCancel(env.RequestCtx)
	handlerCtx := env.HandlerCtx
	c.stopHandlers = func() {}
	if config.Ordered() { // a concurrent handler may finish although its queue has moved
		handlerCtx, c.stopHandlers = context.WithCancel(handlerCtx)
	}

	s := newSource(handlerCtx, config, q, env.Scheduler, b)
	c.source, s.retries, s.pauses = s, role, env.Pauses
	c.openCtx, s.handOver.stopFetch = context.WithCancel(env.RequestCtx)
	c.verifier = &verifier{config: config, env: env, source: s, turns: broker.pullTurns, turn: make(chan struct{}, 1)}
	c.committer = &committer{config: config, env: env, source: s, verifier: c.verifier, broker: broker, turn: make(chan struct{}, 1)}
	c.fetcher = &fetcher{
		config: config, env: env, source: s, verifier: c.verifier,
		decoder: decoder{config: config, session: env.Session, source: s},
	}
	c.fetcher.ahead = readAhead{fetcher: c.fetcher, turns: broker.pullTurns}
	c.lock = &queueLock{locker: broker.locker, queue: assigned, source: s, granted: wakeup.New(), onLost: c.loseLock}
	c.sendBacks = broker.sendBacks.NewQueue()
	s.commitSoon, s.sendBack, s.position.committed, s.paused = c.committer.soon, c.sendBack, -1, c.isPaused()
	return c
}

// isPaused also holds for a queue that has nothing but retries of a paused topic.
func (c *queueConsumer) isPaused() bool {
	topic := c.source.retries.setAsideOf
	if popped, ok := names.PoppedTopic(c.queue.Topic, c.config.Group); ok {
		topic = c.env.Session.Namespace.Strip(popped)
	}
	return c.env.Pauses.Has(c.queue) || c.env.Pauses.HasTopic(topic)
}

func (c *queueConsumer) run() {
	c.env.Positions.MarkAssigned(c.queue)
	c.lock.acquire(c.openCtx)
	revoke := func() {}
	if c.open() {
		assigned := c.inBackground(c.config.OnAssign)
		if c.awaitOnAssign(assigned) {
			c.committer.start()
			for handedOver := false; !handedOver; handedOver = c.handOver() {
				c.fetcher.run(c.source.resume(c.env.RequestCtx, owned))
			}
		} else {
			// Nothing has been delivered, so the next owner need not wait for OnAssign, which may be in Shutdown itself.
			revoke = func() { <-assigned; c.call(c.config.OnRevoke) }
		}
	}
	c.finish()
	c.lock.unlock()
	c.stopHandlers()
	revoke()
}

// open reads the queue's offset, and reports whether the queue is still ours.
func (c *queueConsumer) open() bool {
	s := c.source
	for pace := (backoff.Backoff{Min: 50 * time.Millisecond, Max: time.Second}); c.openCtx.Err() == nil; pace.Wait(c.openCtx) {
		// The offset is right on the connection over which it is read. Without a master there is none.
		conn, _ := c.env.Session.MasterConnection(c.openCtx, c.broker.name)
		start, err := c.env.Positions.Of(c.openCtx, c.queue)
		if err != nil {
			err = request.Explain(err)
			s.update(func() { s.fetchErr = err })
			c.env.Session.RefreshSoon(c.queue.Topic)
			c.env.reportFailure("reading offsets", c.queue, err)
			continue
		}
		if start.Reset && c.verifier.passOnReset != nil {
			c.verifier.passOnReset(start.Offset)
			continue
		}
		if s.retries.owner { // the last owner may have set retries aside since we looked, and its notice may be lost
			c.env.SetAside.Doubt()
		}
		s.update(func() { s.position.committed, s.position.commits = start.Stored, conn })
		s.open(start.Offset)
		if start.Cut {
			c.env.Session.Report(rocketmq.Event{Kind: rocketmq.EventOffsetMoved, Queue: c.queue, Offset: start.Offset, Err: offsets.ErrQueueCut})
		}
		return true
	}
	return false
}

func (c *queueConsumer) call(callback func(rocketmq.Queue)) {
	if callback != nil && c.source.retries.setAsideOf == "" { // the queue has another owner
		_ = c.env.Session.Guard(func() { callback(c.queue) })
	}
}

// inBackground returns a channel that is closed when callback has returned.
func (c *queueConsumer) inBackground(callback func(rocketmq.Queue)) <-chan struct{} {
	done := make(chan struct{})
	if callback == nil {
		close(done)
		return done
	}
	go func() {
		defer close(done)
		c.call(callback)
	}()
	return done
}

// awaitOnAssign reports whether the callback has returned, and gives up some time after the hand-over begins.
func (c *queueConsumer) awaitOnAssign(returned <-chan struct{}) bool {
	select {
	case <-returned:
		return true
	case <-c.openCtx.Done():
	}
	select {
	case <-returned:
		return true
	case <-time.After(briefPatience):
	case <-c.env.HandlerCtx.Done():
	}
	return false
}

func (c *queueConsumer) loseLock(cause error) {
	c.lockLost.Store(&cause)
	c.source.leave()
	c.stopHandlers()
}

func (c *queueConsumer) reportLostLock() {
	if cause := c.lockLost.Swap(nil); cause != nil {
		c.env.Session.Report(rocketmq.Event{Kind: rocketmq.EventLockLost, Queue: c.queue, Err: *cause})
	}
}

// handOver waits for the work that has started, commits it and calls OnRevoke. It reports false if the queue has come back to us meanwhile.
func (c *queueConsumer) handOver() bool {
	stopSigns := c.lock.showLife()
	defer stopSigns()
	d := drainer{consumer: c, source: c.source}
	if !d.run() {
		return false
	}
	d.sendBackCutOff()
	c.finish()
	defer time.AfterFunc(c.config.ConsumeTimeout, stopSigns).Stop()
	c.call(c.config.OnRevoke)
	return true
}

// finish makes the last commit and drops the messages. After that it does nothing.
func (c *queueConsumer) finish() {
	s, done := c.source, false
	s.update(func() { done, s.handOver.stage = s.handOver.stage == committed, committed }) // no send-back starts from here on
	if done {
		return
	}
	c.stopSendBacks()
	c.sendingBack.Wait()
	c.committer.stop()
	c.commitErr = c.committer.commitLast()
	c.committer.turn <- struct{}{} // an application's Commit may be under way
	s.close()
	<-c.committer.turn
}

// seek reports whether the queue has a commit still to come.
func (c *queueConsumer) seek(offset int64) (ok bool) {
	s := c.source
	s.update(func() {
		if ok = s.handOver.stage != committed && (s.window != nil || !s.handOver.isUnderWay()); ok {
			s.seekLocked(offset)
		}
	})
	return ok
}

// distrustBroker follows a new connection or a new master, which may know neither our lock nor our last commits.
func (c *queueConsumer) distrustBroker(newMaster bool) {
	s := c.source
	s.update(func() {
		if !c.config.Broadcasting {
			s.position.recommit, s.lease.doubted = true, true
			s.commitSoon()
		}
		if newMaster { // the old one would hold a pull to its end, or answer it with messages that the new one lacks
			s.flow.interrupt()
		}
	})
}

func deadLetter(d *rocketmq.Delivery, cause error) dispatch.Result {
	return dispatch.Result{Action: dispatch.DeadLetter, Err: cause, Delivery: d}
}

// sendBack passes a failed message on, and settles it only once that has worked.
// A message that is released is set aside.
// It does so away from the workers, which a dead broker must not hold up. It is called with the source's mutex held.
func (c *queueConsumer) sendBack(e *entry, result dispatch.Result) {
	if c.source.handOver.stage == committed {
		return
	}
	m := sendback.Message{Delivery: result.Delivery, SysFlag: e.sysFlag, DeadLetter: result.Action == dispatch.DeadLetter, Delay: result.Delay}
	m.SetAside = result.Action == dispatch.Release
	event := dispatch.About(e.topic, rocketmq.Event{Kind: rocketmq.EventDropped, Queue: c.queue, Offset: e.offset, MsgID: e.id, Count: 1, Err: result.Err})
	c.sendingBack.Go(func() {
		if c.config.Broadcasting {
			c.env.Session.Report(event)
			c.source.sentBack(e, true, 0)
			return
		}
		outcome := c.sendBacks.Send(c.sendBackCtx, m, func(err error) bool { return c.source.sendBackFailed(e, err) })
		if outcome == sendback.DeadLettered {
			event.Kind = rocketmq.EventDeadLettered
			c.env.Session.Report(event)
		}
		if outcome == sendback.Kept && m.SetAside {
			c.source.notSetAside(e)
		} else if outcome != sendback.Unsettled {
			c.source.sentBack(e, outcome != sendback.Kept, m.Delay)
		}
	})
}

package pull

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/subscription"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
)

// Queues consumes the queues that are assigned to one member.
type Queues struct {
	config Config
	env    Env
	budget budget
	tasks  sync.WaitGroup

	mu              sync.Mutex
	started, closed bool
	subscriptions   subscription.Set
	peers           subscription.Peers
	assigned        map[rocketmq.Queue]bool
	resetListeners  map[string]rocketmq.Queue // by topic
	consumers       map[rocketmq.Queue]*queueConsumer
	brokers         map[string]*brokerState
	commitErrs      []error // since Close
}

// New returns queues that note their assignment, and consume nothing until Start.
func New(config Config, env Env) *Queues {
	qs := &Queues{config: config, env: env, consumers: map[rocketmq.Queue]*queueConsumer{}, brokers: map[string]*brokerState{}}
	qs.budget.limit = config.ByteLimit
	return qs
}

// Start begins to consume.
func (qs *Queues) Start() {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.started = true
	qs.consumeLocked(slices.Collect(maps.Keys(qs.assigned))...)
}

// Assign replaces the queues to consume, and the subscriptions to fetch them by.
func (qs *Queues) Assign(subs subscription.Set, queues map[rocketmq.Queue]bool, peers subscription.Peers) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if qs.closed {
		return
	}
	before := qs.subscriptions
	changed, peersChanged := !maps.Equal(before, subs), peers != qs.peers
	qs.subscriptions, qs.assigned, qs.peers = subs, queues, peers
	for q, c := range qs.consumers {
		switch {
		case queues[q]:
			c.source.keep()
		case subs[q.Topic] == nil && (len(subs) == 0 || !names.IsRetry(q.Topic)): // no longer wanted
			c.source.leave()
		default:
			c.source.move(peers.AllOurs || qs.config.needsLock())
		}
		if changed || peersChanged {
			c.source.update(func() {
				c.source.noteFilterLocked(before[q.Topic], subs[q.Topic])
				c.source.flow.subscriptions, c.source.flow.peers = subs, peers
				c.source.releaseHeldLocked()
				if subs[q.Topic] != before[q.Topic] || changed && names.IsRetry(q.Topic) {
					c.source.flow.interrupt()
				}
			})
		}
	}
	qs.resetListeners = map[string]rocketmq.Queue{}
	for q := range queues {
		if first, has := qs.resetListeners[q.Topic]; subs[q.Topic] != nil && !subscription.IsSetAside(q) && (!has || q.Compare(first) < 0) {
			qs.resetListeners[q.Topic] = q
		}
	}
	qs.consumeLocked(slices.Collect(maps.Keys(queues))...)
}

// consumeLocked gives a consumer to each of the queues that should have one. One that is still handing its queue over calls this when it is done.
func (qs *Queues) consumeLocked(queues ...rocketmq.Queue) {
	locks := map[*locker][]*queueLock{}
	for _, q := range queues {
		if qs.started && !qs.closed && qs.assigned[q] && qs.consumers[q] == nil {
			c := qs.newConsumerLocked(q)
			qs.consumers[q], locks[c.broker.locker] = c, append(locks[c.broker.locker], c.lock)
		}
	}
	for locker, locks := range locks {
		locker.add(locks) // all at once, so that one request takes them
		for _, lock := range locks {
			c := qs.consumers[lock.queue]
			qs.tasks.Go(func() { qs.run(lock.queue, c) })
		}
	}
}

func (qs *Queues) newConsumerLocked(q rocketmq.Queue) *queueConsumer {
	broker := qs.env.Session.BrokerOf(q)
	if qs.brokers[broker] == nil {
		qs.brokers[broker] = newBrokerState(&qs.config, &qs.env, broker)
	}
	c := newQueueConsumer(&qs.config, &qs.env, q, qs.brokers[broker], &qs.budget)
	c.source.flow.subscriptions, c.source.flow.peers = qs.subscriptions, qs.peers
	c.fetcher.listensForResets = func() bool { return qs.listensForResets(q) }
	c.fetcher.heardReset = func() { qs.wakeLongPolls(c.queue.Topic) }
	if subscription.IsSetAside(q) {
		c.verifier.passOnReset = func(offset int64) { qs.passOnReset(c.queue, offset) }
	}
	return c
}

func (qs *Queues) run(q rocketmq.Queue, c *queueConsumer) {
	c.run()
	qs.mu.Lock()
	defer qs.mu.Unlock()
	delete(qs.consumers, q)
	if qs.closed && c.commitErr != nil {
		qs.commitErrs = append(qs.commitErrs, c.commitErr)
	}
	qs.consumeLocked(q)
}

func (qs *Queues) listensForResets(q rocketmq.Queue) bool {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	return qs.resetListeners[q.Topic] == q
}

// wakeLongPolls has the topic's idle queues pull again, as an operator usually resets them all.
func (qs *Queues) wakeLongPolls(topic string) {
	for _, c := range qs.all() {
		if s := c.source; c.queue.Topic == topic {
			s.update(func() {
				if s.flow.longHold {
					s.flow.interrupt()
				}
			})
		}
	}
}

func (qs *Queues) all() []*queueConsumer {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	return slices.Collect(maps.Values(qs.consumers))
}

func (qs *Queues) consumerOf(q rocketmq.Queue) *queueConsumer {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	return qs.consumers[q]
}

// WorthKeeping reports whether q has a position that its broker may have forgotten.
func (qs *Queues) WorthKeeping(q rocketmq.Queue) bool {
	c := qs.consumerOf(q)
	return c != nil && !errors.Is(c.source.status().Err, rocketmq.ErrTopicNotFound)
}

// Reconnected is told of a new connection to a broker, which may have restarted. It does not block.
func (qs *Queues) Reconnected(broker string) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if b := qs.brokers[broker]; b != nil {
		qs.distrustLocked(b, false)
	}
}

// RouteChanged looks for brokers that have a new master, and for queues of a static topic that have moved. It does not block.
func (qs *Queues) RouteChanged() {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for name, b := range qs.brokers {
		if addr, _ := qs.env.Session.MasterAddr(name); b.setMaster(addr) {
			qs.distrustLocked(b, true)
		}
	}
	for q, c := range qs.consumers {
		if qs.env.Session.BrokerOf(q) != c.broker.name {
			c.source.leave() // it is taken again, with a lock on its new broker
		}
	}
}

func (qs *Queues) distrustLocked(b *brokerState, newMaster bool) {
	b.locker.askAgain(func() {
		for _, c := range qs.consumers {
			if c.broker == b {
				c.distrustBroker(newMaster)
			}
		}
	})
}

// PausesChanged has the queues obey Env.Pauses.
func (qs *Queues) PausesChanged() {
	for _, c := range qs.all() {
		s := c.source
		s.update(func() {
			s.releaseHeldLocked()
			if paused := c.isPaused(); paused != s.paused {
				s.paused, s.flow.full = paused, false // until the fetcher has looked again
				s.flow.account.room.Notify()
			}
		})
	}
}

// Seek moves q to offset, and reports whether q is ours, with a commit still to come.
func (qs *Queues) Seek(q rocketmq.Queue, offset int64) bool {
	c := qs.consumerOf(q)
	return c != nil && c.seek(offset)
}

// Reset is [Queues.Seek] at an operator's request, and makes an event of it.
func (qs *Queues) Reset(q rocketmq.Queue, offset int64) bool {
	isOurs := qs.Seek(q, offset)
	if isOurs {
		qs.env.Session.Report(rocketmq.Event{Kind: rocketmq.EventOffsetMoved, Queue: q, Offset: offset, Err: errReset})
	}
	return isOurs
}

// Commit returns once every queue's offset is stored.
func (qs *Queues) Commit(ctx context.Context) error {
	consumers := qs.all()
	errs := make([]error, len(consumers))
	var committing sync.WaitGroup
	for i, c := range consumers {
		committing.Go(func() { errs[i] = c.committer.commit(ctx) })
	}
	committing.Wait()
	return errors.Join(errs...)
}

// Status returns that of each queue that the member owns, sorted.
func (qs *Queues) Status() []Status { return qs.status(false) }

// SetAsideStatus returns that of each reader of set-aside retries.
func (qs *Queues) SetAsideStatus() []Status { return qs.status(true) }

func (qs *Queues) status(setAside bool) (all []Status) {
	for _, c := range qs.all() {
		if status := c.source.status(); (status.RetriesOf != "") == setAside {
			all = append(all, status)
		}
	}
	slices.SortFunc(all, func(a, b Status) int { return cmp.Or(a.Queue.Compare(b.Queue), cmp.Compare(a.RetriesOf, b.RetriesOf)) })
	return all
}

// Close begins to hand every queue over, and takes no more.
func (qs *Queues) Close() {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.closed = true
	for _, c := range qs.consumers {
		c.source.leave()
	}
}

// Wait follows Close, and reports whether every queue was handed over before ctx ended.
func (qs *Queues) Wait(ctx context.Context) bool { return wakeup.WaitFor(ctx, &qs.tasks) }

// WaitBeside is [Queues.Wait] for a handler, which has that many messages of caller.
// It does not wait for that handler, nor for others that are doing the same.
func (qs *Queues) WaitBeside(ctx context.Context, caller dispatch.Source, messages int) {
	if s, ours := caller.(*source); ours {
		s.update(func() { s.handOver.shuttingDown += messages })
	}
	for slices.ContainsFunc(qs.all(), func(c *queueConsumer) bool { return !c.source.onlyAwaitsShutdownCallers() }) {
		if !backoff.Sleep(ctx, 10*time.Millisecond) {
			return
		}
	}
}

// CommitErr returns the failures of the last commits since Close.
func (qs *Queues) CommitErr() error {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	return errors.Join(qs.commitErrs...)
}

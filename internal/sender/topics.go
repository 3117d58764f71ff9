package sender

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
)

// lookUpGap paces the look-ups of a first route. All who wait for one ask at the
// same multiples of it, and so share a request.
const lookUpGap = 250 * time.Millisecond

// topic is a topic that has been sent to.
type topic struct {
	name     string
	wireName string
	routed   time.Time // when its first route came
	layout   atomic.Pointer[layout]
	used     atomic.Bool // since retireWhenIdle last checked; changed under topics.mu
	sending  topicQueues // guarded by dispatcher.mu
}

func (t *topic) unwritable(p pin) error {
	if p != anyQueue {
		return fmt.Errorf("%w: the route of %q has no writable queue %d on %q", rocketmq.ErrBrokerUnavailable, t.name, p.id, p.broker)
	}
	return fmt.Errorf("%w: topic %q has no writable queue", rocketmq.ErrBrokerUnavailable, t.name)
}

// topics keeps the layouts of the topics in use up to date.
type topics struct {
	session    *session.Session
	config     *Config
	rules      Rules
	dispatcher *dispatcher
	stopped    <-chan struct{}

	mu sync.Mutex // taken before the dispatcher's

	// Every send reads it, and a plain map is several times as fast as a sync.Map. So a change replaces it, under mu.
	byName atomic.Pointer[map[string]*topic]
}

// inUse returns the topics that have not been retired. The caller must not change the map.
func (ts *topics) inUse() map[string]*topic { return *ts.byName.Load() }

func (ts *topics) change(edit func(map[string]*topic)) {
	next := maps.Clone(ts.inUse())
	edit(next)
	ts.byName.Store(&next)
}

// address finds m's topic, and its queue if it is not free to go to any.
func (ts *topics) address(ctx context.Context, m *message, msg *rocketmq.Message, options *Options) (err error) {
	if m.topic, err = ts.get(ctx, cmp.Or(options.Via, msg.Topic)); err != nil {
		return err
	}
	current := m.topic.layout.Load()
	var queue rocketmq.Queue
	switch {
	case options.Queue != nil:
		queue = *options.Queue
	case options.Selector == nil && m.key == "":
		return nil
	case len(current.keyed) == 0:
		return m.topic.unwritable(anyQueue)
	case options.Selector != nil:
		shown := *msg // a copy, so that the caller's message need not escape to the heap
		if err := ts.session.Guard(func() { queue = options.Selector(&shown, current.keyed) }); err != nil {
			return err
		}
	default:
		queue = current.choose(m.key)
	}

	m.pin = pin{queue.Broker, queue.ID}
	pastTheEnd := current.leaders[m.pin] == "" && len(current.writable[queue.Broker]) > 0
	if current.route != nil && current.route.IsStatic() {
		_, listed := slices.BinarySearchFunc(current.route.Publish, queue, rocketmq.Queue.Compare)
		pastTheEnd = !listed
	}
	if m.kind != Reply && (queue.Topic != msg.Topic || queue.Broker == "" || queue.ID < 0 || pastTheEnd) {
		ts.session.RefreshSoon(m.topic.name)
		return invalid.Fieldf("Queue", "%q is not a writable queue of topic %q", queue, msg.Topic)
	}
	return nil
}

func (ts *topics) get(ctx context.Context, name string) (*topic, error) {
	if t := ts.inUse()[name]; t != nil && (t.used.Load() || ts.markUsed(t)) {
		return t, nil
	}
	if err := ts.rules.checkTopic(name); err != nil {
		return nil, err
	}
	toCreate, err := ts.awaitRoute(ctx, name)
	if err != nil {
		return nil, err
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t := ts.inUse()[name]; t != nil {
		return t, nil
	}
	t := &topic{name: name, wireName: ts.session.Namespace.Wrap(name), routed: time.Now()}
	var electing []rocketmq.Queue
	if r := ts.session.CachedRoute(name); r != nil {
		shares := writeShares(r)
		maps.DeleteFunc(shares, func(broker string, _ int) bool { return r.HasMaster(broker) })
		electing = Queues(name, shares)
	}
	ts.layOut(t, toCreate, electing)
	t.used.Store(true)
	ts.change(func(byName map[string]*topic) { byName[name] = t })
	ts.session.Go(func(ctx context.Context) { ts.retireWhenIdle(ctx, t) })
	return t, nil
}

// awaitRoute repeats lookUp for as long as a send may take, unless the failure is permanent.
func (ts *topics) awaitRoute(ctx context.Context, name string) (map[string]int, error) {
	ctx, cancel := context.WithTimeout(ctx, ts.config.Timeout)
	defer cancel()
	var lastErr error
	for ctx.Err() == nil {
		toCreate, err := ts.lookUp(ctx, name)
		if err == nil || errors.Is(err, rocketmq.ErrTopicNotFound) || errors.Is(err, rocketmq.ErrCorrupt) ||
			ctx.Err() == nil && isPermanent(err) {
			return toCreate, err
		}
		if ctx.Err() != nil {
			break
		}
		lastErr = err
		ts.session.ReportFailure("waiting for a route", rocketmq.Queue{}, err) // so that a wrong address shows at once
		select {
		case <-time.After(time.Until(time.Now().Truncate(lookUpGap).Add(lookUpGap))):
		case <-ctx.Done():
		case <-ts.stopped:
			return nil, rocketmq.ErrClosed
		}
	}
	return nil, because(fmt.Errorf("no name server gave the topic's route: %w", ctx.Err()), lastErr)
}

// lookUp has the session watch a topic. If there is no such topic, it returns
// the queues that brokers would create for it.
func (ts *topics) lookUp(ctx context.Context, name string) (toCreate map[string]int, err error) {
	_, missing := ts.session.Route(ctx, name)
	if !errors.Is(missing, rocketmq.ErrTopicNotFound) {
		return nil, missing
	}
	template, err := ts.session.Refresh(ctx, names.AutoCreateTopic)
	if errors.Is(err, rocketmq.ErrTopicNotFound) || err == nil && len(template.Publish) == 0 {
		return nil, fmt.Errorf("%w, and no broker creates topics on demand", missing)
	} else if err != nil {
		return nil, err
	}
	toCreate = map[string]int{}
	for _, queue := range template.Publish {
		toCreate[queue.Broker] = min(queue.ID+1, ts.config.NewTopicQueues)
	}
	ts.session.Watch(name)
	return toCreate, nil
}

func (ts *topics) routeChanged(name string) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t := ts.inUse()[name]; t != nil {
		ts.update(t)
	} else if name == names.AutoCreateTopic { // only its route shows a new master of a broker that has yet to create a topic
		for _, t := range ts.inUse() {
			if len(t.layout.Load().toCreate) > 0 {
				ts.update(t)
			}
		}
	}
}

func (ts *topics) update(t *topic) {
	before := t.layout.Load()
	ts.layOut(t, before.toCreate, before.keyed)
}

func (ts *topics) acceptLayout(ctx context.Context, name string) error {
	if ts.config.KeyLayouts[name] != nil {
		return invalid.Fieldf("KeyLayouts", "it fixes the layout of topic %q", name)
	}
	t, err := ts.get(ctx, name)
	if err == nil {
		_, err = ts.session.Refresh(ctx, name)
	}
	if err != nil {
		return err
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.layOut(t, nil, nil)
	return nil
}

// layOut brings t up to date with its route.
func (ts *topics) layOut(t *topic, toCreate map[string]int, before []rocketmq.Queue) {
	l := newLayout(t.name, ts.session.CachedRoute(t.name), toCreate, before)
	if fixed := ts.config.KeyLayouts[t.name]; fixed != nil {
		l.keyed = fixed
	}
	l.spread = slices.ContainsFunc(l.keyed, func(queue rocketmq.Queue) bool {
		return l.brokerOf(pin{queue.Broker, queue.ID}) != l.brokerOf(pin{l.keyed[0].Broker, l.keyed[0].ID})
	})
	ts.dispatcher.setLayout(t, l)
}

// retireWhenIdle forgets t, and stops the polling of its route, once it has gone unused for a whole period.
// Pinned messages rely on its layout, which remembers brokers that are away, for as long as the topic exists.
func (ts *topics) retireWhenIdle(ctx context.Context, t *topic) {
	for retired := false; !retired && backoff.Sleep(ctx, session.IdleTopicLife); {
		ts.mu.Lock()
		unfinished, pinned := ts.dispatcher.usage(t)
		if retired = !t.used.Swap(false) && !unfinished && (!pinned || ts.session.IsMissing(t.name)); retired {
			ts.session.Forget(t.name)
			ts.change(func(byName map[string]*topic) { delete(byName, t.name) })
		}
		ts.mu.Unlock()
	}
}

// markUsed marks t as used, unless it has been retired meanwhile.
func (ts *topics) markUsed(t *topic) bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t.used.Store(true)
	return ts.inUse()[t.name] == t
}

package sender

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/javahash"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/route"
	"github.com/rocketmqgo/rocketmq-go/remote"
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
	used     atomic.Bool // since retireWhenIdle last looked; changed under Sender.mu

	// Guarded by Sender.mu.
	route *route.Route // nil until a topic that is being auto-created shows up
	lanes map[laneKey]*lane
	last  *lane // of the latest message, and so probably of the next

	// toCreate has the queues of the brokers that will create the topic when they
	// get its first message. They stay in use after the topic has a route, or it
	// would live only on the broker that happened to be first.
	toCreate map[string]int
}

// layout is a topic's queues at one moment. It never changes.
type layout struct {
	writable map[string]int // how many queues each broker takes messages for

	// keyed is what sharding keys index. A broker that is away keeps its queues
	// here, because without them nearly every key would move to another queue.
	keyed []rocketmq.Queue
}

// pin is the queue that a message must go to. The zero pin allows any.
type pin struct {
	broker string
	queue  int
}

// address finds m's topic, and its queue if it is not free to go to any.
func (s *Sender) address(ctx context.Context, m *message, msg *rocketmq.Message, options *Options) (err error) {
	if m.topic, err = s.topic(ctx, cmp.Or(options.Via, msg.Topic)); err != nil {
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
		return m.topic.unwritable()
	case options.Selector != nil:
		shown := *msg // a copy, so that the caller's message need not escape to the heap
		queue = options.Selector(&shown, current.keyed)
	default:
		index := int(javahash.String(m.key)) % len(current.keyed)
		queue = current.keyed[max(index, -index)]
	}

	count, present := current.writable[queue.Broker]
	if m.kind != Reply && (queue.Topic != msg.Topic || queue.Broker == "" || queue.ID < 0 || present && queue.ID >= count) {
		s.Session.RefreshSoon(m.topic.name)
		return invalid("Queue", "%q is not a writable queue of topic %q", queue, msg.Topic)
	}
	m.pin = pin{queue.Broker, queue.ID}
	return nil
}

func (t *topic) unwritable() error {
	return fmt.Errorf("%w: topic %q has no writable queue", rocketmq.ErrBrokerUnavailable, t.name)
}

// Queues returns the queues that sharding keys index.
func (s *Sender) Queues(ctx context.Context, name string) ([]rocketmq.Queue, error) {
	t, err := s.topic(ctx, name)
	if err != nil {
		return nil, err
	}
	return slices.Clone(t.layout.Load().keyed), nil
}

// AcceptLayout gives up the queues that are kept for brokers which have left the topic's route.
func (s *Sender) AcceptLayout(ctx context.Context, name string) error {
	t, err := s.topic(ctx, name)
	if err == nil {
		_, err = s.Session.Refresh(ctx, name)
	}
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.unlock()
	t.toCreate = nil
	s.arrange(t, nil)
	return nil
}

func (s *Sender) topic(ctx context.Context, name string) (*topic, error) {
	if t, ok := s.topics.Load(name); ok && (t.(*topic).used.Load() || s.revive(t.(*topic))) {
		return t.(*topic), nil
	}
	if err := s.rules.checkTopic(name); err != nil {
		return nil, err
	}
	toCreate, err := s.awaitRoute(ctx, name)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.unlock()
	if t, ok := s.topics.Load(name); ok {
		return t.(*topic), nil
	}
	t := &topic{name: name, wireName: s.Session.Namespace.Wrap(name), routed: time.Now(), lanes: map[laneKey]*lane{}, toCreate: toCreate}
	s.arrange(t, nil)
	t.used.Store(true)
	s.topics.Store(name, t)
	s.Session.Go(func(ctx context.Context) { s.retireWhenIdle(ctx, t) })
	return t, nil
}

// awaitRoute repeats lookUp for as long as a send may take, unless no wait would cure the failure.
func (s *Sender) awaitRoute(ctx context.Context, name string) (map[string]int, error) {
	ctx, cancel := context.WithTimeout(ctx, s.config.Timeout)
	defer cancel()
	var obstacle error
	for ctx.Err() == nil {
		toCreate, err := s.lookUp(ctx, name)
		if err == nil || errors.Is(err, rocketmq.ErrTopicNotFound) || errors.Is(err, rocketmq.ErrCorrupt) ||
			ctx.Err() == nil && judge(err, 1).remedy == giveUp {
			return toCreate, err
		}
		if ctx.Err() != nil {
			break
		}
		obstacle = err
		s.Session.ReportFailure("waiting for a route", rocketmq.Queue{}, err) // so that a wrong address shows at once
		select {
		case <-time.After(time.Until(time.Now().Truncate(lookUpGap).Add(lookUpGap))):
		case <-ctx.Done():
		case <-s.stopped:
			return nil, rocketmq.ErrClosed
		}
	}
	return nil, because(fmt.Errorf("no name server gave the topic's route: %w", ctx.Err()), obstacle)
}

// lookUp has the session watch a topic. If there is no such topic, it returns
// the queues that brokers would create for it.
func (s *Sender) lookUp(ctx context.Context, name string) (toCreate map[string]int, err error) {
	_, missing := s.Session.Route(ctx, name)
	if !errors.Is(missing, rocketmq.ErrTopicNotFound) {
		return nil, missing
	}
	template, err := s.Session.Refresh(ctx, names.AutoCreateTopic)
	if errors.Is(err, rocketmq.ErrTopicNotFound) || err == nil && len(template.Publish) == 0 {
		return nil, fmt.Errorf("%w, and no broker creates topics on demand", missing)
	} else if err != nil {
		return nil, err
	}
	toCreate = map[string]int{}
	for _, queue := range template.Publish {
		toCreate[queue.Broker] = min(queue.ID+1, s.config.NewTopicQueues)
	}
	s.Session.Watch(name)
	return toCreate, nil
}

func (s *Sender) routeChanged(name string) {
	s.mu.Lock()
	defer s.unlock()
	if known, ok := s.topics.Load(name); ok {
		t := known.(*topic)
		s.arrange(t, t.layout.Load().keyed)
	}
}

// arrange brings t up to date with its route. Brokers that have left keep their queues in before.
func (s *Sender) arrange(t *topic, before []rocketmq.Queue) {
	var published []rocketmq.Queue
	if t.route = s.Session.CachedRoute(t.name); t.route != nil {
		published = t.route.Publish
		for _, b := range t.route.Brokers {
			delete(t.toCreate, b.Name)
			s.locate(b.Name)
		}
	}
	next := &layout{writable: map[string]int{}, keyed: slices.Clone(published)}
	maps.Copy(next.writable, t.toCreate)
	listed := map[string]bool{}
	for _, queue := range published {
		// An operator's order configuration lists a broker even while it is away.
		if listed[queue.Broker] = true; t.route.HasMaster(queue.Broker) {
			next.writable[queue.Broker] = queue.ID + 1
		}
	}
	for name, count := range t.toCreate {
		s.locate(name)
		for id := range count {
			next.keyed = append(next.keyed, rocketmq.Queue{Topic: t.name, Broker: name, ID: id})
		}
	}
	kept := 0
	for _, queue := range before {
		if !listed[queue.Broker] && next.writable[queue.Broker] == 0 {
			next.keyed = append(next.keyed, queue)
			kept++
		}
	}
	if kept > 0 && len(next.keyed) == len(before) && containsAll(next.keyed, before) {
		next.keyed = before // whose order may be the operator's own
	} else if len(next.keyed) > len(published) {
		slices.SortFunc(next.keyed, rocketmq.Queue.Compare)
	}
	t.layout.Store(next)
	for _, l := range t.lanes {
		s.connect(l)
	}
	s.dispatchAll()
}

func containsAll(queues, wanted []rocketmq.Queue) bool {
	have := make(map[rocketmq.Queue]bool, len(queues))
	for _, queue := range queues {
		have[queue] = true
	}
	return !slices.ContainsFunc(wanted, func(queue rocketmq.Queue) bool { return !have[queue] })
}

// readOnly reports whether the topic refuses messages by its settings, and not for want of a master.
func (t *topic) readOnly() bool {
	return t.route != nil && len(t.toCreate) == 0 && !slices.ContainsFunc(t.route.Shares, func(share remote.QueueData) bool {
		return share.Perm&remote.PermWrite != 0 && share.WriteQueues > 0
	})
}

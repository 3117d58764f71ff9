package offsets

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/answer"
	"github.com/rocketmqgo/rocketmq-go/internal/clientid"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/request"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/route"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// brokerPatience is how long Start waits for one broker after another has answered.
const brokerPatience = 3 * time.Second

// From says where a group begins on a topic that is new to it.
type From int

// The values are those of consumer.StartPosition.
const (
	FromLast From = iota
	FromFirst
	FromTime
)

// Config sets up [Positions].
type Config struct {
	Group        string
	Broadcasting bool
	SelfAssigned bool
	Pops         bool
	From         From
	Time         time.Time // for FromTime
}

// Positions says where each queue begins.
//
// The first member to subscribe to a topic stores an offset for every queue, unless they all begin
// at their first messages. From then on a queue without one can only be a new queue, which begins at its
// first message. Whenever it is in doubt whether the group is new, nothing is
// stored: to replay is safer than to skip.
type Positions struct {
	config  Config
	session *session.Session
	store   Store

	// marking has a channel for each marker on its way. A WaitGroup could panic, since more are added after a wait has given up.
	marking sync.Map

	mu      sync.Mutex
	topics  map[string]*topicStart
	awaited map[string]bool                         // the topics whose first messages the group is owed, though it has no offsets
	counted map[string]request.Answers[offsetCount] // by CountAhead, until Fix takes them
}

// NewPositions does no I/O.
func NewPositions(s *session.Session, store Store, config Config) *Positions {
	return &Positions{config: config, session: s, store: store, topics: map[string]*topicStart{}, awaited: map[string]bool{}}
}

// Fix stores the start offsets of a topic if it is new to the group, and needs any. It does not
// wait long for a broker that is out of reach, whose offsets are stored when it is back.
// It does wait for one of the topic's brokers, unless mayAllBeAway says that only those of other topics have answered.
func (p *Positions) Fix(ctx context.Context, topic string, mayAllBeAway bool) error {
	r := p.session.CachedRoute(topic)
	if r == nil || len(r.Subscribe) == 0 {
		p.await(topic)
		return nil
	}
	if p.beginsByItself() {
		if !p.config.Broadcasting {
			p.await(topic) // or a member with FromLast could take the group for new
		}
		return nil
	}
	countCtx := ctx
	if mayAllBeAway {
		var cancel context.CancelFunc
		countCtx, cancel = context.WithTimeout(ctx, brokerPatience)
		defer cancel()
	}
	counts := p.takeCounted(topic)
	if !slices.Equal(counts.Reached(), r.BrokerNames()) {
		counts = p.count(countCtx, r, r.BrokerNames())
	}
	stored, missing := total(counts)
	err := counts.Err()
	if mayAllBeAway && stored == 0 && (err != nil || p.config.Broadcasting) && !request.IsFinal(err) && ctx.Err() == nil {
		return p.fixLater(ctx, r)
	}
	if err != nil {
		return err
	}
	reached := counts.Reached()
	away := slices.DeleteFunc(r.BrokerNames(), func(broker string) bool { return slices.Contains(reached, broker) })
	p.setStart(topic, &topicStart{away: away})
	if stored > 0 && missing == 0 {
		return nil
	}
	if p.config.Broadcasting {
		return p.fixIfNew(ctx, r, reached, away)
	}
	// Missing offsets may be another member's work in progress, so look again under the lock.
	lock := request.GroupLock{Session: p.session, Group: p.config.Group, Topic: topic, Brokers: reached}
	return lock.Do(ctx, func() error { return p.fixIfNew(ctx, r, reached, away) })
}

// CountAhead makes the first requests of [Positions.Fix] early. It tries once and reports no failure, since Fix asks again.
func (p *Positions) CountAhead(ctx context.Context, topics []string) {
	if p.config.Broadcasting || p.beginsByItself() { // the first has no offsets loaded yet
		return
	}
	counted := map[string]request.Answers[offsetCount]{}
	_ = request.RepeatEach(ctx, p.session, "reading offsets", topics, func(ctx context.Context, topic string) error {
		if r := p.session.CachedRoute(topic); r != nil {
			counts := request.EachBroker(ctx, r.BrokerNames(), brokerPatience, func(ctx context.Context, broker string) (offsetCount, error) {
				return p.countOn(ctx, r, broker)
			})
			p.mu.Lock()
			defer p.mu.Unlock()
			counted[topic] = counts
		}
		return nil
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counted = counted
}

func (p *Positions) takeCounted(topic string) request.Answers[offsetCount] {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer delete(p.counted, topic)
	return p.counted[topic]
}

// beginsByItself reports whether the group needs no start offsets, as a queue without one begins at its first message.
//
// A reader with assigned queues stores them all the same: no other request of its Start shows that it may
// read the topic. So does one that pulls through a proxy, where a new group has no retry topic for markers.
func (p *Positions) beginsByItself() bool {
	return p.config.From == FromFirst && (p.config.Pops || !p.config.SelfAssigned && !p.session.ViaProxy())
}

func (p *Positions) await(topic string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.awaited[topic] = true
}

// fixLater is for a topic whose brokers are all out of reach.
func (p *Positions) fixLater(ctx context.Context, r *route.Route) error {
	began, away := time.Now(), r.BrokerNames()
	p.setStart(r.Topic, &topicStart{away: away})
	if known, err := p.isKnownToGroup(ctx, r, nil, away); known || err != nil {
		return err
	}
	p.await(r.Topic) // no offset would tell our successor that the group has begun
	p.setStart(r.Topic, &topicStart{began: began, brokers: map[string]chan struct{}{}})
	p.RouteChanged(r.Topic)
	return nil
}

func (p *Positions) fixIfNew(ctx context.Context, r *route.Route, reached, away []string) error {
	isKnown := askAhead(ctx, func(ctx context.Context) (bool, error) { return p.isKnownToGroup(ctx, r, reached, away) })
	defer isKnown.cancel()
	counts := p.count(ctx, r, reached)
	if stored, _ := total(counts); stored > 0 || len(counts.Failures) > 0 {
		return errors.Join(counts.Failures...)
	}
	if p.session.LacksBroker(r.Topic) { // the one that has just left may have the offsets
		return nil
	}
	if known, err := isKnown.wait(); known || err != nil {
		return err
	}

	// No step starts over: that would take what it had stored for a sign that the group is not new.
	began, brokers := time.Now(), map[string]chan struct{}{}
	stored := request.EachBroker(ctx, reached, brokerPatience, func(ctx context.Context, broker string) (struct{}, error) {
		return struct{}{}, p.storeNow(ctx, queuesOn(r, broker))
	})
	if err := stored.Err(); err != nil && !errors.Is(err, answer.GroupDisabled) {
		return err
	}
	for broker := range stored.ByBroker {
		brokers[broker] = nil
	}
	p.setStart(r.Topic, &topicStart{began: began, brokers: brokers})
	p.RouteChanged(r.Topic)
	return nil
}

type offsetCount struct{ stored, missing int }

// count counts the queues with and without an offset.
func (p *Positions) count(ctx context.Context, r *route.Route, brokers []string) request.Answers[offsetCount] {
	return request.EachBroker(ctx, brokers, brokerPatience, func(ctx context.Context, broker string) (count offsetCount, err error) {
		err = request.Repeat(ctx, p.session, "reading offsets on "+broker, func(ctx context.Context) (err error) {
			count, err = p.countOn(ctx, r, broker)
			return err
		})
		return count, err
	})
}

func (p *Positions) countOn(ctx context.Context, r *route.Route, broker string) (offsetCount, error) {
	queues := queuesOn(r, broker)
	offsets, err := p.store.Read(ctx, queues...)
	return offsetCount{len(offsets), len(queues) - len(offsets)}, err
}

func total(counts request.Answers[offsetCount]) (stored, missing int) {
	for _, count := range counts.ByBroker {
		stored, missing = stored+count.stored, missing+count.missing
	}
	return stored, missing
}

func queuesOn(r *route.Route, broker string) []rocketmq.Queue {
	return slices.DeleteFunc(slices.Clone(r.Subscribe), func(q rocketmq.Queue) bool { return r.Leader(q) != broker })
}

// isKnownToGroup reports whether the group may have had the topic before, though the brokers that answer have no offsets.
func (p *Positions) isKnownToGroup(ctx context.Context, r *route.Route, reached, away []string) (bool, error) {
	if p.config.Broadcasting {
		marker, err := p.store.readMarker(ctx, wholeTopic(rocketmq.Queue{Topic: r.Topic}))
		return marker == consumed && p.config.From == FromLast, err
	}
	retries, err := p.session.Route(ctx, names.Retry(p.config.Group))
	if err != nil && !errors.Is(err, rocketmq.ErrTopicNotFound) {
		return false, err
	}
	brokers := slices.Clone(reached)
	if retries != nil {
		for _, broker := range retries.BrokerNames() { // those on which the group has run
			if slices.Contains(away, broker) {
				return true, nil
			}
			if !slices.Contains(brokers, broker) {
				brokers = append(brokers, broker)
			}
		}
	}
	answers := request.EachBroker(ctx, brokers, brokerPatience, func(ctx context.Context, broker string) (bool, error) {
		isAwaited := askAhead(ctx, func(ctx context.Context) (bool, error) { return p.isAwaited(ctx, r.Topic, broker) })
		defer isAwaited.cancel()
		if p.config.From == FromLast { // the other positions skip nothing that was asked for
			if marker, err := p.store.readMarker(ctx, wholeTopic(rocketmq.Queue{Topic: r.Topic, Broker: broker})); marker == consumed || err != nil {
				return true, err
			}
		}
		return isAwaited.wait()
	})
	for _, known := range answers.ByBroker {
		if known {
			return true, nil
		}
	}
	return false, answers.Err()
}

// isAwaited reports whether one of our members subscribed to the topic before it
// existed. That member is owed the first message.
func (p *Positions) isAwaited(ctx context.Context, topic, broker string) (bool, error) {
	isPeer := func(listed string) bool {
		id := clientid.Parse(listed)
		return clientid.IsOurs(listed) && id.Plain != p.session.Config.ClientID && id.MayConsume(p.session.Namespace.Wrap(topic))
	}
	live, err := p.session.LiveGroup(ctx, p.config.Group, broker)
	if errors.Is(err, rocketmq.ErrAccessDenied) { // without the subscriptions, any peer may be waiting
		members, err := p.session.Members(ctx, p.config.Group, broker)
		if session.CodeOf(err) == remote.SystemError { // its answer for an empty group
			return false, nil
		}
		return slices.ContainsFunc(members, isPeer), err
	}
	_, subscribed := live.Subscriptions[topic]
	return subscribed && slices.ContainsFunc(live.Connections, func(c remote.Connection) bool { return isPeer(c.ClientID) }), err
}

// storeNow stores where the queues begin for a group that starts now.
func (p *Positions) storeNow(ctx context.Context, queues []rocketmq.Queue) error {
	var found sync.Map // so that a commit that is repeated stores the same offset
	return request.RepeatEach(ctx, p.session, "storing start offsets", queues, func(ctx context.Context, q rocketmq.Queue) error {
		offset, known := found.Load(q)
		if !known {
			first, err := p.startOffset(ctx, q)
			if errors.Is(err, answer.GroupDisabled) {
				return request.Final(err) // it takes a pull, so it is left for later
			} else if err != nil {
				return err
			}
			offset, _ = found.LoadOrStore(q, first)
		}
		return p.store.Write(ctx, q, offset.(int64))
	})
}

func (p *Positions) startOffset(ctx context.Context, q rocketmq.Queue) (int64, error) {
	switch p.config.From {
	case FromFirst:
		return p.session.MinOffset(ctx, p.config.Group, q)
	case FromTime:
		return p.session.ExactOffsetAt(ctx, p.config.Group, q, p.config.Time)
	default:
		return p.session.MaxOffset(ctx, q)
	}
}

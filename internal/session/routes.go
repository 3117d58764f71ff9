package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/route"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	minRefreshGap    = 250 * time.Millisecond
	refreshGapEach   = 5 * time.Millisecond // for each watched topic: at most 200 look-ups a second
	refreshesAtOnce  = 8
	unsettledDivisor = 8
)

// IdleTopicLife is how long a topic that was only used in passing stays watched.
const IdleTopicLife = 5 * time.Minute

// watchedTopic is a topic whose route is kept fresh. Name servers push nothing,
// so while a route is unsettled (missing, or lacking a master that it should
// have) it is polled often, and less often the longer that lasts.
type watchedTopic struct {
	route     *route.Route    // the last good one; nil while there has been none
	expected  map[string]bool // brokers that should have a master in it
	fetched   time.Time
	unsettled time.Time // zero if settled
	urgent    bool
	missing   bool // said the last name server that answered
	pinned    bool
}

// CachedRoute returns the last good route of topic, or nil.
func (s *Session) CachedRoute(topic string) *route.Route {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if t := s.topics[topic]; t != nil {
		return t.route
	}
	return nil
}

// Route returns the last good route of topic, and looks it up if there is none.
// Once found, a topic is watched.
func (s *Session) Route(ctx context.Context, topic string) (*route.Route, error) {
	if r := s.CachedRoute(topic); r != nil {
		return r, nil
	}
	return s.Refresh(ctx, topic)
}

// Refresh looks the route up now. A failure, "no such topic" included, leaves
// the last good route in the cache.
func (s *Session) Refresh(ctx context.Context, topic string) (*route.Route, error) {
	return s.refresh(ctx, topic, true)
}

func (s *Session) refresh(ctx context.Context, topic string, watchIfFound bool) (*route.Route, error) {
	r, err := shared(ctx, s, "route "+topic, func(ctx context.Context) (*route.Route, error) {
		r, err := s.LookUp(ctx, topic)
		return s.store(topic, r, err, false), err
	})
	if err == nil && watchIfFound && s.CachedRoute(topic) == nil {
		r = s.store(topic, r, nil, true)
	}
	return r, err
}

// LookUp asks for a route, and learns its brokers' addresses, without watching the topic.
func (s *Session) LookUp(ctx context.Context, topic string) (*route.Route, error) {
	var data remote.TopicRoute
	request := remote.Command{Code: remote.GetRoute, Header: remote.TopicHeader{Topic: s.Namespace.Wrap(topic)}}
	if err := s.AskNameServer(ctx, request, &data); err != nil {
		return nil, during(fmt.Sprintf("route of topic %q", topic), err)
	}
	r, err := route.New(topic, data)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, broker := range r.Brokers {
		s.brokers[broker.Name] = broker
	}
	return r, nil
}

// store records the outcome of a look-up.
func (s *Session) store(topic string, r *route.Route, err error, startWatching bool) *route.Route {
	s.mu.Lock()
	if s.topics[topic] == nil && !startWatching {
		s.mu.Unlock()
		return r
	}
	t := s.watchLocked(topic)
	t.fetched, t.urgent = time.Now(), false
	t.missing = errors.Is(err, rocketmq.ErrTopicNotFound) || t.missing && err != nil
	changed := r != nil && !r.Equal(t.route)
	if changed {
		t.route, t.unsettled = r, time.Time{} // an old loss must not slow the polling for a new one
		for _, broker := range r.Brokers {
			t.expected[broker.Name] = true
		}
		s.reconcileKeepersLocked()
	} else if r != nil {
		r = t.route
	}
	t.judge(r)
	s.mu.Unlock()

	s.wakeRefresher.Notify()
	if changed && s.owner.RouteChanged != nil {
		s.owner.RouteChanged(topic)
	}
	return r
}

func (t *watchedTopic) judge(latest *route.Route) {
	settled := latest != nil
	for broker := range t.expected {
		settled = settled && latest.HasMaster(broker)
	}
	if settled {
		t.unsettled = time.Time{}
	} else if t.unsettled.IsZero() {
		t.unsettled = time.Now()
	}
}

func (s *Session) watchLocked(topic string) *watchedTopic {
	if s.topics[topic] == nil {
		s.topics[topic] = &watchedTopic{expected: map[string]bool{}, unsettled: time.Now()}
		s.startRefresher.Do(func() { s.goLocked(s.refreshRoutes) })
	}
	return s.topics[topic]
}

// Watch keeps looking for a topic even while it is missing, or lacks one of the given brokers.
func (s *Session) Watch(topic string, brokers ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.watchLocked(topic)
	for _, broker := range brokers {
		if t.expected[broker] = true; t.route == nil || !t.route.HasMaster(broker) {
			t.unsettled = time.Now()
		}
	}
	s.wakeRefresher.Notify()
}

// LacksBroker reports whether the topic's route has lost a master that it had while it was watched.
func (s *Session) LacksBroker(topic string) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if t := s.topics[topic]; t != nil && t.route != nil {
		for broker := range t.expected {
			if !t.route.HasMaster(broker) {
				return true
			}
		}
	}
	return false
}

// IsMissing reports whether the name servers deny that a watched topic exists.
func (s *Session) IsMissing(topic string) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.topics[topic] != nil && s.topics[topic].missing
}

// Pin watches a topic for the session's life.
func (s *Session) Pin(topic string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchLocked(topic).pinned = true
	s.wakeRefresher.Notify()
}

// Forget stops watching a topic, unless it is pinned.
func (s *Session) Forget(topic string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.topics[topic]; t != nil && !t.pinned {
		delete(s.topics, topic)
		s.reconcileKeepersLocked()
	}
	// A queue's last commit comes after this, so its table goes with the next topic.
	s.offsetTables.Range(func(key, _ any) bool {
		if name := key.(offsetTableKey).topic; s.topics[name] == nil {
			s.offsetTables.Delete(key)
		}
		return true
	})
}

// ForgetLater is Forget after IdleTopicLife, for a caller that looks the topic up again if it needs to.
func (s *Session) ForgetLater(topic string) {
	s.Go(func(ctx context.Context) {
		backoff.Sleep(ctx, IdleTopicLife)
		s.Forget(topic)
	})
}

// RefreshSoon asks for an early look-up of a watched topic, after a sign that its route is out of date.
func (s *Session) RefreshSoon(topic string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.topics[topic]; t != nil && !t.urgent {
		t.urgent = true
		s.wakeRefresher.Notify()
	}
}

// refreshBrokerSoon is RefreshSoon for every topic on a broker.
func (s *Session) refreshBrokerSoon(broker string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.topics {
		t.urgent = t.urgent || t.expected[broker]
	}
	s.wakeRefresher.Notify()
}

func (s *Session) refreshRoutes(ctx context.Context) {
	for ctx.Err() == nil {
		due, wait := s.dueTopics()
		var refreshing errgroup.Group
		refreshing.SetLimit(refreshesAtOnce)
		for _, topic := range due {
			refreshing.Go(func() error {
				if _, err := s.refresh(ctx, topic, false); err != nil && !errors.Is(err, rocketmq.ErrTopicNotFound) {
					s.ReportFailure("refreshing routes", rocketmq.Queue{}, err)
				}
				return nil
			})
		}
		_ = refreshing.Wait()
		if len(due) == 0 {
			select {
			case <-time.After(wait):
			case <-s.wakeRefresher:
			case <-ctx.Done():
			}
		}
	}
}

// dueTopics returns the topics to refresh now, and how long until the next one.
func (s *Session) dueTopics() (due []string, wait time.Duration) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	wait = s.Config.PollNameServerInterval
	shortest := max(minRefreshGap, time.Duration(len(s.topics))*refreshGapEach)
	now := time.Now()
	for topic, t := range s.topics {
		gap := s.Config.PollNameServerInterval
		if t.urgent {
			gap = min(gap, shortest)
		} else if !t.unsettled.IsZero() {
			gap = min(gap, max(shortest, t.fetched.Sub(t.unsettled)/unsettledDivisor))
		}
		if left := t.fetched.Add(gap).Sub(now); left <= 0 {
			due = append(due, topic)
		} else {
			wait = min(wait, left)
		}
	}
	return due, wait
}

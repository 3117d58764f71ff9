package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// membership is what the session's heartbeats say. To a broker a member is a
// connection, so each address has a keeper that heartbeats at once on every new
// one. Heartbeats stay on the main port, where the broker awaits our responses.
type membership struct {
	leave   remote.UnregisterHeader
	body    []byte
	keepers map[string]*keeper // by address
	told    map[string]bool    // the addresses that were sent a heartbeat
	running sync.WaitGroup
}

type keeper struct {
	broker  string
	changed wakeup.Signal
	stop    context.CancelFunc
}

// JoinProducers keeps the session in a producer group, on the masters of its watched topics.
func (s *Session) JoinProducers(group string) {
	group = s.Namespace.Wrap(group)
	s.join(remote.HeartbeatData{Producers: []remote.ProducerData{{Group: group}}}, remote.UnregisterHeader{ProducerGroup: group})
}

// JoinConsumers keeps the session in a consumer group, on every broker of its
// watched topics. Call it again when the subscriptions change.
func (s *Session) JoinConsumers(member remote.ConsumerData) {
	member.Group = s.Namespace.Wrap(member.Group)
	member.Subscriptions = slices.Clone(member.Subscriptions)
	for i := range member.Subscriptions {
		member.Subscriptions[i].Topic = s.Namespace.Wrap(member.Subscriptions[i].Topic)
	}
	s.join(remote.HeartbeatData{Consumers: []remote.ConsumerData{member}}, remote.UnregisterHeader{ConsumerGroup: member.Group})
}

func (s *Session) join(data remote.HeartbeatData, leave remote.UnregisterHeader) {
	data.ClientID, leave.ClientID = s.Config.ClientID, s.Config.ClientID
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.membership == nil {
		s.membership = &membership{leave: leave, keepers: map[string]*keeper{}, told: map[string]bool{}}
	}
	s.membership.body = remote.Marshal(data)
	for _, k := range s.membership.keepers {
		k.changed.Notify()
	}
	s.reconcileKeepersLocked()
}

func (s *Session) reconcileKeepersLocked() {
	m := s.membership
	if m == nil {
		return
	}
	wanted := map[string]string{}
	for _, t := range s.topics {
		if t.route == nil {
			continue
		}
		for _, broker := range t.route.Brokers {
			for id, addr := range broker.Addrs {
				if id == remote.MasterID || m.leave.ConsumerGroup != "" {
					wanted[addr] = broker.Name
				}
			}
		}
	}
	if addr := s.brokers[proxyAsBroker].Addrs[remote.MasterID]; addr != "" && len(wanted) == 0 {
		wanted[addr] = proxyAsBroker
	}
	for addr, k := range m.keepers {
		if wanted[addr] == "" {
			k.stop()
			delete(m.keepers, addr)
			if l := s.links[addr]; l != nil && k.broker == proxyAsBroker {
				// The routes reach the proxy by another address, and it would list us once for each.
				s.goLocked(func(context.Context) { l.Abort(errMovedOn) })
			}
		}
	}
	for addr, broker := range wanted {
		if m.keepers[addr] != nil || s.ctx.Err() != nil {
			continue
		}
		ctx, stop := context.WithCancel(s.ctx)
		k := &keeper{broker: broker, changed: wakeup.New(), stop: stop}
		m.keepers[addr] = k
		m.running.Add(1)
		s.goLocked(func(context.Context) {
			defer m.running.Done()
			s.keep(ctx, addr, k)
		})
	}
}

func (s *Session) keep(ctx context.Context, addr string, k *keeper) {
	pace := backoff.Backoff{Min: 100 * time.Millisecond, Max: 2 * time.Second}
	var joined *link
	for ctx.Err() == nil {
		l, err := s.heartbeat(ctx, addr)
		if err != nil {
			s.ReportFailure("heartbeat to "+k.broker, rocketmq.Queue{}, err)
			if !errors.Is(err, rocketmq.ErrAccessDenied) {
				s.refreshBrokerSoon(k.broker)
			}
			pace.Wait(ctx)
			continue
		}
		if l != joined && s.owner.Joined != nil {
			s.owner.Joined(k.broker)
		}
		joined = l
		select {
		case <-ctx.Done():
		case <-k.changed:
		case <-time.After(s.Config.HeartbeatBrokerInterval):
		case <-l.Done():
			if time.Since(l.opened) < pace.Max {
				pace.Wait(ctx)
			} else {
				pace.Reset()
			}
		}
	}
}

// Heartbeat makes sure that the broker at addr knows the membership now, for a
// caller that cannot wait for the keeper.
func (s *Session) Heartbeat(ctx context.Context, addr string) error {
	_, err := s.heartbeat(ctx, addr)
	return err
}

// HeartbeatSoon has the keepers of the named broker heartbeat without waiting for their interval.
func (s *Session) HeartbeatSoon(broker string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.membership == nil {
		return
	}
	for _, k := range s.membership.keepers {
		if k.broker == broker {
			k.changed.Notify()
		}
	}
}

// EnsureJoined is Heartbeat to the named broker's master, unless it has had one on the current connection.
func (s *Session) EnsureJoined(ctx context.Context, broker string) error {
	addr, err := s.MasterAddr(broker)
	if err != nil {
		return err
	}
	if l := s.liveLink(addr); l != nil && l.joined.Load() {
		return nil
	}
	return s.Heartbeat(ctx, addr)
}

// heartbeat sends one heartbeat at a time on a connection. A broker runs them on
// many threads, and the one that creates a group's retry topic is slow: a second
// one would overtake it, and then be undone by it.
func (s *Session) heartbeat(ctx context.Context, addr string) (*link, error) {
	request := remote.Command{Code: remote.Heartbeat}
	l, timeout, err := s.prepare(ctx, addr, &request, s.Config.RequestTimeout)
	if err != nil {
		return nil, err
	}
	// The wait is not taken off the heartbeat's own time, or two callers could fail each other for ever.
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := l.memberTurn.Acquire(waiting, 1); err != nil {
		return nil, transportError(addr, fmt.Errorf("%w: %w", remote.ErrNotSent, err))
	}

	// The broker goes on when the caller gives up, so the turn lasts until it answers.
	outcome := make(chan error, 1)
	s.mu.Lock()
	m := s.membership
	if m != nil {
		request.Body, m.told[addr] = m.body, true
	}
	sent := m != nil && s.goLocked(func(ctx context.Context) {
		defer l.memberTurn.Release(1)
		outcome <- s.beat(ctx, l, request)
	})
	s.mu.Unlock()
	if !sent {
		l.memberTurn.Release(1)
		return nil, rocketmq.ErrClosed
	}
	select {
	case err := <-outcome:
		return l, err
	case <-ctx.Done():
		return nil, transportError(addr, ctx.Err())
	}
}

func (s *Session) beat(ctx context.Context, l *link, request remote.Command) error {
	response, err := l.start(ctx, &request, s.Config.RequestTimeout).Wait(ctx)
	if err != nil {
		return err
	}
	if response.Code != remote.Success {
		return Refusal(l.addr, response)
	}
	l.joined.Store(true)
	return nil
}

// Leave ends the membership on every broker. Where that fails it drops the
// connection, which has the same effect.
func (s *Session) Leave(ctx context.Context) {
	s.mu.Lock()
	m := s.membership
	s.membership = nil
	s.mu.Unlock()
	if m == nil {
		return
	}
	for _, k := range m.keepers {
		k.stop()
	}
	m.running.Wait()

	// Closing the connection says the same, so a broker that is slow is not waited for long.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var leaving sync.WaitGroup
	for addr := range m.told {
		if l := s.liveLink(addr); l != nil {
			leaving.Go(func() {
				if err := s.unregister(ctx, l, m.leave); err != nil {
					// Every request on the connection gets the cause. With err, one that
					// the broker has run would pass for refused, or for never sent.
					l.Abort(rocketmq.ErrClosed)
				}
			})
		}
	}
	leaving.Wait()
}

// unregister waits for a heartbeat that is under way. Run late, it would list us
// again, even on a closed connection, and our share would go unread for two minutes.
func (s *Session) unregister(ctx context.Context, l *link, header remote.UnregisterHeader) error {
	if err := l.memberTurn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.memberTurn.Release(1)
	header.Broker = s.brokerAt(l.addr)
	_, err := s.Call(ctx, l.addr, remote.Command{Code: remote.UnregisterClient, Header: header}, nil)
	return err
}

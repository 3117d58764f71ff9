package session

import (
	"context"
	"errors"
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
		s.membership = &membership{leave: leave, keepers: map[string]*keeper{}}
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
	for addr, k := range m.keepers {
		if wanted[addr] == "" {
			k.stop()
			delete(m.keepers, addr)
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

func (s *Session) heartbeat(ctx context.Context, addr string) (*link, error) {
	request := remote.Command{Code: remote.Heartbeat}
	l, timeout, err := s.prepare(ctx, addr, &request, s.Config.RequestTimeout)
	if err != nil {
		return nil, err
	}
	s.mu.RLock()
	if s.membership != nil {
		request.Body = s.membership.body
	}
	s.mu.RUnlock()
	if request.Body == nil {
		return nil, rocketmq.ErrClosed
	}
	response, err := s.exchangeOn(ctx, l, request, timeout)
	if err == nil && response.Code != remote.Success {
		err = Refusal(addr, response)
	}
	if err == nil {
		l.joined.Store(true)
	}
	return l, err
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
	for addr, k := range m.keepers {
		if l := s.liveLink(addr); l != nil {
			header := m.leave
			header.Broker = k.broker
			leaving.Go(func() {
				if _, err := s.Call(ctx, addr, remote.Command{Code: remote.UnregisterClient, Header: header}, nil); err != nil {
					// Every request on the connection gets the cause. With err, one that
					// the broker has run would pass for refused, or for never sent.
					l.Abort(rocketmq.ErrClosed)
				}
			})
		}
	}
	leaving.Wait()
}

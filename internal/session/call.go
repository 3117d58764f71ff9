package session

import (
	"context"
	"fmt"
	"time"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Exchange sends a signed request to addr and returns the response, whatever
// its code. An error that matches remote.ErrNotSent means that the peer cannot
// have seen the request. On an open, unsigned connection it allocates only the response.
func (s *Session) Exchange(ctx context.Context, addr string, request remote.Command, timeout time.Duration) (remote.Command, error) {
	started, err := s.Start(ctx, addr, &request, timeout)
	if err != nil {
		return remote.Command{}, err
	}
	return started.Wait(ctx)
}

// Started is a request that is under way. Call Wait exactly once.
type Started struct {
	*remote.Pending
	link *link
	code int
}

// Start is the first half of Exchange.
func (s *Session) Start(ctx context.Context, addr string, request *remote.Command, timeout time.Duration) (Started, error) {
	l, timeout, err := s.prepare(ctx, addr, request, timeout)
	if err != nil {
		return Started{}, err
	}
	return l.start(ctx, request, timeout), nil
}

// TryStart is Start, but does nothing if it would have to wait for a connection or for credentials.
func (s *Session) TryStart(addr string, request *remote.Command, timeout time.Duration) (_ Started, ok bool) {
	l := s.liveLink(addr)
	if l == nil || s.Config.Credentials != nil {
		return Started{}, false
	}
	return l.start(context.Background(), request, timeout), true
}

func (l *link) start(ctx context.Context, request *remote.Command, timeout time.Duration) Started {
	return Started{l.Start(ctx, *request, timeout), l, request.Code}
}

// Wait returns the response, and notes what it says of the peer.
func (s Started) Wait(ctx context.Context) (response remote.Command, err error) {
	l := s.link
	if response, err = s.Pending.Wait(ctx); err != nil {
		return response, transportError(l.addr, err)
	}
	// A relayed response carries the version of the client that wrote it.
	if s.code != remote.GetRunningInfo && s.code != remote.ConsumeDirectly {
		l.peerVersion.Store(int32(response.Version))
	}
	// A broker says GoAway on new connections too, but behind a load balancer a
	// new one reaches another proxy. The age keeps this from becoming a dial loop.
	if response.Code == remote.GoAway && time.Since(l.opened) > time.Second {
		l.retire.Notify()
	}
	return response, nil
}

// Oneway sends a signed request that gets no response, and returns once it is written.
func (s *Session) Oneway(ctx context.Context, addr string, request remote.Command, timeout time.Duration) error {
	l, timeout, err := s.prepare(ctx, addr, &request, timeout)
	if err != nil {
		return err
	}
	if err := l.Send(ctx, request, timeout); err != nil {
		return transportError(addr, err)
	}
	return nil
}

// prepare signs request and connects, and returns what is left of timeout.
func (s *Session) prepare(ctx context.Context, addr string, request *remote.Command, timeout time.Duration) (*link, time.Duration, error) {
	if s.Config.Credentials != nil {
		start := time.Now()
		var err error
		if request.Keys, err = s.keys(ctx, timeout); err != nil {
			return nil, 0, fmt.Errorf("rocketmq: getting credentials: %w: %w", remote.ErrNotSent, err)
		}
		timeout -= time.Since(start)
	}
	if l := s.liveLink(addr); l != nil {
		return l, timeout, nil
	}
	start := time.Now()
	l, err := s.connect(ctx, addr, timeout)
	if err != nil {
		return nil, 0, transportError(addr, err)
	}
	return l, timeout - time.Since(start), nil
}

// Call is Exchange within RequestTimeout, with any code but Success as a
// *rocketmq.BrokerError. If reply is not nil, the response's body is decoded into it.
func (s *Session) Call(ctx context.Context, addr string, request remote.Command, reply any) (remote.Command, error) {
	response, err := s.Exchange(ctx, addr, request, s.Config.RequestTimeout)
	switch {
	case err != nil:
		return response, err
	case response.Code != remote.Success:
		return response, Refusal(addr, response)
	case reply != nil:
		return response, Undecodable(addr, remote.Unmarshal(response.Body, reply))
	default:
		return response, nil
	}
}

// CallMaster is Call to the named broker's master, on the VIP port if that is configured.
func (s *Session) CallMaster(ctx context.Context, broker string, request remote.Command, reply any) (remote.Command, error) {
	addr, err := s.SendAddr(broker)
	if err != nil {
		return remote.Command{}, err
	}
	return s.Call(ctx, addr, request, reply)
}

// Version returns the protocol version of the broker at addr. It asks only if
// nothing has been answered on the current connection yet.
func (s *Session) Version(ctx context.Context, addr string) (int, error) {
	if version := s.KnownVersion(addr); version != 0 {
		return version, nil
	}
	response, err := s.Ping(ctx, addr, s.Config.RequestTimeout)
	return response.Version, err
}

// KnownVersion is Version without asking: 0 if nothing has been answered on the current connection.
func (s *Session) KnownVersion(addr string) int {
	if l := s.liveLink(addr); l != nil {
		return int(l.peerVersion.Load())
	}
	return 0
}

// Ping sends the broker at addr a request that changes nothing. Any response,
// a denial too, shows that it answers and carries its version. Only a producer's
// denial says something of its credentials: with ACL, RocketMQ 5.5 denies every
// heartbeat that names no group.
func (s *Session) Ping(ctx context.Context, addr string, timeout time.Duration) (remote.Command, error) {
	heartbeat := remote.HeartbeatData{ClientID: s.Config.ClientID}
	s.mu.RLock()
	if m := s.membership; m != nil && m.leave.ProducerGroup != "" {
		heartbeat.Producers = []remote.ProducerData{{Group: m.leave.ProducerGroup}}
	}
	s.mu.RUnlock()
	return s.Exchange(ctx, addr, remote.Command{Code: remote.Heartbeat, Body: remote.Marshal(heartbeat)}, timeout)
}

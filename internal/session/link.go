package session

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	// maxServedBytes bounds the brokers' requests that are being served at once.
	// Each counts as at least minServedBytes, which bounds their number too.
	maxServedBytes = 64 << 20
	minServedBytes = 16 << 10

	// retireGrace lets the requests on a connection finish after its peer said GoAway.
	retireGrace = 10 * time.Second
)

// link is the session's connection to one address.
type link struct {
	*remote.Conn
	addr        string
	opened      time.Time
	peerVersion atomic.Int32        // 0 until the peer has answered
	joined      atomic.Bool         // the peer has accepted a heartbeat
	memberTurn  *semaphore.Weighted // held while a heartbeat or a leave is under way
	retire      wakeup.Signal
}

func (l *link) alive() bool {
	select {
	case <-l.Done():
		return false
	default:
		return true
	}
}

func (s *Session) liveLink(addr string) *link {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if l := s.links[addr]; l != nil && l.alive() {
		return l
	}
	return nil
}

// connect returns the connection to addr, and waits at most timeout for a new
// one. No lock is held meanwhile, so a dead address delays only its own callers.
func (s *Session) connect(ctx context.Context, addr string, timeout time.Duration) (*link, error) {
	if l := s.liveLink(addr); l != nil {
		return l, nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	l, err := shared(ctx, s, "dial "+addr, func(ctx context.Context) (*link, error) { return s.open(ctx, addr) })
	if err != nil {
		return nil, fmt.Errorf("%w: %w", remote.ErrNotSent, err)
	}
	return l, nil
}

func (s *Session) open(ctx context.Context, addr string) (*link, error) {
	if l := s.liveLink(addr); l != nil {
		return l, nil
	}
	socket, err := s.dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	l := &link{addr: addr, opened: time.Now(), memberTurn: semaphore.NewWeighted(1), retire: wakeup.New()}
	l.Conn = remote.NewConn(socket, remote.ConnConfig{
		Language: remote.LanguageGo,
		Version:  remote.ClientVersion,
		Handle:   func(conn *remote.Conn, request remote.Command) { s.serve(conn, addr, request) },
	})
	s.mu.Lock()
	owned := s.goLocked(func(ctx context.Context) { s.own(ctx, l) })
	if owned {
		s.links[addr] = l
	}
	s.mu.Unlock()
	if !owned {
		l.Close()
		return nil, rocketmq.ErrClosed
	}
	return l, nil
}

func (s *Session) dial(ctx context.Context, addr string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Config.RequestTimeout)
	defer cancel()
	socket, err := s.Config.Dial(ctx, "tcp", addr)
	if err != nil || s.Config.TLS == nil {
		return socket, err
	}
	config := s.Config.TLS.Clone()
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(addr)
	}
	secured := tls.Client(socket, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, fmt.Errorf("TLS handshake: %w", err)
	}
	return secured, nil
}

// own closes l when it has ended, has been retired, or the session closes.
func (s *Session) own(ctx context.Context, l *link) {
	defer l.Close()
	select {
	case <-ctx.Done():
	case <-l.Done():
	case <-l.retire:
	}
	s.mu.Lock()
	if s.links[l.addr] == l {
		delete(s.links, l.addr)
	}
	s.mu.Unlock()
	select {
	case <-ctx.Done():
		l.Abort(rocketmq.ErrClosed)
	case <-l.Done():
	case <-time.After(retireGrace):
	}
}

// serve runs on the connection's reader, which must go on reading the
// responses that the owner's own requests wait for.
func (s *Session) serve(conn *remote.Conn, addr string, request remote.Command) {
	weight := int64(max(len(request.Body), minServedBytes))
	if !s.serving.TryAcquire(weight) {
		s.Log.Warn("dropped a broker's request: too many are being served", "addr", addr, "code", request.Code)
		return
	}
	s.Go(func(ctx context.Context) {
		defer s.serving.Release(weight)
		response := Unsupported(request)
		if s.owner.Serve != nil {
			response = s.owner.Serve(ctx, s.brokerAt(addr), request)
		}
		_ = conn.Reply(ctx, request, response, s.Config.RequestTimeout) // the broker has its own timeout
	})
}

// Unsupported is the response to a request that a client does not serve.
func Unsupported(request remote.Command) remote.Command {
	return remote.Command{Code: remote.NotSupported, Remark: fmt.Sprintf("request code %d is not supported", request.Code)}
}

// Package memnet is a TCP-like network inside one process. Every wait in it is
// durably blocking, so the clock of a testing/synctest bubble moves on while
// its connections are idle.
package memnet

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"syscall"
)

// Listeners and dialers take their ports from ranges of their own, and listeners
// leave gaps, so that the port of one that has closed stays free for it.
const (
	firstListenPort = 20000
	listenPortStep  = 10
	firstDialPort   = 32768
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// Network is a set of listeners that reach each other and nothing else. The
// zero value is ready to use.
type Network struct {
	mu             sync.Mutex
	listeners      map[netip.AddrPort]*listener
	lastListenPort uint16
	dials          uint16
}

// Listen listens on an "ip:port" address. Port 0 picks a free one.
func (n *Network) Listen(addr string) (net.Listener, error) {
	at, err := netip.ParseAddrPort(addr)
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: "tcp", Err: err}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for anyPort := at.Port() == 0; at.Port() == 0 || anyPort && n.listeners[at] != nil; {
		n.lastListenPort += listenPortStep
		at = netip.AddrPortFrom(at.Addr(), firstListenPort+n.lastListenPort)
	}
	if n.listeners[at] != nil {
		return nil, &net.OpError{Op: "listen", Net: "tcp", Addr: net.TCPAddrFromAddrPort(at), Err: syscall.EADDRINUSE}
	}
	if n.listeners == nil {
		n.listeners = map[netip.AddrPort]*listener{}
	}
	l := &listener{network: n, addr: at, changed: sync.NewCond(&n.mu)}
	n.listeners[at] = l
	return l, nil
}

// Dial connects to a listener. As with TCP it does not wait for Accept.
func (n *Network) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	at, err := netip.ParseAddrPort(addr)
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: err}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.listeners[at]
	if l == nil {
		return nil, &net.OpError{Op: "dial", Net: network, Addr: net.TCPAddrFromAddrPort(at), Err: syscall.ECONNREFUSED}
	}
	n.dials++
	from, up, down := netip.AddrPortFrom(loopback, firstDialPort|n.dials), newStream(), newStream()
	l.backlog = append(l.backlog, &conn{in: up, out: down, local: at, remote: from})
	l.changed.Signal()
	return &conn{in: down, out: up, local: from, remote: at}, nil
}

// listener is guarded by its network's mutex.
type listener struct {
	network *Network
	addr    netip.AddrPort
	changed *sync.Cond
	backlog []*conn
	closed  bool
}

func (l *listener) Accept() (net.Conn, error) {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	for len(l.backlog) == 0 {
		if l.closed {
			return nil, &net.OpError{Op: "accept", Net: "tcp", Addr: l.Addr(), Err: net.ErrClosed}
		}
		l.changed.Wait()
	}
	c := l.backlog[0]
	l.backlog = l.backlog[1:]
	return c, nil
}

func (l *listener) Close() error {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	if l.closed {
		return net.ErrClosed
	}
	delete(l.network.listeners, l.addr)
	for _, c := range l.backlog {
		_ = c.Close()
	}
	l.closed, l.backlog = true, nil
	l.changed.Broadcast()
	return nil
}

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.addr) }

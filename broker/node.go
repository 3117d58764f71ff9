package broker

import (
	"context"
	"io"
	"net"
	"net/netip"
	"sync/atomic"
	"time"
)

// node is what name servers and brokers have in common: an address, and a
// process that can end and start again.
type node struct {
	cluster    *Cluster
	name       string
	addr       netip.AddrPort
	hasVIPPort bool
	latency    time.Duration // of a round trip
	service    service
	process    *process // nil while the node is down
}

// service is the part of a node that differs between a name server and a broker.
type service interface {
	started()
	halted(how ending)
	disconnected(*client)
	handle(*call) reply
}

type ending int

const (
	stopped ending = iota
	killed
	crashed
)

// process is one run of a node. Its context ends with it.
type process struct {
	ctx       context.Context
	cancel    context.CancelFunc
	sockets   map[io.Closer]struct{}
	goingAway bool
	thawed    atomic.Pointer[chan struct{}] // nil unless frozen
}

// awaitThaw reports whether the process may go on. Call it without the lock.
func (p *process) awaitThaw() bool {
	if thawed := p.thawed.Load(); thawed != nil {
		select {
		case <-*thawed:
		case <-p.ctx.Done():
		}
	}
	return p.ctx.Err() == nil
}

// active reports whether the node is up and not frozen.
func (n *node) active() bool { return n.process != nil && n.process.thawed.Load() == nil }

func (n *node) v5() bool { return n.cluster.config.Version == V5 }

func (n *node) start(listeners []net.Listener) {
	p := &process{sockets: map[io.Closer]struct{}{}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	n.process = p
	for i, listener := range listeners {
		p.sockets[listener] = struct{}{}
		n.cluster.goroutines.Go(func() { n.accept(p, listener, i > 0) })
	}
	n.service.started()
}

// halt ends the process, and returns the sockets to close once the lock is released.
func (n *node) halt(how ending) (sockets []io.Closer) {
	if n.process == nil {
		return nil
	}
	n.process.cancel()
	for socket := range n.process.sockets {
		sockets = append(sockets, socket)
	}
	n.process = nil
	n.service.halted(how)
	return sockets
}

// await reports whether event came before the timeout and the end of ctx. Call it without the lock.
func await(ctx context.Context, event <-chan struct{}, timeout time.Duration) bool {
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	select {
	case <-event:
		return true
	case <-timer.C:
	case <-ctx.Done():
	}
	return false
}

// signal wakes whoever waits for a change. The zero value is ready.
type signal struct{ next chan struct{} }

// wait returns a channel that the next fire closes.
func (s *signal) wait() <-chan struct{} {
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

func (s *signal) fire() {
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

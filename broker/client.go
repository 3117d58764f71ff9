package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"math"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	// maxIdle is how long a connection may be silent in both directions.
	maxIdle = 2 * time.Minute

	// A node stops reading from a client whose unanswered requests take this much
	// memory. Each counts as its own size plus an overhead for its goroutine.
	maxRequestBytes = 128 << 20
	requestOverhead = 16 << 10

	// A node stops serving a client that has left this much of its replies unread.
	maxUnreadBytes = 8 << 20

	maxIdleWorkers = 32

	forever = time.Duration(math.MaxInt64)
)

// client is one connection to a node.
type client struct {
	node    *node
	process *process
	conn    *remote.Conn
	addr    netip.AddrPort
	vip     bool
	ctx     context.Context // ends with the connection
	pending *semaphore.Weighted

	toIdleWorker chan remote.Command
	idleWorkers  atomic.Int32

	unreadBytes int64
	replyRead   signal
}

// accept runs without the lock.
func (n *node) accept(p *process, listener net.Listener, vip bool) {
	for {
		socket, err := listener.Accept()
		if err == nil {
			n.cluster.goroutines.Go(func() { n.serve(p, socket, vip) })
		} else if !backoff.Sleep(p.ctx, 10*time.Millisecond) { // out of file descriptors, unless the process has ended
			return
		}
	}
}

// serve runs a connection to its end, without the lock.
func (n *node) serve(p *process, socket net.Conn, vip bool) {
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	c := &client{
		node: n, process: p, addr: addrPort(socket.RemoteAddr()), vip: vip, ctx: ctx,
		pending: semaphore.NewWeighted(maxRequestBytes), toIdleWorker: make(chan remote.Command),
	}
	watched := &watchedSocket{Conn: socket, process: p}
	watched.lastUse.Store(time.Now().UnixNano())
	var stream net.Conn = watched
	if n.cluster.config.TLS != nil {
		stream = tls.Server(stream, n.cluster.config.TLS)
	}

	n.cluster.mu.Lock() // no request is handled before c.conn is set
	p.sockets[socket] = struct{}{}
	c.conn = remote.NewConn(stream, remote.ConnConfig{
		Language: remote.LanguageJava,
		Version:  byVersion(n.cluster.config.Version, remote.Version551, remote.Version497),
		Handle:   c.receive,
	})
	n.cluster.mu.Unlock()

	for watched.idle() < maxIdle && !await(ctx, c.conn.Done(), maxIdle-watched.idle()) && p.awaitThaw() {
		continue
	}
	cancel()
	c.conn.Close()

	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	delete(p.sockets, socket)
	if n.process == p {
		n.service.disconnected(c)
	}
}

// watchedSocket neither reads nor writes while its process is frozen, and knows when it was last used.
type watchedSocket struct {
	net.Conn
	process *process
	lastUse atomic.Int64
}

func (s *watchedSocket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if !s.resume() {
		return 0, net.ErrClosed
	}
	return n, err
}

func (s *watchedSocket) Write(p []byte) (int, error) {
	if !s.resume() {
		return 0, net.ErrClosed
	}
	return s.Conn.Write(p)
}

func (s *watchedSocket) resume() bool {
	alive := s.process.awaitThaw()
	s.lastUse.Store(time.Now().UnixNano())
	return alive
}

func (s *watchedSocket) idle() time.Duration { return time.Since(time.Unix(0, s.lastUse.Load())) }

// receive gives each request a goroutine, so that, as on a real broker,
// requests may run and be answered in another order than they arrived in.
func (c *client) receive(_ *remote.Conn, command remote.Command) {
	if c.pending.Acquire(c.ctx, memoryOf(&command)) != nil {
		return
	}
	select {
	case c.toIdleWorker <- command:
	default:
		c.node.cluster.goroutines.Go(func() { c.work(command) })
	}
}

func memoryOf(command *remote.Command) int64 {
	return int64(requestOverhead + len(command.Body) + command.Fields.Size())
}

// work answers a request and then waits for more, because
// growing a new goroutine's stack costs as much as answering one.
func (c *client) work(command remote.Command) {
	for {
		c.answer(command)
		c.pending.Release(memoryOf(&command))
		if c.idleWorkers.Load() >= maxIdleWorkers {
			return
		}
		c.idleWorkers.Add(1)
		select {
		case command = <-c.toIdleWorker:
			c.idleWorkers.Add(-1)
		case <-c.ctx.Done():
			return
		}
	}
}

// answer takes the lock.
func (c *client) answer(command remote.Command) {
	cluster := c.node.cluster
	var replyBytes atomic.Int64
	defer func() { c.release(replyBytes.Load()) }()
	cluster.mu.Lock()
	handler := chain(cluster.interceptors, func(_ context.Context, request *Request) (*remote.Command, error) {
		return c.handle(request, &replyBytes)
	})
	oneWay := c.node.latency / 2
	cluster.mu.Unlock()

	if !c.travel(oneWay) {
		return
	}
	request := &Request{Command: command, Node: c.node.name, ClientAddr: c.addr}
	answer, err := handler(c.process.ctx, request)
	if err != nil {
		c.conn.Abort(err)
	}
	if err != nil || answer == nil || !c.travel(oneWay) {
		return
	}
	response := *answer
	if response.Version == 0 { // else it is a client's answer, relayed
		// 4.9.7 mirrors the request's encoding, except where a handler has chosen JSON.
		response.Encoding = byVersion(cluster.config.Version, remote.JSON, max(command.Encoding, response.Encoding))
	}
	if err := c.conn.Reply(c.ctx, command, response, forever); errors.Is(err, remote.ErrFrameTooLarge) {
		c.conn.Abort(err)
	}
}

// travel takes the time that a frame spends on the network, and reports whether
// the node is still up. Call it without the lock.
func (c *client) travel(d time.Duration) bool { return d == 0 || backoff.Sleep(c.process.ctx, d) }

// release stops counting a reply as unread, once it has been written. It takes the lock.
func (c *client) release(replyBytes int64) {
	if replyBytes == 0 {
		return
	}
	c.node.cluster.mu.Lock()
	defer c.node.cluster.mu.Unlock()
	if c.unreadBytes -= replyBytes; c.unreadBytes <= maxUnreadBytes {
		c.replyRead.fire()
	}
}

// handle does the node's own work, and adds to what the caller must release. It takes the lock.
func (c *client) handle(request *Request, replyBytes *atomic.Int64) (*remote.Command, error) {
	c.node.cluster.mu.Lock()
	defer c.node.cluster.mu.Unlock()
	call := &call{Request: request, client: c}
	if !call.proceed() {
		return nil, net.ErrClosed
	}
	response := c.node.service.handle(call)
	if response != nil {
		c.unreadBytes += int64(len(response.Body))
		replyBytes.Add(int64(len(response.Body)))
	}
	return response, nil
}

// push sends the client a one-way request, in the background.
func (c *client) push(request remote.Command) {
	request.Encoding = remote.JSON
	oneWay := c.node.latency / 2
	c.node.cluster.goroutines.Go(func() {
		if c.travel(oneWay) {
			_ = c.conn.Send(c.ctx, request, maxIdle)
		}
	})
}

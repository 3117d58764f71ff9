package remote

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// ErrNotSent matches the error for a command of which no byte left this
// process, so that the peer cannot have acted on it.
var ErrNotSent = errors.New("not sent")

// ErrConnLost matches the error for a command whose connection ended.
var ErrConnLost = errors.New("connection lost")

var (
	errTimeout = fmt.Errorf("no answer in time: %w", context.DeadlineExceeded)
	errSilent  = errors.New("the peer has stopped answering")
)

const (
	// maxSilence is how long a peer may leave every request unanswered before a
	// timeout closes the connection. Closing at the first timeout would end the
	// group membership and the long polls that live on it; never closing would
	// keep a connection to a vanished host for as long as TCP retransmits.
	maxSilence = 28 * time.Second

	writeBufferSize = 32 << 10
	maxFrameToPool  = 1 << 20
)

// ConnConfig sets up a [Conn].
type ConnConfig struct {
	// Language and Version are stamped on each command that has no Version.
	Language Language
	Version  int

	// Handle gets the peer's requests. It runs on the connection's reader, so
	// nothing is read until it returns. Nil ignores them.
	Handle func(c *Conn, request Command)
}

// Conn carries many requests at once, in both directions. Commands that queue
// up while one write is under way leave together in the next.
type Conn struct {
	socket net.Conn
	config ConnConfig

	tickets     atomic.Int32
	silentSince atomic.Int64 // UnixNano of the first request since the last frame read; 0 if none
	waiterPool  sync.Pool    // not shared: channels and timers belong to their synctest bubble
	wakeWriter  chan struct{}
	done        chan struct{}
	loops       sync.WaitGroup

	mu      sync.Mutex
	queue   []queuedFrame
	waiters map[int32]*waiter
	err     error
}

type queuedFrame struct {
	bytes          *[]byte
	ticket         int32
	doneWhenOnWire bool
}

type waiter struct {
	ready    chan struct{}
	timer    *time.Timer
	response Command
	err      error
}

var framePool = sync.Pool{New: func() any { return new([]byte) }}

func recycle(frame *[]byte) {
	if cap(*frame) <= maxFrameToPool {
		framePool.Put(frame)
	}
}

// NewConn takes over socket. Call Close to release it, even after Done.
func NewConn(socket net.Conn, config ConnConfig) *Conn {
	c := &Conn{
		socket:     socket,
		config:     config,
		wakeWriter: make(chan struct{}, 1),
		done:       make(chan struct{}),
		waiters:    map[int32]*waiter{},
	}
	c.waiterPool.New = func() any { return &waiter{ready: make(chan struct{}, 1), timer: time.NewTimer(time.Hour)} }
	c.loops.Add(2)
	go c.readLoop()
	go c.writeLoop()
	return c
}

// Call sends a request and returns its response, whatever the code. The timeout
// is apart from ctx so that the hot path need not derive a context. No method
// of Conn keeps a reference to a command's header or body.
func (c *Conn) Call(ctx context.Context, request Command, timeout time.Duration) (Command, error) {
	request.Opaque = c.tickets.Add(1)
	request.Flag = 0
	return c.exchange(ctx, &request, request.Opaque, timeout)
}

// Send sends a one-way request, and returns once it is written.
func (c *Conn) Send(ctx context.Context, request Command, timeout time.Duration) error {
	request.Opaque = c.tickets.Add(1)
	request.Flag = FlagOneway
	_, err := c.exchange(ctx, &request, request.Opaque, timeout)
	return err
}

// Reply answers a request, unless it is one-way, and returns once that is written.
func (c *Conn) Reply(ctx context.Context, request, response Command, timeout time.Duration) error {
	if request.IsOneway() {
		return nil
	}
	response.Opaque = request.Opaque
	response.Flag = FlagResponse
	_, err := c.exchange(ctx, &response, c.tickets.Add(1), timeout)
	return err
}

func (c *Conn) exchange(ctx context.Context, command *Command, ticket int32, timeout time.Duration) (Command, error) {
	if err := ctx.Err(); err != nil {
		return Command{}, notSent(err)
	}
	if timeout <= 0 {
		return Command{}, notSent(errTimeout)
	}
	if command.Version == 0 {
		command.Language, command.Version = c.config.Language, c.config.Version
	}
	frame := framePool.Get().(*[]byte)
	var err error
	if *frame, err = AppendFrame((*frame)[:0], command); err != nil {
		return Command{}, notSent(err)
	}

	w := c.waiterPool.Get().(*waiter)
	defer func() {
		w.timer.Stop()
		w.response, w.err = Command{}, nil
		c.waiterPool.Put(w)
	}()
	if err := c.enqueue(queuedFrame{frame, ticket, command.Flag != 0}, w); err != nil {
		return Command{}, notSent(err)
	}
	w.timer.Reset(timeout)
	select {
	case <-w.ready:
		return w.response, w.err
	case <-ctx.Done():
		c.abandon(ticket, ctx.Err())
	case <-w.timer.C:
		c.abandon(ticket, errTimeout)
	}
	<-w.ready
	if since := c.silentSince.Load(); since != 0 && errors.Is(w.err, context.DeadlineExceeded) && time.Since(time.Unix(0, since)) >= maxSilence {
		c.Abort(errSilent)
	}
	return w.response, w.err
}

func notSent(cause error) error { return fmt.Errorf("%w: %w", ErrNotSent, cause) }

func (c *Conn) enqueue(frame queuedFrame, w *waiter) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return c.err
	}
	c.waiters[frame.ticket] = w
	if !frame.doneWhenOnWire && c.silentSince.Load() == 0 {
		c.silentSince.Store(time.Now().UnixNano())
	}
	if c.queue = append(c.queue, frame); len(c.queue) == 1 {
		select {
		case c.wakeWriter <- struct{}{}:
		default:
		}
	}
	return nil
}

// abandon fails a command, and takes its frame back if the writer has not got it yet.
func (c *Conn) abandon(ticket int32, cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.IndexFunc(c.queue, func(f queuedFrame) bool { return f.ticket == ticket }); i >= 0 {
		c.queue = slices.Delete(c.queue, i, i+1)
		cause = notSent(cause)
	}
	c.finishLocked(ticket, &Command{}, cause)
}

func (c *Conn) finishLocked(ticket int32, response *Command, err error) {
	if w := c.waiters[ticket]; w != nil {
		delete(c.waiters, ticket)
		w.response, w.err = *response, err
		w.ready <- struct{}{}
	}
}

func (c *Conn) writeLoop() {
	defer c.loops.Done()
	out := bufio.NewWriterSize(c.socket, writeBufferSize)
	var writing []queuedFrame
	for {
		select {
		case <-c.wakeWriter:
		case <-c.done:
			return
		}
		c.mu.Lock()
		if len(c.waiters) > len(c.queue) {
			// On a busy connection, other callers are usually ready to run. Let them add to this write.
			c.mu.Unlock()
			runtime.Gosched()
			c.mu.Lock()
		}
		writing, c.queue = c.queue, writing[:0]
		c.mu.Unlock()

		for _, frame := range writing {
			_, _ = out.Write(*frame.bytes) // Flush repeats the error
			recycle(frame.bytes)
		}
		if err := out.Flush(); err != nil {
			c.Abort(err)
			return
		}
		for _, frame := range writing {
			if frame.doneWhenOnWire {
				c.finish(frame.ticket, &Command{})
			}
		}
		clear(writing)
	}
}

func (c *Conn) finish(ticket int32, response *Command) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.finishLocked(ticket, response, nil)
}

func (c *Conn) readLoop() {
	defer c.loops.Done()
	frames := NewFrameReader(c.socket)
	for {
		command, err := frames.Read()
		if err != nil {
			c.Abort(err)
			return
		}
		c.silentSince.Store(0)
		if command.IsResponse() {
			c.finish(command.Opaque, &command)
		} else if c.config.Handle != nil {
			c.config.Handle(c, command)
		}
	}
}

// Abort ends the connection and fails its pending commands at once. Unlike
// Close it does not wait for the reader, so a handler may call it.
func (c *Conn) Abort(cause error) {
	c.mu.Lock()
	if c.err != nil {
		c.mu.Unlock()
		return
	}
	c.err = fmt.Errorf("%w: %w", ErrConnLost, cause)
	close(c.done)
	for _, frame := range c.queue {
		c.finishLocked(frame.ticket, &Command{}, notSent(c.err))
	}
	for ticket := range c.waiters {
		c.finishLocked(ticket, &Command{}, c.err)
	}
	c.queue = nil
	c.mu.Unlock()

	// Closing a TLS connection would first wait to write an alert to a peer that may be frozen.
	socket := c.socket
	if wrapper, ok := socket.(interface{ NetConn() net.Conn }); ok {
		socket = wrapper.NetConn()
	}
	_ = socket.Close()
}

// Close ends the connection and waits for its goroutines.
func (c *Conn) Close() {
	c.Abort(net.ErrClosed)
	c.loops.Wait()
}

// Done is closed when the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.done }

// RemoteAddr returns the peer's address.
func (c *Conn) RemoteAddr() net.Addr { return c.socket.RemoteAddr() }

package remote

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
)

// ErrNotSent matches the error for a command of which no byte left this
// process, so that the peer cannot have acted on it.
var ErrNotSent = errors.New("not sent")

// ErrConnLost matches the error for a command whose connection ended.
var ErrConnLost = errors.New("connection lost")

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
// up while one write is under way leave together in the next. No method keeps
// a reference to a command's header or body.
type Conn struct {
	socket net.Conn
	frames *FrameReader
	config ConnConfig

	tickets     atomic.Int32
	pendingPool sync.Pool // not shared: channels belong to their synctest bubble
	wakeWriter  wakeup.Signal
	done        chan struct{}
	loops       sync.WaitGroup
	writing     sync.Mutex // held for a write; under mu it may only be tried

	mu          sync.Mutex
	queue       []queuedFrame
	lastQueued  int32 // the ticket of the latest frame
	allRead     bool  // the peer has answered that frame, so it has read all that we wrote
	pending     map[int32]*Pending
	alarm       *time.Timer // for the first of them to run out of time
	alarmAt     time.Time   // zero if the alarm is not set
	framesRead  uint64
	silentSince time.Time // the start of the oldest command that has timed out since the last frame was read
	err         error
}

// NewConn takes over socket. Call Close to release it, even after Done.
func NewConn(socket net.Conn, config ConnConfig) *Conn {
	c := &Conn{
		socket:     socket,
		frames:     NewFrameReader(socket),
		config:     config,
		wakeWriter: wakeup.New(),
		done:       make(chan struct{}),
		pending:    map[int32]*Pending{},
	}
	c.pendingPool.New = func() any { return &Pending{conn: c, ready: wakeup.New()} }
	c.alarm = time.AfterFunc(time.Hour, c.expire)
	c.alarm.Stop()
	c.loops.Add(2)
	go c.readLoop()
	go c.writeLoop()
	return c
}

func (c *Conn) readLoop() {
	defer c.loops.Done()
	for {
		command, err := c.frames.Read()
		if err != nil {
			c.Abort(err)
			return
		}
		c.mu.Lock()
		c.framesRead++
		c.silentSince = time.Time{}
		if command.IsResponse() {
			c.allRead = c.allRead || command.Opaque == c.lastQueued
			c.finishLocked(command.Opaque, &command, nil)
		}
		c.mu.Unlock()
		if !command.IsResponse() && c.config.Handle != nil {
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
	c.alarm.Stop()
	for ticket := range c.pending {
		c.failLocked(ticket, c.err)
	}
	c.mu.Unlock()

	// Closing a TLS connection would first wait to write an alert to a peer that may be frozen.
	_ = c.transport().Close()
}

// transport returns the socket, or the one below it if it is TLS.
func (c *Conn) transport() net.Conn {
	if wrapper, ok := c.socket.(interface{ NetConn() net.Conn }); ok {
		return wrapper.NetConn()
	}
	return c.socket
}

// FailCaller fails the pending commands that have this [Command.Caller], and leaves the others alone.
func (c *Conn) FailCaller(caller any, cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for ticket, p := range c.pending {
		if p.caller == caller {
			c.failLocked(ticket, cause)
		}
	}
}

// Idle reports whether no command is pending, other than those with the given codes.
func (c *Conn) Idle(except ...int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.pending {
		if !slices.Contains(except, p.code) {
			return false
		}
	}
	return true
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

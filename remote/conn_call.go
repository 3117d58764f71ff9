package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
)

var (
	errTimeout = fmt.Errorf("no answer in time: %w", context.DeadlineExceeded)
	errSilent  = errors.New("the peer has stopped answering")
)

// maxSilence is how long a peer may send nothing before a timeout closes the
// connection. Closing at the first timeout would end the group membership and
// the long polls that live on it; never closing would keep a connection to a
// vanished host for as long as TCP retransmits.
//
// Only a command that has outlasted its own timeout counts. One that is still
// within it may be a long poll, and a context that ends says nothing of the peer.
const maxSilence = 28 * time.Second

// Pending is a request that is under way. Call Wait exactly once.
type Pending struct {
	conn       *Conn
	ticket     int32
	code       int
	caller     any
	started    time.Time
	deadline   time.Time
	framesRead uint64 // by the connection, when it started
	ready      wakeup.Signal
	response   Command
	err        error
	done       chan struct{} // nil unless Done was called
}

// Call sends a request and returns its response, whatever the code. The timeout
// is apart from ctx so that the hot path need not derive a context.
func (c *Conn) Call(ctx context.Context, request Command, timeout time.Duration) (Command, error) {
	return c.Start(ctx, request, timeout).Wait(ctx)
}

// Start is the first half of Call. It does not block, so one goroutine can have many requests under way.
func (c *Conn) Start(ctx context.Context, request Command, timeout time.Duration) *Pending {
	request.Opaque, request.Flag = c.tickets.Add(1), 0
	return c.start(ctx, &request, request.Opaque, timeout)
}

// Send sends a one-way request, and returns once it is written.
func (c *Conn) Send(ctx context.Context, request Command, timeout time.Duration) error {
	request.Opaque, request.Flag = c.tickets.Add(1), FlagOneway
	_, err := c.start(ctx, &request, request.Opaque, timeout).Wait(ctx)
	return err
}

// Reply answers a request, unless it is one-way, and returns once that is written.
func (c *Conn) Reply(ctx context.Context, request, response Command, timeout time.Duration) error {
	if request.IsOneway() {
		return nil
	}
	response.Opaque, response.Flag, response.listing = request.Opaque, FlagResponse, isListing(request.Code)
	_, err := c.start(ctx, &response, c.tickets.Add(1), timeout).Wait(ctx)
	return err
}

func (c *Conn) start(ctx context.Context, command *Command, ticket int32, timeout time.Duration) *Pending {
	p := c.pendingPool.Get().(*Pending)
	p.ticket, p.code, p.caller = ticket, command.Code, command.Caller
	if err := c.submit(ctx, p, command, timeout); err != nil {
		p.err = notSent(err)
		p.ready.Notify()
	}
	return p
}

func (c *Conn) submit(ctx context.Context, p *Pending, command *Command, timeout time.Duration) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if timeout <= 0 {
		return errTimeout
	}
	if command.Version == 0 {
		command.Language, command.Version = c.config.Language, c.config.Version
	}
	if command.Code == PopMessage {
		c.frames.popped.Store(true)
	} else if isListing(command.Code) && !command.IsResponse() {
		c.frames.listed.Store(true)
	}
	frame, err := newQueuedFrame(command, p.ticket)
	if err != nil {
		return err
	}

	now := time.Now()
	c.mu.Lock()
	if err := c.err; err != nil {
		c.mu.Unlock()
		return err
	}
	p.started, p.deadline, p.framesRead = now, now.Add(timeout), c.framesRead
	c.pending[p.ticket] = p
	c.setAlarmLocked(p.deadline)
	direct := c.enqueueLocked(frame)
	c.mu.Unlock()
	if direct {
		c.writeDirectly(frame)
	}
	return nil
}

// Await blocks until Wait would not, or until one of the channels is closed. Unlike Done, it allocates nothing.
func (p *Pending) Await(a, b <-chan struct{}) {
	select {
	case <-p.ready:
		p.ready.Notify()
	case <-a:
	case <-b:
	}
}

// Done is closed as soon as Wait would not block. Call it before Wait.
func (p *Pending) Done() <-chan struct{} {
	c := p.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if p.done == nil {
		if p.done = make(chan struct{}); c.pending[p.ticket] != p {
			close(p.done)
		}
	}
	return p.done
}

// Wait returns the response, or gives the request up when ctx ends.
func (p *Pending) Wait(ctx context.Context) (response Command, err error) {
	c := p.conn
	if !p.ready.Wait(ctx) {
		c.abandon(p.ticket, ctx.Err())
		<-p.ready
	}
	response, err = p.response, p.err
	p.response, p.err, p.caller, p.done = Command{}, nil, nil, nil
	c.pendingPool.Put(p)
	return response, err
}

// abandon fails a command, unless it has just ended.
func (c *Conn) abandon(ticket int32, cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failLocked(ticket, cause)
}

// setAlarmLocked seldom has anything to do, whereas a timer for each request
// would be set and stopped each time, and might wake another thread.
func (c *Conn) setAlarmLocked(at time.Time) {
	if c.alarmAt.IsZero() || at.Before(c.alarmAt) {
		c.alarmAt = at
		c.alarm.Reset(time.Until(at))
	}
}

func (c *Conn) expire() {
	if c.failOverdue() >= maxSilence {
		c.Abort(errSilent)
	}
}

// failOverdue fails the commands that have timed out, and returns the longest silence that they show.
func (c *Conn) failOverdue() (silence time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.alarmAt = time.Time{}
	now := time.Now()
	for ticket, p := range c.pending {
		if now.Before(p.deadline) {
			c.setAlarmLocked(p.deadline)
			continue
		}
		if p.framesRead == c.framesRead {
			if c.silentSince.IsZero() || p.started.Before(c.silentSince) {
				c.silentSince = p.started
			}
			silence = now.Sub(c.silentSince)
		}
		c.failLocked(ticket, errTimeout)
	}
	return silence
}

// failLocked fails a command, and takes its frame back if no write has begun on it.
func (c *Conn) failLocked(ticket int32, cause error) {
	if i := slices.IndexFunc(c.queue, func(f queuedFrame) bool { return f.ticket == ticket }); i >= 0 {
		c.queue = slices.Delete(c.queue, i, i+1)
		cause = notSent(cause)
	}
	c.finishLocked(ticket, &Command{}, cause)
}

func (c *Conn) finishLocked(ticket int32, response *Command, err error) {
	if p := c.pending[ticket]; p != nil {
		delete(c.pending, ticket)
		if p.response, p.err = *response, err; p.done != nil {
			close(p.done)
		}
		p.ready.Notify()
	}
}

func notSent(cause error) error { return fmt.Errorf("%w: %w", ErrNotSent, cause) }

package remote

import (
	"bufio"
	"net"
	"runtime"
	"sync"
)

const (
	writeBufferSize = 32 << 10

	// maxDirectWrite fits the smallest send buffer that a system gives a TCP socket by default.
	maxDirectWrite = 8 << 10
)

type queuedFrame struct {
	bytes          *[]byte
	pool           *sync.Pool
	ticket         int32
	doneWhenOnWire bool
}

// Two pools, so that the many small frames do not each come to hold a large buffer.
var smallFrames, largeFrames sync.Pool

func framePool(size int) *sync.Pool {
	if size > writeBufferSize {
		return &largeFrames
	}
	return &smallFrames
}

func newQueuedFrame(command *Command, ticket int32) (frame queuedFrame, err error) {
	pool := framePool(command.bodySize())
	bytes, ok := pool.Get().(*[]byte)
	if !ok {
		bytes = new([]byte)
	}
	*bytes, err = AppendFrame((*bytes)[:0], command)
	return queuedFrame{bytes: bytes, pool: pool, ticket: ticket, doneWhenOnWire: command.Flag != 0}, err
}

func (f queuedFrame) recycle() { f.pool.Put(f.bytes) }

// enqueueLocked leaves frame to the writer, or reports that the caller must call writeDirectly.
//
// Waking the writer costs more than a small write does. But a caller must not block on a frozen
// peer, so it writes only into a TCP send buffer that is known to be empty.
func (c *Conn) enqueueLocked(frame queuedFrame) (direct bool) {
	if c.allRead && !frame.doneWhenOnWire && len(*frame.bytes) <= maxDirectWrite {
		_, isTCP := c.transport().(*net.TCPConn)
		direct = isTCP && c.writing.TryLock()
	}
	if c.lastQueued, c.allRead = frame.ticket, false; !direct {
		c.queue = append(c.queue, frame)
		c.wakeWriter.Notify()
	}
	return direct
}

func (c *Conn) writeDirectly(frame queuedFrame) {
	_, err := c.socket.Write(*frame.bytes)
	c.writing.Unlock()
	if frame.recycle(); err != nil {
		c.Abort(err)
	}
}

func (c *Conn) writeLoop() {
	defer c.loops.Done()
	out := bufio.NewWriterSize(c.socket, writeBufferSize)
	var taken []queuedFrame
	for {
		select {
		case <-c.wakeWriter:
		case <-c.done:
			return
		}
		for taken = c.nextWrite(taken); len(taken) > 0; taken = c.nextWrite(taken) {
			if err := c.write(out, taken); err != nil {
				c.Abort(err)
				return
			}
		}
	}
}

func (c *Conn) write(out *bufio.Writer, frames []queuedFrame) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	for _, frame := range frames {
		_, _ = out.Write(*frame.bytes) // Flush repeats the error
		frame.recycle()
	}
	return out.Flush()
}

// nextWrite ends the write of the frames in last, and takes those that have queued up.
func (c *Conn) nextWrite(last []queuedFrame) []queuedFrame {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, frame := range last {
		if frame.doneWhenOnWire {
			c.finishLocked(frame.ticket, &Command{}, nil)
		}
	}
	clear(last)
	if len(c.queue) > 0 && len(c.pending) > len(c.queue) {
		// On a busy connection, other callers are usually ready to run. Let them add to this write.
		c.mu.Unlock()
		runtime.Gosched()
		c.mu.Lock()
	}
	next := c.queue
	c.queue = last[:0]
	return next
}

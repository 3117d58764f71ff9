package remote

import (
	"bufio"
	"runtime"
	"slices"
	"sync"
)

const (
	writeBufferSize = 32 << 10
	ownWriteSize    = writeBufferSize / 2 // a frame that gains nothing by sharing a write
)

type queuedFrame struct {
	bytes          *[]byte
	pool           *sync.Pool
	begun          bool // some of it has been written, and bytes is the rest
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

// newQueuedFrame leaves out the body, which may not need a copy.
func newQueuedFrame(command *Command, ticket int32) (frame queuedFrame, err error) {
	pool := framePool(command.bodySize())
	bytes, ok := pool.Get().(*[]byte)
	if !ok {
		bytes = new([]byte)
	}
	*bytes, err = appendFrameHead((*bytes)[:0], command)
	return queuedFrame{bytes: bytes, pool: pool, ticket: ticket, doneWhenOnWire: command.Flag != 0}, err
}

func (f queuedFrame) recycle() { f.pool.Put(f.bytes) }

// mayWriteLocked reports whether a caller should write its own frame. That pays if
// the frame has no use for sharing a write, since waking the writer costs as much as writing.
func (c *Conn) mayWriteLocked(isLarge bool) bool {
	return c.quick != nil && len(c.queue) == 0 && !c.writing && (len(c.pending) == 0 || isLarge)
}

// writeOwnLocked writes a frame, and then the body of uncopied, as far as the socket
// has room. It queues the rest for the writer, and releases the mutex meanwhile.
func (c *Conn) writeOwnLocked(frame queuedFrame, uncopied *Command) {
	c.writing = true
	c.mu.Unlock()
	written := c.quick.tryWrite(*frame.bytes, uncopied)
	ofBytes := min(written, len(*frame.bytes))
	*frame.bytes = appendBody(slices.Delete(*frame.bytes, 0, ofBytes), uncopied, written-ofBytes)
	frame.begun = written > 0
	c.mu.Lock()
	c.writing = false
	if withdrawn := !frame.begun && c.pending[frame.ticket] == nil; len(*frame.bytes) > 0 && !withdrawn {
		c.queue = slices.Insert(c.queue, 0, frame)
		return
	}
	frame.recycle()
	if frame.doneWhenOnWire {
		c.finishLocked(frame.ticket, &Command{}, nil)
	}
}

func (c *Conn) writeLoop() {
	defer c.loops.Done()
	out := bufio.NewWriterSize(c.stream(), writeBufferSize)
	var taken []queuedFrame
	for {
		select {
		case <-c.wakeWriter:
		case <-c.done:
			return
		}
		for taken = c.nextWrite(taken); len(taken) > 0; taken = c.nextWrite(taken) {
			for _, frame := range taken {
				_, _ = out.Write(*frame.bytes) // Flush repeats the error
				frame.recycle()
			}
			if err := out.Flush(); err != nil {
				c.Abort(err)
				return
			}
		}
	}
}

// nextWrite ends the write of the frames in last, and takes those that have queued up.
func (c *Conn) nextWrite(last []queuedFrame) []queuedFrame {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(last) > 0 {
		c.writing = false
	}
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
	if c.writing { // a caller is, and will wake us
		return last[:0]
	}
	next := c.queue
	c.queue, c.writing = last[:0], len(next) > 0
	return next
}

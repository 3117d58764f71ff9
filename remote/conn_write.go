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
	written        int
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
	bytes, ok := framePool(command.bodySize()).Get().(*[]byte)
	if !ok {
		bytes = new([]byte)
	}
	*bytes, err = AppendFrame((*bytes)[:0], command)
	return queuedFrame{bytes: bytes, ticket: ticket, doneWhenOnWire: command.Flag != 0}, err
}

func (f queuedFrame) recycle() { framePool(len(*f.bytes)).Put(f.bytes) }

// writeLocked sees to it that frame is written, without blocking. It may release the mutex meanwhile.
func (c *Conn) writeLocked(frame queuedFrame) {
	if c.quick != nil && len(c.queue) == 0 && !c.writing && (len(c.pending) == 1 || len(*frame.bytes) >= ownWriteSize) {
		c.writeAloneLocked(frame)
	} else {
		c.queue = append(c.queue, frame)
	}
	if len(c.queue) > 0 && !c.writing {
		c.wakeWriter.Notify()
	}
}

// writeAloneLocked is for a frame that has no use for sharing a write: waking
// the writer would cost as much as writing. What the socket has no room for is left to the writer.
func (c *Conn) writeAloneLocked(frame queuedFrame) {
	c.writing = true
	c.mu.Unlock()
	frame.written = c.quick.tryWrite(*frame.bytes)
	c.mu.Lock()
	c.writing = false
	if frame.written < len(*frame.bytes) {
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
				_, _ = out.Write((*frame.bytes)[frame.written:]) // Flush repeats the error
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

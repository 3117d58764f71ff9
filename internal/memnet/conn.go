package memnet

import (
	"bytes"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"
)

// BufferSize is how many unread bytes a connection holds in each direction
// before a write waits.
const BufferSize = 256 << 10

// stream is one direction of a connection.
type stream struct {
	mu             sync.Mutex
	changed        sync.Cond
	unread         bytes.Buffer
	reader, writer end
	writing        bool // keeps a write that has to wait in one piece
}

type end struct {
	closed   bool
	deadline time.Time
	timer    *time.Timer
}

func (e *end) err() error {
	switch {
	case e.closed:
		return net.ErrClosed
	case !e.deadline.IsZero() && !time.Now().Before(e.deadline):
		return os.ErrDeadlineExceeded
	}
	return nil
}

func newStream() *stream {
	s := &stream{}
	s.changed.L = &s.mu
	return s
}

func (s *stream) read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch err := s.reader.err(); {
		case err != nil:
			return 0, err
		case s.unread.Len() > 0 || len(p) == 0:
			s.changed.Broadcast()
			return s.unread.Read(p)
		case s.writer.closed:
			return 0, io.EOF
		}
		s.changed.Wait()
	}
}

func (s *stream) write(p []byte) (written int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.writing { // whatever would end this write ends that one too
		s.changed.Wait()
	}
	s.writing = true
	defer func() { s.writing = false }()
	for {
		s.changed.Broadcast()
		if err := s.writer.err(); err != nil {
			return written, err
		}
		if s.reader.closed {
			return written, syscall.EPIPE
		}
		n := min(len(p)-written, BufferSize-s.unread.Len())
		s.unread.Write(p[written : written+n])
		if written += n; written == len(p) {
			return written, nil
		}
		for s.unread.Len() == BufferSize && !s.reader.closed && s.writer.err() == nil {
			s.changed.Wait()
		}
	}
}

// update sets an end's deadline, or closes it.
func (s *stream) update(e *end, deadline time.Time, closed bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.closed {
		return net.ErrClosed
	}
	if e.timer != nil {
		e.timer.Stop()
	}
	*e = end{closed: closed, deadline: deadline}
	if wait := time.Until(deadline); wait > 0 {
		e.timer = time.AfterFunc(wait, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.changed.Broadcast()
		})
	}
	s.changed.Broadcast()
	return nil
}

type conn struct {
	in, out       *stream
	local, remote netip.AddrPort
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.in.read(p)
	return n, c.wrap("read", err)
}

func (c *conn) Write(p []byte) (int, error) {
	n, err := c.out.write(p)
	return n, c.wrap("write", err)
}

func (c *conn) wrap(op string, err error) error {
	if err == nil || err == io.EOF { //nolint:errorlint // readers compare io.EOF with ==
		return err
	}
	return &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}

func (c *conn) Close() error {
	_ = c.in.update(&c.in.reader, time.Time{}, true)
	return c.out.update(&c.out.writer, time.Time{}, true)
}

func (c *conn) SetDeadline(t time.Time) error {
	_ = c.SetReadDeadline(t)
	return c.SetWriteDeadline(t)
}

func (c *conn) SetReadDeadline(t time.Time) error  { return c.in.update(&c.in.reader, t, false) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.out.update(&c.out.writer, t, false) }
func (c *conn) LocalAddr() net.Addr                { return net.TCPAddrFromAddrPort(c.local) }
func (c *conn) RemoteAddr() net.Addr               { return net.TCPAddrFromAddrPort(c.remote) }

package remote

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// quickSocket reads and writes a TCP socket with less help from the runtime. Like
// net.Conn it waits in the runtime's poller, and it can also write without waiting.
// One goroutine at a time may read, and one may write.
type quickSocket struct {
	raw     syscall.RawConn
	in, out transfer
	vectors []syscall.Iovec // of a write with a body: its bytes, and then the parts

	activity atomic.Int32
	pulse    *time.Timer
}

// The runtime's monitor, which preempts goroutines, sleeps until the next timer
// or ordinary system call. So while raw reads bring work, a timer is always due within monitorGap.
const monitorGap = 20 * time.Millisecond

// A socket's activity, which each pulse lowers by one.
const (
	dormant = iota // the pulse has stopped
	quiet
	busy
)

const maxVectors = 1024 // in one call

// transfer is one direction. Its attempt is made once, since it escapes.
type transfer struct {
	attempt func(fd uintptr) (done bool)
	bytes   []byte
	wait    bool // for the socket to be ready
	moved   int
	err     error
}

// newQuickSocket returns nil for TLS and any other wrapper, which must see every byte.
func newQuickSocket(socket net.Conn) *quickSocket {
	tcp, ok := socket.(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	// A dialer that has taken the socket's File may have made it blocking.
	if raw.Control(func(fd uintptr) { err = syscall.SetNonblock(int(fd), true) }) != nil || err != nil {
		return nil
	}
	s := &quickSocket{raw: raw}
	s.pulse = time.AfterFunc(time.Hour, s.beat)
	s.pulse.Stop()
	s.in.bind(s.read)
	s.out.bind(s.write)
	return s
}

// read makes an ordinary call only after a pause, which wakes the monitor to see the timer.
func (s *quickSocket) read(fd int, bytes []byte) (int, error) {
	if s.activity.Swap(busy) != dormant {
		return readNow(fd, bytes)
	}
	s.pulse.Reset(monitorGap)
	return syscall.Read(fd, bytes)
}

func (s *quickSocket) beat() {
	if s.activity.Add(-1) != dormant {
		s.pulse.Reset(monitorGap)
	}
}

func (s *quickSocket) write(fd int, bytes []byte) (int, error) {
	if len(s.vectors) == 0 {
		return writeNow(fd, bytes)
	}
	s.vectors[0] = vectorOf(bytes)
	return writeVectorsNow(fd, s.vectors[:min(len(s.vectors), maxVectors)])
}

func vectorOf(bytes []byte) syscall.Iovec {
	vector := syscall.Iovec{Base: unsafe.SliceData(bytes)}
	vector.SetLen(len(bytes))
	return vector
}

func (t *transfer) bind(call func(fd int, bytes []byte) (int, error)) {
	t.attempt = func(fd uintptr) bool {
		t.moved, t.err = call(int(fd), t.bytes)
		for errors.Is(t.err, syscall.EINTR) {
			t.moved, t.err = call(int(fd), t.bytes)
		}
		return !t.wait || !errors.Is(t.err, syscall.EAGAIN)
	}
}

func (t *transfer) run(through func(func(uintptr) bool) error, name string, bytes []byte, wait bool) (int, error) {
	t.bytes, t.wait = bytes, wait
	err := through(t.attempt)
	if t.bytes = nil; err == nil && t.err == nil {
		return t.moved, nil
	} else if err == nil {
		err = os.NewSyscallError(name, t.err)
	}
	return 0, err
}

func (s *quickSocket) Read(bytes []byte) (int, error) {
	n, err := s.in.run(s.raw.Read, "read", bytes, true)
	if n == 0 && err == nil && len(bytes) > 0 {
		return 0, io.EOF
	}
	return n, err
}

func (s *quickSocket) Write(bytes []byte) (written int, err error) {
	for written < len(bytes) && err == nil {
		var n int
		n, err = s.out.run(s.raw.Write, "write", bytes[written:], true)
		written += n
	}
	return written, err
}

// tryWrite writes what there is room for, of bytes and then of a command's body.
// It reports no error: the Write of the rest meets it again.
func (s *quickSocket) tryWrite(bytes []byte, c *Command) int {
	if c.bodySize() > 0 {
		s.vectors = append(s.vectors, syscall.Iovec{}, vectorOf(c.Body))
		for _, part := range c.Parts {
			s.vectors = append(s.vectors, vectorOf(part))
		}
	}
	n, _ := s.out.run(s.raw.Write, "write", bytes, false)
	s.vectors = slices.Delete(s.vectors, 0, len(s.vectors))
	return n
}

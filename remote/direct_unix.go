//go:build unix

package remote

import (
	"net"
	"syscall"
)

// directWriter writes what a socket has room for, and never waits. One goroutine at a time may use it.
type directWriter struct {
	socket  syscall.RawConn
	attempt func(fd uintptr) bool // made once, since it escapes
	bytes   []byte
	written int
}

// newDirectWriter returns nil for TLS and any other wrapper, which must see every byte.
func newDirectWriter(socket net.Conn) *directWriter {
	tcp, ok := socket.(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	w := &directWriter{socket: raw}
	w.attempt = func(fd uintptr) bool {
		w.written, _ = syscall.Write(int(fd), w.bytes)
		return true
	}
	return w
}

// write reports no error: the ordinary write of the rest meets it again.
func (w *directWriter) write(bytes []byte) int {
	w.bytes, w.written = bytes, 0
	_ = w.socket.Write(w.attempt)
	w.bytes = nil
	return max(w.written, 0)
}

//go:build !unix

package remote

import "net"

// directWriter does not exist where a socket has no write that never waits.
type directWriter struct{}

func newDirectWriter(net.Conn) *directWriter { return nil }

func (*directWriter) write([]byte) int { return 0 }

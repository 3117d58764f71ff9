//go:build !linux

package remote

import (
	"io"
	"net"
)

// quickSocket exists only on Linux.
type quickSocket struct{ io.ReadWriter }

func newQuickSocket(net.Conn) *quickSocket { return nil }

func (*quickSocket) tryWrite([]byte, *Command) int { return 0 }

//go:build race

package remote

import "syscall"

// Only these tell the race detector that what is read was written before.
var readNow, writeNow = syscall.Read, syscall.Write

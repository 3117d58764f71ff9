//go:build race

package remote

import (
	"syscall"
	"unsafe"
)

// Only these tell the race detector that what is read was written before.
var readNow, writeNow = syscall.Read, syscall.Write

func writeVectorsNow(fd int, vectors []syscall.Iovec) (int, error) {
	var joined []byte
	for _, vector := range vectors {
		joined = append(joined, unsafe.Slice(vector.Base, vector.Len)...)
	}
	return syscall.Write(fd, joined)
}

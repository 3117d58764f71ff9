//go:build !race

package remote

import (
	"syscall"
	"unsafe"
)

// These calls never block, so the scheduler need not be told of them. Telling it
// wakes its monitor thread, which then polls every 20 µs and can cost more than the call.

func readNow(fd int, bytes []byte) (int, error)  { return rawCall(syscall.SYS_READ, fd, bytes) }
func writeNow(fd int, bytes []byte) (int, error) { return rawCall(syscall.SYS_WRITE, fd, bytes) }

func writeVectorsNow(fd int, vectors []syscall.Iovec) (int, error) {
	return rawCall(syscall.SYS_WRITEV, fd, vectors)
}

func rawCall[T any](number uintptr, fd int, items []T) (int, error) {
	n, _, errno := syscall.RawSyscall(number, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(items))), uintptr(len(items)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

package suite_test

import (
	"fmt"
	"os"
	"syscall"
	"testing"
	"unsafe"
)

// typed returns a terminal on which the user has typed input.
func typed(t *testing.T, input string) *os.File {
	t.Helper()
	keyboard, terminal := newTerminal(t)
	if _, err := keyboard.WriteString(input); err != nil {
		t.Fatal(err)
	}
	return terminal
}

func newTerminal(t *testing.T) (keyboard, terminal *os.File) {
	t.Helper()
	open := func(path string) *os.File {
		file, err := os.OpenFile(path, os.O_RDWR|syscall.O_NOCTTY, 0)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { file.Close() })
		return file
	}
	keyboard = open("/dev/ptmx")
	var locked, number uint32
	for request, value := range map[uintptr]*uint32{syscall.TIOCSPTLCK: &locked, syscall.TIOCGPTN: &number} {
		if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, keyboard.Fd(), request, uintptr(unsafe.Pointer(value))); errno != 0 {
			t.Fatal(errno)
		}
	}
	return keyboard, open(fmt.Sprint("/dev/pts/", number))
}

func TestCommandAsksOnATerminalBeforeItDestroys(t *testing.T) {
	inShell(t, 1, func(t *testing.T, d *desk, sh shell) {
		d.send(1)
		for _, c := range []struct {
			answer     string
			code, left int
		}{{"\n", 6, 1}, {"no\n", 6, 1}, {" Y \n", 0, 0}} {
			sh.stdin = typed(t, c.answer)
			_, question := sh.exits(c.code, "topic", "delete", d.topic)
			sh.shows(question, "and its 1 message? [y/N]")
			if left := len(d.Read(d.topic)); left != c.left {
				t.Errorf("after %q, %d messages are left", c.answer, left)
			}
		}
	})
}

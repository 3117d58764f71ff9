package memnet_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/memnet"
)

func connected(t *testing.T, test func(t *testing.T, near, far net.Conn)) {
	synctest.Test(t, func(t *testing.T) {
		var network memnet.Network
		listener, err := network.Listen("127.0.0.1:0")
		want(t, err, nil)
		defer listener.Close()
		near, err := network.Dial(t.Context(), "tcp", listener.Addr().String())
		want(t, err, nil)
		defer near.Close()
		far, err := listener.Accept()
		want(t, err, nil)
		defer far.Close()
		if near.LocalAddr().String() != far.RemoteAddr().String() || near.RemoteAddr().String() != listener.Addr().String() {
			t.Fatalf("the ends disagree about their addresses: %v, %v", near.LocalAddr(), far.RemoteAddr())
		}
		test(t, near, far)
	})
}

func want(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func TestLargeWritesArriveWholeAndBeforeEOF(t *testing.T) {
	connected(t, func(t *testing.T, near, far net.Conn) {
		a, b := bytes.Repeat([]byte("a"), 3*memnet.BufferSize), bytes.Repeat([]byte("b"), 3*memnet.BufferSize)
		go func() {
			var writers sync.WaitGroup
			writers.Go(func() { _, _ = near.Write(a) })
			writers.Go(func() { _, _ = near.Write(b) })
			writers.Wait()
			_ = near.Close()
		}()
		got, err := io.ReadAll(far)
		want(t, err, nil)
		if !bytes.Contains(got, a) || !bytes.Contains(got, b) {
			t.Fatal("the writes were cut or mixed")
		}
		_, err = far.Write(a)
		want(t, err, syscall.EPIPE)
	})
}

func TestDeadlinesEndWaitsOnTheFakeClock(t *testing.T) {
	connected(t, func(t *testing.T, near, _ net.Conn) {
		start := time.Now()
		want(t, near.SetDeadline(start.Add(time.Hour)), nil)
		n, err := near.Write(make([]byte, memnet.BufferSize+1))
		want(t, err, os.ErrDeadlineExceeded)
		want(t, near.SetReadDeadline(start.Add(2*time.Hour)), nil)
		_, err = near.Read(make([]byte, 1))
		want(t, err, os.ErrDeadlineExceeded)
		if n != memnet.BufferSize || time.Since(start) != 2*time.Hour {
			t.Fatalf("wrote %d bytes and waited %v", n, time.Since(start))
		}
	})
}

func TestCloseEndsAWaitingRead(t *testing.T) {
	connected(t, func(t *testing.T, near, _ net.Conn) {
		time.AfterFunc(time.Second, func() { _ = near.Close() })
		_, err := near.Read(make([]byte, 1))
		want(t, err, net.ErrClosed)
	})
}

func TestAPortIsTakenUntilItsListenerCloses(t *testing.T) {
	const addr = "127.0.0.1:9876"
	var network, other memnet.Network
	listener, err := network.Listen(addr)
	want(t, err, nil)
	_, err = network.Listen(addr)
	want(t, err, syscall.EADDRINUSE)
	_, err = other.Dial(t.Context(), "tcp", addr)
	want(t, err, syscall.ECONNREFUSED)

	neverAccepted, err := network.Dial(t.Context(), "tcp", addr)
	want(t, err, nil)
	want(t, listener.Close(), nil)
	_, err = neverAccepted.Read(make([]byte, 1))
	want(t, err, io.EOF)
	_, err = listener.Accept()
	want(t, err, net.ErrClosed)
	_, err = network.Dial(t.Context(), "tcp", addr)
	want(t, err, syscall.ECONNREFUSED)
}

package remote_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

// overTCP is for what a pipe cannot show: a socket takes a part of a frame, and then blocks.
func overTCP(t *testing.T) (*remote.Conn, net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	defer listener.Close()
	ours, err := net.Dial("tcp", listener.Addr().String())
	noError(t, err)
	noError(t, ours.(*net.TCPConn).SetWriteBuffer(64<<10))
	theirs, err := listener.Accept()
	noError(t, err)
	conn := remote.NewConn(ours, remote.ConnConfig{})
	t.Cleanup(func() { conn.Close(); theirs.Close() })
	return conn, theirs
}

func TestALoneFrameThatOverfillsTheSocketBlocksNobodyAndArrivesWhole(t *testing.T) {
	conn, peer := overTCP(t)
	large := bytes.Repeat([]byte("0123456789"), 1<<20)
	ctx, cancel := context.WithCancel(t.Context())
	begun := conn.Start(ctx, remote.Command{Body: large}, time.Hour)
	arriving := bufio.NewReader(peer)
	_, err := arriving.Peek(1)
	noError(t, err)
	cancel()
	if _, err := begun.Wait(ctx); !errors.Is(err, context.Canceled) || errors.Is(err, remote.ErrNotSent) {
		t.Fatalf("a frame that is partly written ended with %v", err)
	}
	next := conn.Start(t.Context(), remote.Command{Remark: "next"}, time.Hour)

	w := wire{conn, t, peer, remote.NewFrameReader(arriving)}
	if !bytes.Equal(w.read().Body, large) {
		t.Fatal("the large body changed on its way")
	}
	w.echo(w.read())
	response, err := next.Wait(t.Context())
	noError(t, err)
	equal(t, response.Remark, "next")
}

func TestCallersNeverMixTheirFrames(t *testing.T) {
	conn, peer := overTCP(t)
	server := remote.NewConn(peer, remote.ConnConfig{Handle: func(c *remote.Conn, request remote.Command) {
		_ = c.Reply(t.Context(), request, remote.Command{Body: request.Body}, time.Hour)
	}})
	defer server.Close()
	var calling sync.WaitGroup
	for caller := range 3 {
		calling.Go(func() {
			for i := range 60 {
				part := bytes.Repeat([]byte{byte(caller), byte(i)}, 1<<(i%18))
				response, err := conn.Call(t.Context(), remote.Command{Body: part[:1], Parts: [][]byte{part[1:], part}}, time.Hour)
				if err != nil || !bytes.Equal(response.Body, bytes.Repeat(part, 2)) {
					t.Errorf("call %d of caller %d got %d bytes, %v", i, caller, len(response.Body), err)
					return
				}
			}
		})
	}
	calling.Wait()
}

func TestABodyOfManyPartsArrivesWholeThoughItsOwnerReusesItAtOnce(t *testing.T) {
	for _, partSize := range []int{10, 1000} { // the second is more than the socket takes
		conn, peer := overTCP(t)
		want := make([]byte, 3000*partSize)
		_, _ = rand.NewChaCha8([32]byte{}).Read(want)
		lent := bytes.Clone(want)
		pending := conn.Start(t.Context(), remote.Command{Body: lent[:7], Parts: slices.Collect(slices.Chunk(lent[7:], partSize))}, time.Hour)
		clear(lent)
		ready := pending.Done()

		w := wire{conn, t, peer, remote.NewFrameReader(peer)}
		request := w.read()
		if !bytes.Equal(request.Body, want) {
			t.Fatalf("a body in parts of %d bytes changed on its way", partSize)
		}
		w.echo(request)
		<-ready
		_, err := pending.Wait(t.Context())
		noError(t, err)
	}
}

// A caller writes its own frame while the peer has answered everything. That must stop before the socket is full.
func TestSmallFramesToAPeerThatFreezesBlockNobodyAndKeepTheirOrder(t *testing.T) {
	conn, peer := overTCP(t)
	w := wire{conn, t, peer, remote.NewFrameReader(peer)}
	for range 3 {
		pending := conn.Start(t.Context(), remote.Command{}, time.Hour)
		w.echo(w.read())
		_, err := pending.Wait(t.Context())
		noError(t, err)
	}
	const frames = 4000 // 16 MiB, which no socket holds
	for i := range frames {
		conn.Start(t.Context(), remote.Command{Remark: strconv.Itoa(i), Body: make([]byte, 4<<10)}, time.Hour)
	}
	for i := range frames {
		equal(t, w.read().Remark, strconv.Itoa(i))
	}
}

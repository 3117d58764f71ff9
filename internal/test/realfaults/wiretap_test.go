package realfaults

import (
	"bytes"
	"context"
	"encoding/binary"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/test/simulation/history"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// wiretap logs what the simulation sees inside its brokers: each commit and ack before
// it leaves, and each accepted send-back before the SDK hears of it.
type wiretap struct {
	net.Conn
	worker      *worker
	addr        string
	out, in     frames
	lastContact time.Time
	sendBacks   sync.Map // those that are unanswered, by opaque
	closing     sync.Once
}

type sendBack struct {
	request    *remote.Command
	deadLetter bool
}

func (w *worker) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	w.record(history.Event{Kind: contacted, Note: addr})
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	w.sockets.Add(1)
	return &wiretap{Conn: conn, worker: w, addr: addr}, nil
}

func (t *wiretap) Write(p []byte) (int, error) {
	if time.Since(t.lastContact) > 250*time.Millisecond {
		t.lastContact = time.Now()
		t.worker.record(history.Event{Kind: contacted, Note: t.addr})
	}
	t.out.feed(p, t.noteRequest)
	return t.Conn.Write(p)
}

func (t *wiretap) Read(p []byte) (int, error) {
	n, err := t.Conn.Read(p)
	t.in.feed(p[:n], t.noteReply)
	return n, err
}

func (t *wiretap) Close() error {
	t.closing.Do(func() { t.worker.sockets.Add(-1) })
	return t.Conn.Close()
}

func (t *wiretap) noteRequest(request *remote.Command) {
	switch {
	case request.IsResponse():
	case request.Code == remote.AckMessage || request.Code == remote.BatchAckMessage:
		acks, err := history.OfAck(request)
		must(err)
		for _, ack := range acks {
			t.worker.record(ack)
		}
	case request.Code == remote.UpdateConsumerOffset && t.worker.Role != popGroup:
		// A POP member commits only to move an offset back, and that offset may still lie past leased messages.
		commit, err := history.OfCommit(request)
		must(err)
		t.worker.record(commit)
	case request.Code == remote.GetRoute && request.Fields.Get("topic") == topic:
		t.worker.record(history.Event{Kind: askedForRoute})
	case request.Code == remote.SendMessageBack:
		t.sendBacks.Store(request.Opaque, sendBack{request, request.Fields.Get("delayLevel") == "-1"})
	case request.Code == remote.SendMessageV2 && slices.Contains(honestGroups[:], t.worker.Role): // the consumer's own copy
		t.sendBacks.Store(request.Opaque, sendBack{request, string(request.Body) == poison})
	}
}

func (t *wiretap) noteReply(reply *remote.Command) {
	if reply.IsResponse() && reply.Code == remote.SystemError {
		t.worker.record(history.Event{Kind: brokerError, Note: reply.Remark})
	}
	if !reply.IsResponse() {
		return
	}
	if asked, found := t.sendBacks.LoadAndDelete(reply.Opaque); found {
		setAside, err := t.worker.copies.SetAsideBy(asked.(sendBack).request, reply)
		must(err)
		for _, e := range setAside {
			if asked.(sendBack).deadLetter {
				e.Note = poison
			}
			t.worker.record(e)
		}
	}
	if t.addr == t.worker.Slave && reply.Code == remote.Success && reply.Fields.Get("nextBeginOffset") != "" {
		records, err := remote.DecodeRecords(reply.Body)
		must(err)
		for _, r := range records {
			t.worker.record(history.Event{Kind: fromSlave, Group: t.worker.Role, Msg: r.Properties.Get(remote.PropUniqueID)})
		}
	}
}

// frames decodes a stream that comes in pieces.
type frames struct {
	pending bytes.Buffer
	whole   bytes.Reader
	reader  *remote.FrameReader
}

func (f *frames) feed(piece []byte, each func(*remote.Command)) {
	if f.reader == nil {
		f.reader = remote.NewFrameReader(&f.whole)
	}
	for f.pending.Write(piece); f.pending.Len() >= 4; {
		size := 4 + int(binary.BigEndian.Uint32(f.pending.Bytes()))
		if f.pending.Len() < size {
			return
		}
		f.whole.Reset(f.pending.Next(size))
		command, err := f.reader.Read()
		must(err)
		each(&command)
	}
}

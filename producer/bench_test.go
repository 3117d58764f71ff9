package producer_test

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// cannedBroker is a name server and a broker that says SEND_OK to everything, in
// RocketMQ 5's JSON. Once it is warm it allocates nothing, so that every
// allocation in the process is the producer's.
type cannedBroker struct {
	addr  string
	sends atomic.Int64 // requests, not messages
}

func startCanned(tb testing.TB, config producer.Config) (*producer.Producer, *cannedBroker) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	b := &cannedBroker{addr: listener.Addr().String()}
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() { b.serve(conn) })
		}
	})
	config.NamesrvAddr = b.addr
	p, err := producer.New(config)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := errors.Join(p.Shutdown(context.Background()), listener.Close()); err != nil {
			tb.Error(err)
		}
		serving.Wait()
	})
	return p, b
}

func (b *cannedBroker) serve(conn net.Conn) {
	defer conn.Close()
	be := binary.BigEndian
	route := remote.Marshal(remote.TopicRoute{
		Brokers: []remote.BrokerData{{Name: "canned", Addrs: map[int64]string{remote.MasterID: b.addr}}},
		Queues:  []remote.QueueData{{Broker: "canned", Perm: remote.PermWrite, WriteQueues: 8}},
	})
	in, request, out := bufio.NewReaderSize(conn, 64<<10), make([]byte, 1<<20), make([]byte, 0, 1<<20)
	for {
		if _, err := io.ReadFull(in, request[:4]); err != nil {
			return
		}
		frame := request[:be.Uint32(request)]
		if _, err := io.ReadFull(in, frame); err != nil {
			return
		}
		code, opaque, flag, entries := be.Uint16(frame[4:]), be.Uint32(frame[9:]), be.Uint32(frame[13:]), frame[4+be.Uint32(frame)&0xFFFFFF:]

		const offsetID = "7F00000100002A9F0000000000000400"
		out = append(out[:8], `{"code":0,"extFields":{"queueId":"0","TRACE_ON":"true","MSG_REGION":"DefaultRegion","msgId":"`+offsetID...)
		for code == remote.SendBatchMessage && int(be.Uint32(entries)) < len(entries) {
			out, entries = append(out, ","+offsetID...), entries[be.Uint32(entries):]
		}
		out = append(out, `","queueOffset":"1234"},"flag":1,"language":"JAVA","serializeTypeCurrentRPC":"JSON","version":515,"opaque":`...)
		out = append(strconv.AppendUint(out, uint64(opaque), 10), '}')
		be.PutUint32(out[4:], uint32(len(out)-8))
		switch code {
		case remote.GetRoute:
			out = append(out, route...)
		case remote.SendMessageV2, remote.SendBatchMessage:
			b.sends.Add(1)
		}
		be.PutUint32(out, uint32(len(out)-4))
		if flag&remote.FlagOneway == 0 {
			_, _ = conn.Write(out) // the next read fails too
		}
	}
}

// A workload sends n messages.
type workload func(tb testing.TB, p *producer.Producer, n int)

func sample(size int) rocketmq.Message {
	return rocketmq.Message{Topic: "orders", Tag: "paid", Keys: []string{"order-1001"}, Body: make([]byte, size)}
}

func syncSenders(senders int, msg rocketmq.Message) workload {
	return func(tb testing.TB, p *producer.Producer, n int) {
		var left atomic.Int64
		var sending sync.WaitGroup
		left.Store(int64(n))
		for range senders {
			sending.Go(func() {
				for left.Add(-1) >= 0 {
					fresh := msg // it must stay on the stack
					if _, err := p.Send(tb.Context(), &fresh); err != nil {
						tb.Error(err)
						return
					}
				}
			})
		}
		sending.Wait()
	}
}

func asyncSender(inFlight int, msg rocketmq.Message) workload {
	return func(tb testing.TB, p *producer.Producer, n int) {
		window := make(chan struct{}, inFlight)
		callback := func(_ rocketmq.SendResult, err error) {
			if <-window; err != nil {
				tb.Error(err)
			}
		}
		for range n {
			window <- struct{}{}
			if err := p.SendAsync(tb.Context(), &msg, callback); err != nil {
				tb.Fatal(err)
			}
		}
		if err := p.Flush(tb.Context()); err != nil {
			tb.Fatal(err)
		}
	}
}

func explicitBatches(size int, msg rocketmq.Message) workload {
	return func(tb testing.TB, p *producer.Producer, n int) {
		for batch := slices.Repeat([]*rocketmq.Message{&msg}, size); n > 0; n -= size {
			if _, err := p.SendBatch(tb.Context(), batch); err != nil {
				tb.Fatal(err)
			}
		}
	}
}

func onewaySender(msg rocketmq.Message) workload {
	return func(tb testing.TB, p *producer.Producer, n int) {
		for range n {
			if err := p.SendOneway(tb.Context(), &msg); err != nil {
				tb.Fatal(err)
			}
		}
	}
}

func workloads() map[string]workload {
	keyed, timer := sample(1<<10), sample(1<<10)
	keyed.ShardingKey, keyed.Properties, timer.Delay = "order-1001", map[string]string{"region": "east"}, time.Hour
	return map[string]workload{
		"sync-1":           syncSenders(1, sample(1<<10)),
		"sync-1-keyed":     syncSenders(1, keyed),
		"sync-100":         syncSenders(100, sample(1<<10)),
		"sync-100-timers":  syncSenders(100, timer),
		"async-1":          asyncSender(1, sample(1<<10)),
		"async-1000":       asyncSender(1000, sample(1<<10)),
		"async-1000-128B":  asyncSender(1000, sample(128)),
		"async-1000-keyed": asyncSender(1000, keyed),
		"batch-100":        explicitBatches(100, sample(1<<10)),
		"oneway":           onewaySender(sample(1 << 10)),
	}
}

func BenchmarkSend(b *testing.B) {
	all := workloads()
	for _, name := range slices.Sorted(maps.Keys(all)) {
		b.Run(name, func(b *testing.B) {
			p, canned := startCanned(b, producer.Config{})
			b.ReportAllocs()
			b.ResetTimer()
			all[name](b, p, b.N)
			b.ReportMetric(float64(b.N)/float64(max(canned.sends.Load(), 1)), "msgs/request")
		})
	}
}

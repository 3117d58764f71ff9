package suite_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/compress"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// These tests weigh the heap, so they do not run in parallel with others, and their cluster is their own.

// memoryRig is one topic on an embedded broker, and consumers whose handlers are held.
type memoryRig struct {
	t       *testing.T
	cluster *broker.Cluster
	queues  int
	proceed latch
	handled atomic.Int64
}

const memoryTopic = "weighed"

func onMemoryRig(t *testing.T, queues int, test func(*testing.T, *memoryRig)) {
	testcluster.SkipOnReal(t)
	synctest.Test(t, func(t *testing.T) {
		cluster, err := broker.Start(broker.Config{InMemory: true})
		sendCheck(t, err)
		t.Cleanup(cluster.Close)
		sendCheck(t, cluster.CreateTopic(memoryTopic, queues))
		test(t, &memoryRig{t: t, cluster: cluster, queues: queues, proceed: make(latch)})
	})
}

// store adds n copies of a record to each queue.
func (r *memoryRig) store(n int, record remote.Record) {
	record.Topic = memoryTopic
	for record.QueueID = 0; record.QueueID < r.queues; record.QueueID++ {
		for range n {
			sendCheck(r.t, r.cluster.Store(broker.StoredRecord{Record: record, Broker: "broker-a"}))
		}
	}
}

func (r *memoryRig) clientConfig() rocketmq.ClientConfig {
	cc := r.cluster.ClientConfig()
	cc.Logger = quietLog
	return cc
}

func (r *memoryRig) run(c anyConsumer) anyConsumer {
	r.t.Cleanup(func() { _ = shutDownWithin(c, time.Second) })
	sendCheck(r.t, c.Start(r.t.Context()))
	return c
}

func (r *memoryRig) startPush(group string, limit int) anyConsumer {
	c, err := consumer.NewPush(consumer.PushConfig{
		ClientConfig: r.clientConfig(), Group: group, ConsumeFromWhere: consumer.FromFirstOffset, PullThresholdSizeForAll: limit,
	})
	sendCheck(r.t, err)
	sendCheck(r.t, c.Subscribe(memoryTopic, consumer.Tags(), func(ctx context.Context, _ *rocketmq.Delivery) error {
		defer r.handled.Add(1)
		return r.proceed.wait(ctx)
	}))
	return r.run(c)
}

func (r *memoryRig) startPull(group string, limit int) anyConsumer {
	c, err := consumer.NewPull(consumer.PullConfig{
		ClientConfig: r.clientConfig(), Group: group, ConsumeFromWhere: consumer.FromFirstOffset, PullThresholdSizeForAll: limit,
	})
	sendCheck(r.t, err)
	sendCheck(r.t, c.Subscribe(memoryTopic, consumer.Tags()))
	r.run(c)
	go func() {
		for err := r.proceed.wait(r.t.Context()); err == nil; {
			var polled []*rocketmq.Delivery
			polled, err = c.Poll(r.t.Context())
			r.handled.Add(int64(len(polled)))
		}
	}()
	return c
}

func liveHeap() int {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func bufferedBytes(c anyConsumer) (total int) {
	for _, q := range c.Snapshot().Queues {
		total += q.BufferedBytes
	}
	return total
}

func TestLargeMessagesOnManyQueuesStayWithinTwiceTheByteLimit(t *testing.T) {
	// As 4 MiB is to the default limit, at a quarter of the cost.
	const size, limit = 1 << 20, 8 << 20
	plain, compressed := remote.Record{Body: make([]byte, size)}, remote.Record{}
	compressed.Body, compressed.SysFlag = (&compress.Deflater{Format: remote.SysZlib, Level: 5}).Append(nil, plain.Body)

	for name, test := range map[string]struct {
		record        remote.Record
		queues, each  int
		afterTheStart bool
		start         func(r *memoryRig, group string, limit int) anyConsumer
	}{
		"a backlog":                         {plain, 64, 1, false, (*memoryRig).startPush},
		"a compressed backlog":              {compressed, 256, 1, false, (*memoryRig).startPush},
		"many compressed ones in one pull":  {compressed, 2, 32, false, (*memoryRig).startPush},
		"a burst on idle queues":            {plain, 64, 1, true, (*memoryRig).startPush},
		"a compressed burst on idle queues": {compressed, 64, 1, true, (*memoryRig).startPush},
		"a pull consumer":                   {compressed, 64, 1, false, (*memoryRig).startPull},
	} {
		t.Run(name, func(t *testing.T) {
			onMemoryRig(t, test.queues, func(t *testing.T, r *memoryRig) {
				var c anyConsumer
				if test.afterTheStart {
					c = test.start(r, "group", limit)
					time.Sleep(time.Second)
				}
				r.store(test.each, test.record)
				if !test.afterTheStart {
					c = test.start(r, "group", limit)
				}
				time.Sleep(12 * time.Second) // for any pull that is held, or repeated

				if buffered := bufferedBytes(c); buffered == 0 || buffered > 2*limit {
					t.Errorf("%d MiB are buffered under a limit of %d", buffered>>20, limit>>20)
				}
				full := liveHeap()
				r.proceed.open()
				for waited := 0; r.handled.Load() < int64(test.queues*test.each); waited++ {
					if time.Sleep(time.Second); waited == 60 {
						t.Fatalf("only %d messages were delivered", r.handled.Load())
					}
				}
				// The broker's own share of the heap is what remains without the consumer.
				sendCheck(t, shutDownWithin(c, time.Minute))
				const overhead = 4 << 20 // connections, and the state of each queue
				if held := full - liveHeap(); held > 2*limit+overhead {
					t.Errorf("the consumer held %d MiB under a limit of %d", held>>20, limit>>20)
				}
			})
		})
	}
}

func TestSlowConsumersWithABacklogHoldLittleMoreThanTheirMessages(t *testing.T) {
	onMemoryRig(t, 1, func(t *testing.T, r *memoryRig) {
		r.store(15_000, remote.Record{Body: []byte("tiny")})
		before := liveHeap()
		groups := []string{"a", "b", "c", "d", "e"}
		for _, group := range groups {
			r.startPush(group, 0)
		}
		time.Sleep(5 * time.Second)
		if each := (liveHeap() - before) / len(groups); each > 3<<20 {
			t.Errorf("each consumer holds %d MiB for about 1000 tiny messages", each>>20)
		}
	})
}

func TestSlowMessagesDoNotKeepTheirRepliesInMemory(t *testing.T) {
	const limit = 8 << 20
	plain, compressed := remote.Record{Body: make([]byte, 7<<10)}, remote.Record{}
	compressed.Body, compressed.SysFlag = (&compress.Deflater{Format: remote.SysZlib, Level: 5}).Append(nil, make([]byte, 32<<10))
	for name, test := range map[string]struct {
		order  consumer.Order
		record remote.Record
		slow   int // in each queue, one in each reply
	}{
		"running, compressed":   {consumer.Concurrent, compressed, 15},
		"waiting for their key": {consumer.OrderByKey, plain, 40},
	} {
		t.Run(name, func(t *testing.T) {
			onMemoryRig(t, 4, func(t *testing.T, r *memoryRig) {
				slow := test.record
				slow.Properties = slow.Properties.With(remote.PropShardingKey, "slow")
				for range test.slow {
					r.store(1, slow)
					r.store(31, test.record)
				}
				c, err := consumer.NewPush(consumer.PushConfig{
					ClientConfig: r.clientConfig(), Group: "group", ConsumeFromWhere: consumer.FromFirstOffset, Order: test.order, PullThresholdSizeForAll: limit,
				})
				sendCheck(t, err)
				sendCheck(t, c.Subscribe(memoryTopic, consumer.Tags(), func(ctx context.Context, d *rocketmq.Delivery) error {
					if d.ShardingKey == "slow" {
						return r.proceed.wait(ctx)
					}
					r.handled.Add(1)
					return nil
				}))
				before := liveHeap()
				r.run(c)
				time.Sleep(20 * time.Second)
				if held := liveHeap() - before; held > 2*limit || r.handled.Load() != int64(4*31*test.slow) {
					t.Errorf("after %d quick messages the consumer holds %d MiB, under a limit of %d", r.handled.Load(), held>>20, limit>>20)
				}
			})
		})
	}
}

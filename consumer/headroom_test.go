package consumer_test

import (
	"context"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func liveMiB() int {
	synctest.Wait()
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc >> 20)
}

func TestABacklogTakesNoMoreThanTheLimitAndGivesItBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit, slack = 16, 4 // MiB; the slack is for the connections and the broker's side of them
		cluster := brokertest.Start(t, broker.Config{InMemory: true})
		must(t, cluster.CreateTopic("orders", 1))
		p, err := producer.New(producer.Config{ClientConfig: cluster.ClientConfig()})
		must(t, err)
		_, err = p.SendBatch(t.Context(), slices.Repeat([]*rocketmq.Message{{Topic: "orders", Body: make([]byte, 1000)}}, 11_000))
		must(t, err)
		must(t, p.Shutdown(t.Context()))

		before, config, gate := liveMiB(), configFor(cluster), make(chan struct{})
		config.PullThresholdSizeForAll, config.PullThresholdForQueue = limit<<20, 6000
		started(t, config, func(context.Context, *rocketmq.Delivery) error {
			<-gate
			return nil
		})
		time.Sleep(time.Second)
		if grown := liveMiB() - before; grown < limit/2 || grown > limit+slack {
			t.Errorf("behind stuck handlers the heap grew by %d MiB, and the limit is %d", grown, limit)
		}
		close(gate)
		time.Sleep(time.Minute)
		if grown := liveMiB() - before; grown > slack {
			t.Errorf("a minute after the backlog the heap is still %d MiB larger", grown)
		}
	})
}

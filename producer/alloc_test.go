//go:build !race

// The race detector makes sync.Pool drop what it is given.

package producer_test

import (
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// The two are the message's id, and the header of the response, which a batch shares.
func TestASendAllocatesAtMostTwice(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection would empty the pools
	for name, run := range workloads() {
		t.Run(name, func(t *testing.T) {
			const sends = 10_000
			p, _ := startCanned(t, producer.Config{ClientConfig: rocketmq.ClientConfig{Namespace: "shop"}})
			run(t, p, sends)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			run(t, p, sends)
			runtime.ReadMemStats(&after)
			each := float64(after.Mallocs-before.Mallocs) / sends
			t.Logf("%.2f allocations for each send", each)
			if each > 2.1 { // the tenth is for the workload's own goroutines, and pools that still grow
				t.Fail()
			}
		})
	}
}

package brokertest_test

import (
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
)

func TestSeededMessagesComeBackWholeWhenDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := brokertest.Start(t, broker.Config{InMemory: true})
		want := rocketmq.Message{
			Topic: "orders", Body: []byte("x"), Tag: "已支付", Keys: []string{"k1", "k2"},
			Properties: map[string]string{"n": "1"}, ID: "id", ShardingKey: "key", Flag: 7,
		}
		byLevel, byTimer, start := want, want, time.Now()
		byLevel.DelayLevel, byTimer.Delay = 2, 30*time.Second
		cluster.SeedMessages(&byTimer, &byLevel, &want)
		for i, got := range cluster.WaitMessages("orders", 3) {
			if after := got.StoreTime.Sub(start); !reflect.DeepEqual(got.Message, want) || after != []time.Duration{0, 5 * time.Second, 30 * time.Second}[i] {
				t.Errorf("message %d came after %v as %+v", i, after, got.Message)
			}
		}
	})
}

// doomed is a test whose failure is expected.
type doomed struct {
	testing.TB
	failure chan string
}

func (d doomed) Fatalf(format string, args ...any) {
	d.failure <- fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestFailuresSayWhatWasThere(t *testing.T) {
	for want, misstep := range map[string]func(*brokertest.Cluster){
		"it has 1, and 0 not yet due\n\torders/broker-a/0@0 tag \"\" keys [] body \"order 1\"": func(c *brokertest.Cluster) { c.WaitMessages("orders", 2) },
		"there is no topic \"order\", only [\"orders\"]":                                       func(c *brokertest.Cluster) { c.WaitCaughtUp("billing", "order") },
		"orders/broker-a/0: nothing committed of 1":                                            func(c *brokertest.Cluster) { c.WaitCaughtUp("billing", "orders") },
		"after 1m0s, want 1 dead letters of group \"billing\"":                                 func(c *brokertest.Cluster) { c.WaitDeadLetters("billing", 1) },
		"Body":    func(c *brokertest.Cluster) { c.Seed("orders", "") },
		"no good": func(c *brokertest.Cluster) { c.Seed("no good", "x") },
	} {
		synctest.Test(t, func(t *testing.T) {
			d := doomed{t, make(chan string, 1)}
			cluster := brokertest.Start(d, broker.Config{InMemory: true})
			cluster.Seed("orders", "order 1")
			go func() {
				defer close(d.failure)
				misstep(cluster)
			}()
			if got := <-d.failure; !strings.Contains(got, want) {
				t.Errorf("got the failure %q, want one that says %q", got, want)
			}
		})
	}
}

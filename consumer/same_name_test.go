package consumer_test

import (
	"context"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
	"github.com/rocketmqgo/rocketmq-go/consumer"
)

func TestBroadcastMembersWithOneClientIDGetAFileEach(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	synctest.Test(t, func(t *testing.T) {
		cluster := brokertest.Start(t, broker.Config{InMemory: true})
		must(t, cluster.CreateTopic("orders", 1))
		config := configFor(cluster)
		config.MessageModel, config.ClientID = consumer.Broadcasting, "cache"
		var handled atomic.Int64
		for range 2 {
			started(t, config, func(context.Context, *rocketmq.Delivery) error { handled.Add(1); return nil })
		}
		cluster.Seed("orders", "1")
		time.Sleep(2 * time.Second)
		if handled.Load() != 2 {
			t.Errorf("two members handled the message %d times", handled.Load())
		}
		for _, name := range []string{"id-cache-0.json", "id-cache-1.json"} {
			_, err := os.Stat(filepath.Join(home, ".rocketmq_offsets", "go", config.Group, name))
			must(t, err)
		}
	})
}

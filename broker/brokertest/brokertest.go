// Package brokertest starts an embedded RocketMQ cluster for one test, and
// closes it when the test ends:
//
//	cluster := brokertest.Start(t)
//	// Run the code under test with cluster.ClientConfig().
//	sent := cluster.WaitMessages("orders", 1)
//
// To test a consumer, store messages with [Cluster.Seed], and then wait with
// [Cluster.WaitCaughtUp] or [Cluster.WaitDeadLetters].
//
// If your clients have a namespace, give these methods the full names of topics
// and groups, such as "shop%orders".
package brokertest

import (
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/broker"
)

// Cluster is a [broker.Cluster] that belongs to a test. The methods that it
// adds fail that test, so call them from the test's goroutine.
type Cluster struct {
	*broker.Cluster

	// Timeout is how long the Wait methods wait. It starts as a minute.
	Timeout time.Duration

	t      testing.TB
	config broker.Config
	seeded int
}

// Start starts a cluster, with the default settings or the one Config given,
// and closes it when the test ends. Under testing/synctest set InMemory.
func Start(t testing.TB, config ...broker.Config) *Cluster {
	t.Helper()
	if len(config) > 1 {
		t.Fatalf("brokertest.Start: got %d configs, want one at most", len(config))
	}
	c := &Cluster{Timeout: time.Minute, t: t}
	if len(config) == 1 {
		c.config = config[0]
	}
	var err error
	c.Cluster, err = broker.Start(c.config)
	c.check(err)
	t.Cleanup(c.Close)
	return c
}

func (c *Cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("brokertest: %v", err)
	}
}

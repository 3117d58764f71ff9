// Package brokertest gives a test a RocketMQ cluster in one line, and ways to
// fill it and to look into it that need no client.
package brokertest

import (
	"testing"

	"github.com/rocketmqgo/rocketmq-go/broker"
)

// Cluster is a [broker.Cluster] that belongs to a test. The methods that it
// adds fail that test, so call them from the test's goroutine.
type Cluster struct {
	*broker.Cluster
	t testing.TB
}

// Start starts a cluster, with the default settings or the one Config given,
// and closes it when the test ends. Under testing/synctest set InMemory.
func Start(t testing.TB, config ...broker.Config) *Cluster {
	t.Helper()
	if len(config) > 1 {
		t.Fatalf("brokertest.Start: got %d configs, want one at most", len(config))
	}
	cluster, err := broker.Start(append(config, broker.Config{})[0])
	if err != nil {
		t.Fatalf("brokertest.Start: %v", err)
	}
	t.Cleanup(cluster.Close)
	return &Cluster{cluster, t}
}

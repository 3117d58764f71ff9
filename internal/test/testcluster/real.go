package testcluster

import (
	"context"
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/test/realcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

type realBackend struct{ *realcluster.Cluster }

// A kind is the part of a Spec that needs a real cluster of its own.
type kind struct{ secure, twoMasters, replicated bool }

// pool keeps each kind of cluster until the tests end, since a start costs far more than an idle one.
type pool struct {
	turn     sync.RWMutex // a test that runs alone holds it for writing
	mu       sync.Mutex
	clusters map[kind]*realcluster.Cluster
}

var realClusters = pool{clusters: map[kind]*realcluster.Cluster{}}

// borrowReal lends t a real cluster until its cleanup.
func borrowReal(t testing.TB, version string, spec Spec) *Cluster {
	turn := realClusters.turn.RLocker()
	if spec.alone() {
		turn = &realClusters.turn
	}
	turn.Lock()
	t.Cleanup(turn.Unlock)

	k := kind{spec.Secure, spec.TwoMasters, spec.Replicated}
	cluster, err := realClusters.get(k, realConfig(version, spec))
	if err != nil {
		t.Fatal(err)
	}
	c := newCluster(t, version, spec, realBackend{cluster})
	restored := false
	t.Cleanup(func() {
		if !restored { // the next test gets a new cluster
			c.check(realClusters.drop(func(other kind) bool { return other == k }))
		}
	})
	t.Cleanup(func() {
		c.restore()
		restored = true
	})
	if spec.Replicated {
		c.awaitReplication()
	}
	return c
}

func (p *pool) get(k kind, config realcluster.Config) (*realcluster.Cluster, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.clusters[k] == nil {
		cluster, err := realcluster.Start(context.Background(), config)
		if err != nil {
			return nil, err
		}
		p.clusters[k] = cluster
	}
	return p.clusters[k], nil
}

func (p *pool) drop(unwanted func(kind) bool) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for k, cluster := range p.clusters {
		if unwanted(k) {
			delete(p.clusters, k)
			err = errors.Join(err, cluster.Close())
		}
	}
	return err
}

func (p *pool) close() error { return p.drop(func(kind) bool { return true }) }

func realConfig(version string, spec Spec) realcluster.Config {
	open := strconv.FormatBool(!spec.Secure)
	config := realcluster.Config{Version: version, ACL: spec.Secure, Proxy: throughProxy(), ProxySettings: proxySettings, Properties: map[string]string{
		"messageDelayLevel":           strings.TrimSpace(strings.Repeat("1s ", 18)),
		"transactionCheckInterval":    "1000",
		"transactionTimeOut":          "1000",
		"flushConsumerOffsetInterval": "200",
		"recallMessageEnable":         "true",
		"enableCompaction":            "true",
		"traceTopicEnable":            "true",
		"enablePropertyFilter":        open,
		"autoCreateTopicEnable":       open,
		"autoCreateSubscriptionGroup": open,
		// 5.x notes verdicts only every 3 s, and until then would check a finished transaction again.
		"transactionOpBatchInterval": "100",
		// A broker that is only short of CPU should not answer "busy".
		"waitTimeMillsInSendQueue":    "10000",
		"osPageCacheBusyTimeOutMills": "10000",
	}}
	if config.Proxy {
		config.Properties["enableMixedMessageType"] = "true" // see topicAttributes
	}
	if os.Getenv(RocksDBPopEnv) != "" {
		config.Properties["popConsumerKVServiceInit"], config.Properties["popConsumerKVServiceEnable"] = "true", "true"
	}
	if os.Getenv(RocksDBIndexEnv) != "" {
		config.Properties["indexRocksDBEnable"], config.Properties["indexFileReadEnable"] = "true", "false"
	}
	if spec.Secure {
		config.TLS = realcluster.MutualTLS
	}
	for _, name := range spec.masters() {
		config.Brokers = append(config.Brokers, realcluster.Broker{Name: name, SyncFlush: true})
	}
	if spec.Replicated {
		config.Brokers[0].Role = realcluster.SyncMaster
		config.Brokers = append(config.Brokers, realcluster.Broker{Name: "broker-a", Role: realcluster.Slave})
		config.Properties["slaveReadEnable"] = "true"
		config.Properties["slaveTimeout"] = "2000"
	}
	return config
}

// awaitReplication waits for the slave to connect, which it tries only every 5 s.
func (c *Cluster) awaitReplication() {
	c.t.Helper()
	const probed = "broker-a" // each broker has a topic of its own name
	c.Eventually("replication to begin", func() bool {
		return c.Call(probed, remote.Command{Code: remote.SendMessageV2, Body: []byte("probe"), Header: remote.SendHeader{
			ProducerGroup: "probe", Topic: probed, DefaultTopic: "TBW102", BornTimestamp: time.Now().UnixMilli(),
		}}).Code == remote.Success
	})
}

// repairRoutes is for a topic that the route does not show. A broker announces a new topic alone, under
// the version number of its whole table. If another test's topic entered the table at the same
// moment, the name server then ignores that one, as it has seen the number before.
func (c *Cluster) repairRoutes(broker string) {
	c.t.Helper()
	if cluster, ok := c.backend.(realBackend); ok {
		c.check(cluster.Register(context.Background(), broker))
	}
}

// JavaAdmin runs RocketMQ's own admin tool against a real cluster, and returns what it printed.
func (c *Cluster) JavaAdmin(args ...string) string {
	c.t.Helper()
	cluster, ok := c.backend.(realBackend)
	if !ok {
		c.t.Fatal("the Java admin tool comes with a real cluster")
	}
	out, err := cluster.Admin(c.t.Context(), args...)
	c.check(err)
	return out
}

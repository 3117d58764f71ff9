// Package testcluster gives a test a RocketMQ cluster: the embedded one by default, and a real one
// when ROCKETMQ_TEST_VERSION names a release. The same test must pass on both.
package testcluster

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/rocketmqgo/rocketmq-go/broker"
)

// VersionEnv names the release to test on, such as "5.5.1" or "4.9.7". Unset means the embedded cluster.
const VersionEnv = "ROCKETMQ_TEST_VERSION"

// SharedEnv gives all the clients of one test the same rocketmq.Connections, if it is set to anything.
const SharedEnv = "ROCKETMQ_TEST_SHARED"

// PartEnv splits a run on real clusters in two, which can then run at the same time: "shared" is the tests
// on the shared cluster, and "others" those that need another kind. Unset means both.
const PartEnv = "ROCKETMQ_TEST_PART"

// RocksDBPopEnv has real brokers keep POP's leases in RocksDB, if it is set to anything.
const RocksDBPopEnv = "ROCKETMQ_TEST_ROCKSDB_POP"

// RocksDBIndexEnv has real brokers keep their index of keys and ids in RocksDB, if it is set to anything.
const RocksDBIndexEnv = "ROCKETMQ_TEST_ROCKSDB_INDEX"

// Spec says what a test needs.
//
// The zero value is the shared cluster: one name server and the SYNC_FLUSH masters "broker-a" and
// "broker-b". Every delay level is 1 s, transactions are checked each second, and offsets are
// flushed every 200 ms (by a real broker only from 10 s after its start). SQL92, recall, the trace
// topic and auto-creation are on.
type Spec struct {
	// Exclusive lets the test kill, freeze and reconfigure nodes. It runs alone, and everything
	// is restored afterwards. Secure and Replicated imply it.
	Exclusive bool
	// Sockets puts the embedded cluster on loopback sockets and real time instead of in a
	// synctest bubble, so that child processes can reach it.
	Sockets bool
	// Secure is one master that enforces ACL and mutual TLS, without SQL92,
	// and without auto-creation of topics and groups.
	Secure bool
	// TwoMasters gives a Secure cluster "broker-b" too.
	TwoMasters bool
	// Replicated is the SYNC_MASTER "broker-a" and its slave "broker-a-slave", which serves
	// reads. The master waits 2 s for it.
	Replicated bool
	// Embedded changes the embedded cluster's configuration. A test that sets it is skipped
	// on a real cluster.
	Embedded func(*broker.Config)
	// FakeTimeLimit is how much time may pass in a bubble before the test counts as stuck.
	// The default is one hour.
	FakeTimeLimit time.Duration
}

func (s Spec) alone() bool { return s.Exclusive || s.Secure || s.Replicated }

func (s Spec) skipInOtherPart(t *testing.T) {
	part := "shared"
	if s.Secure || s.Replicated {
		part = "others"
	}
	switch wanted := os.Getenv(PartEnv); wanted {
	case "", part:
	case "shared", "others":
		t.Skipf("this test is in the part %q", part)
	default:
		t.Fatalf(`%s is %q, and must be "shared" or "others"`, PartEnv, wanted)
	}
}

// Main is the body of TestMain. It runs the tests, stops the real clusters, calls the cleanups,
// checks that no goroutine is left, and exits.
func Main(m *testing.M, cleanups ...func()) {
	isolate()
	// These tests mostly wait, so more of them than there are cores can run at once.
	// An explicit flag is parsed later, and wins.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	code := m.Run()
	err := realClusters.close()
	for _, cleanup := range cleanups {
		cleanup()
	}
	if err == nil && code == 0 {
		err = goleak.Find(
			goleak.IgnoreAnyFunction("github.com/panjf2000/ants/v2.(*poolCommon).purgeStaleWorkers"),
			goleak.IgnoreAnyFunction("github.com/panjf2000/ants/v2.(*poolCommon).ticktock"),
			goleak.IgnoreAnyFunction("gorm.io/gorm/internal/lru.NewLRU[...].func1"), // nothing stops the cache of PrepareStmt
		)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		code = 1
	}
	os.Exit(code)
}

// Run runs test as a subtest named after the release. It calls t.Parallel where that is safe, so
// call it once for each t, and do not call t.Parallel yourself.
//
// On the embedded cluster the test runs twice, with brokers that behave as 5.5.1 and as 4.9.7, each
// time in a synctest bubble with a cluster of its own. Inside a bubble t.Run is not allowed.
// A real cluster that cannot start fails the test.
func Run(t *testing.T, spec Spec, test func(t *testing.T, c *Cluster)) {
	t.Helper()
	version := os.Getenv(VersionEnv)
	if version != "" && spec.Embedded != nil {
		t.Skip(onlyEmbedded)
	}
	if version != "" {
		spec.skipInOtherPart(t)
	}
	if version == "" || !spec.alone() {
		t.Parallel()
	}
	if version != "" {
		t.Run(version, func(t *testing.T) { test(t, borrowReal(t, version, spec)) })
		return
	}
	for _, version := range []string{"5.5.1", "4.9.7"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			runEmbedded(t, version, spec, test)
		})
	}
}

// SkipOnReal skips a test that starts an embedded cluster of its own, where a run on a real one would only repeat it.
func SkipOnReal(t *testing.T) {
	if os.Getenv(VersionEnv) != "" {
		t.Skip(onlyEmbedded)
	}
}

// ForBenchmark returns the shared cluster, on sockets and in real time.
func ForBenchmark(b *testing.B) *Cluster {
	if version := os.Getenv(VersionEnv); version != "" {
		return borrowReal(b, version, Spec{})
	}
	spec := Spec{Sockets: true}
	return newCluster(b, "5.5.1", spec, startEmbedded(b, "5.5.1", spec))
}

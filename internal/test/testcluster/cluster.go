package testcluster

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// The nodes that have no broker name of their own.
const (
	nameServer = "namesrv"
	slave      = "broker-a-slave"
)

// patience is how long a test waits for anything.
const patience = time.Minute

// A backend is what differs between an embedded and a real cluster; the rest is done over the wire.
type backend interface {
	ClientConfig() rocketmq.ClientConfig
	Addr(node string) string
	AuthorityPEM() string
	AddUser(ctx context.Context, user rocketmq.Credentials, topic string, groups ...string) error
	Kill(node string) error
	Restart(ctx context.Context, node string) error
	Freeze(node string) error
	Thaw(ctx context.Context, node string) error
}

// A Cluster is one test's view of a cluster. A method that cannot do its job fails the test.
type Cluster struct {
	t       testing.TB
	spec    Spec
	version string
	backend backend

	// sharedConfig is made once, since clients share connections only if their Dial and TLS are copies of one another.
	sharedConfig func() rocketmq.ClientConfig

	mu       sync.Mutex
	conns    map[string]*remote.Conn // by node
	lastUse  map[string]time.Time    // of those
	faults   map[string]fault        // by node
	original map[setting]string      // what Configure replaced
}

func newCluster(t testing.TB, version string, spec Spec, b backend) *Cluster {
	c := &Cluster{
		t: t, spec: spec, version: version, backend: b,
		conns: map[string]*remote.Conn{}, lastUse: map[string]time.Time{}, faults: map[string]fault{}, original: map[setting]string{},
	}
	c.sharedConfig = sync.OnceValue(func() rocketmq.ClientConfig {
		config := b.ClientConfig()
		config.Connections = new(rocketmq.Connections)
		return config
	})
	t.Cleanup(func() {
		for _, node := range append(c.nodes(), proxy) {
			c.disconnect(node)
		}
	})
	return c
}

// ClientConfig returns a configuration that reaches the cluster and logs to the test's output.
// On a Secure cluster it has the administrator's credentials and a client certificate.
func (c *Cluster) ClientConfig() rocketmq.ClientConfig {
	config := c.backend.ClientConfig()
	if os.Getenv(SharedEnv) != "" {
		config = c.sharedConfig()
	}
	config.Logger = slog.New(slog.NewTextHandler(c.t.Output(), nil))
	if c.IsReal() && !c.spec.Exclusive && !c.spec.Replicated {
		// No node is frozen here, but a broker short of CPU takes seconds to create a topic.
		// A send-back that timed out over that would be repeated, and stored twice.
		config.RequestTimeout = 30 * time.Second
	}
	return config
}

// AuthorityPEM returns the certificate by which a child process can verify a Secure cluster.
func (c *Cluster) AuthorityPEM() string { return c.backend.AuthorityPEM() }

// Is4x reports whether the brokers are, or behave as, RocketMQ 4.
func (c *Cluster) Is4x() bool { return strings.HasPrefix(c.version, "4.") }

// Is510 reports whether the brokers are RocketMQ 5.1.0.
func (c *Cluster) Is510() bool { return c.version == "5.1.0" }

// IsReal reports whether the cluster is Apache RocketMQ itself.
func (c *Cluster) IsReal() bool {
	_, ok := c.backend.(realBackend)
	return ok
}

// Brokers returns the names of the masters, sorted.
func (c *Cluster) Brokers() []string {
	if b, ok := c.backend.(embeddedBackend); ok && c.spec.Embedded != nil {
		return b.Brokers()
	}
	return c.spec.masters()
}

// master returns the node that is a broker's master now.
func (c *Cluster) master(broker string) (node string) {
	b, ok := c.backend.(embeddedBackend)
	if !ok || b.config.Failover == "" {
		return broker
	}
	c.Eventually(broker+" to have a master", func() bool {
		node = b.Master(broker)
		return node != ""
	})
	return node
}

func (s Spec) masters() []string {
	if s.Secure && !s.TwoMasters || s.Replicated {
		return []string{"broker-a"}
	}
	return []string{"broker-a", "broker-b"}
}

func (c *Cluster) nodes() []string {
	if b, ok := c.backend.(embeddedBackend); ok {
		return b.nodes()
	}
	nodes := append([]string{nameServer}, c.Brokers()...)
	if c.spec.Replicated {
		nodes = append(nodes, slave)
	}
	return nodes
}

// Addr returns the address of a node: a broker, "broker-a-slave" or "namesrv".
func (c *Cluster) Addr(node string) string {
	c.t.Helper()
	addr := c.backend.Addr(node)
	if addr == "" {
		c.t.Fatalf("no node is called %q; there are %q", node, c.nodes())
	}
	return addr
}

var (
	namesGiven atomic.Int64
	notInNames = regexp.MustCompile(`[^A-Za-z0-9_-]`)
)

// Name returns a valid topic or group name that no other test has.
func (c *Cluster) Name(prefix string) string {
	return fmt.Sprintf("%.60s-%05d", notInNames.ReplaceAllString(prefix, "_"), namesGiven.Add(1))
}

// User adds an account to a Secure cluster. It may publish and subscribe to topic,
// subscribe as the groups, and do nothing else.
func (c *Cluster) User(topic string, groups ...string) rocketmq.Credentials {
	c.t.Helper()
	user := rocketmq.Credentials{AccessKey: c.Name("user"), SecretKey: c.Name("secret")}
	c.check(c.backend.AddUser(context.Background(), user, topic, groups...))
	return user
}

// Eventually polls cond until it holds, and fails the test after a minute.
func (c *Cluster) Eventually(what string, cond func() bool) {
	c.t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 2 * time.Millisecond; !cond(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("waited %v in vain for: %s", patience, what)
		}
		time.Sleep(pause)
	}
}

func (c *Cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

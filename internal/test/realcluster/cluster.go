// Package realcluster runs Apache RocketMQ itself, from its Maven artifacts, for tests and benchmarks.
//
// It needs a JDK (17 or later), and Maven the first time that a version is used. Nodes advertise
// loopback addresses, but 4.x nodes and every replication port listen on all interfaces:
// RocketMQ has no setting against that. The proxy, replica groups, and releases other than 4.9.7
// and 5.5.1 start only where loopback is the only network; see [RunIsolated].
package realcluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/test/testcert"
)

// ClusterName is the brokerClusterName of every broker.
const ClusterName = "DefaultCluster"

// A Cluster is a set of name server and broker processes, called nodes.
// Its methods may be called concurrently, apart from Close.
type Cluster struct {
	config      Config
	dir         string
	classPath   string
	certs       *testcert.Set
	nodes       map[string]*node
	nameServers []*node
	brokers     []*node
	proxy       *node // nil without Config.Proxy
	proxyJars   string

	dismissJanitor func()
}

// Start launches all nodes and returns once every name server lists every broker.
// The context bounds the start only; call [Cluster.Close] to end the cluster.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	c := &Cluster{nodes: map[string]*node{}}
	if err := c.start(ctx, config); err != nil {
		return nil, errors.Join(fmt.Errorf("start RocketMQ %s: %w", config.Version, err), c.Close())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, config Config) (err error) {
	if c.config, err = config.withDefaults(); err != nil {
		return err
	}
	if config.NeedsIsolation() {
		return errNotIsolated
	}
	if c.classPath, c.proxyJars, err = config.jars(ctx); err != nil {
		return err
	}
	if c.dir, err = os.MkdirTemp("", "rocketmq-"+config.Version+"-"); err != nil {
		return err
	}
	if c.dismissJanitor, err = removeAfterParent(c.dir); err != nil {
		return err
	}
	if err := c.addNodes(); err != nil {
		return err
	}
	if err := c.writeConfiguration(); err != nil {
		return err
	}
	if config.Election != 0 {
		err = c.ReplicaGroup().start(ctx)
	} else {
		err = c.boot(ctx, slices.Concat(c.nameServers, c.brokers)...)
	}
	if err != nil || c.proxy == nil {
		return err
	}
	return c.startProxy(ctx)
}

// boot launches nodes side by side, and waits until all running name servers list all running brokers.
func (c *Cluster) boot(ctx context.Context, nodes ...*node) error {
	for _, n := range nodes {
		if err := n.launch(c.nodeCommand(n)); err != nil {
			return err
		}
	}
	for _, n := range nodes {
		if err := n.awaitBoot(ctx); err != nil {
			return err
		}
	}
	return c.awaitRegistration(ctx)
}

func (c *Cluster) addNodes() error {
	for i := range c.config.NameServers {
		c.nameServers = append(c.nameServers, &node{name: nameServerNode(i)})
	}
	for _, b := range c.config.Brokers {
		c.brokers = append(c.brokers, &node{name: b.node(), broker: &b})
	}
	nodes := slices.Concat(c.nameServers, c.brokers)
	if c.config.Proxy {
		c.proxy = &node{name: ProxyNode}
		nodes = append(nodes, c.proxy)
	}
	for _, n := range nodes {
		ports, err := reservePorts()
		if err != nil {
			return err
		}
		n.ports, n.dir = ports, filepath.Join(c.dir, n.name)
		c.nodes[n.name] = n
	}
	return nil
}

func (c *Cluster) writeConfiguration() error {
	errs := []error{writeFiles(c.confDir(), logFiles())}
	if c.config.ACL {
		errs = append(errs, writeFiles(c.confDir(), aclFiles()))
	}
	if c.config.TLS != NoTLS {
		errs = append(errs, c.setUpTLS())
	}
	if c.proxy != nil {
		errs = append(errs, c.writeProxyConfiguration())
	}
	for _, n := range slices.Concat(c.nameServers, c.brokers) {
		var properties map[string]string
		if n.broker != nil {
			properties = c.brokerProperties(*n.broker, n)
		} else {
			properties = nameServerProperties(n)
			maps.Copy(properties, c.ReplicaGroup().properties(n))
		}
		errs = append(errs, writeFiles(n.dir, map[string]string{nodeConf: formatProperties(properties)}))
	}
	return errors.Join(errs...)
}

// Close kills every node and removes the stores.
func (c *Cluster) Close() error {
	for _, n := range c.nodes {
		n.kill()
		n.ports.guard.Close()
	}
	if c.dismissJanitor != nil {
		defer c.dismissJanitor()
	}
	return os.RemoveAll(c.dir)
}

// NamesrvAddr returns the addresses of the name servers, separated by semicolons.
func (c *Cluster) NamesrvAddr() string {
	addrs := make([]string, len(c.nameServers))
	for i, n := range c.nameServers {
		addrs[i] = n.addr()
	}
	return strings.Join(addrs, ";")
}

// Addr returns a node's address, which a restart keeps, or "" if there is no such node.
func (c *Cluster) Addr(name string) string {
	if n := c.nodes[name]; n != nil {
		return n.addr()
	}
	return ""
}

// Kill ends a node as kill -9 does. It does nothing to a node that is down.
func (c *Cluster) Kill(name string) error {
	n, err := c.node(name)
	if err == nil {
		n.kill()
	}
	return err
}

// Restart kills a node if it runs, starts it on its old store and ports,
// and waits until all running name servers list all running brokers.
func (c *Cluster) Restart(ctx context.Context, name string) error {
	n, err := c.node(name)
	if err != nil {
		return err
	}
	n.kill()
	if err := n.removeUnsizedFiles(); err != nil {
		return err
	}
	if c.config.Election == DLedger && n.broker != nil {
		if err := c.ReplicaGroup().prepareDLedgerRestart(n); err != nil {
			return err
		}
	}
	return c.boot(ctx, n)
}

// Freeze stops a node with SIGSTOP: its connections stay open and it answers nothing.
func (c *Cluster) Freeze(name string) error {
	n, err := c.node(name)
	if err != nil {
		return err
	}
	return n.signal((*process).freeze, frozen)
}

// Thaw lets a frozen node go on, and waits as [Cluster.Restart] does.
func (c *Cluster) Thaw(ctx context.Context, name string) error {
	n, err := c.node(name)
	if err != nil {
		return err
	}
	if err := n.signal((*process).thaw, running); err != nil {
		return err
	}
	return c.awaitRegistration(ctx)
}

func (c *Cluster) node(name string) (*node, error) {
	if n := c.nodes[name]; n != nil {
		return n, nil
	}
	return nil, fmt.Errorf("no node is called %q", name)
}

package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/memnet"
)

// ErrClosed is the error for an action on a cluster after [Cluster.Close].
var ErrClosed = errors.New("the cluster is closed")

// Cluster is a set of name servers and brokers. Its methods may be called from
// any goroutine, and all but Close from an [Interceptor].
type Cluster struct {
	config     Config
	from       *Snapshot                                                         // what masters start with
	memory     *memnet.Network                                                   // nil on real sockets
	dial       func(ctx context.Context, network, addr string) (net.Conn, error) // memory.Dial, made once so that clients can tell that it is the same
	host       netip.Addr
	goroutines sync.WaitGroup
	namesrvURL string

	mu           sync.Mutex
	nodes        []*node
	nameServers  []*nameServer
	brokers      []*server // masters and slaves
	mastersNamed int
	users        map[string]User
	interceptors []*Interceptor // replaced, never changed
	closers      []io.Closer
	closed       bool
}

// Start starts a cluster. Its routes are complete when it returns.
func Start(config Config) (*Cluster, error) { return startFrom(config, &Snapshot{}) }

func startFrom(config Config, from *Snapshot) (*Cluster, error) {
	if err := config.parseNames(); err != nil {
		return nil, err
	}
	config = config.withDefaults()
	if err := cmp.Or(config.check(), config.useTLSFiles()); err != nil {
		return nil, err
	}
	c := &Cluster{config: config, from: from, host: hostFor(config), users: map[string]User{}}
	if config.InMemory {
		c.memory = &memnet.Network{}
		c.dial = c.memory.Dial
	}
	if err := c.start(); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start() error {
	for _, user := range c.config.Users {
		if err := c.AddUser(user); err != nil {
			return err
		}
	}
	for i := range c.config.NameServers {
		name, port := "namesrv", c.config.NamesrvPort
		if i > 0 {
			name, port = fmt.Sprintf("namesrv-%d", i+1), 0
		}
		s := &nameServer{hidden: map[string]bool{}}
		s.node = &node{cluster: c, name: name, service: s}
		if err := c.add(s.node, port, func() { c.nameServers = append(c.nameServers, s) }); err != nil {
			return err
		}
	}
	for range c.config.Brokers {
		if _, err := c.AddBroker(); err != nil {
			return err
		}
	}
	return c.serveNamesrvList()
}

// AddBroker starts one more master, with a slave if the others have one, and
// returns its name. It has none of the cluster's topics until
// [Cluster.CreateTopic] is called again.
func (c *Cluster) AddBroker() (string, error) {
	config := c.config
	c.mu.Lock()
	if c.mastersNamed > 0 {
		letter := 'a' + c.mastersNamed
		if config.BrokerName == fmt.Sprintf("broker-%c", letter) {
			letter = 'a'
		}
		config.BrokerName, config.ListenPort = fmt.Sprintf("broker-%c", letter), 0
	}
	c.mastersNamed++
	err := within("Brokers", c.mastersNamed, 1, maxMasters)
	c.mu.Unlock()
	if err != nil {
		return "", err
	}

	group := newReplicaGroup(c, config)
	master, slave := group.master, group.slave
	if err := c.from.restore(master); err != nil {
		return "", err
	}
	err = c.add(master.node, config.ListenPort, func() { c.brokers = append(c.brokers, master) })
	if err == nil && slave != nil {
		err = c.add(slave.node, 0, func() { c.brokers = append(c.brokers, slave) })
	}
	return config.BrokerName, err
}

// add gives a new node its ports and starts it. It takes the lock, and calls record with it.
func (c *Cluster) add(n *node, port int, record func()) error {
	listeners, reservations, err := listenFirst(c, port, n.hasVIPPort)
	if err != nil {
		return fmt.Errorf("starting %s: %w", n.name, err)
	}
	err = c.locked(func() error {
		n.addr, n.latency = addrPort(listeners[0].Addr()), c.config.Latency
		c.nodes, c.closers = append(c.nodes, n), append(c.closers, reservations...)
		record()
		n.start(listeners)
		return nil
	})
	if err != nil {
		closeAll(listeners)
		closeAll(reservations)
	}
	return err
}

func (c *Cluster) serveNamesrvList() error {
	listener, err := listen(c, 0)
	if err != nil {
		return fmt.Errorf("starting the nsaddr endpoint: %w", err)
	}
	list := c.NamesrvAddr() + "\n"
	mux := http.NewServeMux()
	mux.HandleFunc("GET /rocketmq/nsaddr", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, list) })
	web := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, ConnState: func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			c.goroutines.Add(1)
		case http.StateClosed:
			c.goroutines.Done()
		default:
		}
	}}
	c.namesrvURL = fmt.Sprintf("http://%s/rocketmq/nsaddr", listener.Addr())
	c.closers = append(c.closers, web)
	c.goroutines.Go(func() { _ = web.Serve(listener) })
	return nil
}

// Close ends every node and waits for the cluster's goroutines, those that run
// interceptors included. It may be called again.
func (c *Cluster) Close() {
	c.mu.Lock()
	closers := c.closers
	c.closed, c.closers = true, nil
	for _, n := range c.nodes {
		closers = append(closers, n.halt(killed)...)
	}
	c.mu.Unlock()
	closeAll(closers)
	c.goroutines.Wait()
}

func closeAll[T io.Closer](closers []T) {
	for _, closer := range closers {
		_ = closer.Close()
	}
}

// ClientConfig returns what a client needs to reach the cluster. With TLS or
// ACL, add the client's side of them to it.
func (c *Cluster) ClientConfig() rocketmq.ClientConfig {
	return rocketmq.ClientConfig{NamesrvAddr: c.NamesrvAddr(), Dial: c.dial}
}

// NamesrvAddr lists the name servers, as "host:port;host:port".
func (c *Cluster) NamesrvAddr() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.namesrvAddr()
}

func (c *Cluster) namesrvAddr() string {
	var addrs []string
	for _, s := range c.nameServers {
		addrs = append(addrs, s.addr.String())
	}
	return strings.Join(addrs, ";")
}

// NamesrvURL is an HTTP endpoint that answers with [Cluster.NamesrvAddr].
func (c *Cluster) NamesrvURL() string { return c.namesrvURL }

// Addr returns a node's "host:port", which restarts do not change, or "" if
// there is no such node.
func (c *Cluster) Addr(name string) (addr string) {
	_ = c.withNode(name, func(n *node) error {
		addr = n.addr.String()
		return nil
	})
	return addr
}

// Brokers returns the broker names, running or not. Each is also the name of
// the node that starts as its master.
func (c *Cluster) Brokers() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var masters []string
	for _, b := range c.masters() {
		masters = append(masters, b.config.BrokerName)
	}
	return masters
}

// masters returns the node of each broker name that is its master, or was last.
func (c *Cluster) masters() []*server {
	return slices.DeleteFunc(slices.Clone(c.brokers), func(b *server) bool { return b != b.replicas.master })
}

// locked runs do under the lock, unless the cluster is closed.
func (c *Cluster) locked(do func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return ErrClosed
	}
	return do()
}

// withNode runs do under the lock.
func (c *Cluster) withNode(name string, do func(*node) error) error {
	return c.locked(func() error {
		var known []string
		for _, n := range c.nodes {
			if n.name == name {
				return do(n)
			}
			known = append(known, n.name)
		}
		return invalid.Fieldf("node", "there is no %q, only %q", name, known)
	})
}

// withBroker runs do under the lock.
func (c *Cluster) withBroker(name string, do func(*server) error) error {
	return c.withNode(name, func(n *node) error {
		if b, isBroker := n.service.(*server); isBroker {
			return do(b)
		}
		return invalid.Fieldf("node", "%q is not a broker", name)
	})
}

// eachMaster takes the lock and runs do on the named masters, or on all if none is named.
func (c *Cluster) eachMaster(only []string, do func(*server) error) error {
	known := c.Brokers()
	for _, name := range only {
		if err := oneOf("broker", name, known...); err != nil {
			return err
		}
	}
	return c.locked(func() (err error) {
		for _, b := range c.masters() {
			if len(only) == 0 || slices.Contains(only, b.config.BrokerName) {
				err = cmp.Or(err, do(b))
			}
		}
		return err
	})
}

// AddUser adds a user to a cluster that was started with some, or replaces the
// one with the same AccessKey.
func (c *Cluster) AddUser(user User) error {
	switch {
	case len(c.config.Users) == 0:
		return invalid.Fieldf("Users", "the cluster was started without any, so ACL is off")
	case user.AccessKey == "" || user.SecretKey == "":
		return invalid.Fieldf("Users", "a user needs an AccessKey and a SecretKey")
	}
	user.Topics, user.Groups = maps.Clone(user.Topics), maps.Clone(user.Groups)
	return c.locked(func() error {
		c.users[user.AccessKey] = user
		for _, b := range c.brokers {
			b.users.add(user)
		}
		return nil
	})
}

package cluster

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/clientid"
	"github.com/rocketmqgo/rocketmq-go/internal/opaque"
	"github.com/rocketmqgo/rocketmq-go/internal/tlsfiles"
)

// Pool is the state behind a rocketmq.Connections.
type Pool struct {
	mu     sync.Mutex
	shares map[sharingKey]*share
}

// PoolOf returns the pool behind connections, or a private one for nil.
func PoolOf(connections *rocketmq.Connections) *Pool {
	if connections == nil {
		return new(Pool)
	}
	return opaque.Get[Pool]((*opaque.Value)(connections))
}

// sharingKey is every setting that a Cluster reads. Clients share one only if
// they agree on all of them, so none ever acts under another's settings.
type sharingKey struct {
	nameServers, url         string
	namespace, headerFields  string
	credentials, tls, dial   any
	timeout, poll, heartbeat time.Duration
}

func keyOf(config Config) sharingKey {
	return sharingKey{
		nameServers: strings.Join(slices.Sorted(slices.Values(config.Source.Addrs)), ";"), url: config.Source.URL,
		namespace: config.Namespace, headerFields: fmt.Sprint(headerFields(config)),
		credentials: identity(config.Credentials), tls: tlsIdentity(config), dial: identity(config.Dial),
		timeout: config.RequestTimeout, poll: config.PollNameServerInterval, heartbeat: config.HeartbeatBrokerInterval,
	}
}

// tlsIdentity lets clients share that have each made a tls.Config of their own from equal files.
func tlsIdentity(config Config) any {
	if config.TLSContents != (tlsfiles.Contents{}) {
		return config.TLSContents
	}
	return config.TLS
}

// identity makes any value comparable. Functions are not, but their reflect.Values
// are equal if one function is a copy of the other. Their code addresses would
// not do: those are equal for two closures that dial different networks.
func identity(value any) any {
	if v := reflect.ValueOf(value); v.IsValid() && !v.Comparable() {
		return v
	}
	return value
}

// share is the clients that agree on a sharingKey.
type share struct {
	reserved []*Client
	serials  map[Channel]int64 // the part of their ids that no other process has
	cluster  *Cluster          // nil while no client uses it
}

// Reservation is a client's place in a pool.
type Reservation struct {
	pool   *Pool
	key    sharingKey
	config Config
	client *Client

	// Open returns the cluster. A client keeps it open only from its first call,
	// so that one which is never used needs no Close.
	Open func() *Cluster
}

// Reserve gives client the first channel on which brokers can tell it from the
// other members of its group, and an id that begins with its ClientID.
func (p *Pool) Reserve(config Config, client *Client) *Reservation {
	r := &Reservation{pool: p, key: keyOf(config), config: config, client: client}
	r.Open = sync.OnceValue(r.open)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.shares == nil {
		p.shares = map[sharingKey]*share{}
	}
	s := p.shares[r.key]
	if s == nil {
		s = &share{serials: map[Channel]int64{}}
		p.shares[r.key] = s
	}
	for ; ; client.Channel++ {
		client.ID = s.idOn(client.Channel, config.ClientID)
		if !slices.ContainsFunc(s.reserved, client.conflictsWith) {
			break
		}
	}
	s.reserved = append(s.reserved, client)
	return r
}

// idOn never returns the name alone. Replicas often have the same one, and members with one id take the same queues.
func (s *share) idOn(channel Channel, name string) string {
	if s.serials[channel] == 0 {
		s.serials[channel] = clientid.NewSerial()
	}
	if name == "" {
		host, _ := os.Hostname() // only a label
		name = fmt.Sprintf("%s@%d", host, os.Getpid())
	}
	return clientid.New(name, s.serials[channel])
}

// conflictsWith reports whether two clients need a connection each. A broker lists
// a connection once in a group, under one id. Producers can share that entry.
func (c *Client) conflictsWith(other *Client) bool {
	return c.Channel == other.Channel && c.group() == other.group() && (c.Role == Consumer || c.Role == Producer && c.ID != other.ID)
}

func (r *Reservation) open() *Cluster {
	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	s := r.pool.shares[r.key]
	if s.cluster == nil {
		s.cluster = newCluster(r.config)
	}
	s.cluster.clients.add(r.client)
	return s.cluster
}

// Release ends the client's use of the cluster, and closes the cluster if no
// other client uses it. Call it once, after the client's Context has ended.
func (r *Reservation) Release() {
	c := r.Open()
	c.remove(r.client)
	if last := r.giveUp(c); last {
		c.close()
	}
}

func (r *Reservation) giveUp(c *Cluster) (last bool) {
	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	s, channel := r.pool.shares[r.key], r.client.Channel
	s.reserved = slices.DeleteFunc(s.reserved, func(other *Client) bool { return other == r.client })
	if len(s.reserved) == 0 {
		delete(r.pool.shares, r.key)
	}
	if channel != mainChannel && !slices.ContainsFunc(s.reserved, func(other *Client) bool { return other.Channel == channel }) {
		delete(s.serials, channel)
		c.Links.abort(func(l *Link) bool { return l.channel == channel }, rocketmq.ErrClosed)
	}
	if last = len(c.clients.all()) == 0; last && s.cluster == c {
		s.cluster = nil
	}
	return last
}

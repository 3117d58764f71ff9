// Package cluster holds what the clients of one RocketMQ cluster can share.
// Each part has its own state and its own mutex:
//
//   - [Links] are the connections.
//   - [NameServers] puts a request to the name servers until one answers.
//   - [Brokers] is each broker's addresses, and whether its master is in doubt.
//   - [Routes] keeps the routes of the watched topics fresh.
//   - [Heartbeats] keeps clients in their groups.
//   - [Pool] decides which clients share a Cluster, a connection and a client id.
//
// Groups here are named as on the wire, and topics as the application names them.
package cluster

import (
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/namesrv"
	"github.com/rocketmqgo/rocketmq-go/internal/task"
	"github.com/rocketmqgo/rocketmq-go/internal/tlsfiles"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Config is a checked ClientConfig with its defaults filled in. A Cluster reads
// only the settings that its clients agree on, which [sharingKey] lists.
type Config struct {
	rocketmq.ClientConfig
	Source namesrv.Source

	// TLSContents is what TLS was made from, if it came from files.
	TLSContents tlsfiles.Contents
}

// Cluster starts goroutines only once it is used.
type Cluster struct {
	Links       *Links
	NameServers *NameServers
	Brokers     *Brokers
	Routes      *Routes
	Heartbeats  *Heartbeats

	resolver *resolver
	clients  *clientSet
	tasks    *task.Group
	began    time.Time
}

func newCluster(config Config) *Cluster {
	c := &Cluster{clients: new(clientSet), tasks: task.NewGroup(), began: time.Now()}
	c.Brokers = newBrokers()
	c.Links = newLinks(config, c.tasks, c.Brokers, c.clients.serve)
	c.NameServers = newNameServers(config, c.tasks, c.Links, c.clients.reportFailure)
	c.resolver = &resolver{config: config, nameServers: c.NameServers, brokers: c.Brokers, links: c.Links}
	c.Routes = newRoutes(config, c.tasks, c.resolver, c.routeChanged)
	c.Heartbeats = newHeartbeats(config, c.tasks, c.Links, c.wantedBy)
	return c
}

// alignStep is the most by which [Cluster.Align] shortens a wait.
const alignStep = 10 * time.Second

// Align shortens a long wait for periodic work, so that it ends together with those of the
// cluster's other clients. Waking an idle process costs more than the requests that it then makes.
func (c *Cluster) Align(wait time.Duration) time.Duration {
	if wait < 2*alignStep {
		return wait
	}
	return wait - (time.Since(c.began)+wait)%alignStep
}

// routeChanged follows a change in the routes that a client watches. topic is
// empty if the client has only stopped watching one.
func (c *Cluster) routeChanged(client *Client, topic string) {
	c.Heartbeats.retarget(client)
	if topic != "" {
		client.RouteChanged(topic)
	}
}

// wantedBy returns the addresses at which a client should be a member of its
// group: a producer at the masters of its topics, and a consumer at their slaves too.
func (c *Cluster) wantedBy(client *Client) map[string]replica {
	wanted := map[string]replica{}
	for _, r := range c.Routes.watchedBy(client) {
		for _, broker := range r.Brokers {
			for id, addr := range broker.Addrs {
				if id == remote.MasterID || client.Role != Producer && !wanted[addr].master {
					wanted[addr] = replica{broker: broker.Name, master: id == remote.MasterID}
				}
			}
		}
	}
	if addr := c.Brokers.Addrs(proxyAsBroker)[remote.MasterID]; addr != "" && len(wanted) == 0 && client.Role != Producer {
		wanted[addr] = replica{broker: proxyAsBroker, master: true}
	}
	return wanted
}

// remove ends all that the cluster does for a client. It does not wait for a broker.
func (c *Cluster) remove(client *Client) {
	c.Links.FailRequests(client)
	c.clients.remove(client)
	c.Heartbeats.leave(client)
	c.Routes.forgetAll(client)
}

func (c *Cluster) close() {
	c.tasks.Stop()
	c.tasks.Wait()
}

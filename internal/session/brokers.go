package session

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/cluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// MasterAddr returns the address of the named broker's master.
func (c *Caller) MasterAddr(broker string) (string, error) {
	addr := c.handle.cluster().Brokers.Addrs(broker)[remote.MasterID]
	if addr == "" {
		return "", fmt.Errorf("%w: %w: the route has no master for %q", rocketmq.ErrBrokerUnavailable, remote.ErrNotSent, broker)
	}
	return addr, nil
}

func (c *Caller) hasMaster(broker string) bool {
	_, err := c.MasterAddr(broker)
	return err == nil
}

// SendAddr is MasterAddr, on the VIP port if that is configured.
func (c *Caller) SendAddr(broker string) (string, error) {
	addr, err := c.MasterAddr(broker)
	if err != nil || !c.handle.config.VIPChannel {
		return addr, err
	}
	addr, err = cluster.VIPAddr(addr)
	return addr, Undecodable("the name server", err)
}

// ReplicaAddr returns the replica with the wanted id or, if the route lacks it,
// the one with the lowest id, which is the master while there is one.
func (c *Caller) ReplicaAddr(broker string, wanted int64) (addr string, id int64, err error) {
	addrs := c.handle.cluster().Brokers.Addrs(broker)
	if len(addrs) == 0 {
		return "", 0, fmt.Errorf("%w: %w: the route lacks %q", rocketmq.ErrBrokerUnavailable, remote.ErrNotSent, broker)
	}
	if addrs[wanted] == "" {
		wanted = slices.Min(slices.Collect(maps.Keys(addrs)))
	}
	return addrs[wanted], wanted, nil
}

// NameServers returns the current addresses. The caller must not change the slice.
func (c *Caller) NameServers(ctx context.Context) ([]string, error) {
	return untilClosed(ctx, c.handle, c.handle.cluster().NameServers.Addrs)
}

// Topics puts a request for a list of topics to the name servers.
func (c *Caller) Topics(ctx context.Context, request remote.Command) ([]string, error) {
	return untilClosed(ctx, c.handle, func(ctx context.Context) ([]string, error) {
		return c.handle.cluster().NameServers.Topics(ctx, request)
	})
}

// Cluster asks for every broker, and learns their addresses.
func (c *Caller) Cluster(ctx context.Context) (remote.ClusterInfo, error) {
	return untilClosed(ctx, c.handle, c.handle.cluster().Info)
}

// Homes returns the names of the brokers on which a member can join while all its topics are missing.
func (c *Caller) Homes(ctx context.Context) ([]string, error) {
	return untilClosed(ctx, c.handle, c.handle.cluster().Homes)
}

// ViaProxy reports whether the routes come from a RocketMQ 5 proxy, which gives its own address for every broker.
func (c *Caller) ViaProxy() bool { return c.handle.cluster().NameServers.Proxy() != "" }

// Connection tells one connection from another, and the zero value is none.
// Between two connections a broker may have restarted, or got a new master.
type Connection struct {
	Addr string

	// A client that shares connections pulls over two. They count as one, which is new when either is.
	own, bulk *cluster.Link
}

// MasterConnection returns the connection that commits to the named broker go over, and opens it if need be.
func (c *Caller) MasterConnection(ctx context.Context, broker string) (Connection, error) {
	addr, err := c.SendAddr(broker)
	if err != nil {
		return Connection{}, err
	}
	l, err := c.connect(ctx, addr, c.handle.client.Channel, c.handle.config.RequestTimeout)
	if err != nil {
		return Connection{}, err
	}
	return Connection{Addr: addr, own: l}, nil
}

// AtLeast reports whether the broker has that version or a later one.
func (c *Caller) AtLeast(ctx context.Context, broker string, wanted int) (bool, error) {
	addr, _, err := c.ReplicaAddr(broker, remote.MasterID)
	if err != nil {
		return false, err
	}
	version, err := c.Version(ctx, addr)
	return version >= wanted, err
}

// BrokerTime returns the time on the broker's clock, up to a second early.
func (c *Caller) BrokerTime(ctx context.Context, broker string) (time.Time, error) {
	var info remote.RuntimeInfo
	if _, err := c.CallMaster(ctx, broker, remote.Command{Code: remote.GetBrokerRuntimeInfo}, &info); err != nil {
		return time.Time{}, err
	}
	now, err := info.Time()
	return now, Undecodable(broker, err)
}

// SettingRocksDBPop is "true" on a broker that uses the RocksDB POP service.
const SettingRocksDBPop = "popConsumerKVServiceEnable"

// BrokerSettings returns the configuration of the broker at addr.
func (c *Caller) BrokerSettings(ctx context.Context, addr string) (map[string]string, error) {
	response, err := c.Call(ctx, addr, remote.Command{Code: remote.GetBrokerConfig}, nil)
	settings := map[string]string{}
	for line := range strings.Lines(string(response.Body)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		settings[key] = value
	}
	return settings, err
}

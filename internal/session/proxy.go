package session

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

// A RocketMQ 5 proxy stands in for the name server, and gives its own address for every broker.
// It keeps the groups' members itself, so no heartbeat reaches a broker.

// proxyAsBroker is the name under which a proxy is addressed while no route names a broker.
const proxyAsBroker = "the proxy"

var errMovedOn = errors.New("the member has moved to the proxy's address in the routes")

// noteProxy looks at a name server's response. A proxy adds its trace switch to each of its own.
func (s *Session) noteProxy(addr string, response remote.Command) {
	if response.Fields.Get(remote.PropTraceOn) != "" {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.proxy = addr
	}
}

// ViaProxy reports whether the routes come from a proxy.
func (s *Session) ViaProxy() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.proxy != ""
}

// Homes returns the names of the brokers on which a member can join while all its topics are missing.
func (s *Session) Homes(ctx context.Context) ([]string, error) {
	if !s.ViaProxy() {
		cluster, err := s.Cluster(ctx)
		return slices.Sorted(maps.Keys(cluster.Brokers)), err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.brokers[proxyAsBroker] = remote.BrokerData{Name: proxyAsBroker, Addrs: map[int64]string{remote.MasterID: s.proxy}}
	return []string{proxyAsBroker}, nil
}

package session

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Brokers are always addressed by name, through what the name servers said
// last. The addresses inside messages and ids may be unreachable or forged.

// MasterAddr returns the address of the named broker's master.
func (s *Session) MasterAddr(broker string) (string, error) {
	s.mu.RLock()
	addr := s.brokers[broker].Addrs[remote.MasterID]
	s.mu.RUnlock()
	if addr == "" {
		return "", fmt.Errorf("%w: %w: the route has no master for %q", rocketmq.ErrBrokerUnavailable, remote.ErrNotSent, broker)
	}
	return addr, nil
}

func (s *Session) hasMaster(broker string) bool {
	_, err := s.MasterAddr(broker)
	return err == nil
}

// SendAddr is MasterAddr, on the VIP port if that is configured.
func (s *Session) SendAddr(broker string) (string, error) {
	addr, err := s.MasterAddr(broker)
	if err != nil || !s.Config.VIPChannel {
		return addr, err
	}
	host, port, err := net.SplitHostPort(addr)
	number, _ := strconv.Atoi(port)
	return net.JoinHostPort(host, strconv.Itoa(number-2)), Undecodable("the name server", err)
}

// ReplicaAddr returns the replica with the wanted id or, if the route lacks it,
// the one with the lowest id, which is the master while there is one.
func (s *Session) ReplicaAddr(broker string, wanted int64) (addr string, id int64, err error) {
	s.mu.RLock()
	addrs := s.brokers[broker].Addrs
	s.mu.RUnlock()
	if len(addrs) == 0 {
		return "", 0, fmt.Errorf("%w: %w: the route lacks %q", rocketmq.ErrBrokerUnavailable, remote.ErrNotSent, broker)
	}
	if addrs[wanted] == "" {
		wanted = slices.Min(slices.Collect(maps.Keys(addrs)))
	}
	return addrs[wanted], wanted, nil
}

// brokerAt returns the name of the broker at addr, or "".
func (s *Session) brokerAt(addr string) string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for name, broker := range s.brokers {
		for _, candidate := range broker.Addrs {
			if candidate == addr {
				return name
			}
		}
	}
	return ""
}

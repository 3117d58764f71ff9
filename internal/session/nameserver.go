package session

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/namesrv"
	"github.com/rocketmqgo/rocketmq-go/internal/route"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// NameServers returns the current addresses. The caller must not change the slice.
func (s *Session) NameServers(ctx context.Context) ([]string, error) {
	s.mu.RLock()
	addrs := s.nameServers
	s.mu.RUnlock()
	if len(addrs) > 0 {
		return addrs, nil
	}
	return shared(ctx, s, "name servers", s.fetchNameServers)
}

func (s *Session) fetchNameServers(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Config.RequestTimeout)
	defer cancel()
	addrs, err := namesrv.Fetch(ctx, s.source.URL, s.Config.Dial)
	if err != nil {
		return nil, err
	}
	addrs = shuffled(addrs)
	s.mu.Lock()
	s.nameServers = addrs
	s.mu.Unlock()
	s.startPoller.Do(func() { s.Go(s.pollNameServers) })
	return addrs, nil
}

func (s *Session) pollNameServers(ctx context.Context) {
	for backoff.Sleep(ctx, namesrv.PollInterval) {
		if _, err := s.fetchNameServers(ctx); err != nil {
			s.ReportFailure("polling NamesrvURL", rocketmq.Queue{}, err)
		}
	}
}

// shuffled spreads clients over the name servers.
func shuffled(addrs []string) []string {
	rand.Shuffle(len(addrs), func(i, j int) { addrs[i], addrs[j] = addrs[j], addrs[i] })
	return addrs
}

// AskNameServer decodes into reply the first successful answer of any name
// server. A refusal is put to the others too: one that has just restarted
// knows no topic until the brokers have registered again.
func (s *Session) AskNameServer(ctx context.Context, request remote.Command, reply any) error {
	addrs, err := s.NameServers(ctx)
	if err != nil {
		return err
	}
	type answer struct {
		addr string
		body []byte
	}
	a, err := FirstAnswer(ctx, addrs, func(ctx context.Context, addr string) (answer, error) {
		response, err := s.Call(ctx, addr, request, nil)
		s.noteProxy(addr, response)
		return answer{addr, response.Body}, err
	})
	if err != nil {
		return err
	}
	s.prefer(a.addr)
	return Undecodable(a.addr, remote.Unmarshal(a.body, reply))
}

func (s *Session) prefer(addr string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.Index(s.nameServers, addr); i > 0 {
		s.nameServers = slices.Concat(s.nameServers[i:], s.nameServers[:i])
	}
}

// Cluster asks for every broker, and learns their addresses.
func (s *Session) Cluster(ctx context.Context) (remote.ClusterInfo, error) {
	var info remote.ClusterInfo
	if err := s.AskNameServer(ctx, remote.Command{Code: remote.GetClusterInfo}, &info); errors.Is(err, errors.ErrUnsupported) {
		return info, during("listing brokers, which takes a name server and not a proxy", err)
	} else if err != nil {
		return info, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, broker := range info.Brokers {
		route.BracketIPv6(broker.Addrs)
		s.brokers[broker.Name] = broker
	}
	return info, nil
}

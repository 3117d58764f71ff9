package sender

import (
	"context"
	"maps"
	"slices"

	"github.com/rocketmqgo/rocketmq-go"
)

// Ready returns nil if each of the topics has a writable master that answers.
// With no topics, any master of the topics in use will do, or else any in the cluster.
func (s *Sender) Ready(ctx context.Context, topics []string) error {
	if s.dispatcher.closing.Load() {
		return rocketmq.ErrClosed
	}
	if len(topics) == 0 {
		return s.readiness.Check(ctx, "", s.checkAnyTopic)
	}
	for _, name := range topics {
		if err := s.encoder.rules.checkTopic(name); err != nil {
			return err
		}
		if err := s.readiness.Check(ctx, name, func(ctx context.Context) error { return s.checkTopic(ctx, name) }); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sender) checkTopic(ctx context.Context, name string) error {
	t, err := s.topics.get(ctx, name)
	if err != nil {
		return err
	}
	if masters := t.masters(); len(masters) == 0 {
		err = t.unwritable(anyQueue)
	} else {
		err = s.readiness.AnyOf(ctx, masters, s.pingMaster)
	}
	if err != nil {
		s.Session.RefreshSoon(name)
	}
	return err
}

func (s *Sender) checkAnyTopic(ctx context.Context) error {
	var masters []string
	inUse := s.topics.inUse()
	for _, t := range inUse {
		masters = append(masters, t.masters()...)
	}
	if len(masters) == 0 {
		return s.readiness.AnyInCluster(ctx, s.pingMaster)
	}
	err := s.readiness.AnyOf(ctx, masters, s.pingMaster)
	if err != nil {
		for _, t := range inUse {
			s.Session.RefreshSoon(t.name)
		}
	}
	return err
}

func (s *Sender) pingMaster(ctx context.Context, broker string) error {
	addr, err := s.Session.SendAddr(broker)
	if err != nil {
		return err
	}
	return ping(ctx, s.Session, addr, s.Session.Config.RequestTimeout)
}

// masters returns the names of the brokers that take t's messages.
func (t *topic) masters() []string { return slices.Collect(maps.Keys(t.layout.Load().writable)) }

package sender

import (
	"context"
	"maps"
	"slices"

	"github.com/rocketmqgo/rocketmq-go"
)

// Ready returns nil if each of the topics has a writable master that answers.
// With no topics, any master of the topics in use will do, or any in the cluster if none is in use.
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
	return s.checkAnyOf(ctx, t)
}

func (s *Sender) checkAnyTopic(ctx context.Context) error {
	if inUse := slices.Collect(maps.Values(s.topics.inUse())); len(inUse) > 0 {
		return s.checkAnyOf(ctx, inUse...)
	}
	return s.readiness.AnyInCluster(ctx, s.pingMaster)
}

// checkAnyOf looks for a master that takes the messages of one of the topics. There must be at least one topic.
func (s *Sender) checkAnyOf(ctx context.Context, topics ...*topic) (err error) {
	var masters []string
	for _, t := range topics {
		masters = slices.AppendSeq(masters, maps.Keys(t.layout.Load().writable))
	}
	if len(masters) == 0 {
		err = topics[0].unwritable(anyQueue)
	} else {
		err = s.readiness.AnyOf(ctx, masters, s.pingMaster)
	}
	if err != nil {
		for _, t := range topics {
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

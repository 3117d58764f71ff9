package admin

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// DeadLetterTopic returns the topic that keeps the messages which a group gave
// up on. Give it to [Admin.FindByID] or [Admin.FindByKey] to search them.
func DeadLetterTopic(group string) string { return names.DeadLetter(group) }

// DeadLetterGroup returns the group whose dead letters a topic keeps, if it is such a topic.
func DeadLetterGroup(topic string) (group string, ok bool) {
	if !names.IsDeadLetter(topic) {
		return "", false
	}
	return topic[len(names.DeadLetterPrefix):], true
}

// DeadLetters is [Admin.Browse] for a group's dead letters.
func (a *Admin) DeadLetters(ctx context.Context, group string, span Span) iter.Seq2[*Message, error] {
	return func(yield func(*Message, error) bool) {
		for m, err := range a.Browse(ctx, DeadLetterTopic(group), span) {
			if errors.Is(err, rocketmq.ErrTopicNotFound) && !errors.Is(err, ErrPartial) { // the first dead letter creates it
				if _, _, err = a.findGroup(ctx, new(round), group); err == nil {
					return
				}
			}
			if !yield(m, err) {
				return
			}
		}
	}
}

// Resend gives dead letters one more attempt. Each goes to the retry topic of
// the group that gave up on it, so no other group sees it again, and arrives
// after the first delay level (1 s) with its ID and topic unchanged. RocketMQ
// cannot delete a message, so it also stays among the dead letters.
//
// It stops at the first failure, and returns how many it has resent.
func (a *Admin) Resend(ctx context.Context, letters ...*Message) (int, error) {
	defer a.running()()
	all, err := a.clusterNodes(ctx)
	if err != nil {
		return 0, err
	}
	groups := map[string]map[string]remote.GroupConfig{} // by broker
	for i, m := range letters {
		group, dead := DeadLetterGroup(m.Queue.Topic)
		_, offset, err := remote.ParseOffsetID(m.OffsetMsgID)
		if !dead || err != nil {
			return i, invalid("Message", "%q in %s is not a dead letter", m.ID, m.Queue)
		}
		master := all.masters().where(func(n node) bool { return n.broker == m.Queue.Broker && n.addr != "" })
		if len(master) == 0 {
			return i, fmt.Errorf("%w: %q has no master", rocketmq.ErrBrokerUnavailable, m.Queue.Broker)
		}
		if groups[m.Queue.Broker] == nil {
			if groups[m.Queue.Broker], err = a.groupConfigs(ctx, master[0]); err != nil {
				return i, err
			}
		}
		switch config, exists := groups[m.Queue.Broker][a.namespace.Wrap(group)]; {
		case !exists:
			return i, fmt.Errorf("%w: %q, on %s", rocketmq.ErrGroupNotFound, group, m.Queue.Broker)
		case config.RetryQueues <= 0: // the broker would agree, and store nothing
			return i, fmt.Errorf("rocketmq: %q has no retry queue on %s: %w", group, m.Queue.Broker, errors.ErrUnsupported)
		}
		err = a.session.SendBack(ctx, m.Queue.Broker, remote.SendBackHeader{
			CommitLogOffset: offset, Group: group, DelayLevel: 1, OriginMsgID: m.ID, OriginTopic: m.Topic, MaxReconsumeTimes: new(math.MaxInt32),
		})
		if err != nil {
			return i, err
		}
	}
	return len(letters), nil
}

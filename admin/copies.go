package admin

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/consume/sendback"
	"github.com/rocketmqgo/rocketmq-go/internal/delaylevel"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// parkingTopics are where a broker keeps a message that no consumer may see yet.
func parkingTopics() []string {
	return []string{names.ScheduleTopic, names.TimerTopic, names.HalfTopic, names.AbandonedTopic}
}

// storedCopy is a copy of a message, and what it is there for.
type storedCopy struct {
	*Message
	parked bool
	target string    // the topic in which it lies or, if it is parked, to which it will move
	group  string    // whose retry or dead letter it is
	due    time.Time // of one that is parked for a delay, if that is known
}

func (c *storedCopy) isDeadLetter() bool { return names.IsDeadLetter(c.target) }
func (c *storedCopy) isHalf() bool       { return c.Queue.Topic == names.HalfTopic }
func (c *storedCopy) isAbandoned() bool  { return c.Queue.Topic == names.AbandonedTopic }

// isRecall reports whether m is no copy, but the record by which a broker calls off the timer message with that ID.
func isRecall(m *Message) bool { return m.System.Get(remote.PropTimerRecalls) != "" }

// isCopy reports whether c is a copy of m. The ID alone does not tell: a message
// that is sent on to another topic may keep it, and RocketMQ 4 gives one to a whole Java batch.
func (tr *tracker) isCopy(c, m *Message) bool {
	// Before RocketMQ 5.5 a POP retry names its topic only in that of the retry topic.
	sameTopic := c.Topic == m.Topic || names.IsRetry(c.Topic) && strings.HasSuffix(c.Topic, tr.namespace.Wrap(m.Topic))
	if c.ID != m.ID || !sameTopic {
		return false
	}
	if isRecall(c) || c.Properties[sendback.PropTruncated] != m.Properties[sendback.PropTruncated] {
		return true
	}
	return c.Tag == m.Tag && slices.Equal(c.Keys, m.Keys) && bytes.Equal(c.Body, m.Body)
}

// findCopies looks wherever m may lie for the given groups, and returns the copies with m among them, oldest first.
// indexed says that a broker's index has m itself, and left nothing out. If not, it cannot be trusted to have the others.
func (tr *tracker) findCopies(ctx context.Context, m *Message, groups []string) (copies []*storedCopy, indexed bool) {
	topics := append(parkingTopics(), tr.namespace.Wrap(m.Topic), tr.namespace.Wrap(m.Queue.Topic))
	for _, group := range groups {
		group, topic := tr.namespace.Wrap(group), tr.namespace.Wrap(m.Topic)
		topics = append(topics, names.Retry(group), names.DeadLetter(group), remote.PopRetryV1.Topic(group, topic), remote.PopRetryV2.Topic(group, topic))
	}
	index, key := idIndex, m.ID
	if m.System.Get(remote.PropUniqueID) == "" && len(m.Keys) > 0 { // its ID is an offset id, which no index has
		index, key = keyIndex, m.Keys[0]
	}
	s := tr.inIndex(ctx, topics, index, key, func(c *Message) bool { return tr.isCopy(c, m) })
	found := tr.take(s)

	// m may name a static topic's logical queue, where the index gives the broker's own.
	i := slices.IndexFunc(found, func(c *Message) bool { return c.OffsetMsgID == m.OffsetMsgID })
	if indexed = i >= 0 && len(s.gaps) == 0; i >= 0 {
		found[i] = m
	} else {
		found = append(found, m)
		slices.SortStableFunc(found, func(x, y *Message) int { return x.StoreTime.Compare(y.StoreTime) })
	}
	for _, c := range found {
		copies = append(copies, tr.classify(ctx, c, m.Topic, groups))
	}
	return copies, indexed
}

func (tr *tracker) classify(ctx context.Context, m *Message, topic string, groups []string) *storedCopy {
	c := &storedCopy{Message: m, target: m.Queue.Topic, parked: slices.Contains(parkingTopics(), m.Queue.Topic)}
	if c.parked {
		c.target, c.due = tr.namespace.Strip(m.System.Get(remote.PropRealTopic)), tr.dueTime(ctx, m)
	}
	c.group, _ = DeadLetterGroup(c.target)
	if rest, isRetry := strings.CutPrefix(c.target, names.RetryPrefix); isRetry {
		c.group = rest
		for _, group := range append(slices.Clone(groups), tr.namespace.Strip(m.System.Get(remote.PropOriginGroup))) {
			if popped, ok := names.PoppedTopic(c.target, group); ok && popped == tr.namespace.Wrap(topic) {
				c.group = group
			}
		}
	}
	return c
}

// dueTime returns when a parked copy moves on, by its broker's clock.
func (tr *tracker) dueTime(ctx context.Context, m *Message) time.Time {
	switch m.Queue.Topic {
	case names.TimerTopic:
		for _, name := range []string{remote.PropTimerDeliverAt, remote.PropTimerOut} {
			if millis, err := strconv.ParseInt(m.System.Get(name), 10, 64); err == nil {
				return knownTime(millis)
			}
		}
	case names.ScheduleTopic:
		if levels := tr.delayLevels(ctx, m.Queue.Broker); 0 <= m.Queue.ID && m.Queue.ID < len(levels) { // each level has a queue
			return m.StoreTime.Add(levels[m.Queue.ID])
		}
	}
	return time.Time{}
}

// delayLevels returns a broker's own table, or nil if it does not tell.
func (tr *tracker) delayLevels(ctx context.Context, broker string) []time.Duration {
	if _, asked := tr.levels[broker]; !asked {
		tr.levels[broker] = nil
		tr.askOptional(broker, func(n node) error {
			settings, err := tr.brokerSettings(ctx, n)
			tr.levels[broker], _ = delaylevel.Parse(settings["messageDelayLevel"])
			return err
		})
	}
	return tr.levels[broker]
}

// overdue says why a parked copy is in doubt, if its broker should have moved it on long ago.
func (tr *tracker) overdue(ctx context.Context, c *storedCopy) (why string) {
	const patience = time.Minute
	if c.due.IsZero() {
		return ""
	}
	tr.askOptional(c.Queue.Broker, func(n node) error {
		var info remote.RuntimeInfo
		err := tr.ask(ctx, n, remote.GetBrokerRuntimeInfo, nil, &info)
		if now, bad := info.Time(); cmp.Or(err, bad) == nil && now.Sub(c.due) > patience {
			why = fmt.Sprintf("it was due in %s %v ago, and no copy is found there", c.target, now.Sub(c.due).Round(time.Second))
		}
		return err
	})
	return why
}

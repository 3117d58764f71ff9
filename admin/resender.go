package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/answer"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/delivery"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// busyAttempts is how often a letter is offered to a broker that is shedding load.
const busyAttempts = 6

// resender resends one group's dead letters on one master. Only one exists at a time, among all clients.
type resender struct {
	admin  *deadLetterAdmin
	node   node
	group  string
	ledger ledger
	sent   func() // called for each letter, from several goroutines

	brokerTime, asked time.Time                     // the broker's clock, and ours at that moment
	groups            map[string]remote.GroupConfig // by wire name
	pops              map[string]bool               // by topic, once it is known
	temporary         []string                      // the groups that it has created
}

// letter is a dead letter to resend.
type letter struct {
	*Message
	known time.Time // it is left out if it was resent later than this
}

// run takes the lock, calls work, and cleans up.
func (r *resender) run(ctx context.Context, work func(ctx context.Context) error) (err error) {
	held, unlock, err := r.ledger.lock(ctx, resendKeys)
	if err != nil {
		return err
	}
	defer unlock()
	if r.groups, err = r.admin.groupConfigs(held, r.node); err != nil {
		return err
	}
	if _, exists := r.groups[r.admin.namespace.Wrap(r.group)]; !exists {
		return fmt.Errorf("%w: %q, on %s", rocketmq.ErrGroupNotFound, r.group, r.node)
	}
	if r.brokerTime, err = r.admin.session.BrokerTime(held, r.node.broker); err != nil {
		return err
	}
	r.asked, r.pops = time.Now(), map[string]bool{}
	if err = work(held); errors.Is(err, context.Canceled) {
		err = cmp.Or(context.Cause(held), err)
	}
	return errors.Join(err, r.deleteTemporary(context.WithoutCancel(ctx)))
}

// turn keeps the letters of one sharding key in order, although blocks are resent side by side.
type turn struct{ previous, done chan struct{} }

// resend sends several blocks at once, and the letters of each in order.
func (r *resender) resend(ctx context.Context, letters []letter) error {
	slices.SortFunc(letters, func(x, y letter) int {
		return cmp.Or(cmp.Compare(x.Queue.ID, y.Queue.ID), cmp.Compare(x.QueueOffset, y.QueueOffset))
	})
	letters = slices.CompactFunc(letters, func(x, y letter) bool { return x.OffsetMsgID == y.OffsetMsgID })
	turns, last := map[*Message]turn{}, map[string]chan struct{}{}
	for _, l := range letters {
		if err := r.prepare(ctx, l.Topic); err != nil {
			return err
		}
		if l.ShardingKey != "" {
			turns[l.Message] = turn{previous: last[l.ShardingKey], done: make(chan struct{})}
			last[l.ShardingKey] = turns[l.Message].done
		}
	}
	blocks := groupBy(letters, func(l letter) blockID { return blockOf(l.Message) })
	return forAll(ctx, blocks, func(ctx context.Context, block []letter) error { return r.resendBlock(ctx, block, turns) })
}

// resendBlock marks letters only after the broker has taken them. So a crash can lead to a second delivery, but never to none.
func (r *resender) resendBlock(ctx context.Context, block []letter, turns map[*Message]turn) error {
	marks, err := readMarks(ctx, r.ledger, blockOf(block[0].Message))
	if err != nil {
		return err
	}
	var sent []*Message
	for _, l := range block {
		turn := turns[l.Message]
		if turn.previous != nil {
			select {
			case <-turn.previous:
			case <-ctx.Done():
			}
		}
		if err = ctx.Err(); err != nil {
			break
		}
		if !marks.resent(l.Message).After(l.known) {
			if err = r.send(ctx, l.Message); err != nil {
				break
			}
			sent = append(sent, l.Message)
			r.sent()
		}
		if turn.done != nil {
			close(turn.done)
		}
	}
	if len(sent) > 0 {
		slot, added := marks.add(sent, r.markTime(block))
		if unmarked := r.ledger.write(ctx, marks.key(slot), added.encode()); unmarked != nil {
			err = errors.Join(err, fmt.Errorf("rocketmq: some letters were resent, but are not marked so: %w", unmarked))
		}
	}
	return err
}

// markTime is the broker's time, which is known only to the second. So it is moved past the
// resends that the request knew of, or a repeat of the request would take this one for one of those.
func (r *resender) markTime(block []letter) time.Time {
	now := r.brokerTime.Add(time.Since(r.asked))
	for _, l := range block {
		if lead := l.known.Sub(now); lead > -time.Millisecond && lead < time.Minute {
			now = l.known.Add(time.Millisecond)
		}
	}
	return now
}

// prepare finds out which way the letters of a topic go.
func (r *resender) prepare(ctx context.Context, topic string) error {
	if _, known := r.pops[topic]; known {
		return nil
	}
	pops, err := r.usesPop(ctx, topic)
	r.pops[topic] = pops
	switch {
	case err != nil:
		return err
	case pops:
		return r.preparePop(ctx, topic)
	case r.groups[r.admin.namespace.Wrap(r.group)].RetryQueues <= 0: // the broker would agree, and store nothing
		return fmt.Errorf("rocketmq: %q has no retry queue on %s: %w", r.group, r.node, errors.ErrUnsupported)
	}
	return nil
}

// send waits for the broker's answer even if ctx ends, so that an interrupted resend knows what to mark.
func (r *resender) send(ctx context.Context, m *Message) error {
	_, offset, err := remote.ParseOffsetID(m.OffsetMsgID)
	if err != nil {
		return err
	}
	steady, pace := context.WithoutCancel(ctx), backoff.Backoff{Min: 100 * time.Millisecond, Max: 2 * time.Second}
	for attempt := 1; ; attempt++ {
		if r.pops[m.Topic] {
			err = r.sendToPopRetries(steady, m, offset)
		} else {
			err = r.admin.session.SendBack(steady, r.node.broker, remote.SendBackHeader{
				CommitLogOffset: offset, Group: r.group, DelayLevel: 1, OriginMsgID: m.ID, OriginTopic: m.Topic, MaxReconsumeTimes: new(math.MaxInt32),
			})
		}
		if errors.Is(err, answer.ClosedForWriting) { // it would pass for a matter of ACL
			return fmt.Errorf("%w: %s is drained, and only it can resend its dead letters; undrain it first", rocketmq.ErrBrokerUnavailable, r.node)
		}
		if !errors.Is(err, rocketmq.ErrBusy) || attempt == busyAttempts || !pace.Wait(ctx) {
			return err
		}
	}
}

// usesPop reports whether the group's plain retry topic may have no reader. Java's members read that one in POP mode too.
func (r *resender) usesPop(ctx context.Context, topic string) (bool, error) {
	a, group := r.admin, r.group
	if version, err := a.session.Version(ctx, r.node.addr); err != nil || version < remote.Version500 {
		return false, err
	}
	live, err := a.session.LiveGroup(ctx, group, r.node.broker)
	if err != nil || len(live.Connections) > 0 {
		return live.ConsumeType == remote.ConsumePop, err
	}
	signs, err := a.pops.findPopSigns(ctx, r.node, group, topic)
	if err != nil || signs.marked || !signs.any() {
		return signs.markedAsPop, err
	}
	pulled, err := a.session.StoredOffsets(ctx, group, []rocketmq.Queue{{Topic: names.Retry(group), Broker: r.node.broker}})
	return len(pulled) == 0, err
}

// preparePop lets the broker take sends to a POP retry topic. It takes the rest
// of that topic's name for a group, which must exist. A send cannot name the "+" form.
func (r *resender) preparePop(ctx context.Context, topic string) error {
	a := r.admin
	settings, err := a.brokerSettings(ctx, r.node)
	if err != nil {
		return err
	}
	if settings["enableRetryTopicV2"] == "true" && settings["retrieveMessageFromPopRetryTopicV1"] == "false" {
		return fmt.Errorf("rocketmq: a resend to a POP group needs retrieveMessageFromPopRetryTopicV1 on %s: %w", r.node, errors.ErrUnsupported)
	}
	name := a.namespace.Wrap(r.group) + "_" + a.namespace.Wrap(topic)
	if _, exists := r.groups[name]; exists {
		return nil
	}
	r.groups[name], r.temporary = remote.DefaultGroupConfig(name), append(r.temporary, name)
	if _, err := a.session.Call(ctx, r.node.addr, remote.Command{Code: remote.CreateGroup, Body: remote.Marshal(r.groups[name])}, nil); err != nil {
		return fmt.Errorf("rocketmq: a resend to a POP group needs the group %q for a moment: %w", name, err)
	}
	return nil
}

// sendToPopRetries sends a copy of its own, because the broker's copy would keep
// the letter's count of retries, and a POP member gives up at once on one past its limit.
func (r *resender) sendToPopRetries(ctx context.Context, m *Message, offset int64) error {
	a := r.admin
	view := remote.ViewMessageHeader{CommitLogOffset: offset, Topic: a.namespace.Wrap(m.Queue.Topic)}
	response, err := a.session.Call(ctx, r.node.addr, remote.Command{Code: remote.ViewMessage, Header: view}, nil)
	if err != nil {
		return err
	}
	letter, _, err := remote.DecodeRecord(response.Body) // with its body as it is stored
	if err != nil {
		return session.Undecodable(r.node.addr, err)
	}
	group, topic := a.namespace.Wrap(r.group), a.namespace.Wrap(m.Topic)
	properties := delivery.SenderProperties(letter.Properties).
		With(remote.PropUniqueID, m.ID).With(remote.PropRetryTopic, topic).With(remote.PropOriginGroup, group).
		With(remote.PropOriginMessageID, cmp.Or(letter.Properties.Get(remote.PropOriginMessageID), m.OffsetMsgID))
	header := remote.SendHeader{
		ProducerGroup: group, Topic: remote.PopRetryV1.Topic(group, topic), DefaultTopic: names.AutoCreateTopic, DefaultTopicQueues: 1, Broker: r.node.broker,
		Flag: letter.Flag, SysFlag: letter.SysFlag & (remote.SysCompressed | remote.SysCompressionMask), BornTimestamp: letter.BornTimestamp,
		Properties: properties, MaxReconsumeTimes: new(math.MaxInt32),
	}
	_, err = a.session.Call(ctx, r.node.addr, remote.Command{Code: remote.SendMessageV2, Header: header, Body: letter.Body}, nil)
	if slices.Contains([]int{remote.FlushDiskTimeout, remote.FlushSlaveTimeout, remote.SlaveNotAvailable}, session.CodeOf(err)) {
		return nil // stored, which is all that a resend to a pulling group waits for
	}
	return err
}

func (r *resender) deleteTemporary(ctx context.Context) error {
	return forAll(ctx, r.temporary, func(ctx context.Context, name string) error {
		if err := r.admin.ask(ctx, r.node, remote.DeleteGroup, remote.DeleteGroupHeader{Group: name}, nil); err != nil {
			return fmt.Errorf("rocketmq: the temporary group %q is left on %s: %w", name, r.node, err)
		}
		return nil
	})
}

package admin

import (
	"context"
	"fmt"
	"maps"

	"github.com/rocketmqgo/rocketmq-go/internal/consume/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/route"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// resetAttempts is how often a member's own commit may overtake a reset on RocketMQ 4.
const resetAttempts = 5

// offsetMover puts a group at exact offsets on one master. It never gives the broker a time,
// which would take in the messages that have arrived since the offsets were found.
type offsetMover struct {
	client       *brokerClient
	node         node
	route        *route.Route
	group, topic string
}

func (o offsetMover) move(ctx context.Context, moves []Move) error {
	if len(moves) == 0 {
		return nil
	}
	if err := o.store(ctx, moves); err != nil {
		return err
	}
	o.client.noteRead(o.topic)
	markers := offsets.OnBrokers{Session: o.client.session, Group: o.group}
	// The offsets are moved whatever comes of this, and a marker that stays can only cause a replay.
	_ = forAll(ctx, changing(moves), func(ctx context.Context, m Move) error { return markers.AcceptReset(ctx, m.Queue, m.To) })
	return nil
}

// store commits the offsets, which is all that a stopped group needs, and then has the broker tell the members.
func (o offsetMover) store(ctx context.Context, moves []Move) error {
	s := o.client.session
	if o.route.IsStatic() {
		return staticTopic{s, o.route}.reset(ctx, o.group, moves)
	}
	for range resetAttempts {
		err := forAll(ctx, moves, func(ctx context.Context, m Move) error { return s.Commit(ctx, o.group, m.Queue, m.To) })
		if err != nil {
			return err
		}
		told, err := o.tellMembers(ctx, moves)
		if isCode(err, remote.ConsumerNotOnline) {
			return nil
		} else if err != nil {
			return err
		}
		overtaken := false
		for _, m := range moves {
			offset, listed := told[o.wireQueue(m)]
			if !listed { // it goes by the write queues
				return fmt.Errorf("the broker did not tell the members about %s; stop them and repeat the reset", m.Queue)
			}
			overtaken = overtaken || offset != m.To
		}
		if !overtaken {
			return nil
		}
	}
	return fmt.Errorf("the members' commits overtook the reset %d times; stop them and repeat it", resetAttempts)
}

// tellMembers returns the offsets that the members are told. RocketMQ 5 takes one queue's offset from each
// request. RocketMQ 4, and 5 without useServerSideResetOffset, ignore that, and see an unforced
// reset to the end: it hands the members the stored offsets of all queues, so one request is enough.
func (o offsetMover) tellMembers(ctx context.Context, moves []Move) (remote.QueueMap[int64], error) {
	all := remote.QueueMap[int64]{}
	for _, m := range moves {
		if _, done := all[o.wireQueue(m)]; done {
			continue
		}
		header := remote.ResetOffsetHeader{
			Topic: o.client.namespace.Wrap(o.topic), Group: o.client.namespace.Wrap(o.group), Timestamp: -1, QueueID: &m.Queue.ID, Offset: &m.To,
		}
		var told remote.OffsetTable
		if err := o.client.ask(ctx, o.node, remote.InvokeResetOffset, header, &told); err != nil {
			return nil, err
		}
		maps.Copy(all, told.Offsets)
		if _, listed := all[o.wireQueue(m)]; !listed {
			break
		}
	}
	return all, nil
}

func (o offsetMover) wireQueue(m Move) remote.MessageQueue {
	return remote.MessageQueue{Topic: o.client.namespace.Wrap(o.topic), Broker: o.node.broker, ID: m.Queue.ID}
}

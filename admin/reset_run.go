package admin

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/route"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// resetRun is one call about a group's offsets on a topic.
type resetRun struct {
	round
	client  *brokerClient
	group   *Group
	topic   string
	route   *route.Route
	masters nodes // of the topic
	holders nodes // the masters that have the group
}

func (run *resetRun) hasBroker(broker string) bool {
	return slices.ContainsFunc(run.masters, func(n node) bool { return n.broker == broker })
}

func (run *resetRun) movesOn(n node, moves []Move) []Move {
	return slices.DeleteFunc(slices.Clone(moves), func(m Move) bool { return run.route.Leader(m.Queue) != n.broker })
}

func (run *resetRun) mover(n node) offsetMover {
	return offsetMover{client: run.client, node: n, route: run.route, group: run.group.Name, topic: run.topic}
}

func (run *resetRun) ledger(n node) ledger {
	return ledger{run.client.session, run.group.Name, n.broker}
}

// ledgerKey is where the id of the last plan is kept. Another version of this record would hash another kind.
func (run *resetRun) ledgerKey() int {
	return resetKeys + int(crc32.ChecksumIEEE([]byte(resetTokenKind+" "+run.topic))%(resendKeys-resetKeys))
}

// standstill returns, for queues of one broker, the moves that leave the group where it is.
func (run *resetRun) standstill(ctx context.Context, queues []rocketmq.Queue) ([]Move, error) {
	stored, err := run.client.session.StoredOffsets(ctx, run.group.Name, queues)
	moves := make([]Move, len(queues))
	for i, q := range queues {
		moves[i] = Move{Queue: q, From: -1, To: -1}
		if offset, found := stored[q]; found {
			moves[i].From, moves[i].To = offset, offset
		}
	}
	return moves, err
}

// extents returns what the topic's queues on a broker hold, by queue.
func (run *resetRun) extents(ctx context.Context, n node) (map[rocketmq.Queue]QueueExtent, error) {
	extents, err := run.client.topicExtents(ctx, n, run.route)
	byQueue := map[rocketmq.Queue]QueueExtent{}
	for _, e := range extents {
		byQueue[e.Queue] = e
	}
	return byQueue, err
}

// find returns the moves to a time on one broker, unless they could not be made.
func (run *resetRun) find(ctx context.Context, n node, to time.Time) ([]Move, error) {
	s := run.client.session
	share := run.share(n)
	if share.Perm&remote.PermRead == 0 {
		return nil, fmt.Errorf("%q is closed to reading here: %w", run.topic, errors.ErrUnsupported)
	}
	moves, err := run.standstill(ctx, queuesLedBy(run.route, n.broker))
	if err != nil {
		return nil, err
	}
	extents, err := run.extents(ctx, n)
	if err != nil {
		return nil, err
	}
	err = forAll(ctx, pointers(moves), func(ctx context.Context, m *Move) (err error) {
		extent, listed := extents[m.Queue]
		if !listed {
			return fmt.Errorf("the name server lists %s, and the broker does not", m.Queue)
		}
		m.To, err = offsetIn(ctx, s, extent, to)
		return err
	})
	untold := func(m Move) bool { return m.Queue.ID >= share.WriteQueues }
	if err == nil && len(run.group.Members) > 0 && s.KnownVersion(n.addr) < remote.Version500 && slices.ContainsFunc(changing(moves), untold) {
		err = fmt.Errorf("RocketMQ 4 tells members only about the write queues, and there are more to read; stop the members first: %w", errors.ErrUnsupported)
	}
	return moves, err
}

func (run *resetRun) share(n node) remote.QueueData {
	for _, share := range run.route.Shares {
		if share.Broker == n.broker {
			return share
		}
	}
	return remote.QueueData{}
}

// checkReads is for a topic on which the group has no offset. It refuses if the group reads others, and not this one.
func (run *resetRun) checkReads(ctx context.Context) error {
	a, g := run.client, run.group
	var asking round
	asking.each(run.holders.where(func(n node) bool { return run.results[n] == nil }), func(n node) error {
		live, err := a.session.LiveGroup(ctx, g.Name, n.broker)
		if err != nil {
			return err
		}
		queues, err := a.progress(ctx, n, g.Name, "")
		asking.collect(func() {
			g.addLive(n, live)
			g.Queues = append(g.Queues, queues...)
		})
		return err
	})
	g.listTopics()
	_, ownRetries := names.PoppedTopic(run.topic, g.Name)
	switch {
	case ownRetries || run.topic == names.Retry(g.Name) || slices.Contains(g.Topics, run.topic):
		return nil
	case len(g.Topics) > 0:
		return invalid.Fieldf("Topic", "%q does not read %q, only %s; if it is about to, say that the topic is new to it", g.Name, run.topic, strings.Join(g.Topics, ", "))
	default:
		return asking.missing(nil)
	}
}

// apply checks the plan on every broker before it changes any. The brokers' locks are held.
func (run *resetRun) apply(ctx context.Context, plan ResetPlan) ([]Move, error) {
	left, repeated := map[node][]Move{}, false
	run.each(run.masters, func(n node) error {
		moves, applied, err := run.remaining(ctx, n, plan)
		run.collect(func() { left[n], repeated = moves, repeated || applied })
		return err
	})
	for _, n := range run.masters {
		if errors.Is(run.results[n], ErrPlanOutdated) {
			return nil, run.results[n]
		}
	}
	var made []Move
	run.each(run.masters, func(n node) error {
		if err := run.mover(n).move(ctx, changing(left[n])); err != nil {
			return err
		}
		run.collect(func() { made = append(made, left[n]...) })
		if CountMoved(run.movesOn(n, plan.Moves)) == 0 {
			return nil
		}
		err := run.ledger(n).write(ctx, run.ledgerKey(), plan.id)
		if isCode(err, remote.TopicNotExist) {
			// RocketMQ 5 has no retry topic for a group that has never run, so only a reset can have moved that group.
			run.collect(func() { repeated = repeated || CountMoved(left[n]) == 0 })
		} else if err != nil {
			return fmt.Errorf("its offsets are moved, but a repeat would move them again: %w", err)
		}
		return nil
	})
	sortMoves(made)
	if repeated && CountMoved(made) == 0 && run.err() == nil {
		return made, ErrAlreadyApplied
	}
	return made, run.err()
}

// remaining returns what is left to do of a plan on a broker, and whether it was applied there before.
func (run *resetRun) remaining(ctx context.Context, n node, plan ResetPlan) (moves []Move, applied bool, err error) {
	planned := run.movesOn(n, plan.Moves)
	queues := make([]rocketmq.Queue, len(planned))
	for i, m := range planned {
		queues[i] = m.Queue
	}
	if moves, err = run.standstill(ctx, queues); err != nil || CountMoved(planned) == 0 {
		return moves, false, err
	}
	last, err := run.ledger(n).read(ctx, run.ledgerKey())
	if err != nil || last == plan.id {
		return moves, err == nil, err
	}
	if last != plan.previous[n.broker] {
		return nil, false, fmt.Errorf("%w: %q was reset on %q since the preview", ErrPlanOutdated, plan.Group, plan.Topic)
	}
	extents, err := run.extents(ctx, n)
	if err != nil {
		return nil, false, err
	}
	for i, m := range planned {
		if m.From != m.To {
			extent := extents[m.Queue]
			if m.To > extent.MaxOffset {
				return nil, false, fmt.Errorf("%w: %s now ends at %d, before the offset %d", ErrPlanOutdated, m.Queue, extent.MaxOffset, m.To)
			}
			m.To = max(m.To, extent.MinOffset) // messages may have expired since, and RocketMQ 5 refuses their offsets
		}
		if moves[i], err = m.startingAt(moves[i].From); err != nil {
			return nil, false, err
		}
	}
	return moves, false, nil
}

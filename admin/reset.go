package admin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
)

// Times before and after every message, for [Reset].
var (
	Beginning = time.UnixMilli(0)
	End       = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)
)

// Reset says where a group is to go on in a topic.
type Reset struct {
	Group, Topic string

	// To selects, in each queue, the first message stored at or after it, or
	// else the queue's end. It must be set: see [Beginning] and [End].
	To time.Time

	// DryRun has [Admin.ResetOffsets] return the moves without making them.
	DryRun bool

	// NewTopic sets the start on a topic that the group does not read yet. Without it that
	// is refused, unless the group reads no topic at all: its offsets would show as lag for good.
	NewTopic bool
}

// resetAdmin moves a group's offsets.
type resetAdmin struct {
	*brokerClient
	groups *groupAdmin
}

// ResetOffsets moves a clustering group's offsets on a topic, back or forward,
// whether its members run or not. It returns a move for each queue. To ask
// someone first, use [Admin.PlanReset] and [Admin.ApplyReset].
//
// RocketMQ 5 tells a running member with its next pull. On an idle queue that
// is when its long poll ends.
func (a *resetAdmin) ResetOffsets(ctx context.Context, reset Reset) ([]Move, error) {
	defer a.running()()
	run, planned, err := a.plan(ctx, reset)
	if err != nil {
		return nil, err
	}
	if reset.DryRun {
		return planned, run.err()
	}
	var made []Move
	run.each(run.masters, func(n node) error {
		moves := run.movesOn(n, planned)
		wanted := changing(moves)
		if share := run.share(n); len(run.group.Members) > 0 && share.ReadQueues <= share.WriteQueues {
			wanted = moves // members may be past the offsets that they have committed
		}
		err := run.mover(n).move(ctx, wanted)
		if err == nil {
			run.collect(func() { made = append(made, moves...) })
		}
		return err
	})
	sortMoves(made)
	return made, run.err()
}

// PlanReset finds the offsets of a reset, and changes nothing.
func (a *resetAdmin) PlanReset(ctx context.Context, reset Reset) (ResetPlan, error) {
	defer a.running()()
	run, moves, err := a.plan(ctx, reset)
	if err != nil {
		return ResetPlan{}, err
	}
	plan := ResetPlan{Group: reset.Group, Topic: reset.Topic, id: 1 + rand.Int64N(math.MaxInt64), previous: map[string]int64{}}
	run.each(run.masters, func(n node) error {
		previous, err := run.ledger(n).read(ctx, run.ledgerKey())
		if err == nil {
			run.collect(func() { plan.previous[n.broker], plan.Moves = previous, append(plan.Moves, run.movesOn(n, moves)...) })
		}
		return err
	})
	sortMoves(plan.Moves)
	return plan, run.err()
}

// ApplyReset moves a group to the offsets of a plan, so it skips no message that
// has arrived since. A queue that the plan does not move is left alone, and so is one
// in which the group has by now got past what it was to skip. It returns a move for each queue.
//
// A plan is applied once, by whichever client: a repeat fails with [ErrAlreadyApplied], or finishes
// the brokers that failed. If another plan was applied meanwhile, or an offset went back, it fails with [ErrPlanOutdated].
func (a *resetAdmin) ApplyReset(ctx context.Context, plan ResetPlan) ([]Move, error) {
	defer a.running()()
	if err := plan.check(); err != nil {
		return nil, err
	}
	run, err := a.begin(ctx, plan.Group, plan.Topic)
	if err != nil {
		return nil, err
	}
	for _, m := range plan.Moves {
		if !slices.Contains(run.route.Subscribe, m.Queue) && run.hasBroker(run.route.Leader(m.Queue)) {
			return nil, fmt.Errorf("%w: %s can no longer be read", ErrPlanOutdated, m.Queue)
		}
	}
	for _, broker := range sortedKeys(plan.previous) {
		if !run.hasBroker(broker) {
			_ = run.note(node{broker: broker}, fmt.Errorf("%w: it has left the topic's route", rocketmq.ErrBrokerUnavailable))
		}
	}
	for _, n := range run.masters { // one after the other, so that two calls cannot each hold what the other waits for
		if _, previewed := plan.previous[n.broker]; !previewed {
			_ = run.note(n, errors.New("it was not in the preview, so its offsets stay"))
		}
		if run.results[n] == nil && CountMoved(run.movesOn(n, plan.Moves)) > 0 {
			if _, unlock, err := run.ledger(n).lock(ctx, run.ledgerKey()); run.note(n, err) == nil {
				defer unlock()
			}
		}
	}
	return run.apply(ctx, plan)
}

// plan returns the moves of the brokers that answered.
func (a *resetAdmin) plan(ctx context.Context, reset Reset) (*resetRun, []Move, error) {
	if reset.To.Before(Beginning) {
		return nil, nil, invalid.Fieldf("To", "it is not set, or is before 1970")
	}
	run, err := a.begin(ctx, reset.Group, reset.Topic)
	if err != nil {
		return nil, nil, err
	}
	var planned []Move
	run.each(run.masters, func(n node) error {
		moves, err := run.find(ctx, n, reset.To)
		if err == nil {
			run.collect(func() { planned = append(planned, moves...) })
		}
		return err
	})
	sortMoves(planned)
	switch {
	case len(planned) == 0 || slices.ContainsFunc(planned, func(m Move) bool { return m.From >= 0 }):
	case !isApplicationGroup(run.group.Name): // it cannot be deleted, so nothing would end its lag
		err = invalid.Fieldf("Group", "RocketMQ keeps the group %q for itself, and it does not read %q", run.group.Name, run.topic)
	case !reset.NewTopic:
		err = run.checkReads(ctx)
	}
	return run, planned, err
}

// begin finds the topic and the group, and refuses what cannot be reset.
func (a *resetAdmin) begin(ctx context.Context, name, topic string) (*resetRun, error) {
	all, route, err := a.topicNodes(ctx, topic)
	if err != nil {
		return nil, err
	}
	run := &resetRun{client: a.brokerClient, topic: a.namespace.Strip(topic), route: route, masters: all.masters()}
	var search round
	cluster, group, err := a.groups.findGroup(ctx, &search, name)
	if err != nil {
		return nil, err
	}
	run.group, run.holders = group, cluster.masters().where(func(n node) bool { return slices.Contains(group.Brokers, n.broker) })
	for _, n := range run.masters {
		if run.note(n, search.results[n]) == nil && !slices.Contains(group.Brokers, n.broker) {
			_ = run.note(n, fmt.Errorf("%w: create %q here first", rocketmq.ErrGroupNotFound, name))
		}
	}
	if a.groups.readLive(ctx, &run.round, run.masters, group); group.Broadcasting {
		return nil, fmt.Errorf("rocketmq: the members of %q broadcast, and each keeps its own offsets: %w", name, errors.ErrUnsupported)
	}
	if route.IsStatic() && len(group.Members) > 0 {
		return nil, fmt.Errorf("rocketmq: brokers do not tell members of a reset on a static topic; stop those of %q first: %w", name, errors.ErrUnsupported)
	}
	return run, nil
}

func pointers[T any](items []T) []*T {
	each := make([]*T, len(items))
	for i := range items {
		each[i] = &items[i]
	}
	return each
}

package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
)

// ErrPlanOutdated means that a node no longer has the old values of a [Plan], and so was left alone.
var ErrPlanOutdated = errors.New("rocketmq: the plan is outdated")

// Plan is a change that has been worked out and not yet made. Show it, and give
// it to [Admin.Apply]. Editing its fields does not alter what it does.
//
// A call that makes a plan changes nothing. If some nodes do not answer, it returns
// a plan for the others, with an error that matches [ErrPartial].
type Plan struct {
	Nodes    []NodePlan `json:"nodes"`    // those that answered
	Warnings []string   `json:"warnings"` // what to know before agreeing, in sentences

	stages [][]step // a stage begins when the one before it has ended
	inTurn bool     // a stage takes its nodes one at a time
}

// NodePlan is what a [Plan] does to one node. It has no Changes if the node is already as it should be.
type NodePlan struct {
	Node    string   `json:"node"` // as in [Result]
	Addr    string   `json:"addr"`
	Changes []Change `json:"changes"`
}

// Change is one value before and after. A secret is [Hidden] in both.
type Change struct {
	Setting string `json:"setting"`
	Old     string `json:"old"`
	New     string `json:"new"`
}

// Hidden stands in for a secret.
const Hidden = "(hidden)"

func (c Change) String() string { return fmt.Sprintf("%s from %q to %q", c.Setting, c.Old, c.New) }

// Empty reports whether the plan changes nothing.
func (p *Plan) Empty() bool {
	return !slices.ContainsFunc(p.Nodes, func(n NodePlan) bool { return len(n.Changes) > 0 })
}

func (p *Plan) warn(warnings ...string) {
	for _, warning := range warnings {
		if !slices.Contains(p.Warnings, warning) {
			p.Warnings = append(p.Warnings, warning)
		}
	}
}

// An editor reads a node, and says what separates it from the wanted state.
// It runs three times: for the plan, just before the write, and to check the write.
type editor func(ctx context.Context, n node) (edit, error)

// edit is an editor's answer.
type edit struct {
	changes  []Change
	warnings []string
	write    func(ctx context.Context) error
}

// compare notes a change if the two values differ, and reports whether they do.
func (e *edit) compare(setting string, old, wanted any) bool {
	change := Change{Setting: setting, Old: fmt.Sprint(old), New: fmt.Sprint(wanted)}
	if change.Old != change.New {
		e.changes = append(e.changes, change)
	}
	return change.Old != change.New
}

func (e *edit) warnf(format string, args ...any) {
	e.warnings = append(e.warnings, fmt.Sprintf(format, args...))
}

// step is one node's part in a plan.
type step struct {
	node    node
	editor  editor
	changes []Change
	err     error // why the node could not be read
}

// newPlan makes a plan of one stage.
func newPlan(ctx context.Context, r *round, all nodes, read editor) (*Plan, error) {
	p := new(Plan)
	if err := p.addStage(ctx, r, all, read); err != nil {
		return nil, err
	}
	return p.finish(r)
}

// addStage fails if the change is invalid for any node, since making it on the others alone is not what was asked.
func (p *Plan) addStage(ctx context.Context, r *round, all nodes, read editor) error {
	edits := map[node]edit{}
	r.each(all, func(n node) error {
		e, err := read(ctx, n)
		r.collect(func() { edits[n] = e })
		return err
	})
	var stage []step
	for _, n := range all {
		e, err := edits[n], r.results[n]
		if errors.Is(err, rocketmq.ErrInvalid) {
			return &NodesError{Failed: []Result{{Node: n.String(), Addr: n.addr, Err: err}}}
		}
		stage = append(stage, step{node: n, editor: read, changes: slices.Clone(e.changes), err: err})
		if err == nil {
			p.Nodes = append(p.Nodes, NodePlan{Node: n.String(), Addr: n.addr, Changes: e.changes})
			p.warn(e.warnings...)
		}
	}
	p.stages = append(p.stages, stage)
	return nil
}

// finish gives no plan if none of its nodes answered.
func (p *Plan) finish(r *round) (*Plan, error) {
	if len(p.Nodes) == 0 {
		return nil, r.missing(nil)
	}
	return p, r.err()
}

// planAdmin carries out plans.
type planAdmin struct {
	*runningCalls
}

// Apply makes the changes of a plan that this Admin made, and no others. It reads
// each node first, and leaves one that has changed meanwhile with [ErrPlanOutdated].
// It reads each again afterwards, because brokers answer "done" to values that they ignore.
// A node that did not answer for the plan fails again. A plan is safe to apply twice.
func (a *planAdmin) Apply(ctx context.Context, plan *Plan) ([]Result, error) {
	defer a.running()()
	if plan == nil || len(plan.stages) == 0 {
		return nil, invalid.Fieldf("Plan", "it was not made by an Admin")
	}
	var r round
	for _, stage := range plan.stages {
		var all nodes
		for _, s := range stage {
			all = append(all, s.node)
			_ = r.note(s.node, s.err)
		}
		atOnce := len(all)
		if plan.inTurn {
			atOnce = 1
		}
		for some := range slices.Chunk(all, max(atOnce, 1)) {
			r.each(some, func(n node) error {
				s := stage[slices.Index(all, n)]
				err := s.apply(ctx)
				if err == nil && len(s.changes) == 0 {
					r.remark(n, "nothing to change")
				}
				return err
			})
		}
		if slices.ContainsFunc(all.masters(), func(n node) bool { return r.results[n] != nil }) {
			break
		}
	}
	return r.outcome()
}

func (s step) apply(ctx context.Context) error {
	before, err := s.editor(ctx, s.node)
	if err != nil || len(before.changes) == 0 {
		return err
	}
	for _, change := range before.changes {
		if !slices.Contains(s.changes, change) {
			return fmt.Errorf("%w: it would now change %v", ErrPlanOutdated, change)
		}
	}
	if err := before.write(ctx); err != nil {
		return err
	}
	after, err := s.editor(ctx, s.node)
	if errors.Is(err, rocketmq.ErrAccessDenied) {
		return nil // the change was to the caller's own password or rights
	} else if err != nil {
		return fmt.Errorf("it accepted the change, but cannot be read again: %w", err)
	}
	var ignored []string
	for _, change := range after.changes {
		ignored = append(ignored, fmt.Sprintf("%s is %q and not %q", change.Setting, change.Old, change.New))
	}
	if len(ignored) > 0 {
		return fmt.Errorf("it did not take the change: %s", strings.Join(ignored, ", "))
	}
	return nil
}

// named keeps the nodes of the brokers with those names, and the nodes at those addresses. No name means all.
func (all nodes) named(wanted []string) (nodes, error) {
	is := func(n node, name string) bool {
		name = strings.TrimSpace(name)
		return name != "" && (n.broker == name || n.addr == name)
	}
	for _, name := range wanted {
		if !slices.ContainsFunc(all, func(n node) bool { return is(n, name) }) {
			return nil, invalid.Fieldf("Brokers", "there is no %q, only %q", name, all.masters())
		}
	}
	return all.where(func(n node) bool {
		return len(wanted) == 0 || slices.ContainsFunc(wanted, func(name string) bool { return is(n, name) })
	}), nil
}

// override sets a value to what an optional field holds, if it holds anything.
func override[T any](value, optional *T) {
	if optional != nil {
		*value = *optional
	}
}

// pinned copies an optional field, so that a plan does not follow what the caller does to it later.
func pinned[T any](optional *T) *T {
	if optional == nil {
		return nil
	}
	return new(*optional)
}

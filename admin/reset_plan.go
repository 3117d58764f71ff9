package admin

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
)

// ErrAlreadyApplied means that a [ResetPlan] was applied before, and that nothing was changed now.
var ErrAlreadyApplied = errors.New("rocketmq: this reset was made already")

// Move is the change to a group's offset in one queue. From equals To where nothing moves.
type Move struct {
	Queue rocketmq.Queue `json:"queue"`
	From  int64          `json:"from"` // -1 if the group had no offset
	To    int64          `json:"to"`
}

// CountMoved returns the number of queues whose offset changes.
func CountMoved(moves []Move) int { return len(changing(moves)) }

func changing(moves []Move) []Move {
	return slices.DeleteFunc(slices.Clone(moves), func(m Move) bool { return m.From == m.To })
}

func sortMoves(moves []Move) {
	slices.SortFunc(moves, func(x, y Move) int { return x.Queue.Compare(y.Queue) })
}

// startingAt returns what is left to do of a planned move, now that the group is at offset.
func (m Move) startingAt(offset int64) (Move, error) {
	switch {
	case m.From == m.To || offset == m.To:
		m.To = offset
	case offset < m.From || m.From < 0 && offset >= 0:
		return m, fmt.Errorf("%w: the offset in %s was set to %d since the preview", ErrPlanOutdated, m.Queue, offset)
	case m.From < m.To: // a skip takes no group back
		m.To = max(m.To, offset)
	}
	m.From = offset
	return m, nil
}

// ResetPlan is the preview of a reset. [Admin.PlanReset] makes it, and [Admin.ApplyReset] carries it out.
type ResetPlan struct {
	Group, Topic string
	Moves        []Move // by queue

	id       int64
	previous map[string]int64 // by broker: the id of the last plan that was applied there
}

const resetTokenKind = "reset1"

type resetToken struct {
	Group, Topic string
	Moves        []Move
	ID           int64
	Previous     map[string]int64
}

// Token returns the plan as text for a URL or a form. It is not signed: whoever can apply it could make any other.
func (p ResetPlan) Token() string {
	return encodeToken(resetTokenKind, resetToken{p.Group, p.Topic, p.Moves, p.id, p.previous})
}

// ParseResetPlan reads a [ResetPlan.Token].
func ParseResetPlan(token string) (ResetPlan, error) {
	var t resetToken
	if err := decodeToken(resetTokenKind, token, &t); err != nil {
		return ResetPlan{}, err
	}
	plan := ResetPlan{t.Group, t.Topic, t.Moves, t.ID, t.Previous}
	return plan, plan.check()
}

func (p ResetPlan) check() error {
	return cmp.Or(
		invalid.Unless(p.id > 0, "Plan", "it does not come from a preview"),
		invalid.Unless(!slices.ContainsFunc(p.Moves, func(m Move) bool { return m.To < 0 }), "Plan", "it has a negative offset"),
	)
}

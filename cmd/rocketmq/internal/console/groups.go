package console

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/rocketmqgo/rocketmq-go/admin"
)

type groupPages struct {
	admin   *admin.Admin
	history *history
}

type groupRow struct {
	admin.Group
	Trend chart
}

var groupFigures = map[string]func(groupRow) float64{
	"members": func(g groupRow) float64 { return float64(len(g.Members)) },
	"lag":     func(g groupRow) float64 { return float64(g.Lag) },
	"produce": func(g groupRow) float64 { return g.ProduceTPS },
	"consume": func(g groupRow) float64 { return g.ConsumeTPS },
}

func (p groupPages) list(ctx context.Context, f form) (any, error) {
	all := catalog[groupRow]{figures: groupFigures, describe: func(names ...string) (rows []groupRow, err error) {
		groups, err := p.admin.DescribeGroups(ctx, names...)
		for _, g := range groups {
			rows = append(rows, groupRow{Group: g})
		}
		return rows, err
	}}
	var namesErr, ranksErr error
	if all.names, namesErr = p.admin.GroupNames(ctx); !usable(namesErr) {
		return nil, namesErr
	}
	if f.Get("sort") == "lag" {
		all.ranks, ranksErr = p.admin.GroupLags(ctx)
	}
	t, err := all.table(f)
	for i, row := range t.Rows { // only now, as sorting may describe more than are shown
		t.Rows[i].Trend = lagChart(p.history.with(row.Group, err))
	}
	return result(t, worse(worse(namesErr, ranksErr), err))
}

func (p groupPages) one(ctx context.Context, f form) (any, error) {
	g, err := p.admin.Group(ctx, f.Get("name"))
	if !usable(err) {
		return nil, err
	}
	if len(g.Topics) > 0 {
		f.values.Set(resetTopicField.Name, g.Topics[0])
	}
	points := p.history.with(g, err)
	return struct {
		admin.Group
		LagChart, RateChart chart
	}{g, lagChart(points), rateChart(points)}, err
}

func (p groupPages) create(ctx context.Context, f form) (string, error) {
	results, err := p.admin.CreateGroup(ctx, f.Get("name"))
	outcome := "existed"
	if slices.ContainsFunc(results, func(r admin.Result) bool { return !r.Existed }) {
		outcome = "created"
	}
	return link("/groups/show", "name", f.Get("name"), outcome, "1"), err
}

func (p groupPages) previewReset(ctx context.Context, f form) (any, error) {
	to, err := f.moment(resetTimeField)
	if err != nil {
		return nil, err
	}
	plan, err := p.admin.PlanReset(ctx, admin.Reset{Group: f.Get("group"), Topic: f.Get("topic"), To: to, NewTopic: f.Count("new") > 0})
	return result(struct {
		admin.ResetPlan
		To     string
		Moving int
	}{plan, f.pinned(to), admin.CountMoved(plan.Moves)}, err)
}

func (p groupPages) reset(ctx context.Context, f form) (string, error) {
	plan, err := admin.ParseResetPlan(f.Get("plan"))
	if err != nil {
		return "", err
	}
	moves, err := p.admin.ApplyReset(ctx, plan)
	if errors.Is(err, admin.ErrAlreadyApplied) {
		return link("/groups/show", "name", plan.Group, "repeated", "1"), nil
	}
	return link("/groups/show", "name", plan.Group, "moved", strconv.Itoa(admin.CountMoved(moves))), err
}

package console

import (
	"context"
	"strconv"
	"time"

	"github.com/rocketmqgo/rocketmq-go/admin"
)

func (c *Console) cluster(ctx context.Context, _ form) (any, error) {
	brokers, err := c.admin.Brokers(ctx)
	data := struct {
		Brokers                []admin.Broker
		Nodes, Up              int
		ProduceTPS, ConsumeTPS float64
	}{Brokers: brokers}
	for _, b := range brokers {
		data.ProduceTPS += b.ProduceTPS
		data.ConsumeTPS += b.ConsumeTPS
		for _, n := range b.Nodes {
			if data.Nodes++; n.Up {
				data.Up++
			}
		}
	}
	return result(data, err)
}

func (c *Console) topics(ctx context.Context, _ form) (any, error) {
	topics, err := c.admin.Topics(ctx)
	return result(struct{ Topics []admin.Topic }{topics}, err)
}

func (c *Console) topic(ctx context.Context, f form) (any, error) {
	return result(c.admin.Topic(ctx, f.Get("name")))
}

func (c *Console) groups(ctx context.Context, _ form) (any, error) {
	type row struct {
		admin.Group
		Trend chart
	}
	groups, err := c.admin.Groups(ctx)
	var rows []row
	for _, g := range groups {
		rows = append(rows, row{g, lagChart(c.history.with(g, err))})
	}
	return result(struct{ Groups []row }{rows}, err)
}

func (c *Console) group(ctx context.Context, f form) (any, error) {
	g, err := c.admin.Group(ctx, f.Get("name"))
	points := c.history.with(g, err)
	return result(struct {
		admin.Group
		LagChart, RateChart chart
	}{g, lagChart(points), rateChart(points)}, err)
}

func (c *Console) createGroup(ctx context.Context, f form) (string, error) {
	_, err := c.admin.CreateGroup(ctx, f.Get("name"))
	return link("/groups/show", "name", f.Get("name"), "created", "1"), err
}

func (c *Console) resetOffsets(ctx context.Context, f form, dryRun bool) (time.Time, []admin.Move, error) {
	to, err := f.moment("to")
	if err != nil {
		return to, nil, err
	}
	moves, err := c.admin.ResetOffsets(ctx, admin.Reset{Group: f.Get("group"), Topic: f.Get("topic"), To: to, DryRun: dryRun})
	return to, moves, err
}

func (c *Console) previewReset(ctx context.Context, f form) (any, error) {
	to, moves, err := c.resetOffsets(ctx, f, true)
	return result(struct {
		Moves []admin.Move
		To    string // fixed, so that "1h" means at the confirmation what it meant here
	}{moves, to.UTC().Format(time.RFC3339Nano)}, err)
}

func (c *Console) reset(ctx context.Context, f form) (string, error) {
	_, moves, err := c.resetOffsets(ctx, f, false)
	return link("/groups/show", "name", f.Get("group"), "moved", strconv.Itoa(len(moves))), err
}

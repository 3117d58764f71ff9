package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
)

// groupCommands are those under "group".
type groupCommands struct{ *app }

func (a groupCommands) groupCommand() *cobra.Command {
	return family("group", "List, show, create, update, delete and reset consumer groups",
		a.adminCommand("list", "List the consumer groups with their lag", a.listGroups),
		a.adminCommand("show GROUP", "Show a group's members, subscriptions and lag in each queue, and why it is behind", a.showGroup),
		a.adminCommand("create NAME", "Create a consumer group on every broker", a.createGroup),
		updateGroupCommand(a.app),
		a.destructive(a.adminCommand("delete GROUP", "Delete a group with its offsets, retries and dead letters", a.deleteGroup)),
		a.destructive(a.resetCommand()),
	)
}

func (a groupCommands) listGroups(ctx context.Context, client *admin.Admin, _ []string) error {
	groups, err := await(a.app, "reading the groups", func() ([]admin.Group, error) { return client.Groups(ctx) })
	return show(a.app, groups, err, func() { a.print(groupTable(err != nil, groups...)) })
}

func groupTable(partial bool, groups ...admin.Group) *table {
	t := newTable("GROUP", "MEMBERS", "LAG", "PRODUCE/S", "CONSUME/S", "HANDLED/S", "FAILED/S", "TOPICS", "NOTE")
	for _, g := range groups {
		var notes []string
		if g.Broadcasting {
			notes = append(notes, "broadcasting")
		}
		if g.Pop {
			notes = append(notes, "POP", "leased: "+human.Counted(g, g.Leased, digits))
		}
		if g.Disabled() {
			notes = append(notes, "CONSUMING DISABLED")
		}
		if g.Inconsistent {
			notes = append(notes, "INCONSISTENT SUBSCRIPTIONS")
		}
		t.row(g.Name, len(g.Members), human.Lag(g, partial, digits), human.Rate(g.ProduceTPS), human.Rate(g.ConsumeTPS),
			human.Handled(g.Rates), human.Failed(g.Rates), list(g.Topics), list(notes))
	}
	return t
}

func digits(n int64) string { return strconv.FormatInt(n, 10) }

func (a groupCommands) showGroup(ctx context.Context, client *admin.Admin, args []string) error {
	g, err := await(a.app, "reading the group", func() (admin.Group, error) { return client.Group(ctx, args[0]) })
	return show(a.app, g, err, func() {
		tables := []*table{groupTable(err != nil, g)}
		if causes := human.Behind(g); len(causes) > 0 {
			behind := newTable("WHAT HOLDS IT UP")
			for _, cause := range causes {
				behind.row(cause)
			}
			tables = append(tables, behind)
		}
		if len(g.Members) > 0 {
			tables = append(tables, memberTable(g))
		}
		if len(g.Queues) > 0 {
			tables = append(tables, queueTable(g))
		}
		tables = append(tables, groupSettingsTable(g))
		if a.print(tables...); g.Uncounted != "" {
			a.notef("Leases may be missing: %s.", g.Uncounted)
		}
	})
}

func memberTable(g admin.Group) *table {
	t := newTable("MEMBER", "ADDRESS", "LANGUAGE", "QUEUES", "SUBSCRIPTIONS", "HANDLED/S", "FAILED/S", "NOTE")
	for _, m := range g.Members {
		if m.Silence == "" {
			t.row(m.ClientID, m.Addr, m.Language, human.Queues(g, m), list(m.Subscriptions), human.Handled(m.Rates), human.Failed(m.Rates), m.Idle)
		} else {
			t.row(m.ClientID, m.Addr, m.Language, "", "", "", "", "no answer: "+m.Silence)
		}
	}
	return t
}

// queueTable names each queue's member or, as a POP group shares its queues, counts its leases.
func queueTable(g admin.Group) *table {
	heading, cell := "MEMBER", func(p admin.Progress) string { return p.Owner }
	if g.Pop {
		heading, cell = "LEASED", func(p admin.Progress) string { return human.Counted(g, p.Leased, digits) }
	}
	t := newTable("TOPIC", "BROKER", "QUEUE", "BROKER OFFSET", "GROUP OFFSET", "LAG", "LAST CONSUMED MESSAGE", heading, "OLDEST UNSETTLED", "STATE")
	for _, p := range g.Queues {
		t.row(p.Queue.Topic, p.Queue.Broker, p.Queue.ID, p.BrokerOffset, p.ConsumerOffset, human.Counted(g, p.Lag, digits), human.Time(p.LastConsumed),
			cell(p), human.Oldest(g, p), human.QueueState(g, p))
	}
	return t
}

func (a groupCommands) createGroup(ctx context.Context, client *admin.Admin, args []string) error {
	return a.showResults(await(a.app, "creating", func() ([]admin.Result, error) { return client.CreateGroup(ctx, args[0]) }))
}

func (a groupCommands) deleteGroup(ctx context.Context, client *admin.Admin, args []string) error {
	g, err := client.Group(ctx, args[0])
	if !usable(err) {
		return err
	}
	lag := human.Lag(g, err != nil, func(n int64) string { return human.Count(n, "message") })
	if err := a.confirm(ctx, "Delete the group %q (lag: %s) with its offsets, retries and dead letters?", g.Name, lag); err != nil {
		return err
	}
	return a.showResults(await(a.app, "deleting", func() ([]admin.Result, error) { return client.DeleteGroup(ctx, args[0]) }))
}

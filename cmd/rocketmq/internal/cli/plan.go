package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
)

// planner works out the change that a command's arguments ask for.
type planner func(ctx context.Context, client *admin.Admin, args []string) (*admin.Plan, error)

// planReport is the JSON of a command that makes a plan. It has no results unless the plan was applied.
type planReport struct {
	Plan     []admin.NodePlan `json:"plan"`
	Warnings []string         `json:"warnings"`
	Results  []outcome        `json:"results"`
}

// planCommand makes a command that shows a plan, asks, and applies that same plan.
func (a *app) planCommand(use, short string, makePlan planner) *cobra.Command {
	var dryRun bool
	c := a.destructive(a.adminCommand(use, short, func(ctx context.Context, client *admin.Admin, args []string) error {
		plan, err := makePlan(ctx, client, args)
		if !usable(err) {
			return err
		}
		report := planReport{Plan: plan.Nodes, Warnings: plan.Warnings}
		if dryRun || plan.Empty() {
			return show(a, report, err, func() { a.printf("%s", planText(plan, err)) })
		}
		if !a.yes || !a.json {
			fmt.Fprint(a.log, planText(plan, err))
		}
		if err != nil {
			a.notef("These will be left as they are: %s", strings.TrimPrefix(human.Error(err), "partial result: "))
		}
		if err := a.confirm(ctx, "Make these changes?"); err != nil {
			return err
		}
		results, err := await(a, "making the changes", func() ([]admin.Result, error) { return client.Apply(ctx, plan) })
		var t *table
		report.Results, t = describeResults(results)
		_ = show(a, report, nil, func() { a.print(t) })
		return err
	}))
	c.Flags().BoolVar(&dryRun, "dry-run", false, "show the changes and make none")
	return c
}

// planText takes the error that came with the plan.
func planText(plan *admin.Plan, err error) string {
	t := newTable("NODE", "ADDRESS", "SETTING", "OLD", "NEW")
	for _, n := range plan.Nodes {
		if len(n.Changes) == 0 {
			t.row(n.Node, n.Addr, "no change", "", "")
		}
		for _, change := range n.Changes {
			t.row(n.Node, n.Addr, change.Setting, change.Old, change.New)
		}
	}
	text := t.text()
	for _, warning := range plan.Warnings {
		text += "Warning: " + human.Line(warning) + "\n"
	}
	if plan.Empty() && err == nil {
		text += "Nothing to change.\n"
	} else if plan.Empty() {
		text += "Nothing to change on the nodes that answered.\n"
	}
	return text
}

// words tidies a list that was typed with spaces or a trailing comma.
func words(items []string) []string { return strings.Fields(strings.Join(items, " ")) }

// brokerChoice is the flag that confines a change to some brokers.
type brokerChoice struct {
	flag  *pflag.Flag
	typed []string
}

func (b *brokerChoice) addFlag(c *cobra.Command, usage string) {
	c.Flags().StringSliceVar(&b.typed, "broker", nil, usage)
	b.flag = c.Flags().Lookup("broker")
}

// names refuses an empty flag, as from a shell variable that is not set, which would mean all brokers.
func (b *brokerChoice) names() ([]string, error) {
	if b.flag.Changed && len(words(b.typed)) == 0 {
		return nil, usagef("--broker names no broker")
	}
	return words(b.typed), nil
}

// given returns a flag's value if it is on the command line, and else nil.
func given[T any](c *cobra.Command, name string, get func(*pflag.FlagSet, string) (T, error)) *T {
	value, err := get(c.Flags(), name)
	if err != nil || !c.Flags().Changed(name) {
		return nil
	}
	return &value
}

func givenBool(c *cobra.Command, name string) *bool { return given(c, name, (*pflag.FlagSet).GetBool) }

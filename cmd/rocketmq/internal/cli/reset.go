package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
)

// resetting is one run of "group reset".
type resetting struct {
	*app
	admin.Reset
}

func (a groupCommands) resetCommand() *cobra.Command {
	run := &resetting{app: a.app}
	c := a.adminCommand("reset GROUP TOPIC", "Move a group's offsets to a time, whether it runs or not", run.reset)
	c.Flags().Var(moment{&run.To}, "to", "go on from the first message at or after this time: "+human.MomentForms)
	c.Flags().BoolVar(&run.DryRun, "dry-run", false, "show the moves and make none")
	c.Flags().BoolVar(&run.NewTopic, "new-topic", false, "set the start on a topic that the group does not read yet")
	_ = c.MarkFlagRequired("to")
	return c
}

func (r *resetting) reset(ctx context.Context, client *admin.Admin, args []string) error {
	r.Group, r.Topic = args[0], args[1]
	plan, err := await(r.app, "finding the offsets", func() (admin.ResetPlan, error) { return client.PlanReset(ctx, r.Reset) })
	if invalid, ok := errors.AsType[*rocketmq.InvalidError](err); ok && invalid.Field == "Topic" && r.Topic != "" {
		return fmt.Errorf("%w (--new-topic)", err)
	} else if !usable(err) {
		return err
	}
	if !r.To.Equal(admin.Beginning) && !r.To.Equal(admin.End) {
		r.notef("The group is to go on from %s.", human.PreciseTime(r.To))
	}
	if r.DryRun || admin.CountMoved(plan.Moves) == 0 {
		return r.showMoves(plan.Moves, "would move", err)
	}
	if !r.yes {
		fmt.Fprint(r.log, moveTable(plan.Moves).text())
		if err != nil {
			r.notef("%s", human.Error(err))
		}
	}
	if err := r.confirm(ctx, "Move the offsets of %q in %s of %q?", r.Group, human.Count(admin.CountMoved(plan.Moves), "queue"), r.Topic); err != nil {
		return err
	}
	moves, err := await(r.app, "resetting", func() ([]admin.Move, error) { return client.ApplyReset(ctx, plan) })
	return r.showMoves(moves, "moved", err)
}

func (r *resetting) showMoves(moves []admin.Move, verb string, err error) error {
	return show(r.app, moves, err, func() {
		r.print(moveTable(moves))
		switch moved := admin.CountMoved(moves); {
		case moved > 0:
			r.printf("%d of %s %s.\n", moved, human.Count(len(moves), "queue"), verb)
		case err != nil:
			r.printf("Nothing to move on the brokers shown. The others failed.\n")
		default:
			r.printf("Nothing to move: the group is there already.\n")
		}
	})
}

func moveTable(moves []admin.Move) *table {
	t := newTable("BROKER", "QUEUE", "FROM", "TO", "EFFECT")
	for _, m := range moves {
		t.row(m.Queue.Broker, m.Queue.ID, human.Offset(m.From), m.To, human.Effect(m))
	}
	return t
}

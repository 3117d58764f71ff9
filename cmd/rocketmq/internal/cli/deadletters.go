package cli

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
)

func (a messageCommands) deadLetterCommand() *cobra.Command {
	return family("dlq", "List and resend a group's dead letters",
		a.browseCommand("list GROUP", "List the messages that a group gave up on, and which were resent",
			messageSource{(*admin.Admin).DeadLetters, (*admin.Admin).DeadLetterPage}, column{"RESENT", resentAt}),
		a.destructive(resendCommand(a.app)),
	)
}

func resentAt(m *admin.Message) string {
	if m.Resent.IsZero() {
		return ""
	}
	return human.Time(m.Resent)
}

// resending is one run of "dlq resend".
type resending struct {
	*app
	admin.ResendSpec
	client *admin.Admin
}

func resendCommand(a *app) *cobra.Command {
	run := resending{app: a}
	var all bool
	c := a.adminCommand("resend GROUP [ID...]", "Deliver dead letters once more, to their group alone", func(ctx context.Context, client *admin.Admin, args []string) error {
		run.client, run.Group = client, args[0]
		ids := args[1:]
		switch selected := all || run.Span != (admin.Span{}); {
		case selected == (len(ids) > 0):
			return usagef("give either ids, or --all, or --from and --to")
		case human.IsEmptySpan(run.Span):
			return usagef(emptySpan)
		case selected:
			return run.bySpan(ctx)
		default:
			return run.byID(ctx, ids)
		}
	})
	spanFlags(c, &run.Span)
	c.Flags().BoolVar(&all, "all", false, "every dead letter")
	c.Flags().BoolVar(&run.Again, "again", false, "also those that were resent before")
	return c
}

func (r resending) bySpan(ctx context.Context) error {
	read, stop := r.progress("counting the dead letters")
	plan, err := r.client.PlanResend(ctx, r.ResendSpec, read.Store)
	if stop(); errors.Is(err, admin.ErrPartial) {
		return fmt.Errorf("nothing was resent, as some dead letters cannot be read: %s", human.Error(err))
	} else if err != nil {
		return err
	}
	return r.confirmAndResend(ctx, plan.Letters, plan.ResentBefore, func(progress func(int64)) (int64, error) {
		return r.client.ApplyResend(ctx, plan, progress)
	})
}

func (r resending) byID(ctx context.Context, ids []string) error {
	letters, err := await(r.app, "finding the dead letters", func() ([]*admin.Message, error) { return r.find(ctx, ids) })
	if err != nil {
		return err
	}
	var before int64
	for _, m := range letters {
		if !m.Resent.IsZero() {
			before++
			r.notef("%s was resent at %s.", m.ID, human.Time(m.Resent))
		}
	}
	letters = slices.DeleteFunc(letters, func(m *admin.Message) bool { return !m.Resent.IsZero() && !r.Again })
	return r.confirmAndResend(ctx, int64(len(letters)), before, func(func(int64)) (int64, error) {
		resent, err := r.client.ResendAgain(ctx, letters...)
		return int64(resent), err
	})
}

// find returns the newest letter of each message. A message has several if it failed again after a resend.
// An ID alone does not tell messages apart: RocketMQ 4 gives one to all those of a Java 5 batch.
func (r resending) find(ctx context.Context, ids []string) (letters []*admin.Message, _ error) {
	type identity struct {
		id, topic, tag, keys string
		body                 [sha256.Size]byte
	}
	places := map[identity]int{}
	for _, id := range ids {
		copies, err := r.client.FindByID(ctx, admin.DeadLetterTopic(r.Group), id)
		if len(copies) == 0 {
			return nil, fmt.Errorf("among the dead letters of %q: %w", r.Group, err)
		} else if err != nil {
			r.notef("There may be more letters with the id %s: %s", id, human.Error(err))
		}
		for _, m := range copies {
			it := identity{m.ID, m.Topic, m.Tag, strings.Join(m.Keys, " "), sha256.Sum256(m.Body)}
			m.Body = nil
			if i, seen := places[it]; !seen {
				places[it], letters = len(letters), append(letters, m)
			} else if m.StoreTime.After(letters[i].StoreTime) {
				letters[i] = m
			}
		}
	}
	return letters, r.client.CheckResent(ctx, letters...)
}

// confirmAndResend asks about so many letters. before counts those that were resent before, which only --again includes.
func (r resending) confirmAndResend(ctx context.Context, letters, before int64, resend func(progress func(int64)) (int64, error)) (err error) {
	var resent int64
	var remark string
	if before > 0 && r.Again {
		remark = fmt.Sprintf(" That includes %d already resent.", before)
	} else if before > 0 {
		remark = fmt.Sprintf(" That leaves out %d already resent; --again includes those.", before)
	}
	if letters > 0 {
		if err := r.confirm(ctx, "Resend %s to %q?%s", human.Count(letters, "dead letter"), r.Group, remark); err != nil {
			return err
		}
		steps, stop := r.progress("resending " + human.Count(letters, "dead letter"))
		resent, err = resend(steps.Store)
		stop()
	}
	if err == nil && resent < letters {
		remark += " The others were resent by someone else meanwhile, or have expired."
	}
	_ = show(r.app, map[string]int64{"resent": resent}, nil, func() { r.printf("Resent %d of %d.%s\n", resent, letters, remark) })
	if r.json && remark != "" {
		r.notef("Resent %d of %d.%s", resent, letters, remark)
	}
	return err
}

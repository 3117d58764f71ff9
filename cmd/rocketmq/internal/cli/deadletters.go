package cli

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
)

func (a messageCommands) deadLetterCommand() *cobra.Command {
	return family("dlq", "List and resend a group's dead letters",
		a.browseCommand("list GROUP", "List the messages that a group gave up on", (*admin.Admin).DeadLetters, column{"RESENT", resentAt}),
		a.destructive(a.resendCommand()),
	)
}

func resentAt(m *admin.Message) string {
	if m.Resent.IsZero() {
		return ""
	}
	return human.Time(m.Resent)
}

func (a messageCommands) resendCommand() *cobra.Command {
	var span admin.Span
	var all bool
	c := a.adminCommand("resend GROUP [ID...]", "Deliver dead letters once more, to their group alone", func(ctx context.Context, client *admin.Admin, args []string) error {
		group, ids := args[0], args[1:]
		if selected := all || span != (admin.Span{}); selected == (len(ids) > 0) {
			return usagef("give either ids, or --all, or --from and --to")
		}
		letters, err := a.gatherLetters(ctx, client, group, ids, span)
		if err == nil && len(letters) > 0 {
			err = a.confirm(ctx, "Resend %s to %q?", human.Count(len(letters), "dead letter"), group)
		}
		if err != nil {
			return err
		}
		resent, stop := a.progress(fmt.Sprintf("resending %d", len(letters)))
		for rest := letters; len(rest) > 0 && err == nil; rest = letters[resent.Load():] {
			var n int
			n, err = client.Resend(ctx, rest[:min(len(rest), 256)]...)
			resent.Add(int64(n))
		}
		stop()
		_ = show(a.app, map[string]int64{"resent": resent.Load()}, nil, func() { a.printf("Resent %d of %d.\n", resent.Load(), len(letters)) })
		return err
	})
	spanFlags(c, &span)
	c.Flags().BoolVar(&all, "all", false, "every dead letter, those that were resent before too")
	return c
}

// gatherLetters returns one copy of each message, without its body. A message has several if it died again after a resend.
// An ID alone does not tell messages apart: RocketMQ 4 gives one to all those of a Java 5 batch.
func (a messageCommands) gatherLetters(ctx context.Context, client *admin.Admin, group string, ids []string, span admin.Span) (letters []*admin.Message, _ error) {
	read, stop := a.progress("reading the dead letters")
	defer stop()
	type identity struct {
		id, topic, tag, keys string
		body                 [sha256.Size]byte
	}
	seen := map[identity]bool{}
	keep := func(m *admin.Message) {
		read.Add(1)
		if it := (identity{m.ID, m.Topic, m.Tag, strings.Join(m.Keys, " "), sha256.Sum256(m.Body)}); !seen[it] {
			m.Body, seen[it], letters = nil, true, append(letters, m)
		}
	}
	for _, id := range ids {
		copies, err := client.FindByID(ctx, admin.DeadLetterTopic(group), id)
		if len(copies) == 0 {
			return nil, fmt.Errorf("among the dead letters of %q: %w", group, err)
		}
		for _, m := range copies {
			keep(m)
		}
	}
	if len(ids) == 0 {
		for m, err := range client.DeadLetters(ctx, group, span) {
			if errors.Is(err, admin.ErrPartial) {
				return nil, fmt.Errorf("nothing was resent, as some dead letters cannot be read: %s", human.Error(err))
			} else if err != nil {
				return nil, err
			}
			keep(m)
		}
	}
	return letters, nil
}

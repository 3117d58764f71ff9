package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
)

// messageCommands are those under "message" and "dlq".
type messageCommands struct{ *app }

func (a messageCommands) messageCommand() *cobra.Command {
	return family("message", "Find and browse messages, without moving any offset",
		a.searchCommand("show ID", "Show a message by either of its ids, and what each group has done with it", a.showMessage),
		a.searchCommand("timeline KEY|ID", "Tell what happened to a message, from its send through each group's attempts", a.showTimelines),
		a.searchCommand("find KEY", "List the messages that have a key", a.findMessages),
		a.browseCommand("browse TOPIC", "List a topic's messages by time", messageSource{(*admin.Admin).Browse, (*admin.Admin).BrowsePage}),
	)
}

func (a messageCommands) searchCommand(use, short string, search func(ctx context.Context, client *admin.Admin, topic, what string) error) *cobra.Command {
	var topic string
	c := a.adminCommand(use, short, func(ctx context.Context, client *admin.Admin, args []string) error {
		return search(ctx, client, strings.TrimSpace(topic), args[0])
	})
	c.Flags().StringVarP(&topic, "topic", "t", "", "search only this `topic` (default all, with retries and dead letters)")
	_ = c.RegisterFlagCompletionFunc("topic", a.complete("TOPIC"))
	return c
}

func (a messageCommands) showMessage(ctx context.Context, client *admin.Admin, topic, id string) error {
	copies, err := await(a.app, "searching", func() ([]*admin.Message, error) { return findCopies(ctx, client, topic, id) })
	standings := make([][]admin.Standing, len(copies))
	var tracking errgroup.Group // so that the copies wait together for a member that is silent
	tracking.SetLimit(copiesTrackedAtOnce)
	for i, m := range copies {
		tracking.Go(func() (err error) {
			standings[i], err = client.Track(ctx, m)
			return err
		})
	}
	if failure := tracking.Wait(); failure != nil {
		a.notef("cannot tell for certain what the groups have done with it: %s", human.Error(failure))
	}
	for i, m := range copies {
		if a.json {
			printJSON(a.app, messageJSON(m, standings[i]))
		} else {
			a.printf("%s", strings.Repeat("\n", min(i, 1)))
			printMessage(a.app, m, standings[i])
		}
	}
	return err
}

const copiesTrackedAtOnce = 20

// findCopies also finds a message that still waits in one of the broker's own topics, for its time or its transaction.
func findCopies(ctx context.Context, client *admin.Admin, topic, id string) ([]*admin.Message, error) {
	copies, err := client.FindByID(ctx, topic, id)
	if errors.Is(err, admin.ErrMessageNotFound) {
		timelines, partial := client.Timelines(ctx, topic, id)
		for _, t := range timelines {
			if strings.EqualFold(t.ID, strings.TrimSpace(id)) && len(t.Copies) > 0 {
				copies, err = append(copies, t.Copies[len(t.Copies)-1]), partial
			}
		}
	}
	return copies, err
}

func (a messageCommands) findMessages(ctx context.Context, client *admin.Admin, topic, key string) error {
	found, err := await(a.app, "searching", func() ([]*admin.Message, error) { return client.FindByKey(ctx, topic, key) })
	if len(found) == 0 && err == nil {
		return fmt.Errorf(`%w with the key %q; "message timeline" also finds one that waits for its time or its transaction`, errNoMatch, key)
	}
	t := newMessageTable()
	for _, m := range found {
		listMessage(a.app, t, m)
	}
	if len(found) > 0 && !a.json {
		a.print(t)
	}
	return err
}

package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocketmqgo/rocketmq-go/admin"
)

func updateTopicCommand(a *app) *cobra.Command {
	var c *cobra.Command
	var update admin.TopicUpdate
	var brokers brokerChoice
	c = a.planCommand("update TOPIC", "Change a topic's queues, permission or type", func(ctx context.Context, client *admin.Admin, args []string) (*admin.Plan, error) {
		var errs [4]error
		update.Name = args[0]
		update.Brokers, errs[0] = brokers.names()
		update.ReadQueues, errs[1] = queueCount(c, "read-queues")
		update.WriteQueues, errs[2] = queueCount(c, "write-queues")
		if permission := given(c, "perm", (*pflag.FlagSet).GetString); permission != nil {
			update.Readable, update.Writable, errs[3] = parsePermission(*permission)
		}
		if err := cmp.Or(errs[:]...); err != nil {
			return nil, err
		}
		return client.PlanTopicUpdate(ctx, update)
	})
	c.Flags().IntP("queues", "q", 0, "read and write queues on each broker")
	c.Flags().Int("read-queues", 0, "queues that consumers read on each broker")
	c.Flags().Int("write-queues", 0, "queues that producers write on each broker")
	c.Flags().String("perm", "", "`permission`: rw, r, w or none")
	c.Flags().StringVar(&update.Type, "type", "", "message `type` for RocketMQ 5: NORMAL, FIFO, DELAY, TRANSACTION or PRIORITY")
	c.Flags().BoolVar(&update.Force, "force", false, "allow too few read queues, though unread messages are then out of reach")
	brokers.addFlag(c, "only on these `brokers`")
	c.MarkFlagsOneRequired("queues", "read-queues", "write-queues", "perm", "type")
	return c
}

// queueCount returns the named flag or else --queues, and 0 if neither is given.
func queueCount(c *cobra.Command, name string) (int, error) {
	count := cmp.Or(given(c, name, (*pflag.FlagSet).GetInt), given(c, "queues", (*pflag.FlagSet).GetInt))
	if count == nil {
		return 0, nil
	}
	if *count < 1 {
		return 0, usagef("a topic needs at least 1 queue, not %d; to close it, use --perm", *count)
	}
	return *count, nil
}

// parsePermission also takes the words that `topic show` prints, and the Java tool's numbers.
func parsePermission(text string) (readable, writable *bool, err error) {
	switch strings.NewReplacer(" ", "", ",", "", "-", "", "read", "r", "write", "w").Replace(strings.ToLower(text)) {
	case "rw", "wr", "6":
		return new(true), new(true), nil
	case "r", "4":
		return new(true), new(false), nil
	case "w", "2":
		return new(false), new(true), nil
	case "none", "0":
		return new(false), new(false), nil
	}
	return nil, nil, usagef("--perm is rw, r, w or none, not %q", text)
}

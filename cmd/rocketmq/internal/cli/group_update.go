package cli

import (
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocketmqgo/rocketmq-go/admin"
)

func updateGroupCommand(a *app) *cobra.Command {
	var c *cobra.Command
	var brokers brokerChoice
	c = a.planCommand("update GROUP", "Change a consumer group's settings", func(ctx context.Context, client *admin.Admin, args []string) (*admin.Plan, error) {
		chosen, err := brokers.names()
		if err != nil {
			return nil, err
		}
		return client.PlanGroupUpdate(ctx, admin.GroupUpdate{
			Name: args[0], Brokers: chosen,
			ConsumeEnable: givenBool(c, "consume"), BroadcastEnable: givenBool(c, "broadcast"),
			Orderly: givenBool(c, "orderly"), NotifyChanges: givenBool(c, "notify-changes"),
			RetryQueues: given(c, "retry-queues", (*pflag.FlagSet).GetInt), RetryMaxTimes: given(c, "max-retries", (*pflag.FlagSet).GetInt),
			BrokerID: given(c, "pull-from", (*pflag.FlagSet).GetInt64), BrokerIDWhenSlow: given(c, "pull-from-when-slow", (*pflag.FlagSet).GetInt64),
		})
	})
	c.Flags().Bool("consume", false, "give the group messages; --consume=false stops that")
	c.Flags().Bool("broadcast", false, "let members broadcast, or with =false not")
	c.Flags().Bool("orderly", false, "have a RocketMQ 5 proxy deliver in order, or with =false not")
	c.Flags().Bool("notify-changes", false, "tell members at once when one comes or goes, or with =false not")
	c.Flags().Int("retry-queues", 0, "queues of the retry topic on each broker")
	c.Flags().Int("max-retries", 0, "retries for clients that have no limit of their own")
	c.Flags().Int64("pull-from", 0, "broker `id` that members pull from; 0 is the master")
	c.Flags().Int64("pull-from-when-slow", 0, "broker `id` for members that are far behind")
	brokers.addFlag(c, "only on these `brokers`")
	c.MarkFlagsOneRequired("consume", "broadcast", "orderly", "notify-changes", "retry-queues", "max-retries", "pull-from", "pull-from-when-slow")
	return c
}

func groupSettingsTable(g admin.Group) *table {
	t := newTable("BROKER", "CONSUME", "BROADCAST", "ORDERLY", "NOTIFY CHANGES", "RETRY QUEUES", "MAX RETRIES", "PULL FROM", "WHEN SLOW")
	for _, s := range g.Settings {
		t.row(s.Broker, s.ConsumeEnable, s.BroadcastEnable, s.Orderly, s.NotifyChanges, s.RetryQueues, s.RetryMaxTimes,
			admin.Node{ID: s.BrokerID}.Role(), admin.Node{ID: s.BrokerIDWhenSlow}.Role())
	}
	return t
}

package cli

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rocketmqgo/rocketmq-go/admin"
)

// brokerCommands are those under "broker".
type brokerCommands struct{ *app }

const brokerFlagUsage = "only these `brokers`: a name includes its slaves, and an address is one node"

func (a brokerCommands) brokerCommand() *cobra.Command {
	return family("broker", "Drain brokers, and read and change their settings",
		a.planCommand("drain BROKER", "Close a broker to sends, while consumers go on reading it", func(ctx context.Context, client *admin.Admin, args []string) (*admin.Plan, error) {
			return client.PlanDrain(ctx, args[0])
		}),
		a.planCommand("undrain BROKER", "Open a drained broker to sends again", func(ctx context.Context, client *admin.Admin, args []string) (*admin.Plan, error) {
			return client.PlanUndrain(ctx, args[0])
		}),
		a.configCommand(),
		a.setCommand(),
	)
}

func (a brokerCommands) configCommand() *cobra.Command {
	var query admin.SettingsQuery
	var brokers brokerChoice
	c := a.adminCommand("config [KEY...]", "Show the brokers' settings", func(ctx context.Context, client *admin.Admin, keys []string) (err error) {
		if query.Brokers, err = brokers.names(); err != nil {
			return err
		}
		query.Keys = keys
		nodes, err := await(a.app, "asking the brokers", func() ([]admin.NodeSettings, error) { return client.BrokerSettings(ctx, query) })
		return show(a.app, nodes, err, func() {
			t := newTable("NODE", "SETTING", "VALUE")
			for _, n := range nodes {
				for _, key := range slices.Sorted(maps.Keys(n.Settings)) {
					t.row(n.Node, key, n.Settings[key])
				}
			}
			a.print(t)
		})
	})
	c.Flags().BoolVar(&query.ShowSecrets, "show-secrets", false, "print passwords and keys too")
	brokers.addFlag(c, brokerFlagUsage)
	return c
}

func (a brokerCommands) setCommand() *cobra.Command {
	var brokers brokerChoice
	c := a.planCommand("set KEY=VALUE...", "Change settings of running brokers", func(ctx context.Context, client *admin.Admin, args []string) (_ *admin.Plan, err error) {
		update := admin.BrokerUpdate{Settings: map[string]string{}}
		if update.Brokers, err = brokers.names(); err != nil {
			return nil, err
		}
		for i, arg := range args {
			key, value, found := strings.Cut(arg, "=")
			if !found { // it is not repeated, as it may be a secret
				return nil, usagef("argument %d is not KEY=VALUE; to choose brokers, use --broker", i+1)
			}
			if _, twice := update.Settings[key]; twice {
				return nil, usagef("%q is given twice", key)
			}
			update.Settings[key] = value
		}
		return client.PlanBrokerUpdate(ctx, update)
	})
	brokers.addFlag(c, brokerFlagUsage)
	return c
}

func brokerNames(client *admin.Admin, ctx context.Context) (names []string, err error) { //nolint:revive // it stands beside method expressions
	brokers, err := client.Brokers(ctx)
	for _, b := range brokers {
		names = append(names, b.Name)
	}
	return names, err
}

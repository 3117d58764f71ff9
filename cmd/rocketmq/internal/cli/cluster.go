package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
)

func clusterCommand(a *app) *cobra.Command {
	return a.adminCommand("cluster", "Show the brokers and their traffic", func(ctx context.Context, client *admin.Admin, _ []string) error {
		brokers, err := await(a, "asking the brokers", func() ([]admin.Broker, error) { return client.Brokers(ctx) })
		return show(a, brokers, err, func() {
			rates := newTable("CLUSTER", "BROKER", "PRODUCE/S", "CONSUME/S (WITH SLAVES)", "NOTE")
			nodes := newTable("BROKER", "ROLE", "ADDRESS", "VERSION", "DISK", "STARTED", "STORED*", "SERVED*")
			for _, b := range brokers {
				note := ""
				if b.Drained {
					note = "DRAINED: closed to sends"
				}
				rates.row(b.Cluster, b.Name, human.Rate(b.ProduceTPS), human.Rate(b.ConsumeTPS), note)
				for _, n := range b.Nodes {
					if n.Up {
						nodes.row(b.Name, n.Role(), n.Addr, n.Version, human.Percent(n.DiskUsed), human.Time(n.Started), n.StoredSinceStart, n.ServedSinceStart)
					} else {
						nodes.row(b.Name, n.Role(), n.Addr, "no answer", "", "", "", "")
					}
				}
			}
			a.print(rates, nodes)
			a.printf("* Messages since that node's own start, so a master's and a slave's differ.\n")
		})
	})
}

package console

import (
	"context"

	"github.com/rocketmqgo/rocketmq-go/admin"
)

func (c *Console) cluster(ctx context.Context, _ form) (any, error) {
	brokers, err := c.admin.Brokers(ctx)
	data := struct {
		Brokers                []admin.Broker
		Nodes, Up              int
		ProduceTPS, ConsumeTPS float64
	}{Brokers: brokers}
	for _, b := range brokers {
		data.ProduceTPS += b.ProduceTPS
		data.ConsumeTPS += b.ConsumeTPS
		for _, n := range b.Nodes {
			if data.Nodes++; n.Up {
				data.Up++
			}
		}
	}
	return result(data, err)
}

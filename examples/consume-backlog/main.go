// Consume-backlog catches up by skipping stale positions, but no alarm.
//
// Unordered output:
//
//	skipped 889
//	handled the alarm
//	caught up
package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
)

func main() {
	ctx, done := context.WithCancel(context.Background())
	cc, stop := demo.Start("vehicles")
	defer stop()
	backlog := demo.InOneQueue("vehicles", slices.Repeat([]string{"position"}, 991)...)
	backlog[7].Tag = "alarm"
	demo.Send(cc, backlog...)

	c, err := consumer.NewPush(consumer.PushConfig{
		ClientConfig:     cc,
		Group:            "live-map",
		ConsumeFromWhere: consumer.FromFirstOffset,
		Order:            consumer.OrderByQueue,
		BacklogThreshold: 100,
		SkipBacklog:      func(d *rocketmq.Delivery) bool { return d.Tag != "alarm" },
	})
	demo.Check(err)
	demo.Check(c.Subscribe("vehicles", consumer.Tags(), func(_ context.Context, d *rocketmq.Delivery) error {
		if d.Tag == "alarm" {
			fmt.Println("handled the alarm")
		}
		if d.QueueOffset == 990 {
			var skipped int64
			for _, q := range c.Snapshot().Queues {
				skipped += q.Skipped
			}
			fmt.Printf("skipped %d\ncaught up\n", skipped)
			done()
		}
		return nil
	}))
	demo.Check(c.Run(ctx))
}

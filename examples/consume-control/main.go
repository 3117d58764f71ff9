// Consume-control steers a running consumer, and watches a queue pass to a second member.
//
// Output:
//
//	orders/…/0 is paused
//	orders/…/0 is caught up
//	handed over orders/…
package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
)

func main() {
	ctx := context.Background()
	cc, stop := demo.Start("orders")
	defer stop()

	start := func(onRevoke func(rocketmq.Queue)) *consumer.Push {
		c, err := consumer.NewPush(consumer.PushConfig{
			ClientConfig:     cc,
			Group:            "billing",
			AllocateStrategy: consumer.AverageByCircle,
			OnRevoke:         onRevoke,
		})
		demo.Check(err)
		demo.Check(c.Subscribe("orders", consumer.Tags(), func(context.Context, *rocketmq.Delivery) error { return nil }))
		demo.Check(c.Start(ctx))
		return c
	}
	revoked := make(chan rocketmq.Queue, 1)
	c := start(func(q rocketmq.Queue) {
		if q.Topic == "orders" {
			select {
			case revoked <- q:
			default: // one is enough to show
			}
		}
	})
	defer c.Shutdown(ctx)

	c.Pause()
	awaitState(c, consumer.QueuePaused)

	// The database is back, but should be eased into its load.
	demo.Check(c.SetConsumeThreads(2, 8))
	demo.Check(c.SetRateLimit(50))
	c.Resume()
	awaitState(c, consumer.QueueCaughtUp)

	defer start(nil).Shutdown(ctx)
	fmt.Println("handed over", <-revoked)
}

func awaitState(c *consumer.Push, state consumer.QueueState) {
	for ; ; time.Sleep(10 * time.Millisecond) {
		queues := c.Snapshot().Queues
		if i := slices.IndexFunc(queues, func(q consumer.QueueSnapshot) bool { return q.Queue.Topic == "orders" }); queues[i].State == state {
			fmt.Println(queues[i].Queue, "is", queues[i].State)
			return
		}
	}
}

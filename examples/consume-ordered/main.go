// Consume-ordered handles the steps of each order one after another, and different orders in parallel.
// With OrderByQueue, the failure of order-1 would also hold up the other orders in its queue.
//
// Output:
//
//	order-1: [placed paid shipped]
//	order-2: [placed paid shipped]
package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
)

func main() {
	ctx := context.Background()
	cc, stop := demo.Start("orders")
	defer stop()

	c, err := consumer.NewPush(consumer.PushConfig{
		ClientConfig:            cc,
		Group:                   "fulfilment",
		Order:                   consumer.OrderByKey,
		SuspendCurrentQueueTime: 100 * time.Millisecond,
	})
	demo.Check(err)
	applied := make(chan *rocketmq.Delivery, 6)
	demo.Check(c.Subscribe("orders", consumer.Tags(), func(_ context.Context, d *rocketmq.Delivery) error {
		if d.ShardingKey == "order-1" && string(d.Body) == "paid" && d.ReconsumeTimes == 0 {
			return errors.New("the warehouse is not ready") // "shipped" waits for the retry
		}
		applied <- d
		return nil
	}))
	demo.Check(c.Start(ctx))
	defer c.Shutdown(ctx)

	for _, step := range []string{"placed", "paid", "shipped"} {
		demo.Send(cc,
			&rocketmq.Message{Topic: "orders", ShardingKey: "order-1", Body: []byte(step)},
			&rocketmq.Message{Topic: "orders", ShardingKey: "order-2", Body: []byte(step)},
		)
	}
	steps := map[string][]string{}
	for range 6 {
		d := <-applied
		steps[d.ShardingKey] = append(steps[d.ShardingKey], string(d.Body))
	}
	fmt.Println("order-1:", steps["order-1"])
	fmt.Println("order-2:", steps["order-2"])
}

// Send-ordered keeps related messages in one queue: by key, by naming the queue, or with a selector.
//
// Output:
//
//	placed: queue 3, offset 0
//	paid: queue 3, offset 1
//	shipped: queue 3, offset 2
//	chosen: queue 0
//	selected: queue 1
package main

import (
	"context"
	"fmt"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func main() {
	ctx := context.Background()
	cc, stop := demo.Start("orders")
	defer stop()

	p, err := producer.New(producer.Config{ClientConfig: cc})
	demo.Check(err)
	defer p.Shutdown(ctx)

	for _, step := range []string{"placed", "paid", "shipped"} {
		result, err := p.Send(ctx, &rocketmq.Message{Topic: "orders", ShardingKey: "order-1001", Body: []byte(step)})
		demo.Check(err)
		fmt.Printf("%s: queue %d, offset %d\n", step, result.Queue.ID, result.QueueOffset)
	}

	msg := &rocketmq.Message{Topic: "orders", Tag: "express", Body: []byte("placed")}
	queues, err := p.Queues(ctx, "orders")
	demo.Check(err)
	chosen, err := p.To(queues[0]).Send(ctx, msg)
	demo.Check(err)

	expressLane := p.WithSelector(func(msg *rocketmq.Message, queues []rocketmq.Queue) rocketmq.Queue {
		if msg.Tag == "express" {
			return queues[1]
		}
		return queues[0]
	})
	selected, err := expressLane.Send(ctx, msg)
	demo.Check(err)
	fmt.Printf("chosen: queue %d\nselected: queue %d\n", chosen.Queue.ID, selected.Queue.ID)
}

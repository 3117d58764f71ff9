package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func ExamplePush() {
	cc, stop := clusterWithOrders()
	defer stop()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	bill := func(_ context.Context, order []byte) error {
		fmt.Printf("billed %s\n", order)
		cancel()
		return nil
	}

	c, err := consumer.NewPush(consumer.PushConfig{ClientConfig: cc, Group: "billing", ConsumeFromWhere: consumer.FromFirstOffset})
	check(err)
	err = c.Subscribe("orders", consumer.Tags("paid"), func(ctx context.Context, d *rocketmq.Delivery) error {
		return bill(ctx, d.Body) // nil: done. An error or a panic: delivered again later
	})
	check(err)
	check(c.Run(ctx)) // consumes until ctx ends, and then lets running handlers finish
	// Output: billed order-2
}

// In an ordered group a failed message is retried in place, and the later ones of its key wait.
func ExamplePush_ordered() {
	cc, stop := clusterWithOrders()
	defer stop()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	c, err := consumer.NewPush(consumer.PushConfig{
		ClientConfig: cc, Group: "shipping", ConsumeFromWhere: consumer.FromFirstOffset,
		Order: consumer.OrderByKey, SuspendCurrentQueueTime: 10 * time.Millisecond,
	})
	check(err)
	check(c.Subscribe("orders", consumer.Tags(), func(_ context.Context, d *rocketmq.Delivery) error {
		fmt.Printf("%s, attempt %d\n", d.Body, d.ReconsumeTimes+1)
		if d.Tag == "placed" && d.ReconsumeTimes == 0 {
			return errors.New("the warehouse is busy")
		}
		if d.Tag == "paid" {
			cancel()
		}
		return nil
	}))
	check(c.Run(ctx))
	// Output:
	// order-1, attempt 1
	// order-1, attempt 2
	// order-2, attempt 1
}

func ExamplePull() {
	cc, stop := clusterWithOrders()
	defer stop()
	ctx := context.Background()

	c, err := consumer.NewPull(consumer.PullConfig{ClientConfig: cc, Group: "archive", ConsumeFromWhere: consumer.FromFirstOffset})
	check(err)
	defer c.Shutdown(context.Background())
	check(c.Subscribe("orders", consumer.Tags()))
	check(c.Start(ctx))

	for d, err := range c.Messages(ctx) { // going on to the next message settles this one
		check(err)
		fmt.Printf("%s is %s\n", d.Body, d.Tag)
		if d.Tag == "paid" {
			break
		}
	}
	check(c.Commit(ctx)) // settles the last one
	// Output:
	// order-1 is placed
	// order-2 is paid
}

func clusterWithOrders() (cc rocketmq.ClientConfig, stop func()) {
	ctx := context.Background()
	cluster, err := broker.Start(broker.Config{})
	check(err)
	p, err := producer.New(producer.Config{ClientConfig: cluster.ClientConfig()})
	check(err)
	defer p.Shutdown(ctx)
	_, err = p.SendBatch(ctx, []*rocketmq.Message{
		{Topic: "orders", ShardingKey: "customer-1", Tag: "placed", Body: []byte("order-1")},
		{Topic: "orders", ShardingKey: "customer-1", Tag: "paid", Body: []byte("order-2")},
	})
	check(err)
	return cluster.ClientConfig(), cluster.Close
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

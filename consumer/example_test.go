package consumer_test

import (
	"context"
	"fmt"
	"log"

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
	check(c.Run(ctx)) // consumes until ctx ends, then drains
	// Output: billed order-2
}

func ExamplePull() {
	cc, stop := clusterWithOrders()
	defer stop()
	ctx := context.Background()

	c, err := consumer.NewPull(consumer.PullConfig{ClientConfig: cc, Group: "archive", ConsumeFromWhere: consumer.FromFirstOffset})
	check(err)
	defer c.Shutdown(ctx)
	check(c.Subscribe("orders", consumer.Tags()))
	check(c.Start(ctx))

	deliveries, err := c.Poll(ctx)
	check(err)
	for _, d := range deliveries {
		fmt.Printf("%s is %s\n", d.Body, d.Tag)
	}
	check(c.Commit(ctx))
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
		{Topic: "orders", Tag: "placed", Body: []byte("order-1")},
		{Topic: "orders", Tag: "paid", Body: []byte("order-2")},
	})
	check(err)
	return cluster.ClientConfig(), cluster.Close
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

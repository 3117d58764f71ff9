package admin_test

import (
	"context"
	"fmt"
	"log"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func Example() {
	ctx := context.Background()
	cluster, err := broker.Start(broker.Config{Brokers: 2})
	check(err)
	defer cluster.Close()

	a, err := admin.New(admin.Config{ClientConfig: cluster.ClientConfig()})
	check(err)
	defer a.Shutdown(ctx)

	results, err := a.CreateTopic(ctx, admin.TopicSpec{Name: "orders", Queues: 4})
	check(err)
	for _, r := range results {
		fmt.Println("created on", r.Node)
	}
	// Output:
	// created on broker-a
	// created on broker-b
}

func ExampleAdmin_FindByKey() {
	ctx := context.Background()
	cluster, err := broker.Start(broker.Config{})
	check(err)
	defer cluster.Close()
	p, err := producer.New(producer.Config{ClientConfig: cluster.ClientConfig()})
	check(err)
	defer p.Shutdown(ctx)
	_, err = p.SendBatch(ctx, []*rocketmq.Message{
		{Topic: "orders", Tag: "paid", Keys: []string{"order-1"}, Body: []byte("19.90")},
		{Topic: "orders", Tag: "refunded", Keys: []string{"order-2"}, Body: []byte("5.00")},
	})
	check(err)

	a, err := admin.New(admin.Config{ClientConfig: cluster.ClientConfig()})
	check(err)
	defer a.Shutdown(ctx)
	found, err := a.FindByKey(ctx, "orders", "order-2")
	check(err)
	for _, m := range found {
		fmt.Printf("%s %s\n", m.Tag, m.Body)
	}
	// Output: refunded 5.00
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

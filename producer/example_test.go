package producer_test

import (
	"context"
	"fmt"
	"hash/fnv"
	"log"
	"sync/atomic"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func Example() {
	cc, stop := clusterWithOrders() // in production: rocketmq.ClientConfig{NamesrvAddr: "a:9876;b:9876"}
	defer stop()
	ctx := context.Background()

	p, err := producer.New(producer.Config{ClientConfig: cc, Group: "checkout"})
	check(err)
	defer p.Shutdown(context.Background())

	result, err := p.Send(ctx, &rocketmq.Message{Topic: "orders", Tag: "paid", Keys: []string{"order-1"}, Body: []byte("19.90")})
	check(err)
	fmt.Println(result.Status, "from", result.Queue.Broker)
	// Output: SEND_OK from broker-a
}

func ExampleProducer_SendAsync() {
	cc, stop := clusterWithOrders()
	defer stop()
	ctx := context.Background()
	p, err := producer.New(producer.Config{ClientConfig: cc})
	check(err)
	defer p.Shutdown(ctx)

	var stored atomic.Int64 // callbacks run concurrently
	for i := range 100 {
		msg := &rocketmq.Message{Topic: "orders", Body: fmt.Appendf(nil, "order-%d", i)}
		check(p.SendAsync(ctx, msg, func(_ rocketmq.SendResult, err error) {
			if err == nil {
				stored.Add(1)
			}
		}))
	}
	check(p.Flush(ctx))
	fmt.Println(stored.Load(), "stored")
	// Output: 100 stored
}

// Messages with one ShardingKey go to one queue, in order.
func ExampleProducer_SendBatch() {
	cc, stop := clusterWithOrders()
	defer stop()
	ctx := context.Background()
	p, err := producer.New(producer.Config{ClientConfig: cc})
	check(err)
	defer p.Shutdown(ctx)

	results, err := p.SendBatch(ctx, []*rocketmq.Message{
		{Topic: "orders", ShardingKey: "order-1", Body: []byte("placed")},
		{Topic: "orders", ShardingKey: "order-2", Body: []byte("placed")},
		{Topic: "orders", ShardingKey: "order-1", Body: []byte("paid")},
	})
	check(err)
	for _, r := range results {
		fmt.Println(r.Queue, "offset", r.QueueOffset)
	}
	// Output:
	// orders/broker-a/2 offset 0
	// orders/broker-a/1 offset 0
	// orders/broker-a/2 offset 1
}

func ExampleProducer_SendInTransaction() {
	cc, stop := clusterWithOrders()
	defer stop()
	ctx := context.Background()
	var saved atomic.Value // stands for a table of message ids

	p, err := producer.New(producer.Config{
		ClientConfig: cc, Group: "checkout", TransactionTopics: []string{"orders"},
		CheckTransaction: func(_ context.Context, half *rocketmq.Delivery) producer.Verdict {
			if saved.Load() == half.ID {
				return producer.Commit
			}
			return producer.Unknown
		},
	})
	check(err)
	defer p.Shutdown(ctx)

	msg := &rocketmq.Message{Topic: "orders", Body: []byte("order-1")}
	result, err := p.SendInTransaction(ctx, msg, func(_ context.Context, msgID string) producer.Verdict {
		saved.Store(msgID) // in the same database transaction as the order
		return producer.Commit
	})
	check(err)
	fmt.Println(result.Verdict, result.Settled)
	// Output: commit true
}

// This selector keeps each key in the queue that the official Go client's hash selector chose.
func ExampleProducer_WithSelector() {
	cc, stop := clusterWithOrders()
	defer stop()
	ctx := context.Background()
	p, err := producer.New(producer.Config{ClientConfig: cc})
	check(err)
	defer p.Shutdown(ctx)

	keyed := p.WithSelector(func(msg *rocketmq.Message, queues []rocketmq.Queue) rocketmq.Queue {
		hash := fnv.New32a()
		hash.Write([]byte(msg.ShardingKey))
		return queues[hash.Sum32()%uint32(len(queues))]
	})

	result, err := keyed.Send(ctx, &rocketmq.Message{Topic: "orders", ShardingKey: "order-1", Body: []byte("placed")})
	check(err)
	fmt.Println(result.Queue)
	// Output: orders/broker-a/1
}

func ExampleKeyLayout() {
	cc, stop := clusterWithOrders() // it has only broker-a
	defer stop()
	ctx := context.Background()
	p, err := producer.New(producer.Config{
		ClientConfig: cc,
		KeyLayouts:   map[string]producer.KeyLayout{"orders": {"broker-a": 4, "broker-b": 4}},
	})
	check(err)
	defer p.Shutdown(ctx)

	queues, err := p.Queues(ctx, "orders")
	check(err)
	fmt.Println(len(queues), "queues, from", queues[0], "to", queues[7])
	// Output: 8 queues, from orders/broker-a/0 to orders/broker-b/3
}

func clusterWithOrders() (cc rocketmq.ClientConfig, stop func()) {
	cluster, err := broker.Start(broker.Config{})
	check(err)
	check(cluster.CreateTopic("orders", 4))
	return cluster.ClientConfig(), cluster.Close
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

package broker_test

import (
	"context"
	"fmt"
	"log"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func ExampleStart() {
	cluster, err := broker.Start(broker.Config{Brokers: 2})
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	if err := cluster.CreateTopic("orders", 4); err != nil {
		log.Fatal(err)
	}

	p, err := producer.New(producer.Config{ClientConfig: cluster.ClientConfig(), Group: "checkout"})
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	defer p.Shutdown(ctx)

	if err := cluster.Kill("broker-a"); err != nil {
		log.Fatal(err)
	}
	result, err := p.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("order 1")})
	fmt.Println(result.Queue.Broker, err)
	// Output: broker-b <nil>
}

func ExampleCluster_Intercept() {
	cluster, err := broker.Start(broker.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()

	remove := cluster.Intercept(func(ctx context.Context, r *broker.Request, next broker.Handler) (*remote.Command, error) {
		if r.IsSend() && r.Topic() == "refunds" {
			return &remote.Command{Code: remote.NoPermission, Remark: "closed today"}, nil
		}
		return next(ctx, r)
	})
	defer remove()

	p, err := producer.New(producer.Config{ClientConfig: cluster.ClientConfig(), Group: "checkout"})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Shutdown(context.Background())
	for _, topic := range []string{"orders", "refunds"} {
		_, err := p.Send(context.Background(), &rocketmq.Message{Topic: topic, Body: []byte("1")})
		fmt.Println(topic, "sent:", err == nil)
	}
	// Output:
	// orders sent: true
	// refunds sent: false
}

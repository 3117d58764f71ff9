package msgtrace_test

import (
	"context"
	"fmt"
	"log"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/msgtrace"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func Example() {
	ctx := context.Background()
	cluster, err := broker.Start(broker.Config{TraceTopicEnable: true})
	exitOn(err)
	defer cluster.Close()
	cc := cluster.ClientConfig()

	tracer, err := msgtrace.New(msgtrace.Config{ClientConfig: cc})
	exitOn(err)
	cc.Hooks = append(cc.Hooks, tracer.Hooks())

	p, err := producer.New(producer.Config{ClientConfig: cc, Group: "checkout"})
	exitOn(err)
	_, err = p.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("order-1")})
	exitOn(err)
	exitOn(p.Shutdown(ctx))

	exitOn(tracer.Shutdown(ctx)) // after the clients that it traces; this sends the last records
	stats := tracer.Stats()
	fmt.Println(stats.Stored, "stored,", stats.Dropped, "dropped")
	// Output: 1 stored, 0 dropped
}

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Quickstart sends a message and consumes it. It starts an embedded broker
// unless NAMESRV_ADDR names a real cluster.
//
// Output:
//
//	received "hello, RocketMQ" from greetings/broker-a/…
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func main() {
	cc := rocketmq.ClientConfig{NamesrvAddr: os.Getenv("NAMESRV_ADDR")} // "host:9876;host:9876"
	if cc.NamesrvAddr == "" {
		cluster, err := broker.Start(broker.Config{})
		check(err)
		defer cluster.Close()
		cc = cluster.ClientConfig()
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	sent, err := greet(ctx, cc, "RocketMQ")
	check(err)

	c, err := consumer.NewPush(consumer.PushConfig{ClientConfig: cc, Group: "readers", ConsumeFromWhere: consumer.FromFirstOffset})
	check(err)
	check(c.Subscribe("greetings", consumer.Tags(), func(_ context.Context, d *rocketmq.Delivery) error {
		fmt.Printf("received %q from %s\n", d.Body, d.Queue)
		if d.ID == sent.MsgID {
			cancel() // a service would run until it gets a signal
		}
		return nil // an error would bring the message back later
	}))
	check(c.Run(ctx))
}

func greet(ctx context.Context, cc rocketmq.ClientConfig, name string) (rocketmq.SendResult, error) {
	p, err := producer.New(producer.Config{ClientConfig: cc}) // a service keeps one for its lifetime
	if err != nil {
		return rocketmq.SendResult{}, err
	}
	defer p.Shutdown(context.Background())
	return p.Send(ctx, &rocketmq.Message{Topic: "greetings", Body: []byte("hello, " + name)})
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Quickstart sends a message and consumes it. It starts an embedded broker
// unless NAMESRV_ADDR names a real cluster.
//
// Output:
//
//	sent … to greetings/…: SEND_OK
//	received …: hello, RocketMQ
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
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	var cc rocketmq.ClientConfig // finds a real cluster through NAMESRV_ADDR
	if os.Getenv("NAMESRV_ADDR") == "" {
		cluster, err := broker.Start(broker.Config{})
		check(err)
		defer cluster.Close()
		cc = cluster.ClientConfig()
	}

	p, err := producer.New(producer.Config{ClientConfig: cc, Group: "greeters"})
	check(err)
	sent, err := p.Send(ctx, &rocketmq.Message{Topic: "greetings", Body: []byte("hello, RocketMQ")})
	check(err)
	fmt.Printf("sent %s to %s: %s\n", sent.MsgID, sent.Queue, sent.Status)
	check(p.Shutdown(ctx))

	c, err := consumer.NewPush(consumer.PushConfig{ClientConfig: cc, Group: "readers", ConsumeFromWhere: consumer.FromFirstOffset})
	check(err)
	check(c.Subscribe("greetings", consumer.Tags(), func(_ context.Context, d *rocketmq.Delivery) error {
		fmt.Printf("received %s: %s\n", d.ID, d.Body)
		if d.ID == sent.MsgID {
			cancel() // a service would run until it gets a signal
		}
		return nil // an error would bring the message back later
	}))
	check(c.Run(ctx))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

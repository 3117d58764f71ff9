// Consume-pull asks for messages itself: in a loop, after a seek, and straight from one queue.
//
// Output:
//
//	read a
//	read b
//	read c
//	after the seek: b
//	at offset 2: c, and 3 is next
package main

import (
	"context"
	"fmt"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
)

func main() {
	ctx := context.Background()
	cc, stop := demo.Start("events")
	defer stop()
	demo.Send(cc, demo.InOneQueue("events", "a", "b", "c")...)

	c, err := consumer.NewPull(consumer.PullConfig{ClientConfig: cc, Group: "archive", ConsumeFromWhere: consumer.FromFirstOffset})
	demo.Check(err)
	defer c.Shutdown(ctx)
	demo.Check(c.Subscribe("events", consumer.Tags()))
	demo.Check(c.Start(ctx))

	var queue rocketmq.Queue
	for d, err := range c.Messages(ctx) { // going on to the next message settles this one
		demo.Check(err)
		fmt.Printf("read %s\n", d.Body)
		if queue = d.Queue; string(d.Body) == "c" {
			break
		}
	}
	demo.Check(c.Commit(ctx)) // the last one too

	demo.Check(c.Seek(queue, 1))
	polled, err := c.Poll(ctx)
	demo.Check(err)
	fmt.Printf("after the seek: %s\n", polled[0].Body)

	pulled, err := c.Pull(ctx, consumer.PullRequest{Queue: queue, Offset: 2})
	demo.Check(err)
	fmt.Printf("at offset 2: %s, and %d is next\n", pulled.Deliveries[0].Body, pulled.NextOffset)
}

// Request-reply asks a question through a topic and waits for a consumer's answer.
//
// Output:
//
//	tea costs 3.50
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func main() {
	ctx := context.Background()
	cc, stop := demo.Start("quotes")
	defer stop()

	p, err := producer.New(producer.Config{ClientConfig: cc})
	demo.Check(err)
	defer p.Shutdown(ctx)

	// The responder is usually another service, with a producer of its own.
	c, err := consumer.NewPush(consumer.PushConfig{ClientConfig: cc, Group: "pricing"})
	demo.Check(err)
	demo.Check(c.Subscribe("quotes", consumer.Tags(), func(ctx context.Context, d *rocketmq.Delivery) error {
		if err := p.Reply(ctx, d, &rocketmq.Message{Body: fmt.Appendf(nil, "%s costs 3.50", d.Body)}); err != nil {
			log.Print(err) // the asker has gone, and a retry would come too late
		}
		return nil
	}))
	demo.Check(c.Start(ctx))
	defer c.Shutdown(ctx)

	reply, err := p.Request(ctx, &rocketmq.Message{Topic: "quotes", Body: []byte("tea")})
	demo.Check(err)
	fmt.Printf("%s\n", reply.Body)
}

package demo

import (
	"context"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
)

// Receive waits for the first n messages of a topic, for an example that is about sending them.
func Receive(cc rocketmq.ClientConfig, topic string, n int) []*rocketmq.Delivery {
	ctx, arrivals := context.Background(), make(chan *rocketmq.Delivery, n)
	c, err := consumer.NewPush(consumer.PushConfig{ClientConfig: cc, Group: "demo", ConsumeFromWhere: consumer.FromFirstOffset})
	Check(err)
	Check(c.Subscribe(topic, consumer.Tags(), func(_ context.Context, d *rocketmq.Delivery) error {
		select {
		case arrivals <- d:
		default: // more than were asked for
		}
		return nil
	}))
	Check(c.Start(ctx))
	defer c.Shutdown(ctx)

	received := make([]*rocketmq.Delivery, n)
	for i := range received {
		received[i] = <-arrivals
	}
	return received
}

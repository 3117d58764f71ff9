// Consume-filter has two groups read one topic, one by tag and one by SQL92.
// A real broker needs enablePropertyFilter=true.
//
// Unordered output:
//
//	billing got order-2
//	billing got order-3
//	fraud got order-3
package main

import (
	"context"
	"fmt"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
)

func main() {
	ctx := context.Background()
	cc, stop := demo.StartWith(broker.Config{EnablePropertyFilter: true}, "orders")
	defer stop()

	lines := make(chan string, 3)
	filters := map[string]consumer.Filter{
		"billing": consumer.Tags("paid", "refunded"),
		"fraud":   consumer.SQL92("TAGS = 'refunded' AND total > 100"),
	}
	for group, filter := range filters {
		c, err := consumer.NewPush(consumer.PushConfig{ClientConfig: cc, Group: group})
		demo.Check(err)
		demo.Check(c.Subscribe("orders", filter, func(_ context.Context, d *rocketmq.Delivery) error {
			lines <- fmt.Sprintf("%s got %s", d.Group, d.Body)
			return nil
		}))
		demo.Check(c.Start(ctx))
		defer c.Shutdown(ctx)
	}

	demo.Send(cc,
		&rocketmq.Message{Topic: "orders", Tag: "placed", Body: []byte("order-1")},
		&rocketmq.Message{Topic: "orders", Tag: "paid", Body: []byte("order-2"), Properties: map[string]string{"total": "250"}},
		&rocketmq.Message{Topic: "orders", Tag: "refunded", Body: []byte("order-3"), Properties: map[string]string{"total": "900"}},
	)
	for range 3 {
		fmt.Println(<-lines)
	}
}

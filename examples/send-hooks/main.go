// Send-hooks stamps every message with a property and times its send. LogSends adds a log line for each.
//
// Output:
//
//	sent to orders in …: SEND_OK, error <nil>
//	received from checkout-7
package main

import (
	"context"
	"fmt"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func main() {
	ctx := context.Background()
	cc, stop := demo.Start("orders")
	defer stop()

	cc.Hooks = []rocketmq.Hooks{{
		Send: func(_ context.Context, info rocketmq.SendInfo) func(rocketmq.SendResult, error) {
			info.Message.Properties["origin"] = "checkout-7"
			topic, start := info.Message.Topic, time.Now()
			return func(result rocketmq.SendResult, err error) {
				fmt.Printf("sent to %s in %v: %s, error %v\n", topic, time.Since(start), result.Status, err)
			}
		},
	}}
	p, err := producer.New(producer.Config{ClientConfig: cc, LogSends: true})
	demo.Check(err)
	defer p.Shutdown(ctx)

	_, err = p.Send(ctx, &rocketmq.Message{Topic: "orders", Keys: []string{"order-1"}, Body: []byte("paid")})
	demo.Check(err)
	fmt.Println("received from", demo.Receive(cc, "orders", 1)[0].Properties["origin"])
}

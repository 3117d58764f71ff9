// Send-middleware routes each message to its tenant's topic, and refuses one that has no tenant.
//
// Output:
//
//	sent to acme-orders: SEND_OK
//	rocketmq: send to "orders" (not stored): the message has no tenant
package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func byTenant(next producer.SendFunc) producer.SendFunc {
	return func(ctx context.Context, msg *rocketmq.Message) (rocketmq.SendResult, error) {
		tenant := msg.Properties["tenant"]
		if tenant == "" {
			return rocketmq.SendResult{}, errors.New("the message has no tenant")
		}
		msg.Topic = tenant + "-" + msg.Topic
		return next(ctx, msg)
	}
}

func main() {
	ctx := context.Background()
	cc, stop := demo.Start("acme-orders")
	defer stop()

	p, err := producer.New(producer.Config{ClientConfig: cc, Middleware: []producer.Middleware{byTenant}})
	demo.Check(err)
	defer p.Shutdown(ctx)

	result, err := p.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("paid"), Properties: map[string]string{"tenant": "acme"}})
	demo.Check(err)
	fmt.Printf("sent to %s: %s\n", result.Queue.Topic, result.Status)

	_, err = p.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("paid")})
	fmt.Println(err)
}

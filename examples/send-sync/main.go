// Send-sync sends a message, waits for the broker, and tells the kinds of failure apart.
//
// Output:
//
//	SEND_OK: … is at offset 0 of orders/…
//	not sent: rocketmq: send to "orders" (not stored): invalid Body: it is empty
package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func main() {
	ctx := context.Background()
	cc, stop := demo.Start("orders")
	defer stop()

	p, err := producer.New(producer.Config{ClientConfig: cc, Group: "checkout"})
	demo.Check(err)
	defer p.Shutdown(ctx)

	send(ctx, p, &rocketmq.Message{
		Topic:      "orders",
		Tag:        "paid",
		Keys:       []string{"order-1"},
		Properties: map[string]string{"region": "east"},
		Body:       []byte(`{"order":1}`),
	})
	send(ctx, p, &rocketmq.Message{Topic: "orders"})
}

func send(ctx context.Context, p *producer.Producer, msg *rocketmq.Message) {
	result, err := p.Send(ctx, msg)
	if err == nil {
		fmt.Printf("%s: %s is at offset %d of %s\n", result.Status, result.MsgID, result.QueueOffset, result.Queue)
		return
	}
	failure, _ := errors.AsType[*rocketmq.SendError](err) // every error from Send is a SendError
	switch failure.Outcome {
	case rocketmq.OutcomeNotStored:
		fmt.Println("not sent:", err)
	case rocketmq.OutcomeStored:
		fmt.Println("on the master, but a crash could lose it:", result.Status)
	default:
		fmt.Println("it may be stored; to send it again, set its ID to", result.MsgID)
	}
}

// Send-delayed holds messages back by a delay level and by timers, and recalls one.
// Timers need RocketMQ 5, and recall needs a broker with recallMessageEnable=true.
//
// Unordered output:
//
//	recalled the order's expiry
//	received level 1
//	received in a second
//	received at a set time
package main

import (
	"context"
	"fmt"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func main() {
	ctx := context.Background()
	cc, stop := demo.StartWith(broker.Config{RecallMessageEnable: true}, "reminders")
	defer stop()

	p, err := producer.New(producer.Config{ClientConfig: cc})
	demo.Check(err)
	defer p.Shutdown(ctx)

	for _, msg := range []*rocketmq.Message{
		{Topic: "reminders", Body: []byte("level 1"), DelayLevel: 1},
		{Topic: "reminders", Body: []byte("in a second"), Delay: time.Second},
		{Topic: "reminders", Body: []byte("at a set time"), DeliverAt: time.Now().Add(time.Second)},
	} {
		_, err := p.Send(ctx, msg)
		demo.Check(err)
	}

	expiry, err := p.Send(ctx, &rocketmq.Message{Topic: "reminders", Body: []byte("expire order-1"), Delay: 30 * time.Minute})
	demo.Check(err)
	demo.Check(p.Recall(ctx, expiry.RecallHandle)) // the order was paid in time
	fmt.Println("recalled the order's expiry")

	for _, d := range demo.Receive(cc, "reminders", 3) {
		fmt.Printf("received %s\n", d.Body)
	}
}

// Send-delayed holds messages back by a delay level and by timers, and recalls one.
// Timers need RocketMQ 5, and recall needs a broker with recallMessageEnable=true.
// On a broker that lacks one of them, it says so and goes on.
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
	"errors"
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

	_, err = p.Send(ctx, &rocketmq.Message{Topic: "reminders", Body: []byte("level 1"), DelayLevel: 1})
	demo.Check(err)
	due := 1

	_, err = p.Send(ctx, &rocketmq.Message{Topic: "reminders", Body: []byte("in a second"), Delay: time.Second})
	if errors.Is(err, errors.ErrUnsupported) {
		fmt.Println("this broker has no timers: they need RocketMQ 5")
	} else {
		demo.Check(err)
		_, err = p.Send(ctx, &rocketmq.Message{Topic: "reminders", Body: []byte("at a set time"), DeliverAt: time.Now().Add(time.Second)})
		demo.Check(err)
		due += 2
		setAndRecall(ctx, p)
	}

	for _, d := range demo.Receive(cc, "reminders", due) {
		fmt.Printf("received %s\n", d.Body)
	}
}

func setAndRecall(ctx context.Context, p *producer.Producer) {
	expiry, err := p.Send(ctx, &rocketmq.Message{Topic: "reminders", Body: []byte("expire order-1"), Delay: 30 * time.Minute})
	demo.Check(err)
	if expiry.RecallHandle == "" {
		fmt.Println("this broker is too old to recall a message")
		return
	}

	err = p.Recall(ctx, expiry.RecallHandle) // the order was paid in time
	if errors.Is(err, errors.ErrUnsupported) {
		fmt.Println("this broker does not recall: it needs recallMessageEnable=true")
		return
	}
	demo.Check(err)
	fmt.Println("recalled the order's expiry")
}

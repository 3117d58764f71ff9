// Consume-retry shows what a handler's error does, with a deadline and a log line for each message.
//
// Unordered output:
//
//	gave up on a message: the order is malformed
//	charged order-1 at attempt 2
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
)

var (
	errMalformed = errors.New("the order is malformed")
	errBankBusy  = errors.New("the bank is busy")
)

func main() {
	ctx := context.Background()
	cc, stop := demo.Start("orders")
	defer stop()

	lines := make(chan string, 2)
	cc.Hooks = []rocketmq.Hooks{{Event: func(e rocketmq.Event) {
		if e.Kind == rocketmq.EventDeadLettered {
			lines <- fmt.Sprint("gave up on a message: ", e.Err)
		}
	}}}
	c, err := consumer.NewPush(consumer.PushConfig{
		ClientConfig:   cc,
		Group:          "billing",
		ConsumeTimeout: 30 * time.Second,
		Middleware:     []consumer.Middleware{consumer.LogMessages(slog.Default())},
	})
	demo.Check(err)
	demo.Check(c.Subscribe("orders", consumer.Tags(), func(ctx context.Context, d *rocketmq.Delivery) error {
		switch err := charge(ctx, d); {
		case errors.Is(err, errMalformed):
			return consumer.DeadLetter(err) // no retry would help
		case errors.Is(err, errBankBusy):
			return consumer.RetryAfter(time.Second, err)
		case err != nil:
			return err // again in 10 s, then 30 s, and so on
		}
		lines <- fmt.Sprintf("charged %s at attempt %d", d.Body, d.ReconsumeTimes+1)
		return nil
	}))
	demo.Check(c.Start(ctx))
	defer c.Shutdown(ctx)

	demo.Send(cc, demo.InOneQueue("orders", "order-1", "???")...)
	fmt.Println(<-lines)
	fmt.Println(<-lines)
}

func charge(ctx context.Context, d *rocketmq.Delivery) error {
	switch {
	case string(d.Body) == "???":
		return errMalformed
	case d.ReconsumeTimes == 0:
		return errBankBusy
	default:
		return ctx.Err()
	}
}

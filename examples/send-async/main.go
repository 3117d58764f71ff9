// Send-async sends without waiting for each answer. The producer batches what piles up.
//
// Output:
//
//	10000 stored, 0 failed
package main

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func main() {
	ctx := context.Background()
	cc, stop := demo.Start("clicks")
	defer stop()

	p, err := producer.New(producer.Config{ClientConfig: cc})
	demo.Check(err)
	defer p.Shutdown(ctx)

	var stored, failed atomic.Int64
	count := func(_ rocketmq.SendResult, err error) {
		if err != nil {
			failed.Add(1)
		} else {
			stored.Add(1)
		}
	}
	msg := &rocketmq.Message{Topic: "clicks"}
	for i := range 10_000 {
		msg.Body = fmt.Appendf(msg.Body[:0], "click %d", i) // SendAsync takes a copy
		demo.Check(p.SendAsync(ctx, msg, count))
	}
	demo.Check(p.Flush(ctx))
	fmt.Printf("%d stored, %d failed\n", stored.Load(), failed.Load())
}

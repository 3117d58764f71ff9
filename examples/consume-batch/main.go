// Consume-batch handles many messages in one call, and fails only one of them.
//
// Output:
//
//	indexed 99 of 100
package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
)

func main() {
	ctx, done := context.WithCancel(context.Background())
	cc, stop := demo.Start("documents")
	defer stop()
	demo.Send(cc, demo.InOneQueue("documents", append(slices.Repeat([]string{"text"}, 99), "\x00")...)...)

	c, err := consumer.NewPush(consumer.PushConfig{
		ClientConfig:               cc,
		Group:                      "indexer",
		ConsumeFromWhere:           consumer.FromFirstOffset,
		ConsumeMessageBatchMaxSize: 100,
		ConsumeMessageBatchMaxWait: 2 * time.Second,
	})
	demo.Check(err)
	demo.Check(c.SubscribeBatch("documents", consumer.Tags(), func(_ context.Context, batch []*rocketmq.Delivery) error {
		defer done()
		failed := consumer.BatchError{}
		for i, d := range batch {
			if err := index(d.Body); err != nil {
				failed[i] = err
			}
		}
		fmt.Printf("indexed %d of %d\n", len(batch)-len(failed), len(batch))
		return failed // an empty BatchError counts as success
	}))
	demo.Check(c.Run(ctx))
}

func index(document []byte) error {
	if slices.Contains(document, 0) {
		return errors.New("not text")
	}
	return nil
}

// Job-worker runs jobs on more workers than the topic has queues, and then takes one by hand.
//
// Unordered output:
//
//	rendered scene-1
//	rendered scene-2
//	rendered scene-3
//	rendered scene-4
//	rendered scene-5
//	rendered scene-6
//	reviewed film-1
package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
)

func main() {
	cc, stop := demo.Start("renders", "reviews")
	defer stop()

	// In production each worker is a process, whose context ends on SIGTERM.
	ctx, stopWorkers := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	for range 6 {
		workers.Go(func() { demo.Check(work(ctx, cc)) })
	}
	demo.Send(cc, demo.InOneQueue("renders", "scene-1", "scene-2", "scene-3", "scene-4", "scene-5", "scene-6")...)
	for range 6 {
		fmt.Println("rendered", <-rendered)
	}
	stopWorkers()
	workers.Wait()

	demo.Send(cc, demo.InOneQueue("reviews", "film-1")...)
	demo.Check(reviewOne(context.Background(), cc))
}

func work(ctx context.Context, cc rocketmq.ClientConfig) error {
	c, err := consumer.NewPush(consumer.PushConfig{
		ClientConfig:     cc,
		Group:            "renderers",
		RequestMode:      consumer.ModePop,
		ConsumeFromWhere: consumer.FromFirstOffset,
		ConsumeThreadMax: 1,         // jobs at once in this process
		ConsumeTimeout:   time.Hour, // the longest job

		AwaitTerminationWhenShutdown: time.Hour, // a deploy lets running jobs finish
	})
	if err != nil {
		return err
	}
	if err := c.Subscribe("renders", consumer.Tags(), render); err != nil {
		return err
	}
	return c.Run(ctx)
}

var rendered = make(chan string, 6)

// render stops when ctx ends, since another worker may then be given the job.
func render(ctx context.Context, d *rocketmq.Delivery) error {
	select {
	case <-time.After(time.Second):
		rendered <- string(d.Body)
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func reviewOne(ctx context.Context, cc rocketmq.ClientConfig) error {
	s, err := consumer.NewSimple(consumer.SimpleConfig{ClientConfig: cc, Group: "reviewers", ConsumeFromWhere: consumer.FromFirstOffset})
	demo.Check(err)
	demo.Check(s.Subscribe("reviews", consumer.Tags()))
	demo.Check(s.Start(ctx))
	defer s.Shutdown(ctx)

	deliveries, err := s.Receive(ctx, 16, time.Minute) // waits for at least one
	if err != nil {
		return err
	}
	for _, d := range deliveries {
		if err := s.ChangeInvisibleTime(ctx, d, 10*time.Minute); err != nil { // this will take a while
			return err
		}
		fmt.Println("reviewed", string(d.Body))
	}
	return s.Ack(ctx, deliveries...)
}

package main

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/load"
	"github.com/rocketmqgo/rocketmq-go/consumer"
)

var (
	orders    = map[load.Order]consumer.Order{load.ByQueue: consumer.OrderByQueue, load.ByKey: consumer.OrderByKey}
	errFailed = errors.New("the workload fails this message")
)

func subscribeTo(topic string, handler consumer.Handler) func(*consumer.Push) error {
	return func(push *consumer.Push) error { return push.Subscribe(topic, consumer.Tags(), handler) }
}

func eachBody(handle func([]byte)) consumer.Handler {
	return func(_ context.Context, d *rocketmq.Delivery) error {
		handle(d.Body)
		return nil
	}
}

func startPush(config consumer.PushConfig, subscribe func(*consumer.Push) error) (*consumer.Push, error) {
	push, err := consumer.NewPush(config)
	if err == nil {
		err = subscribe(push)
	}
	if err == nil {
		err = push.Start(ctx)
	}
	return push, err
}

func whilePushing(cc rocketmq.ClientConfig, job load.Job, subscribe func(*consumer.Push) error, measure func() load.Result) (load.Result, error) {
	config := consumer.PushConfig{ClientConfig: cc, Group: job.Group, ConsumeFromWhere: consumer.FromFirstOffset, Order: orders[job.Order]}
	if job.Broadcasting {
		config.MessageModel = consumer.Broadcasting
	}
	if job.Kind == load.Pop {
		usePop(&config)
	}
	push, err := startPush(config, subscribe)
	if err != nil {
		return load.Result{}, err
	}
	if job.ColdStart {
		return measure(), nil
	}
	return measure(), push.Shutdown(ctx)
}

func drainByPush(cc rocketmq.ClientConfig, job load.Job) (load.Result, error) {
	if job.FailEvery > 0 {
		logrus.SetOutput(io.Discard) // the client logs each failure
	}
	drain, filter := load.NewDrain(job), consumer.Tags(strings.Fields(job.Filter)...)
	return whilePushing(cc, job, func(push *consumer.Push) (err error) {
		for _, topic := range job.Topics {
			if job.Kind == load.Batch {
				err = errors.Join(err, push.SubscribeBatch(topic, filter, func(_ context.Context, batch []*rocketmq.Delivery) error {
					count(drain, batch)
					return nil
				}))
				continue
			}
			err = errors.Join(err, push.Subscribe(topic, filter, func(_ context.Context, d *rocketmq.Delivery) error {
				if !drain.Handle(d.Body, d.QueueOffset, d.ReconsumeTimes > 0) {
					return errFailed
				}
				return nil
			}))
		}
		return err
	}, drain.Wait)
}

func drainByPull(cc rocketmq.ClientConfig, job load.Job) (load.Result, error) {
	pull, err := consumer.NewPull(consumer.PullConfig{ClientConfig: cc, Group: job.Group, ConsumeFromWhere: consumer.FromFirstOffset})
	if err == nil {
		err = pull.Subscribe(job.Topics[0], consumer.Tags())
	}
	if err == nil {
		err = pull.Start(ctx)
	}
	if err != nil {
		return load.Result{}, err
	}
	drain := load.NewDrain(job)
	go func() {
		for {
			polled, err := pull.Poll(ctx)
			if err != nil {
				return
			}
			count(drain, polled)
		}
	}()
	return drain.Wait(), pull.Shutdown(ctx)
}

func count(drain *load.Drain, deliveries []*rocketmq.Delivery) {
	var offsets int64
	for _, d := range deliveries {
		offsets += d.QueueOffset
	}
	drain.Count(len(deliveries), offsets)
}

package main

import (
	"context"
	"time"

	official "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/load"
)

// A handler reports whether its batch succeeded.
type handler func([]*primitive.MessageExt) bool

func each(handle func(*primitive.MessageExt) bool) handler {
	return func(batch []*primitive.MessageExt) bool {
		ok := true
		for _, m := range batch {
			ok = handle(m) && ok
		}
		return ok
	}
}

func eachBody(handle func([]byte)) handler {
	return each(func(m *primitive.MessageExt) bool {
		handle(m.Body)
		return true
	})
}

func consumerOptions(job load.Job) []consumer.Option {
	options := []consumer.Option{
		consumer.WithNsResolver(resolver(job)), consumer.WithTls(job.Secure()), consumer.WithCredentials(credentials(job)),
		consumer.WithGroupName(job.Group), consumer.WithInstance(job.Group),
		consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset), consumer.WithConsumerOrder(job.Order != ""),
	}
	if job.Broadcasting {
		options = append(options, consumer.WithConsumerModel(consumer.BroadCasting))
	}
	if job.Tuned { // its pull consumer otherwise gets one message at a time
		options = append(options, consumer.WithPullBatchSize(load.BatchSize))
	}
	if job.Kind == load.Batch || job.Tuned {
		options = append(options, consumer.WithConsumeMessageBatchMaxSize(load.BatchSize))
	}
	return options
}

func startPush(job load.Job, topic string, handle handler, options ...consumer.Option) (official.PushConsumer, error) {
	push, err := official.NewPushConsumer(append(consumerOptions(job), options...)...)
	if err == nil {
		selector := consumer.MessageSelector{Type: consumer.TAG, Expression: job.Filter}
		err = push.Subscribe(topic, selector, func(_ context.Context, batch ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
			if !handle(batch) {
				return consumer.ConsumeRetryLater, nil
			}
			return consumer.ConsumeSuccess, nil
		})
	}
	if err == nil {
		err = push.Start()
	}
	return push, err
}

func whilePushing(job load.Job, handle handler, measure func() load.Result, options ...consumer.Option) (load.Result, error) {
	push, err := startPush(job, job.Topics[0], handle, options...)
	if err != nil {
		return load.Result{}, err
	}
	if job.ColdStart {
		return measure(), nil
	}
	return measure(), push.Shutdown()
}

func drainByPull(job load.Job, drain *load.Drain) (load.Result, error) {
	pull, err := official.NewPullConsumer(consumerOptions(job)...)
	if err == nil {
		err = pull.Subscribe(job.Topics[0], consumer.MessageSelector{})
	}
	if err == nil {
		err = pull.Start()
	}
	if err != nil {
		return load.Result{}, err
	}
	polling, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		for polling.Err() == nil {
			if polled, err := pull.Poll(polling, time.Second); err == nil {
				count(drain, polled.GetMsgList())
				pull.ACK(ctx, polled, consumer.ConsumeSuccess)
			}
		}
	}()
	return drain.Wait(), pull.Shutdown()
}

func count(drain *load.Drain, messages []*primitive.MessageExt) {
	var offsets int64
	for _, m := range messages {
		offsets += m.QueueOffset
	}
	drain.Count(len(messages), offsets)
}

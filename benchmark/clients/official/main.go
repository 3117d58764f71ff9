// Official runs the benchmark's jobs on the official Go client. Its best settings
// are a batch of 32 for each pull and handler call, and GOGC, which the runner sets.
package main

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	official "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"

	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/load"
)

func main() {
	rlog.SetLogLevel("fatal")
	load.Serve(new(client).run)
}

var ctx = context.Background()

type client struct{ producer official.Producer }

// resolver keeps the client from asking its default host for name servers.
func resolver(job load.Job) primitive.NsResolver {
	return primitive.NewPassthroughResolver(strings.Split(job.NamesrvAddr, ";"))
}

func consumerOptions(job load.Job, from consumer.ConsumeFromWhere) []consumer.Option {
	options := []consumer.Option{
		consumer.WithNsResolver(resolver(job)), consumer.WithGroupName(job.Group), consumer.WithInstance(job.Group), consumer.WithConsumeFromWhere(from),
	}
	if job.Tuned { // its pull consumer otherwise gets one message at a time
		options = append(options, consumer.WithPullBatchSize(load.BatchSize))
	}
	if job.Kind == load.Batch || job.Tuned {
		options = append(options, consumer.WithConsumeMessageBatchMaxSize(load.BatchSize))
	}
	return options
}

func (c *client) run(job load.Job) (load.Result, error) {
	switch drain := load.NewDrain(job); job.Kind {
	case load.Push, load.Batch:
		return whilePushing(job, consumer.ConsumeFromFirstOffset, func(batch []*primitive.MessageExt) { count(drain, batch) }, drain.Wait)
	case load.Pull:
		return drainByPull(job, drain)
	}
	if c.producer == nil {
		var err error
		if c.producer, err = official.NewProducer(producer.WithNsResolver(resolver(job)), producer.WithGroupName(job.Group)); err == nil {
			err = c.producer.Start()
		}
		if err != nil {
			return load.Result{}, err
		}
	}

	send := func(s *load.Slot) error { return outcome(c.producer.SendSync(ctx, message(s))) }
	switch job.Kind {
	case load.Async:
		return load.SendAsync(job, func(s *load.Slot, ticket *load.Ticket) error {
			return c.producer.SendAsync(ctx, func(_ context.Context, result *primitive.SendResult, err error) { ticket.Done(outcome(result, err)) }, message(s))
		}), nil
	case load.Oneway:
		return load.Send(job, func(s *load.Slot) error { return c.producer.SendOneWay(ctx, message(s)) }), nil
	case load.Latency:
		watch := load.NewStopwatch()
		return whilePushing(job, consumer.ConsumeFromLastOffset, func(batch []*primitive.MessageExt) {
			for _, m := range batch {
				watch.Handled(m.Body)
			}
		}, func() load.Result { return watch.Run(job, send) })
	default:
		return load.Send(job, send), nil
	}
}

// message is new for each send, because the client writes to it.
func message(s *load.Slot) *primitive.Message {
	m := primitive.NewMessage(s.Topic, s.Body).WithTag(load.Tag).WithKeys(s.Keys[:])
	if !s.DeliverAt.IsZero() {
		m.WithProperty("TIMER_DELIVER_MS", strconv.FormatInt(s.DeliverAt.UnixMilli(), 10))
	}
	return m
}

func outcome(result *primitive.SendResult, err error) error {
	if err == nil && (result == nil || result.Status != primitive.SendOK || result.MessageQueue == nil) {
		return errors.New("not acknowledged")
	}
	return err
}

func whilePushing(job load.Job, from consumer.ConsumeFromWhere, handle func([]*primitive.MessageExt), measure func() load.Result) (load.Result, error) {
	push, err := official.NewPushConsumer(consumerOptions(job, from)...)
	if err == nil {
		err = push.Subscribe(job.Topics[0], consumer.MessageSelector{}, func(_ context.Context, batch ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
			handle(batch)
			return consumer.ConsumeSuccess, nil
		})
	}
	if err == nil {
		err = push.Start()
	}
	if err != nil {
		return load.Result{}, err
	}
	return measure(), push.Shutdown()
}

func drainByPull(job load.Job, drain *load.Drain) (load.Result, error) {
	pull, err := official.NewPullConsumer(consumerOptions(job, consumer.ConsumeFromFirstOffset)...)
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

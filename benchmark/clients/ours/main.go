// Ours runs the benchmark's jobs on this module's client, with its default settings.
package main

import (
	"context"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/load"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func main() { load.Serve(new(client).run) }

var ctx = context.Background()

type client struct {
	producer *producer.Producer
	service  load.Service
	hooks    []rocketmq.Hooks
}

// message stays on its caller's stack, since the SDK keeps no reference to it.
func message(s *load.Slot) rocketmq.Message {
	return rocketmq.Message{Topic: s.Topic, Tag: load.Tag, Keys: s.Keys[:], ShardingKey: s.ShardingKey, Body: s.Body, DeliverAt: s.DeliverAt}
}

func (c *client) run(job load.Job) (load.Result, error) {
	if job.Secure() && c.hooks == nil {
		hooks, err := startOpenTelemetry()
		if err != nil {
			return load.Result{}, err
		}
		c.hooks = append(c.hooks, hooks)
	}
	cc := job.ClientConfig()
	cc.Hooks = c.hooks
	switch job.Kind {
	case load.Push, load.Batch, load.Pop:
		return drainByPush(cc, job)
	case load.Pull:
		return drainByPull(cc, job)
	case load.StartService, load.Idle, load.Wake:
		return c.service.Run(job, newSharing(cc))
	}
	if c.producer == nil {
		if err := c.startProducer(cc, job); err != nil {
			return load.Result{}, err
		}
	}

	send := func(s *load.Slot) error {
		_, err := c.producer.Send(ctx, new(message(s)))
		return err
	}
	switch job.Kind {
	case load.Async:
		callbacks := make([]func(rocketmq.SendResult, error), job.Parallel)
		return load.SendAsync(job, func(s *load.Slot, ticket *load.Ticket) error {
			if callbacks[ticket.Index] == nil {
				callbacks[ticket.Index] = func(_ rocketmq.SendResult, err error) { ticket.Done(err) }
			}
			return c.producer.SendAsync(ctx, new(message(s)), callbacks[ticket.Index])
		}), nil
	case load.Oneway:
		return load.Send(job, func(s *load.Slot) error { return c.producer.SendOneway(ctx, new(message(s))) }), nil
	case load.Transaction:
		return load.Send(job, c.sendInTransaction), nil
	case load.Request:
		return whilePushing(cc, job, subscribeTo(job.Topics[0], c.reply), func() load.Result { return load.SendRequests(job, c.request) })
	case load.Latency:
		watch := load.NewStopwatch()
		return whilePushing(cc, job, subscribeTo(job.Topics[0], eachBody(watch.Handled)), func() load.Result { return watch.Run(job, send) })
	default:
		return load.Send(job, send), nil
	}
}

func (c *client) startProducer(cc rocketmq.ClientConfig, job load.Job) (err error) {
	config := producer.Config{ClientConfig: cc, Group: job.Group}
	if job.Kind == load.Transaction {
		config.TransactionTopics = job.Topics
		config.CheckTransaction = func(context.Context, *rocketmq.Delivery) producer.Verdict { return producer.Commit }
	}
	c.producer, err = producer.New(config)
	return err
}

func (c *client) sendInTransaction(s *load.Slot) error {
	_, err := c.producer.SendInTransaction(ctx, new(message(s)), func(context.Context, string) producer.Verdict { return producer.Commit })
	return err
}

func (c *client) request(s *load.Slot) error {
	ctx, cancel := context.WithTimeout(ctx, load.RequestTimeout)
	defer cancel()
	_, err := c.producer.Request(ctx, new(message(s)))
	return err
}

// reply drops an error, since the requester counts the failure.
func (c *client) reply(ctx context.Context, request *rocketmq.Delivery) error {
	_ = c.producer.Reply(ctx, request, &rocketmq.Message{Body: request.Body})
	return nil
}

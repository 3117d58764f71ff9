// Official runs the benchmark's jobs on the official Go client. Its best settings
// are a batch of 32 for each pull and handler call.
package main

import (
	"context"
	"errors"
	"strconv"
	"strings"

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

type client struct {
	producer     official.Producer
	service      load.Service
	transactions transactions
}

// resolver keeps the client from asking its default host for name servers.
func resolver(job load.Job) primitive.NsResolver {
	return primitive.NewPassthroughResolver(strings.Split(job.NamesrvAddr, ";"))
}

func credentials(job load.Job) primitive.Credentials {
	return primitive.Credentials{AccessKey: job.AccessKey, SecretKey: job.SecretKey}
}

func producerOptions(job load.Job) []producer.Option {
	options := []producer.Option{
		producer.WithNsResolver(resolver(job)), producer.WithGroupName(job.Group), producer.WithTls(job.Secure()), producer.WithCredentials(credentials(job)),
	}
	if job.ShardingKeys {
		options = append(options, producer.WithQueueSelector(producer.NewHashQueueSelector()))
	}
	return options
}

func startProducer(job load.Job, options ...producer.Option) (official.Producer, error) {
	p, err := official.NewProducer(append(producerOptions(job), options...)...)
	if err == nil {
		err = p.Start()
	}
	return p, err
}

func (c *client) run(job load.Job) (load.Result, error) {
	switch drain := load.NewDrain(job); job.Kind {
	case load.Push:
		return whilePushing(job, each(func(m *primitive.MessageExt) bool { return drain.Handle(m.Body, m.QueueOffset, m.ReconsumeTimes > 0) }), drain.Wait)
	case load.Batch:
		return whilePushing(job, func(batch []*primitive.MessageExt) bool { count(drain, batch); return true }, drain.Wait)
	case load.Transaction:
		return c.transactions.run(job)
	case load.Pull:
		return drainByPull(job, drain)
	case load.StartService, load.Idle, load.Wake:
		return c.service.Run(job, sharing{job})
	}
	if c.producer == nil {
		var err error
		if c.producer, err = startProducer(job, producer.WithInstanceName(job.Workload)); err != nil {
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
	case load.Request:
		// A broker passes replies only to a producer whose heartbeat it has had, and this one's could take 30 s.
		// A consumer of the same instance sends it at its start.
		return whilePushing(job, each(c.reply), func() load.Result { return load.SendRequests(job, c.request) }, consumer.WithInstance(job.Workload))
	case load.Latency:
		watch := load.NewStopwatch()
		return whilePushing(job, eachBody(watch.Handled), func() load.Result { return watch.Run(job, send) })
	default:
		return load.Send(job, send), nil
	}
}

// message is new for each send, because the client writes to it.
func message(s *load.Slot) *primitive.Message {
	m := primitive.NewMessage(s.Topic, s.Body).WithTag(load.Tag).WithKeys(s.Keys[:])
	if s.ShardingKey != "" {
		m.WithShardingKey(s.ShardingKey)
	}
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

func (c *client) request(s *load.Slot) error {
	_, err := c.producer.Request(ctx, load.RequestTimeout, message(s))
	return err
}

// reply drops errors, since the requester counts the failures.
func (c *client) reply(request *primitive.MessageExt) bool {
	if answer, err := consumer.CreateReplyMessage(request, nil); err == nil {
		answer.Body = request.Body // CreateReplyMessage sets none
		_, _ = c.producer.SendSync(ctx, answer)
	}
	return true
}

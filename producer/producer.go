// Package producer sends messages to RocketMQ.
//
// Make one [Producer] with [New], share it between goroutines, and call
// [Producer.Shutdown] when you are done. [Producer.Send] waits for the broker's answer,
// and [Producer.SendAsync] passes it to a callback. A busy producer batches
// messages by itself.
//
// All the send methods validate messages, choose brokers and retry by the same rules.
// A failed send returns a [rocketmq.SendError], which says whether the message may
// have been stored.
package producer

import (
	"context"
	"fmt"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/msgid"
	"github.com/rocketmqgo/rocketmq-go/internal/sender"
	"github.com/rocketmqgo/rocketmq-go/internal/sender/middleware"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// ErrKeyFailed matches the error of a message that was not sent because an
// earlier one with its ShardingKey failed while it waited.
var ErrKeyFailed = sender.ErrKeyFailed

// Producer sends messages. It is safe for concurrent use.
type Producer struct {
	sender       *sender.Sender
	chain        *middleware.Chain // nil without Middleware
	session      *session.Session
	transactions *transactions
	requests     *requests
	options      sender.Options // set by To and WithSelector
}

// New checks config and returns a producer that is ready to send. It connects
// when it is first used, or in the background if it has TransactionTopics.
func New(config Config) (*Producer, error) {
	config.TransactionTopics = withoutBlanks(config.TransactionTopics)
	if err := config.check(); err != nil {
		return nil, err
	}
	p, settings := new(Producer), config.withDefaults()
	settings.Serve = p.serve
	wrapped, err := middleware.Wrap(config.Middleware)
	if err != nil {
		return nil, err
	}
	if settings.KeyLayouts, err = config.keyLayouts(); err != nil {
		return nil, err
	}
	if p.sender, err = sender.New(config.ClientConfig, settings); err != nil {
		return nil, err
	}
	if len(config.Middleware) > 0 {
		p.chain = middleware.NewChain(p.sender, settings.Timeout, wrapped)
	}
	p.session = p.sender.Session
	p.requests = &requests{timeout: settings.Timeout, waiting: map[string]chan<- reply{}}
	p.transactions = newTransactions(p.sender, p.chain, settings.Group, config)
	p.session.JoinProducers()
	for _, topic := range p.transactions.topics {
		p.session.Watch(topic)
	}
	p.session.Observe(p.sender.Load)
	return p, nil
}

// NewMessageID returns a value for [rocketmq.Message.ID], for a caller that
// records a message before sending it.
func NewMessageID() string { return msgid.New().Next(time.Now()) }

// Send sends msg and waits for the broker's answer, until ctx ends or
// SendMsgTimeout has passed. The result has a MsgID even with an error, and is
// complete if the error matches [rocketmq.ErrNotDurable].
func (p *Producer) Send(ctx context.Context, msg *rocketmq.Message) (rocketmq.SendResult, error) {
	return p.send(ctx, middleware.Sync, msg, p.options)
}

// send passes msg through the middleware, if there is any. The sender refuses a nil one.
func (p *Producer) send(ctx context.Context, mode middleware.Mode, msg *rocketmq.Message, options sender.Options) (rocketmq.SendResult, error) {
	if p.chain == nil || msg == nil {
		return p.sender.Send(ctx, msg, options)
	}
	_, result, err := p.chain.Send(ctx, mode, msg, options, p.sender.Send)
	return result, err
}

// SendAsync copies msg and returns without waiting for the broker. It waits only
// for the route of a new topic and for room among the pending messages, and ctx
// bounds only that.
//
// If it returns nil, callback is called exactly once; otherwise never. Callbacks
// run concurrently, on the producer's goroutines. They may send. Flush and Shutdown
// wait for callbacks, so in one they return an error. With a nil callback a failure is logged.
func (p *Producer) SendAsync(ctx context.Context, msg *rocketmq.Message, callback func(rocketmq.SendResult, error)) error {
	if p.chain != nil && msg != nil {
		return p.chain.SendAsync(ctx, msg, p.options, callback)
	}
	return p.sender.SendAsync(ctx, msg, &p.options, callback)
}

// SendOneway returns once msg is written to a connection. The broker does not
// answer, so nobody learns if it refuses the message, and no order is kept.
func (p *Producer) SendOneway(ctx context.Context, msg *rocketmq.Message) error {
	options := p.options
	options.Kind = sender.Oneway
	_, err := p.send(ctx, middleware.Oneway, msg, options)
	return err
}

// BatchResult is the outcome of one message of a batch: what Send would have returned.
type BatchResult struct {
	rocketmq.SendResult
	Err error
}

// SendBatch sends msgs in as few requests as their topics, sharding keys and
// size allow, and waits for all of them. They must not be delayed.
//
// It always returns a result for each message, in order. They succeed or fail
// one by one, except that a failure stops the later messages of its ShardingKey.
// The error is nil if all succeeded, and otherwise wraps the first failure.
func (p *Producer) SendBatch(ctx context.Context, msgs []*rocketmq.Message) ([]BatchResult, error) {
	results := make([]BatchResult, len(msgs))
	var first error
	failed := 0
	each := func(i int, result rocketmq.SendResult, err error) {
		results[i] = BatchResult{result, err}
		if err != nil {
			if failed++; failed == 1 {
				first = err
			}
		}
	}
	if p.chain == nil {
		p.sender.SendBatch(ctx, msgs, p.options, each)
	} else {
		p.chain.SendBatch(ctx, msgs, p.options, each)
	}
	if failed > 0 {
		return results, fmt.Errorf("rocketmq: %d of %d messages failed, the first with: %w", failed, len(msgs), first)
	}
	return results, nil
}

// Selector chooses a message's queue from those that [Producer.Queues] lists. It
// runs on the goroutine that sends, and must change neither of its arguments. A panic fails the send.
type Selector func(msg *rocketmq.Message, queues []rocketmq.Queue) rocketmq.Queue

// To returns a view of p that sends every message to queue, in order. A view is
// cheap and shares all else with p: shutting one down shuts down both.
func (p *Producer) To(queue rocketmq.Queue) *Producer {
	view := *p
	view.options = sender.Options{Queue: &queue}
	return &view
}

// WithSelector is like [Producer.To], with each message's queue chosen by selector.
func (p *Producer) WithSelector(selector Selector) *Producer {
	view := *p
	view.options = sender.Options{Selector: selector}
	return &view
}

// Queues returns the queues of topic in the order in which sharding keys index
// them. The queues of a broker that has left the route stay in the list, so that
// no key moves; see [Producer.AcceptLayout]. So it is no health check: [Producer.Ready] is.
func (p *Producer) Queues(ctx context.Context, topic string) ([]rocketmq.Queue, error) {
	return p.sender.Queues(ctx, topic)
}

// AcceptLayout spreads the sharding keys of topic over the brokers that it has
// now. Until then, the keys of a broker that has left wait for it, and fail with
// [rocketmq.ErrBrokerUnavailable] when their time runs out. Most keys move to another
// queue, where their new messages can overtake those that are not consumed yet.
// It is an error for a topic in [Config.KeyLayouts].
func (p *Producer) AcceptLayout(ctx context.Context, topic string) error {
	return p.sender.AcceptLayout(ctx, topic)
}

// Ready returns nil if the producer could send now. It is made for readiness probes:
// all callers share one small request a second for each topic, and it waits at most
// for RequestTimeout or 5 s. It works before the first send.
//
// Each of the given topics must have a writable master that answers. With no topics, one master
// of the topics in use will do, or before the first send any master. So a producer stays ready
// without one broker of several, and without its name servers once it has its routes.
func (p *Producer) Ready(ctx context.Context, topics ...string) error {
	return p.sender.Ready(ctx, topics)
}

// Snapshot returns the producer's state, without any request.
func (p *Producer) Snapshot() Snapshot {
	return snapshotOf(p.session.Config.ClientID, p.sender.Status())
}

// Flush waits until every send that was accepted before the call has ended and
// its callback has returned. Failures go to the callbacks, not to Flush.
func (p *Producer) Flush(ctx context.Context) error { return p.sender.Flush(ctx) }

// Shutdown refuses new sends, finishes those that were accepted and closes the
// connections. If ctx ends first, the rest fail with [rocketmq.ErrClosed], each
// through its callback, and Shutdown returns an error. It may be called again.
//
// Called in a callback or a local transaction, it returns an error, and the
// shutdown is completed in the background once that has returned.
func (p *Producer) Shutdown(ctx context.Context) error { return p.sender.Shutdown(ctx) }

func (p *Producer) serve(ctx context.Context, broker string, request remote.Command) remote.Command {
	switch request.Code {
	case remote.CheckTransaction:
		if err := p.transactions.answerCheck(ctx, broker, request); err != nil {
			p.session.ReportFailure("answering a transaction check", rocketmq.Queue{}, err)
		}
		return remote.Command{}
	case remote.PushReplyMessage:
		return p.takeReply(broker, request)
	default:
		return session.Unsupported(request)
	}
}

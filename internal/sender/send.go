package sender

import (
	"cmp"
	"context"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Kind is what a message is for.
type Kind uint8

// Only Plain messages share a request.
const (
	Plain   Kind = iota
	Oneway       // the broker does not answer
	Half         // hidden until its transaction commits
	Request      // its sender waits for a Reply
	Reply        // pushed by the broker to the sender of a Request
)

// Options say how to send a message. The zero value is an ordinary send.
type Options struct {
	Kind Kind

	// Queue or else Selector, if set, pins the message to a queue.
	Queue    *rocketmq.Queue
	Selector func(*rocketmq.Message, []rocketmq.Queue) rocketmq.Queue

	// System has the properties that go with the Kind.
	System remote.Properties

	// Via is the topic in whose route a Reply finds the broker of its Queue.
	Via string

	// Admitted lets the message through during Shutdown. It is for a part of work
	// that Shutdown waits for: a [Sender.Hold], or an async send that was accepted.
	Admitted bool

	// Conclude, if set, gets the outcome of an async send, and returns the one for its callback. It may block.
	Conclude func(rocketmq.SendResult, error) (rocketmq.SendResult, error)
}

// Send sends msg and waits for its outcome.
func (s *Sender) Send(ctx context.Context, msg *rocketmq.Message, options Options) (rocketmq.SendResult, error) {
	start := time.Now()
	m := s.prepare(ctx, msg, &options, start)
	if m.err != nil {
		return s.reporter.report(m)
	}
	m.waitFor(ctx, s.config.SyncRetries, start.Add(s.config.Timeout))
	if m.topic.routed.After(start) {
		// A queue checks only its first message's deadline. This one waited for the route, so it may
		// be due before those ahead of it, and has to watch its own deadline.
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, m.deadline)
		defer cancel()
		start = time.Now()
	}
	s.dispatcher.acceptFromCaller(ctx, start, m)
	return s.await(ctx, m)
}

// SendAsync waits for room, and then leaves msg to be sent. Unless it returns an
// error, callback is called exactly once.
func (s *Sender) SendAsync(ctx context.Context, msg *rocketmq.Message, options *Options, callback func(rocketmq.SendResult, error)) error {
	accepted := time.Now() // read again only after a wait
	m := s.prepare(ctx, msg, options, accepted)
	if m.err == nil && !s.budget.tryReserve(m) {
		m.err = s.budget.reserve(ctx, m)
		accepted = time.Now()
	}
	if m.err == nil {
		if accepted.Before(m.topic.routed) {
			accepted = m.topic.routed
		}
		m.callback, m.conclude = callback, options.Conclude
		m.retries, m.deadline = s.config.AsyncRetries, accepted.Add(s.config.Timeout)
		if s.dispatcher.accept(accepted, m) {
			return nil
		}
		m.claim.release()
	}
	_, err := s.reporter.report(m)
	return err
}

// CallBack is SendAsync for a message that needs no sending, and has that result.
func (s *Sender) CallBack(ctx context.Context, topic string, result rocketmq.SendResult, callback func(rocketmq.SendResult, error)) error {
	m := &message{id: result.MsgID, topicName: topic, callback: callback}
	m.conclude = func(rocketmq.SendResult, error) (rocketmq.SendResult, error) { return result, nil }
	if !s.budget.tryReserve(m) {
		m.err = s.budget.reserve(ctx, m)
	}
	if m.err == nil {
		if s.dispatcher.acceptFinished(m) {
			return nil
		}
		m.claim.release()
	}
	return m.failure()
}

// SendBatch queues all of msgs at once, so that they share as few requests as
// they can, and reports the outcome of each in order.
func (s *Sender) SendBatch(ctx context.Context, msgs []*rocketmq.Message, options Options, each func(int, rocketmq.SendResult, error)) {
	batch := s.queueBatch(ctx, len(msgs), func(i int) (context.Context, *rocketmq.Message, *Options) { return ctx, msgs[i], &options })
	for i := range batch {
		result, err := s.await(ctx, batch[i:]...)
		each(i, result, err)
	}
}

// Part is a message of a batch with a context and options of its own.
type Part struct {
	Context context.Context
	Message *rocketmq.Message
	Options Options
}

// SendParts is SendBatch for parts. ctx bounds only the look-ups of their routes.
func (s *Sender) SendParts(ctx context.Context, parts []Part, each func(int, rocketmq.SendResult, error)) {
	batch := s.queueBatch(ctx, len(parts), func(i int) (context.Context, *rocketmq.Message, *Options) {
		return parts[i].Context, parts[i].Message, &parts[i].Options
	})
	for i, m := range batch {
		result, err := s.await(parts[i].Context, m)
		each(i, result, err)
	}
}

// partAt returns the fields of a batch's Part.
type partAt = func(i int) (context.Context, *rocketmq.Message, *Options)

func (s *Sender) queueBatch(ctx context.Context, size int, at partAt) []*message {
	batch := s.prepareBatch(ctx, size, at)
	now := time.Now()
	for i, m := range batch {
		if ctx, _, _ := at(i); m.err == nil {
			m.waitFor(ctx, s.config.SyncRetries, now.Add(s.config.Timeout))
		}
	}
	s.dispatcher.accept(now, batch...)
	return batch
}

func (s *Sender) prepareBatch(ctx context.Context, size int, at partAt) []*message {
	type topicKey struct{ topic, key string }
	failedKeys, failedTopics := map[topicKey]error{}, map[string]error{}
	batch, now := make([]*message, size), time.Now()
	lookUps, cancel := context.WithTimeout(ctx, s.config.Timeout) // one timeout for all the route look-ups
	defer cancel()
	for i := range batch {
		ctx, msg, options := at(i)
		m := s.encode(ctx, msg, options, now)
		batch[i] = m
		if msg == nil {
			continue
		}
		key := topicKey{msg.Topic, msg.ShardingKey}
		switch {
		case m.err != nil:
		case m.timer || msg.DelayLevel > 0:
			m.err = invalid.Field("Delay", "a batch cannot hold a delayed message, as a broker would deliver it at once")
		case failedKeys[key] != nil:
			m.err = failedKeys[key]
		case failedTopics[msg.Topic] != nil: // do not repeat a look-up that has failed
			m.err = failedTopics[msg.Topic]
		default:
			if m.err = s.topics.address(lookUps, m, msg, options); m.topic == nil {
				failedTopics[msg.Topic] = m.err
			}
		}
		if m.err != nil && key.key != "" && failedKeys[key] == nil {
			failedKeys[key] = KeyFailed(m.id, m.err)
		}
	}
	return batch
}

// prepare returns msg ready for its queue, or with the error that stops it.
func (s *Sender) prepare(ctx context.Context, msg *rocketmq.Message, options *Options, now time.Time) *message {
	m := s.encode(ctx, msg, options, now)
	if m.err == nil {
		m.alone = m.alone || !s.config.AutoBatch
		m.err = s.topics.address(ctx, m, msg, options)
	}
	return m
}

func (s *Sender) encode(ctx context.Context, msg *rocketmq.Message, options *Options, now time.Time) *message {
	m := s.encoder.encode(ctx, msg, options, now)
	if m.err == nil {
		m.err = cmp.Or(ctx.Err(), s.dispatcher.admits(m))
	}
	return m
}

// await returns the outcome of the first of some messages that have no callback.
// If ctx ends first, it withdraws them all.
func (s *Sender) await(ctx context.Context, msgs ...*message) (rocketmq.SendResult, error) {
	m := msgs[0]
	if !m.awaited {
		return s.reporter.report(m)
	}
	if m.withdrawn || !m.ready.Wait(ctx) {
		if !m.withdrawn {
			s.dispatcher.withdraw(ctx.Err(), msgs)
		}
		if m.abandoned {
			result := rocketmq.SendResult{MsgID: m.id}
			err := &rocketmq.SendError{Outcome: rocketmq.OutcomeUnknown, Topic: m.topicName, MsgID: m.id, Err: ctx.Err()}
			s.reporter.announce(m.observers, &result, err)
			return result, err
		}
		<-m.ready
	}
	s.dispatcher.uncollected.Add(-1)
	return s.reporter.report(m)
}

package javapeer

import (
	"testing"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// ProducerConfig sets up a Java producer.
type ProducerConfig struct {
	Group string
	// Trace writes the message trace, and CloudTrace does so on the CLOUD access channel.
	Trace, CloudTrace bool
	// Compression is "ZLIB" (the default), "LZ4" or "ZSTD". Java compresses bodies of 4 KiB and more.
	Compression string
	// Check answers the broker's questions about undecided transactions. The default says Unknown.
	Check func(Message) Verdict `json:"-"`
}

// Verdict is the outcome of a local transaction.
type Verdict string

// The verdicts, as Java spells them.
const (
	Commit   Verdict = "COMMIT_MESSAGE"
	Rollback Verdict = "ROLLBACK_MESSAGE"
	Unknown  Verdict = "UNKNOW"
)

// SendResult is Java's result of a send. A batch's ids are joined by commas.
type SendResult struct {
	Status      string // such as SEND_OK
	MsgID       string
	OffsetMsgID string
	Queue       rocketmq.Queue
	QueueOffset int64
}

// Producer is a Java producer. Its methods use every field of a message but ID,
// and only Send uses ShardingKey.
type Producer struct{ *client }

// NewProducer starts a producer that lives until the end of the test.
func NewProducer(t testing.TB, cc rocketmq.ClientConfig, config ProducerConfig) *Producer {
	t.Helper()
	return &Producer{open(t, "producer", cc, settings{ProducerConfig: &config, Group: config.Group, Trace: config.Trace, CloudTrace: config.CloudTrace}, func(m Message) any {
		if config.Check == nil {
			return Unknown
		}
		return config.Check(m)
	})}
}

// Send sends synchronously. A ShardingKey picks the queue through SelectMessageQueueByHash.
func (p *Producer) Send(m *rocketmq.Message) (SendResult, error) { return p.send("send", outgoing(m)) }

// SendAsync sends with a callback, and waits for it.
func (p *Producer) SendAsync(m *rocketmq.Message) (SendResult, error) {
	return p.send("async", outgoing(m))
}

// SendOneway sends without asking for an answer.
func (p *Producer) SendOneway(m *rocketmq.Message) error { return p.call("oneway", outgoing(m), nil) }

// SendBatch sends the messages in one request.
func (p *Producer) SendBatch(messages ...*rocketmq.Message) (SendResult, error) {
	batch := make([]any, len(messages))
	for i, m := range messages {
		batch[i] = outgoing(m)
	}
	return p.send("batch", batch)
}

// SendInTransaction sends a half message whose local transaction ends with the given verdict.
func (p *Producer) SendInTransaction(m *rocketmq.Message, local Verdict) (SendResult, error) {
	return p.send(string(local), outgoing(m))
}

// Request sends a message and waits for a consumer's reply.
func (p *Producer) Request(m *rocketmq.Message) (reply Message, err error) {
	err = p.call("request", outgoing(m), &reply)
	return reply, err
}

func (p *Producer) send(op string, argument any) (result SendResult, err error) {
	err = p.call(op, argument, &result)
	return result, err
}

func outgoing(m *rocketmq.Message) any {
	var deliverAt int64
	if !m.DeliverAt.IsZero() {
		deliverAt = m.DeliverAt.UnixMilli()
	}
	return struct {
		*rocketmq.Message
		DelayMillis, DeliverAtMillis int64
	}{m, m.Delay.Milliseconds(), deliverAt}
}

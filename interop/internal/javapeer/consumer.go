package javapeer

import (
	"slices"
	"sync"
	"testing"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// ConsumerConfig sets up a Java consumer of one topic.
type ConsumerConfig struct {
	Group     string
	Topic     string
	Tags      string // such as "a || b"; the default is all
	SQL       string `json:"Sql"` // an SQL92 filter, instead of Tags
	Broadcast bool
	FromLast  bool // a new group starts at the last offset, not the first
	Strategy  Strategy

	// The rest is for push consumers.
	Orderly           bool
	Trace, CloudTrace bool // as for a producer
	Pop               bool // it consumes in the mode that the brokers have set for the group
	MaxReconsumeTimes int  // 0 means Java's default
	// Handle, if set, runs for each delivery. An error fails the delivery.
	Handle func(Message) error `json:"-"`
	// Reply, if set, makes the body of the reply to each delivery, which must be a request.
	Reply func(Message) []byte `json:"-"`
}

// PushConsumer is a Java push consumer that records its deliveries.
type PushConsumer struct {
	*client

	mu       sync.Mutex
	received []Message
}

// NewPushConsumer starts a push consumer that lives until the end of the test.
func NewPushConsumer(t testing.TB, cc rocketmq.ClientConfig, config ConsumerConfig) *PushConsumer {
	t.Helper()
	c := &PushConsumer{}
	c.client = open(t, "push", cc, settings{ConsumerConfig: &config, Group: config.Group, Trace: config.Trace, CloudTrace: config.CloudTrace}, func(m Message) any {
		var outcome struct {
			Failed bool
			Reply  []byte
		}
		outcome.Failed = config.Handle != nil && config.Handle(m) != nil
		if config.Reply != nil {
			outcome.Reply = config.Reply(m)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.received = append(c.received, m)
		return outcome
	})
	return c
}

// Received returns the deliveries so far, failed ones too, in the order that they were handled.
func (c *PushConsumer) Received() []Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.received)
}

// Await returns the deliveries once there are at least n, and fails the test after a minute.
func (c *PushConsumer) Await(n int) []Message {
	c.t.Helper()
	return collect(c.t, n, func([]Message) []Message {
		time.Sleep(10 * time.Millisecond)
		return c.Received()
	})
}

// ID returns the id under which the group's members know this one.
func (c *PushConsumer) ID() (id string) {
	c.t.Helper()
	c.must("id", nil, &id)
	return id
}

// Queues returns the queues of the topic that the consumer holds now, sorted.
func (c *PushConsumer) Queues() (queues []rocketmq.Queue) {
	c.t.Helper()
	c.must("queues", nil, &queues)
	return queues
}

// PullConsumer is a Java lite pull consumer that commits only when told to.
// It cannot read from RocketMQ 4, which does not know its request code.
type PullConsumer struct{ *client }

// NewPullConsumer starts a pull consumer that lives until the end of the test.
func NewPullConsumer(t testing.TB, cc rocketmq.ClientConfig, config ConsumerConfig) *PullConsumer {
	t.Helper()
	return &PullConsumer{open(t, "pull", cc, settings{ConsumerConfig: &config, Group: config.Group}, nil)}
}

// Poll returns the next messages, or none after the timeout.
func (c *PullConsumer) Poll(timeout time.Duration) (messages []Message) {
	c.t.Helper()
	c.must("poll", timeout.Milliseconds(), &messages)
	return messages
}

// Await polls until it has at least n more messages, and fails the test after a minute.
func (c *PullConsumer) Await(n int) []Message {
	c.t.Helper()
	return collect(c.t, n, func(have []Message) []Message { return append(have, c.Poll(time.Second)...) })
}

// Commit sends the broker the offsets after all polled messages. Java does not wait for an answer.
func (c *PullConsumer) Commit() {
	c.t.Helper()
	c.must("commit", nil, nil)
}

func collect(t testing.TB, n int, more func(have []Message) []Message) (messages []Message) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; {
		if messages = more(messages); len(messages) >= n {
			return messages
		}
		if time.Now().After(deadline) {
			t.Fatalf("the Java consumer got %d messages, want %d", len(messages), n)
		}
	}
}

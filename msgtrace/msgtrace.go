// Package msgtrace writes RocketMQ's own message trace, which records who sent
// a message, who consumed it, when, and with what result. The records are
// messages on a trace topic. "rocketmq message timeline", mqadmin and the
// RocketMQ dashboard read them.
//
// Start the brokers with traceTopicEnable=true, or set [Config.Topic] to a topic
// of your own. Make one [Tracer] for each cluster with [New], and add
// [Tracer.Hooks] to each client's ClientConfig.Hooks. Call [Tracer.Shutdown]
// after the clients have shut down, so that it sends the last records.
//
// Tracing never makes a send or a handler wait for a broker, and never fails
// one. A record that cannot be buffered or stored is dropped, counted in
// [Stats], and reported as rocketmq.EventTraceDropped.
package msgtrace

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/enum"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// DefaultTopic is where the Java tools look. Brokers have it with traceTopicEnable=true.
const DefaultTopic = names.TraceTopic

const (
	group = "_INNER_TRACE_PRODUCER"

	minBufferedBytes = 1 << 10
)

// AccessChannel says how a cluster wants its trace.
type AccessChannel int

const (
	// Local is for a cluster that you run.
	Local AccessChannel = iota

	// Cloud is for a hosted one. Each record goes to the trace topic of the region
	// that its broker names, and a handler's result has no time and no group.
	Cloud
)

var accessChannels = enum.NewSet("AccessChannel",
	enum.Of(Local, "Local"),
	enum.Of(Cloud, "Cloud"),
)

// String returns the name of the constant.
func (a AccessChannel) String() string { return enum.Name(accessChannels, a) }

// MarshalText returns the name of the constant.
func (a AccessChannel) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText takes the name of a constant, in any letter case.
func (a *AccessChannel) UnmarshalText(text []byte) error { return accessChannels.Parse(a, text) }

// Config sets up a [Tracer]. The zero value of a field means its default.
type Config struct {
	// ClientConfig reaches the cluster that stores the trace. Of its Hooks only
	// Event is called, and the tracer has a ClientID of its own.
	rocketmq.ClientConfig `koanf:",squash" mapstructure:",squash" yaml:",inline"`

	// Topic takes the records. A Namespace applies to any but the default, [DefaultTopic].
	Topic string

	// AccessChannel is as in the Java client. With Cloud, Topic must not be set. Default: Local.
	AccessChannel AccessChannel

	// FlushInterval is how long a record may wait for others to share its
	// message. At most an hour. Default: 1 s.
	FlushInterval time.Duration

	// MaxBufferedBytes bounds the records that are not yet stored, each of about
	// 250 bytes. Beyond it new ones are dropped. At least 1 KiB. Default: 8 MiB.
	MaxBufferedBytes int
}

// Stats counts a tracer's records.
type Stats struct {
	Stored  int64
	Dropped int64
}

// Tracer collects trace records and sends them in the background. It is safe for concurrent use.
type Tracer struct {
	config   Config
	producer *producer.Producer
	reporter *session.Session // logs events and calls their hooks; it never connects

	flushEarly wakeup.Signal // enough records wait to flush before the interval ends
	closing    chan struct{}
	stopped    chan struct{}
	abort      context.CancelFunc
	lastErr    error // of the last flushes; read it once stopped is closed

	mu       sync.Mutex
	closed   bool
	waiting  []record
	buffered int // bytes, waiting or on their way
	stats    Stats
	losses   losses
}

// New checks config and returns a running tracer. It connects when it has a record to send.
func New(config Config) (*Tracer, error) {
	config.Topic = cmp.Or(strings.TrimSpace(config.Topic), DefaultTopic)
	config.FlushInterval = cmp.Or(config.FlushInterval, time.Second)
	config.MaxBufferedBytes = cmp.Or(config.MaxBufferedBytes, 8<<20)
	config.ClientID = "" // with the application's id, the tracer would get the replies to its requests
	config.Hooks = onlyEvents(config.Hooks)
	if err := config.check(); err != nil {
		return nil, err
	}
	t := &Tracer{config: config, flushEarly: wakeup.New(), closing: make(chan struct{}), stopped: make(chan struct{})}
	var err error
	if t.reporter, err = session.New(config.ClientConfig, session.Owner{Group: group}); err != nil {
		return nil, err
	}
	if t.producer, err = producer.New(producer.Config{ClientConfig: config.ClientConfig, Group: group}); err != nil {
		t.reporter.Close()
		return nil, err
	}
	var ctx context.Context
	ctx, t.abort = context.WithCancel(context.Background())
	go t.run(ctx)
	return t, nil
}

func (c Config) check() error {
	switch {
	case c.FlushInterval < time.Millisecond || c.FlushInterval > time.Hour:
		return invalid.Fieldf("FlushInterval", "it is %v, and must be between 1ms and 1h", c.FlushInterval)
	case c.MaxBufferedBytes < minBufferedBytes:
		return invalid.Field("MaxBufferedBytes", "it must be at least 1 KiB")
	case names.IsRetry(c.Topic) || strings.HasPrefix(c.Topic, names.DeadLetterPrefix):
		return invalid.Fieldf("Topic", "%.130q belongs to a consumer group", c.Topic)
	case accessChannels.Check(c.AccessChannel) != nil:
		return accessChannels.Check(c.AccessChannel)
	case c.AccessChannel == Cloud && c.Topic != DefaultTopic:
		return invalid.Field("Topic", "with the Cloud channel, the broker's region decides it")
	}
	return producer.Config{ClientConfig: c.ClientConfig}.ValidateMessage(&rocketmq.Message{Topic: c.Topic, Body: []byte{0}})
}

// onlyEvents drops all hooks but Event, so that the tracer's own sends are not traced or measured.
func onlyEvents(all []rocketmq.Hooks) (events []rocketmq.Hooks) {
	for _, hooks := range all {
		events = append(events, rocketmq.Hooks{Event: hooks.Event})
	}
	return events
}

// Stats returns the counts so far.
func (t *Tracer) Stats() Stats {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.stats
}

// Shutdown sends the waiting records, until ctx ends, and closes the connections.
// Its error says that some of them were dropped. A later call only waits for the first.
func (t *Tracer) Shutdown(ctx context.Context) error {
	t.mu.Lock()
	first := !t.closed
	if t.closed = true; first {
		close(t.closing)
	}
	t.mu.Unlock()
	defer context.AfterFunc(ctx, t.abort)()
	if <-t.stopped; !first || t.lastErr == nil {
		return nil
	}
	return fmt.Errorf("rocketmq: trace records were dropped: %w", cmp.Or(ctx.Err(), t.lastErr))
}

// Package sender is the one path that every message takes to a broker.
//
// On the caller's goroutine, the encoder checks and copies a message, and topics
// finds where it may go. The dispatcher puts it in a sendQueue. Whenever the
// queue's window is open, a worker takes all that waits and fits as one request,
// so an idle sender sends at once and a busy one batches. The retry policy then
// finishes each message or puts it back, and the result updates the broker's health.
//
//	encoder → topics → sendQueue ⇄ request → the waiting caller, or callbacks
//
// A queue's window is the number of requests that it may have in flight to one broker.
// The dispatcher's mutex guards the queues, the brokers and the messages in
// them. It is never held across I/O, compression or the application's code.
package sender

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/compress"
	"github.com/rocketmqgo/rocketmq-go/internal/msgid"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Config has no defaults: its owner checks it and fills it in.
type Config struct {
	Group string

	Timeout        time.Duration
	AttemptTimeout time.Duration // 0 gives an attempt all the time that is left
	SyncRetries    int
	AsyncRetries   int

	MaxMessageSize int
	NewTopicQueues int

	AutoBatch     bool
	MaxBatchBytes int

	MaxPendingMessages int
	MaxPendingBytes    int

	Deflater     *compress.Deflater // nil compresses nothing
	CompressFrom int                // the smallest body to compress

	// KeyLayouts has, by topic, the queues that sharding keys index whatever the route says.
	KeyLayouts map[string][]rocketmq.Queue

	LogSends bool

	// Serve answers the requests that brokers make. It may be nil.
	Serve func(ctx context.Context, broker string, request remote.Command) remote.Command
}

// Sender is safe for concurrent use.
type Sender struct {
	Session *session.Session
	IDs     *msgid.Generator

	config     Config
	encoder    *encoder
	topics     *topics
	budget     *budget
	dispatcher *dispatcher
	reporter   *reporter
	callbacks  *callbacks
	readiness  *session.Readiness

	stopOnce sync.Once
	stopped  chan struct{}
}

// New returns a sender with a session of its own. It does no I/O.
func New(cc rocketmq.ClientConfig, config Config) (*Sender, error) {
	s := &Sender{IDs: msgid.New(), config: config, stopped: make(chan struct{})}
	var err error
	s.Session, err = session.New(cc, session.Owner{
		Group: config.Group, Producer: true, Serve: config.Serve, RouteChanged: func(topic string) { s.topics.routeChanged(topic) },
	})
	if err != nil {
		return nil, err
	}
	if err := s.Session.Namespace.CheckGroup("Group", config.Group); err != nil {
		return nil, err
	}
	hooks, pool := newHooks(s.Session, &s.config), new(messagePool)
	s.reporter = &reporter{hooks: hooks, pool: pool}
	s.encoder = newEncoder(&s.config, Rules{Namespace: s.Session.Namespace, MaxMessageSize: config.MaxMessageSize}, s.IDs, hooks, pool)
	s.readiness = session.NewReadiness(s.Session)
	s.budget = newBudget(&s.config)
	s.callbacks = newCallbacks(s.Session, s.reporter)
	s.dispatcher = newDispatcher(s.Session, &s.config, s.callbacks.run)
	s.topics = &topics{session: s.Session, config: &s.config, rules: s.encoder.rules, dispatcher: s.dispatcher, stopped: s.stopped}
	s.topics.byName.Store(&map[string]*topic{})
	return s, nil
}

// Queues returns the queues that sharding keys index.
func (s *Sender) Queues(ctx context.Context, topic string) ([]rocketmq.Queue, error) {
	t, err := s.topics.get(ctx, topic)
	if err != nil {
		return nil, err
	}
	return slices.Clone(t.layout.Load().keyed), nil
}

// AcceptLayout gives up the queues that are kept for brokers which have left the topic's route.
func (s *Sender) AcceptLayout(ctx context.Context, topic string) error {
	return s.topics.acceptLayout(ctx, topic)
}

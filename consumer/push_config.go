package consumer

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/pull"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
)

// NoRetries as MaxReconsumeTimes gives up on a message at its first failure.
// It is not -1, which in Java means the default.
const NoRetries = math.MinInt32

const maxConsumeThreads = 100_000

// PushConfig configures a [Push] consumer. The zero value of a field means its default.
type PushConfig struct {
	rocketmq.ClientConfig `koanf:",squash" mapstructure:",squash" yaml:",inline"`

	// Group is the consumer group. It is required.
	Group string

	// RequestMode is ModePull by default. With ModePop, Start refuses the settings
	// that are about order, broadcasting, offsets, backlogs or the owners of queues.
	RequestMode RequestMode

	// InvisibleTime is how long a message stays with a member in ModePop that is not heard
	// from, between 1 s and 72 h. It is renewed while the handler runs, so it limits no job: it
	// is how long the jobs of a dead member wait. Default: 1 min.
	InvisibleTime time.Duration

	// MessageModel is Clustering by default.
	MessageModel MessageModel

	// Order is Concurrent by default. In a clustering group the ordered modes
	// hold a broker's lock on each queue.
	Order Order

	// ConsumeFromWhere is FromLastOffset by default. FromTimestamp needs ConsumeTimestamp.
	ConsumeFromWhere StartPosition
	ConsumeTimestamp time.Time

	// RequireTopics makes a missing topic an error from Start. By default the
	// consumer reports it, and begins when it appears.
	RequireTopics bool

	// ConsumeThreadMin handlers run at once, and up to ConsumeThreadMax while
	// messages keep waiting. Defaults: 20 and 64, each moved as far as the other requires.
	ConsumeThreadMin int
	ConsumeThreadMax int

	// ConsumeMessageBatchMaxSize is the most messages in one call of a batch
	// handler, up to 1024. A batch comes from one queue or, in ModePop, from one
	// topic on one broker. Default: 32.
	ConsumeMessageBatchMaxSize int

	// ConsumeMessageBatchMaxWait is how long a message may wait for its batch to
	// fill. Default: a batch takes what has arrived.
	ConsumeMessageBatchMaxWait time.Duration

	// ConsumeTimeout cancels a handler's context, counted from the start of its
	// call. In concurrent mode, a queue's next owner waits no longer than that for a
	// call, or for OnRevoke. Default: 15 min.
	ConsumeTimeout time.Duration

	// RateLimit is the most messages a second that this member starts. Default: no limit.
	RateLimit float64

	// MaxReconsumeTimes is how often a failed message is retried before it goes
	// to the dead-letter queue or, when broadcasting, is reported and dropped.
	// Default: 16, and no limit in the ordered modes. See also [NoRetries].
	MaxReconsumeTimes int

	// SuspendCurrentQueueTime is the pause before a retry in the ordered modes.
	// Concurrent broadcasting starts with it and doubles it five times. Default: 1 s.
	SuspendCurrentQueueTime time.Duration

	// Middleware wraps the handlers of Subscribe, and BatchMiddleware those of
	// SubscribeBatch. The first is outermost. If only one of them is set, the
	// other way to subscribe is an error, so that no handler goes unwrapped by
	// mistake. To mean that, set the other to an empty slice that is not nil.
	Middleware      []Middleware      `env:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`
	BatchMiddleware []BatchMiddleware `env:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`

	// SkipBacklog is asked about each message whose Backlog is above
	// BacklogThreshold (default 100,000). A message for which it returns true is
	// counted, reported, and never delivered. Default: nothing is skipped.
	SkipBacklog      func(*rocketmq.Delivery) bool `env:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`
	BacklogThreshold int64

	// AllocateStrategy shares out the queues. Every member of the group needs
	// the same one. A file names it; see [Strategy.UnmarshalText]. Default: [Average].
	AllocateStrategy Strategy

	// OnAssign is called before a queue's first delivery to this member, and
	// OnRevoke after its last commit, before the next owner starts. Calls for
	// different queues run concurrently.
	OnAssign func(rocketmq.Queue) `env:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`
	OnRevoke func(rocketmq.Queue) `env:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`

	// OffsetFile is where a broadcasting member keeps its offsets. Start fails if
	// a live consumer has it. Default: a file under ~/.rocketmq_offsets that no
	// live consumer has, named after ClientID if that is set.
	OffsetFile string

	// OffsetStore replaces that file.
	OffsetStore OffsetStore `env:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`

	// PersistConsumerOffsetInterval is the least time between two commits of a
	// queue, and so about how much work a crash repeats. Default: 1 s.
	PersistConsumerOffsetInterval time.Duration

	// PullBatchSize is how many messages one pull asks for. A broker gives no
	// more than its own limit, usually 32. Default: 32.
	PullBatchSize int

	// PullThresholdForQueue stops fetching from a queue that has this many
	// unsettled messages. Default: 1000, or two batches if that is more.
	PullThresholdForQueue int

	// PullThresholdSizeForAll stops fetching when unsettled messages take this
	// many bytes. Each queue may use an equal share, and has half of that even
	// when the others are over theirs. Default: 32 MiB.
	PullThresholdSizeForAll int

	// ConsumeConcurrentlyMaxSpan stops fetching from a queue this many messages
	// past its oldest unsettled one, since a crash would repeat them all. Default: 2000.
	ConsumeConcurrentlyMaxSpan int

	// AwaitTerminationWhenShutdown is how long Run waits for running handlers
	// once its context has ended, before it cancels theirs. Default: 20 s.
	AwaitTerminationWhenShutdown time.Duration
}

// poolConfig checks the fields that only a push consumer has, and fills in their defaults.
func (c *PushConfig) poolConfig(queues pull.Config) (dispatch.Config, error) {
	least, most, threadsErr := completeThreads(c.ConsumeThreadMin, c.ConsumeThreadMax)
	if err := cmp.Or(
		threadsErr,
		invalid.Outside("ConsumeMessageBatchMaxSize", c.ConsumeMessageBatchMaxSize, maxBatchSize),
		invalid.Negative("ConsumeConcurrentlyMaxSpan", c.ConsumeConcurrentlyMaxSpan),
		invalid.Unless(c.ConsumeMessageBatchMaxSize <= min(queues.QueueLimit, queues.SpanLimit), "ConsumeMessageBatchMaxSize",
			"it is above PullThresholdForQueue or ConsumeConcurrentlyMaxSpan, so no batch could fill"),
		invalid.Duration("ConsumeMessageBatchMaxWait", c.ConsumeMessageBatchMaxWait),
		invalid.Duration("ConsumeTimeout", c.ConsumeTimeout),
		checkRate(c.RateLimit),
		invalid.Unless(c.MaxReconsumeTimes == NoRetries || c.MaxReconsumeTimes >= 0 && c.MaxReconsumeTimes <= math.MaxInt32, "MaxReconsumeTimes",
			"use 0 for the default, NoRetries (-2147483648) for none, or a count that fits 31 bits"),
		invalid.Duration("SuspendCurrentQueueTime", c.SuspendCurrentQueueTime),
		invalid.Duration("AwaitTerminationWhenShutdown", c.AwaitTerminationWhenShutdown),
		invalid.Unless(!slices.ContainsFunc(c.Middleware, func(m Middleware) bool { return m == nil }), "Middleware", "it holds nil"),
		invalid.Unless(!slices.ContainsFunc(c.BatchMiddleware, func(m BatchMiddleware) bool { return m == nil }), "BatchMiddleware", "it holds nil"),
	); err != nil {
		return dispatch.Config{}, err
	}

	c.ConsumeMessageBatchMaxSize = cmp.Or(c.ConsumeMessageBatchMaxSize, 32)
	c.AwaitTerminationWhenShutdown = cmp.Or(c.AwaitTerminationWhenShutdown, 20*time.Second)
	retries := c.MaxReconsumeTimes
	switch {
	case retries == NoRetries:
		retries = 0
	case retries == 0 && queues.Ordered():
		retries = math.MaxInt32
	case retries == 0:
		retries = 16
	}
	return dispatch.Config{
		MinWorkers: least, MaxWorkers: most, RateLimit: c.RateLimit, Timeout: queues.ConsumeTimeout,
		Policy: dispatch.RetryPolicy{Order: queues.Order, MaxRetries: retries, SplitError: splitError},
	}, nil
}

func completeThreads(least, most int) (int, int, error) {
	most = cmp.Or(most, max(64, least))
	least = cmp.Or(least, min(20, max(most, 0)))
	return least, most, cmp.Or(
		invalid.Outside("ConsumeThreadMin", least, maxConsumeThreads),
		invalid.Outside("ConsumeThreadMax", most, maxConsumeThreads),
		invalid.Unless(least <= most, "ConsumeThreadMin", "it is above ConsumeThreadMax"),
	)
}

func checkRate(perSecond float64) error {
	return invalid.Unless(perSecond == 0 || perSecond >= 1e-6, "RateLimit", "want 0 for no limit, or at least one message in a million seconds")
}

package consumer

import (
	"time"

	"github.com/rocketmqgo/rocketmq-go"
)

// maxUncommitted is how many messages of one queue a pull consumer hands out past its oldest unsettled one.
const maxUncommitted = 100_000

// PullConfig configures a [Pull] consumer. The zero value of a field means its
// default. Fields without a comment are as in [PushConfig].
type PullConfig struct {
	rocketmq.ClientConfig `koanf:",squash" mapstructure:",squash" yaml:",inline"`

	// Group is the consumer group. It is required.
	Group string

	// ManualCommit leaves messages unsettled until Ack or Commit. By default a
	// message is settled when the application comes back for more, which is
	// right only if one goroutine polls, and finishes with what it got first.
	ManualCommit bool

	// PullBatchSize is how many messages one pull asks for, and the most that Poll returns. Default: 32.
	PullBatchSize int

	// PullThresholdForQueue stops fetching from a queue that has this many
	// messages waiting to be polled. Default: 1000.
	PullThresholdForQueue int

	// PullThresholdSizeForAll stops fetching when messages waiting to be polled
	// take this many bytes. Default: 32 MiB.
	PullThresholdSizeForAll int

	MessageModel                  MessageModel
	ConsumeFromWhere              StartPosition
	ConsumeTimestamp              time.Time
	RequireTopics                 bool
	BacklogThreshold              int64
	AllocateStrategy              Strategy
	OffsetFile                    string
	PersistConsumerOffsetInterval time.Duration

	SkipBacklog func(*rocketmq.Delivery) bool `env:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`
	OnAssign    func(rocketmq.Queue)          `env:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`
	OnRevoke    func(rocketmq.Queue)          `env:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`
	OffsetStore OffsetStore                   `env:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`
}

// asPush carries the shared settings over, so that they are checked and given their defaults in one place.
func (c *PullConfig) asPush() *PushConfig {
	return &PushConfig{
		ClientConfig: c.ClientConfig, Group: c.Group, MessageModel: c.MessageModel,
		ConsumeFromWhere: c.ConsumeFromWhere, ConsumeTimestamp: c.ConsumeTimestamp, RequireTopics: c.RequireTopics,
		SkipBacklog: c.SkipBacklog, BacklogThreshold: c.BacklogThreshold,
		AllocateStrategy: c.AllocateStrategy, OnAssign: c.OnAssign, OnRevoke: c.OnRevoke,
		OffsetFile: c.OffsetFile, OffsetStore: c.OffsetStore, PersistConsumerOffsetInterval: c.PersistConsumerOffsetInterval,
		PullBatchSize: c.PullBatchSize, PullThresholdForQueue: c.PullThresholdForQueue, PullThresholdSizeForAll: c.PullThresholdSizeForAll,
		ConsumeConcurrentlyMaxSpan: maxUncommitted,
	}
}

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
	rocketmq.ClientConfig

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
	SkipBacklog                   func(*rocketmq.Delivery) bool
	BacklogThreshold              int64
	AllocateStrategy              Strategy
	OnAssign                      func(rocketmq.Queue)
	OnRevoke                      func(rocketmq.Queue)
	OffsetFile                    string
	OffsetStore                   OffsetStore
	PersistConsumerOffsetInterval time.Duration
}

func (c *PullConfig) complete() (settings, error) {
	s := settings{
		client: c.ClientConfig, group: c.Group, model: c.MessageModel,
		from: c.ConsumeFromWhere, fromTime: c.ConsumeTimestamp, requireTopics: c.RequireTopics,
		strategy: c.AllocateStrategy, onAssign: c.OnAssign, onRevoke: c.OnRevoke,
		offsetFile: c.OffsetFile, offsetStore: c.OffsetStore, commitInterval: c.PersistConsumerOffsetInterval,
		pullBatch: c.PullBatchSize, queueLimit: c.PullThresholdForQueue, byteLimit: c.PullThresholdSizeForAll, spanLimit: maxUncommitted,
		skipBacklog: c.SkipBacklog, backlogThreshold: c.BacklogThreshold,
	}
	err := s.complete()
	return s, err
}

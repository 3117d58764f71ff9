package consumer

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
)

const maxBatchSize = 1024

// settings is what PushConfig and PullConfig have in common.
type settings struct {
	client    rocketmq.ClientConfig
	namespace names.Namespace
	group     string
	model     MessageModel
	order     Order
	pushes    bool

	from          StartPosition
	fromTime      time.Time
	requireTopics bool

	strategy           Strategy
	onAssign, onRevoke func(rocketmq.Queue)

	offsetFile     string
	offsetStore    OffsetStore
	commitInterval time.Duration

	pullBatch  int
	queueLimit int // messages held for one queue
	spanLimit  int // messages fetched past the oldest unsettled one
	byteLimit  int // bytes held for all queues
	batchWait  time.Duration

	skipBacklog      func(*rocketmq.Delivery) bool
	backlogThreshold int64
}

func (s *settings) ordered() bool      { return s.order != Concurrent }
func (s *settings) broadcasting() bool { return s.model == Broadcasting }

// complete checks the settings and fills in their defaults.
func (s *settings) complete() error {
	probe, err := session.New(s.client, session.Owner{})
	if err != nil {
		return err
	}
	probe.Close()
	s.namespace = probe.Namespace
	s.group = strings.TrimSpace(s.group)

	if err := cmp.Or(
		s.namespace.CheckGroup("Group", s.group),
		within("MessageModel", s.model, Broadcasting),
		within("Order", s.order, OrderByKey),
		within("ConsumeFromWhere", s.from, FromTimestamp),
		require("ConsumeTimestamp", s.fromTime.IsZero() != (s.from == FromTimestamp), "set it together with ConsumeFromWhere: FromTimestamp"),
		require("AllocateStrategy", s.strategy == nil || !s.broadcasting(), "a broadcasting member takes every queue"),
		require("OffsetFile", s.offsetFile == "" || s.broadcasting(), "it is for Broadcasting only"),
		require("OffsetStore", s.offsetStore == nil || s.broadcasting(), "it is for Broadcasting only"),
		require("OffsetStore", s.offsetStore == nil || s.offsetFile == "", "set either it or OffsetFile"),
		notNegative("PersistConsumerOffsetInterval", s.commitInterval),
		within("PullBatchSize", s.pullBatch, maxBatchSize),
		notNegative("PullThresholdForQueue", s.queueLimit),
		notNegative("PullThresholdSizeForAll", s.byteLimit),
		notNegative("BacklogThreshold", s.backlogThreshold),
		require("BacklogThreshold", s.backlogThreshold == 0 || s.skipBacklog != nil, "it needs SkipBacklog"),
	); err != nil {
		return err
	}

	if s.strategy == nil {
		s.strategy = Average
	}
	s.commitInterval = cmp.Or(s.commitInterval, time.Second)
	s.pullBatch = cmp.Or(s.pullBatch, 32)
	s.queueLimit = cmp.Or(s.queueLimit, 1000)
	s.byteLimit = cmp.Or(s.byteLimit, 32<<20)
	s.backlogThreshold = cmp.Or(s.backlogThreshold, 100_000)
	return nil
}

func require(field string, ok bool, reason string) error {
	if ok {
		return nil
	}
	return &rocketmq.InvalidError{Field: field, Reason: reason}
}

func notNegative[N ~int | ~int64](field string, n N) error {
	return require(field, n >= 0, "it is negative")
}

func within[N ~int](field string, n, most N) error {
	return require(field, n >= 0 && n <= most, fmt.Sprintf("%d is not between 0 and %d", n, most))
}

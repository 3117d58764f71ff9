package producer

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/compress"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/sender"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Config sets up a [Producer]. The zero value of a field means its default.
type Config struct {
	rocketmq.ClientConfig `koanf:",squash" mapstructure:",squash" yaml:",inline"`

	// Group names the producers that do the same job. A broker asks any one of
	// them about an undecided transaction. Default: DEFAULT_PRODUCER.
	Group string

	// SendMsgTimeout bounds a send with all its attempts. For an async send it
	// starts when SendAsync has accepted the message. Default: 10 s.
	SendMsgTimeout time.Duration

	// SendMsgMaxTimeoutPerRequest bounds one attempt, so that a broker that is
	// silent for this long costs a retry and not the send. The message may then
	// be stored twice. Default: an attempt has all the time that is left.
	SendMsgMaxTimeoutPerRequest time.Duration

	// RetryTimesWhenSendFailed is how often a send that waits for its result is
	// repeated, on another broker if it may go to one. An attempt that was never
	// written, or was turned away as busy or for a stale route, does not count.
	// Default: 2; for none, [NoRetries].
	RetryTimesWhenSendFailed int

	// RetryTimesWhenSendAsyncFailed is the same for SendAsync. Default: none.
	RetryTimesWhenSendAsyncFailed int

	// MaxMessageSize is the largest body, before compression. Raise the
	// broker's maxMessageSize with it. At most 15 MiB. Default: 4 MiB.
	MaxMessageSize int

	// DefaultTopicQueueNums is how many queues each broker gives a topic that it
	// creates on demand, up to its own setting (8). Default: 4.
	DefaultTopicQueueNums int

	// DisableAutoBatch gives every message a request of its own, except in SendBatch.
	DisableAutoBatch bool

	// BatchMaxBytes is the largest request that messages share. The producer learns
	// a lower limit from a broker that has one. At most 4 MiB. Default: 512 KiB.
	BatchMaxBytes int

	// MaxPendingMessages and MaxPendingBytes bound the async messages that are
	// accepted and whose callbacks have not returned. At either limit SendAsync
	// waits. Defaults: 10,000 and 32 MiB.
	MaxPendingMessages int
	MaxPendingBytes    int

	// Compression is the format of large bodies. Default: [Zlib], which every client reads.
	Compression Compression

	// CompressMsgBodyOverHowmuch is the size from which a body is compressed. One
	// that would not shrink is sent as it is. Default: 4 KiB.
	CompressMsgBodyOverHowmuch int

	// CompressLevel runs from 1, the fastest, to 9, the smallest. Default: 1, as compressing
	// is most of what a large send costs, and higher levels save little more.
	CompressLevel int

	// KeyLayouts fixes, by topic, the queues that sharding keys index. Producers with the
	// same layout agree on each key's queue, though a broker was away or drained
	// when one of them started. Default: a topic's layout comes from its route.
	KeyLayouts map[string]KeyLayout

	// CheckTransaction tells a broker how a local transaction ended, when the
	// verdict of [Producer.SendInTransaction] did not reach it. Any producer of
	// the Group may be asked, so it must answer from durable state, and say
	// [Unknown] while the transaction may still be running elsewhere.
	CheckTransaction func(ctx context.Context, half *rocketmq.Delivery) Verdict `env:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`

	// TransactionTopics are the topics of the Group's transactions. The producer
	// reports to their brokers at once, so that it is asked about the
	// transactions of its predecessor even if it never sends.
	TransactionTopics []string

	// Middleware wraps the send of each message, the first outermost.
	Middleware []Middleware `env:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`

	// LogSends logs each send with its keys and its result, but never its body.
	LogSends bool
}

// KeyLayout is the number of a topic's queues on each broker, by the broker's name.
type KeyLayout map[string]int

// keyLayouts checks KeyLayouts, and returns the queues of each topic.
func (c Config) keyLayouts() (map[string][]rocketmq.Queue, error) {
	layouts := map[string][]rocketmq.Queue{}
	for topic, layout := range c.KeyLayouts {
		topic = strings.TrimSpace(topic)
		if err := session.NamespaceOf(c.ClientConfig).CheckTopic("KeyLayouts", topic); err != nil {
			return nil, err
		}
		counts := map[string]int{}
		for broker, count := range layout {
			if broker = strings.TrimSpace(broker); broker == "" || count < 1 || count > 1024 {
				return nil, invalid.Fieldf("KeyLayouts", "topic %q has %d queues on %.80q; a broker needs a name and 1 to 1024 queues", topic, count, broker)
			}
			counts[broker] = count
		}
		if len(counts) == 0 || len(counts) < len(layout) || layouts[topic] != nil {
			return nil, invalid.Fieldf("KeyLayouts", "topic %q must be there once, with at least one broker and none twice", topic)
		}
		layouts[topic] = sender.Queues(topic, counts)
	}
	return layouts, nil
}

// NoRetries turns retries off where 0 means the default.
const NoRetries = -1

const (
	defaultGroup          = "DEFAULT_PRODUCER"
	defaultMaxMessageSize = 4 << 20
)

// ValidateMessage returns the [rocketmq.InvalidError] with which a producer of
// this Config would refuse msg, or nil. It does no I/O, and works on the zero Config.
func (c Config) ValidateMessage(msg *rocketmq.Message) error {
	return sender.Rules{
		Namespace:      session.NamespaceOf(c.ClientConfig),
		MaxMessageSize: cmp.Or(c.MaxMessageSize, defaultMaxMessageSize),
	}.Check(msg)
}

// withoutBlanks drops the empty name that a list such as "orders,payments," ends with.
func withoutBlanks(topics []string) []string {
	return slices.DeleteFunc(slices.Clone(topics), func(topic string) bool { return strings.TrimSpace(topic) == "" })
}

func (c Config) check() error {
	const negative, retries = "it is negative", "it must be NoRetries or more"
	if err := cmp.Or(
		invalid.Duration("SendMsgTimeout", c.SendMsgTimeout),
		invalid.Duration("SendMsgMaxTimeoutPerRequest", c.SendMsgMaxTimeoutPerRequest),
		compressions.Check(c.Compression),
	); err != nil {
		return err
	}
	transactional := c.CheckTransaction != nil
	for _, rule := range []struct {
		broken        bool
		field, reason string
	}{
		{c.RetryTimesWhenSendFailed < NoRetries, "RetryTimesWhenSendFailed", retries},
		{c.RetryTimesWhenSendAsyncFailed < NoRetries, "RetryTimesWhenSendAsyncFailed", retries},
		{c.MaxMessageSize < 0 || c.MaxMessageSize > 15<<20, "MaxMessageSize", "it must be between 0 and 15 MiB"},
		{c.DefaultTopicQueueNums < 0 || c.DefaultTopicQueueNums > 1024, "DefaultTopicQueueNums", "it must be between 0 and 1024"},
		{c.BatchMaxBytes < 0 || c.BatchMaxBytes > 4<<20, "BatchMaxBytes", "it must be between 0 and 4 MiB"},
		{c.MaxPendingMessages < 0, "MaxPendingMessages", negative},
		{c.MaxPendingBytes < 0, "MaxPendingBytes", negative},
		{c.CompressMsgBodyOverHowmuch < 0, "CompressMsgBodyOverHowmuch", negative},
		{c.CompressLevel < 0 || c.CompressLevel > 9, "CompressLevel", "it must be between 0 and 9"},
		{transactional && strings.TrimSpace(c.Group) == "", "Group", "transactions need one, or unrelated producers would be asked about them"},
		{transactional && len(c.TransactionTopics) == 0, "TransactionTopics", "CheckTransaction needs them, to be asked after a restart"},
		{!transactional && len(c.TransactionTopics) > 0, "CheckTransaction", "TransactionTopics are set, and it is not"},
	} {
		if rule.broken {
			return invalid.Field(rule.field, rule.reason)
		}
	}
	for _, topic := range c.TransactionTopics {
		if err := session.NamespaceOf(c.ClientConfig).CheckTopic("TransactionTopics", strings.TrimSpace(topic)); err != nil {
			return err
		}
	}
	return nil
}

func (c Config) withDefaults() sender.Config {
	config := sender.Config{
		Group:              cmp.Or(strings.TrimSpace(c.Group), defaultGroup),
		Timeout:            cmp.Or(c.SendMsgTimeout, 10*time.Second),
		AttemptTimeout:     c.SendMsgMaxTimeoutPerRequest,
		SyncRetries:        max(cmp.Or(c.RetryTimesWhenSendFailed, 2), 0),
		AsyncRetries:       max(c.RetryTimesWhenSendAsyncFailed, 0),
		MaxMessageSize:     cmp.Or(c.MaxMessageSize, defaultMaxMessageSize),
		NewTopicQueues:     cmp.Or(c.DefaultTopicQueueNums, 4),
		AutoBatch:          !c.DisableAutoBatch,
		MaxBatchBytes:      cmp.Or(c.BatchMaxBytes, 512<<10),
		MaxPendingMessages: cmp.Or(c.MaxPendingMessages, 10_000),
		MaxPendingBytes:    cmp.Or(c.MaxPendingBytes, 32<<20),
		CompressFrom:       cmp.Or(c.CompressMsgBodyOverHowmuch, 4<<10),
		LogSends:           c.LogSends,
	}
	if c.Compression != NoCompression {
		formats := [...]int32{Zlib: remote.SysZlib, LZ4: remote.SysLZ4, Zstd: remote.SysZstd}
		config.Deflater = &compress.Deflater{Format: formats[c.Compression], Level: cmp.Or(c.CompressLevel, 1)}
	}
	return config
}

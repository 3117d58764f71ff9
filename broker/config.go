package broker

import (
	"cmp"
	"crypto/tls"
	"math"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/delaylevel"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/tlsfiles"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Version is the release of Apache RocketMQ that a cluster imitates.
type Version string

// The releases on offer.
const (
	V5 Version = "5.5.1"
	V4 Version = "4.9.7"
)

// Role says whether a master waits for its slave before it confirms a send.
type Role string

// The roles of a master.
const (
	AsyncMaster Role = "ASYNC_MASTER"
	SyncMaster  Role = "SYNC_MASTER"
)

// Failover is the way in which a broker gets a new master.
type Failover string

// The kinds of replica group. In both, a message is confirmed and shown to
// consumers only once the slave has it, and the slave takes over from a master that is lost.
const (
	// Controller is controller mode with allAckInSyncStateSet=true. It needs [V5].
	Controller Failover = "controller"

	// DLedger is a DLedger group, whose two followers the slave stands for. A
	// send that gets no quorum in time fails, and is delivered all the same.
	DLedger Failover = "dledger"
)

// FlushType says whether a master waits for its disk before it confirms a send.
type FlushType string

// The flush types.
const (
	AsyncFlush FlushType = "ASYNC_FLUSH"
	SyncFlush  FlushType = "SYNC_FLUSH"
)

// Config describes a cluster. The zero value is one name server and one broker
// with RocketMQ's own defaults. Settings keep the names that they have in
// broker.conf, and [Config.Set] takes them in that file's form.
type Config struct {
	// Version is the release to imitate. Default: [V5].
	Version Version

	// Brokers is the number of masters, named "broker-a", "broker-b" and so on,
	// 26 at most. Default: 1.
	Brokers int

	// Slaves gives each master a slave, named "broker-a-slave" and so on.
	Slaves bool

	// Failover makes each master and its slave a replica group that elects its
	// master, and so implies Slaves. Nodes keep their names when their roles
	// change. Default: none, and the roles are fixed.
	Failover Failover

	// ElectionTime is how long a replica group is without a master once it has
	// lost one. Default: 1 s.
	ElectionTime time.Duration

	// Latency is added to the round trip of every request, half on each way.
	// [Cluster.SetLatency] changes it for one node.
	Latency time.Duration

	// ClockOffset is how far the brokers' clocks are ahead of this process's;
	// a negative one is behind. [Cluster.SetClockOffset] changes it for one broker.
	ClockOffset time.Duration

	// NameServers is their number. They are named "namesrv", "namesrv-2" and so
	// on. Default: 1.
	NameServers int

	// InMemory uses no sockets: clients connect through the Dial function in
	// [Cluster.ClientConfig]. Set it under testing/synctest.
	InMemory bool

	// NamesrvPort and ListenPort fix the ports of the first name server and the
	// first broker, which also takes ListenPort-2 for its VIP channel.
	// Default: free ports.
	NamesrvPort, ListenPort int

	// BrokerName renames the first broker. Default: "broker-a".
	BrokerName string

	// ClusterName is brokerClusterName. Default: "DefaultCluster".
	ClusterName string

	// TLS makes every node refuse plain connections. Set its ClientAuth for
	// mutual TLS. Certificates must be valid for 127.0.0.1.
	TLS *tls.Config `env:"-" envPrefix:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`

	// TLSFiles stands in for TLS, as "tls" in a file. A CAFile makes it mutual.
	TLSFiles rocketmq.TLSFiles `envPrefix:"TLS_" envconfig:"TLS" json:"TLS,omitzero" koanf:"TLS" mapstructure:"TLS" toml:"TLS,omitempty" yaml:"tls,omitempty"`

	// Users turns ACL on: brokers refuse any request that one of them has not
	// signed, or has no right to. [Cluster.AddUser] adds more.
	Users []User `env:"-" ignored:"true"`

	// BrokerRole is the role of the masters. Default: [AsyncMaster].
	BrokerRole Role

	// InSyncReplicas is how many copies, its own included, a 5.5.1 SyncMaster
	// waits for. Default: 1, so that it does not wait for its slave at all.
	InSyncReplicas int

	// SlaveTimeout is how long a SyncMaster, or the master of a replica group,
	// waits for its slave. Default: 3 s, and 2.5 s with [DLedger].
	SlaveTimeout time.Duration

	// SlaveReadEnable lets a 5.5.1 slave serve pulls, and has brokers point slow
	// readers to it.
	SlaveReadEnable bool

	// PageCacheBytes is how much of the newest data counts as being in memory. A
	// reader further behind is slow, and gets smaller pulls. Default: all of it.
	PageCacheBytes int64

	// FlushDiskType defaults to [AsyncFlush].
	FlushDiskType FlushType

	// SyncFlushTimeout is how long a SyncFlush master waits for its disk. No disk
	// makes it in under a millisecond. Default: 5 s.
	SyncFlushTimeout time.Duration

	// FlushIntervalCommitLog is how long an AsyncFlush broker takes to flush a
	// message; [Cluster.Crash] loses the younger ones. Default: 500 ms.
	FlushIntervalCommitLog time.Duration

	// FlushConsumerOffsetInterval is how long a broker takes to save a committed
	// offset; [Cluster.Kill] loses the younger ones. Default: 5 s.
	FlushConsumerOffsetInterval time.Duration

	// FileReservedTime is how long a message is kept, consumed or not. Default: 72 h.
	FileReservedTime time.Duration

	// MaxStoreBytes is how much a broker keeps before it drops its oldest
	// messages, consumed or not. Default: 1 GiB.
	MaxStoreBytes int64

	// MaxMessageSize is the limit on a body or a batch. Default: 4 MiB.
	MaxMessageSize int

	// DisableAutoCreateTopic is autoCreateTopicEnable=false.
	DisableAutoCreateTopic bool

	// DisableAutoCreateGroup is autoCreateSubscriptionGroup=false.
	DisableAutoCreateGroup bool

	// MessageDelayLevel is the delay of each level. The first retry waits for
	// level 3; a level past the end means the last. Default: RocketMQ's 18
	// levels, from 1 s to 2 h.
	MessageDelayLevel []time.Duration

	// TimerMaxDelay is timerMaxDelaySec, the longest timer. Default: 3 days.
	TimerMaxDelay time.Duration

	// TimerPrecision is timerPrecisionMs: timers fire at the next multiple of it.
	// Default: 1 s.
	TimerPrecision time.Duration

	// DisableTimerWheel is timerWheelEnable=false: timer messages are refused.
	DisableTimerWheel bool

	// RecallMessageEnable lets producers recall timer messages.
	RecallMessageEnable bool

	// DisableIndexFileRead is indexFileReadEnable=false. A search by key or id then finds nothing, unless
	// IndexRocksDBEnable has it use the RocksDB index, which gives the oldest matches first. [V4] ignores both.
	DisableIndexFileRead, IndexRocksDBEnable bool

	// EnableRetryTopicV2 names a POP group's retry topic "%RETRY%group+topic"
	// instead of "%RETRY%group_topic".
	EnableRetryTopicV2 bool

	// TransactionTimeout is the age at which an undecided transaction is first
	// checked. Default: 6 s.
	TransactionTimeout time.Duration

	// TransactionCheckInterval is the time between checks. Default: 30 s, and
	// 60 s on 4.9.7.
	TransactionCheckInterval time.Duration

	// TransactionCheckMax is the number of checks before a broker gives up on a
	// transaction. Default: 15.
	TransactionCheckMax int

	// EnablePropertyFilter allows SQL92 filters.
	EnablePropertyFilter bool

	// TraceTopicEnable creates RMQ_SYS_TRACE_TOPIC.
	TraceTopicEnable bool

	// DisableTrace is traceOn=false: brokers ask their clients to write no message trace.
	DisableTrace bool

	// ClientSideResetOffset is useServerSideResetOffset=false: 5.5.1 resets
	// offsets as 4.9.7 does, by telling the group's members.
	ClientSideResetOffset bool

	// LockMaxLiveTime is how long a queue lock lasts unless renewed. Default: 60 s.
	LockMaxLiveTime time.Duration

	// BrokerNotActiveTimeout is how long a frozen broker stays in the routes.
	// Default: 2 min, and 10 s with Failover.
	BrokerNotActiveTimeout time.Duration

	// ShutdownWaitTime is how long [Cluster.Stop] has a 5.5.1 broker answer
	// GO_AWAY before it closes its connections. Default: 100 ms.
	ShutdownWaitTime time.Duration

	brokerPermission *int // by [Config.Set]; nil is read and write
}

const (
	maxMasters     = 26
	maxNameServers = 16
	vipPortOffset  = 2
	year           = 365 * day

	defaultDelayLevels = "1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h"
)

func (c Config) withDefaults() Config {
	c.Version = cmp.Or(c.Version, V5)
	c.Brokers = cmp.Or(c.Brokers, 1)
	c.NameServers = cmp.Or(c.NameServers, 1)
	c.BrokerName = cmp.Or(c.BrokerName, "broker-a")
	c.ClusterName = cmp.Or(c.ClusterName, "DefaultCluster")
	c.BrokerRole = cmp.Or(c.BrokerRole, AsyncMaster)
	c.InSyncReplicas = cmp.Or(c.InSyncReplicas, 1)
	if c.Failover != "" {
		c.Slaves = true
		c.BrokerNotActiveTimeout = cmp.Or(c.BrokerNotActiveTimeout, 10*time.Second)
	}
	if c.Failover == DLedger {
		c.SlaveTimeout = cmp.Or(c.SlaveTimeout, 2500*time.Millisecond)
	}
	c.ElectionTime = cmp.Or(c.ElectionTime, time.Second)
	c.SlaveTimeout = cmp.Or(c.SlaveTimeout, 3*time.Second)
	c.PageCacheBytes = cmp.Or(c.PageCacheBytes, math.MaxInt64)
	c.FlushDiskType = cmp.Or(c.FlushDiskType, AsyncFlush)
	c.SyncFlushTimeout = cmp.Or(c.SyncFlushTimeout, 5*time.Second)
	c.FlushIntervalCommitLog = cmp.Or(c.FlushIntervalCommitLog, 500*time.Millisecond)
	c.FlushConsumerOffsetInterval = cmp.Or(c.FlushConsumerOffsetInterval, 5*time.Second)
	c.FileReservedTime = cmp.Or(c.FileReservedTime, 72*time.Hour)
	c.MaxStoreBytes = cmp.Or(c.MaxStoreBytes, 1<<30)
	c.MaxMessageSize = cmp.Or(c.MaxMessageSize, 4<<20)
	c.TimerMaxDelay = cmp.Or(c.TimerMaxDelay, 72*time.Hour)
	c.TimerPrecision = cmp.Or(c.TimerPrecision, time.Second)
	c.TransactionTimeout = cmp.Or(c.TransactionTimeout, 6*time.Second)
	c.TransactionCheckInterval = cmp.Or(c.TransactionCheckInterval, byVersion(c.Version, 30*time.Second, time.Minute))
	c.TransactionCheckMax = cmp.Or(c.TransactionCheckMax, 15)
	c.LockMaxLiveTime = cmp.Or(c.LockMaxLiveTime, time.Minute)
	c.BrokerNotActiveTimeout = cmp.Or(c.BrokerNotActiveTimeout, 2*time.Minute)
	c.ShutdownWaitTime = cmp.Or(c.ShutdownWaitTime, 100*time.Millisecond)
	if c.MessageDelayLevel = slices.Clone(c.MessageDelayLevel); len(c.MessageDelayLevel) == 0 {
		c.MessageDelayLevel, _ = delaylevel.Parse(defaultDelayLevels)
	}
	return c
}

// retryMarker stands for the topic to which the broker copies a message whose POP lease has ended.
func (c *Config) retryMarker() remote.PopMarker {
	if c.EnableRetryTopicV2 {
		return remote.PopRetryV2
	}
	return remote.PopRetryV1
}

// byVersion picks between what 5.5.1 does and what 4.9.7 does.
func byVersion[T any](version Version, v5, v4 T) T {
	if version == V4 {
		return v4
	}
	return v5
}

// check expects the defaults to be filled in.
func (c *Config) check() error {
	if err := c.needsV5("controller mode"); err != nil && c.Failover == Controller {
		return err
	}
	return cmp.Or(
		c.checkUnits(),
		oneOf("Version", c.Version, V5, V4),
		oneOf("BrokerRole", c.BrokerRole, AsyncMaster, SyncMaster),
		oneOf("Failover", c.Failover, "", Controller, DLedger),
		within("ElectionTime", c.ElectionTime, 0, day),
		checkLatency(c.Latency),
		checkClockOffset(c.ClockOffset),
		oneOf("FlushDiskType", c.FlushDiskType, AsyncFlush, SyncFlush),
		names.Namespace("").CheckGroup("BrokerName", c.BrokerName),
		names.Namespace("").CheckGroup("ClusterName", c.ClusterName),
		within("Brokers", c.Brokers, 1, maxMasters),
		within("NameServers", c.NameServers, 1, maxNameServers),
		within("NamesrvPort", c.NamesrvPort, 0, math.MaxUint16),
		within("ListenPort", cmp.Or(c.ListenPort, math.MaxUint16), vipPortOffset+1, math.MaxUint16),
		within("InSyncReplicas", c.InSyncReplicas, 1, math.MaxInt32),
		within("SlaveTimeout", c.SlaveTimeout, 0, day),
		within("PageCacheBytes", c.PageCacheBytes, 0, math.MaxInt64),
		within("SyncFlushTimeout", c.SyncFlushTimeout, 0, day),
		within("FlushIntervalCommitLog", c.FlushIntervalCommitLog, 0, year),
		within("FlushConsumerOffsetInterval", c.FlushConsumerOffsetInterval, 0, year),
		within("FileReservedTime", c.FileReservedTime, 0, 100*year),
		within("MaxStoreBytes", c.MaxStoreBytes, 0, math.MaxInt64),
		within("MaxMessageSize", c.MaxMessageSize, 0, math.MaxInt32),
		within("MessageDelayLevel", slices.Min(c.MessageDelayLevel), 0, year),
		within("MessageDelayLevel", slices.Max(c.MessageDelayLevel), 0, 100*year),
		within("TimerMaxDelay", c.TimerMaxDelay, 0, 100*year),
		within("TimerPrecision", c.TimerPrecision, time.Millisecond, day),
		within("TransactionTimeout", c.TransactionTimeout, 0, year),
		within("TransactionCheckInterval", c.TransactionCheckInterval, time.Millisecond, year),
		within("TransactionCheckMax", c.TransactionCheckMax, 0, math.MaxInt32),
		within("LockMaxLiveTime", c.LockMaxLiveTime, 0, year),
		within("BrokerNotActiveTimeout", c.BrokerNotActiveTimeout, 0, year),
		within("ShutdownWaitTime", c.ShutdownWaitTime, 0, day),
	)
}

// checkUnits refuses the durations that must be bare numbers. 1 ns passes, since it is the way to say 0
// where 0 means the default. So does any SyncFlushTimeout, and a Latency as short as a local network's.
func (c *Config) checkUnits() error {
	unit := func(field string, durations ...time.Duration) error {
		for _, d := range durations {
			if err := invalid.Duration(field, d.Abs()); err != nil && d != 1 {
				return err
			}
		}
		return nil
	}
	return cmp.Or(
		invalid.Unless(c.Latency <= 0 || c.Latency >= time.Microsecond, "Latency", "it is under 1µs; a number without a unit counts as nanoseconds"),
		unit("ElectionTime", c.ElectionTime),
		unit("ClockOffset", c.ClockOffset),
		unit("SlaveTimeout", c.SlaveTimeout),
		unit("FlushIntervalCommitLog", c.FlushIntervalCommitLog),
		unit("FlushConsumerOffsetInterval", c.FlushConsumerOffsetInterval),
		unit("FileReservedTime", c.FileReservedTime),
		unit("MessageDelayLevel", c.MessageDelayLevel...),
		unit("TimerMaxDelay", c.TimerMaxDelay),
		unit("TransactionTimeout", c.TransactionTimeout),
		unit("LockMaxLiveTime", c.LockMaxLiveTime),
		unit("BrokerNotActiveTimeout", c.BrokerNotActiveTimeout),
		unit("ShutdownWaitTime", c.ShutdownWaitTime),
	)
}

// useTLSFiles makes TLS from TLSFiles, if those are set.
func (c *Config) useTLSFiles() error {
	files, err := tlsfiles.Read(c.TLSFiles, c.TLS)
	if c.TLSFiles = (rocketmq.TLSFiles{}); err == nil && c.TLS == nil {
		c.TLS, err = files.Server()
	}
	return err
}

func checkLatency(latency time.Duration) error { return within("Latency", latency, 0, day) }

func checkClockOffset(offset time.Duration) error {
	return within("ClockOffset", offset, -10*year, 10*year)
}

func (c *Config) needsV5(feature string) error {
	if c.Version != V5 {
		return invalid.Fieldf("Version", "%s has no %s", c.Version, feature)
	}
	return nil
}

func oneOf[T ~string](field string, value T, allowed ...T) error {
	if !slices.Contains(allowed, value) {
		return invalid.Fieldf(field, "%q is not one of %q", value, allowed)
	}
	return nil
}

func within[T cmp.Ordered](field string, value, low, high T) error {
	if value < low || value > high {
		return invalid.Fieldf(field, "%v is not between %v and %v", value, low, high)
	}
	return nil
}

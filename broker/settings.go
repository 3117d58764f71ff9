package broker

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/delaylevel"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// ErrUnknownSetting matches the error for a key that this broker does not have.
var ErrUnknownSetting = errors.New("unknown setting")

// Set applies one line of a broker.conf, such as ("flushDiskType", "SYNC_FLUSH").
// After an error c is unchanged.
func (c *Config) Set(key, value string) error {
	key, value = strings.TrimSpace(key), strings.TrimSpace(value)
	changed := *c
	s, known := changed.settings()[key]
	if !known {
		return fmt.Errorf("%w %q", ErrUnknownSetting, key)
	}
	if err := s.parse(value); err != nil {
		return invalid.Fieldf(key, "%v", err)
	}
	complete := changed.withDefaults()
	if err := complete.check(); err != nil {
		return fmt.Errorf("%s=%s: %w", key, value, err)
	}
	*c = changed
	return nil
}

// setting binds a key of broker.conf to a field of a Config.
type setting struct {
	parse  func(text string) error
	format func() string
}

func (c *Config) settings() map[string]setting {
	const ms = time.Millisecond
	return map[string]setting{
		"autoCreateSubscriptionGroup":   boolean(&c.DisableAutoCreateGroup, false),
		"autoCreateTopicEnable":         boolean(&c.DisableAutoCreateTopic, false),
		"accessMessageInMemoryMaxRatio": number(&c.PageCacheBytes, physicalMemory/100),
		"brokerClusterName":             text(&c.ClusterName, strings.Clone),
		"brokerName":                    text(&c.BrokerName, strings.Clone),
		"brokerNotActiveTimeoutMillis":  number(&c.BrokerNotActiveTimeout, ms),
		permissionKey:                   permissionSetting(c),
		"brokerRole":                    text(&c.BrokerRole, strings.ToUpper),
		"enablePropertyFilter":          boolean(&c.EnablePropertyFilter, true),
		"enableRetryTopicV2":            boolean(&c.EnableRetryTopicV2, true),
		"fileReservedTime":              number(&c.FileReservedTime, time.Hour),
		"flushConsumerOffsetInterval":   number(&c.FlushConsumerOffsetInterval, ms),
		"flushDiskType":                 text(&c.FlushDiskType, strings.ToUpper),
		"flushIntervalCommitLog":        number(&c.FlushIntervalCommitLog, ms),
		"inSyncReplicas":                number(&c.InSyncReplicas, 1),
		"indexFileReadEnable":           boolean(&c.DisableIndexFileRead, false),
		"indexRocksDBEnable":            boolean(&c.IndexRocksDBEnable, true),
		"listenPort":                    number(&c.ListenPort, 1),
		"lockMaxLiveTime":               number(&c.LockMaxLiveTime, ms),
		"maxMessageSize":                number(&c.MaxMessageSize, 1),
		"messageDelayLevel":             delayLevels(&c.MessageDelayLevel),
		"recallMessageEnable":           boolean(&c.RecallMessageEnable, true),
		"shutdownWaitTimeSeconds":       number(&c.ShutdownWaitTime, time.Second),
		"slaveReadEnable":               boolean(&c.SlaveReadEnable, true),
		"slaveTimeout":                  number(&c.SlaveTimeout, ms),
		"syncFlushTimeout":              number(&c.SyncFlushTimeout, ms),
		"timerMaxDelaySec":              number(&c.TimerMaxDelay, time.Second),
		"timerPrecisionMs":              number(&c.TimerPrecision, ms),
		"timerWheelEnable":              boolean(&c.DisableTimerWheel, false),
		"traceOn":                       boolean(&c.DisableTrace, false),
		"traceTopicEnable":              boolean(&c.TraceTopicEnable, true),
		"transactionCheckInterval":      number(&c.TransactionCheckInterval, ms),
		"transactionCheckMax":           number(&c.TransactionCheckMax, 1),
		"transactionTimeOut":            number(&c.TransactionTimeout, ms),
		"useServerSideResetOffset":      boolean(&c.ClientSideResetOffset, false),
	}
}

// physicalMemory is what accessMessageInMemoryMaxRatio is a percentage of.
const physicalMemory = 16 << 30

var (
	fixedAtStart = []string{"brokerClusterName", "brokerName", "listenPort"}
	onlyInV5     = []string{
		"brokerNotActiveTimeoutMillis", "enableRetryTopicV2", "inSyncReplicas", "recallMessageEnable", "shutdownWaitTimeSeconds",
		"timerMaxDelaySec", "timerPrecisionMs", "timerWheelEnable", "indexFileReadEnable", "indexRocksDBEnable", "useServerSideResetOffset",
	}
)

// boolean binds a field that has the value whenTrue when the key is true.
func boolean(field *bool, whenTrue bool) setting {
	return setting{
		parse: func(text string) error {
			on := strings.EqualFold(text, "true")
			if !on && !strings.EqualFold(text, "false") {
				return fmt.Errorf("%q is neither true nor false", text)
			}
			*field = on == whenTrue
			return nil
		},
		format: func() string { return strconv.FormatBool(*field == whenTrue) },
	}
}

func text[T ~string](field *T, normalize func(string) string) setting {
	return setting{
		parse: func(text string) error {
			if text == "" {
				return errors.New("it is empty")
			}
			*field = T(normalize(text))
			return nil
		},
		format: func() string { return string(*field) },
	}
}

func number[T ~int | ~int64](field *T, unit T) setting {
	return setting{
		parse: func(text string) error {
			n, err := strconv.ParseInt(text, 10, 64)
			if err != nil || n < 0 || n > math.MaxInt64/int64(unit) {
				return fmt.Errorf("%q is not a whole number in range", text)
			}
			if n == 0 && unit == 1 {
				return errors.New("it must be above 0")
			}
			*field = max(T(n)*unit, 1) // a field that is 0 would mean its default
			return nil
		},
		format: func() string { return strconv.FormatInt(int64(*field/unit), 10) },
	}
}

func delayLevels(field *[]time.Duration) setting {
	return setting{
		parse: func(text string) (err error) {
			*field, err = delaylevel.Parse(text)
			return err
		},
		format: func() string { return delaylevel.Format(*field) },
	}
}

func (cs *configService) set(key, value string) error {
	if slices.Contains(fixedAtStart, strings.TrimSpace(key)) {
		return invalid.Fieldf(key, "it cannot change once the broker has started")
	}
	if err := cs.server.config.Set(key, value); err != nil {
		return err
	}
	cs.createOwnTopics()
	if strings.TrimSpace(key) == permissionKey && cs.server.registered {
		cs.server.register()
	}
	cs.server.wakeBy(time.Now())
	return nil
}

// updateConfig is as lax as a real broker. It passes over a key or a value that it cannot use, and reads any word but "true" as false.
func (cs *configService) updateConfig(c *call) reply {
	settings := cs.server.config.settings()
	for line := range strings.Lines(string(c.Body)) {
		key, value, _ := strings.Cut(line, "=")
		if s, known := settings[strings.TrimSpace(key)]; known && (s.format() == "true" || s.format() == "false") {
			value = strconv.FormatBool(strings.EqualFold(strings.TrimSpace(value), "true"))
		}
		_ = cs.set(key, value)
	}
	return ok(nil)
}

func (cs *configService) getConfig(*call) reply {
	b := cs.server
	values := map[string]string{}
	for key, s := range b.config.settings() {
		if b.v5() || !slices.Contains(onlyInV5, key) {
			values[key] = s.format()
		}
	}
	values["accessMessageInMemoryMaxRatio"] = fmt.Sprint(min(b.config.PageCacheBytes/(physicalMemory/100), 100))
	values["brokerId"] = fmt.Sprint(b.id())
	values["brokerIP1"] = b.addr.Addr().String()
	values["listenPort"] = fmt.Sprint(b.addr.Port())
	values["namesrvAddr"] = b.cluster.namesrvAddr()
	if users := b.config.Users; !b.v5() {
		values["aclEnable"] = strconv.FormatBool(len(users) > 0)
	} else if len(users) > 0 { // a real broker shows these if they are in its file, with the password
		values["authenticationEnabled"], values["authorizationEnabled"] = "true", "true"
		values["initAuthenticationUser"] = string(remote.Marshal(remote.User{Name: users[0].AccessKey, Password: users[0].SecretKey}))
	}
	if b.isSlave() {
		values["brokerRole"] = "SLAVE"
	}
	var body []byte
	for _, key := range slices.Sorted(maps.Keys(values)) {
		body = fmt.Appendf(body, "%s=%s\n", key, values[key])
	}
	return &remote.Command{Body: body}
}

package broker_test

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func TestStartNamesTheBadField(t *testing.T) {
	for field, config := range map[string]broker.Config{
		"Version": {Version: "5"}, "Brokers": {Brokers: 27}, "NameServers": {NameServers: -1}, "BrokerRole": {BrokerRole: "SLAVE"},
		"ListenPort": {ListenPort: 2}, "BrokerName": {BrokerName: "a b"}, "TimerPrecision": {TimerPrecision: 1},
		"MessageDelayLevel": {MessageDelayLevel: []time.Duration{-1}}, "Users": {Users: []broker.User{{AccessKey: "a"}}},
	} {
		_, err := broker.Start(config)
		wantError(t, err, field)
	}
}

func TestSetReadsBrokerConfAsPeopleWriteIt(t *testing.T) {
	var config broker.Config
	for key, value := range map[string]string{
		"  flushDiskType\t": "sync_flush\r", "autoCreateTopicEnable": "FALSE", "fileReservedTime": " 48", "messageDelayLevel": " 1s  2M 3h 1d ",
	} {
		must(t, config.Set(key, value))
	}
	for key, value := range map[string]string{
		"brokerRole": "SLAVE", "slaveReadEnable": "yes", "slaveTimeout": "-1", "fileReservedTime": "99999999999", "messageDelayLevel": "1s 2", "listenPort": "0",
	} {
		wantError(t, config.Set(key, value), key)
	}
	equal(t, "unknown key", errors.Is(config.Set("deleteWhen", "04"), broker.ErrUnknownSetting), true)
	want := broker.Config{
		FlushDiskType: broker.SyncFlush, DisableAutoCreateTopic: true, FileReservedTime: 48 * time.Hour,
		MessageDelayLevel: []time.Duration{time.Second, 2 * time.Minute, 3 * time.Hour, 24 * time.Hour},
	}
	if !reflect.DeepEqual(config, want) {
		t.Fatalf("got %+v, want %+v", config, want)
	}
}

func TestSettingsChangeWhileRunning(t *testing.T) {
	bubble(t, broker.Config{Brokers: 2, FlushDiskType: broker.SyncFlush}, func(t *testing.T, cluster *broker.Cluster, p *peer) {
		p.call(remote.UpdateBrokerConfig, nil, []byte("noSuchKey=1\nsyncFlushTimeout=0\n"))
		p.expect(remote.FlushDiskTimeout, remote.SendMessageV2, sendHeader(), []byte("x"))
		dial(t, cluster, "broker-b").send("x")
		settings := string(p.call(remote.GetBrokerConfig, nil, nil).Body)
		for _, line := range []string{"syncFlushTimeout=0\n", "messageDelayLevel=1s 5s 10s 30s 1m 2m", "autoCreateTopicEnable=true\n"} {
			equal(t, line, strings.Contains(settings, line), true)
		}
		must(t, cluster.Set("broker-a", "syncFlushTimeout", "5000"))
		p.send("x")
	})
}

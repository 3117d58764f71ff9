package producer_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

var nowhere = rocketmq.ClientConfig{
	NamesrvAddr: "127.0.0.1:1",
	Dial:        func(context.Context, string, string) (net.Conn, error) { return nil, syscall.ECONNREFUSED },
}

func expectInvalid(t *testing.T, err error, field string) {
	t.Helper()
	if invalid, ok := errors.AsType[*rocketmq.InvalidError](err); !ok || invalid.Field != field {
		t.Errorf("got %v, want an InvalidError for %s", err, field)
	}
}

func TestNewNamesTheFieldThatIsWrong(t *testing.T) {
	check := func(context.Context, *rocketmq.Delivery) producer.Verdict { return producer.Unknown }
	for field, configs := range map[string][]producer.Config{
		"Group":                         {{Group: "two words"}, {CheckTransaction: check, TransactionTopics: []string{"t"}}},
		"SendMsgTimeout":                {{SendMsgTimeout: -1}, {SendMsgTimeout: 3000}},
		"SendMsgMaxTimeoutPerRequest":   {{SendMsgMaxTimeoutPerRequest: -1}, {SendMsgMaxTimeoutPerRequest: 3000}},
		"RetryTimesWhenSendFailed":      {{RetryTimesWhenSendFailed: -2}},
		"RetryTimesWhenSendAsyncFailed": {{RetryTimesWhenSendAsyncFailed: -2}},
		"MaxMessageSize":                {{MaxMessageSize: -1}, {MaxMessageSize: 16 << 20}},
		"DefaultTopicQueueNums":         {{DefaultTopicQueueNums: -1}, {DefaultTopicQueueNums: 1025}},
		"BatchMaxBytes":                 {{BatchMaxBytes: -1}, {BatchMaxBytes: 4<<20 + 1}},
		"MaxPendingMessages":            {{MaxPendingMessages: -1}},
		"MaxPendingBytes":               {{MaxPendingBytes: -1}},
		"Compression":                   {{Compression: -1}, {Compression: 4}},
		"CompressMsgBodyOverHowmuch":    {{CompressMsgBodyOverHowmuch: -1}},
		"KeyLayouts": {
			{KeyLayouts: map[string]producer.KeyLayout{"t": {}}}, {KeyLayouts: map[string]producer.KeyLayout{"a.b": {"broker-a": 1}}},
			{KeyLayouts: map[string]producer.KeyLayout{"t": {"broker-a": 0}}}, {KeyLayouts: map[string]producer.KeyLayout{"t": {"a": 1, "a ": 2}}}, //nolint:gocritic // the space makes it a second name for one broker
		},
		"CompressLevel":     {{CompressLevel: -1}, {CompressLevel: 10}},
		"CheckTransaction":  {{TransactionTopics: []string{"t"}}},
		"TransactionTopics": {{Group: "g", CheckTransaction: check}, {Group: "g", CheckTransaction: check, TransactionTopics: []string{"a.b"}}},
	} {
		for _, config := range configs {
			config.ClientConfig = nowhere
			_, err := producer.New(config)
			expectInvalid(t, err, field)
		}
	}
}

func TestABadMessageIsRefusedBeforeAnyIO(t *testing.T) {
	config := producer.Config{ClientConfig: nowhere, MaxMessageSize: 10, SendMsgTimeout: time.Second}
	config.Namespace = "shop"
	p, err := producer.New(config)
	if err != nil {
		t.Fatal(err)
	}
	defer p.Shutdown(t.Context())
	refused := func(msg *rocketmq.Message, field string) {
		t.Helper()
		expectInvalid(t, config.ValidateMessage(msg), field)
		_, err := p.Send(t.Context(), msg)
		expectInvalid(t, err, field)
		expectInvalid(t, p.SendAsync(t.Context(), msg, nil), field)
		expectInvalid(t, p.SendOneway(t.Context(), msg), field)
		_, err = p.Request(t.Context(), msg)
		expectInvalid(t, err, field)
	}

	refused(nil, "Message")
	for _, topic := range []string{"", "a.b", "订单", "SCHEDULE_TOPIC_XXXX", "TBW102", strings.Repeat("t", 128-len("shop%"))} {
		refused(&rocketmq.Message{Topic: topic, Body: []byte("x")}, "Topic")
	}
	for _, size := range []int{0, 11} {
		refused(&rocketmq.Message{Topic: "t", Body: make([]byte, size)}, "Body")
	}
	properties := func(name, value string) rocketmq.Message {
		return rocketmq.Message{Properties: map[string]string{name: value}}
	}
	for field, msgs := range map[string][]rocketmq.Message{
		"Tag":         {{Tag: "a||b"}, {Tag: " a"}, {Tag: "a\x01"}},
		"Keys":        {{Keys: []string{"a", "b c"}}, {Keys: []string{"\x02"}}},
		"ID":          {{ID: "a b"}, {ID: "\x01"}, {ID: strings.Repeat("i", 129)}},
		"ShardingKey": {{ShardingKey: "\xff"}},
		"DelayLevel":  {{DelayLevel: -1}},
		"Delay":       {{Delay: -1}, {Delay: 1, DelayLevel: 1}, {Delay: 1, DeliverAt: time.Now()}, {DelayLevel: 1, DeliverAt: time.Now()}},
		"Properties": {
			properties("", "v"), properties("DELAY", ""), properties("DELAY", "3"), properties("n\x01", "v"), properties("n", "v\x02"),
			properties("n", "\xff"), properties("n", strings.Repeat("v", 32_000)), {Keys: slices.Repeat([]string{"key"}, 8000)},
		},
	} {
		for _, msg := range msgs {
			msg.Topic, msg.Body = "t", []byte("x")
			refused(&msg, field)
		}
	}

	good := &rocketmq.Message{Topic: "t", Body: make([]byte, 10), Tag: "a | b"}
	result, err := p.Send(t.Context(), good)
	failure, ok := errors.AsType[*rocketmq.SendError](err)
	if config.ValidateMessage(good) != nil || !ok || failure.Outcome != rocketmq.OutcomeNotStored || !errors.Is(err, syscall.ECONNREFUSED) || result.MsgID == "" {
		t.Errorf("a good message with no name server to ask: %+v, %v", result, err)
	}
}

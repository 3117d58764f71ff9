package sender

import (
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/delivery"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func TestBufferFitsWithLittleWasteAndReturnsToItsOwnPool(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(256, remote.MaxFrameSize).Draw(t, "size")
		class, capacity := sizeClass(size)
		sameClass, sameCapacity := sizeClass(capacity)
		if capacity < size || capacity > size+size/4 || sameClass != class || sameCapacity != capacity || class >= len(messagePool{}) {
			t.Fatalf("class %d has %d bytes, which are class %d", class, capacity, sameClass)
		}
	})
}

func TestAMessageIsRefusedOrDecodesAsItWasSent(t *testing.T) {
	text := rapid.OneOf(rapid.StringMatching("[a-z键😀=;]{1,6}"), rapid.StringMatching("[a|\\x01\\x02 ]{1,3}"), rapid.Just("\xff"), rapid.Just("TAGS"))
	decoder := delivery.NewDecoder("", 0)
	rapid.Check(t, func(t *rapid.T) {
		msg := rocketmq.Message{
			Topic: "t", Body: []byte("x"), ID: text.Draw(t, "id"), Tag: text.Draw(t, "tag"), ShardingKey: text.Draw(t, "key"),
			Keys: rapid.SliceOfN(text, 0, 2).Draw(t, "keys"), Properties: rapid.MapOfN(text, text, 0, 2).Draw(t, "properties"),
			DeliverAt: time.UnixMilli(math.MinInt64 / 2), // the longest number
		}
		room, err := Rules{MaxMessageSize: 1}.measure(&msg)
		if err != nil {
			return
		}
		properties := appendProperties(nil, msg.ID, &msg)
		d, err := decoder.One(&remote.Record{Topic: "t", Body: msg.Body, Properties: remote.Properties(properties)}, "")
		if err != nil || len(properties) > room+len(msg.ID) || d.ID != msg.ID || d.Tag != msg.Tag || d.ShardingKey != msg.ShardingKey ||
			!slices.Equal(d.Keys, msg.Keys) || !maps.Equal(d.Properties, msg.Properties) {
			t.Fatalf("%q (room for %d bytes) decodes as %+v, %v", properties, room, d.Message, err)
		}
	})
}

func TestTimersAreRoundedUp(t *testing.T) {
	for want, msg := range map[string]rocketmq.Message{
		"TIMER_DELAY_MS\x011\x02":      {Delay: time.Nanosecond},
		"TIMER_DELAY_MS\x012\x02":      {Delay: 2 * time.Millisecond},
		"TIMER_DELIVER_MS\x015000\x02": {DeliverAt: time.Unix(5, 0)},
		"TIMER_DELIVER_MS\x015001\x02": {DeliverAt: time.Unix(5, 1)},
	} {
		if got := string(appendProperties(nil, "", &msg)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

package admin

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/rocketmqgo/rocketmq-go"
)

func TestACursorSurvivesItsTextAndNoDamageToIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		moment := rapid.Int64Range(0, End.UnixMilli())
		queue := rapid.Custom(func(t *rapid.T) queueKey {
			return queueKey{rapid.SampledFrom([]string{"", "broker-a", "b/é"}).Draw(t, "broker"), rapid.IntRange(0, 40).Draw(t, "id")}
		})
		c := cursor{
			backward: rapid.Bool().Draw(t, "backward"), offsets: rapid.MapOf(queue, rapid.Int64Range(0, math.MaxInt64)).Draw(t, "offsets"),
			from: moment.Draw(t, "from"), to: moment.Draw(t, "to"), began: moment.Draw(t, "began"), reached: moment.Draw(t, "reached"),
		}
		text := c.encode("orders")
		if got, err := parseCursor(text, "orders"); err != nil || !reflect.DeepEqual(got, c) || url.QueryEscape(text) != text {
			t.Fatalf("%q gave %+v, %v", text, got, err)
		}
		at := rapid.IntRange(0, len(text)-1).Draw(t, "at")
		other := map[bool]string{true: "B", false: "A"}[text[at] == 'A']
		for _, bad := range [][2]string{{text, "refunds"}, {text[:at], "orders"}, {text[:at] + other + text[at+1:], "orders"}} {
			if _, err := parseCursor(bad[0], bad[1]); !errors.Is(err, rocketmq.ErrInvalid) {
				t.Fatalf("%q gave %v", bad, err)
			}
		}
	})
}

func TestACursorPastTheLimitIsRefused(t *testing.T) {
	if _, err := parseCursor(strings.Repeat("A", maxCursorText+4), "orders"); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("got %v", err)
	}
}

// FuzzCursor gives its input a good checksum, since anyone can.
func FuzzCursor(f *testing.F) {
	seed, _ := base64.RawURLEncoding.DecodeString(cursor{to: 9, offsets: map[queueKey]int64{{"a", 0}: 5, {"b", 2}: 1}}.encode("orders"))
	f.Add(seed[:len(seed)-4])
	f.Fuzz(func(t *testing.T, data []byte) {
		text := base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(data[:len(data):len(data)], cursorChecksum("orders", data)))
		c, err := parseCursor(text, "orders")
		if err != nil {
			return
		}
		if again, err := parseCursor(c.encode("orders"), "orders"); err != nil || !reflect.DeepEqual(again, c) || len(c.offsets) > len(data) {
			t.Errorf("%+v came back as %+v, %v", c, again, err)
		}
	})
}

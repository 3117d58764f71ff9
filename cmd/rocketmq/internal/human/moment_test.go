package human_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
)

func TestATypedZoneBeatsTheLocalOne(t *testing.T) {
	now := time.Date(2026, 2, 1, 8, 0, 0, 0, time.FixedZone("", -3*3600))
	want := time.Date(2026, 1, 31, 0, 0, 0, 0, time.UTC)
	for _, typed := range []string{
		"2026-01-31 utc", "2026-01-31 00:00Z", "2026-01-31 00:00 GMT", "2026-01-31 8:00 +8", "2026-01-31 08:00:00.000 +08:00", "2026-01-31T08:00+0800",
		"2026-01-31 05:30 UTC+5:30", "2026-01-30 19:00 -05", "2026-01-31 08:00  Asia/Shanghai ", "2026-01-30 19:00 america/NEW_york",
		"2026-01-31#08:00:00:000 +08:00", "2026-01-31 01:00 +0100", "2026-01-30 21:00",
	} {
		if got, err := human.ParseMoment(typed, now); err != nil || !got.Equal(want) {
			t.Errorf("%q is %v (%v)", typed, got, err)
		}
	}
	for _, zone := range []string{"CST", "EST", "Local", "+25:00", "+08:61", "Mars/Olympus", "../UTC", "pm"} {
		if got, err := human.ParseMoment("2026-01-31 08:00 "+zone, now); err == nil {
			t.Errorf("the zone %q gave %v", zone, got)
		}
	}
}

func TestAPrintedTimeMeansTheSameInEveryZone(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	zone := func() *time.Location { return time.FixedZone("", (random.IntN(105)-48)*15*60) }
	for range 1000 {
		at, reader := time.UnixMilli(1+random.Int64N(1<<42)), time.Now().In(zone())
		for printed, want := range map[string]time.Time{human.PreciseTimeIn(at, zone()): at, human.TimeIn(at, zone()): at.Truncate(time.Second)} {
			if got, err := human.ParseMoment(printed, reader); err != nil || !got.Equal(want) {
				t.Fatalf("%v was printed as %q, and read as %v (%v)", want, printed, got, err)
			}
		}
	}
}

func TestOnlyAFutureTimeIsPointedOut(t *testing.T) {
	now := time.Date(2026, 2, 1, 8, 0, 0, 0, time.UTC)
	for at, want := range map[time.Time]string{
		{}: "", now: "", admin.End: "",
		now.Add(8 * time.Hour): "2026-02-01 16:00:00 UTC is 8h0m0s in the future",
		now.AddDate(1, 0, 0):   "2027-02-01 08:00:00 UTC is 365 days in the future",
	} {
		if got := human.Future(at, now); got != want {
			t.Errorf("%v: got %q, want %q", at, got, want)
		}
	}
}

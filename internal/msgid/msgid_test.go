package msgid

import (
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"
)

func TestIDsAreUniqueWhileTheClockStandsStill(t *testing.T) {
	now, generators := time.Now(), []*Generator{New(), New()}
	made := make([][]string, 4)
	var making sync.WaitGroup
	for i := range made {
		making.Go(func() {
			for range 70_000 { // each generator's 16-bit counter wraps twice
				made[i] = append(made[i], generators[i%2].Next(now))
			}
		})
	}
	making.Wait()
	seen := map[string]bool{}
	for _, ids := range made {
		for _, id := range ids {
			if seen[id] {
				t.Fatalf("%s was made twice", id)
			}
			seen[id] = true
		}
	}
}

func TestIDHasTheTimeWhereJavaReadsIt(t *testing.T) {
	g, march := New(), time.Date(2030, time.March, 1, 0, 0, 0, 0, time.FixedZone("", 8*3600))
	for _, month := range []time.Time{march, march.AddDate(0, 1, 0), march.AddDate(0, -2, 0)} {
		for _, elapsed := range []time.Duration{0, 29*24*time.Hour + time.Millisecond} {
			id := g.Next(month.Add(elapsed))
			millis, _ := strconv.ParseInt(id[20:28], 16, 64)
			if !regexp.MustCompile(`^[0-9A-F]{32}$`).MatchString(id) || millis != elapsed.Milliseconds() {
				t.Errorf("%v after %v: the id is %s", elapsed, month, id)
			}
		}
	}
}

func BenchmarkNext(b *testing.B) {
	g, now := New(), time.Now()
	for b.Loop() {
		g.Next(now)
	}
}

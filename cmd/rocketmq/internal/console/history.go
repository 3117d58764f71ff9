package console

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/admin"
)

// keptPoints is an hour's worth at the default of one in 10 s.
const keptPoints = 360

// point is a group at one moment. Brokers keep no history, so the console does.
type point struct {
	at                    time.Time
	lag, produce, consume float64
}

func pointOf(g admin.Group) point {
	return point{time.Now(), float64(g.Lag), g.ProduceTPS, g.ConsumeTPS}
}

type history struct {
	mu     sync.Mutex
	groups map[string][]point
}

func (h *history) keepSampling(ctx context.Context, client *admin.Admin, every time.Duration) {
	for {
		began, pause := time.Now(), every
		// A partial result would chart a silent broker as a drop in the lag.
		if groups, err := client.Groups(ctx); err == nil {
			h.record(groups)
			// With very many groups, the charts may keep the brokers busy for a tenth of the time at most.
			pause = max(every, 9*time.Since(began))
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// record forgets the groups that are gone.
func (h *history) record(groups []admin.Group) {
	h.mu.Lock()
	defer h.mu.Unlock()
	next := make(map[string][]point, len(groups))
	for _, g := range groups {
		points := h.groups[g.Name]
		next[g.Name] = append(points[max(len(points)+1-keptPoints, 0):], pointOf(g))
	}
	h.groups = next
}

// lags returns each group's lag at its last point.
func (h *history) lags() map[string]int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	lags := make(map[string]int64, len(h.groups))
	for name, points := range h.groups {
		lags[name] = int64(points[len(points)-1].lag)
	}
	return lags
}

// with returns a group's points, ending in its present state if that was read without an error.
func (h *history) with(g admin.Group, err error) []point {
	h.mu.Lock()
	defer h.mu.Unlock()
	points := slices.Clone(h.groups[g.Name])
	if err == nil {
		points = append(points, pointOf(g))
	}
	return points
}

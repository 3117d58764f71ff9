package console

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/admin"
)

const (
	// keptPoints is an hour's worth at the default of one in 10 s.
	keptPoints = 360

	// maxShown is how many groups are sampled once they fill more than a page. Each costs several requests on each broker.
	maxShown = 2 * pageSize
)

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
	shown  []string // the groups that pages have shown, the latest last
}

func (h *history) keepSampling(ctx context.Context, client *admin.Admin, every time.Duration) {
	for {
		began, pause := time.Now(), every
		// A partial result would chart a silent broker as a drop in the lag.
		if groups, err := h.sample(ctx, client); err == nil {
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

// sample describes all the groups if they fit on a page, and else those that were shown last.
func (h *history) sample(ctx context.Context, client *admin.Admin) ([]admin.Group, error) {
	names, err := client.GroupNames(ctx)
	if len(names) > pageSize {
		h.mu.Lock()
		names = slices.Clone(h.shown)
		h.mu.Unlock()
	}
	if err != nil || len(names) == 0 {
		return nil, err
	}
	return client.DescribeGroups(ctx, names...)
}

// record forgets the groups that are gone, or are sampled no longer.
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

// with returns a group's points, ending in its present state if that was read without an error. It notes the group as shown.
func (h *history) with(g admin.Group, err error) []point {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.shown = append(slices.DeleteFunc(h.shown, func(name string) bool { return name == g.Name }), g.Name)
	h.shown = h.shown[max(len(h.shown)-maxShown, 0):]
	points := slices.Clone(h.groups[g.Name])
	if err == nil {
		points = append(points, pointOf(g))
	}
	return points
}

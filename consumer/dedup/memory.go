package dedup

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
)

// defaultRetention is over twice the 72 hours for which a broker keeps a message by default.
const defaultRetention = 7 * 24 * time.Hour

// MemoryConfig sets up a [Memory] store. The zero value of a field means its default.
type MemoryConfig struct {
	// Capacity is the most markers kept. The oldest make room. Default: 100,000.
	Capacity int

	// Retention is how long a marker is kept at most. Default: 7 days.
	Retention time.Duration
}

// Memory is a [Store] for one process. It stops the duplicates that send
// retries make, but not those that follow a restart or go to another member.
type Memory struct {
	config MemoryConfig

	mu      sync.Mutex
	done    map[Marker]struct{}
	byAge   []agedMarker
	running map[Marker]*memoryClaim
}

type agedMarker struct {
	marker Marker
	since  time.Time
}

// NewMemory returns an empty store.
func NewMemory(config MemoryConfig) (*Memory, error) {
	if err := cmp.Or(invalid.Negative("Capacity", config.Capacity), invalid.Duration("Retention", config.Retention)); err != nil {
		return nil, err
	}
	config.Capacity, config.Retention = cmp.Or(config.Capacity, 100_000), cmp.Or(config.Retention, defaultRetention)
	return &Memory{config: config, done: map[Marker]struct{}{}, running: map[Marker]*memoryClaim{}}, nil
}

// Claim implements [Store]. It waits for the attempts that hold any of the markers.
func (m *Memory) Claim(ctx context.Context, markers []Marker) (Claim, error) {
	claim := &memoryClaim{store: m, fresh: map[Marker]bool{}, seen: map[Marker]bool{}, released: make(chan struct{})}
	for holder := m.take(claim, markers); holder != nil; holder = m.take(claim, markers) {
		select {
		case <-holder.released:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return claim, nil
}

// take gives claim all of the markers or none, so that claims cannot deadlock.
func (m *Memory) take(claim *memoryClaim, markers []Marker) (holder *memoryClaim) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, marker := range markers {
		if holder := m.running[marker]; holder != nil {
			return holder
		}
	}
	m.trim(time.Now())
	for _, marker := range markers {
		if _, seen := m.done[marker]; seen {
			claim.seen[marker] = true
		} else {
			claim.fresh[marker], m.running[marker] = true, claim
		}
	}
	return nil
}

func (m *Memory) trim(now time.Time) {
	for len(m.byAge) > m.config.Capacity || len(m.byAge) > 0 && now.Sub(m.byAge[0].since) >= m.config.Retention {
		delete(m.done, m.byAge[0].marker)
		m.byAge = m.byAge[1:]
	}
}

type memoryClaim struct {
	store       *Memory
	fresh, seen map[Marker]bool
	released    chan struct{}
}

func (c *memoryClaim) Seen(marker Marker) bool { return c.seen[marker] }

func (c *memoryClaim) Commit(_ context.Context, done []Marker) error {
	m := c.store
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	for _, marker := range done {
		m.done[marker] = struct{}{}
		m.byAge = append(m.byAge, agedMarker{marker, now})
	}
	m.trim(now)
	return nil
}

func (c *memoryClaim) Release() {
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	for marker := range c.fresh {
		delete(c.store.running, marker)
	}
	close(c.released)
}

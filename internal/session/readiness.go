package session

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/cluster"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/task"
)

const (
	// readinessLife is how long the result of a check is reused.
	readinessLife = time.Second

	// maxReadinessWait bounds a check if RequestTimeout is longer.
	maxReadinessWait = 5 * time.Second
)

// Readiness finds out whether a client can reach its brokers. It makes requests only while it is asked.
type Readiness struct {
	handle *handle
	caller *Caller
	tasks  *task.Group

	mu       sync.Mutex
	results  map[string]checkResult
	answered map[string]time.Time // by broker: when it last passed a check
}

type checkResult struct {
	err error
	at  time.Time
}

// NewReadiness returns the checks of a client of s. They end when s is closed.
func NewReadiness(s *Session) *Readiness {
	return &Readiness{handle: s.handle, caller: s.Caller, tasks: s.tasks, results: map[string]checkResult{}, answered: map[string]time.Time{}}
}

// Check returns the result of check. Callers with the same key share one run of it, and its result for readinessLife.
func (r *Readiness) Check(ctx context.Context, key string, check func(context.Context) error) error {
	r.mu.Lock()
	last := r.results[key]
	r.mu.Unlock()
	err := last.err
	if time.Since(last.at) >= readinessLife {
		_, err = task.Shared(ctx, r.tasks, "ready "+key, func(ctx context.Context) (struct{}, error) {
			ctx, cancel := context.WithTimeout(ctx, min(r.handle.config.RequestTimeout, maxReadinessWait))
			defer cancel()
			err := check(ctx)
			r.remember(key, err)
			return struct{}{}, err
		})
	}
	switch {
	case r.handle.closed():
		return rocketmq.ErrClosed
	case err != nil:
		return cluster.During("not ready", err)
	default:
		return nil
	}
}

func (r *Readiness) remember(key string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.results, func(_ string, old checkResult) bool { return time.Since(old.at) >= readinessLife })
	r.results[key] = checkResult{err, time.Now()}
}

// AnyOf returns nil as soon as ask does for one of the named brokers. It begins with the
// one that answered last, so a check usually takes one request however many brokers are away.
func (r *Readiness) AnyOf(ctx context.Context, brokers []string, ask func(ctx context.Context, broker string) error) error {
	brokers = slices.Compact(slices.Sorted(slices.Values(brokers)))
	rand.Shuffle(len(brokers), func(i, j int) { brokers[i], brokers[j] = brokers[j], brokers[i] })
	r.mu.Lock()
	slices.SortStableFunc(brokers, func(a, b string) int { return r.answered[b].Compare(r.answered[a]) })
	r.mu.Unlock()
	broker, err := FirstAnswer(ctx, brokers, func(ctx context.Context, broker string) (string, error) { return broker, ask(ctx, broker) })
	if err != nil {
		return fmt.Errorf("%w: none of %q can be used: %w", rocketmq.ErrBrokerUnavailable, brokers, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answered[broker] = time.Now()
	return nil
}

// AnyInCluster is AnyOf all the brokers, for a client that has no route yet.
func (r *Readiness) AnyInCluster(ctx context.Context, ask func(ctx context.Context, broker string) error) error {
	info, err := r.caller.Cluster(ctx)
	switch {
	case errors.Is(err, errors.ErrUnsupported) && r.findsProxy(ctx):
		return nil // a proxy lists no brokers, but it has answered
	case err != nil:
		return fmt.Errorf("no name server lists the brokers: %w", err)
	case len(info.Brokers) == 0:
		return fmt.Errorf("%w: the name servers know of no broker", rocketmq.ErrBrokerUnavailable)
	default:
		return r.AnyOf(ctx, slices.Collect(maps.Keys(info.Brokers)), ask)
	}
}

// findsProxy reports whether a proxy stands in for the name server. One shows that only when it
// answers a request that it supports, as it does a look-up, even with a refusal.
func (r *Readiness) findsProxy(ctx context.Context) bool {
	if !r.caller.ViaProxy() {
		_, _ = r.caller.handle.cluster().Routes.LookUp(ctx, names.AutoCreateTopic)
	}
	return r.caller.ViaProxy()
}

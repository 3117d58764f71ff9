package consumer

import (
	"context"
	"math"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rocketmqgo/rocketmq-go/internal/session"
)

const (
	maxPullsAhead = 7

	// maxPullsToBroker keeps a thousand queues from all being answered at once. Long polls do not count.
	maxPullsToBroker = 64
)

// stride is how far a pull moves. A broker caps each at about 32 messages, but
// while that holds steady the offsets of the next pulls are known in advance.
type stride struct {
	messages int
	bytes    int // in memory
	steady   bool
}

// learnStride takes a pull that moved by some offsets. One that a filter thinned out predicts nothing.
func (f *fetcher) learnStride(offsets int, entries []entry) {
	f.stride = stride{messages: offsets, steady: offsets > 0 && offsets == f.stride.messages && offsets == len(entries)}
	for i := range entries {
		f.stride.bytes += entries[i].size
	}
}

// pullsAhead is how many pulls may go out beside the next one, with all their messages within the limits.
func (f *fetcher) pullsAhead() int {
	if !f.behind || !f.stride.steady {
		return 0
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	messages := min(f.queueLimit-f.heldLocked(), f.spanLimit-len(f.into.entries), int(min(f.maxOffset-f.request.Offset, math.MaxInt32)))
	pulls := min(messages/f.stride.messages, (f.shareLocked()-f.bytes)/f.stride.bytes)
	return min(max(pulls-1, 0), maxPullsAhead)
}

// pullInARow sends count pulls at once, each at the offset that the one before is
// expected to reach, and digests their answers until one misses. It returns the last that it heeded.
func (f *fetcher) pullInARow(ctx context.Context, request session.PullRequest, count int, asked time.Time) (last session.PullResponse, err error) {
	if request.Hold == 0 {
		if err := f.pullTurns.Acquire(ctx, int64(count)); err != nil {
			return last, err
		}
		defer f.pullTurns.Release(int64(count))
	}
	first, step := request.Offset, int64(f.stride.messages)
	row := make([]session.PendingPull, 0, 1+maxPullsAhead)
	for ; len(row) < count && err == nil; request.Offset += step {
		var pending session.PendingPull
		if pending, err = f.session.StartPull(ctx, request); err == nil {
			row = append(row, pending)
		}
	}
	useful := err == nil
	for i, pending := range row {
		pulled, pullErr := pending.Wait(ctx)
		switch {
		case pulled.Reset: // it is said only once, so it counts even after a miss
			last, err, useful = pulled, nil, false
		case useful && first+int64(i)*step == f.request.Offset:
			last, err = pulled, pullErr
			if useful = err == nil && !f.isOffCourse(pulled); useful {
				err = f.digest(ctx, pulled, asked)
				useful = err == nil && ctx.Err() == nil
			}
		}
	}
	return last, err
}

func (e *engine) pullTurnsLocked(broker string) *semaphore.Weighted {
	if e.turnsByBroker[broker] == nil {
		e.turnsByBroker[broker] = semaphore.NewWeighted(maxPullsToBroker)
	}
	return e.turnsByBroker[broker]
}

package consumer

import (
	"time"

	"github.com/rocketmqgo/rocketmq-go"
)

// skipTally gathers skipped messages, so that a large backlog makes about one event a second.
type skipTally struct {
	count int64
	first int64
	since time.Time
}

// skip reports whether the application drops d to catch up. A predicate that panics drops nothing.
func (f *fetcher) skip(d *rocketmq.Delivery) (skipped bool) {
	if f.skipBacklog == nil || d.Backlog <= f.backlogThreshold {
		return false
	}
	offset := d.QueueOffset
	_ = f.session.Guard(func() { skipped = f.skipBacklog(d) })
	if !skipped {
		return false
	}
	if f.skips.count == 0 {
		f.skips = skipTally{first: offset, since: time.Now()}
	}
	f.skips.count++
	return true
}

func (f *fetcher) reportSkips() {
	if f.skips.count == 0 {
		return
	}
	f.locked(func() { f.skipped += f.skips.count })
	f.session.Report(rocketmq.Event{Kind: rocketmq.EventBacklogSkipped, Queue: f.queue, Offset: f.skips.first, Count: f.skips.count})
	f.skips = skipTally{}
}

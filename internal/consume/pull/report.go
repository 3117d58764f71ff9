package pull

import (
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/consume/subscription"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// maxReported is how many unsettled messages of a queue a report names.
const maxReported = 64

// Report is a queue's status, and which of its messages are settled.
type Report struct {
	Status
	Progress remote.QueueProgressReport
}

// Reports returns that of each queue and each reader of set-aside retries, in no order.
func (qs *Queues) Reports() (reports []Report) {
	for _, c := range qs.all() {
		reports = append(reports, Report{c.source.status(), c.source.progressReport()})
	}
	return reports
}

// progressReport names the unsettled messages as far as any has started, or else the oldest.
func (s *source) progressReport() remote.QueueProgressReport {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.window
	if w == nil {
		return remote.QueueProgressReport{}
	}
	p := remote.QueueProgressReport{From: s.stats.unbrokenFrom, To: w.next}
	for _, e := range w.entries {
		if e.state == settled {
			continue
		}
		if p.Cut = len(p.Unsettled) == maxReported; p.Cut || len(p.Unsettled) > 0 && e.offset > w.highestStarted {
			p.To, p.Cut = e.offset, p.Cut && e.offset <= w.highestStarted
			break
		}
		u := remote.Unsettled{Offset: e.offset, ID: remote.ReportText(e.id), Stored: e.stored, Failures: e.failures, Running: e.state == running, SendingBack: e.state == sendingBack}
		if e.state == suspended {
			u.RetryMillis = max(time.Until(e.since).Milliseconds(), 1)
		}
		p.Unsettled = append(p.Unsettled, u)
	}
	return p
}

// noteFilterLocked keeps a report from vouching for messages that another filter was applied to.
func (s *source) noteFilterLocked(before, now *subscription.Subscription) {
	if s.window != nil && before != now && (before == nil || now == nil || before.Filter.String() != now.Filter.String()) {
		s.stats.unbrokenFrom = s.window.next
	}
}

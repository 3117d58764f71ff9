package admin

import (
	"cmp"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Rates is messages a second over the last minute or two, as members count them.
// Java's and the official Go client's members update theirs every 10 s.
type Rates struct {
	PulledTPS  float64 `json:"pulledTPS"`
	HandledTPS float64 `json:"handledTPS"` // with success
	FailedTPS  float64 `json:"failedTPS"`
}

// QueueReport is what a member says of a queue that it reads. Members of other clients give only Queue and Buffered.
type QueueReport struct {
	// Queue has the ID -1 for a member that pops, and then stands for all the queues that a broker has of the topic.
	Queue rocketmq.Queue `json:"queue"`

	// RetriesOf names a topic if this is a second reader of a retry queue, which takes the retries that were set aside for that topic.
	RetriesOf string `json:"retriesOf,omitempty"`

	// State is a consumer.QueueState, such as "paused" or "retrying a failed message".
	State string `json:"state,omitempty"`

	// Problem is the error that keeps it in that state. LastFailure is a handler's latest error, if
	// that was in the last minute or two. Both are the application's text, cut to 256 characters: escape them.
	Problem     string `json:"problem,omitempty"`
	LastFailure string `json:"lastFailure,omitempty"`

	Buffered int        `json:"buffered"`         // fetched and not settled
	Oldest   *Unsettled `json:"oldest,omitempty"` // of those

	detail *remote.QueueReport // from a member of ours
	heard  time.Time           // when the report came

	// Of other clients' members.
	offset    int64
	unordered bool
}

// Unsettled is a message that a member has fetched and is not done with.
type Unsettled struct {
	Offset   int64     `json:"offset"`
	ID       string    `json:"id"`
	Stored   time.Time `json:"stored,omitzero"`
	Failures int       `json:"failures"`
	Running  bool      `json:"running"` // it is in a handler
}

// Report returns what the member that reads q says of it. Of the members of a
// broadcasting or POP group, which all read it, one that has a problem or is paused is preferred.
func (g Group) Report(q rocketmq.Queue) (QueueReport, bool) { return g.report(q, "") }

func (g Group) report(q rocketmq.Queue, retriesOf string) (report QueueReport, found bool) {
	for _, m := range g.Members {
		if r, reads := m.report(q, retriesOf); reads && (!found || r.urgency() > report.urgency()) {
			report, found = r, true
		}
	}
	return report, found
}

func (m *Member) report(q rocketmq.Queue, retriesOf string) (QueueReport, bool) {
	for _, id := range []int{q.ID, remote.AllQueues} {
		q.ID = id
		if i, found := slices.BinarySearchFunc(m.Reports, QueueReport{Queue: q, RetriesOf: retriesOf}, compareReports); found {
			return m.Reports[i], true
		}
	}
	return QueueReport{}, false
}

func (r QueueReport) urgency() int {
	switch {
	case r.Problem != "":
		return 2
	case r.HeldUp():
		return 1
	default:
		return 0
	}
}

// HeldUp reports whether the member says that something holds the queue up.
func (r QueueReport) HeldUp() bool {
	return r.State != "" && r.State != remote.StateConsuming && r.State != remote.StateCaughtUp
}

func (a *brokerClient) queueReports(info *remote.RunningInfo) (reports []QueueReport) {
	if info.Report == nil {
		for q, state := range info.Queues {
			if !state.Dropped {
				reports = append(reports, QueueReport{
					Queue: a.queue(q), Buffered: max(state.CachedCount, 0),
					offset: state.CommitOffset, unordered: info.Properties["PROP_CONSUMEORDERLY"] != "true",
				})
			}
		}
	} else {
		for _, detail := range info.Report.Queues {
			report := QueueReport{
				Queue: a.queue(detail.Queue), RetriesOf: remote.ReportText(detail.RetriesOf),
				State: remote.ReportText(detail.State), Problem: remote.ReportText(detail.Problem), LastFailure: remote.ReportText(detail.LastFailure),
				Buffered: max(detail.Buffered, 0), detail: &detail, heard: time.Now(),
			}
			if len(detail.Unsettled) > 0 {
				oldest := detail.Unsettled[0]
				report.Oldest = &Unsettled{oldest.Offset, remote.ReportText(oldest.ID), knownTime(oldest.Stored), oldest.Failures, oldest.Running}
			}
			reports = append(reports, report)
		}
	}
	slices.SortFunc(reports, compareReports)
	return reports
}

func compareReports(x, y QueueReport) int {
	return cmp.Or(x.Queue.Compare(y.Queue), cmp.Compare(x.RetriesOf, y.RetriesOf))
}

func ratesOf(info *remote.RunningInfo) (sum *Rates) {
	// The official Go client, known by its pool size, counts no results in ordered mode.
	if info.Properties["PROP_THREADPOOL_CORE_SIZE"] == "-1" && info.Properties["PROP_CONSUMEORDERLY"] == "true" {
		return nil
	}
	sane := func(tps float64) float64 { return min(max(tps, 0), 1e12) }
	for _, r := range info.Rates {
		sum = sum.plus(&Rates{sane(r.PullTPS), sane(r.OKTPS), sane(r.FailedTPS)})
	}
	return sum
}

// plus takes nil for rates that are not known.
func (r *Rates) plus(other *Rates) *Rates {
	switch {
	case r == nil:
		return other
	case other == nil:
		return r
	default:
		return &Rates{r.PulledTPS + other.PulledTPS, r.HandledTPS + other.HandledTPS, r.FailedTPS + other.FailedTPS}
	}
}

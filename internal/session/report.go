package session

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/cluster"
	"github.com/rocketmqgo/rocketmq-go/internal/task"
)

// failureQuiet is how long a failure that repeats goes unreported.
const failureQuiet = 30 * time.Second

type failure struct {
	action string
	queue  rocketmq.Queue
	code   int
}

// recentFailures keeps a failure that repeats from filling the log.
type recentFailures struct {
	mu    sync.Mutex
	seen  map[failure]bool
	since time.Time
}

func (rf *recentFailures) note(action string, queue rocketmq.Queue, err error) (_ rocketmq.Event, isNew bool) {
	if errors.Is(err, context.Canceled) || errors.Is(err, rocketmq.ErrClosed) {
		return rocketmq.Event{}, false
	}
	key := failure{action, queue, CodeOf(err)}
	rf.mu.Lock()
	defer rf.mu.Unlock()
	if time.Since(rf.since) >= failureQuiet {
		rf.seen, rf.since = map[failure]bool{}, time.Now()
	}
	isNew, rf.seen[key] = !rf.seen[key], true
	return rocketmq.Event{Kind: rocketmq.EventRequestFailed, Queue: queue, Err: cluster.During(action, err)}, isNew
}

// Reporter gives a client's events to its log and its hooks.
type Reporter struct {
	group    string
	log      *slog.Logger
	hooks    []rocketmq.Hooks
	tasks    *task.Group
	failures recentFailures
}

// Report logs an event and gives it to the hooks. Call it with no lock held.
func (r *Reporter) Report(event rocketmq.Event) {
	event.Group = r.group
	r.logEvent(event)
	for _, hooks := range r.hooks {
		if hooks.Event != nil {
			if err := cluster.Protect(func() { hooks.Event(event) }); err != nil {
				r.logEvent(rocketmq.Event{Kind: rocketmq.EventPanic, Err: err})
			}
		}
	}
}

func (r *Reporter) logEvent(event rocketmq.Event) {
	var attrs []slog.Attr
	if event.RetryQueue.Broker != "" {
		attrs = append(attrs, slog.String("topic", event.Queue.Topic), slog.String("queue", event.RetryQueue.String()))
	} else if event.Queue.Broker != "" {
		attrs = append(attrs, slog.String("queue", event.Queue.String()))
	} else if event.Queue.Topic != "" {
		attrs = append(attrs, slog.String("topic", event.Queue.Topic))
	}
	if event.Offset != 0 || event.MsgID != "" {
		attrs = append(attrs, slog.Int64("offset", event.Offset))
	}
	if event.Count != 0 {
		attrs = append(attrs, slog.Int64("count", event.Count))
	}
	if event.MsgID != "" {
		attrs = append(attrs, slog.String("msg_id", event.MsgID))
	}
	if event.Err != nil {
		attrs = append(attrs, slog.Any("error", event.Err))
	}
	r.log.LogAttrs(context.Background(), slog.LevelWarn, string(event.Kind), attrs...)
}

// ReportFailure reports a background request that failed and will be repeated,
// unless the same failure was just reported or the work was called off.
func (r *Reporter) ReportFailure(action string, queue rocketmq.Queue, err error) {
	if event, isNew := r.failures.note(action, queue, err); isNew {
		r.Report(event)
	}
}

// reportForCluster is ReportFailure on a goroutine of the session's, so that a slow hook delays no other client.
func (r *Reporter) reportForCluster(action string, err error) {
	if event, isNew := r.failures.note(action, rocketmq.Queue{}, err); isNew {
		r.tasks.Go(func(context.Context) { r.Report(event) })
	}
}

// Guard runs the application's code. A panic is reported, and returned as an error.
func (r *Reporter) Guard(userCode func()) error {
	err := cluster.Protect(userCode)
	if err != nil {
		r.Report(rocketmq.Event{Kind: rocketmq.EventPanic, Err: err})
	}
	return err
}

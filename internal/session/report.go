package session

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
)

// failureQuiet is how long a failure that repeats goes unreported.
const failureQuiet = 30 * time.Second

type failure struct {
	action string
	queue  rocketmq.Queue
	code   int
}

// Report logs an event and gives it to the hooks. Call it with no lock held.
func (s *Session) Report(event rocketmq.Event) {
	event.Group = s.owner.Group
	s.logEvent(event)
	for _, hooks := range s.Config.Hooks {
		if hooks.Event != nil {
			if err := protect(func() { hooks.Event(event) }); err != nil {
				s.logEvent(rocketmq.Event{Kind: rocketmq.EventPanic, Err: err})
			}
		}
	}
}

func (s *Session) logEvent(event rocketmq.Event) {
	var attrs []slog.Attr
	if event.Queue.Broker != "" {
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
	s.Log.LogAttrs(context.Background(), slog.LevelWarn, string(event.Kind), attrs...)
}

// ReportFailure reports a background request that failed and will be repeated,
// unless the same failure was just reported or the work was called off.
func (s *Session) ReportFailure(action string, queue rocketmq.Queue, err error) {
	if errors.Is(err, context.Canceled) || errors.Is(err, rocketmq.ErrClosed) {
		return
	}
	key := failure{action, queue, CodeOf(err)}
	s.mu.Lock()
	if time.Since(s.reportedAt) >= failureQuiet {
		clear(s.reported)
		s.reportedAt = time.Now()
	}
	repeated := s.reported[key]
	s.reported[key] = true
	s.mu.Unlock()
	if !repeated {
		s.Report(rocketmq.Event{Kind: rocketmq.EventRequestFailed, Queue: queue, Err: during(action, err)})
	}
}

// Guard runs the application's code. A panic is reported, and returned as an error.
func (s *Session) Guard(userCode func()) error {
	err := protect(userCode)
	if err != nil {
		s.Report(rocketmq.Event{Kind: rocketmq.EventPanic, Err: err})
	}
	return err
}

// Recover is Guard for a caller that defers it, and so saves two calls.
func (s *Session) Recover() {
	if value := recover(); value != nil {
		s.Report(rocketmq.Event{Kind: rocketmq.EventPanic, Err: PanicError(value)})
	}
}

func protect(userCode func()) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = PanicError(value)
		}
	}()
	userCode()
	return nil
}

// PanicError describes a recovered value, with the stack that is unwinding.
func PanicError(value any) error { return fmt.Errorf("panic: %v\n%s", value, debug.Stack()) }

package sender

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
)

type (
	sendHook = func(context.Context, rocketmq.SendInfo) observer
	observer = func(rocketmq.SendResult, error)
)

// hooks is the one place that calls the application's Send hooks.
type hooks struct {
	session *session.Session
	group   string
	send    []sendHook
	ignored sync.Map // the names of the fields whose change has been reported
}

func newHooks(s *session.Session, config *Config) *hooks {
	h := &hooks{session: s, group: config.Group}
	for _, given := range s.Config.Hooks {
		if given.Send != nil {
			h.send = append(h.send, given.Send)
		}
	}
	if config.LogSends {
		h.send = append(h.send, h.logSend)
	}
	return h
}

// run shows the hooks a copy of a message. It returns the properties as
// they left them, and those who want to know the outcome.
func (h *hooks) run(ctx context.Context, given rocketmq.Message, kind Kind) (_ map[string]string, observers []observer) {
	msg := copyForHooks(&given, make(map[string]string, len(given.Properties)))
	maps.Copy(msg.Properties, given.Properties)
	info := rocketmq.SendInfo{
		Group: h.group, Namespace: h.session.Config.Namespace, ClientID: h.session.Config.ClientID,
		Message: &msg, Transactional: kind == Half,
	}
	for _, hook := range h.send {
		_ = h.session.Guard(func() {
			if done := hook(ctx, info); done != nil {
				observers = append(observers, done)
			}
		})
		if field := changedField(&given, &msg); field != "" {
			h.reportIgnored(field, given.Topic)
			msg = copyForHooks(&given, msg.Properties) // so that later hooks see what is sent
		}
	}
	return msg.Properties, observers
}

func copyForHooks(given *rocketmq.Message, properties map[string]string) rocketmq.Message {
	msg := *given
	if msg.Properties, msg.Keys = properties, slices.Clone(msg.Keys); msg.Priority != nil {
		msg.Priority = new(*msg.Priority)
	}
	return msg
}

// changedField names a field, other than Properties, that a hook has set. It returns "" if there is none.
func changedField(before, after *rocketmq.Message) string {
	switch {
	case before.Topic != after.Topic:
		return "Topic"
	case len(before.Body) != len(after.Body) || len(before.Body) > 0 && &before.Body[0] != &after.Body[0]:
		return "Body"
	case before.Tag != after.Tag:
		return "Tag"
	case !slices.Equal(before.Keys, after.Keys):
		return "Keys"
	case before.ID != after.ID:
		return "ID"
	case before.ShardingKey != after.ShardingKey:
		return "ShardingKey"
	case before.Flag != after.Flag:
		return "Flag"
	case (before.Priority == nil) != (after.Priority == nil) || before.Priority != nil && *before.Priority != *after.Priority:
		return "Priority"
	case before.DelayLevel != after.DelayLevel || before.Delay != after.Delay || !before.DeliverAt.Equal(after.DeliverAt):
		return "Delay"
	default:
		return ""
	}
}

func (h *hooks) reportIgnored(field, topic string) {
	if _, reported := h.ignored.LoadOrStore(field, nil); !reported {
		err := fmt.Errorf("rocketmq: a Send hook changed a message's %s, and can change only its Properties; use producer.Config.Middleware", field)
		h.session.Report(rocketmq.Event{Kind: rocketmq.EventHookChangeIgnored, Queue: rocketmq.Queue{Topic: topic}, Err: err})
	}
}

// notify goes backwards, so that hooks nest.
func (h *hooks) notify(observers []observer, result rocketmq.SendResult, err error) {
	for _, done := range slices.Backward(observers) {
		_ = h.session.Guard(func() { done(result, err) })
	}
}

func (h *hooks) logSend(ctx context.Context, info rocketmq.SendInfo) observer {
	start, msg := time.Now(), info.Message
	attrs := []slog.Attr{
		slog.String("topic", msg.Topic), slog.String("msg_id", msg.ID),
		slog.String("tag", msg.Tag), slog.String("keys", strings.Join(msg.Keys, " ")),
	}
	return func(result rocketmq.SendResult, err error) {
		attrs = append(attrs, slog.Duration("took", time.Since(start)))
		if result.Status != 0 {
			attrs = append(attrs, slog.String("status", result.Status.String()), slog.String("queue", result.Queue.String()),
				slog.Int64("offset", result.QueueOffset), slog.String("offset_msg_id", result.OffsetMsgID))
		}
		if err != nil {
			h.session.Log.LogAttrs(ctx, slog.LevelWarn, "send failed", append(attrs, slog.Any("error", err))...)
		} else {
			h.session.Log.LogAttrs(ctx, slog.LevelInfo, "sent", attrs...)
		}
	}
}

// Settle makes a request about a message that a broker holds back, between the
// Settle hooks. It calls describe only if there are any.
func (s *Sender) Settle(ctx context.Context, describe func() rocketmq.SettleInfo, request func() error) (err error) {
	cc := &s.Session.Config
	for _, hooks := range cc.Hooks {
		if hooks.Settle == nil {
			continue
		}
		info := describe()
		info.Group, info.Namespace, info.ClientID = s.config.Group, cc.Namespace, cc.ClientID
		var done func(error)
		if _ = s.Session.Guard(func() { done = hooks.Settle(ctx, info) }); done != nil {
			defer func() { _ = s.Session.Guard(func() { done(err) }) }()
		}
	}
	return request()
}

package msgtrace

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/tracerecord"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const defaultRegion = "DefaultRegion"

// Values of Java's MessageType. The one for ordered messages is not used, as RocketMQ 4's tools cannot read it.
const (
	typeNormal    = "0"
	typeHalf      = "1"
	typeCommitted = "2"
	typeDelayed   = "3"
)

// Java's ConsumeReturnType.
const (
	resultSuccess = "0"
	resultTimeout = "1"
	resultFailed  = "4"
)

var transactionStates = map[rocketmq.SettleAction]string{
	rocketmq.SettleCommit:   tracerecord.Commit,
	rocketmq.SettleRollback: tracerecord.Rollback,
	rocketmq.SettleUnknown:  tracerecord.NoVerdict,
}

// Hooks returns what to add to the ClientConfig.Hooks of each client to trace.
func (t *Tracer) Hooks() rocketmq.Hooks {
	return rocketmq.Hooks{Send: t.send, Consume: t.consume, Settle: t.settle}
}

// isTrace reports whether a topic holds traces. Tracing its consumers would make records without end.
func (t *Tracer) isTrace(namespace, topic string) bool {
	return topic == DefaultTopic || strings.HasPrefix(topic, names.CloudTracePrefix) ||
		names.Namespace(namespace).Wrap(topic) == t.reporter.Namespace.Wrap(t.config.Topic)
}

func (t *Tracer) send(_ context.Context, info rocketmq.SendInfo) func(rocketmq.SendResult, error) {
	msg := info.Message
	if t.isTrace(info.Namespace, msg.Topic) {
		return nil
	}
	kind := typeNormal
	if info.Transactional {
		kind = typeHalf
	} else if msg.DelayLevel != 0 || msg.Delay != 0 || !msg.DeliverAt.IsZero() {
		kind = typeDelayed
	}
	start, group, topic, tag, keys, size := time.Now(), info.Group, msg.Topic, msg.Tag, strings.Join(msg.Keys, " "), len(msg.Body)
	return func(result rocketmq.SendResult, err error) {
		// Only a broker that has stored the message says whether it wants a trace.
		if result.Status == 0 || result.TraceOff {
			return
		}
		region := cmp.Or(result.Region, defaultRegion)
		t.add(region, newRecord(result.MsgID, keys, "Pub", timestamp(start), region, group, topic,
			result.MsgID, tag, keys, result.Addr, strconv.Itoa(size), cost(time.Since(start)), kind, result.OffsetMsgID, strconv.FormatBool(err == nil)))
	}
}

func (t *Tracer) consume(ctx context.Context, info rocketmq.ConsumeInfo) (context.Context, func(error)) {
	type traced struct {
		index    int
		region   string
		id, keys string // as they were before the handler ran
	}
	var messages []traced
	start, call := time.Now(), rand.Text() // call pairs a message's records from before and after the handler
	for i, d := range info.Deliveries {
		if d.System.Get(remote.PropTraceOn) == "false" || t.isTrace(info.Namespace, d.Topic) {
			continue
		}
		keys, region := strings.Join(d.Keys, " "), cmp.Or(d.System.Get(remote.PropRegion), defaultRegion)
		messages = append(messages, traced{i, region, d.ID, keys})
		// Java writes "null" for no keys, and its decoder throws if the last field is empty.
		t.add(region, newRecord(d.ID, keys, "SubBefore", timestamp(start), region, info.Group, call, d.ID, strconv.Itoa(d.ReconsumeTimes), cmp.Or(keys, "null")))
	}
	if len(messages) == 0 {
		return ctx, nil
	}
	return ctx, func(result error) {
		end := time.Now()
		each := cost(end.Sub(start) / time.Duration(len(info.Deliveries)))
		for _, m := range messages {
			err := info.ErrorAt(result, m.index)
			fields := []string{"SubAfter", call, m.id, each, strconv.FormatBool(err == nil), m.keys, resultOf(err), ""}
			if t.config.AccessChannel != Cloud {
				fields = append(fields[:len(fields)-1], timestamp(end), info.Group)
			}
			t.add(m.region, newRecord(m.id, m.keys, fields...))
		}
	}
}

func resultOf(err error) string {
	switch {
	case err == nil:
		return resultSuccess
	case errors.Is(err, context.DeadlineExceeded):
		return resultTimeout
	default:
		return resultFailed
	}
}

func (t *Tracer) settle(_ context.Context, info rocketmq.SettleInfo) func(error) {
	msg := info.Message
	if info.TraceOff || t.isTrace(info.Namespace, msg.Topic) {
		return nil
	}
	now, region, keys := timestamp(time.Now()), cmp.Or(info.Region, defaultRegion), strings.Join(msg.Keys, " ")
	if info.Action == rocketmq.SettleRecall {
		return func(err error) {
			t.add(region, newRecord(msg.ID, "", "Recall", now, region, info.Group, msg.Topic, msg.ID, strconv.FormatBool(err == nil)))
		}
	}
	// The record has the verdict, and no field for whether it arrived.
	t.add(region, newRecord(msg.ID, keys, "EndTransaction", now, region, info.Group, msg.Topic, msg.ID, msg.Tag, keys, info.Addr,
		typeCommitted, msg.ID, transactionStates[info.Action], strconv.FormatBool(info.Checked)))
	return nil
}

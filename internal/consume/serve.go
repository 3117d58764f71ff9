package consume

import (
	"context"
	"fmt"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// server answers the requests that brokers make of a consumer, most of them for an operator.
type server struct{ consumer *instance }

func (s server) serve(ctx context.Context, broker string, request remote.Command) remote.Command {
	var body any
	var err error
	switch {
	case request.Code == remote.NotifyConsumersChanged:
		s.consumer.membersChanged()
	case request.Code == remote.ResetConsumerOffset:
		err = s.reset(request)
	case request.Code == remote.GetConsumerStatus:
		body, err = s.offsets(request)
	case request.Code == remote.GetRunningInfo:
		body, err = s.runningInfo(ctx, request)
	case request.Code == remote.ConsumeDirectly && s.consumer.pool != nil:
		body, err = s.consumeDirectly(ctx, broker, request)
	default:
		return session.Unsupported(request)
	}
	if err != nil {
		s.consumer.session.Log.Warn("could not serve a broker's request", "broker", broker, "code", request.Code, "error", err)
		return remote.Command{Code: remote.SystemError, Remark: err.Error()}
	}
	if body == nil {
		return remote.Command{}
	}
	return remote.Command{Body: remote.Marshal(body)}
}

// reset is RocketMQ 4's way to reset offsets: the broker stores nothing, and tells the members.
func (s server) reset(request remote.Command) error {
	var table remote.OffsetTable
	if err := remote.Unmarshal(request.Body, &table); err != nil {
		return err
	}
	for wire, offset := range table.Offsets {
		q := rocketmq.Queue(wire)
		q.Topic = s.consumer.session.Namespace.Strip(q.Topic)
		if offset >= 0 {
			s.consumer.queues.Reset(q, offset)
		}
	}
	return nil
}

func (s server) offsets(request remote.Command) (remote.ConsumerStatus, error) {
	var header remote.ConsumerStatusHeader
	err := request.Fields.Decode(&header)
	status := remote.ConsumerStatus{Offsets: remote.QueueMap[int64]{}}
	for _, q := range s.consumer.queues.Status() {
		if wire := s.wireQueue(q.Queue); wire.Topic == header.Topic && q.Offset >= 0 {
			status.Offsets[wire] = q.Offset
		}
	}
	return status, err
}

func (s server) wireQueue(q rocketmq.Queue) remote.MessageQueue {
	q.Topic = s.consumer.session.Namespace.Wrap(q.Topic)
	return remote.MessageQueue(q)
}

// consumeDirectly runs the handler on a message that an operator chose. No offset moves.
func (s server) consumeDirectly(ctx context.Context, broker string, request remote.Command) (remote.ConsumeResult, error) {
	in := s.consumer
	result := remote.ConsumeResult{Order: in.config.Pull.Ordered(), AutoCommit: true, Result: "CR_SUCCESS"}
	record, _, err := remote.DecodeRecord(request.Body)
	if err != nil {
		return result, err
	}
	d, err := in.session.Decoder.One(&record, broker)
	if err != nil {
		return result, err
	}
	d.Group = in.config.Member.Group
	sub := in.member.Status().Active.ForRetry(d.Topic)
	if sub == nil {
		return result, fmt.Errorf("this member does not consume %q", d.Topic)
	}
	start := time.Now()
	select {
	case err := <-in.pool.Call(in.shutdown.handlerCtx, sub.Handler, d):
		result.SpentMillis = time.Since(start).Milliseconds()
		if err != nil {
			result.Result, result.Remark = "CR_LATER", err.Error()
		}
		return result, nil
	case <-ctx.Done():
		return result, rocketmq.ErrClosed
	}
}

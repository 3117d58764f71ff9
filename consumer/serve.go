package consumer

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const maxStackDump = 1 << 20

// serve answers a broker's request. A session has one group, so none is looked up.
func (e *engine) serve(ctx context.Context, broker string, request remote.Command) remote.Command {
	var body any
	var err error
	switch handlers, pushes := e.sink.(*pool); {
	case request.Code == remote.NotifyConsumersChanged:
		e.wake.Notify()
	case request.Code == remote.ResetConsumerOffset:
		err = e.serveReset(request)
	case request.Code == remote.GetConsumerStatus:
		body, err = e.serveStatus(request)
	case request.Code == remote.GetRunningInfo:
		body, err = e.serveRunningInfo(ctx, request)
	case request.Code == remote.ConsumeDirectly && pushes:
		body, err = handlers.serveConsume(ctx, broker, request)
	default:
		return session.Unsupported(request)
	}
	if err != nil {
		e.session.Log.Warn("could not serve a broker's request", "broker", broker, "code", request.Code, "error", err)
		return remote.Command{Code: remote.SystemError, Remark: err.Error()}
	}
	if body == nil {
		return remote.Command{}
	}
	return remote.Command{Body: remote.Marshal(body)}
}

// serveReset is RocketMQ 4's way to reset offsets: the broker stores nothing, and tells the members.
func (e *engine) serveReset(request remote.Command) error {
	var table remote.OffsetTable
	if err := remote.Unmarshal(request.Body, &table); err != nil {
		return err
	}
	for wire, offset := range table.Offsets {
		q := rocketmq.Queue(wire)
		q.Topic = e.namespace.Strip(q.Topic)
		if offset >= 0 && e.seek(q, offset) {
			e.session.Report(rocketmq.Event{Kind: rocketmq.EventOffsetMoved, Queue: q, Offset: offset, Err: errReset})
		}
	}
	return nil
}

// seek reports whether the queue is ours, with a commit still to come.
func (e *engine) seek(q rocketmq.Queue, offset int64) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	o := e.owners[q]
	if o == nil || o.tending.Err() != nil || o.releasing && o.window == nil {
		return false
	}
	o.seekLocked(offset)
	return true
}

func (e *engine) serveStatus(request remote.Command) (remote.ConsumerStatus, error) {
	var header remote.ConsumerStatusHeader
	err := request.Fields.Decode(&header)
	status := remote.ConsumerStatus{Offsets: remote.QueueMap[int64]{}}
	e.mu.Lock()
	defer e.mu.Unlock()
	for q, o := range e.owners {
		if wire := e.wireQueue(q); wire.Topic == header.Topic && o.window != nil {
			status.Offsets[wire] = o.window.commitOffset()
		}
	}
	return status, err
}

func (e *engine) wireQueue(q rocketmq.Queue) remote.MessageQueue {
	q.Topic = e.namespace.Wrap(q.Topic)
	return remote.MessageQueue(q)
}

func (e *engine) serveRunningInfo(ctx context.Context, request remote.Command) (remote.RunningInfo, error) {
	var header remote.RunningInfoHeader
	if err := request.Fields.Decode(&header); err != nil {
		return remote.RunningInfo{}, err
	}
	nameServers, _ := e.session.NameServers(ctx) // known, since we found a broker
	info := remote.RunningInfo{
		Properties: map[string]string{
			"PROP_NAMESERVER_ADDR":          strings.Join(nameServers, ";"),
			"PROP_CONSUMEORDERLY":           strconv.FormatBool(e.ordered()),
			"PROP_CONSUME_TYPE":             e.consumeType(),
			"PROP_CLIENT_VERSION":           "V5_3_3",
			"PROP_CONSUMER_START_TIMESTAMP": strconv.FormatInt(e.started.UnixMilli(), 10),
			"consumerGroup":                 e.namespace.Wrap(e.group),
			"messageModel":                  e.modelName(),
			"consumeFromWhere":              e.fromName(),
			"pullBatchSize":                 strconv.Itoa(e.pullBatch),
			"pullThresholdForQueue":         strconv.Itoa(e.queueLimit),
		},
		Queues: remote.QueueMap[remote.QueueInfo]{},
		Rates:  map[string]remote.TopicRates{},
	}
	if header.Stack {
		stack := make([]byte, maxStackDump)
		info.Stack = string(stack[:runtime.Stack(stack, true)])
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	if handlers, ok := e.sink.(*pool); ok {
		info.Properties["PROP_THREADPOOL_CORE_SIZE"] = strconv.Itoa(handlers.limit)
	}
	// The admin tool calls members inconsistent unless their versions are equal too.
	for _, sub := range e.wireSubscriptions(e.active, 0) {
		topic := e.namespace.Wrap(sub.Topic)
		info.Rates[topic] = e.ratesLocked(sub.Topic).toWire(time.Now())
		sub.Topic = topic
		info.Subscriptions = append(info.Subscriptions, sub)
	}
	for q, o := range e.owners {
		if o.window != nil {
			info.Queues[e.wireQueue(q)] = o.infoLocked()
		}
	}
	return info, nil
}

func (o *owner) infoLocked() remote.QueueInfo {
	millis := func(t time.Time) int64 { return max(t.UnixMilli(), 0) }
	w := o.window
	info := remote.QueueInfo{
		CommitOffset: w.commitOffset(), CachedCount: w.unsettled(), CachedMiB: o.bytes >> 20, Dropped: o.releasing,
		Locked: o.needsLock() && o.leaseLiveLocked(), LastLock: millis(o.lock.renewed),
		LastPull: millis(o.lastPull), LastConsume: millis(o.lastConsume),
	}
	if len(w.entries) > 0 {
		info.CachedMinOffset, info.CachedMaxOffset = w.entries[0].offset, w.entries[len(w.entries)-1].offset
	}
	return info
}

// serveConsume runs the handler on a message that an operator chose. No offset moves.
func (p *pool) serveConsume(ctx context.Context, broker string, request remote.Command) (remote.ConsumeResult, error) {
	result := remote.ConsumeResult{Order: p.ordered(), AutoCommit: true, Result: "CR_SUCCESS"}
	record, _, err := remote.DecodeRecord(request.Body)
	if err != nil {
		return result, err
	}
	d, err := p.session.Decoder.One(&record, broker)
	if err != nil {
		return result, err
	}
	d.Group = p.group

	start, outcome := time.Now(), make(chan error, 1)
	p.mu.Lock()
	sub := p.active.forRetry(d.Topic)
	started := sub != nil && p.submitLocked(func() {
		defer p.busy.Done()
		outcome <- p.call(new(contextSlab).next(p.handling, start, &p.config), new(d.Queue), &entry{sub: sub, offset: d.QueueOffset, id: d.ID}, []*rocketmq.Delivery{d})
	})
	p.mu.Unlock()
	if !started {
		return result, fmt.Errorf("this member does not consume %q", d.Topic)
	}
	select {
	case err := <-outcome:
		if result.SpentMillis = time.Since(start).Milliseconds(); err != nil {
			result.Result, result.Remark = "CR_LATER", err.Error()
		}
		return result, nil
	case <-ctx.Done():
		return result, rocketmq.ErrClosed
	}
}

package admin

import (
	"context"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/route"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// QueueExtent is what a queue holds.
type QueueExtent struct {
	Queue      rocketmq.Queue `json:"queue"`
	MinOffset  int64          `json:"minOffset"`
	MaxOffset  int64          `json:"maxOffset"` // of the next message to come
	LastStored time.Time      `json:"lastStored,omitzero"`
}

// mayHoldSince is false if the queue is known to have no message stored at or after t.
func (e QueueExtent) mayHoldSince(t time.Time) bool {
	return e.MaxOffset > e.MinOffset && t.Before(End) && (e.LastStored.IsZero() || e.LastStored.UnixMilli() >= t.UnixMilli())
}

// extents returns the queues that a node lists for a topic. See [brokerClient.brokerExtents] for those that it may leave out.
func (a *brokerClient) extents(ctx context.Context, n node, topic string) ([]QueueExtent, error) {
	var stats remote.TopicStats
	err := a.ask(ctx, n, remote.GetTopicStats, remote.TopicHeader{Topic: a.namespace.Wrap(topic)}, &stats)
	var queues []QueueExtent
	for q, s := range stats.Queues {
		queues = append(queues, QueueExtent{Queue: a.queue(q), MinOffset: s.MinOffset, MaxOffset: s.MaxOffset, LastStored: knownTime(s.LastUpdate)})
	}
	return queues, err
}

// brokerExtents returns all of a node's own queues of a topic. RocketMQ 4 and 5.1 list only
// those that can be written, so it asks for each further one that can be read. Those lack LastStored.
func (a *brokerClient) brokerExtents(ctx context.Context, n node, topic string, readQueues int) ([]QueueExtent, error) {
	queues, err := a.extents(ctx, n, topic)
	if err != nil {
		return nil, err
	}
	listed := len(queues)
	for id := listed; id < min(readQueues, maxQueues); id++ {
		queues = append(queues, QueueExtent{Queue: rocketmq.Queue{Topic: a.namespace.Strip(topic), Broker: n.broker, ID: id}})
	}
	err = forAll(ctx, pointers(queues[listed:]), func(ctx context.Context, e *QueueExtent) (err error) {
		if e.MaxOffset, err = a.askOffset(ctx, n, remote.GetMaxOffset, e.Queue); err == nil && e.MaxOffset > 0 {
			e.MinOffset, err = a.askOffset(ctx, n, remote.GetMinOffset, e.Queue)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return queues, nil
}

func (a *brokerClient) askOffset(ctx context.Context, n node, code int, q rocketmq.Queue) (int64, error) {
	header := remote.QueueHeader{Topic: a.namespace.Wrap(q.Topic), QueueID: q.ID, Broker: n.broker}
	response, err := a.session.Call(ctx, n.addr, remote.Command{Code: code, Header: header}, nil)
	var reply remote.OffsetReply
	if err == nil {
		err = session.Undecodable(n.addr, response.Fields.Decode(&reply))
	}
	return max(reply.Offset, 0), err
}

// topicExtents returns a node's queues of a topic as clients name them, with those that cannot be read.
func (a *brokerClient) topicExtents(ctx context.Context, n node, layout *route.Route) ([]QueueExtent, error) {
	readQueues := 0
	for _, share := range layout.Shares {
		if share.Broker == n.broker {
			readQueues = share.ReadQueues
		}
	}
	extents, err := a.brokerExtents(ctx, n, layout.Topic, readQueues)
	if err != nil || !layout.IsStatic() {
		return extents, err
	}
	return staticTopic{a.session, layout}.extents(ctx, n.broker, extents)
}

// addLastStored reads the time from the last message of each queue that lacks it. It stays unknown where the broker refuses.
func (a *brokerClient) addLastStored(ctx context.Context, n node, extents []QueueExtent) error {
	return forAll(ctx, pointers(extents), func(ctx context.Context, e *QueueExtent) error {
		if !e.LastStored.IsZero() || e.MaxOffset <= e.MinOffset {
			return nil
		}
		a.noteRead(e.Queue.Topic)
		reader := queueReader{session: a.session, node: n, extent: *e}
		records, _, err := reader.pull(ctx, e.MaxOffset-1, e.MaxOffset, 1)
		if len(records) > 0 {
			e.LastStored = knownTime(records[0].StoreTimestamp)
		}
		return unlessRefused(err)
	})
}

func isReadable(layout *route.Route, q rocketmq.Queue) bool {
	_, found := slices.BinarySearchFunc(layout.Subscribe, q, rocketmq.Queue.Compare)
	return found
}

// offsetIn returns the offset of a queue's first message stored at or after t, or else its MaxOffset.
func offsetIn(ctx context.Context, s *session.Session, e QueueExtent, t time.Time) (offset int64, err error) {
	switch {
	case !t.After(Beginning):
		return e.MinOffset, nil
	case !e.mayHoldSince(t):
		return e.MaxOffset, nil
	case t.UnixMilli() == e.LastStored.UnixMilli(): // a BatchCQ queue would name its last record, whatever shares that millisecond
		offset, err = s.Bisect(ctx, names.ToolsGroup, e.Queue, t)
	default:
		offset, err = s.OffsetAt(ctx, names.ToolsGroup, e.Queue, t)
	}
	return min(max(offset, e.MinOffset), e.MaxOffset), err
}

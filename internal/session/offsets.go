package session

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/route"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// afterAllMessages is a time in milliseconds, in the year 2109.
const afterAllMessages = 1 << 42

// offsetQueriesAtOnce bounds the requests that one call of StoredOffsets has in flight.
const offsetQueriesAtOnce = 64

// MaxOffset returns the offset that the queue's next message will get.
func (qs *Queues) MaxOffset(ctx context.Context, q rocketmq.Queue) (int64, error) {
	q.Broker = qs.routes.BrokerOf(q)
	header := remote.QueueHeader{Topic: qs.handle.namespace.Wrap(q.Topic), QueueID: q.ID, Broker: q.Broker}
	return qs.askOffset(ctx, q.Broker, remote.Command{Code: remote.GetMaxOffset, Header: header})
}

// MinOffset returns the offset of the queue's oldest message. It asks by a
// pull, because ACL 2.0 denies the request made for it to a mere subscriber.
func (qs *Queues) MinOffset(ctx context.Context, group string, q rocketmq.Queue) (int64, error) {
	pulled, err := qs.Pull(ctx, PullRequest{Group: group, Queue: q, MaxMessages: 1})
	return max(pulled.MinOffset, 0), err // an empty BatchCQ queue has -1
}

// ExactOffsetAt is [Queues.OffsetAt] that is right at the end of a BatchCQ queue too, for up to two more requests.
func (qs *Queues) ExactOffsetAt(ctx context.Context, group string, q rocketmq.Queue, t time.Time) (int64, error) {
	if route.IsLogical(q) {
		return qs.Bisect(ctx, group, q, t)
	}
	if searches, err := qs.caller.AtLeast(ctx, q.Broker, remote.Version520); err != nil {
		return 0, err
	} else if !searches { // it reads on from the broker's answer
		return qs.OffsetAt(ctx, group, q, t)
	}
	end, err := qs.MaxOffset(ctx, q)
	if err != nil {
		return 0, err
	}
	offset, err := qs.OffsetAt(ctx, group, q, t)
	if err != nil || offset >= end {
		return offset, err
	}
	// A subscriber may not ask for the topic's type, but only such a queue ends early for a time after all its messages.
	last, err := qs.OffsetAt(ctx, group, q, time.UnixMilli(afterAllMessages))
	if err != nil || last >= end {
		return offset, err
	}
	return qs.Bisect(ctx, group, q, t)
}

// OffsetAt returns the offset of the first message stored at or after t, or
// MaxOffset if there is none. Before RocketMQ 5.2, and on a static topic, it reads the queue as group.
// A BatchCQ queue gives its last record for any time from that record's on.
func (qs *Queues) OffsetAt(ctx context.Context, group string, q rocketmq.Queue, t time.Time) (int64, error) {
	if route.IsLogical(q) {
		return qs.Bisect(ctx, group, q, t)
	}
	exact, err := qs.caller.AtLeast(ctx, q.Broker, remote.Version520)
	if err != nil {
		return 0, err
	}
	header := remote.SearchOffsetHeader{Topic: qs.handle.namespace.Wrap(q.Topic), QueueID: q.ID, Broker: q.Broker, Timestamp: t.UnixMilli()}
	if exact {
		offset, err := qs.search(ctx, q, header)
		if err == nil && offset < 0 { // a BatchCQ queue whose first message is later
			return qs.Bisect(ctx, group, q, t)
		}
		return offset, err
	}

	// RocketMQ 4 and 5.1.0 return the nearest message, and any one of those that share a
	// millisecond. So aim just before t and read on from there.
	header.Timestamp--
	offset, err := qs.search(ctx, q, header)
	for offset = max(offset, 0); err == nil; {
		var pulled PullResponse
		if pulled, err = qs.Pull(ctx, PullRequest{Group: group, Queue: q, Offset: offset, MaxMessages: 32}); err != nil {
			break
		}
		records, bad := remote.DecodeRecords(pulled.Records)
		for _, r := range records {
			if r.StoreTimestamp >= t.UnixMilli() {
				return r.QueueOffset, nil
			}
		}
		if bad != nil || pulled.NextOffset <= offset {
			return min(offset, pulled.NextOffset), nil
		}
		offset = pulled.NextOffset
	}
	return 0, err
}

func (qs *Queues) search(ctx context.Context, q rocketmq.Queue, header remote.SearchOffsetHeader) (int64, error) {
	offset, err := qs.askOffset(ctx, q.Broker, remote.Command{Code: remote.SearchOffset, Header: header})
	if CodeOf(err) == remote.SystemError { // it fails on a BatchCQ queue that has never had a message
		if end, unknown := qs.MaxOffset(ctx, q); unknown == nil && end == 0 {
			return 0, nil
		}
	}
	return offset, err
}

// Bisect is OffsetAt by pulls. A broker's own search goes wrong once a logical queue has moved.
func (qs *Queues) Bisect(ctx context.Context, group string, q rocketmq.Queue, t time.Time) (int64, error) {
	low, err := qs.MinOffset(ctx, group, q)
	if err != nil {
		return 0, err
	}
	high, err := qs.MaxOffset(ctx, q)
	for err == nil && low < high {
		middle := low + (high-low)/2
		var pulled PullResponse
		pulled, err = qs.pullAcrossGaps(ctx, PullRequest{Group: group, Queue: q, Offset: middle, MaxMessages: 1})
		if r, _, none := remote.DecodeRecord(pulled.Records); none == nil && r.StoreTimestamp < t.UnixMilli() {
			low = max(pulled.NextOffset, middle+1)
		} else {
			high = middle
		}
	}
	return low, err
}

// pullAcrossGaps pulls on from the unused offsets that a logical queue has where it moved.
func (qs *Queues) pullAcrossGaps(ctx context.Context, r PullRequest) (PullResponse, error) {
	for {
		pulled, err := qs.Pull(ctx, r)
		if err != nil || pulled.Code == remote.Success || pulled.NextOffset <= r.Offset {
			return pulled, err
		}
		r.Offset = pulled.NextOffset
	}
}

// StoredOffsets returns the group's offsets on queues of one broker. A queue
// that the group never committed is absent; a failure to read is always an error.
func (qs *Queues) StoredOffsets(ctx context.Context, group string, queues []rocketmq.Queue) (map[rocketmq.Queue]int64, error) {
	replies := make([]storedOffset, len(queues))
	asking, askCtx := errgroup.WithContext(ctx)
	asking.SetLimit(offsetQueriesAtOnce)
	for i, q := range queues {
		asking.Go(func() (err error) {
			replies[i], err = qs.storedOffset(askCtx, group, q)
			return err
		})
	}
	if err := asking.Wait(); err != nil {
		return nil, err
	}

	stored := map[rocketmq.Queue]int64{}
	var table *remote.ConsumerOffsets
	for i, q := range queues {
		reply := replies[i]
		// RocketMQ 4 also answers 0 for a young queue that has no offset. Only its whole table tells.
		if reply.found && reply.offset == 0 && reply.version < remote.Version500 {
			if table == nil {
				table = new(remote.ConsumerOffsets)
				if _, err := qs.caller.Call(ctx, reply.addr, remote.Command{Code: remote.GetAllConsumerOffset}, table); err != nil {
					return nil, err
				}
			}
			header := qs.queryOffsetHeader(group, q)
			reply.offset, reply.found = table.Offsets[header.Topic+"@"+header.Group][q.ID]
		}
		if reply.found && reply.offset >= 0 {
			stored[q] = reply.offset
		} else if reply.replica != remote.MasterID {
			return nil, fmt.Errorf("%w: %q has no master, and its slave's offsets may be behind", rocketmq.ErrBrokerUnavailable, q.Broker)
		}
	}
	return stored, nil
}

// storedOffset is a broker's answer about one queue.
type storedOffset struct {
	offset  int64
	found   bool
	addr    string
	replica int64
	version int
}

func (qs *Queues) storedOffset(ctx context.Context, group string, q rocketmq.Queue) (storedOffset, error) {
	addr, replica, err := qs.caller.ReplicaAddr(qs.routes.BrokerOf(q), remote.MasterID)
	if err != nil {
		return storedOffset{}, err
	}
	response, err := qs.caller.Call(ctx, addr, remote.Command{Code: remote.QueryConsumerOffset, Header: qs.queryOffsetHeader(group, q)}, nil)
	if CodeOf(err) == remote.QueryNotFound {
		return storedOffset{replica: replica}, nil
	}
	var reply remote.OffsetReply
	if err == nil {
		err = Undecodable(addr, response.Fields.Decode(&reply))
	}
	return storedOffset{offset: reply.Offset, found: true, addr: addr, replica: replica, version: response.Version}, err
}

func (qs *Queues) askOffset(ctx context.Context, broker string, request remote.Command) (int64, error) {
	addr, _, err := qs.caller.ReplicaAddr(broker, remote.MasterID)
	if err != nil {
		return 0, err
	}
	response, err := qs.caller.Call(ctx, addr, request, nil)
	if err != nil {
		return 0, err
	}
	var reply remote.OffsetReply
	err = response.Fields.Decode(&reply)
	return reply.Offset, Undecodable(addr, err)
}

// QueryOffset is [Queues.StoredOffsets] for one queue, and for a caller to whom 0 and none are the same.
func (qs *Queues) QueryOffset(ctx context.Context, group string, q rocketmq.Queue) (int64, error) {
	offset, err := qs.askOffset(ctx, qs.routes.BrokerOf(q), remote.Command{Code: remote.QueryConsumerOffset, Header: qs.queryOffsetHeader(group, q)})
	if CodeOf(err) == remote.QueryNotFound {
		return 0, nil
	}
	return offset, err
}

func (qs *Queues) queryOffsetHeader(group string, q rocketmq.Queue) remote.QueryOffsetHeader {
	return remote.QueryOffsetHeader{
		Group: qs.handle.namespace.Wrap(group), Topic: qs.handle.namespace.Wrap(q.Topic), QueueID: q.ID, Broker: qs.routes.BrokerOf(q), ZeroIfNotFound: new(false),
	}
}

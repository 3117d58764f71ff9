package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/route"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// pullSize is the most messages that a broker gives to one pull.
const pullSize = 32

// queueReader reads one queue in either direction. It pulls as the group that
// every broker has for tools, and commits nothing.
type queueReader struct {
	session *session.Session
	node    node
	extent  QueueExtent

	first, end int64 // it reads the offsets from first up to, but not including, end
	position   int64 // it lies between two messages: this is the offset of the later one

	backward  bool
	fetched   int64           // how far the pulls have got
	records   []remote.Record // fetched and not yet taken, in the order of reading
	batchSize int64           // how many offsets the next fetch covers
}

// narrow confines q to the messages stored in a span.
func (q *queueReader) narrow(ctx context.Context, span Span) (err error) {
	if q.first, err = offsetIn(ctx, q.session, q.extent, span.From); err == nil && !span.To.IsZero() {
		q.end, err = offsetIn(ctx, q.session, q.extent, span.To)
	}
	q.first = min(q.first, q.end)
	return err
}

// seek sets the position, or the nearest one that q may read from.
func (q *queueReader) seek(offset int64) { q.position = min(max(offset, q.first), q.end) }

// hasLost reports whether an offset that the queue once reached is gone: its topic
// was made anew, or a crash took its tail. A slave may just not have got there yet.
func (q *queueReader) hasLost(offset int64) bool {
	return offset > q.extent.MaxOffset && q.node.id == remote.MasterID
}

// fill fetches until it has a record, or has reached the last offset in its direction.
func (q *queueReader) fill(ctx context.Context) (err error) {
	for len(q.records) == 0 && err == nil {
		switch {
		case q.backward && q.fetched > q.first:
			err = q.fetchBackward(ctx)
		case !q.backward && q.fetched < q.end:
			q.records, q.fetched, err = q.pull(ctx, q.fetched, q.end, q.batchSize)
		default:
			return nil
		}
		// Compacted and static topics have long runs of unused offsets, which the growing size crosses in few steps.
		if q.batchSize = min(2*q.batchSize, 1<<40); len(q.records) > 0 {
			q.batchSize = min(q.batchSize, pullSize)
		}
	}
	return err
}

// fetchBackward reads the offsets just before those fetched. Brokers only read
// forward, so it has nothing to give until it has read them all.
func (q *queueReader) fetchBackward(ctx context.Context) error {
	start := max(q.fetched-q.batchSize, q.first)
	var records []remote.Record
	for offset := start; offset < q.fetched; {
		pulled, next, err := q.pull(ctx, offset, q.fetched, pullSize)
		if err != nil {
			return err
		}
		if records, offset = append(records, pulled...), next; len(records) > pullSize {
			records = slices.Delete(records, 0, len(records)-pullSize)
			start = min(records[0].QueueOffset, q.fetched-1)
		}
	}
	slices.Reverse(records)
	q.records, q.fetched = records, start
	return nil
}

// pull returns the first messages between two offsets, and the offset at which to go on.
func (q *queueReader) pull(ctx context.Context, start, end, count int64) (_ []remote.Record, next int64, err error) {
	pulled, err := q.session.Pull(ctx, session.PullRequest{
		Group: names.ToolsGroup, Queue: q.extent.Queue, Offset: start, MaxMessages: int(min(end-start, count, pullSize)),
	})
	if err != nil {
		return nil, start, err
	}
	if pulled.NextOffset <= start { // the queue ends here after all
		return nil, end, nil
	}
	stored, err := remote.DecodeRecords(pulled.Records)
	var records []remote.Record
	for _, r := range stored {
		// On a static topic they are stored under the broker's own id and offsets.
		r.QueueID, r.QueueOffset = q.extent.Queue.ID, r.QueueOffset+pulled.OffsetDelta
		records = append(records, messagesIn(r)...)
	}
	records = slices.DeleteFunc(records, func(r remote.Record) bool { return r.QueueOffset < start || r.QueueOffset >= end })
	return records, pulled.NextOffset, session.Undecodable(q.node.addr, err)
}

// messagesIn returns a record for each message that r holds. A batch that does not decode is shown as it is stored.
func messagesIn(r remote.Record) []remote.Record {
	if r.IsBatch() {
		if messages, err := r.Unbatch(); err == nil {
			return messages
		}
	}
	return []remote.Record{r}
}

// openQueues returns a reader for each of a topic's queues on the given nodes,
// once place has set its limits and its position. It notes in r any queue that
// may hold messages of the span and cannot be read.
func (a *brokerClient) openQueues(ctx context.Context, r *round, from nodes, layout *route.Route, span Span, place func(context.Context, *queueReader) error) (queues []*queueReader) {
	a.noteRead(layout.Topic)
	r.each(from, func(n node) error {
		extents, err := a.topicExtents(ctx, n, layout)
		if err != nil {
			return err
		}
		var readable []*queueReader
		closed := 0
		for _, e := range extents {
			if isReadable(layout, e.Queue) {
				readable = append(readable, &queueReader{session: a.session, node: n, extent: e, first: e.MinOffset, end: e.MaxOffset})
			} else if e.mayHoldSince(span.From) {
				closed++
			}
		}
		if closed > 0 {
			r.leaveOut(n, fmt.Sprintf("%q has messages in queues that are closed to reading (%d of %d); see its permissions and its read queues", layout.Topic, closed, len(extents)))
		}
		return forAll(ctx, readable, func(ctx context.Context, q *queueReader) error {
			err := place(ctx, q)
			if err == nil {
				r.collect(func() { queues = append(queues, q) })
			}
			return err
		})
	})
	return queues
}

// mergedReader reads several queues as one, in the order in which their messages were stored or against it.
// A broker that fails is noted in the round, and its queues stay at their positions.
type mergedReader struct {
	round    *round
	queues   []*queueReader
	backward bool
	drained  *queueReader // gave its last fetched record, and has not fetched since
}

// merge starts reading the queues at their positions. Expecting few messages makes the first pulls small.
func merge(ctx context.Context, r *round, queues []*queueReader, backward bool, expected int) *mergedReader {
	onNode := map[node][]*queueReader{}
	var all nodes
	for _, q := range queues {
		q.backward, q.fetched, q.records = backward, q.position, nil
		q.batchSize = int64(min(expected/len(queues), pullSize-2) + 2)
		if onNode[q.node] = append(onNode[q.node], q); len(onNode[q.node]) == 1 {
			all = append(all, q.node)
		}
	}
	r.each(all, func(n node) error {
		return forAll(ctx, onNode[n], func(ctx context.Context, q *queueReader) error { return q.fill(ctx) })
	})
	return &mergedReader{round: r, queues: slices.Clone(queues), backward: backward}
}

// more reports whether there is another message.
func (m *mergedReader) more(ctx context.Context) bool {
	if q := m.drained; q != nil && m.round.note(q.node, nil) == nil {
		_ = m.round.note(q.node, q.fill(ctx))
	}
	m.drained = nil
	m.queues = slices.DeleteFunc(m.queues, func(q *queueReader) bool { return len(q.records) == 0 })
	return len(m.queues) > 0
}

// take returns the message that [mergedReader.more] has announced, and moves its queue past it.
func (m *mergedReader) take() (*queueReader, *remote.Record) {
	q := slices.MinFunc(m.queues, byNextRecord)
	if m.backward {
		q = slices.MaxFunc(m.queues, byNextRecord)
	}
	record := &q.records[0]
	if q.position = record.QueueOffset; !m.backward {
		q.position++
	}
	if q.records = q.records[1:]; len(q.records) == 0 {
		m.drained = q
	}
	return q, record
}

// byNextRecord goes by the commit log within a broker's millisecond, which is the order of arrival.
func byNextRecord(x, y *queueReader) int {
	first, second := &x.records[0], &y.records[0]
	return cmp.Or(
		cmp.Compare(first.StoreTimestamp, second.StoreTimestamp),
		cmp.Compare(x.node.broker, y.node.broker),
		cmp.Compare(first.CommitLogOffset, second.CommitLogOffset),
		cmp.Compare(first.QueueID, second.QueueID),
	)
}

package broker

import (
	"strconv"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	queueType, batchQueue = "queue.type", "BatchCQ" // a topic attribute, and one of its values
	propBatchSize         = "INNER_NUM"
)

// storesBatches reports whether a topic keeps a batch that has an id of its own as one record.
func storesBatches(topic remote.TopicConfig) bool { return topic.Attributes[queueType] == batchQueue }

// asOneRecord returns the record that holds a whole batch. Only its own id and keys are indexed.
func asOneRecord(request remote.Record, size int) remote.Record {
	request.SysFlag |= remote.SysInnerBatch
	request.Properties = request.Properties.With(propBatchSize, strconv.Itoa(size))
	return request
}

// countMessages returns how many queue offsets a record takes.
func countMessages(r *remote.Record) int64 {
	if r.IsBatch() {
		if batch, _ := remote.DecodeBatch(r.Body); len(batch) > 0 && len(batch) == intProperty(r.Properties, propBatchSize) {
			return int64(len(batch))
		}
	}
	return 1
}

// batchAt is the search by time of a BatchCQ queue. It gives -1 for a time before the
// first record, and the last record for any time from that record's on.
func (q *queue) batchAt(timestamp int64) int64 {
	if len(q.entries) == 0 || timestamp < q.entries[0].timestamp {
		return -1
	}
	if last := q.at(q.max() - 1); timestamp >= last.timestamp {
		return last.queueOffset
	}
	return q.firstSince(timestamp)
}

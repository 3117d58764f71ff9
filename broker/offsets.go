package broker

import (
	"maps"
	"sort"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

type groupQueue struct {
	group string
	queueKey
}

// offsetTable holds the groups' offsets in one broker's memory, and answers for them.
type offsetTable struct {
	server      *server
	committed   map[groupQueue]int64
	saveOffsets time.Time // when to; zero if they are saved
	pullOffsets map[groupQueue]int64
	resets      map[groupQueue]int64 // not yet told to a consumer
}

// commit stores an offset. The last one wins, even if it is lower or
// comes from a client that is not in the group.
func (ot *offsetTable) commit(key groupQueue, offset int64) {
	ot.committed[key] = offset
	if ot.saveOffsets.IsZero() {
		ot.saveOffsets = time.Now().Add(ot.server.config.FlushConsumerOffsetInterval)
		ot.server.wakeBy(ot.saveOffsets)
	}
}

func (ot *offsetTable) saveOffsetsIfDue(now time.Time) {
	if !ot.saveOffsets.IsZero() && ot.server.due(ot.saveOffsets, now) {
		ot.persistOffsets()
	}
}

func (ot *offsetTable) persistOffsets() {
	b := ot.server
	b.savedOffsets, ot.saveOffsets = maps.Clone(ot.committed), time.Time{}
	if b == b.replicas.master {
		b.replicas.copyOffsets()
	}
}

func (ot *offsetTable) dropOffsets(matches func(groupQueue) bool) {
	for _, table := range []map[groupQueue]int64{ot.committed, ot.server.savedOffsets, ot.pullOffsets, ot.resets} {
		maps.DeleteFunc(table, func(key groupQueue, _ int64) bool { return matches(key) })
	}
}

func (ot *offsetTable) queryOffset(_ *call, h *remote.QueryOffsetHeader) reply {
	b := ot.server
	key := groupQueue{h.Group, queueKey{h.Topic, h.QueueID}}
	offset, stored := ot.resets[key]
	if !stored {
		offset, stored = ot.committed[key]
	}
	if stored && offset >= 0 {
		return ok(remote.OffsetReply{Offset: offset})
	}

	// While a queue still has its first message in memory, a group with no offset
	// is told 0, as if it had committed that.
	q := b.store.peek(h.Topic, h.QueueID)
	young := b.isYoung(q)
	if byVersion(b.config.Version, young && (h.ZeroIfNotFound == nil || *h.ZeroIfNotFound), young || q.max() == 0) {
		return ok(remote.OffsetReply{})
	}
	return fail(remote.QueryNotFound, "Not found, maybe this group consumer boot first")
}

func (ot *offsetTable) updateOffset(_ *call, h *remote.UpdateOffsetHeader) reply {
	b := ot.server
	if _, exists := b.groups[h.Group]; !exists && b.v5() {
		return noSuchGroup(h.Group)
	}
	if _, exists := b.topics[h.Topic]; !exists && b.v5() {
		return noSuchTopic(h.Topic)
	}
	key := groupQueue{h.Group, queueKey{h.Topic, h.QueueID}}
	if _, resetting := ot.resets[key]; !resetting {
		ot.commit(key, h.Offset)
	}
	return ok(nil)
}

func (ot *offsetTable) allOffsets(*call) reply {
	table := map[string]map[int]int64{}
	for key, offset := range ot.committed {
		name := key.topic + "@" + key.group
		if table[name] == nil {
			table[name] = map[int]int64{}
		}
		table[name][key.id] = offset
	}
	return &remote.Command{Body: bareNumberKeys(remote.Marshal(remote.ConsumerOffsets{Offsets: table}))}
}

func (ot *offsetTable) maxOffset(_ *call, h *remote.QueueHeader) reply {
	return ok(remote.OffsetReply{Offset: ot.server.store.peek(h.Topic, h.QueueID).max()})
}

func (ot *offsetTable) minOffset(_ *call, h *remote.QueueHeader) reply {
	return ok(remote.OffsetReply{Offset: ot.server.store.peek(h.Topic, h.QueueID).min})
}

func (ot *offsetTable) earliestStoreTime(_ *call, h *remote.QueueHeader) reply {
	q := ot.server.store.peek(h.Topic, h.QueueID)
	return ok(remote.TimestampReply{Timestamp: q.storeTime(q.min, -1)})
}

func (q *queue) storeTime(offset, ifAbsent int64) int64 {
	if e := q.at(offset); e != nil {
		return e.timestamp
	}
	return ifAbsent
}

func (ot *offsetTable) searchOffset(_ *call, h *remote.SearchOffsetHeader) reply {
	q := ot.server.store.peek(h.Topic, h.QueueID)
	if storesBatches(ot.server.topics[h.Topic]) {
		if q.max() == 0 {
			return fail(remote.SystemError, "java.lang.NullPointerException")
		}
		return ok(remote.OffsetReply{Offset: q.batchAt(h.Timestamp)})
	}
	if ot.server.v5() && strings.EqualFold(h.Boundary, "UPPER") {
		return ok(remote.OffsetReply{Offset: max(q.firstSince(h.Timestamp+1)-1, q.min)})
	}
	return ok(remote.OffsetReply{Offset: ot.offsetAt(q, h.Timestamp)})
}

func (q *queue) firstSince(timestamp int64) int64 {
	return q.min + int64(sort.Search(len(q.entries), func(i int) bool { return q.entries[i].timestamp >= timestamp }))
}

// offsetAt finds the first message at or after a time. 4.9.7 finds the nearest, and never the queue's end.
func (ot *offsetTable) offsetAt(q *queue, timestamp int64) int64 {
	offset := q.firstSince(timestamp)
	if ot.server.v5() || offset == q.min {
		return offset
	}
	if offset == q.max() || timestamp-q.storeTime(offset-1, 0) <= q.storeTime(offset, 0)-timestamp {
		return offset - 1
	}
	return offset
}

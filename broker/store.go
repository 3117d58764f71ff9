package broker

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/javahash"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// store is a commit log, and the queues that point into it.
type store struct {
	log    []*entry
	end    int64 // the commit-log offset of the next entry
	queues map[queueKey]*queue

	// undispatched counts the newest entries, which wait for the slave and are in no queue yet.
	undispatched int

	arrived func(*entry) // is told of each entry that reaches its queue; may be nil
}

type queueKey struct {
	topic string
	id    int
}

type queue struct {
	min     int64
	entries []*entry // by offset, so a batch is there once for each of its messages
	arrival signal
}

func (q *queue) max() int64 { return q.min + int64(len(q.entries)) }

// at returns the entry at a queue offset, or nil.
func (q *queue) at(offset int64) *entry {
	if offset < q.min || offset >= q.max() {
		return nil
	}
	return q.entries[offset-q.min]
}

// entry is a stored record. A master shares its entries with its slave.
type entry struct {
	data        []byte
	queue       queueKey
	offset      int64 // in the commit log
	queueOffset int64
	messages    int64 // how many queue offsets it takes: more than one for a batch on a BatchCQ topic
	queueBytes  int64 // how many its queue had taken before it
	stored      time.Time
	timestamp   int64 // the same moment, by the broker's clock
	tagCode     int32
	dispatched  bool // consumers may have seen it

	// undo takes back what storing the entry did to the master's timers and
	// transactions, should a crash lose it.
	undo func()
}

func newEntry(r *remote.Record, data []byte, stored time.Time) *entry {
	return &entry{
		data: data, queue: queueKey{r.Topic, r.QueueID}, offset: r.CommitLogOffset, queueOffset: r.QueueOffset, messages: countMessages(r),
		stored: stored, timestamp: r.StoreTimestamp, tagCode: javahash.String(r.Properties.Get(remote.PropTags)),
	}
}

func compareOffsets(a, b *entry) int { return cmp.Compare(a.offset, b.offset) }

// movedTo returns a copy of e for another log, in which it starts at position.
func (e *entry) movedTo(position int64) *entry {
	r := e.record()
	r.CommitLogOffset = position
	return newEntry(&r, remote.AppendRecord(nil, &r), e.stored)
}

func (e *entry) end() int64 { return e.offset + int64(len(e.data)) }

func (e *entry) record() remote.Record {
	r, _, _ := remote.DecodeRecord(e.data) // append encoded it
	return r
}

// peek returns a queue for reading. One that was never written is empty.
func (s *store) peek(topic string, id int) *queue {
	if q := s.queues[queueKey{topic, id}]; q != nil {
		return q
	}
	return &queue{}
}

func (s *store) open(key queueKey) *queue {
	if s.queues[key] == nil {
		s.queues[key] = &queue{}
	}
	return s.queues[key]
}

// append writes r to the log, and fills in its offsets. It reaches its queue with the next dispatch.
func (s *store) append(r *remote.Record, now time.Time) *entry {
	r.QueueOffset, r.CommitLogOffset = s.nextQueueOffset(queueKey{r.Topic, r.QueueID}), s.end
	e := newEntry(r, remote.AppendRecord(nil, r), now)
	s.write(e)
	return e
}

func (s *store) nextQueueOffset(key queueKey) int64 {
	for _, e := range slices.Backward(s.waiting()) {
		if e.queue == key {
			return e.queueOffset + e.messages
		}
	}
	return s.open(key).max()
}

// add puts an entry that another store has written in the log and in its queue.
func (s *store) add(e *entry) {
	s.write(e)
	s.dispatch()
}

// copyFrom adds what a master's log has beyond the end of this one.
func (s *store) copyFrom(master *store) {
	for _, e := range master.from(s.end) {
		s.add(e)
	}
	s.end = max(s.end, master.end) // the master may have deleted its newest entries
}

// continueQueues moves each queue on to where a former master's ends. They
// differ if that master deleted messages before they were copied.
func (s *store) continueQueues(former *store) {
	for key, theirs := range former.queues {
		if q := s.open(key); q.max() < theirs.max() {
			q.min, q.entries = theirs.max(), nil
		}
	}
}

func (s *store) write(e *entry) {
	s.log, s.end = append(s.log, e), e.end()
	s.undispatched++
}

func (s *store) waiting() []*entry { return s.log[len(s.log)-s.undispatched:] }

// dispatchedEnd returns the commit-log offset up to which the entries are in their queues.
func (s *store) dispatchedEnd() int64 {
	if waiting := s.waiting(); len(waiting) > 0 {
		return waiting[0].offset
	}
	return s.end
}

// dispatch puts the waiting entries in their queues, and returns them.
func (s *store) dispatch() []*entry {
	entries := s.waiting()
	for _, e := range entries {
		q := s.open(e.queue)
		if q.max() != e.queueOffset { // a slave that has missed entries
			q.min, q.entries = e.queueOffset, nil
		}
		if previous := q.at(e.queueOffset - 1); previous != nil {
			e.queueBytes = previous.queueBytes + int64(len(previous.data))
		}
		for range e.messages {
			q.entries = append(q.entries, e)
		}
		e.dispatched = true
		if q.arrival.fire(); s.arrived != nil {
			s.arrived(e)
		}
	}
	s.undispatched = 0
	return entries
}

// from returns the entries at and after a commit-log offset.
func (s *store) from(offset int64) []*entry {
	return s.log[sort.Search(len(s.log), func(i int) bool { return s.log[i].offset >= offset }):]
}

// find returns the entry that starts at a commit-log offset, or nil.
func (s *store) find(offset int64) *entry {
	if rest := s.from(offset); len(rest) > 0 && rest[0].offset == offset {
		return rest[0]
	}
	return nil
}

// findOrOldest is find for a send-back. A real broker that has deleted the
// start of its log takes offset 0 for the oldest record that is left.
func (s *store) findOrOldest(offset int64) *entry {
	if offset == 0 {
		return s.oldest()
	}
	return s.find(offset)
}

// oldest returns the first entry that retention may delete, or nil.
func (s *store) oldest() *entry {
	if len(s.log) == s.undispatched {
		return nil
	}
	return s.log[0]
}

// inQueue is false for an entry that is not dispatched, or whose topic was deleted.
func (s *store) inQueue(e *entry) bool {
	return s.peek(e.queue.topic, e.queue.id).at(e.queueOffset) == e
}

func (s *store) dropOldest() {
	e := s.log[0]
	s.log[0], s.log = nil, s.log[1:]
	for q := s.peek(e.queue.topic, e.queue.id); q.at(q.min) == e; {
		q.entries[0], q.entries = nil, q.entries[1:]
		q.min++
	}
}

func (s *store) dropNewest() *entry {
	e := s.log[len(s.log)-1]
	s.log, s.end = s.log[:len(s.log)-1], e.offset
	s.undispatched = max(s.undispatched-1, 0)
	for q := s.peek(e.queue.topic, e.queue.id); q.at(q.max()-1) == e; {
		q.entries = q.entries[:len(q.entries)-1]
	}
	return e
}

func (s *store) dropFrom(offset int64) {
	for len(s.from(offset)) > 0 {
		s.dropNewest()
	}
}

// dropTopic removes a topic's queues. Its records stay in the log.
func (s *store) dropTopic(topic string) {
	for key, q := range s.queues {
		if key.topic == topic {
			q.arrival.fire()
			delete(s.queues, key)
		}
	}
}

// append stores r as it is, on the slave too.
func (b *server) append(r *remote.Record) *entry {
	now := time.Now()
	r.StoreHost, r.StoreTimestamp = b.addr, b.timestamp(now)
	e := b.store.append(r, now)
	b.replicas.replicate()
	b.applyRetention(e.stored)
	return e
}

func (b *server) applyRetention(now time.Time) {
	for s := &b.store; s.oldest() != nil; s.dropOldest() {
		tooBig := len(s.log) > 1 && s.end-s.log[0].offset > b.config.MaxStoreBytes
		if !tooBig && !b.due(s.log[0].stored.Add(b.config.FileReservedTime), now) {
			return
		}
	}
}

// inMemory reports whether a real broker would have e in its page cache.
func (b *server) inMemory(e *entry) bool { return b.store.end-e.offset <= b.config.PageCacheBytes }

// isYoung reports whether the first message that a queue ever had is still in memory.
func (b *server) isYoung(q *queue) bool { return q.at(0) != nil && b.inMemory(q.at(0)) }

// flushedEnd returns the commit-log offset up to which the log would survive a power cut.
func (b *server) flushedEnd() int64 {
	end, flushedBy := b.store.end, time.Now().Add(-b.config.FlushIntervalCommitLog)
	for _, e := range slices.Backward(b.store.log) {
		held := b.flushHeldAt >= 0 && e.offset >= b.flushHeldAt
		if !held && (b.config.FlushDiskType == SyncFlush || !e.stored.After(flushedBy) || e.offset < b.bootOffset) {
			break
		}
		end = e.offset
	}
	return end
}

// readable returns the entries that pulls of a topic can get.
func (b *server) readable(topic string) (entries []*entry) {
	if isCompacted(b.topics[topic]) {
		for id := range b.topics[topic].ReadQueues {
			entries = append(entries, b.replicas.compacted[queueKey{topic, id}]...)
		}
		return entries
	}
	for _, e := range b.store.log {
		if e.queue.topic == topic && b.store.inQueue(e) {
			entries = append(entries, e)
		}
	}
	return entries
}

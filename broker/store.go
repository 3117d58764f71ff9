package broker

import (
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
}

type queueKey struct {
	topic string
	id    int
}

type queue struct {
	min     int64
	entries []*entry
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
	stored      time.Time
	tagCode     int32

	// undo takes back what storing the entry did to the master's timers and
	// transactions, should a crash lose it.
	undo func()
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

// append stores r, and fills in its offsets and store time.
func (s *store) append(r *remote.Record) *entry {
	key, now := queueKey{r.Topic, r.QueueID}, time.Now()
	r.QueueOffset, r.CommitLogOffset, r.StoreTimestamp = s.open(key).max(), s.end, now.UnixMilli()
	e := &entry{
		data: remote.AppendRecord(nil, r), queue: key, offset: s.end, queueOffset: r.QueueOffset,
		stored: now, tagCode: javahash.String(r.Properties.Get(remote.PropTags)),
	}
	s.add(e)
	return e
}

func (s *store) add(e *entry) {
	q := s.open(e.queue)
	if q.max() != e.queueOffset { // a slave that has missed entries
		q.min, q.entries = e.queueOffset, nil
	}
	s.log, s.end, q.entries = append(s.log, e), e.end(), append(q.entries, e)
	q.arrival.fire()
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

func (s *store) dropOldest() {
	e := s.log[0]
	s.log[0], s.log = nil, s.log[1:]
	if q := s.peek(e.queue.topic, e.queue.id); q.at(q.min) == e {
		q.entries[0], q.entries = nil, q.entries[1:]
		q.min++
	}
}

func (s *store) dropNewest() {
	e := s.log[len(s.log)-1]
	s.log, s.end = s.log[:len(s.log)-1], e.offset
	if q := s.peek(e.queue.topic, e.queue.id); q.at(q.max()-1) == e {
		q.entries = q.entries[:len(q.entries)-1]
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
	r.StoreHost = b.addr
	e := b.store.append(r)
	b.replicate()
	b.applyRetention(e.stored)
	return e
}

func (b *server) applyRetention(now time.Time) {
	for s := &b.store; len(s.log) > 0; s.dropOldest() {
		tooBig := len(s.log) > 1 && s.end-s.log[0].offset > b.config.MaxStoreBytes
		if !tooBig && !b.due(s.log[0].stored.Add(b.config.FileReservedTime), now) {
			return
		}
	}
}

// inMemory reports whether a real broker would have e in its page cache.
func (b *server) inMemory(e *entry) bool { return b.store.end-e.offset <= b.config.PageCacheBytes }

package admin

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	indexPage       = 64   // the most that a broker returns at once, by default
	indexResolution = 1000 // milliseconds, of the file index

	// A search of one topic on one broker stops once it has read this much.
	maxSearchRecords, maxSearchBytes = 1 << 16, 256 << 20

	// indexTransferTime is allowed on top of RequestTimeout, as a reply holds whole messages.
	indexTransferTime = 10 * time.Second
)

// brokerIndex is what a broker's settings say about its index of keys and ids.
type brokerIndex struct {
	off      bool
	rocksDB  bool
	pageSize int

	// A RocksDB index searches only so many days at once, and the broker may keep messages for longer.
	queryDays, retentionDays int
}

// readIndex returns RocketMQ's defaults for a broker that does not show its settings.
func (a *brokerClient) readIndex(ctx context.Context, n node) (brokerIndex, error) {
	settings, err := a.brokerSettings(ctx, n)
	number := func(name string, fallback, limit int) int {
		if value, _ := strconv.Atoi(settings[name]); value > 0 {
			return min(value, limit)
		}
		return fallback
	}
	const year = 366
	noFiles := settings["indexFileReadEnable"] == "false"
	rocksDB := noFiles && settings["indexRocksDBEnable"] == "true"
	return brokerIndex{
		off:     settings["messageIndexEnable"] == "false" || !rocksDB && (noFiles || settings["indexFileWriteEnable"] == "false"),
		rocksDB: rocksDB, pageSize: number("maxMsgsNumBatch", indexPage, indexPage),
		queryDays: number("maxRocksDBIndexQueryDays", 7, year), retentionDays: number("fileReservedTime", 72, 24*year)/24 + 1,
	}, unlessRefused(err)
}

// keySearch finds the messages with one key or id in one topic on one node. It asks
// the broker's index, and reads the queues for what that does not give out.
type keySearch struct {
	admin   *messageAdmin
	node    node
	index   brokerIndex
	header  remote.QueryMessageHeader // for the first page
	matches func(*Message) bool

	found          map[string]*Message // by copyKey
	records, bytes int                 // read so far
	gap            string              // what may be missing, if anything
}

// inIndex reads all the index's entries for the key.
func (s *keySearch) inIndex(ctx context.Context) error {
	switch {
	case s.index.off:
		return s.inQueues(ctx, Span{}, "the broker keeps no index")
	case s.index.rocksDB:
		return s.inRocksDB(ctx)
	default:
		return s.inIndexFiles(ctx)
	}
}

// inIndexFiles pages back by time. The index gives the newest entries up to End, and knows only their seconds.
func (s *keySearch) inIndexFiles(ctx context.Context) error {
	seen := map[int64]bool{}
	for header := s.header; header.End > 0 && len(s.found) <= MaxMatches; {
		records, err := s.query(ctx, header)
		if err != nil || len(records) < s.index.pageSize || s.exhausted() {
			return err
		}
		before, oldest := len(seen), header.End
		for _, r := range records {
			if r.StoreTimestamp-indexResolution > header.End { // this is a RocksDB index, whose settings we may not read
				return s.inRocksDB(ctx)
			}
			seen[r.CommitLogOffset], oldest = true, min(oldest, r.StoreTimestamp)
		}
		if header.End = oldest; len(seen) == before { // one second has more than a page
			header.End -= indexResolution
			second := Span{From: time.UnixMilli(header.End + 1), To: time.UnixMilli(oldest + 1)}
			if err := s.inQueues(ctx, second, fmt.Sprintf("the index gives out only %d of one second", s.index.pageSize)); err != nil {
				return err
			}
		}
	}
	return nil
}

// inRocksDB searches the last days, which the broker picks itself, and then earlier ones while it may hold messages.
// Those go by our clock, so they overlap the first by a day.
func (s *keySearch) inRocksDB(ctx context.Context) error {
	const day = 24 * time.Hour
	err := s.pageByLastKey(ctx, s.header)
	if s.index.retentionDays <= s.index.queryDays {
		return err
	}
	now := time.Now()
	for age := s.index.queryDays - 1; age < s.index.retentionDays && err == nil && s.gap == "" && len(s.found) <= MaxMatches; age += s.index.queryDays {
		header, end := s.header, now.Add(-time.Duration(age)*day)
		header.Begin, header.End = end.Add(-time.Duration(s.index.queryDays)*day).UnixMilli(), end.UnixMilli()
		err = s.pageByLastKey(ctx, header)
	}
	return err
}

// pageByLastKey reads a RocksDB index, which is sorted by hour, id and commit-log offset.
func (s *keySearch) pageByLastKey(ctx context.Context, header remote.QueryMessageHeader) error {
	hour := func(r remote.Record) int64 { return time.UnixMilli(r.StoreTimestamp).Truncate(time.Hour).UnixMilli() }
	id := func(r remote.Record) string { return r.Properties.Get(remote.PropUniqueID) + "@" }
	for {
		records, err := s.query(ctx, header)
		if err != nil || len(records) < s.index.pageSize || s.exhausted() {
			return err
		}
		// It also gives the entries of longer keys that begin with ours and an @.
		records = slices.DeleteFunc(records, func(r remote.Record) bool {
			return !slices.Contains(strings.Split(r.Properties.Get(remote.PropKeys), " "), header.Key)
		})
		previous := header.LastKey
		if len(records) > 0 && header.IndexType == keyIndex {
			last := slices.MaxFunc(records, func(x, y remote.Record) int {
				return cmp.Or(cmp.Compare(hour(x), hour(y)), cmp.Compare(id(x), id(y)), cmp.Compare(x.CommitLogOffset, y.CommitLogOffset))
			})
			header.LastKey = fmt.Sprintf("%d@%s@%s@%s@%s%d", hour(last), header.Topic, header.IndexType, header.Key, id(last), last.CommitLogOffset)
		}
		// A broker answers "not found" to a LastKey with other than six parts, as that of an id or of an email address has.
		if header.LastKey == previous || strings.Count(header.LastKey, "@") != 5 {
			return s.inQueues(ctx, Span{}, fmt.Sprintf("the index gives out only %d for this key", s.index.pageSize))
		}
	}
}

// query reads one page of the index, and keeps its matches.
func (s *keySearch) query(ctx context.Context, header remote.QueryMessageHeader) ([]remote.Record, error) {
	caller := s.admin.session
	response, err := caller.Exchange(ctx, s.node.addr, remote.Command{Code: remote.QueryMessage, Header: header}, caller.Config.RequestTimeout+indexTransferTime)
	switch {
	case err != nil || response.Code == remote.QueryNotFound:
		return nil, err
	case response.Code != remote.Success:
		return nil, session.Refusal(s.node.addr, response)
	}
	records, err := remote.DecodeRecords(response.Body)
	for _, r := range records {
		// A batch has an id of its own, which is the one that its sender was given.
		wholeBatch := r.IsBatch() && header.IndexType == idIndex && r.Properties.Get(remote.PropUniqueID) == header.Key
		for _, message := range messagesIn(r) {
			s.check(&message, wholeBatch)
		}
	}
	return records, session.Undecodable(s.node.addr, err)
}

// inQueues reads the messages of a span, newest first. If it cannot read them all, the gap begins with why it had to.
func (s *keySearch) inQueues(ctx context.Context, span Span, why string) error {
	a := s.admin
	layout, err := a.session.LookUp(ctx, a.namespace.Strip(s.header.Topic))
	if err != nil || layout.IsStatic() || a.namespace.Wrap(s.header.Topic) != s.header.Topic { // a static topic's queues are not where its index is
		s.gap = why
		return ctx.Err()
	}
	var r round
	queues := a.openQueues(ctx, &r, nodes{s.node}, layout, span, func(ctx context.Context, q *queueReader) error {
		err := q.narrow(ctx, span)
		q.seek(q.end)
		return err
	})
	for messages := merge(ctx, &r, queues, true, math.MaxInt); messages.more(ctx) && len(s.found) <= MaxMatches; {
		if s.exhausted() {
			s.gap = why + ", and " + s.gap
			return nil
		}
		_, record := messages.take()
		s.check(record, false)
	}
	if r.err() != nil {
		s.gap = why + ", and its queues cannot all be read"
	}
	return unlessRefused(r.note(s.node, nil))
}

// check keeps a message if it matches. An index holds only hashes, so it gives others too.
func (s *keySearch) check(r *remote.Record, matches bool) {
	s.records, s.bytes = s.records+1, s.bytes+len(r.Body)
	if r.Topic != s.header.Topic || !strings.Contains(string(r.Properties), s.header.Key) {
		return
	}
	if m := s.admin.decode(r, s.node.broker); (matches || s.matches(m)) && s.found[copyKey(m)] == nil {
		s.found[copyKey(m)] = m
		s.bytes += max(len(m.Body)-len(r.Body), 0) // it was compressed
	}
}

// exhausted reports whether the search has read as much as it may, and then notes the gap.
func (s *keySearch) exhausted() bool {
	if s.records < maxSearchRecords && s.bytes < maxSearchBytes {
		return false
	}
	s.gap = fmt.Sprintf("the search stopped after %d messages and %d MiB", s.records, s.bytes>>20)
	return true
}

// result returns the newest matches, and what may be missing.
func (s *keySearch) result() (matches []*Message, gap string) {
	matches, gap = sortedMessages(s.found), s.gap
	if extra := len(matches) - MaxMatches; extra > 0 {
		matches, gap = matches[extra:], cmp.Or(gap, fmt.Sprintf("more than %d messages match, and the older ones are left out", MaxMatches))
	}
	return matches, gap
}

// hidesBatches reports whether a topic may hold batches as single records, of whose messages the index knows nothing.
func hidesBatches(config remote.TopicConfig) bool {
	return config.Attributes["queue.type"] == "BatchCQ"
}

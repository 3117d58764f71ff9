package broker

import (
	"bytes"
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	maxQueryResults       = 64
	uniqueKeyQueryResults = 32
	rocksDBQuerySpan      = 7 * day
)

// queryMessages finds messages by a key or a message id. It scans the log, so that sends pay nothing for an index.
func (ps *pullService) queryMessages(c *call, h *remote.QueryMessageHeader) reply {
	limit := min(h.Max, maxQueryResults)
	if isTrue(c.Fields.Get("_UNIQUE_KEY_QUERY")) {
		limit, h.IndexType = uniqueKeyQueryResults, "U"
	}
	var found []*entry
	if config := &ps.server.config; !ps.server.v5() || !config.DisableIndexFileRead {
		found = ps.inIndexFiles(h, limit)
	} else if config.IndexRocksDBEnable {
		found = ps.inRocksDB(h, limit)
	}
	slices.SortFunc(found, compareOffsets)

	var index remote.QueryMessageReply
	if log := ps.server.store.log; len(log) > 0 {
		index = remote.QueryMessageReply{IndexTimestamp: log[len(log)-1].timestamp, IndexOffset: log[len(log)-1].offset}
	}
	response := ok(index)
	if response.Body = joinRecords(found); len(found) == 0 {
		response.Code, response.Remark = remote.QueryNotFound, "can not find message, maybe time range not correct"
	} else {
		response.Encoding = remote.JSON
	}
	return response
}

// inIndexFiles returns the newest matches. The files know a message's time only in whole seconds since their first.
func (ps *pullService) inIndexFiles(h *remote.QueryMessageHeader, limit int) (found []*entry) {
	log, key := ps.server.store.log, []byte(h.Key)
	for _, e := range slices.Backward(log) {
		second := e.timestamp - max(e.timestamp-log[0].timestamp, 0)%1000
		if len(found) >= limit || h.Begin > 0 && second < h.Begin {
			break
		}
		if e.queue.topic == h.Topic && second <= h.End && bytes.Contains(e.data, key) && ps.indexed(e.record().Properties, h) {
			found = append(found, e)
		}
	}
	return found
}

// rocksDBKey is an entry of the RocksDB index, which is sorted by these fields.
type rocksDBKey struct {
	hour   int64
	name   string // @topic@K@key@id@, @topic@T@tag@id@ or @topic@U@id@
	offset int64
}

func (k rocksDBKey) compare(other rocksDBKey) int {
	return cmp.Or(cmp.Compare(k.hour, other.hour), cmp.Compare(k.name, other.name), cmp.Compare(k.offset, other.offset))
}

// inRocksDB returns the first matches after LastKey. Unless both times are given, it searches the last seven days.
func (ps *pullService) inRocksDB(h *remote.QueryMessageHeader, limit int) (found []*entry) {
	begin, end := h.Begin, h.End
	if begin == 0 || end == math.MaxInt64 {
		end = ps.server.timestamp(time.Now())
		begin = end - rocksDBQuerySpan.Milliseconds()
	}
	var last rocksDBKey
	if parts := strings.Split(h.LastKey, "@"); len(parts) == 6 {
		last.hour, _ = strconv.ParseInt(parts[0], 10, 64)
		last.offset, _ = strconv.ParseInt(parts[5], 10, 64)
		last.name = "@" + strings.Join(parts[1:5], "@") + "@"
	} else if h.LastKey != "" {
		return nil
	}
	if end-begin > rocksDBQuerySpan.Milliseconds() {
		return nil
	}
	prefix := "@" + h.Topic + "@" + cmp.Or(h.IndexType, "K") + "@" + h.Key + "@"
	entries := map[rocksDBKey]*entry{}
	for _, e := range ps.server.store.log {
		if e.queue.topic != h.Topic || e.timestamp < begin || e.timestamp > end {
			continue
		}
		for _, name := range rocksDBNames(e.record()) {
			if key := (rocksDBKey{e.timestamp - e.timestamp%time.Hour.Milliseconds(), name, e.offset}); strings.HasPrefix(name, prefix) && key.compare(last) > 0 {
				entries[key] = e
			}
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(entries), rocksDBKey.compare) {
		if len(found) < limit {
			found = append(found, entries[key])
		}
	}
	return found
}

func rocksDBNames(r remote.Record) []string {
	topic, id := "@"+r.Topic, r.Properties.Get(remote.PropUniqueID)+"@"
	entries := []string{topic + "@U@" + id, topic + "@T@" + r.Properties.Get(remote.PropTags) + "@" + id}
	for _, key := range strings.Fields(r.Properties.Get(remote.PropKeys)) {
		entries = append(entries, topic+"@K@"+key+"@"+id)
	}
	return entries
}

func (ps *pullService) indexed(properties remote.Properties, h *remote.QueryMessageHeader) bool {
	if ps.server.v5() && h.IndexType == "T" {
		return properties.Get(remote.PropTags) == h.Key
	}
	return properties.Get(remote.PropUniqueID) == h.Key || slices.Contains(strings.Split(properties.Get(remote.PropKeys), " "), h.Key)
}

func (ps *pullService) viewMessage(_ *call, h *remote.ViewMessageHeader) reply {
	e := ps.server.store.find(h.CommitLogOffset)
	if e == nil {
		return fail(remote.SystemError, "can not find message by the offset, %d", h.CommitLogOffset)
	}
	topic := e.queue.topic
	if slices.Contains([]string{scheduleTopic, timerTopic, halfTopic, abandonedTopic}, topic) {
		topic = unpark(e).Topic
	}
	if ps.server.v5() && h.Topic != "" && h.Topic != topic {
		return fail(remote.NoPermission, "The topic does not match the message")
	}
	return &remote.Command{Encoding: remote.JSON, Body: slices.Clone(e.data)}
}

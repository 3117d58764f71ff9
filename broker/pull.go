package broker

import (
	"time"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

// The caps on one pull, which no field of the request lifts.
const (
	maxPullMessages     = 32
	maxPullBytes        = 256 << 10
	maxColdPullMessages = 8
	maxColdPullBytes    = 64 << 10
	maxPullScan         = 800
)

// pullResult is what one read of a queue found.
type pullResult struct {
	remote.PullReply
	code    int
	status  string
	entries []*entry
	bytes   int
	slow    bool
}

// pullService reads messages for clients.
type pullService struct {
	server       *server
	pulledTopics map[groupTopic]time.Time // when a pull last brought its own filter
}

// as returns the result with its code, its status and the offset to pull next.
func (r pullResult) as(code int, status string, next int64) pullResult {
	r.code, r.status, r.NextOffset = code, status, next
	return r
}

// fullFor reports whether e would take the result past a cap. The first message always fits.
func (r *pullResult) fullFor(e *entry, maxMessages, maxBytes int) bool {
	return len(r.entries) > 0 && (len(r.entries) >= maxMessages || r.bytes+len(e.data) > maxBytes)
}

func (r *pullResult) add(e *entry) { r.entries, r.bytes = append(r.entries, e), r.bytes+len(e.data) }

func (ps *pullService) pull(c *call, h *remote.PullHeader) reply {
	b := ps.server
	if b.isSlave() && b.v5() && !b.config.SlaveReadEnable {
		return rejected()
	}
	key := groupQueue{h.Group, queueKey{h.Topic, h.QueueID}}
	deadline := time.Now().Add(time.Duration(min(h.SuspendMillis, maxIdle.Milliseconds())) * time.Millisecond)
	for first := true; ; first = false {
		group, matches, refusal := ps.checkPull(h)
		if refusal != nil {
			return refusal
		}
		result := ps.read(key, h, matches)
		if c.onStaticTopic {
			result = result.forStaticTopic(h.QueueOffset)
		}
		ps.suggestReplica(&result, group, h.QueueOffset)
		if first && h.SysFlag&remote.PullCommit != 0 && (b.v5() || !b.isSlave()) {
			b.offsets.commit(key, h.CommitOffset)
		}
		b.offsets.pullOffsets[key] = result.NextOffset
		if !first || result.code != remote.PullNotFound || h.SysFlag&remote.PullSuspend == 0 {
			return ps.pullReply(h, &result, !first)
		}
		if !ps.holdPull(c, key.queueKey, h.QueueOffset, matches, deadline) {
			return nil
		}
	}
}

// holdPull waits for the deadline or a message that passes the filter. It reports whether to answer.
func (ps *pullService) holdPull(c *call, key queueKey, offset int64, matches filter, deadline time.Time) bool {
	for time.Now().Before(deadline) {
		if !c.wait(ps.server.store.open(key).arrival.wait(), deadline) {
			return false
		}
		q := ps.server.store.peek(key.topic, key.id)
		for ; offset < q.max(); offset++ {
			if e := q.at(offset); e == nil || matches(e) {
				return true
			}
		}
	}
	return true
}

func (ps *pullService) checkPull(h *remote.PullHeader) (group remote.GroupConfig, matches filter, refusal reply) {
	b := ps.server
	if refusal := b.closedTo(remote.PermRead, "pulling"); refusal != nil {
		return group, matches, refusal
	}
	group, groupExists := b.configs.findGroup(h.Group)
	topic, topicExists := b.topics[h.Topic]
	switch {
	case !groupExists:
		refusal = noSuchGroup(h.Group)
	case !group.ConsumeEnable:
		refusal = fail(remote.NoPermission, "subscription group no permission, %s", h.Group)
	case !topicExists:
		refusal = noSuchTopic(h.Topic)
	case topic.Perm&remote.PermRead == 0:
		refusal = fail(remote.NoPermission, "the topic[%s] pulling message is forbidden", h.Topic)
	case h.QueueID < 0 || h.QueueID >= topic.ReadQueues:
		refusal = b.invalidParameter("queueId[%d] is illegal, topic:[%s] topicConfig.readQueueNums:[%d]", h.QueueID, h.Topic, topic.ReadQueues)
	default:
		matches, refusal = ps.pullFilter(h, group)
	}
	return group, matches, refusal
}

func (ps *pullService) read(key groupQueue, h *remote.PullHeader, matches filter) pullResult {
	b := ps.server
	q, offset := b.store.peek(h.Topic, h.QueueID), h.QueueOffset
	result := pullResult{PullReply: remote.PullReply{MinOffset: q.min, MaxOffset: q.max()}}
	if reset, pending := b.offsets.resets[key]; pending {
		delete(b.offsets.resets, key)
		return result.as(remote.PullOffsetMoved, "OFFSET_RESET", reset)
	}
	switch {
	case isCompacted(b.topics[h.Topic]):
		return b.replicas.compacted[key.queueKey].read(h)
	case q.max() == 0 && offset == 0:
		return result.as(remote.PullNotFound, "NO_MESSAGE_IN_QUEUE", 0)
	case q.max() == 0:
		return result.as(remote.PullOffsetMoved, "NO_MESSAGE_IN_QUEUE", 0)
	case offset < q.min:
		return result.as(remote.PullOffsetMoved, "OFFSET_TOO_SMALL", q.min)
	case offset == q.max():
		return result.as(remote.PullNotFound, "OFFSET_OVERFLOW_ONE", offset)
	case offset > q.max():
		return result.as(remote.PullOffsetMoved, "OFFSET_OVERFLOW_BADLY", q.max())
	}

	for end := min(q.max(), offset+int64(max(maxPullScan, min(h.MaxMessages, maxQueues)))); offset < end; offset++ {
		e := q.at(offset)
		maxMessages, maxBytes := maxPullMessages, maxPullBytes
		if !b.inMemory(e) {
			maxMessages, maxBytes = maxColdPullMessages, maxColdPullBytes
		}
		if result.fullFor(e, min(h.MaxMessages, maxMessages), maxBytes) {
			break
		}
		if result.slow = !b.inMemory(e); matches(e) {
			if b.tiered[h.Topic] {
				e = e.movedTo(e.queueBytes)
			}
			result.add(e)
		}
		offset = e.queueOffset + e.messages - 1
	}
	if len(result.entries) == 0 {
		return result.as(remote.PullRetryImmediately, "NO_MATCHED_MESSAGE", offset)
	}
	return result.as(remote.Success, "FOUND", offset)
}

func (ps *pullService) suggestReplica(result *pullResult, group remote.GroupConfig, offset int64) {
	if ps.server.config.SlaveReadEnable {
		result.SuggestedBrokerID = group.BrokerID
		if result.slow {
			result.SuggestedBrokerID = group.BrokerIDWhenSlow
		}
	}
	if ps.server.isSlave() && result.code == remote.PullOffsetMoved { // the offset may be right, and the slave behind
		result.code, result.NextOffset, result.SuggestedBrokerID = remote.PullRetryImmediately, offset, group.BrokerID
	}
}

func (ps *pullService) pullReply(h *remote.PullHeader, result *pullResult, wasHeld bool) reply {
	b := ps.server
	response := ok(&result.PullReply)
	if wasHeld {
		response.Encoding = remote.JSON
	}
	response.Code, response.Remark = result.code, result.status
	if len(result.entries) > 0 {
		response.Body = joinRecords(result.entries)
		b.stats.countGet(h.Topic, h.Group, len(result.entries), result.bytes)
	} else {
		b.stats.count(statMisses, b.config.ClusterName, 1)
	}
	return response
}

func joinRecords(entries []*entry) []byte {
	size := 0
	for _, e := range entries {
		size += len(e.data)
	}
	body := make([]byte, 0, size)
	for _, e := range entries {
		body = append(body, e.data...)
	}
	return body
}

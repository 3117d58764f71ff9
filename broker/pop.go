package broker

import (
	"cmp"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/revive"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	// retriesFirstPercent is the share of POPs that read the retry topic before the topic itself.
	retriesFirstPercent = 20

	// maxPopLateness is how long after the end of its poll time a POP is still served.
	maxPopLateness = 500 * time.Millisecond

	// A notification applies its filter only to a backlog under maxFilteredBacklog, and only to the start of that.
	maxFilteredBacklog, filteredEntries = 64, 32
)

// popService answers POPs and notifications for one run of a broker.
type popService struct {
	broker  *server
	leases  *leaseLog
	reviver *reviver
	held    heldPolls
	pops    int // so far; they take the revive queues in turn
}

func newPopService(b *server) *popService {
	leases := &leaseLog{broker: b, positions: map[groupQueue]int64{}}
	return &popService{broker: b, leases: leases, reviver: &reviver{broker: b, leases: leases}, held: heldPolls{}}
}

// popResult is what one pass over a topic's queues has taken.
type popResult struct {
	remote.PopReply
	entries    []*entry
	handles    []remote.PopHandle
	checkpoint *entry // the last one stored
	skipped    bool   // the filter moved the group on in some queue
}

func (s *popService) pop(c *call, h *remote.PopHeader) reply {
	b := s.broker
	deadline, key := s.deadline(h.BornTime, h.PollMillis), pollKey{group: h.Group, queueID: h.QueueID}
	for {
		switch {
		case time.Since(deadline) > maxPopLateness:
			return &remote.Command{Code: remote.PollingTimeout, Remark: "pop message is timeout too much", Fields: remote.FieldsOf(remote.PopReply{})}
		case h.MaxMessages > remote.MaxPopMessages:
			return b.invalidParameter("the broker[%s] pop message's num is greater than 32", b.addr.Addr())
		case b.config.DisableTimerWheel:
			return fail(remote.SystemError, "the broker[%s] pop message is forbidden because timerWheelEnable is false", b.addr.Addr())
		}
		matches, refusal := popFilter(h.ExpressionType, h.Expression)
		if refusal = cmp.Or(s.check(h.Group, h.Topic, h.QueueID, h.Order), refusal); refusal != nil {
			return refusal
		}
		if h.MaxMessages < 0 {
			return exception("java.lang.IllegalArgumentException: Illegal Capacity")
		}
		result, code := s.take(h, matches), remote.PollingTimeout
		switch {
		case len(result.entries) > 0:
			return s.deliver(c, h, &result)
		case !time.Now().Before(deadline):
		case result.skipped && result.Rest > 0:
			continue
		case s.held.full(h.Topic, key):
			code = remote.PollingFull
		case s.held.wait(c, h.Topic, key, matches, deadline):
			continue
		default:
			return nil
		}
		return &remote.Command{Code: code, Remark: "NO_MESSAGE_IN_QUEUE", Fields: remote.FieldsOf(&result.PopReply)}
	}
}

// deadline returns when a poll ends. It counts from the client's time, if the request has one.
func (s *popService) deadline(bornTime, pollMillis int64) time.Time {
	born, limit := time.Now(), year.Milliseconds()
	if bornTime != 0 {
		born = s.broker.timeOf(bornTime)
	}
	return born.Add(time.Duration(min(max(pollMillis, -limit), limit)) * time.Millisecond)
}

// check returns the refusal of a POP or a notification, or nil.
func (s *popService) check(groupName, topicName string, queueID int, ordered bool) reply {
	b := s.broker
	if refusal := b.closedTo(remote.PermRead, "pop"); refusal != nil {
		return refusal
	}
	switch topic, exists := b.topics[topicName]; {
	case !exists:
		return noSuchTopic(topicName)
	case topic.Perm&remote.PermRead == 0:
		return fail(remote.NoPermission, "the topic[%s] peeking message is forbidden", topicName)
	case queueID >= topic.ReadQueues:
		return b.invalidParameter("queueId[%d] is illegal, topic:[%s] topicConfig.readQueueNums:[%d]", queueID, topicName, topic.ReadQueues)
	}
	switch group, exists := b.configs.findGroup(groupName); {
	case !exists:
		return noSuchGroup(groupName)
	case !group.ConsumeEnable:
		return fail(remote.NoPermission, "subscription group no permission, %s", groupName)
	case ordered:
		return fail(remote.SystemError, "the embedded broker has no ordered POP")
	}
	return nil
}

// take leases the group's next messages, from the topic and from its retry topic.
func (s *popService) take(h *remote.PopHeader, matches filter) popResult {
	b := s.broker
	result := popResult{PopReply: remote.PopReply{
		PopTime: b.timestamp(time.Now()), InvisibleMillis: h.InvisibleMillis, ReviveQueue: s.pops % reviveQueues,
	}}
	s.pops++
	retries := b.config.retryMarker()
	for _, topic := range []string{h.Topic, retries.Topic(h.Group, h.Topic)} {
		b.pulls.pulledTopics[groupTopic{h.Group, topic}] = time.Now()
	}

	// One POP reads one retry topic, so with two of them it may miss a retry and wait.
	if rand.IntN(2) == 0 {
		retries = remote.PopRetryV1
	}
	first, retriesFirst := rand.IntN(100), rand.IntN(100) < retriesFirstPercent
	if b.topics[h.Topic].Attributes[messageType] == priorityType {
		first, retriesFirst = 0, false
	}
	takeFromAll := func(marker remote.PopMarker) {
		queues := b.topics[marker.Topic(h.Group, h.Topic)].ReadQueues
		for i := range queues {
			s.takeFromQueue(h, marker, (first+queues-1-i)%queues, matches, &result)
		}
	}

	if retriesFirst {
		takeFromAll(retries)
	}
	if h.QueueID < 0 {
		takeFromAll(remote.PopOriginal)
	} else {
		s.takeFromQueue(h, remote.PopOriginal, h.QueueID, matches, &result)
	}
	if !retriesFirst && len(result.entries) < h.MaxMessages {
		takeFromAll(retries)
	}
	return result
}

func (s *popService) takeFromQueue(h *remote.PopHeader, marker remote.PopMarker, id int, matches filter, result *popResult) {
	b, key := s.broker, groupQueue{h.Group, queueKey{marker.Topic(h.Group, h.Topic), id}}
	start, room := s.start(key, h.InitMode), h.MaxMessages-len(result.entries)
	if end := b.store.peek(key.topic, id).max(); room <= 0 || start == end {
		result.Rest += end - start
		return
	}
	pull := remote.PullHeader{Topic: key.topic, QueueID: id, QueueOffset: start, MaxMessages: room}
	read := b.pulls.read(key, &pull, matches)
	if read.code == remote.PullOffsetMoved && read.MaxOffset > 0 { // the handles keep the wrong start
		pull.QueueOffset = read.NextOffset
		s.leases.advance(key, read.NextOffset)
		read = b.pulls.read(key, &pull, matches)
	}
	result.Rest += read.MaxOffset - read.NextOffset
	if read.code == remote.PullRetryImmediately {
		result.skipped = true
		s.leases.advance(key, read.NextOffset)
	}
	if len(read.entries) == 0 {
		return
	}

	handle := remote.PopHandle{
		StartOffset: start, PopTime: result.PopTime, InvisibleMillis: result.InvisibleMillis,
		ReviveQueue: result.ReviveQueue, Marker: marker, Broker: b.config.BrokerName, QueueID: id,
	}
	if names.IsRetry(h.Topic) { // a broker tells the marker from the name
		handle.Marker = remote.PopRetryV1
	}
	checkpoint := revive.Entry{Lease: leaseOf(h.Group, key.queueKey, handle)}
	for _, e := range read.entries {
		if handle.Offset = e.queueOffset; marker != remote.PopOriginal {
			e = asPoppedRetry(e, h.Topic, handle)
		}
		checkpoint.Offsets = append(checkpoint.Offsets, handle.Offset)
		result.entries, result.handles = append(result.entries, e), append(result.handles, handle)
	}
	result.checkpoint = cmp.Or(s.leases.open(checkpoint, result.ReviveQueue), result.checkpoint)
	s.leases.advance(key, read.NextOffset)
	b.stats.countGet(key.topic, h.Group, len(read.entries), read.bytes)
	b.stats.count(statCheckpoints, h.Topic+"@"+h.Group, 1)
}

// start returns where a POP begins to read a queue. It stores that for a group that is new there.
func (s *popService) start(key groupQueue, initMode int) int64 {
	b := s.broker
	if reset, pending := b.offsets.resets[key]; pending {
		delete(b.offsets.resets, key)
		s.leases.forget(key)
		b.offsets.commit(key, reset)
	}
	if offset, known := s.leases.position(key); known {
		return offset
	}
	q := b.store.peek(key.topic, key.id)
	offset := q.min
	if initMode != remote.PopInitMin && !names.IsRetry(key.topic) && !b.isYoung(q) {
		offset = max(q.max()-1, 0)
	}
	b.offsets.commit(key, offset)
	return offset
}

// asPoppedRetry returns a retry as a POP shows it: under the original topic, and with its handle.
func asPoppedRetry(e *entry, topic string, handle remote.PopHandle) *entry {
	r := e.record()
	r.Topic = topic
	if properties := r.Properties.With(remote.PropPopHandle, handle.String()); len(properties) <= remote.MaxPropertiesSize {
		r.Properties = properties
	}
	return newEntry(&r, remote.AppendRecord(nil, &r), e.stored)
}

func (s *popService) deliver(c *call, h *remote.PopHeader, result *popResult) reply {
	if result.Rest > 0 {
		s.held.wake(h.Topic, pollKey{group: h.Group, queueID: h.QueueID}, nil)
	}
	if result.checkpoint != nil {
		s.broker.sends.confirm(c, result.checkpoint) // the messages go out whatever comes of it
	}
	result.SetHandles(result.handles)
	return &remote.Command{Remark: "FOUND", Fields: remote.FieldsOf(&result.PopReply), Body: joinRecords(result.entries)}
}

func (s *popService) notification(c *call, h *remote.NotificationHeader) reply {
	deadline, key := s.deadline(h.BornTime, h.PollMillis), pollKey{group: h.Group, queueID: h.QueueID, notification: true}
	if h.ExpressionType == "" {
		h.Expression = "" // unlike a POP, it does not assume tags
	}
	for {
		matches, refusal := popFilter(h.ExpressionType, h.Expression)
		if refusal = cmp.Or(s.check(h.Group, h.Topic, h.QueueID, h.Order), refusal); refusal != nil {
			return refusal
		}
		found := s.hasMessages(h, matches)
		full := !found && h.PollMillis > 0 && s.held.full(h.Topic, key)
		if found || full || !time.Now().Before(deadline) {
			response := ok(remote.NotificationReply{HasMessages: found})
			response.Fields = response.Fields.With("pollingFull", strconv.FormatBool(full))
			return response
		}
		if !s.held.wait(c, h.Topic, key, matches, deadline) {
			return nil
		}
	}
}

func (s *popService) hasMessages(h *remote.NotificationHeader, matches filter) bool {
	b := s.broker
	if h.ExpressionType != remote.ExpressionTag {
		matches = everything
	}
	for marker := remote.PopOriginal; marker <= b.config.retryMarker(); marker++ {
		topic := marker.Topic(h.Group, h.Topic)
		for id := range b.topics[topic].ReadQueues {
			if marker == remote.PopOriginal && h.QueueID >= 0 && h.QueueID != id {
				continue
			}
			q := b.store.peek(topic, id)
			offset, known := s.leases.position(groupQueue{h.Group, queueKey{topic, id}})
			if !known {
				offset = q.min
			}
			if backlog := q.max() - offset; backlog >= maxFilteredBacklog || backlog > 0 && marker != remote.PopOriginal {
				return true
			}
			for end := min(q.max(), offset+filteredEntries); offset < end; offset++ {
				if e := q.at(offset); e == nil || matches(e) {
					return true
				}
			}
		}
	}
	return false
}

// arrived follows each entry's arrival in its queue.
func (s *popService) arrived(e *entry) {
	if e.queue.topic == s.broker.reviveTopic {
		s.broker.wakeBy(time.Now())
	}
	s.held.arrived(e)
}

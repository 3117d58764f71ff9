package broker

import (
	"cmp"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const region = "DefaultRegion"

// sendService checks and stores what clients send or send back.
type sendService struct {
	server *server
}

func (ss *sendService) traceOn() string { return strconv.FormatBool(!ss.server.config.DisableTrace) }

func (ss *sendService) sendV1(c *call, h *remote.SendHeaderV1) reply {
	return ss.send(c, (*remote.SendHeader)(h))
}

func (ss *sendService) send(c *call, h *remote.SendHeader) reply {
	b := ss.server
	if b.isSlave() && b.v5() {
		return rejected()
	}
	if b.v5() && len(c.Body) == 0 {
		return exception("java.lang.NullPointerException: the body is empty")
	}
	r, refusal := ss.checkSend(c, h)
	if refusal != nil {
		return refusal
	}
	var entries []*entry
	var result remote.SendReply
	if h.Batch {
		entries, refusal = ss.putBatch(r)
	} else {
		entries, refusal = ss.putSingle(&r, h, &result)
	}
	if refusal != nil {
		return refusal
	}

	var ids []byte
	for _, e := range entries {
		ids = remote.AppendOffsetID(append(ids, ','), b.addr, e.offset)
	}
	result.OffsetIDs, result.QueueID, result.QueueOffset = string(ids[1:]), h.QueueID, entries[0].queueOffset
	result.Region, result.TraceOn = region, ss.traceOn()
	status := putOK
	if wait := h.Properties.Get(remote.PropWait); wait == "" || isTrue(wait) || b.config.Failover == DLedger {
		status = ss.confirm(c, entries[len(entries)-1])
	}
	response := status.reply(&b.config)
	if _, stored := storedCodes[status]; stored {
		response.Fields = remote.FieldsOf(&result)
	}
	return response
}

// checkSend checks where a send is going, creates its topic if it may, and
// returns the record that the header describes.
func (ss *sendService) checkSend(c *call, h *remote.SendHeader) (r remote.Record, refusal reply) {
	b := ss.server
	// For other topics, a closed broker counts on the route to keep producers away.
	if refusal := b.closedTo(remote.PermWrite, "sending"); refusal != nil && b.topics[h.Topic].Order {
		return r, refusal
	}
	if refusal := b.configs.checkTopicName(h.Topic); refusal != nil {
		return r, refusal
	}
	if names.SendForbidden(h.Topic) {
		return r, fail(remote.NoPermission, "Sending message to topic[%s] is forbidden.", h.Topic)
	}
	topic, exists := b.topics[h.Topic]
	if !exists {
		template := b.topics[h.DefaultTopic]
		switch {
		case template.Perm&remote.PermInherit != 0 && (h.DefaultTopic != names.AutoCreateTopic || !b.config.DisableAutoCreateTopic):
			topic = b.configs.ensureTopic(h.Topic, max(min(h.DefaultTopicQueues, template.WriteQueues), 0), template.Perm&^remote.PermInherit)
		case names.IsRetry(h.Topic):
			topic = b.configs.ensureTopic(h.Topic, 1, permReadWrite)
		default:
			return r, noSuchTopic(h.Topic)
		}
	}
	if h.QueueID >= max(topic.ReadQueues, topic.WriteQueues) || h.QueueID < 0 && topic.WriteQueues <= 0 {
		return r, b.invalidParameter("request queueId[%d] is illegal, topic %s has %d queues", h.QueueID, h.Topic, topic.WriteQueues)
	}
	if h.QueueID < 0 {
		h.QueueID = mathrand.IntN(topic.WriteQueues)
	}
	return remote.Record{
		Topic: h.Topic, QueueID: h.QueueID, Flag: h.Flag, SysFlag: h.SysFlag, BornTimestamp: h.BornTimestamp,
		BornHost: c.client.addr, ReconsumeTimes: h.ReconsumeTimes, Body: c.Body, Properties: h.Properties,
	}, nil
}

func (ss *sendService) putSingle(r *remote.Record, h *remote.SendHeader, result *remote.SendReply) ([]*entry, reply) {
	b := ss.server
	if names.IsRetry(r.Topic) {
		if refusal := ss.deadLetterIfExhausted(r, h); refusal != nil {
			return nil, refusal
		}
	}
	if isCompacted(b.topics[h.Topic]) && keysOf(r.Properties) == "" {
		return nil, fail(remote.MessageIllegal, "Required message key is missing")
	}
	r.Properties = r.Properties.With(remote.PropCluster, b.config.ClusterName)
	if b.v5() {
		result.TransactionID = r.Properties.Get(remote.PropUniqueID)
		if result.TransactionID == "" {
			var id [16]byte
			_, _ = rand.Read(id[:])
			result.TransactionID = fmt.Sprintf("%X", id)
			r.Properties = r.Properties.With(remote.PropUniqueID, result.TransactionID)
		}
		r.Properties = r.Properties.With(remote.PropRegion, region).With(remote.PropTraceOn, ss.traceOn())
		if ss.placeByPriority(r) {
			h.QueueID = r.QueueID
		}
	} else if !isHalfMessage(r) && intProperty(r.Properties, remote.PropDelayLevel) <= 0 {
		r.Properties = r.Properties.With(remote.PropWait, "")
	}

	if isHalfMessage(r) {
		b.transactions.parkHalf(r)
	}
	e, status := ss.put(r)
	if status != putOK {
		return nil, status.reply(&b.config)
	}
	if r.Topic == timerTopic {
		result.RecallHandle = b.delays.recallHandle(r)
	}
	return []*entry{e}, nil
}

// placeByPriority moves a message to the queue that its priority names, and reports whether it did.
// A transaction, a delay or a sharding key takes the priority away.
func (ss *sendService) placeByPriority(r *remote.Record) bool {
	priority, err := strconv.ParseInt(r.Properties.Get(remote.PropPriority), 10, 32)
	if err != nil || priority < 0 {
		return false
	}
	has := func(name string) bool { return r.Properties.Get(name) != "" }
	if isTrue(r.Properties.Get(remote.PropTransaction)) || has(remote.PropDelayLevel) || slices.ContainsFunc(timerProperties, has) || has(remote.PropShardingKey) {
		r.Properties = r.Properties.With(remote.PropPriority, "")
		return false
	}
	r.QueueID = min(int(priority), max(ss.server.topics[r.Topic].WriteQueues-1, 0))
	return true
}

func (ss *sendService) putBatch(header remote.Record) ([]*entry, reply) {
	b := ss.server
	switch {
	case b.v5() && names.IsRetry(header.Topic):
		return nil, fail(remote.MessageIllegal, "batch request does not support retry group %s", header.Topic)
	case header.SysFlag&remote.SysTransactionMask != 0 || intProperty(header.Properties, remote.PropDelayLevel) > 0:
		return nil, fail(remote.MessageIllegal, "a batch can be neither delayed nor transactional")
	case len(header.Body) > b.config.MaxMessageSize:
		return nil, byVersion(b.config.Version, exception("java.lang.RuntimeException: message body size exceeded"), messageIllegal.reply(&b.config))
	}
	batch, err := remote.DecodeBatch(header.Body)
	if err != nil || len(batch) == 0 {
		return nil, exception(cmp.Or(err, fmt.Errorf("%w batch: it is empty", remote.ErrMalformed)))
	}
	shared := byVersion(b.config.Version, "", header.Properties.With(remote.PropCluster, b.config.ClusterName))
	if storesBatches(b.topics[header.Topic]) && header.Properties.Get(remote.PropUniqueID) != "" {
		e, status := ss.put(new(asOneRecord(header, len(batch))))
		if status != putOK {
			return nil, status.reply(&b.config)
		}
		return []*entry{e}, nil
	}
	records := make([]remote.Record, len(batch))
	for i, item := range batch {
		if shared != "" && item.Properties != "" && !strings.HasSuffix(string(item.Properties), "\x02") {
			item.Properties += "\x02"
		}
		records[i] = header
		records[i].Flag, records[i].Body, records[i].Properties = item.Flag, item.Body, item.Properties+shared
		if len(records[i].Properties) > remote.MaxPropertiesSize {
			return nil, exception("the properties of a batch entry are too long")
		}
		if status := ss.checkStorable(&records[i]); status != putOK {
			return nil, status.reply(&b.config)
		}
	}
	entries := make([]*entry, len(records))
	for i := range records {
		entries[i] = b.append(&records[i])
	}
	b.stats.countPut(entries...)
	return entries, nil
}

// put stores a message: in its own queue, or parked until it is due.
func (ss *sendService) put(r *remote.Record) (*entry, putStatus) {
	b := ss.server
	if !b.v5() && !b.isSlave() && len(r.Properties) > remote.MaxPropertiesSize { // 4.9.7 also checks before it parks a message
		return nil, messageIllegal
	}
	due, status := b.delays.parkIfDelayed(r)
	if status == putOK {
		status = ss.checkStorable(r)
	}
	if status != putOK {
		return nil, status
	}
	e := b.append(r)
	b.stats.countPut(e)
	if !due.IsZero() {
		b.delays.schedule(e, due)
	} else if r.Topic == halfTopic {
		b.transactions.awaitVerdict(e)
	}
	return e, putOK
}

func (ss *sendService) checkStorable(r *remote.Record) putStatus {
	b := ss.server
	switch {
	case b.isSlave():
		return serviceNotAvailable
	case len(r.Properties) > remote.MaxPropertiesSize:
		return propertiesTooLong
	case len(r.Body) > b.config.MaxMessageSize || len(r.Topic) > byVersion(b.config.Version, maxGroupTopicLength, maxTopicLength):
		return messageIllegal
	}
	return putOK
}

// park readdresses r to one of the broker's own topics, where it waits for its
// time or its transaction, and notes its real address in its properties.
func park(r *remote.Record, topic string, queueID int) {
	r.Properties = r.Properties.With(remote.PropRealTopic, r.Topic).With(remote.PropRealQueueID, strconv.Itoa(r.QueueID))
	r.Topic, r.QueueID = topic, queueID
}

// unpark returns a parked message under its own address.
func unpark(e *entry) remote.Record {
	r := e.record()
	r.Topic, r.QueueID = r.Properties.Get(remote.PropRealTopic), intProperty(r.Properties, remote.PropRealQueueID)
	return r
}

func intProperty(properties remote.Properties, name string) int {
	n, _ := strconv.Atoi(properties.Get(name))
	return n
}

func isTrue(text string) bool { return strings.EqualFold(text, "true") }

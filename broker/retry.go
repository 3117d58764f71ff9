package broker

import (
	"cmp"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// firstRetryLevel is the delay level of a message's first retry.
const firstRetryLevel = 3

func retryLimit(requested *int, group remote.GroupConfig) int {
	return *cmp.Or(requested, &group.RetryMaxTimes)
}

// sendBack copies a stored message to its group's retry or dead-letter topic.
func (ss *sendService) sendBack(c *call, h *remote.SendBackHeader) reply {
	b := ss.server
	if b.isSlave() && b.v5() {
		return rejected()
	}
	group, exists := b.configs.findGroup(h.Group)
	if !exists {
		return noSuchGroup(h.Group)
	}
	if refusal := b.closedTo(remote.PermWrite, "sending"); refusal != nil {
		return refusal
	}
	if group.RetryQueues <= 0 {
		return ok(nil) // and the message is lost
	}
	retries := b.configs.ensureTopic(names.Retry(h.Group), group.RetryQueues, permReadWrite)
	if retries.Perm&remote.PermWrite == 0 {
		return fail(remote.NoPermission, "the topic[%s] sending message is forbidden", retries.Name)
	}
	e := b.store.findOrOldest(h.CommitLogOffset)
	if e == nil {
		return fail(remote.SystemError, "look message by offset failed, %d", h.CommitLogOffset)
	}

	r := e.record()
	for name, first := range map[string]string{
		remote.PropRetryTopic:      r.Topic,
		remote.PropOriginMessageID: string(remote.AppendOffsetID(nil, r.StoreHost, e.offset)),
	} {
		r.Properties = r.Properties.With(name, cmp.Or(r.Properties.Get(name), first))
	}
	r.Properties = r.Properties.With(remote.PropWait, "false")
	if h.DelayLevel < 0 || r.ReconsumeTimes >= retryLimit(h.MaxReconsumeTimes, group) {
		if b.v5() && h.OriginTopic == "" {
			return exception("java.lang.NullPointerException: originTopic")
		}
		ss.deadLetter(&r, h.Group)
		r.Properties = r.Properties.With(remote.PropDelayLevel, "0")
	} else {
		r.Topic, r.QueueID = retries.Name, rand.IntN(group.RetryQueues)
		r.Properties = r.Properties.With(remote.PropDelayLevel, strconv.Itoa(cmp.Or(h.DelayLevel, firstRetryLevel+r.ReconsumeTimes)))
	}
	r.ReconsumeTimes++
	r.PreparedOffset = 0
	copied, status := ss.put(&r)
	if status == putOK && b.config.Failover == DLedger { // nothing else waits for a copy
		status = ss.confirm(c, copied)
	}
	if status != putOK {
		return fail(remote.SystemError, "%s", status)
	}
	b.stats.count(statSendBacks, e.queue.topic+"@"+h.Group, 1)
	return ok(nil)
}

func (ss *sendService) deadLetter(r *remote.Record, group string) {
	r.Topic, r.QueueID = ss.server.configs.ensureTopic(names.DeadLetter(group), 1, permReadWrite).Name, 0
}

// deadLetterIfExhausted turns an ordinary send to a retry topic into a dead letter
// if it has no retries left. 5.5.1 also does so while the group holds any queue lock.
func (ss *sendService) deadLetterIfExhausted(r *remote.Record, h *remote.SendHeader) reply {
	b := ss.server
	name := strings.TrimPrefix(r.Topic, names.RetryPrefix)
	group, exists := b.configs.findGroup(name)
	if !exists {
		return noSuchGroup(name)
	}
	limit := retryLimit(h.MaxReconsumeTimes, group)
	if byVersion(b.config.Version, r.ReconsumeTimes > limit || b.locks.holdsLock(name), r.ReconsumeTimes >= limit) {
		ss.deadLetter(r, name)
		if b.v5() {
			r.Properties = r.Properties.With(remote.PropDelayLevel, "-1")
		}
	}
	return nil
}

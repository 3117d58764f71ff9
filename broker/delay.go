package broker

import (
	"cmp"
	"container/heap"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

var timerProperties = []string{remote.PropTimerDelaySec, remote.PropTimerDelayMillis, remote.PropTimerDeliverAt} // by precedence

// delayed is a parked message and the time at which it moves to its own queue.
type delayed struct {
	entry *entry
	to    queueKey
	due   time.Time
}

// delayService keeps delayed messages until they are due.
type delayService struct {
	server *server
}

func newDelayed(e *entry, due time.Time) delayed {
	r := unpark(e)
	return delayed{e, queueKey{r.Topic, r.QueueID}, due}
}

// delayQueue is a heap with the next message due on top.
type delayQueue []delayed

func (q *delayQueue) Len() int      { return len(*q) }
func (q *delayQueue) Swap(i, j int) { (*q)[i], (*q)[j] = (*q)[j], (*q)[i] }
func (q *delayQueue) Push(x any)    { *q = append(*q, x.(delayed)) }

func (q *delayQueue) Less(i, j int) bool {
	a, b := (*q)[i], (*q)[j]
	return cmp.Or(a.due.Compare(b.due), cmp.Compare(a.entry.offset, b.entry.offset)) < 0
}

func (q *delayQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = slices.Delete(*q, len(*q)-1, len(*q))
	return last
}

func (q *delayQueue) remove(matches func(delayed) bool) {
	*q = slices.DeleteFunc(*q, matches)
	heap.Init(q)
}

// timers counts the timer messages, which leaves out those with a delay level.
func (q *delayQueue) timers() (n int) {
	for _, d := range *q {
		if d.entry.queue.topic == timerTopic {
			n++
		}
	}
	return n
}

// parkIfDelayed readdresses a message that has a delay level or a timer, and
// returns when it is due. For any other message that is the zero time.
func (ds *delayService) parkIfDelayed(r *remote.Record) (time.Time, putStatus) {
	b := ds.server
	if kind := r.SysFlag & remote.SysTransactionMask; kind != 0 && kind != remote.SysTransactionCommit {
		return time.Time{}, putOK
	}
	if level := intProperty(r.Properties, remote.PropDelayLevel); level > 0 {
		level = min(level, len(b.config.MessageDelayLevel))
		r.Properties = r.Properties.With(remote.PropDelayLevel, strconv.Itoa(level))
		for _, name := range byVersion(b.config.Version, timerProperties, nil) {
			r.Properties = r.Properties.With(name, "")
		}
		park(r, scheduleTopic, level-1)
		return time.Now().Add(b.config.MessageDelayLevel[level-1]), putOK
	}
	if !b.v5() || !strings.Contains(string(r.Properties), "TIMER_") || r.Properties.Get(remote.PropTimerOut) != "" {
		return time.Time{}, putOK
	}
	for _, name := range timerProperties {
		if value := r.Properties.Get(name); value != "" {
			return ds.parkTimer(r, name, value)
		}
	}
	return time.Time{}, putOK
}

func (ds *delayService) parkTimer(r *remote.Record, property, value string) (time.Time, putStatus) {
	b := ds.server
	if b.config.DisableTimerWheel {
		return time.Time{}, timerNotEnabled
	}
	now := b.timestamp(time.Now())
	at, err := strconv.ParseInt(value, 10, 64)
	switch property {
	case remote.PropTimerDelaySec:
		at = now + at*1000
	case remote.PropTimerDelayMillis:
		at += now
	}
	if err != nil || at > now+b.config.TimerMaxDelay.Milliseconds() {
		return time.Time{}, timerIllegal
	}
	if at <= now {
		return time.Time{}, putOK
	}
	precision := b.config.TimerPrecision.Milliseconds()
	slot := (at - 1) / precision * precision
	r.Properties = r.Properties.With(remote.PropTimerOut, strconv.FormatInt(slot, 10))
	park(r, timerTopic, 0)
	return b.timeOf(slot + precision), putOK
}

func (ds *delayService) schedule(e *entry, due time.Time) {
	b := ds.server
	heap.Push(&b.replicas.delayed, newDelayed(e, due))
	e.undo = func() { b.replicas.delayed.remove(func(d delayed) bool { return d.entry == e }) }
	b.wakeBy(due)
}

func (ds *delayService) deliverDue(now time.Time) {
	b := ds.server
	for len(b.replicas.delayed) > 0 && b.due(b.replicas.delayed[0].due, now) {
		parked := heap.Pop(&b.replicas.delayed).(delayed)
		r := unpark(parked.entry)
		if parked.entry.queue.topic == timerTopic {
			stamped := r.Properties.With("TIMER_ENQUEUE_MS", fmt.Sprint(r.StoreTimestamp)).With("TIMER_DEQUEUE_MS", fmt.Sprint(b.timestamp(now)))
			if len(stamped) <= remote.MaxPropertiesSize {
				r.Properties = stamped
			}
		}
		e := b.append(&r)
		e.undo = func() { heap.Push(&b.replicas.delayed, parked) }
		b.stats.countPut(e)
	}
}

func (ds *delayService) recallHandle(r *remote.Record) string {
	slot, _ := strconv.ParseInt(r.Properties.Get(remote.PropTimerOut), 10, 64)
	return base64.URLEncoding.EncodeToString(fmt.Appendf(nil, "v1 %s %s %d %s",
		r.Properties.Get(remote.PropRealTopic), ds.server.config.BrokerName, slot+1, r.Properties.Get(remote.PropUniqueID)))
}

// recall succeeds whether or not there is such a message, as on a real broker.
func (ds *delayService) recall(_ *call, h *remote.RecallHeader) reply {
	b := ds.server
	if !b.config.RecallMessageEnable {
		return fail(remote.NoPermission, "recall failed, operation is forbidden")
	}
	if b.isSlave() {
		return fail(remote.SlaveNotAvailable, "recall failed, broker service not available")
	}
	if _, exists := b.topics[h.Topic]; !exists {
		return noSuchTopic(h.Topic)
	}
	handle, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(h.Handle, "="))
	parts := strings.Split(string(handle), " ")
	if err != nil || len(parts) < 5 || parts[0] != "v1" {
		return fail(remote.IllegalOperation, "recall handle is invalid")
	}
	if parts[1] != h.Topic || parts[2] != b.config.BrokerName {
		return fail(remote.IllegalOperation, "recall failed, topic or broker not match")
	}
	at, _ := strconv.ParseInt(parts[3], 10, 64)
	if left := time.Until(b.timeOf(at)); left <= 0 || left >= b.config.TimerMaxDelay {
		return fail(remote.IllegalOperation, "recall failed, timestamp invalid")
	}
	b.replicas.delayed.remove(func(d delayed) bool {
		r := unpark(d.entry)
		return r.Topic == h.Topic && r.Properties.Get(remote.PropUniqueID) == parts[4] && r.Properties.Get(remote.PropTimerOut) == fmt.Sprint(at-1)
	})
	// A real broker recalls by a timer message of its own, which those who read the timer topic must find.
	properties := remote.Properties("").With(remote.PropTimerRecalls, h.Topic+"+"+parts[4]).With(remote.PropTimerOut, fmt.Sprint(at-1)).
		With(remote.PropUniqueID, parts[4]).With(remote.PropRealTopic, h.Topic)
	b.append(&remote.Record{Topic: timerTopic, BornHost: b.addr, Body: []byte("0"), Properties: properties})
	return &remote.Command{Fields: remote.FieldsOf(remote.RecallReply{MsgID: parts[4]}).With(remote.PropRegion, region)}
}

package pull

import (
	"context"
	"fmt"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/sendback"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/subscription"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	// deliveryOverhead is about what a message takes in memory besides its body and properties.
	deliveryOverhead = 512

	// largeBody counts twice in a push consumer, whose workers keep a copy of what they hand out.
	largeBody = 256 << 10
)

// decoder turns the replies for one queue into entries, as far as there is memory for them.
type decoder struct {
	config  *Config
	session *session.Session
	source  *source
	records remote.RecordDecoder

	corruptAt int64 // the offset that has been reported, plus 1

	// Skipped messages are gathered, so that a large backlog makes about one event a second.
	skipped      int64
	firstSkipped int64
	skippedSince time.Time
}

// decoded is what a reply brought.
type decoded struct {
	entries      []entry
	next         int64            // the offset to go on from
	last         landmark         // the last message, even if it was left out
	setAside     map[string]int64 // by topic, the first of the set-aside retries that were passed over
	trimmed      bool
	afterSkipped int64 // the offset after the last message that the application skipped, or 0
	size         int   // of a message in memory: the mean, or that of the first if it did not fit
}

func (dec *decoder) decode(subs subscription.Set, request *session.PullRequest, pulled *session.PullResponse) (decoded, error) {
	u := newUnpacker(&dec.records, dec.session.Decoder, request, pulled)
	out, queue := decoded{entries: make([]entry, 0, u.count)}, request.Queue
	sub, deadLetters := subs[queue.Topic], names.IsDeadLetter(queue.Topic)
	bytes, plain := 0, len(pulled.Records)+u.count*deliveryOverhead
	reserved := 0 // as far as is known without asking again
	if dec.source.reserveUpTo(plain, plain, false) {
		reserved = plain
	}
	var last *rocketmq.Delivery
	for m := range u.messages() {
		d := m.delivery
		if sub == nil {
			dec.restoreTopic(subs, d)
		}
		if m.err == nil && sub != nil && !sub.Filter.Admits(d.Tag) || sub == nil && dec.isAnotherReaders(m, &out) {
			if m.err == nil {
				last = d
			}
			continue
		}
		e := entry{delivery: d, topic: d.Topic, offset: d.QueueOffset, id: d.ID, stored: d.StoreTime.UnixMilli(), failures: d.ReconsumeTimes, size: dec.sizeOf(d)}
		if bytes+e.size > reserved && !dec.source.reserveUpTo(bytes+e.size, plain, bytes == 0) {
			// The rest is pulled again. What is kept must not hold on to the whole reply.
			for i := range out.entries {
				out.entries[i].delivery = out.entries[i].delivery.Clone()
			}
			out.trimmed, out.size, u.next = true, e.size, e.offset
			break
		}
		if m.err == nil {
			last = d
		}
		if deadLetters {
			e.failures = 0 // the stored count is of the attempts that made it one
		}
		switch {
		case m.err != nil:
			e.state, e.sysFlag, d.Topic = sendingBack, m.sysFlag, queue.Topic
			dec.session.Report(dispatch.About(e.topic, rocketmq.Event{Kind: rocketmq.EventUndecodable, Queue: queue, Offset: e.offset, MsgID: e.id, Err: m.err}))
		case sub == nil:
			e.handler = dec.handlerForRetry(subs, d.Topic)
		case dec.skip(d):
			out.afterSkipped = e.offset + 1
			continue
		default:
			e.handler = sub.Handler
		}
		out.entries, bytes = append(out.entries, e), bytes+e.size
	}

	if u.next >= pulled.MaxOffset-dec.config.BacklogThreshold || time.Since(dec.skippedSince) >= time.Second {
		dec.reportSkipped()
	}
	if u.err != nil && u.next == request.Offset {
		if dec.corruptAt != u.next+1 {
			dec.corruptAt = u.next + 1
			dec.session.Report(rocketmq.Event{Kind: rocketmq.EventUndecodable, Queue: queue, Offset: u.next, Err: u.err})
		}
		return decoded{}, u.err
	}
	out.next = u.next
	if last != nil {
		out.last = landmarkOf(last)
	}
	if count := len(out.entries); count > 0 {
		out.size = (bytes + count - 1) / count
	}
	return out, nil
}

// restoreTopic gives a retry from the time of POP the topic that it was sent to.
func (dec *decoder) restoreTopic(subs subscription.Set, d *rocketmq.Delivery) {
	if popped, ok := names.PoppedTopic(d.Topic, dec.config.Group); ok && subs[d.Topic] == nil {
		d.Topic = dec.session.Namespace.Strip(popped)
	}
}

// isAnotherReaders reports whether a retry is for another reader of its queue. The queue's owner notes those in out.
func (dec *decoder) isAnotherReaders(m unpacked, out *decoded) bool {
	d, role := m.delivery, dec.source.retries
	isSetAside := m.err == nil && sendback.IsSetAside(d)
	if role.setAsideOf != "" {
		return !isSetAside || d.Topic != role.setAsideOf
	}
	if !role.owner || !isSetAside {
		return false
	}
	if out.setAside == nil {
		out.setAside = map[string]int64{}
	}
	if _, noted := out.setAside[d.Topic]; !noted {
		out.setAside[d.Topic] = d.QueueOffset
	}
	return true
}

func (dec *decoder) sizeOf(d *rocketmq.Delivery) int {
	size := len(d.Body) + len(d.System) + deliveryOverhead
	if dec.config.Pushes && len(d.Body) > largeBody {
		size += len(d.Body)
	}
	return size
}

// handlerForRetry finds the handler for a message from the retry topic. Without one the
// message is set aside. Where it cannot be, it fails, so that it reaches a member that has one, or the dead-letter queue.
func (dec *decoder) handlerForRetry(subs subscription.Set, topic string) *dispatch.Handler {
	if sub := subs[topic]; sub != nil {
		return sub.Handler
	}
	return &dispatch.Handler{BatchSize: 1, Many: func(ctx context.Context, batch []*rocketmq.Delivery) error {
		dec.source.mu.Lock()
		sub := dec.source.flow.subscriptionForRetry(topic) // the application may have subscribed meanwhile
		dec.source.mu.Unlock()
		switch {
		case sub == nil:
			return fmt.Errorf("this member does not subscribe to %q", topic)
		case sub.Handler.One != nil:
			return sub.Handler.One(ctx, batch[0])
		default:
			return sub.Handler.Many(ctx, batch)
		}
	}}
}

// skip reports whether the application drops d to catch up. A predicate that panics drops nothing.
func (dec *decoder) skip(d *rocketmq.Delivery) (skipped bool) {
	if dec.config.SkipBacklog == nil || d.Backlog <= dec.config.BacklogThreshold {
		return false
	}
	shown := *d
	_ = dec.session.Guard(func() { skipped = dec.config.SkipBacklog(&shown) })
	if skipped {
		dec.skipped++
		if dec.skipped == 1 {
			dec.firstSkipped, dec.skippedSince = d.QueueOffset, time.Now()
		}
	}
	return skipped
}

func (dec *decoder) reportSkipped() {
	if dec.skipped == 0 {
		return
	}
	dec.source.update(func() { dec.source.stats.skipped += dec.skipped })
	dec.session.Report(rocketmq.Event{Kind: rocketmq.EventBacklogSkipped, Queue: dec.source.queue, Offset: dec.firstSkipped, Count: dec.skipped})
	dec.skipped = 0
}

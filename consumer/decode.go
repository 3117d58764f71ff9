package consumer

import (
	"encoding/binary"
	"fmt"
	"iter"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/delivery"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// deliveryOverhead is about what a message takes in memory besides its body and properties.
const deliveryOverhead = 512

// pulledMessage is one message of a pull. With err set, only its offsets can be relied on.
type pulledMessage struct {
	delivery        *rocketmq.Delivery
	commitLogOffset int64
	err             error
}

// unpacker decodes the answer to one pull.
type unpacker struct {
	records *remote.RecordDecoder
	decoder *delivery.Decoder
	request *session.PullRequest
	pulled  *session.PullResponse

	count int   // of records
	next  int64 // the offset after what has been yielded
	err   error // why nothing at next can be read
}

func newUnpacker(records *remote.RecordDecoder, decoder *delivery.Decoder, request *session.PullRequest, pulled *session.PullResponse) unpacker {
	return unpacker{records: records, decoder: decoder, request: request, pulled: pulled, count: countRecords(pulled.Records)}
}

// messages yields the messages in order. It stops at a record that does not say
// where it stands, since going on could skip messages unseen.
func (u *unpacker) messages() iter.Seq[pulledMessage] {
	return func(yield func(pulledMessage) bool) {
		var slab delivery.Slab
		slab.Reserve(u.count)
		deliveries := make([]rocketmq.Delivery, u.count)
		emit := func(r *remote.Record, err error) bool {
			if r.QueueOffset < u.next || r.QueueOffset >= u.pulled.NextOffset {
				u.err = u.corrupt(u.next, fmt.Errorf("the record there claims offset %d", r.QueueOffset))
				return false
			}
			if len(deliveries) == 0 {
				deliveries = make([]rocketmq.Delivery, 1)
			}
			d := &deliveries[0]
			deliveries = deliveries[1:]
			if inflateErr := u.decoder.Into(d, r, u.request.Queue.Broker, &slab); err == nil {
				err = inflateErr
			} else {
				err = u.corrupt(r.QueueOffset, err)
			}
			d.Group, d.Queue, d.Backlog = u.request.Group, u.request.Queue, max(u.pulled.MaxOffset-r.QueueOffset-1, 0)
			u.next = r.QueueOffset + 1
			return yield(pulledMessage{d, r.CommitLogOffset, err})
		}

		u.next = u.request.Offset
		var r remote.Record
		for data := u.pulled.Records; len(data) > 0; {
			size, err := u.records.Decode(&r, data)
			if size == 0 {
				u.err = u.corrupt(u.next, err)
				return
			}
			data = data[size:]
			r.QueueOffset += u.pulled.OffsetDelta
			if err != nil || r.SysFlag&remote.SysInnerBatch != remote.SysInnerBatch {
				if !emit(&r, err) {
					return
				}
				continue
			}
			inner, err := remote.DecodeBatch(r.Body)
			if err != nil {
				u.err = u.corrupt(u.next, err)
				return
			}
			for i, message := range inner {
				part := r
				part.QueueOffset += int64(i)
				part.Flag, part.Body, part.Properties = message.Flag, message.Body, r.Properties+"\x02"+message.Properties
				if part.QueueOffset >= u.next && !emit(&part, nil) {
					return
				}
			}
		}
		u.next = u.pulled.NextOffset
	}
}

func (u *unpacker) corrupt(offset int64, cause error) error {
	return fmt.Errorf("%w: %s offset %d: %w", rocketmq.ErrCorrupt, u.request.Queue, offset, cause)
}

func countRecords(data []byte) (count int) {
	for len(data) >= 4 {
		size := int64(binary.BigEndian.Uint32(data))
		if size < 64 || size > int64(len(data)) {
			break
		}
		data, count = data[size:], count+1
	}
	return count
}

// decode returns the entries for a pull's messages, and the offset to go on from.
func (f *fetcher) decode(pulled session.PullResponse) (entries []entry, next int64, err error) {
	u := newUnpacker(&f.records, f.session.Decoder, &f.request, &pulled)
	entries = make([]entry, 0, u.count)
	sub, deadLetters := f.subs[f.queue.Topic], f.readsDeadLetters()
	bytes, allowance := 0, f.allowance(len(pulled.Records), cap(entries))
	for m := range u.messages() {
		d := m.delivery
		e := entry{
			delivery: d, sub: sub, offset: d.QueueOffset, commitLogOffset: m.commitLogOffset, id: d.ID, topic: d.Topic,
			failures: d.ReconsumeTimes, size: len(d.Body) + len(d.System) + deliveryOverhead,
		}
		if deadLetters {
			e.failures = 0 // the stored count is of the attempts that made it one
		}
		if m.err == nil {
			f.trail.next, f.trail.stored = d.QueueOffset+1, d.StoreTime
		}
		switch {
		case m.err != nil:
			e.state, e.topic = sendingBack, f.queue.Topic
			f.session.Report(rocketmq.Event{Kind: rocketmq.EventUndecodable, Queue: f.queue, Offset: e.offset, MsgID: e.id, Err: m.err})
		case sub == nil:
			e.sub = f.subscriptionForRetry(d.Topic)
		case !sub.filter.admits(d.Tag) || f.skip(d):
			continue
		}
		entries = append(entries, e)
		// Compressed bodies can be far larger than the reply. The rest is pulled again.
		if bytes += e.size; bytes > allowance {
			break
		}
	}
	if u.next >= pulled.MaxOffset-f.backlogThreshold || time.Since(f.skips.since) >= time.Second {
		f.reportSkips()
	}
	if u.err != nil && u.next == f.request.Offset {
		if f.undecodableAt != u.next+1 {
			f.undecodableAt = u.next + 1
			f.session.Report(rocketmq.Event{Kind: rocketmq.EventUndecodable, Queue: f.queue, Offset: u.next, Err: u.err})
		}
		return nil, 0, u.err
	}
	return entries, u.next, nil
}

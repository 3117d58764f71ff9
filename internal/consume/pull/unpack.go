package pull

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"iter"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/delivery"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// unpacked is one message of a pull. With err set, its delivery has the body as
// it is stored, or the whole record if even that does not decode.
type unpacked struct {
	delivery *rocketmq.Delivery
	sysFlag  int32 // how that body is compressed
	err      error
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
func (u *unpacker) messages() iter.Seq[unpacked] {
	return func(yield func(unpacked) bool) {
		var slab delivery.Slab
		slab.Reserve(u.count)
		deliveries := make([]rocketmq.Delivery, u.count)
		emit := func(r *remote.Record, err error) bool {
			if r.QueueOffset < u.next || r.QueueOffset >= u.pulled.NextOffset {
				u.err = u.corrupt(u.next, fmt.Errorf("the record there claims offset %d", r.QueueOffset))
				return false
			}
			// One slow message would keep all the inflated bodies alive that share its array.
			var d *rocketmq.Delivery
			if len(deliveries) == 0 || r.SysFlag&remote.SysCompressed != 0 {
				d = new(rocketmq.Delivery)
			} else {
				d, deliveries = &deliveries[0], deliveries[1:]
			}
			m := unpacked{delivery: d, err: u.decoder.Into(d, r, u.request.Queue.Broker, &slab)}
			if err != nil {
				m.err = u.corrupt(r.QueueOffset, err)
			}
			if m.err != nil {
				d.Body, m.sysFlag = r.Body, r.SysFlag&(remote.SysCompressed|remote.SysCompressionMask)
			}
			d.Group, d.Queue, d.Backlog = u.request.Group, u.request.Queue, max(u.pulled.MaxOffset-r.QueueOffset-1, 0)
			u.next = r.QueueOffset + 1
			return yield(m)
		}

		u.next = u.request.Offset
		var r remote.Record
		for data := u.pulled.Records; len(data) > 0; {
			size, err := u.records.Decode(&r, data)
			if size == 0 {
				u.err = u.corrupt(u.next, err)
				return
			}
			if err != nil {
				r.Body, r.SysFlag = data[:size], 0
			}
			data = data[size:]
			r.QueueOffset += u.pulled.OffsetDelta
			if err != nil || !r.IsBatch() {
				if !emit(&r, err) {
					return
				}
				continue
			}
			inner, err := r.Unbatch()
			if err != nil && r.QueueOffset >= u.next && !emit(&r, err) { // its place is known, so it need not stop the queue
				return
			}
			for i := range inner {
				if inner[i].QueueOffset >= u.next && !emit(&inner[i], nil) {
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

// recordsFrom returns a copy of data without the records that end before offset.
func recordsFrom(data []byte, offset int64) []byte {
	for rest := data; len(rest) > 0; {
		r, size, err := remote.DecodeRecord(rest)
		if size == 0 || r.QueueOffset > offset {
			break
		}
		if data, rest = rest, rest[size:]; r.QueueOffset < offset && (err != nil || !r.IsBatch()) {
			data = rest
		}
	}
	return bytes.Clone(data)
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

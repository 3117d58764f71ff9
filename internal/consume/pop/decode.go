package pop

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/delivery"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	// deliveryOverhead is about what a message takes in memory besides its body and properties.
	deliveryOverhead = 640

	// largeBody counts twice, as a pool's workers keep a copy of what they hand out.
	largeBody = 256 << 10
)

var errInnerBatch = errors.New("the record holds a batch, whose messages share one lease; read a topic of the type BatchCQ in pull mode")

// decode returns the messages of a reply. One that is not for the application is returned too, since it
// would come back for ever if it were not settled.
func (s *stream) decode(c *claim, reply *popped) []message {
	if len(reply.handles) == 0 {
		return nil
	}
	ss, session := s.streams, s.streams.env.Session
	var (
		messages   = make([]message, 0, len(reply.handles))
		deliveries = make([]rocketmq.Delivery, len(reply.handles))
		slab       delivery.Slab
		records    remote.RecordDecoder
		r          remote.Record
		full       bool
	)
	slab.Reserve(len(deliveries))
	data := reply.records
	for i, h := range reply.handles {
		size, err := records.Decode(&r, data)
		if size == 0 || r.QueueID != h.QueueID || r.QueueOffset != h.Offset {
			// An ack by this handle could be for another message. The rest come again when their leases end.
			err = fmt.Errorf("%w: the records of a POP do not match its handles, from %q on", rocketmq.ErrCorrupt, h)
			session.Report(dispatch.About(s.queue.Topic, rocketmq.Event{Kind: rocketmq.EventUndecodable, Queue: s.queueOf(h), Offset: h.Offset, Err: err}))
			break
		}
		if err != nil {
			r.Body, r.SysFlag = data[:size], 0
		} else if next := i + 1; next == len(reply.handles) || reply.handles[next].QueueID != h.QueueID || reply.handles[next].Marker != h.Marker {
			s.markers.Note(s.queueOf(h), h.Offset, time.UnixMilli(r.StoreTimestamp))
		}
		data = data[size:]
		messages = append(messages, message{stream: s, lease: reply.lease, stored: r.StoreTimestamp, handler: c.subscription.Handler})
		m := &messages[i]
		m.lease.handle = h
		if m.fragile = len(r.Properties) > maxRetriedProperties; full && !m.fragile {
			m.refused = &dispatch.Result{Action: dispatch.Release}
			continue
		}
		m.delivery = &deliveries[i]
		s.fill(m, &r, &slab, err)
		m.delivery.Backlog = reply.backlog + int64(len(deliveries)-i-1)
		if m.refused == nil {
			m.refused = s.refusal(c, m)
		}
		if !ss.room.admit(c, m.size, i == 0 || m.fragile) {
			full, m.size, m.delivery, m.refused = true, 0, nil, &dispatch.Result{Action: dispatch.Release}
		}
	}
	if full { // what is kept must not hold on to the whole reply
		for i := range messages {
			if m := &messages[i]; m.delivery != nil {
				m.delivery = m.delivery.Clone()
			}
		}
	}
	return messages
}

// queueOf returns where a message is stored.
func (s *stream) queueOf(h remote.PopHandle) rocketmq.Queue {
	q := rocketmq.Queue{Topic: s.queue.Topic, Broker: s.queue.Broker, ID: h.QueueID}
	if h.Marker != remote.PopOriginal {
		q.Topic = s.streams.env.Session.Namespace.Strip(s.broker.storedTopic(q.Topic, h.Marker))
	}
	return q
}

// fill makes m's delivery. If that fails, it has the body as it is stored, and m is to be dead-lettered.
func (s *stream) fill(m *message, r *remote.Record, slab *delivery.Slab, err error) {
	session, d := s.streams.env.Session, m.delivery
	inflateErr := session.Decoder.Into(d, r, s.queue.Broker, slab)
	m.id = d.ID
	d.Topic, d.Group, d.Queue = s.queue.Topic, s.streams.config.Group, s.queueOf(m.lease.handle)
	if err == nil && r.SysFlag&remote.SysInnerBatch == remote.SysInnerBatch {
		err = errInnerBatch
	}
	if err != nil {
		err = fmt.Errorf("%w: %s offset %d: %w", rocketmq.ErrCorrupt, d.Queue, d.QueueOffset, err)
	} else {
		err = inflateErr
	}
	if err != nil {
		d.Body, m.sysFlag = r.Body, r.SysFlag&(remote.SysCompressed|remote.SysCompressionMask)
		m.refused = &dispatch.Result{Action: dispatch.DeadLetter, Err: err}
		session.Report(dispatch.About(d.Topic, rocketmq.Event{Kind: rocketmq.EventUndecodable, Queue: d.Queue, Offset: d.QueueOffset, MsgID: d.ID, Err: err}))
	}
	if m.size = len(d.Body) + len(d.System) + deliveryOverhead; len(d.Body) > largeBody {
		m.size += len(d.Body)
	}
}

// refusal returns what to do with a message in place of delivering it, or nil.
func (s *stream) refusal(c *claim, m *message) *dispatch.Result {
	d := m.delivery
	switch {
	case !c.subscription.Filter.Admits(d.Tag), m.lease.handle.Marker == remote.PopRetryV1 && s.isOtherGroups(d):
		return &dispatch.Result{Action: dispatch.Ack}
	case d.ReconsumeTimes > s.streams.config.MaxReconsumeTimes:
		return &dispatch.Result{Action: dispatch.DeadLetter, Err: fmt.Errorf("it was delivered %d times, and never acked", d.ReconsumeTimes)}
	default:
		return nil
	}
}

// isOtherGroups reports whether a retry is of another group whose retry topic has the
// same name, as those of group a_b on topic c and of group a on topic b_c have.
func (s *stream) isOtherGroups(d *rocketmq.Delivery) bool {
	origin := d.System.Get(remote.PropOriginGroup)
	return origin != "" && origin != s.broker.group && strings.HasPrefix(s.broker.storedTopic(s.queue.Topic, remote.PopRetryV1), names.Retry(origin)+"_")
}

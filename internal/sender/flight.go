package sender

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// flight is one request: one attempt for each of its messages.
type flight struct {
	messages []*message
	count    int // with their riders
	lane     *lane
	outlet   *outlet
	queue    int
	addr     string
	vetted   bool
	start    time.Time
	deadline time.Time

	started  session.Started // once the request is made
	handOver func()          // to a worker

	header remote.SendHeader
	parts  [][]byte
	reply  remote.SendReply
}

func (s *Sender) newFlight() *flight {
	f := &flight{header: remote.SendHeader{
		ProducerGroup:      s.Session.Namespace.Wrap(s.config.Group),
		DefaultTopic:       names.AutoCreateTopic,
		DefaultTopicQueues: s.config.NewTopicQueues,
	}}
	f.handOver = func() { s.workers.start(job{flight: f}) }
	return f
}

// launch never blocks. If it can, it makes f's request itself and leaves only the
// answer to a worker, since waking one costs as much as encoding fifty messages.
func (s *Sender) launch(f *flight) {
	// The others may have to wait for a preflight, or for credentials.
	if m := f.messages[0]; m.kind == Plain && !m.timer && s.Session.Config.Credentials == nil {
		var ok bool
		if f.started, ok = s.Session.TryStart(f.addr, new(f.request()), time.Until(f.deadline)); ok {
			f.started.WhenReady(f.handOver)
			return
		}
	}
	f.handOver()
}

// fly sees f's request through and lands it. It returns the messages whose callbacks are due.
func (s *Sender) fly(ctx context.Context, f *flight) line {
	status, err := s.exchange(ctx, f)

	s.mu.Lock()
	l, b := f.lane, f.outlet.broker
	f.outlet.flying--
	f.outlet.aboard -= f.count
	if i := slices.Index(b.flights, f); i >= 0 {
		b.flights = slices.Delete(b.flights, i, i+1)
	}
	if err == nil {
		s.succeed(f, status)
	} else {
		s.setBack(f, err, ctx.Err() != nil && errors.Is(err, ctx.Err()))
	}
	s.dispatch(l, time.Now())
	due := s.finished.takeAll()
	s.unlock()

	clear(f.messages)
	clear(f.parts)
	f.messages, f.count, f.header.Properties = f.messages[:0], 0, ""
	f.started, f.reply = session.Started{}, remote.SendReply{}
	s.flights.Put(f)
	return due
}

// exchange returns an error unless the broker stored the messages, or they are oneway and written.
func (s *Sender) exchange(ctx context.Context, f *flight) (rocketmq.SendStatus, error) {
	if f.started.Pending == nil {
		if err := s.start(ctx, f); err != nil || f.messages[0].kind == Oneway {
			return 0, err
		}
	}
	response, err := f.started.Wait(ctx)
	if err != nil {
		return 0, err
	}
	status := statusOf(response.Code)
	if status == 0 {
		return 0, session.Refusal(f.addr, response)
	}
	if f.messages[0].kind == Reply {
		_ = response.Fields.Decode(&f.reply) // a broker need not store a reply, and then names no place
		return status, nil
	}
	return status, session.Undecodable(f.addr, response.Fields.Decode(&f.reply))
}

// start makes a request that launch has not made.
func (s *Sender) start(ctx context.Context, f *flight) (err error) {
	if err := s.preflight(ctx, f); err != nil {
		return fmt.Errorf("%w (%w)", err, remote.ErrNotSent)
	}
	request := f.request()
	if request.Code == remote.SendBatchMessage && s.Session.Config.Credentials != nil {
		// RocketMQ 4 checks no permission under the batch code, so a forbidden topic would
		// take messages whenever the sender is busy. The header alone makes it a batch.
		request.Code = remote.SendMessageV2
	}
	if f.messages[0].kind == Oneway {
		return s.Session.Oneway(ctx, f.addr, request, time.Until(f.deadline))
	}
	f.started, err = s.Session.Start(ctx, f.addr, &request, time.Until(f.deadline))
	return err
}

// preflight does what some messages need done on a connection before they use it.
func (s *Sender) preflight(ctx context.Context, f *flight) error {
	m := f.messages[0]
	// No answer will tell a oneway sender that its credentials are wrong.
	if m.kind == Oneway && !f.vetted || m.timer && s.Session.KnownVersion(f.addr) == 0 {
		if err := s.ping(ctx, f.addr, time.Until(f.deadline)); err != nil {
			return err
		}
	}
	if m.timer {
		if version := s.Session.KnownVersion(f.addr); version == 0 {
			return remote.ErrConnLost
		} else if version < remote.Version500 {
			return fmt.Errorf("rocketmq: %s runs RocketMQ 4, which would deliver a timer message at once; use DelayLevel: %w",
				f.outlet.broker.name, errors.ErrUnsupported)
		}
	}
	if m.kind == Request { // the reply is pushed only to a client that the broker knows
		return s.Session.EnsureJoined(ctx, f.outlet.broker.name)
	}
	return nil
}

func (f *flight) request() remote.Command {
	first, h := f.messages[0], &f.header
	h.Topic, h.Broker, h.QueueID = f.lane.topic.wireName, f.outlet.broker.name, f.queue
	flag, body, properties := remote.OpenBatchEntry(first.data)
	h.SysFlag, h.Flag, h.BornTimestamp = first.sysFlag, flag, f.start.UnixMilli()
	if h.Batch = f.count > 1; h.Batch {
		// The header has no properties: some brokers would add them to every message.
		f.parts = f.parts[:0]
		for _, m := range f.messages {
			f.parts = append(f.parts, m.data)
		}
		return remote.Command{Code: remote.SendBatchMessage, Header: h, Parts: f.parts}
	}

	// This saves a copy. The bytes do not change during the flight, and the session keeps no header.
	h.Properties = remote.Properties(unsafe.String(unsafe.SliceData(properties), len(properties)))
	if first.kind == Reply {
		h.Topic = first.topicName
		return remote.Command{Code: remote.SendReplyMessageV2, Header: h, Body: body}
	}
	return remote.Command{Code: remote.SendMessageV2, Header: h, Body: body}
}

func statusOf(code int) rocketmq.SendStatus {
	switch code {
	case remote.Success:
		return rocketmq.SendOK
	case remote.FlushDiskTimeout:
		return rocketmq.FlushDiskTimeout
	case remote.FlushSlaveTimeout:
		return rocketmq.FlushSlaveTimeout
	case remote.SlaveNotAvailable:
		return rocketmq.SlaveNotAvailable
	default:
		return 0
	}
}

func (s *Sender) succeed(f *flight, status rocketmq.SendStatus) {
	b, t := f.outlet.broker, f.lane.topic
	b.vetted = true
	b.pace.Reset()
	s.makeHeadroom(f.count)
	if t.toCreate[b.name] > 0 {
		s.Session.RefreshSoon(t.name)
	}
	var err error
	if status != rocketmq.SendOK && status != 0 {
		err = fmt.Errorf("%w: %s answered %s", rocketmq.ErrNotDurable, f.addr, status)
	}
	said := stamp{status: status, broker: b.name, addr: f.addr, region: f.reply.Region, traceOff: f.reply.TraceOn == "false"}
	if b.lastStamp == nil || *b.lastStamp != said {
		b.lastStamp = new(said)
	}
	offset, offsetIDs := f.reply.QueueOffset, f.reply.OffsetIDs
	for _, m := range f.messages {
		m.attempts++
		m.receipt = receipt{stamp: b.lastStamp, queue: f.queue, offset: offset, recall: f.reply.RecallHandle}
		m.receipt.offsetID, offsetIDs, _ = strings.Cut(offsetIDs, ",")
		for i := range m.riders {
			m.riders[i].offsetID, offsetIDs, _ = strings.Cut(offsetIDs, ",")
		}
		offset += int64(m.count())
		s.finish(m, err)
	}
}

// setBack applies the retry policy to a flight that failed, or that its one caller gave up on.
func (s *Sender) setBack(f *flight, err error, calledOff bool) {
	l, b, now := f.lane, f.outlet.broker, time.Now()
	v := judge(err, f.count)
	switch {
	case calledOff:
		v = verdict{remedy: giveUp, maybeStored: v.maybeStored}
		s.doubt(b, f.start)
	case f.messages[0].kind == Reply && session.CodeOf(err) == remote.SystemError:
		v = verdict{remedy: giveUp} // the requester has gone, which is not the broker's fault
	}
	if v.avoidBroker {
		b.avoid(err)
	}
	if v.staleRoute {
		s.Session.RefreshSoon(l.topic.name)
	}

	messages := f.messages
	if v.remedy == split {
		messages = nil
		for _, m := range f.messages {
			messages = append(messages, m.dismount()...)
		}
	}
	var ahead *message
	for _, m := range messages {
		m.attempts++
		m.maybeStored = m.maybeStored || v.maybeStored
		spent := v.remedy == retry && (m.retries == 0 || !now.Before(s.lastCall(m)))
		if v.remedy == giveUp || spent || m.abandoned {
			s.fail(m, err)
			continue
		}
		switch v.remedy {
		case retry:
			m.retries--
			m.failedOn = b
		case split:
			m.alone = true
		}
		m.err = err
		l.putBack(m, ahead)
		ahead = m
	}
}

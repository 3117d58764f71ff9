package sender

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/answer"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/route"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/internal/slab"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// request is one attempt for each of its messages. It is used again for later attempts.
type request struct {
	session *session.Session

	// Set under dispatcher.mu before it is made.
	messages        []*message
	size            int // as a batch
	queue           *sendQueue
	topic           *topic
	target          *target
	to              pin
	addr            string
	authorized      bool
	extraProperties []byte // see broker.extraProperties
	start           time.Time
	lateAt          time.Time
	deadline        time.Time

	// Guarded by dispatcher.mu.
	withdrawn int // messages whose callers have stopped waiting
	ctx       context.Context
	cancel    context.CancelCauseFunc

	// The answer.
	answered   bool
	version    int
	status     rocketmq.SendStatus
	staleRoute bool
	reply      remote.SendReply

	header remote.SendHeader
	parts  [][]byte
	text   *slab.Text // for the header's properties
}

func newRequest(s *session.Session, config *Config) *request {
	r := &request{session: s, text: new(slab.Text), header: remote.SendHeader{
		ProducerGroup:      s.Namespace.Wrap(config.Group),
		DefaultTopic:       names.AutoCreateTopic,
		DefaultTopicQueues: config.NewTopicQueues,
	}}
	r.reset()
	return r
}

func (r *request) reset() {
	clear(r.messages)
	clear(r.parts)
	*r = request{session: r.session, messages: r.messages[:0], ctx: r.ctx, cancel: r.cancel, header: r.header, parts: r.parts[:0], text: r.text}
	if r.ctx == nil || r.ctx.Err() != nil {
		r.ctx, r.cancel = context.WithCancelCause(context.Background())
	}
}

func (r *request) isBatch() bool { return len(r.messages) > 1 }

// isTracked reports whether the time to the answer says something of the broker.
// A oneway message gets none, and a reply is as slow as its requester is.
func (r *request) isTracked() bool {
	kind := r.messages[0].kind
	return kind != Oneway && kind != Reply
}

// do returns an error unless the broker stored the messages, or they are oneway and written.
//
// A worker gives r.ctx. A caller that makes its own request gives its context, and
// a function that withdraws its message, which is called if that context ends first.
func (r *request) do(ctx context.Context, withdraw func()) error {
	err := r.exchange(ctx, withdraw)
	if err != nil && ctx.Err() != nil && r.ctx.Err() == nil {
		withdraw()
	}
	if err == nil || r.ctx.Err() == nil || !errors.Is(err, context.Canceled) {
		return err
	}
	if errors.Is(err, remote.ErrNotSent) {
		return notSent(context.Cause(r.ctx))
	}
	return context.Cause(r.ctx)
}

func notSent(err error) error { return fmt.Errorf("%w (%w)", err, remote.ErrNotSent) }

func (r *request) exchange(ctx context.Context, withdraw func()) error {
	if err := r.prepareConnection(ctx); err != nil {
		return notSent(err)
	}
	kind := r.messages[0].kind
	if kind == Oneway {
		return r.session.Oneway(ctx, r.addr, r.command(), time.Until(r.deadline))
	}
	started, err := r.session.Start(ctx, r.addr, new(r.command()), time.Until(r.deadline))
	if err != nil {
		return err
	}
	if withdraw != nil && ctx.Done() != nil {
		if started.Await(ctx.Done(), r.ctx.Done()); ctx.Err() != nil {
			withdraw() // which ends r.ctx
		}
	}
	response, err := started.Wait(r.ctx)
	if err != nil {
		return err
	}
	r.answered, r.version = true, response.Version
	if r.status = statuses[response.Code]; r.status == 0 {
		return session.Refusal(r.addr, response)
	}
	r.staleRoute = answer.To(response).StaleRoute
	if err := response.Fields.Decode(&r.reply); kind != Reply { // a broker need not store a reply, and then names no place
		return cmp.Or(r.checkStillMaster(), session.Undecodable(r.addr, err))
	}
	return nil
}

var statuses = map[int]rocketmq.SendStatus{
	remote.Success:           rocketmq.SendOK,
	remote.FlushDiskTimeout:  rocketmq.FlushDiskTimeout,
	remote.FlushSlaveTimeout: rocketmq.FlushSlaveTimeout,
	remote.SlaveNotAvailable: rocketmq.SlaveNotAvailable,
}

// checkStillMaster looks the route up after a late acknowledgement from a broker that has replicas.
// If one of them was elected meanwhile, the old master is about to discard the messages.
func (r *request) checkStillMaster() error {
	if time.Since(r.lateAt) < slowAfter {
		return nil
	}
	replicas := func(r *route.Route, name string) map[int64]string {
		if r == nil {
			return nil
		}
		broker, _ := r.Broker(name)
		return broker.Addrs
	}
	name := r.target.broker.name
	if len(replicas(r.topic.layout.Load().route, name)) < 2 && r.ctx.Err() == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), min(slowAfter, time.Until(r.deadline)))
	defer cancel()
	_, _ = r.session.Refresh(ctx, r.topic.name) // if no name server answers, the last known route is used
	if addr, _ := r.session.SendAddr(name); addr != r.addr {
		return errReplaced
	}
	return nil
}

// prepareConnection makes the checks and the heartbeat that oneway, timer and request messages need first.
func (r *request) prepareConnection(ctx context.Context) error {
	m, name := r.messages[0], r.target.broker.name
	// No answer will tell a oneway sender that its credentials are wrong.
	if m.kind == Oneway && !r.authorized || m.timer && r.session.KnownVersion(r.addr) == 0 {
		if err := ping(ctx, r.session, r.addr, time.Until(r.deadline)); err != nil {
			return err
		}
	}
	if m.timer {
		if version := r.session.KnownVersion(r.addr); version == 0 {
			return remote.ErrConnLost
		} else if version < remote.Version500 {
			return fmt.Errorf("rocketmq: %s runs RocketMQ 4, which would deliver a timer message at once; use DelayLevel: %w", name, errors.ErrUnsupported)
		}
	}
	if m.kind == Request { // the reply is pushed only to a client that the broker knows
		return r.session.EnsureJoined(ctx, name)
	}
	return nil
}

// ping returns an error if the broker at addr is not there, not working, or denies the credentials.
func ping(ctx context.Context, s *session.Session, addr string, timeout time.Duration) error {
	response, err := s.Ping(ctx, addr, timeout)
	if meaning := answer.To(response); err == nil && (meaning.Busy || meaning.Cause == answer.AccessDenied) {
		return session.Refusal(addr, response)
	}
	return err
}

func (r *request) command() remote.Command {
	first, h := r.messages[0], &r.header
	flag, body, properties := remote.OpenBatchEntry(first.data)
	h.Topic, h.Broker, h.QueueID = r.topic.wireName, r.target.broker.name, r.to.id
	h.SysFlag, h.Flag, h.BornTimestamp, h.Batch = first.sysFlag, flag, r.start.UnixMilli(), r.isBatch()
	if !h.Batch {
		h.Properties = remote.Properties(r.text.String(properties))
		if first.kind == Reply {
			h.Topic = first.topicName
			return remote.Command{Code: remote.SendReplyMessageV2, Header: h, Body: body}
		}
		return remote.Command{Code: remote.SendMessageV2, Header: h, Body: body}
	}

	h.Properties = "" // some brokers would add them to every message
	for _, m := range r.messages {
		remote.ExtendBatchEntry(m.data, len(r.extraProperties))
		r.parts = append(r.parts, m.data, r.extraProperties)
	}
	if r.session.Config.Credentials != nil {
		// RocketMQ 4 checks no permission under the batch code, so a forbidden topic would
		// take messages whenever the sender is busy. The header alone makes it a batch.
		return remote.Command{Code: remote.SendMessageV2, Header: h, Parts: r.parts}
	}
	return remote.Command{Code: remote.SendBatchMessage, Header: h, Parts: r.parts}
}

package producer

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/route"
	"github.com/rocketmqgo/rocketmq-go/internal/sender"
	"github.com/rocketmqgo/rocketmq-go/internal/sender/middleware"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

var errNoReplies = fmt.Errorf("a proxy carries no replies to requests: %w", errors.ErrUnsupported)

// requests are the calls of Request that wait for a reply.
type requests struct {
	timeout time.Duration

	mu      sync.Mutex
	waiting map[string]chan<- reply // by correlation id
}

type reply struct {
	delivery *rocketmq.Delivery
	err      error
}

func (r *requests) expect(id string) <-chan reply {
	arrival := make(chan reply, 1)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting[id] = arrival
	return arrival
}

// take returns where the reply to a request goes, or nil. Only the first caller gets it.
func (r *requests) take(id string) chan<- reply {
	r.mu.Lock()
	defer r.mu.Unlock()
	arrival := r.waiting[id]
	delete(r.waiting, id)
	return arrival
}

// Request sends msg and waits for a consumer to answer it with [Producer.Reply],
// until ctx ends or, if ctx has no deadline, for SendMsgTimeout. If no reply
// comes, the error's Outcome is stored: the request may still be handled.
func (p *Producer) Request(ctx context.Context, msg *rocketmq.Message) (*rocketmq.Delivery, error) {
	if msg != nil && p.session.ViaProxy() {
		return nil, notStored(msg.Topic, msg.ID, errNoReplies)
	}
	deadline, bounded := ctx.Deadline()
	if !bounded {
		deadline = time.Now().Add(p.requests.timeout)
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()

	id := p.session.NewCorrelationID()
	arrival := p.requests.expect(id)
	defer p.requests.take(id)
	options := p.options
	options.Kind = sender.Request
	options.System = options.System.With(remote.PropCorrelationID, id).
		With(remote.PropReplyTo, p.session.Config.ClientID).
		With(remote.PropTTL, strconv.FormatInt(time.Until(deadline).Milliseconds(), 10))
	sent, err := p.send(ctx, middleware.Request, msg, options)
	if err != nil && (sent.Status == 0 || !errors.Is(err, rocketmq.ErrNotDurable)) {
		return nil, err
	}
	if p.session.ViaProxy() { // known only now, if this was the first send
		return nil, &rocketmq.SendError{Outcome: rocketmq.OutcomeStored, Topic: msg.Topic, MsgID: sent.MsgID, Err: errNoReplies}
	}
	p.watchReplyTopic(sent.Queue)

	select {
	case r := <-arrival:
		if err = r.err; err == nil {
			return r.delivery, nil
		}
	case <-ctx.Done():
		err = fmt.Errorf("no reply: %w", ctx.Err())
	case <-p.sender.Stopped():
		err = rocketmq.ErrClosed
	}
	return nil, &rocketmq.SendError{Outcome: rocketmq.OutcomeStored, Topic: msg.Topic, MsgID: sent.MsgID, Err: err}
}

// watchReplyTopic makes the producer known to every broker of a cluster, because
// the official clients reply through any of them.
func (p *Producer) watchReplyTopic(queue rocketmq.Queue) {
	if r := p.session.CachedRoute(queue.Topic); r != nil {
		if broker, ok := r.Broker(r.Leader(queue)); ok && p.session.CachedRoute(broker.Cluster+names.ReplySuffix) == nil {
			p.session.Watch(broker.Cluster + names.ReplySuffix)
		}
	}
}

// Reply answers a message that was sent with Request, by this or any other
// RocketMQ client. It needs no Topic in answer, and fails if the requester has gone.
func (p *Producer) Reply(ctx context.Context, request *rocketmq.Delivery, answer *rocketmq.Message) error {
	if answer == nil {
		return notStored("", "", invalid.Field("Message", "it is nil"))
	}
	if !IsRequest(request) {
		return notStored(answer.Topic, answer.ID, invalid.Field("request", "it was not sent as a request, so nobody waits for a reply"))
	}
	msg := *answer
	msg.Topic = request.System.Get(remote.PropCluster) + names.ReplySuffix
	// The broker that took the request is the one that surely knows the requester.
	broker := request.Queue.Broker
	if route.IsLogical(request.Queue) {
		r, err := p.session.Route(ctx, request.Queue.Topic)
		if err != nil {
			return notStored(msg.Topic, msg.ID, err)
		}
		broker = r.Leader(request.Queue)
	}
	options := sender.Options{Kind: sender.Reply, Via: request.Topic, Queue: &rocketmq.Queue{Broker: broker}}
	options.System = options.System.With(remote.PropMessageType, "reply")
	for _, name := range []string{remote.PropCorrelationID, remote.PropReplyTo, remote.PropTTL} {
		options.System = options.System.With(name, request.System.Get(name))
	}
	store := func(ctx context.Context, given *rocketmq.Message, options sender.Options) (rocketmq.SendResult, error) {
		return p.storeReply(ctx, msg.Topic, given, options)
	}
	var err error
	if p.chain == nil {
		_, err = store(ctx, &msg, options)
	} else {
		_, _, err = p.chain.Send(ctx, middleware.Reply, &msg, options, store)
	}
	return err
}

// storeReply sends msg to the reply topic, whatever middleware has made of its own.
func (p *Producer) storeReply(ctx context.Context, topic string, msg *rocketmq.Message, options sender.Options) (rocketmq.SendResult, error) {
	if msg != nil {
		if msg.Topic = topic; isDelayed(msg) {
			return rocketmq.SendResult{MsgID: msg.ID}, notStored(topic, msg.ID, invalid.Field("Delay", "a reply cannot be delayed"))
		}
	}
	return p.sender.Send(ctx, msg, options)
}

func isDelayed(msg *rocketmq.Message) bool {
	return msg.DelayLevel != 0 || msg.Delay != 0 || !msg.DeliverAt.IsZero()
}

// IsRequest reports whether the sender of d asked for a [Producer.Reply].
func IsRequest(d *rocketmq.Delivery) bool {
	return d != nil && d.Queue.Broker != "" && d.System.Get(remote.PropReplyTo) != "" &&
		d.System.Get(remote.PropCorrelationID) != "" && d.System.Get(remote.PropCluster) != ""
}

// takeReply serves a broker that pushes a reply. One that comes late or twice is dropped.
func (p *Producer) takeReply(broker string, push remote.Command) remote.Command {
	var header remote.PushReplyHeader
	if err := push.Fields.Decode(&header); err != nil {
		return remote.Command{Code: remote.SystemError, Remark: err.Error()}
	}
	if arrival := p.requests.take(header.Properties.Get(remote.PropCorrelationID)); arrival != nil {
		delivery, err := p.session.Decoder.One(&remote.Record{
			Topic: header.Topic, QueueID: header.QueueID, Flag: header.Flag, SysFlag: header.SysFlag,
			BornTimestamp: header.BornTimestamp, BornHost: parseHost(header.BornHost),
			StoreTimestamp: header.StoreTimestamp, StoreHost: parseHost(header.StoreHost),
			Body: push.Body, Properties: header.Properties,
		}, broker)
		delivery.OffsetMsgID = "" // a reply is pushed before it is stored
		arrival <- reply{delivery, err}
	}
	return remote.Command{Code: remote.Success}
}

// parseHost reads an address as Java prints it, which may have "name/" in front, and IPv6 without brackets.
func parseHost(text string) netip.AddrPort {
	host, _ := netip.ParseAddrPort(route.Bracket(text[strings.LastIndexByte(text, '/')+1:]))
	return host
}

package broker

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Request is a request that has reached a node. Its Code is one of package
// remote's, and Fields.Decode gives its header.
type Request struct {
	remote.Command

	Node       string         // such as "broker-a" or "namesrv"
	ClientAddr netip.AddrPort // tells connections apart
}

// Topic returns the topic in the request's header, or "".
func (r *Request) Topic() string { return cmp.Or(r.Fields.Get("topic"), r.Fields.Get("b")) }

// IsSend reports whether the request sends messages, in any of its forms.
func (r *Request) IsSend() bool {
	return r.Code == remote.SendMessage || r.Code == remote.SendMessageV2 || r.Code == remote.SendBatchMessage
}

// Handler answers a request. A nil reply leaves it unanswered, and an error
// closes its connection. The context ends when the node does.
type Handler func(ctx context.Context, request *Request) (*remote.Command, error)

// Interceptor stands between a node and its requests. It may watch, change,
// delay or answer them, and next does the node's own work. It runs on many
// goroutines at once; if it waits, it must give up when ctx ends.
type Interceptor func(ctx context.Context, request *Request, next Handler) (*remote.Command, error)

func chain(interceptors []*Interceptor, handler Handler) Handler {
	for _, interceptor := range interceptors {
		next := handler
		handler = func(ctx context.Context, request *Request) (*remote.Command, error) {
			return (*interceptor)(ctx, request, next)
		}
	}
	return handler
}

// When picks the requests that a fault applies to. The zero value picks them all.
type When struct {
	Node  string // only requests to this node
	Topic string // only those with this topic in their header
	Sends bool   // only sends; with Codes, sends as well
	Codes []int  // only these request codes
	Times int    // only the first so many
}

func (w *When) matches(r *Request) bool {
	anyCode := !w.Sends && len(w.Codes) == 0
	return (w.Node == "" || w.Node == r.Node) && (w.Topic == "" || w.Topic == r.Topic()) &&
		(anyCode || w.Sends && r.IsSend() || slices.Contains(w.Codes, r.Code))
}

// Fault is an injected fault.
type Fault struct {
	hits   atomic.Int64
	limit  int64
	remove func()
}

// Hits returns how many requests the fault has applied to.
func (f *Fault) Hits() int { return int(min(f.hits.Load(), f.limit)) }

// Remove ends the fault.
func (f *Fault) Remove() { f.remove() }

var errDropped = errors.New("connection dropped by a fault")

// Refuse answers with a response code and does no work.
func Refuse(code int, remark string) Interceptor {
	return func(context.Context, *Request, Handler) (*remote.Command, error) {
		return &remote.Command{Code: code, Remark: remark}, nil
	}
}

// Busy refuses as an overloaded broker does.
func Busy() Interceptor {
	return Refuse(remote.SystemBusy, "[TIMEOUT_CLEAN_QUEUE]broker busy, start flow control for a while")
}

// Slow does the work after a delay, even if the client has given up by then.
func Slow(delay time.Duration) Interceptor {
	return func(ctx context.Context, request *Request, next Handler) (*remote.Command, error) {
		if !backoff.Sleep(ctx, delay) {
			return nil, ctx.Err()
		}
		return next(ctx, request)
	}
}

// Hang does no work and never answers.
func Hang() Interceptor {
	return func(context.Context, *Request, Handler) (*remote.Command, error) {
		return nil, nil //nolint:nilnil // no reply
	}
}

// DropConnection does no work and closes the connection.
func DropConnection() Interceptor {
	return func(context.Context, *Request, Handler) (*remote.Command, error) { return nil, errDropped }
}

// LoseReply does the work, such as storing a message, and then closes the
// connection instead of answering.
func LoseReply() Interceptor {
	return func(ctx context.Context, request *Request, next Handler) (*remote.Command, error) {
		_, err := next(ctx, request)
		return nil, cmp.Or(err, errDropped)
	}
}

// Package middleware runs the application's send middleware around a sender.
//
// Middleware is written as blocking code: it calls next, and gets the result. A caller
// that waits for one message runs it on its own goroutine. For SendAsync and
// SendBatch each message's middleware gets a goroutine, and hands the message
// back to the caller when it calls next. The caller queues it, so order is kept.
package middleware

import (
	"context"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/sender"
)

// SendFunc is producer.SendFunc.
type SendFunc = func(context.Context, *rocketmq.Message) (rocketmq.SendResult, error)

// StoreFunc is what lies behind the innermost middleware, such as [sender.Sender.Send].
type StoreFunc = func(context.Context, *rocketmq.Message, sender.Options) (rocketmq.SendResult, error)

// Mode is a way to send.
type Mode string

// The modes, which package producer describes.
const (
	Sync        Mode = "sync"
	Async       Mode = "async"
	Oneway      Mode = "oneway"
	Batch       Mode = "batch"
	Transaction Mode = "transaction"
	Request     Mode = "request"
	Reply       Mode = "reply"
)

var errForeignContext = invalid.Field("Middleware", "it must give next the context that it got, or one made from it, as by context.WithoutCancel")

// Chain is a producer's middleware. It is safe for concurrent use.
type Chain struct {
	sender    *sender.Sender
	timeout   time.Duration // of a send
	outermost SendFunc
}

// Wrap puts middleware together, the first outermost. The result needs [NewChain].
func Wrap[M ~func(SendFunc) SendFunc](middleware []M) (SendFunc, error) {
	send := innermost
	for i, m := range slices.Backward(middleware) {
		if m == nil {
			return nil, invalid.Fieldf("Middleware", "entry %d is nil", i)
		}
		if send = m(send); send == nil {
			return nil, invalid.Fieldf("Middleware", "entry %d returned nil", i)
		}
	}
	return send, nil
}

// NewChain returns a chain that sends through s.
func NewChain(s *sender.Sender, timeout time.Duration, wrapped SendFunc) *Chain {
	return &Chain{sender: s, timeout: timeout, outermost: wrapped}
}

// callKey finds the call in a context. Middleware is put together only once, so
// that it can have state, and the context is all that passes through it.
type callKey struct{}

func innermost(ctx context.Context, msg *rocketmq.Message) (rocketmq.SendResult, error) {
	c, ok := ctx.Value(callKey{}).(*call)
	if !ok {
		return rocketmq.SendResult{}, errForeignContext
	}
	return c.next(ctx, msg)
}

// ModeOf returns the mode of the send whose middleware was given ctx.
func ModeOf(ctx context.Context) (Mode, bool) {
	if c, ok := ctx.Value(callKey{}).(*call); ok {
		return c.mode, true
	}
	return "", false
}

// Send runs the middleware around store, and returns the message as store got it, or nil. msg must not be nil.
func (ch *Chain) Send(ctx context.Context, mode Mode, msg *rocketmq.Message, options sender.Options, store StoreFunc) (*rocketmq.Message, rocketmq.SendResult, error) {
	c := ch.newCall(mode, msg, options)
	c.store = store
	c.run(ctx)
	return c.final.msg, c.final.result, c.final.err
}

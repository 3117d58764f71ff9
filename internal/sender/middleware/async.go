package middleware

import (
	"context"
	"errors"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sender"
)

// backgroundCall is a call whose middleware runs on a goroutine of its own.
type backgroundCall struct {
	*call
	handOffs chan handOff  // from next to the caller of SendAsync or SendBatch
	released chan struct{} // closed when that caller takes no more
	done     chan struct{} // closed when final is set
}

// handOff is a message for the caller to queue. next waits for its outcome.
type handOff struct {
	sender.Part
	outcome chan attempt
}

func (h handOff) answer(result rocketmq.SendResult, err error) {
	h.outcome <- attempt{result: result, err: err}
}

// start runs the middleware. Once the call is released, next uses resend.
func (c *call) start(ctx context.Context, resend StoreFunc) *backgroundCall {
	b := &backgroundCall{call: c, handOffs: make(chan handOff), released: make(chan struct{}), done: make(chan struct{})}
	c.store = func(ctx context.Context, msg *rocketmq.Message, options sender.Options) (rocketmq.SendResult, error) {
		h := handOff{sender.Part{Context: ctx, Message: msg, Options: options}, make(chan attempt, 1)}
		select {
		case b.handOffs <- h:
			a := <-h.outcome
			return a.result, a.err
		case <-b.released:
			return resend(ctx, msg, options)
		}
	}
	go func() {
		defer close(b.done)
		sender.AsCallback(func() { c.run(ctx) })
	}()
	return b
}

func (b *backgroundCall) wait() (rocketmq.SendResult, error) {
	<-b.done
	return b.final.result, b.final.err
}

// SendAsync returns when the sender has accepted the message, or the middleware has returned. msg must not be nil.
// The message keeps its room among the pending ones until the middleware and callback have returned.
func (ch *Chain) SendAsync(ctx context.Context, msg *rocketmq.Message, options sender.Options, callback func(rocketmq.SendResult, error)) error {
	c := ch.newCall(Async, msg, options).start(ctx, ch.resendAsync)
	defer close(c.released)
	for {
		select {
		case h := <-c.handOffs:
			h.Options.Conclude = func(result rocketmq.SendResult, err error) (rocketmq.SendResult, error) {
				h.answer(result, err)
				return c.wait()
			}
			err := ch.sender.SendAsync(h.Context, h.Message, &h.Options, callback)
			if err == nil {
				return nil
			}
			failure, _ := errors.AsType[*rocketmq.SendError](err)
			h.answer(rocketmq.SendResult{MsgID: failure.MsgID}, err) // the middleware may try another message
		case <-c.done:
			if c.final.err != nil {
				return c.final.err
			}
			return ch.sender.CallBack(ctx, c.topic, c.final.result, callback)
		}
	}
}

// resendAsync outlives ctx, which bounds an async send only until it is accepted. Shutdown lets it finish.
func (ch *Chain) resendAsync(ctx context.Context, msg *rocketmq.Message, options sender.Options) (rocketmq.SendResult, error) {
	options.Admitted = true
	return ch.sender.Send(context.WithoutCancel(ctx), msg, options)
}

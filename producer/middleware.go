package producer

import (
	"context"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sender/middleware"
)

// SendFunc sends one message, and waits for its outcome.
type SendFunc = func(ctx context.Context, msg *rocketmq.Message) (rocketmq.SendResult, error)

// Middleware wraps the send of each message, however it is sent. It is called once,
// by [New], and the function that it returns from many goroutines.
//
// That function gets a copy of the message, with its ID filled in and Properties that are
// never nil. It may change the copy, refuse it by returning an error, or call next
// again. next needs ctx, or a context made from it. It checks the message, runs the
// hooks, and returns after all the producer's retries, for an async send too.
//
// An error becomes a [rocketmq.SendError] whose Outcome says what next has done:
// "not stored" if it was never called. A panic is reported. It fails the
// send if next was not called, and otherwise leaves next's result standing.
type Middleware func(next SendFunc) SendFunc

// Mode is a way to send.
type Mode string

// The modes, one for each method that sends.
const (
	ModeSync        = Mode(middleware.Sync)
	ModeAsync       = Mode(middleware.Async)
	ModeOneway      = Mode(middleware.Oneway) // next returns no status, as the broker does not answer
	ModeBatch       = Mode(middleware.Batch)
	ModeTransaction = Mode(middleware.Transaction) // next stores the hidden message, whose ID must not change
	ModeRequest     = Mode(middleware.Request)     // next returns before the reply comes
	ModeReply       = Mode(middleware.Reply)       // it goes to its requester, whatever its Topic
)

// ModeOf returns how the message is being sent, for the [Middleware] that was given ctx.
func ModeOf(ctx context.Context) (mode Mode, ok bool) {
	inChain, ok := middleware.ModeOf(ctx)
	return Mode(inChain), ok
}

package middleware

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/sender"
)

var (
	errNotSent  = invalid.Field("Middleware", "it returned no error and did not send the message, which a transaction or a request needs")
	errTooLate  = invalid.Field("Middleware", "it called next after it had returned")
	errNoReturn = errors.New("the middleware ended its goroutine")
)

// call is one message's way through the middleware.
type call struct {
	chain   *Chain
	mode    Mode
	options sender.Options
	store   StoreFunc

	msg       *rocketmq.Message // the middleware's own copy
	topic, id string            // before the middleware has changed them

	mu       sync.Mutex // middleware may call next on other goroutines
	inNext   int
	furthest *attempt // the call of next that came nearest to storing the message
	returned bool

	final attempt // set when run returns
}

// attempt is a message and how its send ended.
type attempt struct {
	msg    *rocketmq.Message
	result rocketmq.SendResult
	err    error
}

func (a *attempt) outcome() rocketmq.Outcome {
	if a == nil {
		return rocketmq.OutcomeNotStored
	}
	if failure, ok := errors.AsType[*rocketmq.SendError](a.err); ok {
		return failure.Outcome
	}
	if a.result.Status == 0 { // one-way
		return rocketmq.OutcomeUnknown
	}
	return rocketmq.OutcomeStored
}

// nearness ranks outcomes by how near they are to a stored message.
var nearness = [...]int{rocketmq.OutcomeNotStored: 0, rocketmq.OutcomeUnknown: 1, rocketmq.OutcomeStored: 2}

// newCall copies the body too: middleware may write to it, and may still have it after SendAsync has returned.
func (ch *Chain) newCall(mode Mode, msg *rocketmq.Message, options sender.Options) *call {
	own := msg.Clone()
	if own.ID == "" {
		own.ID = ch.sender.IDs.Next(time.Now())
	}
	if own.Properties == nil {
		own.Properties = map[string]string{}
	}
	return &call{chain: ch, mode: mode, options: options, msg: own, topic: own.Topic, id: own.ID}
}

// run is the one place that calls the application's middleware.
func (c *call) run(ctx context.Context) {
	var result rocketmq.SendResult
	var err error
	cutOff := errNoReturn // as t.Fatal does
	defer func() { c.final = c.conclude(result, err, cutOff) }()
	cutOff = c.chain.sender.Session.Guard(func() { result, err = c.chain.outermost(context.WithValue(ctx, callKey{}, c), c.msg) })
}

// next is what the innermost middleware calls.
func (c *call) next(ctx context.Context, msg *rocketmq.Message) (rocketmq.SendResult, error) {
	c.mu.Lock()
	if c.returned { // the caller may have been told that it is not stored
		c.mu.Unlock()
		return c.refuse(errTooLate)
	}
	c.inNext++
	c.mu.Unlock()

	a := new(attempt)
	if msg != nil {
		a.msg = new(*msg) // middleware may change msg for another call
	}
	a.result, a.err = c.store(ctx, a.msg, c.optionsFor(msg))

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inNext--; nearness[a.outcome()] >= nearness[c.furthest.outcome()] {
		c.furthest = a
	}
	return a.result, a.err
}

// optionsFor moves a pinned message whose topic has changed to the same queue of its new topic.
func (c *call) optionsFor(msg *rocketmq.Message) sender.Options {
	options := c.options
	if q := options.Queue; q != nil && msg != nil && q.Topic == c.topic {
		options.Queue = &rocketmq.Queue{Topic: msg.Topic, Broker: q.Broker, ID: q.ID}
	}
	return options
}

// conclude turns what the middleware returned, or else why it was cut off, into
// what the caller gets. Whatever the middleware says, an error's Outcome is true.
func (c *call) conclude(result rocketmq.SendResult, err, cutOff error) attempt {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.returned = true
	final, outcome := *cmp.Or(c.furthest, &attempt{}), c.furthest.outcome()
	if c.inNext > 0 && outcome == rocketmq.OutcomeNotStored {
		outcome = rocketmq.OutcomeUnknown
	}
	switch {
	case cutOff != nil && c.furthest != nil: // the result of next stands
	case cutOff != nil:
		final.err = cutOff
	case err != nil:
		final.err = err
	case c.mode != Transaction && c.mode != Request:
		final.result, final.err = result, nil
	case c.furthest == nil:
		final.err = errNotSent
	}
	final.result.MsgID = cmp.Or(final.result.MsgID, c.id)
	if isNexts := c.furthest != nil && final.err == c.furthest.err && outcome == c.furthest.outcome(); final.err != nil && !isNexts { //nolint:errorlint // one that wraps it needs a SendError around it
		topic := c.topic
		if final.msg != nil {
			topic = final.msg.Topic
		}
		final.err = &rocketmq.SendError{Outcome: outcome, Topic: topic, MsgID: final.result.MsgID, Err: final.err}
	}
	return final
}

// refuse is the answer of next when it does not send.
func (c *call) refuse(err error) (rocketmq.SendResult, error) {
	return rocketmq.SendResult{MsgID: c.id}, &rocketmq.SendError{Outcome: rocketmq.OutcomeNotStored, Topic: c.topic, MsgID: c.id, Err: err}
}

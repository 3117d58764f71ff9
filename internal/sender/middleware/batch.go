package middleware

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sender"
)

// gatherPatience is how long a batch waits for one message's middleware before it sends what it has
// gathered. That middleware may be waiting for the earlier messages to end, as under a semaphore.
const gatherPatience = 5 * time.Millisecond

// batch runs the middleware of its messages in turn, each up to its call of next, and sends them together.
type batch struct {
	chain    *Chain
	ctx      context.Context
	options  sender.Options
	gathered []gathered

	latest map[orderKey]*backgroundCall
	failed map[orderKey]error // what the later messages of a key fail with
}

type gathered struct {
	handOff
	key orderKey // before the middleware
}

type orderKey struct{ topic, shardingKey string }

func keyOf(msg *rocketmq.Message) orderKey {
	if msg == nil || msg.ShardingKey == "" {
		return orderKey{}
	}
	return orderKey{msg.Topic, msg.ShardingKey}
}

// SendBatch is [sender.Sender.SendBatch] through the middleware.
func (ch *Chain) SendBatch(ctx context.Context, msgs []*rocketmq.Message, options sender.Options, each func(int, rocketmq.SendResult, error)) {
	b := &batch{chain: ch, ctx: ctx, options: options, latest: map[orderKey]*backgroundCall{}, failed: map[orderKey]error{}}
	outcomes := make([]func() (rocketmq.SendResult, error), len(msgs))
	for i, msg := range msgs {
		outcomes[i] = b.add(msg)
	}
	b.send()
	for i, outcome := range outcomes {
		result, err := outcome()
		each(i, result, err)
	}
}

// add gathers msg, unless it fails first. It returns a function that waits for its outcome.
func (b *batch) add(msg *rocketmq.Message) func() (rocketmq.SendResult, error) {
	if msg == nil {
		return func() (rocketmq.SendResult, error) { return b.chain.sender.Send(b.ctx, nil, b.options) } // which refuses it
	}
	key := keyOf(msg)
	own := b.chain.newCall(Batch, msg, b.options)
	c := own.start(b.ctx, b.resendAfter(own, b.latest[key]))
	defer close(c.released)
	if key != (orderKey{}) {
		b.latest[key] = c
	}
	for patience := time.After(gatherPatience); ; {
		select {
		case <-patience:
			b.send()
		case h := <-c.handOffs:
			if err := cmp.Or(b.failed[key], b.failed[keyOf(h.Message)]); err != nil {
				h.answer(c.refuse(err))
			} else {
				b.gathered = append(b.gathered, gathered{h, key})
			}
			return c.wait
		case <-c.done:
			b.noteOutcome(key, c.final.result, c.final.err)
			return c.wait
		}
	}
}

func (b *batch) send() {
	parts := make([]sender.Part, len(b.gathered))
	for i, g := range b.gathered {
		parts[i] = g.Part
	}
	b.chain.sender.SendParts(b.ctx, parts, func(i int, result rocketmq.SendResult, err error) {
		g := b.gathered[i]
		b.noteOutcome(g.key, result, err)
		b.noteOutcome(keyOf(g.Message), result, err)
		g.answer(result, err)
	})
	b.gathered = nil
}

func (b *batch) noteOutcome(key orderKey, result rocketmq.SendResult, err error) {
	if stopsKey(result, err) && key != (orderKey{}) && b.failed[key] == nil {
		b.failed[key] = sender.KeyFailed(result.MsgID, err)
	}
}

// stopsKey reports whether later messages would overtake this one.
func stopsKey(result rocketmq.SendResult, err error) bool { return err != nil && result.Status == 0 }

// resendAfter keeps middleware that calls next again from overtaking the previous message of its key, which may be nil.
func (b *batch) resendAfter(c *call, previous *backgroundCall) StoreFunc {
	if previous == nil {
		return b.chain.sender.Send
	}
	return func(ctx context.Context, msg *rocketmq.Message, options sender.Options) (rocketmq.SendResult, error) {
		wait, cancel := context.WithTimeout(ctx, b.chain.timeout)
		defer cancel()
		select {
		case <-previous.done:
			if stopsKey(previous.final.result, previous.final.err) {
				return c.refuse(sender.KeyFailed(previous.id, previous.final.err))
			}
			return b.chain.sender.Send(ctx, msg, options)
		case <-wait.Done():
			return c.refuse(fmt.Errorf("waiting for the previous message of its key: %w", wait.Err()))
		}
	}
}

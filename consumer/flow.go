package consumer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
)

// budget bounds the bytes that all queues hold, and the replies that are on their way.
type budget struct {
	limit   int
	used    int
	waiters []*owner // served in order, so that no queue starves
}

func (b *budget) free(bytes int) {
	if b.used -= bytes; len(b.waiters) > 0 && b.used < b.limit {
		b.waiters[0].room.Notify()
	}
}

// reserve reports whether it is o's turn and there is room. If not, o is in line.
func (b *budget) reserve(o *owner, bytes int) bool {
	if b.used >= b.limit || len(b.waiters) > 0 && b.waiters[0] != o {
		if !slices.Contains(b.waiters, o) {
			b.waiters = append(b.waiters, o)
		}
		return false
	}
	b.used += bytes
	b.leave(o)
	return true
}

func (b *budget) leave(o *owner) {
	if i := slices.Index(b.waiters, o); i >= 0 {
		b.waiters = slices.Delete(b.waiters, i, i+1)
		b.free(0)
	}
}

// hasRoomLocked is computed from what the window really holds. The share of
// the bytes keeps a stuck queue from using up the others', and a paused one takes no more.
func (o *owner) hasRoomLocked() bool {
	return !o.isPaused && o.heldLocked() < o.queueLimit && len(o.window.entries) < o.spanLimit && o.bytes <= o.shareLocked()
}

// heldLocked leaves out what a pull consumer has handed over.
func (o *owner) heldLocked() int {
	if o.pushes {
		return o.window.unsettled()
	}
	return o.window.count[waiting]
}

func (o *owner) shareLocked() int { return o.budget.limit / max(len(o.owners), 1) }

// allowance is how many bytes one reply may become: what is left of the queue's
// share, or else as much as a reply takes that is not compressed.
func (o *owner) allowance(replySize, messages int) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	plain := max(replySize, usualReplySize) + messages*deliveryOverhead
	return min(max(o.shareLocked()-o.bytes, plain), o.budget.limit)
}

func (o *owner) freeLocked(bytes int) {
	o.bytes -= bytes
	o.budget.free(bytes)
	if o.blocked && o.window != nil && o.hasRoomLocked() {
		o.room.Notify()
	}
}

var errStillFull = errors.New("the queue's buffer stays full")

// awaitRoom reserves bytes for one pull. It gives up with errStillFull when the
// queue's own limits have held it for a while.
func (o *owner) awaitRoom(ctx context.Context, bytes int) error {
	var tooLong <-chan time.Time
	var oldest *entry
	for {
		o.mu.Lock()
		o.blocked = !o.hasRoomLocked()
		if o.blocked || ctx.Err() != nil {
			o.budget.leave(o)
		} else if o.budget.reserve(o, bytes) {
			o.mu.Unlock()
			return nil
		}
		if !o.blocked {
			tooLong = nil
		} else if tooLong == nil {
			tooLong, oldest = time.After(pullHold), o.window.oldest()
		}
		o.filling = false
		o.scheduleLocked()
		o.mu.Unlock()

		select {
		case <-o.room:
		case <-tooLong:
			o.noticeStuck(oldest)
			return errStillFull
		case <-ctx.Done():
			o.locked(func() { o.budget.leave(o) })
			return ctx.Err()
		}
	}
}

// noticeStuck reports, once, a started message that a full buffer has waited behind all along.
func (o *owner) noticeStuck(suspect *entry) {
	o.mu.Lock()
	w := o.window
	stuck := suspect != nil && suspect == w.oldest() && suspect != o.stuckOn && suspect.offset <= w.highestStarted &&
		!o.isPaused && (o.pushes || len(w.entries) >= o.spanLimit)
	if stuck {
		o.stuckOn = suspect
	}
	cause := o.retryErr
	o.mu.Unlock()
	if stuck {
		o.session.Report(rocketmq.Event{Kind: rocketmq.EventQueueStuck, Queue: o.queue, Offset: suspect.offset, MsgID: suspect.id, Err: cause})
	}
}

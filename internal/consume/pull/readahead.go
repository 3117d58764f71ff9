package pull

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// pullsInOneWrite is how many pulls are worth gathering, so that they share a write to the socket.
const pullsInOneWrite = 8

// readAhead makes a fetcher's pulls while its queue has a backlog. It keeps as many
// under way as the stride allows and the buffer has room for, and takes their answers in order.
type readAhead struct {
	fetcher  *fetcher
	turns    *semaphore.Weighted // of the broker
	stride   stride
	underWay []sentPull // by offset
}

// sentPull is a pull for messages that are known to exist.
type sentPull struct {
	pending session.PendingPull
	offset  int64
	asked   time.Time
	weight  int64 // in the broker's turns
}

// plan returns how many pulls may go out together, and the memory that they may need.
func (a *readAhead) plan() (pulls, bytes int) {
	f := a.fetcher
	spareMessages, spareBytes := f.source.spare()
	if pulls = a.pullsWithin(spareMessages, spareBytes); pulls > 1 {
		return pulls, pulls * a.replySize()
	}
	return 1, max(min(f.config.PullBatch*f.messageSize, max(spareBytes, usualReplySize)), f.messageSize)
}

// pullsWithin returns how many pulls may be under way if there is so much room for their answers.
func (a *readAhead) pullsWithin(messages, bytes int) int {
	s := &a.stride
	if s.pulls == 1 {
		return 1
	}
	unasked := int(min((a.fetcher.end-a.nextUnasked())/s.offsets, maxPullsAhead))
	return min(s.pulls, messages/s.messages, bytes/a.replySize(), len(a.underWay)+unasked)
}

// nextUnasked returns the offset for a pull after those that are under way.
func (a *readAhead) nextUnasked() int64 {
	if len(a.underWay) == 0 {
		return a.fetcher.request.Offset
	}
	return max(a.underWay[len(a.underWay)-1].offset+a.stride.offsets, a.fetcher.request.Offset)
}

// replySize is the memory that the next reply takes, if it is like the last.
func (a *readAhead) replySize() int { return a.stride.messages * a.fetcher.messageSize }

// turnWeight is what one of so many pulls under way takes of the broker's turns. Only a lone pull's size is unknown.
func (a *readAhead) turnWeight(pulls int) int64 {
	if pulls == 1 {
		return usualReplySize
	}
	return int64(min(max(a.replySize(), leastTurnWeight), usualReplySize))
}

// run sends count pulls at once, each at the offset that the one before is expected to reach. It takes
// in their answers and sends further pulls, until one misses or room runs out. It returns the last that it heeded.
func (a *readAhead) run(ctx context.Context, count int) (last session.PullResponse, err error) {
	f := a.fetcher
	weight := a.turnWeight(count)
	if err := a.turns.Acquire(ctx, int64(count)*weight); err != nil {
		return last, err
	}
	err = a.send(ctx, count, weight)
	for useful := err == nil; len(a.underWay) > 0; {
		if useful {
			err = a.sendMore(ctx)
			useful = err == nil
		}
		sent := a.underWay[0]
		a.underWay = slices.Delete(a.underWay, 0, 1)
		pulled, pullErr := sent.pending.Wait(ctx)
		switch {
		case pulled.Reset: // it is said only once, so it counts even after a miss
			last, err, useful = pulled, nil, false
		case useful && (sent.offset == f.request.Offset || sent.offset < f.request.Offset && pulled.Code != remote.PullOffsetMoved):
			last, err = pulled, pullErr
			if useful = err == nil && !f.isOffCourse(pulled); useful {
				err = f.takeIn(ctx, &pulled, sent.offset, sent.asked)
				useful = err == nil && ctx.Err() == nil && !f.trimmed
			}
		default:
			useful = false
		}
		a.turns.Release(sent.weight)
	}
	return last, err
}

// sendMore adds to the pulls that are under way. It waits no longer than for the first one's answer.
func (a *readAhead) sendMore(ctx context.Context) error {
	f := a.fetcher
	if a.stride.pulls == 1 {
		return nil
	}
	if gap := a.underWay[0].offset - f.request.Offset; gap > 0 { // the last pull fell short
		// A gap of several pulls would be closed one round trip at a time, so it is quicker to begin again.
		if weight := a.turnWeight(a.stride.pulls); gap <= a.stride.offsets && a.turns.TryAcquire(weight) {
			return a.sendAt(ctx, 0, f.request.Offset, weight)
		}
		return nil
	}
	least := min(len(a.underWay), pullsInOneWrite)
	if len(a.underWay)+least > a.stride.pulls || f.request.MaxMessages < f.config.PullBatch {
		return nil
	}
	// The room is often taken by the last answers, which quick handlers are done with long before the next comes.
	allTaken := f.source.whenAllTaken()
	if sent, err := a.sendIfRoom(ctx, least); sent || allTaken == nil {
		return err
	}
	select {
	case <-allTaken:
		_, err := a.sendIfRoom(ctx, least)
		return err
	case <-a.underWay[0].pending.Done():
	case <-ctx.Done():
	}
	return nil
}

// sendIfRoom sends as many pulls as have room and a turn at once, unless that is fewer than least.
func (a *readAhead) sendIfRoom(ctx context.Context, least int) (sent bool, err error) {
	pulls := a.pullsWithin(a.fetcher.source.spare())
	count, weight := pulls-len(a.underWay), a.turnWeight(pulls)
	if count < least || !a.fetcher.source.reserveAhead(pulls*a.replySize()) || !a.turns.TryAcquire(int64(count)*weight) {
		return false, nil
	}
	return true, a.send(ctx, count, weight)
}

// send starts count pulls after those that are under way. Each has its turn already.
func (a *readAhead) send(ctx context.Context, count int, weight int64) (err error) {
	for ; count > 0 && err == nil; count-- {
		err = a.sendAt(ctx, len(a.underWay), a.nextUnasked(), weight)
	}
	a.turns.Release(int64(count) * weight)
	return err
}

// sendAt starts a pull that has its turn already, and puts it at that index of those under way.
func (a *readAhead) sendAt(ctx context.Context, index int, offset, weight int64) error {
	request, now := a.fetcher.request, time.Now()
	request.Offset = offset
	pending, err := a.fetcher.env.Session.StartPull(ctx, request)
	if err != nil {
		a.turns.Release(weight)
		return err
	}
	a.underWay = slices.Insert(a.underWay, index, sentPull{pending, offset, now, weight})
	return nil
}

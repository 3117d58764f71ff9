package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	// pullHold is short because RocketMQ 5 tells of an offset reset only in the
	// answer to a pull. It is just under the broker's 5 s sweep of held pulls.
	pullHold = 4 * time.Second

	// usualReplySize is a broker's cap on one pull, unless a single message is larger.
	usualReplySize = 256 << 10

	// probeTag makes a pull that brings no messages.
	probeTag = "__ROCKETMQ_GO_PROBE__"
)

// fetcher pulls one queue into one window, by one set of subscriptions.
type fetcher struct {
	*owner
	into          *window
	subs          subscriptions
	request       session.PullRequest
	behind        bool // the queue is thought to have messages that we lack
	replySize     int
	pace          backoff.Backoff
	undecodableAt int64 // the offset that has been reported, plus 1
	skips         skipTally
	trail         trail
	stride        stride
	records       remote.RecordDecoder
}

func (o *owner) fetchLoop() {
	for o.holding.Err() == nil {
		ctx, interrupt := context.WithCancel(o.holding)
		o.mu.Lock()
		o.interruptFetch = interrupt
		f := &fetcher{
			owner: o, into: o.window, subs: o.active, behind: true, replySize: usualReplySize, trail: o.trail,
			request: session.PullRequest{Group: o.group, Queue: o.queue, Offset: o.window.next, MaxMessages: o.pullBatch},
			pace:    backoff.Backoff{Min: 50 * time.Millisecond, Max: time.Second},
		}
		o.mu.Unlock()
		if sub := f.subs[o.queue.Topic]; sub != nil {
			f.request.Expression, f.request.ExpressionType = sub.filter.String(), sub.filter.kind()
		}
		for ctx.Err() == nil {
			if err := f.step(ctx); err != nil && ctx.Err() == nil {
				f.recoverFrom(ctx, err)
			}
		}
		f.reportSkips()
		interrupt()
	}
}

// interruptFetchLocked drops the pull that is under way, after a seek or a change of filter.
func (o *owner) interruptFetchLocked() {
	if o.interruptFetch != nil {
		o.interruptFetch()
	}
}

func (f *fetcher) step(ctx context.Context) error {
	// A long poll reserves nothing, or idle queues would use up the budget.
	request, each := f.request, 0
	if f.behind {
		each = f.replySize
	} else {
		request.Hold = pullHold
	}
	pulls := 1 + f.pullsAhead()
	if err := f.awaitRoom(ctx, pulls*each); errors.Is(err, errStillFull) {
		return f.probe(ctx)
	} else if err != nil {
		return err
	}

	asked := time.Now()
	last, err := f.pullInARow(ctx, request, pulls, asked)
	f.locked(func() { f.budget.free(pulls * each) })
	switch {
	case err != nil:
		return err
	case f.isOffCourse(last):
		return f.correctCourse(ctx, last)
	case f.request.Offset > request.Offset:
		f.pace.Reset()
	case time.Since(asked) < time.Second && (f.behind || request.Hold > 0):
		f.pace.Wait(ctx) // the broker neither moves us on nor holds the pull
	}
	return nil
}

// isOffCourse reports whether an answer calls for correctCourse, and so must not be digested.
func (f *fetcher) isOffCourse(pulled session.PullResponse) bool {
	return pulled.Code == remote.PullOffsetMoved || f.trail.isInDoubt(pulled)
}

func (f *fetcher) correctCourse(ctx context.Context, pulled session.PullResponse) error {
	if !pulled.Reset && f.trail.isInDoubt(pulled) {
		return f.retrace(ctx, pulled)
	}
	f.moved(ctx, pulled)
	return nil
}

// digest takes in the answer to a pull at the fetcher's offset.
func (f *fetcher) digest(ctx context.Context, pulled session.PullResponse, asked time.Time) (err error) {
	var entries []entry
	next := pulled.NextOffset
	if pulled.Code == remote.Success {
		if entries, next, err = f.decode(pulled); err != nil {
			return err
		}
		f.replySize = len(pulled.Records)
	}

	next = max(next, f.request.Offset) // a slave that lags may answer with less
	f.behind = next < pulled.MaxOffset
	f.trail.chosen = f.trail.chosen && next > pulled.MaxOffset
	f.learnStride(int(next-f.request.Offset), entries)
	f.accept(ctx, entries, next, pulled.MaxOffset, asked)
	f.request.Offset, f.request.Replica = next, pulled.SuggestedBrokerID
	return nil
}

// accept adds a pull's messages to the window, unless the pull was interrupted.
func (f *fetcher) accept(ctx context.Context, entries []entry, next, maxOffset int64, asked time.Time) {
	now := time.Now()
	f.mu.Lock()
	defer f.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	for i := range entries {
		e := &entries[i]
		e.arrived = now
		f.bytes += e.size
		f.budget.used += e.size
		if f.into.add(e); e.state == sendingBack {
			f.giveUpLocked(e, &verdict{cause: rocketmq.ErrCorrupt, deadLetter: true})
		}
	}
	f.topicRates.pulled(now, len(entries), now.Sub(asked))
	f.into.next, f.maxOffset, f.lastPull, f.fetchErr = next, maxOffset, now, nil
	f.owner.trail = f.trail
	f.fitHeadroomLocked(maxOffset - next)
	f.filling = f.behind && len(entries) > 0 // no batch waits through a backlog that the filter leaves out
	f.dirty.Notify()
	f.scheduleLocked()
}

// probe keeps a queue that is not fetching in touch with its broker. A reset
// past a stuck message would otherwise never be heard.
func (f *fetcher) probe(ctx context.Context) error {
	request := f.request
	request.Expression, request.ExpressionType = probeTag, remote.ExpressionTag
	pulled, err := f.session.Pull(ctx, request)
	if err != nil {
		return err
	}
	if f.isOffCourse(pulled) {
		return f.correctCourse(ctx, pulled)
	}
	f.locked(func() { f.maxOffset, f.lastPull, f.fetchErr = pulled.MaxOffset, time.Now(), nil })
	return nil
}

// moved follows the broker to another offset.
func (f *fetcher) moved(ctx context.Context, pulled session.PullResponse) {
	if _, err := f.session.MasterAddr(f.queue.Broker); pulled.Replica != remote.MasterID && (err == nil || pulled.NextOffset < f.request.Offset) {
		f.request.Replica = remote.MasterID // a slave may merely hold less than its master
		f.pace.Wait(ctx)
		return
	}
	event := rocketmq.Event{Kind: rocketmq.EventOffsetMoved, Queue: f.queue, Offset: pulled.NextOffset}
	f.mu.Lock()
	switch {
	case pulled.Reset: // it is said only once, so even an interrupted pull counts
		event.Err = errReset
		f.seekLocked(pulled.NextOffset)
	case ctx.Err() != nil:
		f.mu.Unlock()
		return
	case pulled.NextOffset > f.request.Offset: // what we have fetched stays: it is the only copy now
		event.Err, event.Count = errExpired, pulled.NextOffset-f.request.Offset
		f.into.next, f.request.Offset, f.behind = pulled.NextOffset, pulled.NextOffset, true
		f.dirty.Notify()
	default: // the broker lost the end of the queue, but still has what is unsettled before that
		event.Err, event.Offset = errPastEnd, min(pulled.NextOffset, f.into.commitOffset())
		f.seekLocked(event.Offset)
	}
	f.mu.Unlock()
	f.session.Report(event)
}

var (
	errReset   = errors.New("the group's offset was reset")
	errExpired = errors.New("the broker deleted messages before they were consumed")
	errPastEnd = errors.New("the offset was past the end of the queue")
)

func (f *fetcher) recoverFrom(ctx context.Context, err error) {
	f.locked(func() {
		if errors.Is(err, remote.ErrConnLost) {
			f.distrustBrokerLocked()
		}
		if isTopicDeleted(err) {
			f.trail.deleted, f.owner.trail.deleted = true, true
		}
		f.filling = false
		f.scheduleLocked()
	})
	f.fail("pulling", err)
	f.request.Replica, f.behind = remote.MasterID, true
	f.pace.Wait(ctx)
}

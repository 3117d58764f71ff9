package pull

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/answer"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/request"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/subscription"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	// RocketMQ 5 tells of an offset reset only in the answer to a pull. So one
	// queue of each topic has its pulls held briefly, and wakes the others when it
	// hears of one. Both times are just under a multiple of the broker's 5 s sweep.
	shortHold = 4 * time.Second
	longHold  = request.LongestHold

	// probeInterval is how often a queue that has no room pulls all the same, with probeTag, which brings no messages.
	probeInterval = shortHold
	probeTag      = "__ROCKETMQ_GO_PROBE__"

	// usualReplySize is a broker's cap on one pull, unless a single message is larger.
	usualReplySize = 256 << 10

	// smallReplySize is the most that a pull may expect to bring, and still share a connection with sends.
	smallReplySize = 64 << 10

	// maxDroppedPolls bounds the long polls of one queue that are still listened to after an interruption.
	maxDroppedPolls = 4
)

var (
	errExpired = errors.New("the broker deleted messages before they were consumed")
	errPastEnd = errors.New("the offset was past the end of the queue")
)

// fetcher pulls one queue into its source. One goroutine runs it.
type fetcher struct {
	config   *Config
	env      *Env
	source   *source
	verifier *verifier
	decoder  decoder
	ahead    readAhead

	listensForResets func() bool // this is the queue of its topic with the short hold
	heardReset       func()

	droppedPolls chan struct{}
	listeners    sync.WaitGroup

	subs        subscription.Set
	request     session.PullRequest // the next pull
	pace        backoff.Backoff
	behind      bool  // the queue is thought to have messages that we lack
	trimmed     bool  // the last reply did not fit in memory
	idle        bool  // the last pull was held, and brought nothing
	messageSize int   // in memory
	end         int64 // of the queue, at the last pull
}

// run fetches until ctx ends.
func (f *fetcher) run(ctx context.Context) {
	f.messageSize, f.droppedPolls = usualReplySize/32, make(chan struct{}, maxDroppedPolls)
	defer f.listeners.Wait()
	for ctx.Err() == nil {
		round := f.begin(ctx)
		if status := f.source.status(); status.State == Paused && status.LastPull.IsZero() {
			_ = f.probe(round) // for a landmark. If it fails, so will the next
		}
		for round.Err() == nil {
			if err := f.step(ctx, round); err != nil && round.Err() == nil && !session.IsRetired(err) {
				f.failed(round, err)
			}
		}
		f.source.cancelReservation()
		f.decoder.reportSkipped()
	}
}

// begin starts from the window's end, and returns a context that lasts until the next interruption.
func (f *fetcher) begin(ctx context.Context) context.Context {
	s := f.source
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx, s.flow.cancelFetch = context.WithCancel(ctx)
	s.flow.longHold = false
	f.subs, f.behind, f.idle, f.ahead.stride = s.flow.subscriptions, true, false, newStride()
	f.pace = backoff.Backoff{Min: 50 * time.Millisecond, Max: time.Second}
	f.request = session.PullRequest{Group: f.config.Group, Queue: s.queue, Offset: s.window.next}
	if sub := f.subs[s.queue.Topic]; sub != nil {
		f.request.Expression, f.request.ExpressionType = sub.Filter.String(), sub.Filter.Kind()
	}
	return ctx
}

// step makes one pull, or goes on for as long as the next offsets are known. ctx is the round's, and life that of the whole fetch.
func (f *fetcher) step(life, ctx context.Context) error {
	// A long poll reserves nothing, or idle queues would use up the budget.
	pulls, least, most := 1, 0, 0
	if f.behind {
		pulls, most = f.ahead.plan()
		least = f.messageSize
	}
	suspect := f.source.oldest()
	reserved, err := f.source.awaitRoom(ctx, least, most)
	if errors.Is(err, errStillFull) {
		if event, stuck := f.source.stoodStill(suspect); stuck {
			f.env.Session.Report(event)
		}
		return f.probe(ctx)
	} else if err != nil {
		return err
	}

	from, asked, wasBehind := f.request.Offset, time.Now(), f.behind
	var last session.PullResponse
	f.request.MaxMessages = f.config.PullBatch
	if f.behind {
		fitting := reserved / f.messageSize
		if pulls > 1 {
			pulls = max(fitting/f.ahead.stride.messages, 1)
		}
		f.request.MaxMessages = min(f.request.MaxMessages, fitting)
		last, err = f.ahead.run(ctx, pulls)
	} else {
		last, err = f.longPoll(life, ctx, asked)
	}
	f.source.cancelReservation()

	switch {
	case err != nil:
		return err
	case f.isOffCourse(last):
		return f.correctCourse(ctx, last)
	case f.request.Offset > from:
		f.pace.Reset()
	case !f.trimmed && time.Since(asked) < time.Second && (f.behind || !wasBehind):
		f.pace.Wait(ctx) // the broker neither moves us on nor holds the pull
	}
	return f.verifier.afterPull(ctx, last)
}

// longPoll has the broker hold a pull until a message arrives.
func (f *fetcher) longPoll(life, ctx context.Context, asked time.Time) (session.PullResponse, error) {
	request := f.request
	request.Hold = shortHold
	if f.idle && !f.listensForResets() {
		request.Hold = longHold
	}
	f.source.update(func() { f.source.flow.longHold = request.Hold == longHold })
	pending, err := f.env.Session.StartPull(ctx, request)
	if err != nil {
		return session.PullResponse{}, err
	}
	select {
	case <-pending.Done():
	case <-ctx.Done():
		f.listenOn(life, pending)
		return session.PullResponse{}, ctx.Err()
	}
	pulled, err := pending.Wait(context.Background())
	f.idle = pulled.Code == remote.PullNotFound
	if err == nil && !f.isOffCourse(pulled) {
		err = f.takeIn(ctx, &pulled, request.Offset, asked)
	}
	return pulled, err
}

// listenOn waits out a long poll that was interrupted. The broker still holds it, and may give it the one notice of a reset.
func (f *fetcher) listenOn(life context.Context, pending session.PendingPull) {
	select {
	case f.droppedPolls <- struct{}{}:
		f.listeners.Go(func() {
			defer func() { <-f.droppedPolls }()
			if pulled, _ := pending.Wait(life); pulled.Reset {
				f.reset(pulled)
			}
		})
	default:
		ended, end := context.WithCancel(life)
		end()
		_, _ = pending.Wait(ended)
	}
}

// takeIn adds the answer to a pull to the source, unless the pull was interrupted. It began at from, which is not past the fetcher's offset.
func (f *fetcher) takeIn(ctx context.Context, pulled *session.PullResponse, from int64, asked time.Time) (err error) {
	count := countRecords(pulled.Records)
	if from < f.request.Offset {
		pulled.Records = recordsFrom(pulled.Records, f.request.Offset-pulled.OffsetDelta)
	}
	got := decoded{next: pulled.NextOffset}
	if pulled.Code == remote.Success {
		if got, err = f.decoder.decode(f.subs, &f.request, pulled); err != nil {
			return err
		}
		for topic, offset := range got.setAside {
			if err := f.env.SetAside.Note(ctx, subscription.SetAsideQueue(topic, f.request.Queue.Broker), offset); err != nil {
				return err
			}
		}
	}
	next := max(got.next, f.request.Offset) // a slave that lags may answer with less
	now := time.Now()
	if pulled.NextOffset > from && next < pulled.MaxOffset && !got.trimmed {
		f.ahead.stride.note(f.request.MaxMessages, max(count, len(got.entries)), pulled.NextOffset-from, now.Sub(asked))
	} else {
		f.ahead.stride.forget()
	}
	f.end, f.behind, f.trimmed = pulled.MaxOffset, next < pulled.MaxOffset, got.trimmed
	f.request.Offset, f.request.Replica = next, pulled.SuggestedBrokerID
	if got.size > 0 {
		f.messageSize = got.size
	}
	f.request.Small = max(f.end-next, 1) <= int64(smallReplySize/f.messageSize)
	f.verifier.largeMessages.Store(f.messageSize > smallReplySize)

	s := f.source
	s.update(func() {
		if ctx.Err() != nil {
			return
		}
		s.addLocked(got.entries, now)
		s.stats.unbrokenFrom = max(s.stats.unbrokenFrom, got.afterSkipped)
		s.stats.pulled(now, len(got.entries), now.Sub(asked))
		s.position.advance(pulled, got.last, next, now)
		s.window.next, s.flow.minOffset, s.flow.maxOffset, s.fetchErr = next, pulled.MinOffset, pulled.MaxOffset, nil
		s.flow.noteUnfetched(next, got.entries, now)
		s.flow.filling = f.behind && len(got.entries) > 0 // no batch waits through a backlog that the filter leaves out
		if s.window.commitOffset() != s.position.committed {
			s.commitSoon()
		}
	})
	return nil
}

// probe keeps a queue that is not fetching in touch with its broker. A reset
// past a stuck message would otherwise never be heard.
func (f *fetcher) probe(ctx context.Context) error {
	request := f.request
	request.MaxMessages, request.Small, request.Expression, request.ExpressionType = 1, true, probeTag, remote.ExpressionTag
	pulled, err := f.env.Session.Pull(ctx, request)
	if err != nil {
		return err
	}
	if f.isOffCourse(pulled) {
		return f.correctCourse(ctx, pulled)
	}
	s := f.source
	s.update(func() {
		s.flow.minOffset, s.flow.maxOffset, s.stats.lastPull, s.fetchErr = pulled.MinOffset, pulled.MaxOffset, time.Now(), nil
		s.flow.noteUnfetched(s.window.next, nil, s.stats.lastPull)
	})
	return f.verifier.afterPull(ctx, pulled)
}

// isOffCourse reports whether an answer calls for correctCourse, and so must not be taken in.
func (f *fetcher) isOffCourse(pulled session.PullResponse) bool {
	return pulled.Code == remote.PullOffsetMoved || f.verifier.doubts(pulled)
}

func (f *fetcher) correctCourse(ctx context.Context, pulled session.PullResponse) error {
	if pulled.Reset {
		f.reset(pulled)
		return nil
	}
	shrank := pulled.Code == remote.PullOffsetMoved && pulled.NextOffset < f.request.Offset
	if pulled.Replica != remote.MasterID {
		if _, noMaster := f.env.Session.MasterAddr(f.env.Session.BrokerOf(f.source.queue)); noMaster == nil || shrank {
			f.request.Replica = remote.MasterID // a slave may merely hold less than its master
			f.pace.Wait(ctx)
			return nil
		}
	} else if doubted := f.verifier.doubts(pulled); doubted || shrank {
		f.behind = true
		if err := f.verifier.verify(ctx); err != nil || doubted {
			return err
		}
	}
	f.follow(ctx, pulled.NextOffset)
	return nil
}

func (f *fetcher) reset(pulled session.PullResponse) {
	f.verifier.reset(pulled.NextOffset)
	f.heardReset()
}

// follow goes to the offset that the broker names in place of ours, which is outside the queue.
func (f *fetcher) follow(ctx context.Context, offset int64) {
	s := f.source
	event := rocketmq.Event{Kind: rocketmq.EventOffsetMoved, Queue: s.queue, Offset: offset}
	s.update(func() {
		switch {
		case ctx.Err() != nil:
		case offset > f.request.Offset: // what we have fetched stays: it is the only copy now
			event.Err, event.Count = errExpired, offset-f.request.Offset
			s.window.next, s.flow.minOffset, f.request.Offset, f.behind = offset, offset, offset, true
			s.commitSoon()
		default: // the broker still has what is unsettled before its end
			event.Err, event.Offset = errPastEnd, min(offset, s.window.commitOffset())
			s.seekLocked(event.Offset)
		}
	})
	if event.Err != nil {
		f.env.Session.Report(event)
	}
}

func (f *fetcher) failed(ctx context.Context, err error) {
	s := f.source
	err = request.Explain(err)
	s.update(func() {
		s.position.topicDeleted = s.position.topicDeleted || errors.Is(err, answer.TopicDeleted)
		s.flow.filling, s.fetchErr = false, err
	})
	if !errors.Is(err, answer.GroupDisabled) {
		f.env.Session.RefreshSoon(s.queue.Topic)
	}
	f.env.reportFailure("pulling", s.queue, err)
	f.request.Replica, f.behind = remote.MasterID, true
	f.pace.Wait(ctx)
}

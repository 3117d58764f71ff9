package admin

import (
	"context"
	"errors"
	"iter"
	"math"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
)

const followPoll = 250 * time.Millisecond

// Span selects messages by the time at which they were stored. The zero value selects all.
type Span struct {
	From time.Time // inclusive
	To   time.Time // exclusive

	// Newest keeps only so many, from the end of the span.
	Newest int
}

// messageAdmin browses, finds and tracks messages.
type messageAdmin struct {
	*brokerClient
	pops   *popReader
	topics *topicAdmin

	traceTopic string // empty for RocketMQ's own
}

// Browse yields the messages of a topic, oldest first, as far as its queues
// reached when it began. An error comes last, after all that could be read.
// It matches [ErrIncomplete] if queues are closed to reading, or a slave had to stand in for its master.
func (a *messageAdmin) Browse(ctx context.Context, topic string, span Span) iter.Seq2[*Message, error] {
	return func(yield func(*Message, error) bool) {
		defer a.running()()
		if span.Newest < 0 {
			yield(nil, invalid.Fieldf("Newest", "it is negative"))
			return
		}
		var r round
		queues, err := a.openSpan(ctx, &r, topic, span, func(ctx context.Context, q *queueReader) error {
			err := q.narrow(ctx, span)
			q.seek(q.first)
			return err
		})
		if err != nil {
			yield(nil, err)
			return
		}
		if span.Newest > 0 {
			seekNewest(ctx, &r, queues, span.Newest)
		}
		for messages := merge(ctx, &r, queues, false, math.MaxInt); messages.more(ctx); {
			if q, record := messages.take(); !yield(a.decode(record, q.extent.Queue.Broker), nil) {
				return
			}
		}
		if err := r.err(); err != nil {
			yield(nil, err)
		}
	}
}

// openSpan is [brokerClient.openQueues] on every broker of a topic, for a listing that ends.
func (a *messageAdmin) openSpan(ctx context.Context, r *round, topic string, span Span, place func(context.Context, *queueReader) error) ([]*queueReader, error) {
	all, layout, err := a.topicNodes(ctx, topic)
	if err != nil {
		return nil, err
	}
	queues := a.openQueues(ctx, r, all.readers(), layout, span, place)
	r.noteSlaves(all.readers())
	noteUnledQueues(r, layout)
	return queues, nil
}

// seekNewest moves queues that stand at their first offsets to just before the newest messages among them.
// It counts by reading, since not every offset has a message.
func seekNewest(ctx context.Context, r *round, queues []*queueReader, count int) {
	var offsets int64
	for _, q := range queues {
		offsets += q.end - q.first
	}
	if offsets <= int64(count) {
		return
	}
	for _, q := range queues {
		q.seek(q.end)
	}
	for messages := merge(ctx, r, queues, true, count); count > 0 && messages.more(ctx); count-- {
		messages.take()
	}
}

// Follow yields the messages of a topic that are stored from a time on, and
// then new ones as they come, until ctx ends. [End] means only the new ones.
// After an error it goes on where it was, if the loop does.
func (a *messageAdmin) Follow(ctx context.Context, topic string, from time.Time) iter.Seq2[*Message, error] {
	return func(yield func(*Message, error) bool) {
		f := follower{admin: a, topic: topic, from: from, next: map[rocketmq.Queue]int64{}, yielded: map[rocketmq.Queue]time.Time{}}
		began := time.Now()
		for {
			more, err := f.pass(ctx, yield)
			if !more || ctx.Err() != nil || err != nil && !yield(nil, err) || errors.Is(err, rocketmq.ErrClosed) || !backoff.Sleep(ctx, followPoll) {
				return
			}
			if from.Equal(End) { // a queue that shows up late may have new messages already
				f.from = began
			}
		}
	}
}

// follower remembers, between the passes of a Follow, how far each queue was read.
type follower struct {
	admin   *messageAdmin
	topic   string
	from    time.Time // where a queue begins that no pass has seen
	next    map[rocketmq.Queue]int64
	yielded map[rocketmq.Queue]time.Time // when the last message of each was stored
}

// pass yields what is new in the queues, and reports whether the loop wants more.
func (f *follower) pass(ctx context.Context, yield func(*Message, error) bool) (more bool, err error) {
	all, layout, err := f.admin.topicNodes(ctx, f.topic)
	if err != nil {
		return true, err
	}
	var r round
	queues := f.admin.openQueues(ctx, &r, all.readers(), layout, Span{From: f.from}, f.resume)
	noteUnledQueues(&r, layout)
	for messages := merge(ctx, &r, queues, false, math.MaxInt); messages.more(ctx); {
		q, record := messages.take()
		f.yielded[q.extent.Queue] = time.UnixMilli(record.StoreTimestamp)
		if !yield(f.admin.decode(record, q.extent.Queue.Broker), nil) {
			return false, nil
		}
	}
	for _, q := range queues {
		f.next[q.extent.Queue] = q.position
	}
	return true, r.err()
}

func (f *follower) resume(ctx context.Context, q *queueReader) (err error) {
	from := f.from
	if next, seen := f.next[q.extent.Queue]; seen && !q.hasLost(next) {
		q.position = max(next, q.first)
		return nil
	}
	if last, found := f.yielded[q.extent.Queue]; found {
		from = last.Add(time.Millisecond)
	}
	q.position, err = offsetIn(ctx, q.session, q.extent, from)
	return err
}

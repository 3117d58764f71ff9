package offsets

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/request"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// peerGrace is how long a member gives the one that started the group to store
// the offsets of a broker that has come back.
const peerGrace = 3 * time.Second

// topicStart is what is left to do about a topic's start offsets. The mutex of Positions guards it.
type topicStart struct {
	// In the member that found the topic new to the group:
	began   time.Time
	brokers map[string]chan struct{} // closed, or nil, once a broker's offsets are stored

	// In the others:
	away []string // the brokers that were out of reach at Start
}

func (p *Positions) setStart(topic string, start *topicStart) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if known := p.topics[topic]; known == nil || known.brokers == nil {
		p.topics[topic] = start
	}
}

// foundNew reports whether this member found the topic new to the group.
func (p *Positions) foundNew(topic string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.topics[topic] != nil && p.topics[topic].brokers != nil
}

// RouteChanged begins to store the start offsets of the topic's brokers that were out of reach, or out of the route.
func (p *Positions) RouteChanged(topic string) {
	brokers := request.BrokersOf(p.session, topic)
	p.mu.Lock()
	defer p.mu.Unlock()
	start := p.topics[topic]
	if start == nil || start.brokers == nil {
		return
	}
	for _, broker := range brokers {
		if _, known := start.brokers[broker]; known {
			continue
		}
		done := make(chan struct{})
		start.brokers[broker] = done
		p.session.Go(func(ctx context.Context) {
			defer close(done) // after a final refusal, the queues begin at their first messages
			_ = request.Repeat(ctx, p.session, "storing start offsets on "+broker, func(ctx context.Context) error {
				return p.storeLate(ctx, topic, broker, start.began)
			})
		})
	}
}

// storeLate stores where a broker's queues stood when the group began.
func (p *Positions) storeLate(ctx context.Context, topic, broker string, began time.Time) error {
	r := p.session.CachedRoute(topic)
	if r == nil { // no longer subscribed
		return nil
	}
	queues := queuesOn(r, broker)
	stored, err := p.store.Read(ctx, queues...)
	if queues = slices.DeleteFunc(queues, func(q rocketmq.Queue) bool { _, has := stored[q]; return has }); err != nil || len(queues) == 0 {
		return err
	}
	find := p.startOffset
	if p.config.From == FromLast {
		then, err := p.onBrokersClock(ctx, queues, began)
		if err != nil {
			return err
		}
		find = func(ctx context.Context, q rocketmq.Queue) (int64, error) {
			return p.session.ExactOffsetAt(ctx, p.config.Group, q, then)
		}
	}
	for _, q := range queues {
		offset, err := find(ctx, q)
		if err == nil {
			err = p.store.Write(ctx, q, offset)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// onBrokersClock returns what the clock of the queues' broker showed at a moment in the past. Ours
// may differ from it by hours. The result errs on the early side, which only replays some messages.
func (p *Positions) onBrokersClock(ctx context.Context, queues []rocketmq.Queue, moment time.Time) (time.Time, error) {
	now, err := p.session.BrokerTime(ctx, p.session.BrokerOf(queues[0]))
	if _, refused := errors.AsType[*rocketmq.BrokerError](err); err != nil && !refused && !errors.Is(err, rocketmq.ErrCorrupt) {
		return now, err
	}
	// Each reading is turned back at once, so that slow requests after it do not make it earlier.
	then := now.Add(-time.Since(moment)).UnixMilli()

	// ACL or a proxy may hide that clock. The newest message shows it too.
	for _, q := range queues {
		end, err := p.session.MaxOffset(ctx, q)
		if err != nil {
			return now, err
		}
		pulled, err := p.session.Pull(ctx, session.PullRequest{Group: p.config.Group, Queue: q, Offset: max(end-1, 0), MaxMessages: 1})
		if err != nil {
			return now, err
		}
		newest, _, _ := remote.DecodeRecord(pulled.Records)
		then = max(then, time.UnixMilli(newest.StoreTimestamp).Add(-time.Since(moment)).UnixMilli())
	}
	return time.UnixMilli(then), nil
}

// awaitStart gives the start offsets of q's broker time to be stored, and reports whether they were still to come.
func (p *Positions) awaitStart(ctx context.Context, q rocketmq.Queue) bool {
	p.RouteChanged(q.Topic)
	var stored chan struct{}
	var wasAway bool
	broker := p.session.BrokerOf(q)
	p.mu.Lock()
	if start := p.topics[q.Topic]; start != nil {
		stored, wasAway = start.brokers[broker], slices.Contains(start.away, broker)
	}
	p.mu.Unlock()
	if wasAway {
		backoff.Sleep(ctx, peerGrace)
	} else if stored != nil {
		select {
		case <-stored:
		case <-ctx.Done():
		}
	}
	return wasAway || stored != nil
}

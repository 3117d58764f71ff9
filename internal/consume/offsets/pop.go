package offsets

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/request"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
)

// The values of a topic's mode marker, which only groups that have popped the topic have.
const (
	pullsAfterPop = 1
	pops          = 2
)

// modeKey stands for the queue that a mode marker belongs to. The id -1 is taken by wholeTopic.
func modeKey(topic, broker string) rocketmq.Queue {
	return rocketmq.Queue{Topic: topic, Broker: broker, ID: -2}
}

// ReadMode reports whether our consumers have ever popped a topic on a broker
// as the group, and whether the last of them to start there did.
func (b OnBrokers) ReadMode(ctx context.Context, topic, broker string) (everPopped, popsNow bool, err error) {
	mode, err := b.readMarker(ctx, modeKey(topic, broker))
	return mode != 0, mode == pops, err
}

// BeginPop returns when a broker's queues of the topic are ready for a POP, which reads a queue without an offset whole.
func (p *Positions) BeginPop(ctx context.Context, topic, broker string) error {
	r := p.session.CachedRoute(topic)
	if r == nil {
		return fmt.Errorf("%w: %q", rocketmq.ErrTopicNotFound, topic)
	}
	queues := queuesOn(r, broker)
	stored, err := p.store.Read(ctx, queues...)
	if err != nil {
		return err
	}
	if len(queues) > 0 {
		if len(stored) < len(queues) {
			p.awaitStart(ctx, queues[0])
		}
		p.MarkAssigned(queues[0])
	}
	if len(stored) > 0 && !p.foundNew(topic) { // so members may have pulled it
		if popsNow, err := p.awaitHeldPulls(ctx, topic, broker); err != nil || popsNow {
			return err
		}
	}
	return p.markPopping(ctx, topic, broker, queues)
}

// heldPullLife allows for the broker's sweep of held pulls, which comes every 5 s.
const heldPullLife = request.LongestHold + 6*time.Second

// awaitHeldPulls waits until the broker holds no pull of a member that has left, or until another
// member pops. The next message would wake such a pull, and the RocksDB POP service would go on
// after that message. Other brokers need no wait, but one that refuses to show its settings
// may be of either kind.
func (p *Positions) awaitHeldPulls(ctx context.Context, topic, broker string) (popsNow bool, err error) {
	if popsNow, err = p.popsNow(ctx, topic, broker); err != nil || popsNow {
		return popsNow, err
	}
	addr, err := p.session.MasterAddr(broker)
	if err != nil {
		return false, err
	}
	settings, err := p.session.BrokerSettings(ctx, addr)
	if refused := session.CodeOf(err) >= 0; settings[session.SettingRocksDBPop] != "true" && !refused {
		return false, err
	}
	pace := backoff.Backoff{Min: 50 * time.Millisecond, Max: time.Second}
	for began := time.Now(); time.Since(began) < heldPullLife; pace.Wait(ctx) {
		if popsNow, err = p.popsNow(ctx, topic, broker); err != nil || popsNow {
			return popsNow, err
		}
	}
	return false, nil
}

func (p *Positions) popsNow(ctx context.Context, topic, broker string) (bool, error) {
	mode, err := p.store.readMarker(ctx, modeKey(topic, broker))
	return mode == pops, err
}

// markPopping sets the mode marker, unless the broker has it. Members that pull read the POP retry topic only if they find one.
func (p *Positions) markPopping(ctx context.Context, topic, broker string, queues []rocketmq.Queue) error {
	if popsNow, err := p.popsNow(ctx, topic, broker); err != nil || popsNow {
		return err
	}
	lock := request.GroupLock{Session: p.session, Group: p.config.Group, Topic: topic, Brokers: []string{broker}, Patience: brokerPatience}
	return lock.Do(ctx, func() error {
		if popsNow, err := p.popsNow(ctx, topic, broker); err != nil || popsNow {
			return err
		}
		if err := p.takeOver(ctx, broker, queues); err != nil {
			return err
		}
		for _, retries := range popRetryTopics(p.session, p.config.Group, topic) {
			// Most groups have neither topic, nor the right to ask.
			if err := p.takeOver(ctx, broker, []rocketmq.Queue{{Topic: retries, Broker: broker}}); err != nil && session.CodeOf(err) < 0 {
				return err
			}
		}
		return p.store.writeMarker(ctx, modeKey(topic, broker), pops)
	})
}

var errStillPulled = errors.New("a member that pulled the topic has left the group, and has yet to finish its handlers and commit")

// takeOver readies queues that members may have pulled. Ordered ones lock them in the group's own name.
func (p *Positions) takeOver(ctx context.Context, broker string, queues []rocketmq.Queue) error {
	if len(queues) == 0 {
		return nil
	}
	for _, group := range []string{request.LockGroup(p.config.Group), p.config.Group} {
		if err := p.checkUnlocked(ctx, group, broker, queues); err != nil {
			return err
		}
	}
	return p.rewindPulls(ctx, queues)
}

func (p *Positions) checkUnlocked(ctx context.Context, group, broker string, queues []rocketmq.Queue) error {
	defer func() {
		_ = p.session.Unlock(context.WithoutCancel(ctx), group, broker, request.StragglerWait, queues...)
	}()
	granted, err := p.session.Lock(ctx, group, broker, queues...)
	if err == nil && len(granted) < len(queues) {
		return errStillPulled
	}
	return err
}

// rewindPulls makes the group's last pull of each queue one that ends at its stored offset. The RocksDB
// POP service goes on from that pull, and would skip what a member had fetched and not committed.
func (p *Positions) rewindPulls(ctx context.Context, queues []rocketmq.Queue) error {
	stored, err := p.store.Read(ctx, queues...)
	if err != nil {
		return err
	}
	for q, offset := range stored {
		if _, err := p.session.Pull(ctx, session.PullRequest{Group: p.config.Group, Queue: q, Offset: offset - 1, MaxMessages: 1}); err != nil {
			return err
		}
	}
	return nil
}

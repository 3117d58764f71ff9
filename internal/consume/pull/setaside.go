package pull

import (
	"errors"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/subscription"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
)

// A group has one retry topic for all its topics, and each of its queues has one owner. That owner
// sets aside a retry whose topic it lacks or has paused: it stores a marked copy, with the same count
// of retries, in queue 0 of the retry topic. Whoever owns that queue passes over marked copies. A
// subscriber of their topic reads the queue a second time, for them alone, from an offset of its own.

// retryRole says which messages of the group's retry topic a source is for. The zero value is for any other queue.
type retryRole struct {
	owner      bool   // all that are not set aside
	setAsideOf string // those that are set aside for this topic
}

// placeOf returns where the messages of an assigned queue are stored, and the environment in which to read them.
func placeOf(config *Config, env *Env, assigned rocketmq.Queue) (rocketmq.Queue, retryRole, *Env) {
	retries := names.Retry(config.Group)
	if !subscription.IsSetAside(assigned) {
		return assigned, retryRole{owner: assigned.Topic == retries && config.Pushes && !config.Broadcasting}, env
	}
	own := *env
	own.Store = env.SetAside.Store(assigned)
	own.Positions = offsets.NewPositions(env.Session, own.Store, offsets.Config{Group: config.Group})
	return rocketmq.Queue{Topic: retries, Broker: assigned.Broker}, retryRole{setAsideOf: assigned.Topic}, &own
}

// divertLocked takes the retries that must not run here out of the way of the next one that may.
// What cannot be set aside waits in memory if its topic is paused, and else fails for lack of a handler.
func (s *source) divertLocked() {
	for s.window != nil && !s.paused {
		e := s.window.peek()
		if e == nil || e.offset > s.lastToStart {
			return
		}
		d := e.delivery
		sub := s.flow.subscriptionForRetry(d.Topic)
		if sub != nil && !s.pauses.HasTopic(sub.Topic) {
			return
		}
		namesItsTopic := d.Topic != s.queue.Topic // or it was sent straight to the retry topic, and no reader would come for it
		setsAside := s.maySetAsideLocked() && !e.refusedAside && namesItsTopic && (sub == nil || sub.Topic == d.Topic)
		if sub == nil && !setsAside {
			return
		}
		s.window.take(nil, 1, e.offset)
		e.delivery, d.ReconsumeTimes = d, e.failures
		if setsAside {
			s.window.move(e, sendingBack)
			s.sendBack(e, dispatch.Result{Action: dispatch.Release, Delivery: d})
		} else {
			s.window.move(e, held)
		}
	}
}

// maySetAsideLocked does not hold beside other clients, which would not look for what is set aside.
// Nor does it in a group that locks queues for order, where RocketMQ 5 makes a dead letter of the copy.
func (s *source) maySetAsideLocked() bool {
	return s.flow.peers.AllOurs && !s.flow.peers.Ordered && !s.config.Ordered()
}

// notSetAside follows a copy that no broker would take.
func (s *source) notSetAside(e *entry) {
	s.update(func() {
		if e.window == s.window {
			e.refusedAside = true
			s.window.requeue(e)
		}
	})
}

var errResetMisdirected = errors.New("a reset of the retry topic came to this member, which does not own the queue; repeat it while the group is stopped")

// passOnReset is for a reader of set-aside retries. RocketMQ 5 tells of a reset in the answer to the
// first pull from the queue, whoever makes it. But the offset that the operator saw and moved is the owner's.
func (qs *Queues) passOnReset(q rocketmq.Queue, offset int64) {
	if !qs.Reset(q, offset) {
		qs.env.reportFailure("resetting offsets", q, errResetMisdirected)
	}
}

// releaseHeldLocked has divertLocked look at the held messages again.
func (s *source) releaseHeldLocked() {
	if s.window == nil || s.window.count[held] == 0 {
		return
	}
	for _, e := range s.window.entries {
		if e.state == held {
			s.window.requeue(e)
		}
	}
}

// subscriptionForRetry returns the one whose handler a retry of topic is for, or nil.
func (f *flow) subscriptionForRetry(topic string) *subscription.Subscription {
	if f.peers.OtherTopics { // it is another member's, and no dead letter of ours
		return f.subscriptions[topic]
	}
	return f.subscriptions.ForRetry(topic)
}

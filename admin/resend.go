package admin

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// resendBatch is about how many letters of a plan are in memory for each broker, without their bodies.
const resendBatch = 1024

// Resend delivers dead letters again. Each goes to the retry topic of the group
// that gave up on it, so no other group sees it again, and keeps its ID and
// topic. A group that pulls gets it after the first delay level (1 s), for one
// more attempt. A group that uses POP gets it at once, with all its retries.
//
// RocketMQ cannot delete a message, so it stays among the dead letters, and its
// broker keeps a mark that it was resent. A letter with that mark is left out, also
// when two clients resend it at the same moment. If it fails again, that is a new letter.
//
// It stops at the first failure, and returns how many it has resent.
func (a *deadLetterAdmin) Resend(ctx context.Context, letters ...*Message) (resent int, err error) {
	return a.resendLetters(ctx, letters, func(*Message) time.Time { return time.Time{} })
}

// ResendAgain is [Admin.Resend] for letters that may have been resent before. It leaves out only one
// that was resent later than its Resent field says, so a repeat of the same call delivers nothing.
func (a *deadLetterAdmin) ResendAgain(ctx context.Context, letters ...*Message) (resent int, err error) {
	return a.resendLetters(ctx, letters, func(m *Message) time.Time { return m.Resent })
}

func (a *deadLetterAdmin) resendLetters(ctx context.Context, messages []*Message, known func(*Message) time.Time) (int, error) {
	defer a.running()()
	letters := make([]letter, len(messages))
	for i, m := range messages {
		if m == nil {
			return 0, invalid.Field("Message", "it is nil")
		}
		if _, _, err := remote.ParseOffsetID(m.OffsetMsgID); err != nil || !isDeadLetter(m) {
			return 0, invalid.Fieldf("Message", "%q in %s is not a dead letter", m.ID, m.Queue)
		}
		letters[i] = letter{m, known(m)}
	}
	all, err := a.clusterNodes(ctx)
	if err != nil {
		return 0, err
	}
	var count tally
	for _, part := range groupBy(letters, func(l letter) [2]string { return [2]string{l.Queue.Topic, l.Queue.Broker} }) {
		master := all.master(part[0].Queue.Broker)
		if master.addr == "" {
			return int(count.n), fmt.Errorf("%w: %q has no master", rocketmq.ErrBrokerUnavailable, master.broker)
		}
		r := a.newResender(master, blockOf(part[0].Message).group, count.add)
		if err := r.run(ctx, func(ctx context.Context) error { return r.resend(ctx, part) }); err != nil {
			return int(count.n), err
		}
	}
	return int(count.n), nil
}

func (a *deadLetterAdmin) newResender(master node, group string, sent func()) *resender {
	return &resender{admin: a, node: master, group: group, ledger: ledger{a.session, group, master.broker}, sent: sent}
}

// master returns a broker's master, which has no address if it is not registered.
func (all nodes) master(broker string) node {
	if found := all.masters().where(func(n node) bool { return n.broker == broker }); len(found) > 0 {
		return found[0]
	}
	return node{broker: broker}
}

// PlanResend counts the dead letters that a spec selects, and changes nothing.
// Unless progress is nil, it is called with the number that has been read.
func (a *deadLetterAdmin) PlanResend(ctx context.Context, spec ResendSpec, progress func(read int64)) (ResendPlan, error) {
	plan, count := ResendPlan{Group: a.namespace.Strip(spec.Group)}, tally{report: progress}
	for m, err := range a.DeadLetters(ctx, spec.Group, spec.Span) {
		if err != nil {
			return plan, err
		}
		plan.add(m, spec.Again)
		count.add()
	}
	return plan, nil
}

// ApplyResend resends the letters that a plan counted, as [Admin.Resend] does, and none that
// came later. It leaves out those that were resent since, so after a failure or an interruption
// the same plan does the rest. Unless progress is nil, it is called with the number resent.
func (a *deadLetterAdmin) ApplyResend(ctx context.Context, plan ResendPlan, progress func(resent int64)) (resent int64, err error) {
	defer a.running()()
	if err := plan.check(); err != nil || len(plan.ranges) == 0 {
		return 0, err
	}
	all, _, err := a.topicNodes(ctx, DeadLetterTopic(plan.Group))
	if err != nil {
		return 0, err
	}
	var masters nodes
	for _, ranges := range groupBy(plan.ranges, func(r letterRange) string { return r.Broker }) {
		masters = append(masters, all.master(ranges[0].Broker))
	}
	var r round
	count := tally{report: progress}
	r.each(masters, func(n node) error {
		sender := a.newResender(n, plan.Group, count.add)
		return sender.run(ctx, func(ctx context.Context) error {
			for _, part := range plan.ranges {
				if part.Broker != n.broker {
					continue
				}
				if err := a.resendRange(ctx, sender, part); err != nil {
					return err
				}
			}
			return nil
		})
	})
	return count.n, r.err()
}

func (a *deadLetterAdmin) resendRange(ctx context.Context, sender *resender, part letterRange) error {
	queue := rocketmq.Queue{Topic: DeadLetterTopic(sender.group), Broker: part.Broker, ID: part.QueueID}
	reader := queueReader{session: a.session, node: sender.node, extent: QueueExtent{Queue: queue}}
	var letters []letter
	for next, end := part.First, part.Last+1; next < end; {
		records, after, err := reader.pull(ctx, next, end, pullSize-next%pullSize) // so that a batch ends where a block does
		if err != nil {
			return err
		}
		for _, r := range records {
			if r.StoreTimestamp > part.Stored { // it has the offset of a counted one, since the topic was deleted or the broker lost power
				continue
			}
			r.Body, r.SysFlag = nil, r.SysFlag&^(remote.SysCompressed|remote.SysCompressionMask)
			letters = append(letters, letter{a.messages.decode(&r, queue.Broker), knownTime(part.Resent)})
		}
		if next = after; len(letters) >= resendBatch || next >= end {
			if err := sender.resend(ctx, letters); err != nil {
				return err
			}
			letters = nil
		}
	}
	return nil
}

// tally counts steps for a progress function, which it calls from one goroutine at a time.
type tally struct {
	mu     sync.Mutex
	n      int64
	report func(int64)
}

func (t *tally) add() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.n++; t.report != nil {
		t.report(t.n)
	}
}

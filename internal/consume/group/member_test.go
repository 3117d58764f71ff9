package group

import (
	"context"
	"maps"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/subscription"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testsession"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// assignment is a [Consumer] that keeps what it is given.
type assignment struct{ queues map[rocketmq.Queue]bool }

func (a *assignment) Assign(_ subscription.Set, queues map[rocketmq.Queue]bool, _ subscription.Peers) {
	a.queues = queues
}
func (*assignment) WorthKeeping(rocketmq.Queue) bool                    { return false }
func (*assignment) WithRetries([]rocketmq.Queue, bool) []rocketmq.Queue { return nil }
func (*assignment) PopRetryTopics() []string                            { return nil }

func (*assignment) UnreadRetries(context.Context, func(string) bool) []string { return nil }

func roundRobin(self string, members []string, queues []rocketmq.Queue) (share []rocketmq.Queue) {
	for i, q := range queues {
		if members[i%len(members)] == self {
			share = append(share, q)
		}
	}
	return share
}

func join(t *testing.T, c *testsession.Cluster, id string, tags ...string) (*Member, *assignment) {
	a := new(assignment)
	m := NewMember(c.Session(id), Config{Group: testsession.Group, From: remote.FromLastOffset, Allocate: roundRobin}, a)
	subs := subscription.Set{testsession.Topic: {Topic: testsession.Topic, Filter: subscription.Tags(tags...)}}
	c.Must(m.Join(t.Context(), Change{
		LookAhead: func(context.Context, []string) {},
		Added:     subs, Edit: func(s subscription.Set) { maps.Copy(s, subs) }, Prepare: func(context.Context, []string, func(string) bool) error { return nil },
	}))
	return m, a
}

func TestMembersDivideTheQueuesAndTakeOverFromOneThatLeaves(t *testing.T) {
	testsession.Run(t, func(t *testing.T, c *testsession.Cluster) {
		first, ofFirst := join(t, c, "a")
		second, ofSecond := join(t, c, "b")
		c.Must(first.reconcile(t.Context()))
		if len(ofFirst.queues) != 1 || len(ofSecond.queues) != 1 || maps.Equal(ofFirst.queues, ofSecond.queues) {
			t.Errorf("they have %v and %v", ofFirst.queues, ofSecond.queues)
		}
		second.session.Leave(t.Context())
		if c.Must(first.reconcile(t.Context())); len(ofFirst.queues) != 2 {
			t.Errorf("alone, the first has %v", ofFirst.queues)
		}
	})
}

func TestMemberWithANarrowerFilterStaysOutUntilTheOthersHaveLeft(t *testing.T) {
	testsession.Run(t, func(t *testing.T, c *testsession.Cluster) {
		wide, _ := join(t, c, "a", "paid", "refunded")
		narrow, a := join(t, c, "b", "paid")
		if narrow.Status().Standby == nil || len(a.queues) > 0 {
			t.Errorf("it has joined, with %v", a.queues)
		}
		wide.session.Leave(t.Context())
		if c.Must(narrow.reconcile(t.Context())); narrow.Status().Standby != nil || len(a.queues) != 2 {
			t.Errorf("it has %v, and stays out for %v", a.queues, narrow.Status().Standby)
		}
	})
}

package group

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/clientid"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/subscription"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// emptyPatience is how long a group must look empty before its members in the other
// mode count as gone. A broker that has just restarted knows none of them yet.
const emptyPatience = 5 * time.Second

// otherMode is what a member remembers while it waits for such members to leave.
type otherMode struct {
	conflict   *groupConflict
	emptySince time.Time
}

// checkMode returns a *groupConflict if the live members pull a topic that we would pop, or the other way
// round. Each kind moves the offsets that the other reads, so that many messages would run twice.
func (m *membership) checkMode(ctx context.Context, wanted subscription.Set, live liveGroup) error {
	if seen := &m.otherMode; seen.conflict != nil && live.members.isEmpty() {
		if seen.emptySince.IsZero() {
			seen.emptySince = time.Now()
		}
		if time.Since(seen.emptySince) < emptyPatience {
			return seen.conflict
		}
	}
	m.otherMode = otherMode{}
	topic, differs := m.topicInOtherMode(wanted, live)
	if m.joined || !differs {
		return nil
	}

	// A Java member heartbeats alike in both modes, and does as the broker's setting says.
	if foreign, found := live.members.foreign(); found && m.config.Pops {
		theyPop, err := session.FirstAnswer(ctx, m.brokers(subscription.Set{topic: nil}), func(ctx context.Context, broker string) (bool, error) {
			return m.isToldToPop(ctx, broker, topic, foreign)
		})
		if theyPop || err != nil {
			return err
		}
	}
	verb := map[bool]string{true: "pop", false: "pull"}
	reason := fmt.Sprintf("this member would %s topic %q, and the live ones %s it", verb[m.config.Pops], topic, verb[!m.config.Pops])
	m.otherMode.conflict = &groupConflict{rocketmq.EventModeConflict, topic, reason}
	return m.otherMode.conflict
}

// topicInOtherMode returns one of subs that another member consumes in the other mode. For one whose id
// does not say, it goes by the group's latest heartbeat, unless that may have come from one whose id does.
func (m *membership) topicInOtherMode(subs subscription.Set, live liveGroup) (topic string, found bool) {
	saysOtherMode := func(id clientid.ID) bool { return id.IsDescribed() && id.Pops() != m.config.Pops }
	plainOnesDiffer := (live.consumeType == remote.ConsumePop) != m.config.Pops && !live.members.has(saysOtherMode)
	for _, topic := range subs.Topics() {
		if m.shares(live, topic) && live.members.has(func(id clientid.ID) bool {
			return id.MayConsume(m.session.Namespace.Wrap(topic)) && (saysOtherMode(id) || !id.IsDescribed() && plainOnesDiffer)
		}) {
			return topic, true
		}
	}
	return "", false
}

// isToldToPop asks what the broker would assign to another member.
func (m *membership) isToldToPop(ctx context.Context, broker, topic, clientID string) (bool, error) {
	s := m.session
	var reply remote.Assignments
	_, err := s.CallMaster(ctx, broker, remote.Command{Code: remote.QueryAssignment, Body: remote.Marshal(remote.AssignmentRequest{
		Topic: s.Namespace.Wrap(topic), Group: s.Namespace.Wrap(m.config.Group), ClientID: clientID, Strategy: "AVG", Model: remote.ModelClustering,
	})}, &reply)
	return slices.ContainsFunc(reply.Queues, func(a remote.Assignment) bool { return a.Mode == remote.ModePop }), err
}

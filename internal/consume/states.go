package consume

import (
	"fmt"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/internal/consume/pop"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/pull"
)

// StreamState puts a POP stream's status in the words of a queue's.
func StreamState(s pop.Status) pull.State {
	switch {
	case s.Stopped:
		return pull.HandingOver
	case !s.Opened:
		return pull.Starting
	case s.Paused:
		return pull.Paused
	case s.Err != nil:
		return pull.FetchFailing
	case s.Full && s.Backlog > 0:
		return pull.BufferFull
	case s.Unsettled == 0 && s.Backlog == 0 && !s.LastPop.IsZero():
		return pull.CaughtUp
	default:
		return pull.Consuming
	}
}

// Idle says why the consumer has no queue of its topics, and is empty if it has one.
func (s Status) Idle() string {
	switch {
	case s.Phase == Closed:
		return "shut down"
	case s.Phase != Running:
		return "not started"
	case s.Standby != nil:
		return "staying out of the group: " + s.Standby.Error()
	case len(s.Streams) > 0, slices.ContainsFunc(s.Queues, func(q pull.Status) bool { return s.Active[q.Queue.Topic] != nil }):
		return ""
	case len(s.Wanted) == 0:
		return "no subscriptions"
	case s.Problem != nil:
		return "rebalancing fails: " + s.Problem.Error()
	case len(s.MissingTopics) == len(s.Wanted):
		return fmt.Sprintf("topics %q do not exist yet", s.MissingTopics)
	default:
		return fmt.Sprintf("the allocation strategy gives no queue to this one of %d members", len(s.Members))
	}
}

func (in *instance) status(phase Phase) Status {
	status := Status{Phase: phase, Status: in.member.Status(), Queues: append(in.queues.Status(), in.queues.SetAsideStatus()...), Streams: in.streams.Status()}
	for _, topic := range status.Wanted.Topics() {
		if in.session.CachedRoute(topic) == nil {
			status.MissingTopics = append(status.MissingTopics, topic)
		}
	}
	return status
}

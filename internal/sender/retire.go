package sender

import (
	"context"

	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
)

// retireWhenIdle forgets t, and stops the polling of its route, once it has gone unused for a whole period.
func (s *Sender) retireWhenIdle(ctx context.Context, t *topic) {
	for retired := false; !retired && backoff.Sleep(ctx, session.IdleTopicLife); {
		s.mu.Lock()
		if retired = !t.used.Swap(false) && t.isIdle(s.Session.IsMissing(t.name)); retired {
			s.Session.Forget(t.name)
			s.topics.Delete(t.name)
		}
		s.mu.Unlock()
	}
}

// isIdle reports whether forgetting t would lose nothing. Ordered messages rely
// on its layout, which remembers brokers that are away, for as long as it exists.
func (t *topic) isIdle(deleted bool) bool {
	for _, l := range t.lanes {
		if l.waiting.first != nil || l.slots == orderedSlots && !deleted {
			return false
		}
		for _, o := range l.outlets {
			if o.flying > 0 {
				return false
			}
		}
	}
	return true
}

// revive marks t as used, unless it has been retired meanwhile.
func (s *Sender) revive(t *topic) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	t.used.Store(true)
	current, _ := s.topics.Load(t.name)
	return current == t
}

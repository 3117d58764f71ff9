package session

import (
	"context"

	"github.com/rocketmqgo/rocketmq-go"
)

// Observe shows the client's load to the Observe hooks until Close. Call it with no lock held.
func (s *Session) Observe(load func() rocketmq.Load) {
	info := rocketmq.ObserveInfo{
		Group: s.owner.Group, Namespace: s.Config.Namespace, ClientID: s.Config.ClientID, Producer: s.owner.Producer, Load: load,
	}
	for _, hooks := range s.Config.Hooks {
		if hooks.Observe == nil {
			continue
		}
		var stop func()
		if _ = s.Guard(func() { stop = hooks.Observe(info) }); stop == nil {
			continue
		}
		if !s.Go(func(ctx context.Context) {
			<-ctx.Done()
			_ = s.Guard(stop)
		}) {
			_ = s.Guard(stop)
		}
	}
}

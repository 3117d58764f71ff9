package session_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// A real broker is slow with the heartbeat that creates a group's retry topic, and lists
// the member when it is through, even if the member has left and hung up meanwhile.
func TestLeavingIsAMembersLastWordToASlowBroker(t *testing.T) {
	const slowness = 500 * time.Millisecond
	for name, patience := range map[string]time.Duration{"after Start": time.Minute, "during Start": slowness / 2} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, broker.Config{}, func(t *testing.T, w *world) {
				finished := new(list[int])
				w.Inject(broker.Slow(slowness), broker.When{Codes: []int{remote.Heartbeat}, Times: 1})
				w.Inject(func(ctx context.Context, request *broker.Request, next broker.Handler) (*remote.Command, error) {
					defer finished.add(request.Code)
					return next(ctx, request)
				}, broker.When{Codes: []int{remote.Heartbeat, remote.UnregisterClient}})

				c, err := consumer.NewPush(consumer.PushConfig{ClientConfig: w.cc, Group: "billing"})
				must(t, err)
				must(t, c.Subscribe(topic, consumer.Tags(), func(context.Context, *rocketmq.Delivery) error { return nil }))
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				if err := c.Start(ctx); !errors.Is(err, ctx.Err()) {
					t.Errorf("Start returned %v", err)
				}
				must(t, c.Shutdown(t.Context()))

				time.Sleep(2 * slowness)
				if codes := finished.take(); len(codes) < 2 || slices.Index(codes, remote.UnregisterClient) != len(codes)-1 {
					t.Errorf("the broker finished the requests %v, want heartbeats and then %d", codes, remote.UnregisterClient)
				}
			})
		})
	}
}

func TestAMemberJoinsABrokerWhoseEveryHeartbeatIsSlow(t *testing.T) {
	inBubble(t, broker.Config{}, func(t *testing.T, w *world) {
		w.Inject(broker.Slow(2500*time.Millisecond), broker.When{Codes: []int{remote.Heartbeat}})
		w.consume()
		time.Sleep(time.Minute)
		if events := w.reported(rocketmq.EventRequestFailed, nil); len(events) > 0 {
			t.Errorf("every heartbeat was answered in time, but the events are %v", events)
		}
	})
}

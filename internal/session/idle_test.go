package session_test

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// wantPolled compares the topics whose routes are asked for in the next minute.
func (w *world) wantPolled(want ...string) {
	w.t.Helper()
	lookUps, topics := w.watch(remote.GetRoute), map[string]bool{}
	time.Sleep(time.Minute)
	for _, request := range lookUps.take() {
		topics[request.Fields.Get("topic")] = true
	}
	if got := slices.Sorted(maps.Keys(topics)); !slices.Equal(got, want) {
		w.t.Errorf("the routes of %q are polled, want %q", got, want)
	}
}

func TestProducerPollsOnlyTheRoutesThatItStillNeeds(t *testing.T) {
	inBubble(t, broker.Config{}, func(t *testing.T, w *world) {
		p, err := producer.New(producer.Config{
			ClientConfig: w.cc, Group: "checkout", TransactionTopics: []string{"checked"},
			CheckTransaction: func(context.Context, *rocketmq.Delivery) producer.Verdict { return producer.Unknown },
		})
		must(t, err)
		defer p.Shutdown(context.Background())
		for name, key := range map[string]string{"checked": "", "idle": "", "keyed": "k", "keyed-deleted": "k"} {
			must(t, w.CreateTopic(name, 1))
			_, err := p.Send(t.Context(), &rocketmq.Message{Topic: name, ShardingKey: key, Body: []byte("x")})
			must(t, err)
		}
		a, err := admin.New(admin.Config{ClientConfig: w.cc})
		must(t, err)
		defer a.Close()
		_, err = a.DeleteTopic(t.Context(), "keyed-deleted")
		must(t, err)

		for range 11 {
			w.send(p, "x")
			time.Sleep(time.Minute)
		}
		w.wantPolled("checked", "keyed", topic)
		must(t, trySend(p, "idle", "again"))
		w.wantPolled("checked", "idle", "keyed", topic)
	})
}

func TestDirectPullsLeaveNoRouteBeingPolled(t *testing.T) {
	inBubble(t, broker.Config{}, func(t *testing.T, w *world) {
		c, err := consumer.NewPull(consumer.PullConfig{ClientConfig: w.cc, Group: "billing"})
		must(t, err)
		defer c.Shutdown(context.Background())
		for range 2 {
			queues, err := c.Queues(t.Context(), topic)
			must(t, err)
			_, err = c.Pull(t.Context(), consumer.PullRequest{Queue: queues[0]})
			must(t, err)
			w.wantPolled(topic)
			time.Sleep(5 * time.Minute)
			w.wantPolled()
		}
	})
}

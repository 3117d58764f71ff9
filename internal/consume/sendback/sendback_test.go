package sendback

import (
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testsession"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func TestMessageArrivesAsItselfWhicheverWayItTakes(t *testing.T) {
	retries, deadLetters := names.Retry(testsession.Group), names.DeadLetter(testsession.Group)
	refuse := func(code, answer int, remark string) func(*testsession.Cluster) {
		return func(c *testsession.Cluster) { c.Inject(broker.Refuse(answer, remark), broker.When{Codes: []int{code}}) }
	}
	for name, test := range map[string]struct {
		message Message
		prepare func(*testsession.Cluster)
		want    Outcome
		topic   string
		count   int
	}{
		"a retry":       {want: SentForRetry, topic: retries, count: 1},
		"a dead letter": {message: Message{DeadLetter: true}, want: DeadLettered, topic: deadLetters, count: 1},
		"cut off":       {message: Message{CutOff: true}, want: SentForRetry, topic: retries, count: 0},
		"no view":       {prepare: refuse(remote.ViewMessage, remote.NotSupported, "not supported"), want: SentForRetry, topic: retries, count: 1},
		"deleted":       {prepare: func(c *testsession.Cluster) { c.Must(c.DeleteMessages(c.Brokers()[0])) }, want: SentForRetry, topic: retries, count: 1},
		"no retry queue": {want: Kept, prepare: func(c *testsession.Cluster) {
			c.Must(c.UpdateGroup(testsession.Group, func(g *remote.GroupConfig) { g.RetryQueues = 0 }))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			testsession.Run(t, func(t *testing.T, c *testsession.Cluster) {
				c.Seed(testsession.Topic, "another", "ours")
				m := test.message
				if m.Delivery = c.Messages(testsession.Topic)[1]; test.prepare != nil {
					test.prepare(c)
				}
				q := NewBroker(c.Session("a"), testsession.Group, m.Delivery.Queue.Broker).NewQueue()
				if got := q.Send(t.Context(), m, func(err error) bool { t.Error(err); return false }); got != test.want {
					t.Fatalf("the outcome is %d, want %d", got, test.want)
				}
				if test.want != Kept {
					if got := c.WaitMessages(test.topic, 1)[0]; got.ID != m.Delivery.ID || string(got.Body) != string(m.Delivery.Body) || got.ReconsumeTimes != test.count {
						t.Errorf("the copy is %+v", got)
					}
				}
			})
		})
	}
}

func TestDelayIsRoundedUpToALevel(t *testing.T) {
	for delay, want := range map[time.Duration]int{0: 0, 1: 1, time.Second: 1, time.Second + 1: 2, time.Minute: 5, 2 * time.Hour: 18, 100 * time.Hour: 18} {
		if got := delayLevel(delay); got != want {
			t.Errorf("%v has level %d, want %d", delay, got, want)
		}
	}
}

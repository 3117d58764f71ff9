package admin_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/interop/internal/javapeer"
)

func TestTimelineAndRatesOfJavaClients(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Sockets: true}, func(t *testing.T, c *testcluster.Cluster) {
		cc, topic, key, traced, untraced, filters := c.ClientConfig(), c.Topic(1, "broker-a"), c.Name("order"), c.Group(), c.Group(), c.Group()
		cc.RequestTimeout = 30 * time.Second
		a, err := admin.New(admin.Config{ClientConfig: cc})
		if err != nil {
			t.Fatal(err)
		}
		defer a.Close()
		if _, err := javapeer.NewProducer(t, cc, javapeer.ProducerConfig{Group: c.Group(), Trace: true}).Send(
			&rocketmq.Message{Topic: topic, Tag: "paid", Keys: []string{key, "键"}, Body: []byte("1")}); err != nil {
			t.Fatal(err)
		}
		javapeer.NewPushConsumer(t, cc, javapeer.ConsumerConfig{Group: untraced, Topic: topic})
		javapeer.NewPushConsumer(t, cc, javapeer.ConsumerConfig{Group: filters, Topic: topic, Tags: "shipped"})
		javapeer.NewPushConsumer(t, cc, javapeer.ConsumerConfig{Group: traced, Topic: topic, Trace: true, Handle: func(m javapeer.Message) error {
			return []error{errors.New("not yet"), nil}[min(m.ReconsumeTimes, 1)]
		}})

		want := []string{filters + " filtered out", untraced + " unknown", untraced + " has passed it", traced + " retry queued 2"}
		if c.Is4x() { // Java 5 traces a handler only if the message names its region, and RocketMQ 4 adds none
			want = append(want, traced+" unknown", traced+" has passed it")
		} else {
			want = append(want, traced+" consumed", traced+" failed 1", traced+" handled 2")
		}
		var got []string
		defer func() { t.Logf("the timeline: %q (%v)", got, err) }()
		c.Eventually("the timeline", func() bool {
			time.Sleep(250 * time.Millisecond) // each look takes dozens of requests
			var timelines []admin.Timeline
			timelines, err = a.Timelines(t.Context(), topic, key)
			got = nil
			for _, timeline := range timelines {
				for _, e := range timeline.Events {
					got = append(got, fmt.Sprint(e.Group, " ", e.Kind, " ", e.Attempt))
				}
				for _, s := range timeline.Groups {
					if got = append(got, s.Group+" "+string(s.Outcome)); strings.Contains(s.Reason, "has passed it") {
						got = append(got, s.Group+" has passed it")
					}
				}
			}
			return len(timelines) == 1 && len(timelines[0].Notes) == 0 && !slices.ContainsFunc(want, func(w string) bool { return !slices.Contains(got, w) })
		})

		c.Eventually("Java's own rates", func() bool {
			time.Sleep(250 * time.Millisecond)
			g, err := a.Group(t.Context(), traced)
			_, read := g.Report(rocketmq.Queue{Topic: topic, Broker: "broker-a"})
			return err == nil && read && g.Rates != nil && g.Rates.HandledTPS > 0 && g.Rates.FailedTPS > 0
		})
	})
}

//go:build !race

package officialgo_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	official "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/broker"
)

func TestWeReadItsTraceAndItsRates(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		if r.version != broker.V5 {
			t.Skip("it can trace to only one cluster in a process")
		}
		r.must(r.CreateTopic("traces", 1))
		trace := &primitive.TraceConfig{TraceTopic: "traces", GroupName: "tracer", Resolver: r.resolver()}
		var err error
		r.producer, err = official.NewProducer(append(r.producerOptions(), producer.WithTrace(trace))...)
		r.must(err)
		r.start(r.producer)
		r.send(order("1").WithKeys([]string{"order-1", "键"}))
		r.push("*", func(d delivery) consumer.ConsumeResult {
			return []consumer.ConsumeResult{consumer.ConsumeRetryLater, consumer.ConsumeSuccess}[min(d.reconsumeTimes, 1)]
		}, consumer.WithTrace(trace)).await(2)

		a, err := admin.New(admin.Config{ClientConfig: r.ClientConfig(), TraceTopic: "traces"})
		r.must(err)
		defer a.Close()
		const want = "failed 1, handled 2, consumed, rates"
		got := ""
		for deadline := time.Now().Add(time.Minute); got != want && time.Now().Before(deadline); time.Sleep(250 * time.Millisecond) {
			r.send(order("more")) // its rates leave out what came before their first sample
			timelines, err := a.Timelines(t.Context(), topic, "order-1")
			r.must(err)
			var steps []string
			for _, e := range timelines[0].Events {
				if e.Group == group && e.OffsetMsgID == "" {
					steps = append(steps, fmt.Sprint(e.Kind, " ", e.Attempt))
				}
			}
			steps = append(steps, string(timelines[0].Groups[0].Outcome))
			if g, _ := a.Group(t.Context(), group); g.Rates != nil && g.Rates.HandledTPS > 0 && g.Rates.FailedTPS > 0 {
				steps = append(steps, "rates")
			}
			got = strings.Join(steps, ", ")
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestItsOrderedMembersHaveNoRates(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.send(order("1"))
		r.push("*", nil, consumer.WithConsumerOrder(true)).await(1)
		a, err := admin.New(admin.Config{ClientConfig: r.ClientConfig()})
		r.must(err)
		defer a.Close()
		// It cannot answer while it has exactly one sample, from which it works out a rate of NaN.
		var g admin.Group
		for deadline := time.Now().Add(time.Minute); (len(g.Members) == 0 || g.Members[0].Silence != "") && time.Now().Before(deadline); time.Sleep(250 * time.Millisecond) {
			g, err = a.Group(t.Context(), group)
			r.must(err)
		}
		if len(g.Members) != 1 || len(g.Members[0].Reports) == 0 || g.Rates != nil {
			t.Errorf("got %+v, with the rates %+v", g, g.Rates)
		}
	})
}

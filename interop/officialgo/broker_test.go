//go:build !race

package officialgo_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	official "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/rocketmqgo/rocketmq-go/broker"
)

func TestItSendsToOurBrokerInEveryWay(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		result := r.send(order("sync"))
		batch := r.send(order("batch 1"), order("batch 2"))
		r.must(r.producer.SendOneWay(t.Context(), order("oneway")))
		answered := make(chan error, 1)
		r.must(r.producer.SendAsync(t.Context(), func(_ context.Context, result *primitive.SendResult, err error) {
			if err == nil && result.Status != primitive.SendOK {
				err = errors.New(result.String())
			}
			answered <- err
		}, order("async")))
		r.must(<-answered)

		got := r.push("*", nil).expect("async", "batch 1", "batch 2", "oneway", "sync")
		if d := got["sync"]; d.id != result.MsgID || d.offsetID != result.OffsetMsgID || d.queue != *result.MessageQueue || d.offset != result.QueueOffset {
			t.Errorf("sent as %v, got %+v", result, d)
		}
		if d := got["batch 2"]; d.queue != *batch.MessageQueue || d.offset != batch.QueueOffset+1 {
			t.Errorf("sent as %v, got %+v", batch, d)
		}
	})
}

func TestOurBrokerHoldsBackItsDelayedMessages(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		start, bodies := time.Now().Truncate(time.Millisecond), []string{"level"}
		r.send(order("level").WithDelayTimeLevel(1))
		if r.version == broker.V5 {
			timer := order("timer")
			timer.WithProperty("TIMER_DELAY_MS", "1000")
			r.send(timer)
			bodies = append(bodies, "timer")
		}
		for body, d := range r.push("*", nil).expect(bodies...) {
			if held := d.stored.Sub(start); held < time.Second {
				t.Errorf("%s was held for %v", body, held)
			}
		}
	})
}

// verdicts reads the outcome of a transaction from its message.
type verdicts struct{}

func (verdicts) ExecuteLocalTransaction(m *primitive.Message) primitive.LocalTransactionState {
	return verdictNamed(m.GetProperty("first"))
}

func (verdicts) CheckLocalTransaction(m *primitive.MessageExt) primitive.LocalTransactionState {
	return verdictNamed(m.GetProperty("onCheck"))
}

func verdictNamed(name string) primitive.LocalTransactionState {
	return map[string]primitive.LocalTransactionState{
		"commit": primitive.CommitMessageState, "rollback": primitive.RollbackMessageState, "unknown": primitive.UnkonwnState,
	}[name]
}

func TestOurBrokerEndsItsTransactionsByVerdictOrByCheck(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		p, err := official.NewTransactionProducer(verdicts{}, r.producerOptions()...)
		r.must(err)
		r.start(p)
		for _, plan := range [][2]string{{"rollback", "unknown"}, {"commit", "unknown"}, {"unknown", "rollback"}, {"unknown", "commit"}} {
			m := order(fmt.Sprint(plan))
			m.WithProperties(map[string]string{"first": plan[0], "onCheck": plan[1]})
			_, err := p.SendMessageInTransaction(t.Context(), m)
			r.must(err)
		}
		in := r.push("*", nil)
		in.await(2)
		time.Sleep(1500 * time.Millisecond) // another round of checks, which must deliver nothing more
		in.expect("[commit unknown]", "[unknown commit]")
	})
}

func TestItRetriesAndDeadLettersThroughOurBroker(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		// This client would notice a new retry topic only at its next look-up, in 30 s.
		r.must(r.CreateTopic("%RETRY%"+group, 1))
		r.send(order("fine"))
		r.send(order("poison"))
		flaky := r.send(order("flaky"))
		in := r.push("*", func(d delivery) consumer.ConsumeResult {
			if d.body == "poison" || d.body == "flaky" && d.reconsumeTimes == 0 {
				return consumer.ConsumeRetryLater
			}
			return consumer.ConsumeSuccess
		}, consumer.WithMaxReconsumeTimes(1))
		if d := in.expect("fine", "flaky", "flaky", "poison", "poison")["flaky"]; d.id != flaky.MsgID || d.topic != topic || d.reconsumeTimes != 1 {
			t.Errorf("the retry of %v is %+v", flaky, d)
		}
		if dead := r.WaitDeadLetters(group, 1); len(dead) != 1 || string(dead[0].Body) != "poison" {
			t.Errorf("the dead letters are %+v", dead)
		}
	})
}

func TestItConsumesInOrderFromOurBroker(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.fill()
		in := r.push("*", func(d delivery) consumer.ConsumeResult {
			if d.body == "1" && d.reconsumeTimes == 0 {
				return consumer.SuspendCurrentQueueAMoment
			}
			return consumer.ConsumeSuccess
		}, consumer.WithConsumerOrder(true))
		byQueue := make([]string, 4)
		for _, d := range in.await(9) {
			n, _ := strconv.Atoi(d.body)
			byQueue[n%4] += d.body
		}
		if want := []string{"04", "115", "26", "37"}; !slices.Equal(byQueue, want) {
			t.Errorf("the queues gave %q, want %q", byQueue, want)
		}
	})
}

func TestItBroadcastsFromOurBroker(t *testing.T) {
	run(t, func(_ *testing.T, r *rig) {
		broadcast := consumer.WithConsumerModel(consumer.BroadCasting)
		members := []*inbox{r.push("*", nil, broadcast), r.push("*", nil, broadcast)}
		bodies := r.fill()
		for _, member := range members {
			member.expect(bodies...)
		}
	})
}

func TestItPullsAndCommitsOnOurBroker(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		bodies := r.fill()
		c, err := official.NewPullConsumer(r.consumerOptions()...)
		r.must(err)
		r.must(c.Subscribe(topic, consumer.MessageSelector{Type: consumer.TAG, Expression: "*"}))
		r.start(c)
		in := &inbox{t: t}
		for len(in.all()) < len(bodies) {
			polled, err := c.Poll(t.Context(), time.Minute)
			r.must(err)
			for _, m := range polled.GetMsgList() {
				in.add(m)
			}
			c.ACK(t.Context(), polled, consumer.ConsumeSuccess)
		}
		last := in.expect(bodies...)["7"]
		r.must(c.PersistOffset(t.Context(), topic))
		r.WaitCaughtUp(group, topic)

		pulled, err := c.PullFrom(t.Context(), &last.queue, last.offset, 32)
		r.must(err)
		if got := pulled.GetMessageExts(); len(got) != 1 || got[0].MsgId != last.id || pulled.NextBeginOffset != last.offset+1 {
			t.Errorf("a pull at %+v gave %v", last, got)
		}
	})
}

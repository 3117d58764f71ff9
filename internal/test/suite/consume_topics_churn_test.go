package suite_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
)

// churn is a group whose members restart, pause topics and change them, while every message fails twice.
type churn struct {
	topics  []*rig
	members [3]*consumer.Push
	random  *rand.Rand

	mu       sync.Mutex
	attempts map[string]int // by topic, body and count of retries
}

func (c *churn) handler(topic string) consumer.Handler {
	return func(_ context.Context, d *rocketmq.Delivery) error {
		c.mu.Lock()
		c.attempts[fmt.Sprint(topic, " ", string(d.Body), " ", d.ReconsumeTimes)]++
		c.mu.Unlock()
		time.Sleep(time.Duration(len(d.Body)) * 50 * time.Millisecond)
		if d.ReconsumeTimes < 2 {
			return errHandler
		}
		return nil
	}
}

func (c *churn) restart(i int, r *rig) {
	if c.members[i] != nil {
		_ = shutDownWithin(c.members[i], time.Minute) // a last commit fails if its broker is away
	}
	config := named(fmt.Sprint("pod-", c.random.IntN(3)), r.config())
	config.MaxReconsumeTimes = 2
	c.members[i] = r.start(config, c.handler(r.topic))
}

func (c *churn) step() {
	i, r := c.random.IntN(len(c.members)), c.topics[c.random.IntN(len(c.topics))]
	switch member := c.members[i]; c.random.IntN(6) {
	case 0:
		c.restart(i, r)
	case 1, 2:
		r.must(member.Subscribe(r.topic, consumer.Tags(), c.handler(r.topic)))
	case 3:
		r.must(member.Unsubscribe(r.topic))
	case 4:
		member.PauseTopic(r.topic)
	default:
		member.Resume()
	}
}

func TestEveryAttemptIsMadeWhileMembersChangeTheirTopics(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			testcluster.Run(t, testcluster.Spec{Exclusive: true, Embedded: func(*broker.Config) {}}, func(t *testing.T, cluster *testcluster.Cluster) {
				runChurn(t, cluster, seed, seed%3 == 0)
			})
		})
	}
}

func runChurn(t *testing.T, cluster *testcluster.Cluster, seed uint64, killsBrokers bool) {
	first := newRig(t, cluster, 2, cluster.Brokers()...)
	c := &churn{topics: []*rig{first, first.beside(2), first.beside(2, cluster.Brokers()...)}, random: rand.New(rand.NewPCG(seed, 0)), attempts: map[string]int{}}
	for i, r := range c.topics {
		c.restart(i, r)
	}
	var want []string
	for range 30 {
		for _, r := range c.topics {
			for _, body := range r.send(2) {
				for retries := range 3 {
					want = append(want, fmt.Sprint(r.topic, " ", body, " ", retries))
				}
			}
		}
		time.Sleep(time.Duration(c.random.IntN(1500)) * time.Millisecond)
		c.step()
		if killsBrokers && c.random.IntN(10) == 0 {
			name := cluster.Brokers()[c.random.IntN(2)]
			cluster.Kill(name)
			time.Sleep(time.Second)
			cluster.Restart(name)
		}
	}
	for i, r := range c.topics {
		c.members[i].Resume()
		r.must(c.members[i].Subscribe(r.topic, consumer.Tags(), c.handler(r.topic)))
	}
	time.Sleep(time.Minute)

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, attempt := range want {
		if count := c.attempts[attempt]; count == 0 || count > 1 && !killsBrokers {
			t.Errorf("attempt %q was made %d times", attempt, count)
		}
	}
	if len(c.attempts) != len(want) {
		t.Errorf("%d different attempts were made, want %d", len(c.attempts), len(want))
	}
	first.awaitDeadLetters()
}

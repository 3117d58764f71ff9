package suite_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

type readyChecks map[string]func(context.Context) error

func readyFor(p *producer.Producer, topics ...string) func(context.Context) error {
	return func(ctx context.Context) error { return p.Ready(ctx, topics...) }
}

// await waits until all are ready, or none is. In a bubble that may take 5 s: a result's life and a timeout.
func (checks readyChecks) await(t *testing.T, c *testcluster.Cluster, when string, ready bool) {
	t.Helper()
	limit := 5 * time.Second
	if c.IsReal() {
		limit = time.Minute
	}
	var waiting sync.WaitGroup
	for name, check := range checks {
		waiting.Go(func() {
			for end := time.Now().Add(limit); ; <-time.After(100 * time.Millisecond) {
				err := check(t.Context())
				if late := time.Now().After(end); late || (err == nil) == ready {
					if late {
						t.Errorf("%s, %s says: %v", when, name, err)
					}
					return
				}
			}
		})
	}
	waiting.Wait()
}

func (r *rig) readyConsumers() readyChecks {
	pull := r.pullConfig()
	pull.Group = r.Group()
	checks := readyChecks{"push": r.start(r.config(), r.newTray().handle).Ready, "pull": r.startPull(pull).Ready}
	if !r.Is4x() && !r.IsProxy() {
		simple := r.simpleConfig()
		simple.Group = r.Group()
		checks["simple"] = r.startSimple(simple).Ready
	}
	return checks
}

// outlastReadyResults waits until no check can reuse a result from before the call.
func outlastReadyResults() { <-time.After(time.Second) }

func TestReadyFollowsTheCluster(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Exclusive: true}, func(t *testing.T, c *testcluster.Cluster) {
		if c.IsProxy() {
			t.Skip("a proxy answers a producer in place of the brokers")
		}
		r, onlyOnB := newRig(t, c, 1, c.Brokers()...), c.Topic(1, "broker-b")
		r.send(1)
		working := r.readyConsumers()
		working["a producer"], working["a producer, of a topic"] = readyFor(r.producer), readyFor(r.producer, r.topic)
		unused := readyChecks{"an unused producer": readyFor(sendProducer(t, c, producer.Config{}))}
		needsB := readyChecks{"a producer that needs broker-b": readyFor(sendProducer(t, c, producer.Config{}), r.topic, onlyOnB)}
		expect := func(when string, wantWorking, wantUnused, wantNeedsB bool) {
			t.Helper()
			outlastReadyResults()
			var all sync.WaitGroup
			all.Go(func() { working.await(t, c, when, wantWorking) })
			all.Go(func() { unused.await(t, c, when, wantUnused) })
			all.Go(func() { needsB.await(t, c, when, wantNeedsB) })
			all.Wait()
		}

		expect("at first", true, true, true)
		c.Freeze("broker-b")
		expect("without broker-b", true, true, false)
		c.Freeze("broker-a")
		expect("without brokers", false, false, false)
		c.Freeze("namesrv")
		c.Thaw("broker-a")
		c.Thaw("broker-b")
		expect("without the name server", true, false, true)
		c.Thaw("namesrv")
		expect("after the thaw", true, true, true)
		if c.IsReal() {
			return // restarts take long, and a real broker has no part in a refused connection
		}

		nodes := []string{"namesrv", "broker-a", "broker-b"}
		for _, node := range nodes {
			c.Kill(node)
		}
		expect("without the cluster", false, false, false)
		<-time.After(3 * time.Minute)
		expect("minutes later", false, false, false)
		for _, node := range nodes {
			c.Restart(node)
		}
		expect("after the restart", true, true, true)
	})
}

func TestReadyWithOnlyASlave(t *testing.T) {
	onlyEmbedded := func(*broker.Config) {} // a real pair takes long to start
	testcluster.Run(t, testcluster.Spec{Replicated: true, Embedded: onlyEmbedded}, func(t *testing.T, c *testcluster.Cluster) {
		r := newRig(t, c, 1)
		r.send(1)
		pulling, needMaster := r.readyConsumers(), readyChecks{"a producer": readyFor(r.producer)}
		if simple := pulling["simple"]; simple != nil {
			needMaster["simple"] = simple
			delete(pulling, "simple")
		}
		c.Kill("broker-a")
		outlastReadyResults()
		pulling.await(t, c, "without the master", true)
		needMaster.await(t, c, "without the master", false)
	})
}

func TestReadyIsNotAnsweredByABrokerWithoutTheProducersTopics(t *testing.T) {
	for name, takeAway := range map[string]func(*testcluster.Cluster){
		"killed":  func(c *testcluster.Cluster) { c.Kill("broker-b") },
		"drained": func(c *testcluster.Cluster) { c.Configure("broker-b", "brokerPermission", "4") },
	} {
		t.Run(name, func(t *testing.T) {
			onlyEmbedded := func(*broker.Config) {} // the wait for a new route needs a fake clock
			testcluster.Run(t, testcluster.Spec{Exclusive: true, Embedded: onlyEmbedded}, func(t *testing.T, c *testcluster.Cluster) {
				p := sendProducer(t, c, producer.Config{})
				sendOK(t, p, sendText(c.Topic(1, "broker-b"), "first"))
				takeAway(c)
				<-time.After(3 * time.Minute)
				if err := p.Ready(t.Context()); !errors.Is(err, rocketmq.ErrBrokerUnavailable) {
					t.Errorf("Ready says: %v", err)
				}
			})
		})
	}
}

func TestReadyFromManyProbesIsOneRequestASecond(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		r.Embedded()
		cc := r.ClientConfig()
		requests := r.logRequests(&cc)
		p := sendProducer(t, r.Cluster, producer.Config{ClientConfig: cc})
		sendOK(t, p, sendText(r.topic, "first"))
		outlastReadyResults()
		before := len(requests.of(remote.Heartbeat))
		var probes sync.WaitGroup
		for i := range 100 {
			probes.Go(func() {
				<-time.After(time.Duration(i/2) * 100 * time.Millisecond)
				if err := p.Ready(t.Context()); err != nil {
					t.Error(err)
				}
			})
		}
		probes.Wait()
		if got := len(requests.of(remote.Heartbeat)) - before; got != 5 {
			t.Errorf("100 probes in 5 s made %d requests", got)
		}
	})
}

func TestReadyThroughAClientsLife(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		ctx := t.Context()
		first := r.newPush(r.config())
		r.must(first.Subscribe(r.topic, consumer.Tags("old"), r.newTray().handle))
		if err := first.Ready(ctx); err == nil || !strings.Contains(err.Error(), "not started") {
			t.Errorf("before Start: %v", err)
		}
		r.must(r.tryStart(first))
		first.Pause()

		// A rolling deploy stops the first only once the second is ready.
		second := r.startFiltered(r.config(), consumer.Tags("new"), r.newTray().handle)
		if !r.IsProxy() {
			r.awaitEvent(rocketmq.EventFilterConflict)
		}
		early := newRig(t, r.Cluster, 0)
		readyChecks{
			"a paused member": first.Ready, "one that stands by": second.Ready,
			"one without a topic": early.start(early.config(), early.newTray().handle).Ready, "a new producer": readyFor(r.producer),
		}.await(t, r.Cluster, "on a healthy cluster", true)

		if err := r.producer.Ready(ctx, "no spaces"); !errors.Is(err, rocketmq.ErrInvalid) {
			t.Errorf("for a bad topic: %v", err)
		}
		r.stop(first)
		r.must(r.producer.Shutdown(ctx))
		for _, err := range []error{first.Ready(ctx), r.producer.Ready(ctx)} {
			if !errors.Is(err, rocketmq.ErrClosed) {
				t.Errorf("after Shutdown: %v", err)
			}
		}
	})
}

func TestReadyUnderACL(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Secure: true}, func(t *testing.T, c *testcluster.Cluster) {
		r := newRig(t, c, 1)
		user := c.User(r.topic, r.group)
		r.user = user
		p := sendProducer(t, c, producer.Config{ClientConfig: r.clientConfig()})
		readyChecks{"a new producer": readyFor(p)}.await(t, c, "with the least rights", true)
		readyChecks{"a producer": readyFor(p, r.topic), "a consumer": r.start(r.config(), r.newTray().handle).Ready}.await(t, c, "with the least rights", true)
		skipIf(t, c, checksLookUps)
		c.Eventually("a missing topic to be named", func() bool { return errors.Is(p.Ready(t.Context(), c.Name("missing")), rocketmq.ErrTopicNotFound) })

		user.SecretKey += "x"
		r.user = user
		stranger := sendProducer(t, c, producer.Config{ClientConfig: r.clientConfig()})
		c.Eventually("a wrong key to be named", func() bool { return errors.Is(stranger.Ready(t.Context()), rocketmq.ErrAccessDenied) })
	})
}

func TestProducerSnapshot(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		topic, r := c.Topic(1, "broker-a"), newSendRig(t, c, producer.Config{})
		if s := r.Snapshot(); s.ClientID == "" || s.Pending != 0 || len(s.Brokers) != 0 {
			t.Errorf("at first: %+v", s)
		}
		state := func(want producer.BrokerState) func() bool {
			return func() bool {
				brokers := r.Snapshot().Brokers
				return len(brokers) == 1 && brokers[0].Name == "broker-a" && brokers[0].Addr != "" && brokers[0].State == want
			}
		}
		_, err := r.Queues(t.Context(), topic)
		sendCheck(t, err)
		c.Eventually("an untried broker", state(producer.BrokerUntried))
		r.must(sendText(topic, "first"))

		release := r.hold(nil, nil)
		outcomes := r.async(sendNumbered(topic, "", 5)...)
		c.Eventually("a slow broker", state(producer.BrokerSlow))
		if s := r.Snapshot(); s.Pending != 5 || s.PendingBytes < 5 || s.Brokers[0].Requests == 0 {
			t.Errorf("while the broker is slow: %+v", s)
		}
		release()
		sendAllOK(t, outcomes())
		c.Eventually("a healthy broker", state(producer.BrokerHealthy))

		r.inject(sendRefuse(remote.MessageIllegal, "no"))
		var last error
		for _, msg := range sendNumbered(topic, "", 12) {
			_, last = r.Send(t.Context(), msg)
		}
		s := r.Snapshot()
		if s.Pending != 0 || s.PendingBytes != 0 || s.Failed != 12 || len(s.LastErrors) != 10 || !errors.Is(s.LastErrors[0].Err, last) || s.LastErrors[9].Time.IsZero() {
			t.Errorf("after 12 failures: %+v", s)
		}
	})
}

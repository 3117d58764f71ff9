package otel_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	_ "modernc.org/sqlite"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/otelrocketmq/oteloutbox"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/producer/outbox"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	lagGauge     = "rocketmq.consumer.lag"
	ageGauge     = "rocketmq.consumer.oldest_message.age"
	pendingGauge = "rocketmq.producer.pending.messages"
)

func valuesOf[N int64 | float64](m metricdata.Metrics, wanted []string) (values []float64) {
	gauge, _ := m.Data.(metricdata.Gauge[N])
	for _, point := range gauge.DataPoints {
		if has(point.Attributes.ToSlice(), wanted...) {
			values = append(values, float64(point.Value))
		}
	}
	return values
}

// gauge returns the value of the one series that has the attributes, or -1 if there is none.
func (r *rig) gauge(name string, wanted ...string) float64 {
	r.t.Helper()
	var all metricdata.ResourceMetrics
	r.must(r.metrics.Collect(r.t.Context(), &all))
	var values []float64
	for _, scope := range all.ScopeMetrics {
		for _, m := range scope.Metrics {
			if m.Name == name {
				values = append(valuesOf[int64](m, wanted), valuesOf[float64](m, wanted)...)
			}
		}
	}
	if len(values) > 1 {
		r.t.Fatalf("%s%v has %d series", name, wanted, len(values))
	}
	return append(values, -1)[0]
}

func (r *rig) awaitGauge(name string, want float64, wanted ...string) {
	r.t.Helper()
	r.Eventually(fmt.Sprint(name, wanted, " to be ", want), func() bool { return r.gauge(name, wanted...) == want })
}

func (r *rig) ofGroup() []string {
	return []string{"messaging.consumer.group.name=" + r.group, "messaging.destination.name=" + r.topic, "rocketmq.namespace=shop"}
}

func (r *rig) sendMany(n int) {
	r.t.Helper()
	for range n {
		r.send(r.t.Context(), r.message())
	}
}

// expectGrowth has the lag go to 3 and then 5, and the age grow with the clock.
func (r *rig) expectGrowth() {
	r.t.Helper()
	began := time.Now()
	r.sendMany(3)
	r.awaitGauge(lagGauge, 3, r.ofGroup()...)
	noticed := time.Now()
	r.sendMany(2)
	r.awaitGauge(lagGauge, 5, r.ofGroup()...)
	if !r.IsReal() {
		<-time.After(5 * time.Minute)
	}
	least := time.Since(noticed).Seconds()
	if age := r.gauge(ageGauge, r.ofGroup()...); age < least || age > time.Since(began).Seconds()+1 {
		r.t.Errorf("the oldest message is %v s old, and was noticed %v s ago", age, least)
	}
}

func (r *rig) awaitCaughtUp() {
	r.t.Helper()
	r.awaitGauge(lagGauge, 0, r.ofGroup()...)
	r.awaitGauge(ageGauge, 0, r.ofGroup()...)
}

func (r *rig) startPush(mode consumer.RequestMode, handler consumer.Handler) *consumer.Push {
	r.t.Helper()
	if mode == consumer.ModePop && (r.Is4x() || r.IsProxy()) {
		r.t.Skip("POP needs RocketMQ 5, without a proxy")
	}
	c, err := consumer.NewPush(consumer.PushConfig{
		ClientConfig: r.cc, Group: r.group, RequestMode: mode, ConsumeFromWhere: consumer.FromFirstOffset, ConsumeThreadMin: 1, ConsumeThreadMax: 1,
	})
	r.must(err)
	r.must(c.Subscribe(r.topic, consumer.Tags(), handler))
	r.must(c.Start(r.t.Context()))
	r.stopLater(c)
	return c
}

func TestLagAndAgeGrowWhileAGroupStandsStill(t *testing.T) {
	accept := func(context.Context, *rocketmq.Delivery) error { return nil }
	for name, mode := range map[string]consumer.RequestMode{"pull": consumer.ModePull, "POP": consumer.ModePop} {
		t.Run("stuck, by "+name, func(t *testing.T) {
			run(t, func(t *testing.T, r *rig) {
				gate := make(chan struct{})
				open := sync.OnceFunc(func() { close(gate) })
				defer open()
				r.startPush(mode, func(context.Context, *rocketmq.Delivery) error {
					<-gate
					return nil
				})
				r.awaitCaughtUp()
				r.expectGrowth()
				open()
				r.awaitCaughtUp()
			})
		})
		t.Run("two paused members, by "+name, func(t *testing.T) {
			run(t, func(t *testing.T, r *rig) {
				first, second := r.startPush(mode, accept), r.startPush(mode, accept)
				first.Pause()
				second.Pause()
				r.Eventually("the members to agree", func() bool { // a new owner would count the age anew
					a, b := first.Snapshot(), second.Snapshot()
					return len(a.Members) == 2 && len(b.Members) == 2 && (mode == consumer.ModePop || (a.Idle == "") != (b.Idle == ""))
				})
				r.expectGrowth()
				first.Resume()
				second.Resume()
				r.awaitCaughtUp()

				r.must(first.Shutdown(t.Context()))
				r.awaitCaughtUp()
				r.must(second.Shutdown(t.Context()))
				if lag, age := r.gauge(lagGauge), r.gauge(ageGauge); lag != -1 || age != -1 {
					t.Errorf("after Shutdown the lag is %v and the age %v", lag, age)
				}
			})
		})
	}
	t.Run("a pull consumer that does not poll", func(t *testing.T) {
		run(t, func(t *testing.T, r *rig) {
			c, err := consumer.NewPull(consumer.PullConfig{ClientConfig: r.cc, Group: r.group, ConsumeFromWhere: consumer.FromFirstOffset})
			r.must(err)
			r.must(c.Subscribe(r.topic, consumer.Tags()))
			r.must(c.Start(t.Context()))
			r.stopLater(c)
			r.expectGrowth()
		})
	})
	t.Run("a simple consumer that does not receive", func(t *testing.T) {
		run(t, func(t *testing.T, r *rig) {
			if r.Is4x() || r.IsProxy() {
				t.Skip("POP needs RocketMQ 5, without a proxy")
			}
			c, err := consumer.NewSimple(consumer.SimpleConfig{ClientConfig: r.cc, Group: r.group, ConsumeFromWhere: consumer.FromFirstOffset})
			r.must(err)
			r.must(c.Subscribe(r.topic, consumer.Tags()))
			r.must(c.Start(t.Context()))
			r.stopLater(c)
			r.expectGrowth()
			for received := 0; received < 5; {
				deliveries, err := c.Receive(t.Context(), 5, time.Hour)
				r.must(err)
				r.awaitGauge(lagGauge, float64(5-received), r.ofGroup()...)
				r.must(c.Ack(t.Context(), deliveries...))
				received += len(deliveries)
			}
			r.awaitCaughtUp()
		})
	})
}

func TestPendingSendsAreAddedUpByGroup(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		var holding atomic.Bool
		cc, gate := r.cc, make(chan struct{})
		open := sync.OnceFunc(func() { close(gate) })
		defer open()
		r.Tap(&cc, func(_ string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
			if holding.Load() && (request.Code == remote.SendMessageV2 || request.Code == remote.SendBatchMessage) {
				<-gate
			}
			return next(request)
		})
		config := producer.Config{ClientConfig: cc, Group: "checkout", SendMsgTimeout: time.Minute}
		producers, ofGroup := []*producer.Producer{r.newProducer(config), r.newProducer(config)}, "rocketmq.producer.group.name=checkout"
		r.awaitGauge(pendingGauge, 0, ofGroup)
		holding.Store(true)
		for i := range 7 {
			r.must(producers[i%2].SendAsync(t.Context(), r.message(), nil))
		}
		r.awaitGauge(pendingGauge, 7, ofGroup)
		open()
		r.awaitGauge(pendingGauge, 0, ofGroup)
		for _, p := range append(producers, r.producer) {
			r.must(p.Shutdown(t.Context()))
		}
		if pending := r.gauge(pendingGauge); pending != -1 {
			t.Errorf("after Shutdown %v sends are pending", pending)
		}
		r.newProducer(config)
		r.awaitGauge(pendingGauge, 0, ofGroup)
	})
}

// newOutbox returns an outbox on SQLite, whose backlog goes to the rig's reader until stop.
func (r *rig) newOutbox() (_ *outbox.Outbox, _ *sql.DB, stop func() error) {
	r.t.Helper()
	db, err := sql.Open("sqlite", filepath.Join(r.t.TempDir(), "shop.db"))
	r.must(err)
	db.SetMaxOpenConns(1)
	r.t.Cleanup(func() { _ = db.Close() })
	config := outbox.Config{Dialect: outbox.SQLite}
	r.must(outbox.Migrate(r.t.Context(), db, config))
	box, err := outbox.Open(r.t.Context(), db, config)
	r.must(err)
	stop, err = oteloutbox.Observe(box, oteloutbox.Config{MeterProvider: r.meters})
	r.must(err)
	return box, db, stop
}

func TestOutboxBacklog(t *testing.T) {
	const pending, parked, name = "rocketmq.outbox.pending.messages", "rocketmq.outbox.parked.messages", "rocketmq.outbox.name=rocketmq_outbox"
	run(t, func(t *testing.T, r *rig) {
		box, db, stop := r.newOutbox()
		r.awaitGauge(pending, 0, name)
		_, err := box.Save(t.Context(),
			&rocketmq.Message{Topic: "orders", Body: []byte("paid"), ShardingKey: "k", Properties: map[string]string{"tracestate": ""}},
			&rocketmq.Message{Topic: "of-no-tenant", Body: []byte("paid")})
		r.must(err)
		r.awaitGauge(pending, 2, name)

		// The relay's sends pass through middleware, whose first refusal only delays them.
		var calls atomic.Int32
		route := func(next producer.SendFunc) producer.SendFunc {
			return func(ctx context.Context, msg *rocketmq.Message) (rocketmq.SendResult, error) {
				if msg.Topic != "orders" {
					return rocketmq.SendResult{}, &rocketmq.InvalidError{Field: "Topic", Reason: "no tenant has it"}
				}
				if calls.Add(1) == 1 {
					return rocketmq.SendResult{}, errors.New("the breaker is open")
				}
				msg.Topic = r.topic
				return next(ctx, msg)
			}
		}
		p := r.newProducer(producer.Config{ClientConfig: r.cc, Middleware: []producer.Middleware{route}})
		relay, err := outbox.NewRelay(box, p, outbox.RelayConfig{MinBackoff: time.Millisecond, Logger: r.cc.Logger})
		r.must(err)
		ctx, cancel := context.WithCancel(t.Context())
		var relaying sync.WaitGroup
		relaying.Go(func() { _ = relay.Run(ctx) })
		stopRelay := func() { cancel(); relaying.Wait() }
		defer stopRelay()
		r.awaitGauge(pending, 1, name)
		r.awaitGauge(parked, 1, name)
		r.Eventually("the parked message to age", func() bool { return r.gauge("rocketmq.outbox.oldest_message.age", name) > 0 })
		stopRelay()
		r.awaitStored(1)
		if stored := r.Read("shop%" + r.topic)[0].Properties; stored.Get(remote.PropShardingKeyGo) != "k" {
			t.Errorf("it is stored with %q", stored)
		}

		r.must(stop())
		if got := r.gauge(pending); got != -1 {
			t.Errorf("after stop the backlog is %v", got)
		}
		_, err = oteloutbox.Observe(box, oteloutbox.Config{MeterProvider: r.meters, Name: "shop"})
		r.must(err)
		r.awaitGauge(pending, 1, "rocketmq.outbox.name=shop")
		r.must(db.Close())
		if got, others := r.gauge(pending), r.gauge(pendingGauge); got != -1 || others != 0 {
			t.Errorf("without the database the backlog is %v, and the pending sends are %v", got, others)
		}
	})
}

package session_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func TestABadSettingIsAnErrorThatNamesIt(t *testing.T) {
	for field, configs := range map[string][]rocketmq.ClientConfig{
		"NamesrvAddr":             {{NamesrvAddr: "no-port"}, {NamesrvAddr: "MQ_INST_1_a.test:1;MQ_INST_1_b.test:1"}},
		"Namespace":               {{Namespace: "a.b"}, {Namespace: strings.Repeat("n", 119)}},
		"ClientID":                {{ClientID: "a\nb"}, {ClientID: strings.Repeat("i", 201)}},
		"NamespaceV2":             {{NamespaceV2: "a\nb"}},
		"Zone":                    {{Zone: strings.Repeat("z", 201)}},
		"ZoneMode":                {{ZoneMode: true}},
		"MaxInflatedSize":         {{MaxInflatedSize: -1}, {MaxInflatedSize: 1<<30 + 1}},
		"RequestTimeout":          {{RequestTimeout: -1}, {RequestTimeout: 3000}, {RequestTimeout: 2 * time.Hour}},
		"PollNameServerInterval":  {{PollNameServerInterval: -1}, {PollNameServerInterval: 30000}, {PollNameServerInterval: 25 * time.Hour}},
		"HeartbeatBrokerInterval": {{HeartbeatBrokerInterval: -1}, {HeartbeatBrokerInterval: 30000}, {HeartbeatBrokerInterval: 61 * time.Second}},
		"Credentials": {
			{Credentials: rocketmq.Credentials{}},
			{Credentials: rocketmq.Credentials{AccessKey: "app", SecretKey: "\n"}},
			{Credentials: &rocketmq.Credentials{SecretKey: "secret"}},
			{Credentials: (*rocketmq.Credentials)(nil)},
			{Credentials: rocketmq.CredentialsFunc(nil)},
		},
	} {
		for i, cc := range configs {
			if cc.NamesrvAddr == "" {
				cc.NamesrvAddr = "127.0.0.1:1" // never dialled
			}
			_, fromProducer := producer.New(producer.Config{ClientConfig: cc, Group: "g"})
			_, fromConsumer := consumer.NewPush(consumer.PushConfig{ClientConfig: cc, Group: "g"})
			for _, err := range []error{fromProducer, fromConsumer} {
				if invalid, ok := errors.AsType[*rocketmq.InvalidError](err); !ok || invalid.Field != field {
					t.Errorf("%s, case %d: got %v", field, i, err)
				}
			}
		}
	}
}

// eachDuration runs test with a setting left at zero, and again with another value.
func eachDuration(t *testing.T, byDefault, other time.Duration, test func(t *testing.T, w *world, set, want time.Duration)) {
	for set, want := range map[time.Duration]time.Duration{0: byDefault, other: other} {
		inBubble(t, broker.Config{}, func(t *testing.T, w *world) { test(t, w, set, want) })
	}
}

func TestRequestTimeoutBoundsADial(t *testing.T) {
	eachDuration(t, 3*time.Second, time.Second, func(t *testing.T, w *world, set, want time.Duration) {
		w.cc.RequestTimeout = set
		dials := w.blackHole("broker-a")
		_ = trySend(w.producer(), topic, "x")
		if got := dials.take(); len(got) == 0 || got[0] != want {
			t.Errorf("the dials lasted %v, want %v", got, want)
		}
	})
}

func TestRequestTimeoutBoundsARequest(t *testing.T) {
	eachDuration(t, 3*time.Second, time.Second, func(t *testing.T, w *world, set, want time.Duration) {
		w.cc.RequestTimeout = set
		w.send(w.producer(), "x")
		w.Inject(broker.Hang(), broker.When{Node: "namesrv"})
		time.Sleep(30*time.Second + want - time.Millisecond)
		early := w.reported(rocketmq.EventRequestFailed, context.DeadlineExceeded)
		time.Sleep(time.Millisecond)
		if due := w.reported(rocketmq.EventRequestFailed, context.DeadlineExceeded); len(early) != 0 || len(due) != 1 {
			t.Errorf("before %v came %v, and then %v", want, early, due)
		}
	})
}

func wantQueues(t *testing.T, p *producer.Producer, want int) {
	t.Helper()
	used := map[rocketmq.Queue]bool{}
	for range 10 {
		result, err := p.Send(t.Context(), &rocketmq.Message{Topic: topic, Body: []byte("x")})
		must(t, err)
		used[result.Queue] = true
	}
	if len(used) != want {
		t.Errorf("sends went to %v, want %d queues", used, want)
	}
}

func TestPollNameServerIntervalSaysWhenAddedQueuesAreSeen(t *testing.T) {
	eachDuration(t, 30*time.Second, 5*time.Second, func(t *testing.T, w *world, set, want time.Duration) {
		w.cc.PollNameServerInterval = set
		p := w.producer()
		w.send(p, "x")
		must(t, w.CreateTopic(topic, 2))
		time.Sleep(want - time.Second)
		wantQueues(t, p, 1)
		time.Sleep(2 * time.Second)
		wantQueues(t, p, 2)
	})
}

func TestHeartbeatBrokerIntervalPacesHeartbeats(t *testing.T) {
	eachDuration(t, 30*time.Second, 5*time.Second, func(t *testing.T, w *world, set, want time.Duration) {
		w.cc.HeartbeatBrokerInterval = set
		w.consume()
		time.Sleep(2500 * time.Millisecond)
		heartbeats := w.watch(remote.Heartbeat)
		time.Sleep(10 * want)
		if got := len(heartbeats.take()); got != 10 {
			t.Errorf("%d heartbeats in %v", got, 10*want)
		}
	})
}

func TestClientIDsAreUniqueAndBeginWithTheGivenName(t *testing.T) {
	inBubble(t, broker.Config{}, func(t *testing.T, w *world) {
		heartbeats := w.watch(remote.Heartbeat)
		for _, w.cc.ClientID = range []string{"", "", " pod-7 ", "pod-7"} {
			w.consume()
		}
		ids := map[string]bool{}
		for _, request := range heartbeats.take() {
			var heartbeat remote.HeartbeatData
			must(t, remote.Unmarshal(request.Body, &heartbeat))
			ids[heartbeat.ClientID] = true
		}
		named := 0
		for id := range ids {
			if strings.HasPrefix(id, "pod-7#") && strings.HasSuffix(id, "@rmqgo") {
				named++
			}
		}
		if len(ids) != 4 || named != 2 {
			t.Errorf("the broker saw %v", ids)
		}
	})
}

func TestMaxInflatedSizeCapsABody(t *testing.T) {
	inBubble(t, broker.Config{}, func(t *testing.T, w *world) {
		w.cc.MaxInflatedSize = 10_000
		p, bodies := w.producer(), w.consume()
		fits := strings.Repeat("x", w.cc.MaxInflatedSize)
		w.send(p, fits+"x")
		w.send(p, fits)
		wantBodies(t, bodies, fits)
		if events := w.reported(rocketmq.EventUndecodable, rocketmq.ErrCorrupt); len(events) != 1 || !strings.Contains(events[0].Err.Error(), "MaxInflatedSize") {
			t.Errorf("got %v", events)
		}
	})
}

func TestEventsReachTheLoggerAndEveryHookInOrder(t *testing.T) {
	inBubble(t, broker.Config{}, func(t *testing.T, w *world) {
		var told list[string]
		w.cc.Logger = slog.New(slog.NewTextHandler(writerFunc(func(line []byte) { told.add(string(line)) }), nil))
		w.cc.Hooks = []rocketmq.Hooks{
			{Event: func(rocketmq.Event) { panic("first hook") }},
			{},
			{Event: func(e rocketmq.Event) { told.add("last hook: " + e.Group + " " + string(e.Kind)) }},
		}
		w.send(w.producer(), "x")
		if quiet := told.take(); len(quiet) > 0 {
			t.Errorf("with nothing wrong it said %q", quiet)
		}
		must(t, w.Kill("namesrv"))
		time.Sleep(31 * time.Second)
		want := []string{`level=WARN msg="request failed" group=checkout error="rocketmq: refreshing routes: route of topic`, "panic: first hook", "last hook: checkout request failed"}
		if got := told.take(); !slices.EqualFunc(got, want, strings.Contains) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

func TestTheDefaultLoggerIsLogrus(t *testing.T) {
	standard := logrus.StandardLogger()
	defer standard.SetOutput(standard.Out)
	inBubble(t, broker.Config{}, func(t *testing.T, w *world) {
		var lines list[string]
		standard.SetOutput(writerFunc(func(line []byte) { lines.add(string(line)) }))
		w.cc.Logger = nil
		w.send(w.producer(), "x")
		must(t, w.Kill("namesrv"))
		time.Sleep(31 * time.Second)
		if got := lines.take(); len(got) != 1 || !strings.Contains(got[0], `level=warning msg="request failed"`) || !strings.Contains(got[0], "group=checkout") {
			t.Errorf("logrus wrote %q", got)
		}
	})
}

func TestABrokenCredentialsProviderFailsOnlyItsRequests(t *testing.T) {
	errVault := errors.New("the vault is sealed")
	for want, broken := range map[string]func(ctx context.Context) error{
		errVault.Error():    func(context.Context) error { return errVault },
		"panic: no vault":   func(context.Context) error { panic("no vault") },
		"deadline exceeded": func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
		"must both be set":  func(context.Context) error { return nil },
	} {
		inBubble(t, broker.Config{}, func(t *testing.T, w *world) {
			var mended atomic.Bool
			w.cc.Credentials = rocketmq.CredentialsFunc(func(ctx context.Context) (rocketmq.Credentials, error) {
				if mended.Load() {
					return rocketmq.Credentials{AccessKey: "app", SecretKey: "secret"}, nil
				}
				return rocketmq.Credentials{}, broken(ctx)
			})
			p := w.producer()
			failure, ok := errors.AsType[*rocketmq.SendError](trySend(p, topic, "x"))
			if !ok || failure.Outcome != rocketmq.OutcomeNotStored || !strings.Contains(failure.Error(), want) {
				t.Errorf("got %v, want %q", failure, want)
			}
			mended.Store(true)
			w.send(p, "x")
		})
	}
}

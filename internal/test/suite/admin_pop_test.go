package suite_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

var leasesInRocksDB = limit{func(c *testcluster.Cluster) bool {
	return strings.Contains(string(c.Call("broker-a", remote.Command{Code: remote.GetBrokerConfig}).Body), "popConsumerKVServiceEnable=true")
}, "the RocksDB POP service keeps its leases where no request can read them"}

// popDesk POPs by raw requests to broker-a, as a worker does that leaves no member behind.
type popDesk struct{ *desk }

func newPopDesk(t *testing.T, d *desk) popDesk {
	if d.Is4x() || d.Is510() {
		t.Skip("the requests of this test need RocketMQ 5.5")
	}
	skipIf(t, d.Cluster, hiddenMembers, leasesInRocksDB)
	d.createGroup()
	return popDesk{d}
}

// pop waits for n messages, and leases them.
func (d popDesk) pop(n int, lease time.Duration) (handles []remote.PopHandle, records []remote.Record) {
	d.t.Helper()
	d.Eventually(fmt.Sprint(n, " messages"), func() bool {
		response := d.Call("broker-a", remote.Command{Code: remote.PopMessage, Header: remote.PopHeader{
			Group: d.group, Topic: d.topic, QueueID: remote.AllQueues, MaxMessages: n - len(handles), InvisibleMillis: lease.Milliseconds(),
		}})
		var reply remote.PopReply
		d.must(response.Fields.Decode(&reply))
		more, err := reply.Handles("broker-a")
		d.must(err)
		decoded, err := remote.DecodeRecords(response.Body)
		d.must(err)
		handles, records = append(handles, more...), append(records, decoded...)
		return len(handles) == n
	})
	return handles, records
}

func (d popDesk) succeeds(code int, header any, body []byte) remote.Command {
	d.t.Helper()
	response := d.Call("broker-a", remote.Command{Code: code, Header: header, Body: body})
	if response.Code != remote.Success {
		d.t.Fatalf("request %d: %d %s", code, response.Code, response.Remark)
	}
	return response
}

func (d popDesk) ack(handles ...remote.PopHandle) {
	d.t.Helper()
	request := remote.BatchAckRequest{Broker: "broker-a"}
	for _, h := range handles {
		request.Add(d.group, d.topic, h)
	}
	d.succeeds(remote.BatchAckMessage, nil, remote.Marshal(request))
}

func (d popDesk) change(h remote.PopHandle, lease time.Duration) remote.PopHandle {
	d.t.Helper()
	var reply remote.ChangeInvisibleReply
	d.must(d.succeeds(remote.ChangeInvisibleTime, remote.ChangeInvisibleHeader{
		Group: d.group, Topic: h.Marker.Topic(d.group, d.topic), QueueID: h.QueueID, Offset: h.Offset, Handle: h.String(), InvisibleMillis: lease.Milliseconds(),
	}, nil).Fields.Decode(&reply))
	return h.Changed(reply)
}

// awaitLag waits, as a real broker shows a record and an offset a moment after it has answered.
func (d popDesk) awaitLag(lag, leased int64) (g admin.Group) {
	d.t.Helper()
	onFailure(d.t, func() string { return fmt.Sprintf("%+v", g) })
	d.Eventually(fmt.Sprintf("a lag of %d, with %d leased", lag, leased), func() bool {
		g = d.describeGroup()
		return g.Pop && g.Lag == lag && g.Leased == leased
	})
	return g
}

func TestAdminCountsAPopGroupsLeasesAndRetries(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, desk *desk) {
		d := newPopDesk(t, desk)
		d.sendTo(d.queue(0), 6)
		handles, _ := d.pop(6, 5*time.Minute)
		d.sendTo(d.queueOnB(0), 2)
		d.ack(handles[0], handles[1])
		delayed := d.change(handles[2], time.Hour)
		if g := d.awaitLag(6, 4); g.Queues[0].Leased != 4 || g.Queues[0].ConsumerOffset != 6 || g.Uncounted != "" && !d.IsReal() {
			t.Errorf("%+v", g) // other tests may have filled a real broker with timers
		}
		for i, m := range d.all(d.admin.Browse(d.ctx, d.topic, admin.Span{}))[:3] {
			standings, err := d.admin.Track(d.ctx, m)
			if err != nil || len(standings) != 1 {
				t.Fatalf("message %d: %+v, %v", i, standings, err)
			}
			if s := standings[0]; s.Group != d.group || !s.Passed || s.Ahead != 0 || s.Leased != (i == 2) || s.Leased != (s.Outcome == admin.OutcomeWaiting) {
				t.Errorf("message %d: %+v, %v", i, standings, err)
			}
		}

		// On its way from the timer, through the revive topic, into the retry topic, a message is never missed.
		d.change(handles[3], 3*time.Second)
		retries := remote.PopRetryV1.Topic(d.group, d.topic)
		d.Eventually("the retry", func() bool {
			g := d.describeGroup()
			if g.Lag < 6 {
				t.Fatalf("%+v", g)
			}
			return g.Lag == 6 && g.Leased == 3 && g.Queues[0].Queue.Topic == retries && g.Queues[0].Lag == 1
		})
		retry, _ := d.pop(1, 5*time.Minute)
		if g := d.awaitLag(6, 4); g.Queues[0].Leased != 1 || !slices.Equal(g.Topics, []string{d.topic}) {
			t.Errorf("%+v", g)
		}
		d.ack(retry[0], delayed, handles[4], handles[5])
		d.awaitLag(2, 0)

		moves, err := d.admin.ResetOffsets(d.ctx, admin.Reset{Group: d.group, Topic: d.topic, To: admin.Beginning})
		if err != nil || moves[0] != (admin.Move{Queue: d.queue(0), From: 6, To: 0}) {
			t.Fatalf("%+v, %v", moves, err)
		}
		d.awaitLag(8, 0)
		handles, _ = d.pop(6, 5*time.Minute)
		d.ack(handles...)

		d.Eventually("the retry topic's route", func() bool { _, err := d.admin.Topic(d.ctx, retries); return err == nil })
		if m := d.all(d.admin.Browse(d.ctx, retries, admin.Span{})); len(m) != 1 || m[0].Topic != d.topic {
			t.Errorf("the retry topic has %+v", m)
		}
		_, err = d.admin.DeleteGroup(d.ctx, d.group)
		d.must(err)
		if response := d.Call("broker-a", remote.Command{Code: remote.GetTopicConfig, Header: remote.TopicHeader{Topic: retries}}); response.Code == remote.Success {
			t.Error("the retry topic outlived its group")
		}
	})
}

func TestAdminSaysWhenItCannotCountEveryLease(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Embedded: func(*broker.Config) {}}, func(t *testing.T, c *testcluster.Cluster) {
		d := newPopDesk(t, newDesk(t, c, 1))
		bury := func() { // under more records than one count reads
			for range 9000 {
				d.ack(remote.PopHandle{PopTime: time.Now().UnixMilli(), InvisibleMillis: 30_000})
			}
			time.Sleep(time.Minute)
		}
		d.sendTo(d.queue(0), 3)
		bury()
		d.pop(1, time.Hour)
		// Recalled timers must not pass for the lease.
		sent := d.succeeds(remote.SendMessageV2, twinSendHeader(d.topic, remote.PropTimerDelaySec, "3600"), []byte("recalled"))
		d.succeeds(remote.RecallMessage, remote.RecallHeader{Topic: d.topic, Handle: sent.Fields.Get("recallHandle")}, nil)
		if g := d.awaitLag(3, 1); strings.Contains(g.Uncounted, "timers") {
			t.Errorf("the broker has one timer, and it is among the newest: %s", g.Uncounted)
		}
		bury()
		d.pop(1, time.Hour)
		if g := d.awaitLag(2, 1); !strings.Contains(g.Uncounted, "leases that began over 1m0s ago are left out") {
			t.Errorf("%+v", g)
		}

		for want, answer := range map[string]remote.Command{
			"enablePopBufferMerge": {Body: []byte("enablePopBufferMerge=true\n")}, "not yours": {Code: remote.NoPermission, Remark: "not yours"},
		} {
			fault := c.Embedded().Inject(func(context.Context, *broker.Request, broker.Handler) (*remote.Command, error) { return &answer, nil },
				broker.When{Codes: []int{remote.GetBrokerConfig}})
			if g := d.awaitLag(1, 0); !strings.Contains(g.Uncounted, want) {
				t.Errorf("%+v", g)
			}
			fault.Remove()
		}
	})
}

func TestAdminResendsToAPopGroup(t *testing.T) {
	for name, spec := range map[string]testcluster.Spec{"open": {}, "without auto-creation": {Embedded: func(c *broker.Config) { c.DisableAutoCreateGroup = true }}} {
		t.Run(name, func(t *testing.T) {
			testcluster.Run(t, spec, func(t *testing.T, c *testcluster.Cluster) {
				d := newPopDesk(t, newDesk(t, c, 1))
				d.sendTo(d.queue(0), 2, withTag("job"), func(i int, m *rocketmq.Message) { m.Body = slices.Repeat([]byte{'a' + byte(i)}, 20_000) })
				handles, records := d.pop(2, 5*time.Minute)
				d.change(handles[1], 0)
				retry, retried := d.pop(1, 5*time.Minute)
				for _, r := range []remote.Record{records[0], retried[0]} {
					d.succeeds(remote.SendMessageBack, remote.SendBackHeader{Group: d.group, CommitLogOffset: r.CommitLogOffset, DelayLevel: -1, OriginTopic: d.topic}, nil)
				}
				d.ack(handles[0], retry[0])
				var letters []*admin.Message
				d.Eventually("the dead letters", func() bool {
					letters = d.all(d.admin.DeadLetters(d.ctx, d.group, admin.Span{}))
					return len(letters) == 2
				})
				if letters[0].Topic != d.topic || letters[1].Topic != d.topic {
					t.Errorf("the letters are of %q and %q", letters[0].Topic, letters[1].Topic)
				}

				if n, err := d.admin.Resend(d.ctx, letters...); n != 2 || err != nil {
					t.Fatal(n, err)
				}
				d.awaitLag(2, 0)
				handles, again := d.pop(2, 5*time.Minute)
				for i, r := range again {
					if r.ReconsumeTimes != 0 || !slices.Equal(r.Body, records[i].Body) || r.SysFlag != records[i].SysFlag ||
						r.Properties.Get(remote.PropUniqueID) != letters[i].ID || r.Properties.Get(remote.PropTags) != "job" {
						t.Errorf("letter %d came back with %d retries, flag %#x and %q", i, r.ReconsumeTimes, r.SysFlag, r.Properties)
					}
				}
				d.ack(handles...)
				if groups, err := d.admin.GroupNames(d.ctx); err != nil || slices.Contains(groups, d.group+"_"+d.topic) {
					t.Errorf("the groups are %q, %v", groups, err)
				}
			})
		})
	}
}

func TestAdminFollowsAGroupFromPopToPull(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, desk *desk) {
		d := newPopDesk(t, desk)
		config := d.config()
		config.RequestMode, config.MaxReconsumeTimes = consumer.ModePop, consumer.NoRetries
		finish := make(latch)
		member := d.start(config, func(ctx context.Context, _ *rocketmq.Delivery) error {
			return errors.Join(finish.wait(ctx), context.DeadlineExceeded)
		})
		bodies := d.sendTo(d.queue(0), 1)
		if g := d.awaitLag(1, 1); len(g.Members) != 1 || g.Members[0].Silence != "" {
			t.Errorf("%+v", g)
		}
		finish.open()
		d.awaitLag(0, 0)
		d.stop(member)
		var letters []*admin.Message
		d.Eventually("the dead letter", func() bool {
			letters = d.all(d.admin.DeadLetters(d.ctx, d.group, admin.Span{}))
			return len(letters) == 1
		})
		resend := func() {
			t.Helper()
			d.must(d.admin.CheckResent(d.ctx, letters...))
			_, err := d.admin.ResendAgain(d.ctx, letters...)
			d.must(err)
		}

		// A simple consumer reads only the POP retry topic.
		resend()
		simple, err := consumer.NewSimple(consumer.SimpleConfig{ClientConfig: d.clientConfig(), Group: d.group})
		d.must(err)
		defer func() { d.must(simple.Shutdown(d.ctx)) }()
		d.must(errors.Join(simple.Subscribe(d.topic, consumer.Tags()), simple.Start(d.ctx)))
		for round := range 2 {
			if round > 0 {
				resend()
			}
			got, err := simple.Receive(d.ctx, 1, time.Minute)
			if err != nil || got[0].ID != letters[0].ID || got[0].Topic != d.topic || string(got[0].Body) != bodies[0] {
				t.Fatalf("got %+v, %v", got, err)
			}
			d.must(simple.Ack(d.ctx, got...))
		}
		d.must(simple.Shutdown(d.ctx))

		tray := d.newTray()
		d.start(d.config(), tray.handle)
		resend()
		if got := tray.await(1)[0]; got.ID != letters[0].ID {
			t.Errorf("got %s from %s", got.ID, got.Queue)
		}
		d.Eventually("a group that pulls", func() bool { g := d.describeGroup(); return !g.Pop && g.Lag == 0 })
	})
}

func TestCommandShowsAPopGroupsLeases(t *testing.T) {
	inShell(t, 1, func(t *testing.T, desk *desk, sh shell) {
		d := newPopDesk(t, desk)
		d.sendTo(d.queue(0), 5)
		handles, records := d.pop(3, 5*time.Minute)
		defer d.ack(handles...)
		d.awaitLag(5, 3)
		plain := func(text string) string {
			if d.IsReal() { // other tests may have filled it with timers
				return strings.ReplaceAll(text, "at least ", "")
			}
			return text
		}
		sh.shows(plain(sh.run("group", "show", d.group)), "POP, leased: 3", "LEASED")
		id := string(remote.AppendOffsetID(nil, records[0].StoreHost, records[0].CommitLogOffset))
		sh.shows(sh.run("message", "show", id), "has taken it, and not acked it")

		web := sh.serve("console", "--sample=1h")
		sh.shows(plain(web.visit(http.StatusOK, visit{path: "/groups/show?name=" + d.group})), `id="lag">5<`, `id="leased">3<`)
		sh.shows(web.visit(http.StatusOK, visit{path: "/groups?q=" + d.group}), `<span class="badge">POP</span>`)
	})
}

// Consumers keep markers as offsets of their retry topic, on queues that do not exist.
func TestAdminNeitherShowsNorResetsAConsumersMarkers(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		skipIf(t, d.Cluster, hiddenMembers)
		d.deadLetters(2)
		markers := func() (found []string) {
			for _, name := range d.Brokers() {
				var all remote.ConsumerOffsets
				d.must(remote.Unmarshal(d.Call(name, remote.Command{Code: remote.GetAllConsumerOffset}).Body, &all))
				for id, offset := range all.Offsets[names.Retry(d.group)+"@"+d.group] {
					if id > 0 {
						found = append(found, fmt.Sprint(name, id, offset))
					}
				}
			}
			return found
		}
		before := markers()
		if len(before) == 0 {
			t.Fatal("the group has no markers")
		}
		if g := d.describeGroup(); g.Lag != 0 || g.Pop || slices.ContainsFunc(g.Queues, func(p admin.Progress) bool { return p.Queue.ID > 0 }) {
			t.Errorf("%+v", g)
		}
		for _, topic := range []string{d.topic, names.Retry(d.group)} {
			moves, err := d.admin.ResetOffsets(d.ctx, admin.Reset{Group: d.group, Topic: topic, To: admin.Beginning})
			if err != nil || slices.ContainsFunc(moves, func(m admin.Move) bool { return m.Queue.ID > 0 }) {
				t.Errorf("%+v, %v", moves, err)
			}
		}
		d.wantSame("the markers", markers(), before)
	})
}

package suite_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// awaitReport returns the group once a member reports a queue as wanted.
func (d *desk) awaitReport(q rocketmq.Queue, wanted func(admin.QueueReport) bool) (g admin.Group, report admin.QueueReport) {
	d.t.Helper()
	d.Eventually("a report on "+q.String(), func() bool {
		g = d.describeGroup()
		report, _ = g.Report(q)
		return wanted(report)
	})
	return g, report
}

func inState(state consumer.QueueState) func(admin.QueueReport) bool {
	return func(r admin.QueueReport) bool { return r.State == string(state) }
}

func TestGroupSaysWhyItIsBehind(t *testing.T) {
	atDesk(t, 2, func(t *testing.T, d *desk) {
		skipIf(t, d.Cluster, hiddenMembers)
		d.sendTo(d.queue(0), 2)
		d.sendTo(d.queue(0), 3, withTag("bad"))
		config := d.ordered(consumer.OrderByQueue)
		config.Logger = quietLog
		member := d.start(config, func(_ context.Context, m *rocketmq.Delivery) error {
			if m.Tag == "bad" {
				return errors.New("card declined" + strings.Repeat("！", 1<<20))
			}
			return nil
		})
		member.Pause(d.queue(1))

		g, report := d.awaitReport(d.queue(0), inState(consumer.QueueRetrying))
		if !strings.HasPrefix(report.Problem, "card declined！") || utf8.RuneCountInString(report.Problem) != 256 || !report.HeldUp() {
			t.Errorf("the problem is %.300q", report.Problem)
		}
		if oldest := report.Oldest; report.Buffered != 3 || oldest.Offset != 2 || oldest.Failures == 0 || oldest.ID == "" || oldest.Stored.IsZero() {
			t.Errorf("%d are buffered, and the oldest is %+v", report.Buffered, oldest)
		}
		if r := g.Rates; r.HandledTPS <= 0 || r.FailedTPS <= 0 || r.PulledTPS <= r.HandledTPS || *r != *g.Members[0].Rates {
			t.Errorf("the rates are %+v", r)
		}
		d.awaitReport(d.queue(1), inState(consumer.QueuePaused))
		if _, idle := d.awaitReport(d.queueOnB(0), inState(consumer.QueueCaughtUp)); idle.HeldUp() || idle.Oldest != nil {
			t.Errorf("an idle queue: %+v", idle)
		}

		deaf := d.tapped(admin.Config{}, func(_ string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
			if request.Code == remote.GetRunningInfo {
				return remote.Command{Code: remote.ConsumeTimeout}, nil
			}
			return next(request)
		})
		if g, err := deaf.Group(d.ctx, d.group); err != nil || g.Rates != nil || g.Members[0].Silence == "" || len(g.Members[0].Reports) > 0 {
			t.Errorf("with a silent member: %+v (%v)", g, err)
		}
	})
}

func TestPopMembersReportTheirFailuresAndRates(t *testing.T) {
	onPopCluster(t, testcluster.Spec{}, func(t *testing.T, c *testcluster.Cluster) {
		d := newDesk(t, c, 1)
		d.sendTo(d.queue(0), 1, withTag("slow"))
		d.sendTo(d.queue(0), 1, withTag("bad"))
		d.sendTo(d.queue(0), 1)
		config, release := d.config(), make(latch)
		defer release.open()
		config.RequestMode = consumer.ModePop
		d.start(config, func(ctx context.Context, m *rocketmq.Delivery) error {
			if m.Tag == "slow" {
				return release.wait(ctx)
			}
			return map[string]error{"bad": errDeclined}[m.Tag]
		})
		_, report := d.awaitReport(d.queue(0), func(r admin.QueueReport) bool {
			return r.LastFailure == "card declined" && r.Oldest != nil && r.Oldest.Running
		})
		if report.Queue.ID != -1 || report.Oldest.Offset != 0 {
			t.Errorf("got %+v and %+v", report, report.Oldest)
		}
		d.Eventually("the rates", func() bool {
			r := d.describeGroup().Rates
			return r != nil && r.PulledTPS > 0 && r.HandledTPS > 0 && r.FailedTPS > 0
		})
	})
}

func TestStacksAreSentOnlyIfAllowed(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		skipIf(t, r.Cluster, hiddenMembers)
		for _, allowed := range []bool{false, true} {
			config := r.config()
			config.AllowStackDump = allowed
			c := r.start(config, succeed)
			var info remote.RunningInfo
			r.ask(remote.GetRunningInfo, remote.RunningInfoHeader{Group: r.group, ClientID: c.Snapshot().ClientID, Stack: true}, &info)
			if (info.Stack != "") != allowed || len(info.Subscriptions) == 0 {
				t.Errorf("with AllowStackDump %v the stacks are %.100q", allowed, info.Stack)
			}
			r.stop(c)
		}
	})
}

// A real cluster is shared with other tests, whose consumers show in its brokers' rates.
func TestReadsOfToolsAreNoConsumption(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Embedded: func(*broker.Config) {}}, func(t *testing.T, c *testcluster.Cluster) {
		d := newDesk(t, c, 1)
		d.createGroup()
		d.commit(d.queue(0), 0)
		d.sendTo(d.queue(0), 60)
		wantRates := func(a *admin.Admin, want float64) {
			t.Helper()
			brokers, err := a.Brokers(d.ctx)
			d.must(err)
			topic, err := a.Topic(d.ctx, d.topic)
			d.must(err)
			if b, g := brokers[0], d.describeGroup(); b.ConsumeTPS != want || topic.ConsumeTPS != want || g.ConsumeTPS != want {
				t.Errorf("the broker's rate is %v, the topic's %v and the group's %v; want %v", b.ConsumeTPS, topic.ConsumeTPS, g.ConsumeTPS, want)
			}
		}
		for range 3 {
			d.all(d.admin.Browse(d.ctx, d.topic, admin.Span{}))
		}
		other := d.newAdmin(admin.Config{ClientConfig: c.AdminConfig()})
		wantRates(d.admin, 0)
		wantRates(other, 0)

		d.start(d.config(), succeed)
		d.awaitCommitted(60)
		wantRates(other, 1)

		// With many topics it asks only about those that it has read itself.
		for range 130 {
			c.Topic(1, "broker-b")
		}
		wantRates(d.admin, 1)
		time.Sleep(100 * time.Second) // past the minute of a rate, and short of the moment at which a broker closes an idle connection
		wantRates(d.admin, 0)
	})
}

func TestCommandTellsWhatHappenedAndWhyAGroupIsBehind(t *testing.T) {
	inShell(t, 1, func(t *testing.T, d *desk, sh shell) {
		skipIf(t, d.Cluster, hiddenMembers)
		key := d.order(withTag("paid"))
		config := d.ordered(consumer.OrderByQueue)
		config.SuspendCurrentQueueTime = 30 * time.Second
		d.start(config, func(context.Context, *rocketmq.Delivery) error { return errors.New("card declined\x1b[2J\nforged") })
		filters, _ := d.reader(consumer.Tags("shipped"), succeed)
		d.awaitOutcome(key, d.group, admin.OutcomeRetrying, "card declined")
		d.awaitOutcome(key, filters, admin.OutcomeFilteredOut, "")

		const escaped = `card declined\x1b[2J\nforged`
		id := jsonLines[admin.Timeline](sh, "message", "timeline", key, "-t", d.topic)[0].ID
		timeline := sh.run("message", "timeline", id, "-t", d.topic)
		sh.shows(timeline, "State stored in its topic", "- sent by ", d.group+" retrying 20", "next attempt; the last error in its queue: "+escaped, filters+" filtered out")
		sh.shows(sh.run("message", "show", id, "-t", d.topic), d.group+" retrying: attempt ", filters+" filtered out: ")
		group := sh.run("group", "show", d.group)
		sh.shows(group, "HANDLED/S FAILED/S", "1 queue: retrying a failed message: "+escaped, "offset 0, id "+id, "caught up")
		if strings.Contains(timeline+group, "\x1b") {
			t.Error("a handler's error reached the terminal as it was")
		}
		sh.exits(3, "message", "timeline", "no-such-order", "-t", d.topic)

		if !d.Is4x() {
			sent, err := d.producer.Send(d.ctx, &rocketmq.Message{Topic: d.topic, Body: []byte("later"), Delay: time.Hour})
			d.must(err)
			d.awaitOutcome(sent.MsgID, d.group, admin.OutcomeWaiting, "")
			sh.shows(sh.run("message", "show", sent.MsgID, "-t", d.topic), d.group+" waiting: the broker holds it until its delay is over, due 20")
		}
	})
}

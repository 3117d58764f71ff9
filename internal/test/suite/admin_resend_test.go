package suite_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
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

// giveUp sends n messages to a queue that the group has caught up with, and makes dead letters of them, in order.
func (d *desk) giveUp(q rocketmq.Queue, n int, edits ...func(i int, m *rocketmq.Message)) []string {
	d.t.Helper()
	d.createGroup()
	before := len(d.letters())
	start := d.Committed(d.group, q.Topic)[q]
	bodies := d.sendTo(q, n, edits...)
	for _, r := range d.Read(q.Topic) {
		if r.QueueID != q.ID || r.StoreHost.String() != d.Addr(q.Broker) || r.QueueOffset < start {
			continue
		}
		header := remote.SendBackHeader{Group: d.group, CommitLogOffset: r.CommitLogOffset, DelayLevel: -1, OriginTopic: q.Topic}
		if response := d.Call(q.Broker, remote.Command{Code: remote.SendMessageBack, Header: header}); response.Code != remote.Success {
			d.t.Fatalf("send-back: %d %s", response.Code, response.Remark)
		}
		d.commit(q, r.QueueOffset+1)
	}
	d.Eventually("the dead letters", func() bool { return len(d.letters()) == before+n })
	return bodies
}

func (d *desk) letters() []*admin.Message {
	d.t.Helper()
	return d.all(d.admin.DeadLetters(d.ctx, d.group, admin.Span{}))
}

// resentBodies returns the bodies of the letters that are marked as resent.
func (d *desk) resentBodies() []string {
	d.t.Helper()
	return storedBodies(slices.DeleteFunc(d.letters(), func(m *admin.Message) bool { return m.Resent.IsZero() }))
}

// planResend returns a plan that has been through a form.
func (d *desk) planResend(span admin.Span, again bool) admin.ResendPlan {
	d.t.Helper()
	plan, err := d.admin.PlanResend(d.ctx, admin.ResendSpec{Group: d.group, Span: span, Again: again}, nil)
	d.must(err)
	plan, err = admin.ParseResendPlan(plan.Token())
	d.must(err)
	return plan
}

// doubleClick calls resend from two clients at once, over a slow link, and returns how many they resent together.
func (d *desk) doubleClick(resend func(a *admin.Admin) (int, error)) int {
	var clicks sync.WaitGroup
	var total atomic.Int64
	for range 2 {
		a := d.newAdmin(admin.Config{ClientConfig: d.WithLatency(d.AdminConfig(), 200*time.Millisecond)})
		clicks.Go(func() {
			n, err := resend(a)
			if total.Add(int64(n)); err != nil {
				d.t.Error(err)
			}
		})
	}
	clicks.Wait()
	return int(total.Load())
}

func TestResendDeliversOnceUnlessAskedAgain(t *testing.T) {
	t.Parallel()
	for name, mode := range map[string]consumer.RequestMode{"pull": consumer.ModePull, "pop": consumer.ModePop} {
		t.Run(name, func(t *testing.T) {
			atDesk(t, 1, func(t *testing.T, d *desk) {
				if mode == consumer.ModePop {
					newPopDesk(t, d)
				}
				bodies := d.giveUp(d.queue(0), 2)
				y, config := d.newTray(), d.config()
				config.RequestMode = mode
				d.start(config, y.handle)
				first, began := d.letters()[0], time.Now()
				if n := d.doubleClick(func(a *admin.Admin) (int, error) { return a.Resend(d.ctx, first, first) }); n != 1 {
					t.Errorf("a double click resent %d", n)
				}
				if n, err := d.admin.Resend(d.ctx, first); n != 0 || err != nil {
					t.Errorf("a repeat gave %d, %v", n, err)
				}
				letters := d.letters()
				if at := letters[0].Resent; at.Before(began.Add(-2*time.Second)) || at.After(time.Now()) || !letters[1].Resent.IsZero() {
					t.Errorf("after %v they were resent at %v and %v", began, at, letters[1].Resent)
				}
				y.awaitExactly(bodies[:1])

				if n := d.doubleClick(func(a *admin.Admin) (int, error) { return a.ResendAgain(d.ctx, letters[0]) }); n != 1 {
					t.Errorf("a double click on again resent %d", n)
				}
				found := d.findByID(admin.DeadLetterTopic(d.group), first.OffsetMsgID)
				d.must(d.newAdmin(admin.Config{ClientConfig: d.AdminConfig()}).CheckResent(d.ctx, found...))
				if !found[0].Resent.After(letters[0].Resent) {
					t.Errorf("it was resent at %v, and again at %v", letters[0].Resent, found[0].Resent)
				}
				y.awaitExactly(bodies[:1], bodies[:1])
				d.Eventually("no lag from the marks", func() bool { return d.describeGroup().Lag == 0 })
			})
		})
	}
}

func TestResendTakesALetterThatFailedAgainForANewOne(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		d.giveUp(d.queue(0), 1)
		config := d.config()
		config.MaxReconsumeTimes = consumer.NoRetries
		d.start(config, func(context.Context, *rocketmq.Delivery) error { return context.DeadlineExceeded })
		for round := 1; round <= 2; round++ {
			if n, err := d.admin.Resend(d.ctx, d.letters()...); n != 1 || err != nil {
				t.Fatalf("round %d: %d, %v", round, n, err)
			}
			d.Eventually("it to fail again", func() bool { return len(d.letters()) == round+1 })
			if resent := d.resentBodies(); len(resent) != round {
				t.Fatalf("after round %d, %d are marked", round, len(resent))
			}
		}
	})
}

func TestResendMarksDoNotPassToTheLettersOfANewTopic(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		d.giveUp(d.queue(0), 2)
		plan := d.planResend(admin.Span{}, false)
		_, err := d.admin.Resend(d.ctx, d.letters()[0])
		d.must(err)
		_, err = d.admin.DeleteTopic(d.ctx, admin.DeadLetterTopic(d.group))
		d.must(err)
		d.moment()
		d.giveUp(d.queue(0), 2)
		if n, err := d.admin.ApplyResend(d.ctx, plan, nil); n != 0 || err != nil {
			t.Errorf("the plan for the old letters resent %d (%v)", n, err)
		}
		d.wantSame("marked", d.resentBodies(), nil)
	})
}

func TestResendOfASpanIsWhatItsPlanCounted(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		earlier := d.giveUp(d.queue(0), 3)
		from := d.moment()
		onA, onB := d.giveUp(d.queue(0), 40), d.giveUp(d.queueOnB(0), 2)
		_, err := d.admin.Resend(d.ctx, d.letters()[5])
		d.must(err)
		plan := d.planResend(admin.Span{From: from}, false)
		if plan.Letters != 41 || plan.ResentBefore != 1 {
			t.Fatalf("%+v", plan)
		}
		later := d.giveUp(d.queue(0), 2)

		var progress []int64
		if n, err := d.admin.ApplyResend(d.ctx, plan, func(n int64) { progress = append(progress, n) }); n != 41 || err != nil || len(progress) != 41 || progress[40] != 41 {
			t.Fatalf("resent %d (%v), with the progress %v", n, err, progress)
		}
		d.wantSame("marked", d.resentBodies(), slices.Concat(onA, onB))
		again := d.planResend(admin.Span{}, true)
		for i, c := range []struct {
			plan admin.ResendPlan
			want int64
		}{{plan, 0}, {again, 47}, {again, 0}} {
			if n, err := d.admin.ApplyResend(d.ctx, c.plan, nil); n != c.want || err != nil {
				t.Errorf("call %d resent %d (%v), want %d", i, n, err, c.want)
			}
		}
		y := d.newTray()
		d.start(d.config(), y.handle)
		y.awaitExactly(earlier, onA, onA, onB, onB, later)
	})
}

func TestResendThatBreaksOffMarksOnlyWhatItSentAndGoesOnLater(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		bodies := d.giveUp(d.queue(0), 40)
		plan := d.planResend(admin.Span{}, false)
		var delivered []string
		breakOff := func(ctx context.Context, fifth func(request remote.Command, next passOn) (remote.Command, error)) {
			var sends atomic.Int64
			a := d.tapped(admin.Config{}, func(_ string, request remote.Command, next passOn) (remote.Command, error) {
				if request.Code == remote.SendMessageBack && sends.Add(1) == 5 {
					return fifth(request, next)
				}
				return next(request)
			})
			n, err := a.ApplyResend(ctx, plan, nil)
			marked := d.resentBodies()
			if err == nil || int(n) != len(marked)-len(delivered) {
				t.Fatalf("resent %d (%v), and the marks went from %d to %d", n, err, len(delivered), len(marked))
			}
			delivered = marked
		}
		y := d.newTray()
		d.start(d.config(), y.handle)

		interrupted, interrupt := context.WithCancel(d.ctx)
		defer interrupt()
		breakOff(interrupted, func(request remote.Command, next passOn) (remote.Command, error) {
			interrupt()
			return next(request)
		})
		y.awaitExactly(delivered)
		breakOff(d.ctx, func(remote.Command, passOn) (remote.Command, error) {
			return remote.Command{Code: remote.SystemError, Remark: "disk on fire"}, nil
		})
		y.awaitExactly(delivered)
		_, err := d.admin.ApplyResend(d.ctx, plan, nil)
		d.must(err)
		y.awaitExactly(bodies)
	})
}

// The client dies with the lock, as its first letter is on the way.
func TestResendAfterACrashWaitsForTheLockAndLosesNothing(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Embedded: func(*broker.Config) {}}, func(t *testing.T, c *testcluster.Cluster) {
		d := newDesk(t, c, 1)
		bodies := d.giveUp(d.queue(0), 3)
		var crashed atomic.Bool
		doomed := d.tapped(admin.Config{}, func(_ string, request remote.Command, next passOn) (remote.Command, error) {
			if crashed.CompareAndSwap(false, request.Code == remote.SendMessageBack); crashed.Load() {
				return remote.Command{}, errors.New("the process is gone")
			}
			return next(request)
		})
		if n, err := doomed.Resend(d.ctx, d.letters()...); n != 0 || err == nil {
			t.Fatal(n, err)
		}
		d.wantSame("marked", d.resentBodies(), nil)
		if n, err := d.admin.Resend(d.ctx, d.letters()...); n != 3 || err != nil {
			t.Fatal(n, err)
		}
		y := d.newTray()
		d.start(d.config(), y.handle)
		y.awaitExactly(bodies)
	})
}

func TestResendKeepsAKeysOrderAndWaitsOutABusyBroker(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		bodies := d.giveUp(d.queue(0), 40, withKeys(1))
		var sends atomic.Int64
		a := d.tapped(admin.Config{}, func(_ string, request remote.Command, next passOn) (remote.Command, error) {
			if request.Code == remote.SendMessageBack && sends.Add(1) == 2 {
				return remote.Command{Code: remote.SystemBusy}, nil
			}
			return next(request)
		})
		letters := d.letters()
		slices.Reverse(letters)
		_, err := a.Resend(d.ctx, letters...)
		d.must(err)
		var got []string
		d.Eventually("the retries", func() bool {
			got = nil
			for _, r := range d.Read(names.Retry(d.group)) {
				got = append(got, string(r.Body))
			}
			return len(got) == len(bodies)
		})
		if !slices.Equal(got, bodies) {
			t.Errorf("got %q", got)
		}
	})
}

func TestDeadLettersAskOnlyAboutThoseThatTheyShow(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		d.giveUp(d.queue(0), 100)
		_, err := d.admin.ApplyResend(d.ctx, d.planResend(admin.Span{}, false), nil)
		d.must(err)
		var asked atomic.Int64
		var denied atomic.Bool
		a := d.tapped(admin.Config{}, func(_ string, request remote.Command, next passOn) (remote.Command, error) {
			if request.Code == remote.QueryConsumerOffset {
				if asked.Add(1); denied.Load() {
					return remote.Command{Code: remote.NoPermission}, nil
				}
			}
			return next(request)
		})
		if newest := d.all(a.DeadLetters(d.ctx, d.group, admin.Span{Newest: 3})); newest[0].Resent.IsZero() || asked.Load() > 2 {
			t.Errorf("%d requests gave %+v", asked.Load(), newest[0])
		}

		denied.Store(true)
		var seen []string
		for m, err := range a.DeadLetters(d.ctx, d.group, admin.Span{Newest: 1}) {
			seen = append(seen, fmt.Sprint(m != nil, errors.Is(err, admin.ErrPartial)))
		}
		if !slices.Equal(seen, []string{"true false", "false true"}) {
			t.Errorf("without the marks, the letter and a partial error came as %q", seen)
		}
	})
}

func TestResendAndResetInANamespaceOnASecuredCluster(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Secure: true}, func(t *testing.T, c *testcluster.Cluster) {
		d, cc := newDesk(t, c, 0), c.AdminConfig()
		cc.Namespace = d.Name("ns")
		d.topic, d.group = cc.Namespace+"%orders", cc.Namespace+"%billing"
		d.CreateTopic(d.topic, 1)
		bodies := d.giveUp(d.queue(0), 2)
		a := d.newAdmin(admin.Config{ClientConfig: cc})
		resend, err := a.PlanResend(d.ctx, admin.ResendSpec{Group: "billing"}, nil)
		d.must(err)
		reset, err := a.PlanReset(d.ctx, admin.Reset{Group: "billing", Topic: "orders", To: admin.Beginning})
		d.must(err)
		for _, want := range []struct {
			resent int64
			reset  error
		}{{2, nil}, {0, admin.ErrAlreadyApplied}} {
			if n, err := a.ApplyResend(d.ctx, resend, nil); n != want.resent || err != nil {
				t.Errorf("resent %d (%v), want %d", n, err, want.resent)
			}
			if _, err := a.ApplyReset(d.ctx, reset); !errors.Is(err, want.reset) {
				t.Errorf("the reset gave %v, want %v", err, want.reset)
			}
		}
		d.wantSame("marked, to a client without the namespace", d.resentBodies(), bodies)
		if _, err := d.admin.ApplyReset(d.ctx, reset); err == nil {
			t.Error("the plan was applied outside its namespace")
		}
		y := d.newTray()
		d.start(d.config(), y.handle)
		y.awaitExactly(bodies, bodies)
	})
}

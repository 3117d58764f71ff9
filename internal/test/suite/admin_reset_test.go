package suite_test

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// preview returns a plan that has been through a form.
func (d *desk) preview(to time.Time) admin.ResetPlan {
	d.t.Helper()
	plan, err := d.admin.PlanReset(d.ctx, admin.Reset{Group: d.group, Topic: d.topic, To: to})
	d.must(err)
	plan, err = admin.ParseResetPlan(plan.Token())
	d.must(err)
	return plan
}

func (d *desk) wantMoved(plan admin.ResetPlan, queues int) {
	d.t.Helper()
	if moves, err := d.admin.ApplyReset(d.ctx, plan); err != nil || admin.CountMoved(moves) != queues || len(moves) != len(plan.Moves) {
		d.t.Fatalf("the plan %v made the moves %v (%v), want %d", plan.Moves, moves, err, queues)
	}
}

func TestResetSkipsNothingThatArrivedAfterItsPreview(t *testing.T) {
	t.Parallel()
	for name, backlog := range map[string]int{"no change": 0, "a skip": 3} {
		t.Run(name, func(t *testing.T) {
			atDesk(t, 1, func(t *testing.T, d *desk) {
				d.createGroup()
				d.commit(d.queue(0), 0)
				d.commit(d.queueOnB(0), 0)
				d.sendTo(d.queue(0), backlog)
				plan := d.preview(admin.End)
				arrived := slices.Concat(d.sendTo(d.queue(0), 4), d.sendTo(d.queueOnB(0), 4))
				d.wantMoved(plan, min(backlog, 1))
				d.wantCommitted(backlog)
				y := d.newTray()
				d.start(d.config(), y.handle)
				y.awaitExactly(arrived)
			})
		})
	}
}

func TestResetOfARunningGroupSkipsOnlyWhatItsPreviewShowed(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		d.createGroup()
		d.commit(d.queue(0), 0)
		d.commit(d.queueOnB(0), 0)
		d.sendTo(d.queue(0), 3)
		y := d.newTray()
		member := d.newPush(d.config())
		d.must(member.Subscribe(d.topic, consumer.Tags(), y.handle))
		member.Pause()
		d.must(d.tryStart(member))
		d.awaitShare(2, member)

		plan := d.preview(admin.End)
		arrived := d.sendTo(d.queue(0), 8)
		d.wantMoved(plan, 1)
		d.awaitEvent(rocketmq.EventOffsetMoved)
		member.Resume()
		d.awaitCommitted(11)
		y.awaitExactly(arrived)
	})
}

func TestResetThatIsConfirmedTwiceReplaysOnce(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		y := d.newTray()
		d.start(d.config(), y.handle)
		bodies := d.sendTo(d.queue(0), 3)
		d.awaitCommitted(3)
		plan, overtaken := d.preview(admin.Beginning), d.preview(admin.Beginning)
		bodies = append(bodies, d.sendTo(d.queue(0), 1)...) // the group moves on
		d.awaitCommitted(4)

		var clicks sync.WaitGroup
		outcomes := make([]error, 2)
		for i := range outcomes {
			a := d.newAdmin(admin.Config{ClientConfig: d.WithLatency(d.AdminConfig(), 20*time.Millisecond)})
			clicks.Go(func() { _, outcomes[i] = a.ApplyReset(d.ctx, plan) })
		}
		clicks.Wait()
		if !slices.Contains(outcomes, nil) || !errors.Is(errors.Join(outcomes...), admin.ErrAlreadyApplied) {
			t.Errorf("two confirmations at once gave %v", outcomes)
		}
		y.await(8)
		d.awaitCommitted(4) // where it stood before, so only the broker's record shows a repeat
		if _, err := d.admin.ApplyReset(d.ctx, plan); !errors.Is(err, admin.ErrAlreadyApplied) {
			t.Errorf("a later repeat gave %v", err)
		}
		if _, err := d.admin.ApplyReset(d.ctx, overtaken); !errors.Is(err, admin.ErrPlanOutdated) {
			t.Errorf("a second preview of the same replay gave %v", err)
		}
		y.awaitExactly(bodies, bodies, d.sendTo(d.queue(0), 1))
	})
}

func TestResetMindsWhereTheGroupHasGoneSinceItsPreview(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		d.createGroup()
		d.sendTo(d.queue(0), 5)
		d.sendTo(d.queueOnB(0), 5)
		d.commit(d.queue(0), 2)
		d.commit(d.queueOnB(0), 2)
		plan := d.preview(admin.End)
		d.sendTo(d.queue(0), 3)

		d.commit(d.queueOnB(0), 1) // the skip would take a message that the preview did not show
		if _, err := d.admin.ApplyReset(d.ctx, plan); !errors.Is(err, admin.ErrPlanOutdated) || errors.Is(err, admin.ErrPartial) {
			t.Errorf("got %v", err)
		}
		d.wantCommitted(3)

		d.commit(d.queue(0), 7)
		d.commit(d.queueOnB(0), 3)
		moves, err := d.admin.ApplyReset(d.ctx, plan)
		if want := []admin.Move{{Queue: d.queue(0), From: 7, To: 7}, {Queue: d.queueOnB(0), From: 3, To: 5}}; err != nil || !slices.Equal(moves, want) {
			t.Errorf("got %v (%v), want %v", moves, err, want)
		}
		d.wantCommitted(12)
	})
}

func TestResetLeavesABrokerThatWasNotInItsPreviewAndFinishesOneThatFailed(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		d.createGroup()
		d.sendTo(d.queue(0), 1)
		d.sendTo(d.queueOnB(0), 2)
		halfBlind := d.tapped(admin.Config{}, func(node string, request remote.Command, next passOn) (remote.Command, error) {
			if node == "broker-b" && request.Code == remote.QueryConsumerOffset {
				return remote.Command{Code: remote.SystemError, Remark: "disk on fire"}, nil
			}
			return next(request)
		})
		plan, err := halfBlind.PlanReset(d.ctx, admin.Reset{Group: d.group, Topic: d.topic, To: admin.Beginning})
		if !errors.Is(err, admin.ErrPartial) {
			t.Fatal(err)
		}
		if _, err := d.admin.ApplyReset(d.ctx, plan); !errors.Is(err, admin.ErrPartial) || len(d.Committed(d.group, d.topic)) != 1 {
			t.Errorf("got %v and the offsets %v", err, d.Committed(d.group, d.topic))
		}

		plan = d.preview(admin.End)
		if moves, err := halfBlind.ApplyReset(d.ctx, plan); !errors.Is(err, admin.ErrPartial) || admin.CountMoved(moves) != 1 {
			t.Errorf("got %v, %v", moves, err)
		}
		d.wantMoved(plan, 1)
		d.wantCommitted(3)
	})
}

func TestResetRefusesATopicThatTheGroupDoesNotRead(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		d.createGroup()
		d.sendTo(d.queue(0), 3)
		d.commit(rocketmq.Queue{Topic: d.Topic(1, "broker-b"), Broker: "broker-b"}, 0)
		reset := admin.Reset{Group: d.group, Topic: d.topic, To: admin.Beginning}
		_, direct := d.admin.ResetOffsets(d.ctx, reset)
		_, planned := d.admin.PlanReset(d.ctx, reset)
		for _, err := range []error{direct, planned} {
			if invalid, ok := errors.AsType[*rocketmq.InvalidError](err); !ok || invalid.Field != "Topic" {
				t.Errorf("got %v", err)
			}
		}
		if g := d.describeGroup(); g.Lag != 0 || slices.Contains(g.Topics, d.topic) || len(d.Committed(d.group, d.topic)) > 0 {
			t.Errorf("it left %+v", g)
		}

		reset.NewTopic = true
		_, err := d.admin.ResetOffsets(d.ctx, reset)
		if got := d.Committed(d.group, d.topic); err != nil || !maps.Equal(got, map[rocketmq.Queue]int64{d.queue(0): 0, d.queueOnB(0): 0}) {
			t.Errorf("on purpose it gave %v, %v", got, err)
		}
	})
}

func TestResetRefusesAPlanThatIsDamagedOrPastTheQueuesEnd(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		d.createGroup()
		plan := d.preview(admin.End)
		token := plan.Token()
		for _, bad := range []string{"", token[:len(token)/2], strings.Replace(token, "1.", "2.", 1), admin.ResetPlan{}.Token(), admin.ResendPlan{Group: d.group}.Token()} {
			if _, err := admin.ParseResetPlan(bad); !errors.Is(err, rocketmq.ErrInvalid) {
				t.Errorf("%q gave %v", bad, err)
			}
		}
		plan.Moves[0].To = 9 // as if the topic had been made anew
		if _, err := d.admin.ApplyReset(d.ctx, plan); !errors.Is(err, admin.ErrPlanOutdated) || len(d.Committed(d.group, d.topic)) > 0 {
			t.Errorf("got %v", err)
		}
	})
}

func TestCreateGroupRefusesAReservedNameAndSaysWhereItExists(t *testing.T) {
	atDesk(t, 0, func(t *testing.T, d *desk) {
		for _, name := range []string{"TOOLS_CONSUMER", "DEFAULT_CONSUMER", "CLIENT_INNER_PRODUCER", "CID_RMQ_SYS_TRANS", "CID_RMQ_SYS_MINE", "%RETRY%billing", "%DLQ%billing"} {
			if results, err := d.admin.CreateGroup(d.ctx, name); !errors.Is(err, rocketmq.ErrInvalid) || len(results) > 0 {
				t.Errorf("%s gave %v, %v", name, results, err)
			}
		}
		name := d.Name("half")
		d.Call("broker-b", remote.Command{Code: remote.CreateGroup, Body: remote.Marshal(remote.DefaultGroupConfig(name))})
		for _, onA := range []bool{false, true} {
			if results, err := d.admin.CreateGroup(d.ctx, name); err != nil || results[0].Existed != onA || !results[1].Existed {
				t.Errorf("got %+v, %v", results, err)
			}
		}
	})
}

func TestResetPreviewSaysWhatABrokerCouldNotDo(t *testing.T) {
	atDesk(t, 2, func(t *testing.T, d *desk) {
		y := d.newTray()
		member := d.start(d.config(), y.handle)
		d.sendTo(d.queue(1), 2)
		d.awaitCommitted(2)
		change := func(broker string, writeQueues, perm int) {
			d.Call(broker, remote.Command{Code: remote.CreateTopic, Header: remote.CreateTopicHeader{
				Topic: d.topic, DefaultTopic: "TBW102", ReadQueues: 2, WriteQueues: writeQueues, Perm: perm, FilterType: "SINGLE_TAG",
			}})
			d.Eventually("the route", func() bool {
				topic, _ := d.admin.Topic(d.ctx, d.topic)
				return slices.ContainsFunc(topic.Route, func(p admin.Placement) bool {
					return p.Broker == broker && p.WriteQueues == writeQueues && p.Readable == (perm&remote.PermRead != 0)
				})
			})
		}
		reset := admin.Reset{Group: d.group, Topic: d.topic, To: admin.Beginning}
		change("broker-a", 1, remote.PermRead|remote.PermWrite)
		if _, err := d.admin.PlanReset(d.ctx, reset); errors.Is(err, errors.ErrUnsupported) != d.Is4x() {
			t.Errorf("a running group on a queue that is only read gave %v", err)
		}
		d.stop(member)
		d.wantMoved(d.preview(admin.Beginning), 1)
		d.wantCommitted(0)

		change("broker-b", 2, remote.PermWrite)
		if _, err := d.admin.PlanReset(d.ctx, reset); !errors.Is(err, admin.ErrPartial) || !strings.Contains(err.Error(), "closed to reading") {
			t.Errorf("a topic that cannot be read gave %v", err)
		}
	})
}

package suite_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func TestAdminLagAndOffsetsEqualTheJavaTools(t *testing.T) {
	atDesk(t, 2, func(t *testing.T, d *desk) {
		d.createGroup()
		d.sendTo(d.queue(0), 7)
		d.sendTo(d.queue(1), 2)
		d.sendTo(d.queueOnB(1), 5)
		d.commit(d.queue(0), 3)
		d.commit(d.queueOnB(1), 5)

		group := d.describeGroup()
		topic, err := d.admin.Topic(d.ctx, d.topic)
		d.must(err)
		var progress, extents []string
		for _, p := range group.Queues {
			progress = append(progress, fmt.Sprint(p.Queue.Broker, " ", p.Queue.ID, p.BrokerOffset, p.ConsumerOffset, p.Lag))
			if never := p.ConsumerOffset == 0; never != p.LastConsumed.IsZero() || !never && time.Since(p.LastConsumed) > time.Minute {
				t.Errorf("%s was last consumed at %v", p.Queue, p.LastConsumed)
			}
		}
		for _, q := range topic.Queues {
			extents = append(extents, fmt.Sprint(q.Queue.Broker, " ", q.Queue.ID, q.MinOffset, q.MaxOffset))
		}
		d.wantSame("progress", progress, []string{"broker-a 0 7 3 4", "broker-a 1 2 0 2", "broker-b 0 0 0 0", "broker-b 1 5 5 0"})
		d.wantSame("extents", extents, []string{"broker-a 0 0 7", "broker-a 1 0 2", "broker-b 0 0 0", "broker-b 1 0 5"})
		if group.Lag != 6 {
			t.Errorf("the lag is %d", group.Lag)
		}
		if !d.IsReal() {
			return
		}

		// The tool finds a group's brokers by the route of its retry topic.
		d.CreateTopic("%RETRY%"+d.group, 1)
		rows := func(out, first string, from, to int) (rows []string) {
			for line := range strings.Lines(out) {
				if strings.HasPrefix(line, first) {
					rows = append(rows, strings.Join(strings.Fields(line)[from:to], " "))
				}
			}
			return rows
		}
		out := d.JavaAdmin("consumerProgress", "-g", d.group)
		d.wantSame("progress beside mqadmin's", progress, rows(out, d.topic, 1, 6))
		if !strings.Contains(out, fmt.Sprintf("Diff Total: %d\n", group.Lag)) {
			t.Errorf("the lag is %d, and mqadmin says:\n%s", group.Lag, out)
		}
		d.wantSame("extents beside mqadmin's", extents, rows(d.JavaAdmin("topicStatus", "-t", d.topic), "broker-", 0, 4))
	})
}

func TestAdminShowsMembersAndFlagsInconsistentSubscriptions(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		skipIf(t, d.Cluster, hiddenMembers)
		join := func(id string, tags ...string) *consumer.Push {
			config := d.config()
			config.ClientID = id
			return d.startFiltered(config, consumer.Tags(tags...), d.newTray().handle)
		}
		first, second := join("first", "b", "a"), join("second", "a||b")
		d.awaitShare(1, first, second)
		g := d.describeGroup()
		want := []admin.Subscription{{Topic: d.topic, Type: "TAG", Expression: "a || b"}}
		if g.Inconsistent || len(g.Members) != 2 || g.Members[0].ClientID != first.Snapshot().ClientID || g.Members[1].Language != "GO" ||
			!slices.Equal(g.Members[1].Subscriptions, want) || !slices.Equal(g.Subscriptions, want) {
			t.Errorf("%+v", g)
		}
		for _, p := range g.Queues {
			if owner := map[rocketmq.Queue]string{d.queue(0): first.Snapshot().ClientID, d.queueOnB(0): second.Snapshot().ClientID}[p.Queue]; owner != "" && p.Owner != owner {
				t.Errorf("%s belongs to %q, want %q", p.Queue, p.Owner, owner)
			}
		}
		join("wider")
		if g := d.describeGroup(); !g.Inconsistent {
			t.Errorf("not flagged: %+v", g)
		}
	})
}

func TestAdminDeletesAGroupOnlyOnceItsMembersHaveGone(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		skipIf(t, d.Cluster, hiddenMembers)
		d.deadLetters(1)
		member := d.start(d.config(), d.newTray().handle)
		if _, err := d.admin.DeleteGroup(d.ctx, d.group); !errors.Is(err, admin.ErrGroupOnline) {
			t.Fatalf("got %v", err)
		}
		d.stop(member)
		time.Sleep(12 * time.Second) // the broker runs the members' held pulls again when they expire, which creates their group
		_, err := d.admin.DeleteGroup(d.ctx, d.group)
		d.must(err)
		for range 2 { // asking must not create it again
			if _, err := d.admin.Group(d.ctx, d.group); !errors.Is(err, rocketmq.ErrGroupNotFound) {
				t.Errorf("afterwards: %v", err)
			}
		}
		if offsets, letters := d.Committed(d.group, d.topic), d.Read("%DLQ%"+d.group); len(offsets)+len(letters) > 0 {
			t.Errorf("left behind: %v and %d dead letters", offsets, len(letters))
		}
	})
}

func TestAdminDeletesNoGroupWhileABrokerCannotSayWhoItsMembersAre(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		d.createGroup()
		d.sendTo(d.queue(0), 1)
		d.commit(d.queue(0), 1)
		for _, unanswered := range []int{remote.GetAllGroupConfig, remote.GetConsumerConns} {
			a := d.tapped(admin.Config{}, func(node string, request remote.Command, next passOn) (remote.Command, error) {
				if request.Code == unanswered && node == "broker-b" {
					return remote.Command{Code: remote.SystemBusy}, nil
				}
				return next(request)
			})
			if _, err := a.DeleteGroup(d.ctx, d.group); !errors.Is(err, rocketmq.ErrBusy) || errors.Is(err, admin.ErrPartial) {
				t.Errorf("request %d: got %v", unanswered, err)
			}
			d.wantCommitted(1)
		}
	})
}

func TestAdminResetsAStoppedGroupToTheFirstMessageAtOrAfterATime(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		d.createGroup()
		d.sendTo(d.queue(0), 3)
		d.sendTo(d.queueOnB(0), 2)
		between := d.moment()
		later := d.sendTo(d.queue(0), 4)
		reset := func(to time.Time, dry bool, fromA, toA, fromB, toB int64) {
			t.Helper()
			moves, err := d.admin.ResetOffsets(d.ctx, admin.Reset{Group: d.group, Topic: d.topic, To: to, DryRun: dry})
			if want := []admin.Move{{Queue: d.queue(0), From: fromA, To: toA}, {Queue: d.queueOnB(0), From: fromB, To: toB}}; err != nil || !slices.Equal(moves, want) {
				t.Fatalf("to %v: got %v (%v), want %v", to, moves, err, want)
			}
			if got := d.Committed(d.group, d.topic); !dry && !maps.Equal(got, map[rocketmq.Queue]int64{d.queue(0): toA, d.queueOnB(0): toB}) {
				t.Fatalf("to %v: the brokers hold %v", to, got)
			}
		}
		reset(between, true, -1, 3, -1, 2)
		reset(admin.End, false, -1, 7, -1, 2)
		reset(admin.Beginning, false, 7, 0, 2, 0)
		reset(between, false, 0, 3, 0, 2)

		y := d.newTray()
		d.start(d.config(), y.handle)
		d.awaitCommitted(9)
		y.awaitExactly(later)
		if _, err := d.admin.ResetOffsets(d.ctx, admin.Reset{Group: d.Name("absent"), Topic: d.topic, To: admin.End}); !errors.Is(err, rocketmq.ErrGroupNotFound) {
			t.Errorf("an unknown group gave %v", err)
		}
	})
}

func TestAdminResetsARunningGroupExactly(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		y := d.newTray()
		d.start(d.config(), y.handle)
		earlier := slices.Concat(d.sendTo(d.queue(0), 3), d.sendTo(d.queueOnB(0), 2))
		between := d.moment()
		later := d.sendTo(d.queue(0), 4)
		y.awaitExactly(earlier, later)
		d.awaitCommitted(9)

		_, err := d.admin.ResetOffsets(d.ctx, admin.Reset{Group: d.group, Topic: d.topic, To: between})
		d.must(err)
		var waking []string
		if !d.Is4x() { // RocketMQ 5 tells a member when its long poll ends
			waking = d.sendTo(d.queue(0), 1)
		}
		y.await(13 + len(waking))
		d.awaitCommitted(9 + len(waking))
		y.awaitExactly(earlier, later, later, waking)
	})
}

func TestAdminRepeatsAResetThatAMembersCommitOvertakes(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		y := d.newTray()
		d.start(d.config(), y.handle)
		bodies := d.sendTo(d.queue(0), 3)
		d.awaitCommitted(3)
		overtaken := false
		a := d.tapped(admin.Config{}, func(node string, request remote.Command, next passOn) (remote.Command, error) {
			if node == "broker-a" && request.Code == remote.InvokeResetOffset && !overtaken {
				overtaken = true
				d.commit(d.queue(0), 3)
			}
			return next(request)
		})
		_, err := a.ResetOffsets(d.ctx, admin.Reset{Group: d.group, Topic: d.topic, To: admin.Beginning})
		d.must(err)
		y.awaitExactly(bodies, bodies, d.sendTo(d.queue(0), map[bool]int{false: 1}[d.Is4x()]))
	})
}

func TestAdminWillNotResetABroadcastingGroup(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		d.createGroup()
		d.Call("broker-a", remote.Command{Code: remote.Heartbeat, Body: remote.Marshal(remote.HeartbeatData{ClientID: "listener", Consumers: []remote.ConsumerData{{
			Group: d.group, ConsumeType: remote.ConsumePush, Model: remote.ModelBroadcasting, From: remote.FromLastOffset,
			Subscriptions: []remote.Subscription{{Topic: d.topic, Expression: "*", ExpressionType: remote.ExpressionTag}},
		}}})})
		if _, err := d.admin.ResetOffsets(d.ctx, admin.Reset{Group: d.group, Topic: d.topic, To: admin.End}); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAdminResendsADeadLetterToItsGroupAlone(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		bystanders, config := d.newTray(), d.config()
		config.Group = d.Group()
		d.start(config, bystanders.handle)
		if none := d.all(d.admin.DeadLetters(d.ctx, config.Group, admin.Span{})); len(none) > 0 {
			t.Errorf("a group that never failed has %d dead letters", len(none))
		}
		bodies := d.deadLetters(2)
		letters := d.all(d.admin.DeadLetters(d.ctx, d.group, admin.Span{}))
		d.wantSame("dead letters", storedBodies(letters), bodies)

		// In order, so that the group holds queue locks: RocketMQ 5 would then dead-letter a plain send to its retry topic.
		y, config := d.newTray(), d.config()
		config.Order, config.MaxReconsumeTimes = consumer.OrderByQueue, consumer.NoRetries
		d.start(config, y.handle)
		if n, err := d.admin.Resend(d.ctx, letters[0]); n != 1 || err != nil {
			t.Fatal(n, err)
		}
		if got := y.await(1)[0]; got.ID != letters[0].ID || got.Topic != d.topic || letters[0].Topic != d.topic || string(got.Body) != string(letters[0].Body) {
			t.Errorf("resent %+v\ngot %+v", letters[0], got)
		}
		bystanders.awaitExactly(bodies)
		if stored := d.Read(d.topic); len(stored) != 2 {
			t.Errorf("the topic now has %d messages", len(stored))
		}

		noRetries := remote.DefaultGroupConfig(d.group)
		noRetries.RetryQueues = 0
		d.Call(letters[1].Queue.Broker, remote.Command{Code: remote.CreateGroup, Body: remote.Marshal(noRetries)})
		d.createGroup() // which must leave that setting alone
		if n, err := d.admin.Resend(context.Background(), letters[1]); n != 0 || !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("without a retry queue: %d, %v", n, err)
		}
	})
}

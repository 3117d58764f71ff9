package suite_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

var errDeclined = errors.New("card declined")

func succeed(context.Context, *rocketmq.Delivery) error { return nil }
func decline(context.Context, *rocketmq.Delivery) error { return errDeclined }

// order sends a message to the first queue, and returns its key.
func (d *desk) order(edits ...func(int, *rocketmq.Message)) (key string) {
	d.t.Helper()
	key = d.Name("order")
	d.sendTo(d.queue(0), 1, append(edits, func(_ int, m *rocketmq.Message) { m.Keys = []string{key} })...)
	return key
}

// reader starts a member of a new group.
func (d *desk) reader(filter consumer.Filter, handler consumer.Handler, edits ...func(*consumer.PushConfig)) (group string, member *consumer.Push) {
	d.t.Helper()
	config := d.config()
	config.Group = d.Group()
	for _, edit := range edits {
		edit(&config)
	}
	return config.Group, d.startFiltered(config, filter, handler)
}

// awaitTimeline returns the one timeline of a key or id, once it is as wanted.
func (d *desk) awaitTimeline(keyOrID string, wanted func(admin.Timeline) bool) admin.Timeline {
	d.t.Helper()
	var timelines []admin.Timeline
	var err error
	arrived := false
	defer func() {
		if !arrived {
			d.t.Logf("the last timelines of %s: %s (%v)", keyOrID, remote.Marshal(timelines), err)
		}
	}()
	d.Eventually("the timeline of "+keyOrID, func() bool {
		timelines, err = d.admin.Timelines(d.ctx, d.topic, keyOrID)
		if arrived = err == nil && len(timelines) == 1 && wanted(timelines[0]); !arrived {
			time.Sleep(250 * time.Millisecond) // each look takes dozens of requests
		}
		return arrived
	})
	return timelines[0]
}

// awaitOutcome also checks that Track says the same.
func (d *desk) awaitOutcome(key, group string, outcome admin.Outcome, reason string) admin.Standing {
	d.t.Helper()
	matches := func(s admin.Standing) bool {
		return s.Group == group && s.Outcome == outcome && strings.Contains(s.Reason, reason)
	}
	timeline := d.awaitTimeline(key, func(t admin.Timeline) bool {
		if !slices.ContainsFunc(t.Groups, matches) {
			return false
		}
		tracked, err := d.admin.Track(d.ctx, t.Copies[0])
		return err == nil && slices.ContainsFunc(tracked, matches)
	})
	return timeline.Groups[slices.IndexFunc(timeline.Groups, matches)]
}

// steps renders the events that concern a group, or all of them for "".
func steps(t admin.Timeline, group string) string {
	var all []string
	for _, e := range t.Events {
		if e.Group == group {
			all = append(all, strings.TrimSuffix(fmt.Sprint(e.Kind, " ", e.Attempt), " 0"))
		}
	}
	return strings.Join(all, ", ")
}

func TestTimelineTellsWhatEachGroupDid(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		skipIf(t, d.Cluster, hiddenMembers)
		key := d.order(withTag("paid"), func(_ int, m *rocketmq.Message) { m.Properties = map[string]string{"amount": "7"} })
		handles, _ := d.reader(consumer.Tags("paid"), succeed)
		otherTag, _ := d.reader(consumer.Tags("shipped"), succeed)
		small, _ := d.reader(consumer.SQL92("amount < 10 AND TAGS = 'paid'"), succeed)
		large, _ := d.reader(consumer.SQL92("amount > 10"), succeed)
		givesUp, _ := d.reader(consumer.Tags(), decline, func(c *consumer.PushConfig) { c.MaxReconsumeTimes = 1 })
		recovers, _ := d.reader(consumer.Tags(), func(_ context.Context, m *rocketmq.Delivery) error {
			return []error{errDeclined, nil}[min(m.ReconsumeTimes, 1)]
		})

		d.awaitOutcome(key, handles, admin.OutcomeConsumed, "its member")
		d.awaitOutcome(key, otherTag, admin.OutcomeFilteredOut, "[shipped]")
		d.awaitOutcome(key, small, admin.OutcomeConsumed, "its member")
		d.awaitOutcome(key, large, admin.OutcomeFilteredOut, "[amount > 10]")
		d.awaitOutcome(key, givesUp, admin.OutcomeDeadLettered, admin.DeadLetterTopic(givesUp))
		d.awaitOutcome(key, recovers, admin.OutcomeConsumed, "its member")

		timeline := d.awaitTimeline(key, func(admin.Timeline) bool { return true })
		for group, want := range map[string]string{
			"": "sent, stored", handles: "", recovers: "retry scheduled 2, retry queued 2", givesUp: "retry scheduled 2, retry queued 2, dead-lettered",
		} {
			if got := steps(timeline, group); got != want {
				t.Errorf("the events of %q are %q, want %q", group, got, want)
			}
		}
		if timeline.Stage != admin.StageStored || timeline.Topic != d.topic || len(timeline.Notes) != 1 || !strings.Contains(timeline.Notes[0], "no trace") {
			t.Errorf("got %+v", timeline)
		}
		last := timeline.Copies[len(timeline.Copies)-1]
		for _, id := range []string{timeline.ID, " " + strings.ToLower(timeline.ID) + "\r\n", last.OffsetMsgID} {
			d.awaitTimeline(id, func(byID admin.Timeline) bool { return slices.Equal(byID.Events, timeline.Events) })
		}
		if _, err := d.admin.Timelines(d.ctx, d.topic, "no-such-order"); !errors.Is(err, admin.ErrMessageNotFound) {
			t.Errorf("a key that no message has: %v", err)
		}
	})
}

func TestTimelineDoesNotCallASkippedMessageConsumed(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		skipIf(t, d.Cluster, hiddenMembers)
		key := d.order(withTag("paid"))
		late, _ := d.reader(consumer.Tags(), succeed, func(c *consumer.PushConfig) { c.ConsumeFromWhere = consumer.FromLastOffset })
		d.awaitOutcome(key, late, admin.OutcomeUnknown, "began on this queue")

		broadcasts, _ := d.reader(consumer.Tags(), succeed, func(c *consumer.PushConfig) {
			c.MessageModel, c.OffsetFile = consumer.Broadcasting, t.TempDir()+"/offsets"
		})
		d.awaitOutcome(key, broadcasts, admin.OutcomeUnknown, "broadcasts")

		// It dropped the message by a filter that it no longer has.
		widens, member := d.reader(consumer.Tags("shipped"), succeed)
		d.Eventually("the commit", func() bool { return d.Committed(widens, d.topic)[d.queue(0)] == 1 })
		d.must(member.Subscribe(d.topic, consumer.Tags(), succeed))
		d.awaitOutcome(key, widens, admin.OutcomeUnknown, "with this filter")
		d.stop(member)
		d.awaitOutcome(key, widens, admin.OutcomeUnknown, "its filter is not known")

		d.sendTo(d.queue(0), 3)
		skips, _ := d.reader(consumer.Tags(), succeed, func(c *consumer.PushConfig) {
			c.BacklogThreshold, c.SkipBacklog = 2, func(*rocketmq.Delivery) bool { return true }
		})
		d.Eventually("the commit", func() bool { return d.Committed(skips, d.topic)[d.queue(0)] == 4 })
		d.awaitOutcome(key, skips, admin.OutcomeUnknown, "or else skipped")
	})
}

func TestTimelineOfAMessageThatWaitsAndIsThenResetPast(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		skipIf(t, d.Cluster, hiddenMembers)
		config := d.config()
		config.Order = consumer.OrderByQueue
		d.start(config, decline)
		d.sendTo(d.queue(0), 2)
		key := d.order()
		s := d.awaitOutcome(key, d.group, admin.OutcomeWaiting, "number 3 in line in its queue (the queue: retrying a failed message: card declined)")
		if s.Passed || s.Ahead != 2 {
			t.Errorf("got %+v", s)
		}
		_, err := d.admin.ResetOffsets(d.ctx, admin.Reset{Group: d.group, Topic: d.topic, To: admin.End})
		d.must(err)
		d.awaitOutcome(key, d.group, admin.OutcomeUnknown, "began on this queue")
	})
}

func TestTimelineSeesPastAMessageThatIsStillInItsHandler(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		skipIf(t, d.Cluster, hiddenMembers)
		slow, quick := d.order(withTag("slow")), d.order()
		release := make(latch)
		defer release.open()
		d.start(d.config(), func(ctx context.Context, m *rocketmq.Delivery) error {
			if m.Tag == "slow" {
				return release.wait(ctx)
			}
			return nil
		})
		d.awaitOutcome(slow, d.group, admin.OutcomeWaiting, "in a handler now")
		if s := d.awaitOutcome(quick, d.group, admin.OutcomeConsumed, ""); s.Passed {
			t.Errorf("the offset has passed the slow one: %+v", s)
		}
	})
}

func TestTimelineSaysWhenAnOrderedRetryComes(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		skipIf(t, d.Cluster, hiddenMembers)
		config := d.config()
		config.Order, config.SuspendCurrentQueueTime = consumer.OrderByQueue, 30*time.Second
		d.start(config, decline)
		s := d.awaitOutcome(d.order(), d.group, admin.OutcomeRetrying, "card declined")
		if wait := time.Until(s.Next); s.Attempt < 2 || wait > 30*time.Second || s.Next.IsZero() {
			t.Errorf("got %+v, due in %v", s, wait)
		}
	})
}

func TestTimelineOfAParkedRetryAndOfADelayLevel(t *testing.T) {
	// The shared cluster's levels are too short to catch a message that waits.
	hourly := func(c *broker.Config) { c.MessageDelayLevel = []time.Duration{time.Minute, time.Hour, 7 * time.Hour} }
	testcluster.Run(t, testcluster.Spec{Embedded: hourly}, func(t *testing.T, c *testcluster.Cluster) {
		d := newDesk(t, c, 1)
		d.start(d.config(), decline)
		s := d.awaitOutcome(d.order(), d.group, admin.OutcomeRetrying, "the broker holds it")
		if wait := time.Until(s.Next).Round(time.Hour); s.Attempt != 2 || wait != 7*time.Hour {
			t.Errorf("got %+v, due in %v", s, wait)
		}
		sent, err := d.producer.Send(d.ctx, &rocketmq.Message{Topic: d.topic, Body: []byte("later"), DelayLevel: 2})
		d.must(err)
		timeline := d.awaitTimeline(sent.MsgID, func(t admin.Timeline) bool { return t.Stage == admin.StageDelayed })
		if s := timeline.Groups[0]; !timeline.Due.Equal(timeline.Copies[0].StoreTime.Add(time.Hour)) || s.Outcome != admin.OutcomeWaiting || !s.Next.Equal(timeline.Due) {
			t.Errorf("got %+v", timeline)
		}
	})
}

func TestTimelineOfDelayedMessages(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		skipIf(t, d.Cluster, hiddenMembers)
		d.start(d.config(), succeed)
		key := d.Name("order")
		_, err := d.producer.Send(d.ctx, &rocketmq.Message{Topic: d.topic, Keys: []string{key}, Body: []byte("soon"), DelayLevel: 2})
		d.must(err)
		d.awaitOutcome(key, d.group, admin.OutcomeConsumed, "")
		timeline := d.awaitTimeline(key, func(t admin.Timeline) bool { return steps(t, "") == "sent, delayed, stored" })
		if delayed := timeline.Events[1]; delayed.Due.Sub(delayed.Time) != time.Second {
			t.Errorf("the broker's table gives 1 s: %+v", delayed)
		}
		if d.Is4x() {
			return
		}

		key, at := d.Name("order"), time.Now().Add(time.Hour).Truncate(time.Second)
		sent, err := d.producer.Send(d.ctx, &rocketmq.Message{Topic: d.topic, Keys: []string{key}, Body: []byte("later"), DeliverAt: at})
		d.must(err)
		for _, keyOrID := range []string{key, sent.MsgID, sent.OffsetMsgID} {
			d.awaitTimeline(keyOrID, func(t admin.Timeline) bool { return t.Stage == admin.StageDelayed && t.Due.Equal(at) })
		}
		if s := d.awaitOutcome(key, d.group, admin.OutcomeWaiting, "delay"); !s.Next.Equal(at) {
			t.Errorf("got %+v, want it due at %v", s, at)
		}
		if !d.Is510() {
			d.must(d.producer.Recall(d.ctx, sent.RecallHandle))
			d.awaitTimeline(key, func(t admin.Timeline) bool {
				return t.Stage == admin.StageRecalled && len(t.Groups) == 0 && steps(t, "") == "sent, delayed, recalled"
			})
		}
	})
}

func TestTimelineShowsAResend(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		skipIf(t, d.Cluster, hiddenMembers)
		var mended atomic.Bool
		config := d.config()
		config.MaxReconsumeTimes = consumer.NoRetries
		d.start(config, func(context.Context, *rocketmq.Delivery) error {
			if mended.Load() {
				return nil
			}
			return errDeclined
		})
		key := d.order()
		d.awaitOutcome(key, d.group, admin.OutcomeDeadLettered, "")
		mended.Store(true)
		copies := d.awaitTimeline(key, func(admin.Timeline) bool { return true }).Copies
		d.Eventually("the resend", func() bool {
			n, _ := d.admin.Resend(d.ctx, copies[len(copies)-1])
			return n == 1
		})
		d.awaitOutcome(key, d.group, admin.OutcomeConsumed, "")
		d.awaitTimeline(key, func(t admin.Timeline) bool { return strings.HasPrefix(steps(t, d.group), "dead-lettered, resent") })
	})
}

func TestTimelineReadsTheTrace(t *testing.T) {
	t.Parallel()
	for name, traceTopic := range map[string]string{"default topic": "", "own topic in a namespace": "traces"} {
		t.Run(name, func(t *testing.T) {
			testcluster.Run(t, testcluster.Spec{}, func(t *testing.T, c *testcluster.Cluster) {
				d, namespace := newDesk(t, c, 0), ""
				if traceTopic != "" {
					namespace = c.Name("shop")
				}
				c.CreateTopic(strings.TrimPrefix(namespace+"%"+d.topic, "%"), 1, "broker-a")
				tracer, adminConfig := newTraceRig(t, c, namespace, traceTopic), c.AdminConfig()
				adminConfig.Namespace = namespace
				d.admin = d.newAdmin(admin.Config{ClientConfig: adminConfig, TraceTopic: traceTopic})

				key := c.Name("order")
				_, err := tracer.producer().Send(d.ctx, &rocketmq.Message{Topic: d.topic, Keys: []string{key}, Body: []byte("1")})
				d.must(err)
				config := d.config()
				config.ClientConfig = tracer.cc
				member := d.start(config, func(_ context.Context, m *rocketmq.Delivery) error {
					return []error{errDeclined, nil}[min(m.ReconsumeTimes, 1)]
				})
				d.awaitTimeline(key, func(t admin.Timeline) bool {
					return steps(t, d.group) == "failed 1, retry scheduled 2, retry queued 2, handled 2" && steps(t, "") == "sent, stored" && len(t.Notes) == 0
				})
				d.stop(member)
				d.awaitOutcome(key, d.group, admin.OutcomeConsumed, "the trace")

				// A search of all topics meets the trace's own messages, which have the same key.
				if all, err := d.admin.Timelines(d.ctx, "", key); err != nil || len(all) != 1 || all[0].Topic != d.topic {
					t.Errorf("in all topics: %+v (%v)", all, err)
				}
			})
		})
	}
}

func TestTimelineOfTransactions(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		skipIf(t, d.Cluster, verdictsAwaitACheck)
		d.start(d.config(), succeed)
		p, err := producer.New(producer.Config{
			ClientConfig: newTraceRig(t, d.Cluster, "", "").cc, Group: d.Name("checkout"), TransactionTopics: []string{d.topic},
			CheckTransaction: func(context.Context, *rocketmq.Delivery) producer.Verdict { return producer.Unknown },
		})
		d.must(err)
		defer p.Shutdown(context.Background())
		for verdict, want := range map[producer.Verdict]admin.Stage{producer.Commit: admin.StageStored, producer.Rollback: admin.StageRolledBack} {
			key := d.Name("order")
			_, _ = p.SendInTransaction(d.ctx, &rocketmq.Message{Topic: d.topic, Keys: []string{key}, Body: []byte("1")}, func(context.Context, string) producer.Verdict {
				d.awaitTimeline(key, func(t admin.Timeline) bool {
					return t.Stage == admin.StageHalf && strings.HasPrefix(steps(t, ""), "sent, half message stored") && t.Groups[0].Outcome == admin.OutcomeUnknown
				})
				return verdict
			})
			d.awaitTimeline(key, func(t admin.Timeline) bool { return t.Stage == want })
		}
	})
}

func TestTimelineOfAPopGroup(t *testing.T) {
	onPopCluster(t, testcluster.Spec{}, func(t *testing.T, c *testcluster.Cluster) {
		skipIf(t, c, hiddenTimers, leasesInRocksDB)
		d := newDesk(t, c, 1)
		s := d.startSimple(d.simpleConfig())
		receive := func() *rocketmq.Delivery {
			got, err := s.Receive(d.ctx, 1, 10*time.Minute)
			d.must(err)
			return got[0]
		}

		key := d.order()
		first := receive()
		if s := d.awaitOutcome(key, d.group, admin.OutcomeWaiting, "not acked"); !s.Leased || time.Until(s.Next).Round(10*time.Minute) != 10*time.Minute {
			t.Errorf("got %+v", s)
		}
		d.must(s.ChangeInvisibleTime(d.ctx, first, time.Second))
		second := receive()
		if s := d.awaitOutcome(key, d.group, admin.OutcomeRetrying, "not acked"); s.Attempt != 2 {
			t.Errorf("got %+v", s)
		}
		d.must(s.Ack(d.ctx, second))
		d.awaitOutcome(key, d.group, admin.OutcomeConsumed, "acked")
	})
}

func TestTimelineClaimsNothingOfABrokerThatDoesNotAnswer(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		skipIf(t, d.Cluster, hiddenMembers)
		d.start(d.config(), succeed)
		key := d.order()
		d.awaitOutcome(key, d.group, admin.OutcomeConsumed, "")
		halfBlind := d.tapped(admin.Config{}, func(node string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
			if node == "broker-b" && request.Code == remote.QueryMessage {
				return remote.Command{Code: remote.SystemBusy}, nil
			}
			return next(request)
		})
		timelines, err := halfBlind.Timelines(d.ctx, d.topic, key)
		if !errors.Is(err, admin.ErrPartial) || len(timelines) != 1 {
			t.Fatalf("got %+v (%v)", timelines, err)
		}
		if s := timelines[0].Groups[0]; s.Outcome != admin.OutcomeUnknown || !strings.Contains(s.Reason, "broker-b") {
			t.Errorf("got %+v", s)
		}
		if _, err := halfBlind.Timelines(d.ctx, d.topic, "no-such-order"); err == nil || errors.Is(err, admin.ErrMessageNotFound) {
			t.Errorf("broker-b may have it, and the error is %v", err)
		}
	})
}

func TestTimelinesKeepMessagesWithOneKeyApart(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		bodies := d.sendTo(d.queue(0), admin.MaxTimelines+2, func(_ int, m *rocketmq.Message) { m.Keys = []string{"customer-1"} })
		d.AwaitIndex()
		timelines, err := d.admin.Timelines(d.ctx, d.topic, "customer-1")
		d.must(err)
		var copies []*admin.Message
		for _, timeline := range timelines {
			copies = append(copies, timeline.Copies...)
		}
		d.wantInOrder("the newest", copies, bodies[2:])
		if notes := strings.Join(timelines[0].Notes, ";"); !strings.Contains(notes, "only the newest 20") {
			t.Errorf("the notes are %q", notes)
		}
	})
}

package suite_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func TestTimelinesFindAMessageWhoseIDIsAnothersKey(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		order := d.awaitTimeline(d.order(), func(admin.Timeline) bool { return true })
		d.sendTo(d.queue(0), 1, withKey(order.ID))
		d.AwaitIndex()
		timelines, err := d.admin.Timelines(d.ctx, d.topic, order.ID)
		if err != nil || len(timelines) != 2 || timelines[0].ID != order.ID {
			t.Errorf("want the order and then its receipt, got %s (%v)", remote.Marshal(timelines), err)
		}
	})
}

func TestTimelinesTakeNoSlavesWordThatThereIsNoMessage(t *testing.T) {
	spec := testcluster.Spec{Exclusive: true, Embedded: func(c *broker.Config) { c.Brokers, c.Slaves, c.SlaveReadEnable = 1, true, true }}
	testcluster.Run(t, spec, func(t *testing.T, c *testcluster.Cluster) {
		d := newDesk(t, c, 1)
		c.Kill("broker-a")
		if _, err := d.admin.Timelines(d.ctx, "", "order"); errors.Is(err, admin.ErrMessageNotFound) || !errors.Is(err, admin.ErrIncomplete) {
			t.Errorf("the master may have it, and the error is %v", err)
		}
	})
}

func TestTimelineDoesNotCallAMessageWaitingThatAPausedGroupWillSkip(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		skipIf(t, d.Cluster, hiddenMembers)
		member := d.start(d.config(), succeed)
		d.awaitOutcome(d.order(), d.group, admin.OutcomeConsumed, "")
		member.Pause()
		d.awaitState(member, consumer.QueuePaused)
		d.order() // ends the poll that was under way
		time.Sleep(time.Second)
		key := d.order()
		d.awaitOutcome(key, d.group, admin.OutcomeWaiting, "paused")
		_, err := d.admin.ResetOffsets(d.ctx, admin.Reset{Group: d.group, Topic: d.topic, To: admin.End})
		d.must(err)
		timeline := d.awaitTimeline(key, func(t admin.Timeline) bool { return len(t.Groups) == 1 && t.Groups[0].Passed })
		if s := timeline.Groups[0]; s.Outcome != admin.OutcomeUnknown {
			t.Errorf("got %+v", s)
		}
	})
}

func TestTimelineSaysThatNoMemberReadsTheQueue(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		skipIf(t, d.Cluster, hiddenMembers)
		member := d.start(d.config(), succeed)
		d.order()
		d.awaitCommitted(1)
		d.must(member.Subscribe(d.Topic(1), consumer.Tags(), succeed))
		d.must(member.Unsubscribe(d.topic))
		d.Eventually("the release of the queue", func() bool {
			_, read := d.describeGroup().Report(d.queue(0))
			return !read
		})
		d.awaitOutcome(d.order(), d.group, admin.OutcomeWaiting, "no member reads that queue")
	})
}

func TestDeadLetterPageTellsOfBothAGapAndUnreadMarks(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		d.sendTo(d.queueOnB(0), 1)
		d.sendTo(d.queue(0), 1)
		config := d.config()
		config.MaxReconsumeTimes = consumer.NoRetries
		d.start(config, decline)
		d.Eventually("the dead letters", func() bool {
			page, err := d.admin.DeadLetterPage(d.ctx, d.group, admin.PageQuery{})
			return err == nil && len(page.Messages) == 2
		})
		failing := d.tapped(admin.Config{}, refusing(map[string]int{"broker-a": remote.QueryConsumerOffset, "broker-b": remote.GetTopicStats}))
		page, err := failing.DeadLetterPage(d.ctx, d.group, admin.PageQuery{})
		var last error
		for _, last = range failing.DeadLetters(d.ctx, d.group, admin.Span{}) {
		}
		for call, err := range map[string]error{"DeadLetterPage": err, "DeadLetters": last} {
			if text := fmt.Sprint(err); len(page.Messages) != 1 || !errors.Is(err, admin.ErrPartial) || !strings.Contains(text, "broker-b") || !strings.Contains(text, "were resent") {
				t.Errorf("%s: %d letters (%v)", call, len(page.Messages), err)
			}
		}
	})
}

// refusing has each of the nodes fail one kind of request.
func refusing(codes map[string]int) testcluster.TapFunc {
	return func(node string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
		if code, named := codes[node]; named && request.Code == code {
			return remote.Command{Code: remote.SystemBusy}, nil
		}
		return next(request)
	}
}

func TestPagesThatBeginAtTheEndFindWhatArrives(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		d.sendTo(d.queue(0), 2)
		d.AwaitIndex()
		page, err := d.admin.BrowsePage(d.ctx, d.topic, admin.PageQuery{From: admin.End})
		d.must(err)
		d.wantInOrder("the first page", page.Messages)
		sent := d.sendTo(d.queue(0), 2)
		d.AwaitIndex()
		page, err = d.admin.BrowsePage(d.ctx, d.topic, admin.PageQuery{Cursor: page.Later})
		d.must(err)
		d.wantInOrder("the next page", page.Messages, sent)
	})
}

func TestCommandConsoleClaimsNothingOfABrokerThatFails(t *testing.T) {
	inShell(t, 1, func(t *testing.T, d *desk, sh shell) {
		d.createGroup()
		d.commit(d.queue(0), 0)
		d.commit(d.queueOnB(0), 0)
		d.sendTo(d.queue(0), 2)
		d.sendTo(d.queueOnB(0), 3, withKey("order"))
		d.AwaitIndex()
		sh.env = []string{"NAMESRV_ADDR=" + d.Relay(func(node string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
			if node == "broker-b" {
				return remote.Command{Code: remote.SystemBusy}, nil
			}
			return next(request)
		})}
		console := sh.serve("console", "--sample=1h")
		const none = "None on the brokers that answered"
		for path, want := range map[string]string{
			"/groups?q=" + d.group: "at least 2", "/groups/show?name=" + d.group: "at least 2", "/topics/show?name=" + d.topic: "at least 2", "/topics?q=" + d.topic: "at least 2",
			"/groups?q=no-such-group": none, "/dead-letters?q=" + d.group: none, "/messages?q=order&topic=" + d.topic: "None in what could be read",
		} {
			page := console.open(path)
			if sh.shows(page, "broker-b", want); strings.Contains(page, "offline") || strings.Contains(page, "No member is connected.</p>") {
				t.Errorf("%s knows that broker-b has no member:\n%s", path, page)
			}
		}
		for _, args := range [][]string{{"group", "show", d.group}, {"topic", "show", d.topic}} {
			stdout, _ := sh.exits(4, args...)
			sh.shows(stdout, "at least 2")
		}
	})
}

func TestCommandRefusesASpanThatEndsBeforeItBegins(t *testing.T) {
	inShell(t, 1, func(t *testing.T, d *desk, sh shell) {
		_, why := sh.exits(2, "message", "browse", d.topic, "--from=1m", "--to=5m")
		sh.shows(why, "--from", "--to")
		page := sh.serve("console", "--sample=1h").visit(http.StatusBadRequest, visit{path: "/messages?from=1m&to=5m&topic=" + d.topic})
		sh.shows(page, "Before: it is not later than From", `value="5m"`)
	})
}

func TestCommandConsoleSamplesOnlyTheGroupsThatItHasShown(t *testing.T) {
	inShell(t, 1, func(t *testing.T, d *desk, sh shell) {
		hidden := d.Name("hidden")
		for i := range 51 {
			_, err := d.admin.CreateGroup(d.ctx, fmt.Sprint(hidden, "-", i))
			d.must(err)
		}
		d.createGroup()
		var ofShown, ofHidden atomic.Int64
		sh.env = []string{"NAMESRV_ADDR=" + d.Relay(func(node string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
			if request.Code == remote.GetConsumeStats && node == "broker-a" {
				if request.Fields.Get("consumerGroup") == d.group {
					ofShown.Add(1)
				} else {
					ofHidden.Add(1)
				}
			}
			return next(request)
		})}
		console := sh.serve("console", "--sample=10ms")
		console.open("/groups/show?name=" + d.group)
		d.Eventually("three samples of the group", func() bool { return ofShown.Load() > 3 })
		if n := ofHidden.Load(); n > 0 {
			t.Errorf("%d requests were for groups that no page has shown", n)
		}
		sh.shows(console.open("/groups?sort=lag&q="+hidden), "may be on another page")
	})
}

package suite_test

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func (d *desk) page(query admin.PageQuery) admin.Page {
	d.t.Helper()
	page, err := d.admin.BrowsePage(d.ctx, d.topic, query)
	d.must(err)
	return page
}

// pageOn returns the messages of a page and of all those on one side of it, oldest first. It calls between before each turn.
func (d *desk) pageOn(page admin.Page, backward bool, size int, between func()) []*admin.Message {
	d.t.Helper()
	all := page.Messages
	for backward && page.HasEarlier {
		between()
		page = d.page(admin.PageQuery{Cursor: page.Earlier, Size: size})
		all = slices.Concat(page.Messages, all)
	}
	for !backward && page.HasLater {
		between()
		page = d.page(admin.PageQuery{Cursor: page.Later, Size: size})
		all = slices.Concat(all, page.Messages)
	}
	return all
}

// sendBursts sends batches, whose messages share a millisecond, to two queues on each broker.
func (d *desk) sendBursts(size int) (bodies []string) {
	for _, q := range []rocketmq.Queue{d.queue(0), d.queueOnB(1), d.queue(1), d.queueOnB(0)} {
		bodies = append(bodies, d.sendTo(q, size)...)
	}
	return bodies
}

func TestAdminPagesLoseAndRepeatNothingWhileMessagesArrive(t *testing.T) {
	atDesk(t, 2, func(t *testing.T, d *desk) {
		d.sendBursts(2)
		from := d.moment()
		sent := d.sendBursts(40)
		arrive := func() {
			if len(sent) < 200 {
				sent = append(sent, d.sendBursts(3)...)
			}
		}
		first := d.page(admin.PageQuery{From: from, Size: 17})
		if len(first.Messages) != 17 || first.HasEarlier || !first.HasLater || len(first.Later) > 80 {
			t.Errorf("the first page has %d messages, %v %v, and the cursor %q", len(first.Messages), first.HasEarlier, first.HasLater, first.Later)
		}
		forward := d.pageOn(first, false, 17, arrive)
		d.wantSame("forward", storedBodies(forward), sent)

		everything := storedBodies(d.all(d.admin.Browse(d.ctx, d.topic, admin.Span{})))
		sent = nil
		newest := d.page(admin.PageQuery{Size: 45})
		if !newest.HasEarlier || newest.HasLater {
			t.Errorf("the newest page says %v %v", newest.HasEarlier, newest.HasLater)
		}
		d.wantInOrder("backward", d.pageOn(newest, true, 45, arrive), everything)
		d.wantSame("what has arrived since", storedBodies(d.page(admin.PageQuery{Cursor: " " + newest.Later + "\n", Size: 1000}).Messages), sent)

		second := d.page(admin.PageQuery{Cursor: first.Later, Size: 17})
		again := d.page(admin.PageQuery{Cursor: second.Earlier, Size: 17})
		if d.wantInOrder("there and back", again.Messages, storedBodies(first.Messages)); !second.HasEarlier || again.HasEarlier || !again.HasLater {
			t.Errorf("there %v, and back %v %v", second.HasEarlier, again.HasEarlier, again.HasLater)
		}
	})
}

func TestAdminPagesKeepTheirSpanAndFindNewQueues(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		empty := d.page(admin.PageQuery{})
		early := d.sendTo(d.queue(0), 5)
		to := d.moment()
		late := d.sendTo(d.queueOnB(0), 2)
		before := d.page(admin.PageQuery{To: to, Size: 2})
		d.wantInOrder("before", d.pageOn(before, true, 2, func() {}), early)
		d.wantInOrder("past the span", d.page(admin.PageQuery{Cursor: before.Later}).Messages)

		newest := d.page(admin.PageQuery{Size: 2})
		d.moment()
		d.CreateTopic(d.topic, 2)
		added := newRig(t, d.Cluster, 0).sendTo(d.queueOnB(1), 1, func(_ int, m *rocketmq.Message) { m.Topic = d.topic })
		d.wantInOrder("in the new queue", d.page(admin.PageQuery{Cursor: newest.Later}).Messages, added)
		d.wantInOrder("earlier", d.page(admin.PageQuery{Cursor: newest.Earlier}).Messages, early)
		d.wantInOrder("since it was empty", d.page(admin.PageQuery{Cursor: empty.Later}).Messages, early, late, added)

		for what, query := range map[string]admin.PageQuery{
			"Cursor": {Cursor: newest.Later[1:]}, "Cursor of another topic": {Cursor: newest.Later}, "Size": {Size: 1001}, "Size below 0": {Size: -1},
		} {
			if _, err := d.admin.BrowsePage(d.ctx, "other", query); !errors.Is(err, rocketmq.ErrInvalid) || !strings.Contains(err.Error(), strings.Fields(what)[0]) {
				t.Errorf("%s: %v", what, err)
			}
		}
	})
}

func TestAdminPagesCatchUpOnABrokerThatFailed(t *testing.T) {
	t.Parallel()
	for name, code := range map[string]int{"its extents": remote.GetTopicStats, "its pulls": remote.PullMessage} {
		t.Run(name, func(t *testing.T) {
			atDesk(t, 2, func(t *testing.T, d *desk) {
				sent := d.sendBursts(5)
				var failing atomic.Bool
				d.admin = d.tapped(admin.Config{}, func(node string, request remote.Command, next passOn) (remote.Command, error) {
					if failing.Load() && node == "broker-b" && request.Code == code {
						return remote.Command{Code: remote.SystemBusy}, nil
					}
					return next(request)
				})
				for _, from := range []time.Time{admin.Beginning, {}} {
					failing.Store(true)
					partial, err := d.admin.BrowsePage(d.ctx, d.topic, admin.PageQuery{From: from, Size: 7})
					if failing.Store(false); !errors.Is(err, admin.ErrPartial) {
						t.Errorf("got %v", err)
					}
					earlier, later := d.page(admin.PageQuery{Cursor: partial.Earlier}), d.page(admin.PageQuery{Cursor: partial.Later})
					d.wantSame("the three pages", storedBodies(slices.Concat(earlier.Messages, partial.Messages, later.Messages)), sent)
				}
			})
		})
	}
}

func TestAdminPagesFindWhatASlowClockStoresInThePast(t *testing.T) {
	withOneOrder(t, func(t *testing.T, c *broker.Cluster, a *admin.Admin, _ rocketmq.SendResult) {
		check := func(_ any, err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		slow, err := c.AddBroker()
		check(nil, errors.Join(err, c.SetClockOffset(slow, -time.Minute), c.CreateTopic("orders", 1)))
		page, err := a.BrowsePage(t.Context(), "orders", admin.PageQuery{})
		check(page, err)
		p, err := producer.New(producer.Config{ClientConfig: c.ClientConfig()})
		check(p, err)
		defer p.Shutdown(t.Context())
		check(p.To(rocketmq.Queue{Topic: "orders", Broker: slow}).Send(t.Context(), &rocketmq.Message{Topic: "orders", Body: []byte("shipped")}))
		if page, err = a.BrowsePage(t.Context(), "orders", admin.PageQuery{Cursor: page.Later}); err != nil || !slices.Equal(storedBodies(page.Messages), []string{"shipped"}) {
			t.Errorf("%q, %v", storedBodies(page.Messages), err)
		}
	})
}

func TestAdminPagesThroughDeadLetters(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		if _, err := d.admin.DeadLetterPage(d.ctx, d.Name("absent"), admin.PageQuery{}); !errors.Is(err, rocketmq.ErrGroupNotFound) {
			t.Errorf("an unknown group: %v", err)
		}
		d.createGroup()
		if page, err := d.admin.DeadLetterPage(d.ctx, d.group, admin.PageQuery{}); err != nil || len(page.Messages) > 0 || page.HasEarlier {
			t.Errorf("before the first: %+v, %v", page, err)
		}
		want := d.deadLetters(7)
		var got []string
		for page := (admin.Page{HasEarlier: true}); page.HasEarlier; {
			var err error
			page, err = d.admin.DeadLetterPage(d.ctx, d.group, admin.PageQuery{Cursor: page.Earlier, Size: 3})
			d.must(err)
			got = append(got, storedBodies(page.Messages)...)
		}
		d.wantSame("the dead letters", got, want)

		newest, err := d.admin.DeadLetterPage(d.ctx, d.group, admin.PageQuery{Size: 2})
		d.must(err)
		_, err = d.admin.Resend(d.ctx, newest.Messages[1])
		d.must(err)
		if newest, err = d.admin.DeadLetterPage(d.ctx, d.group, admin.PageQuery{Size: 2}); err != nil || !newest.Messages[0].Resent.IsZero() || newest.Messages[1].Resent.IsZero() {
			t.Errorf("after the last was resent: %+v, %v", newest, err)
		}
	})
}

func TestAdminPagesAcrossTheGapOfAMovedStaticQueue(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{}, func(t *testing.T, c *testcluster.Cluster) {
		skipIf(t, c, noStaticTopics)
		d := newDesk(t, c, 0)
		d.topic = c.StaticTopic(2)
		send := func() (bodies []string) {
			p := newRig(t, c, 0).producer
			for range 6 {
				body := c.Name("body")
				_, err := p.Send(d.ctx, &rocketmq.Message{Topic: d.topic, Body: []byte(body)})
				d.must(err)
				bodies = append(bodies, body)
			}
			c.AwaitIndex()
			return bodies
		}
		sent := send()
		if c.IsReal() {
			c.MoveStaticQueues(d.topic, 2)
			c.Eventually("the route to show the move", func() bool {
				topic, _ := d.admin.Topic(d.ctx, d.topic)
				return len(topic.Queues) == 2 && topic.Queues[1].MaxOffset >= 10_000
			})
			sent = append(sent, send()...)
		}
		d.wantSame("forward", storedBodies(d.pageOn(d.page(admin.PageQuery{From: admin.Beginning, Size: 4}), false, 4, func() {})), sent)
		d.wantSame("backward", storedBodies(d.pageOn(d.page(admin.PageQuery{Size: 4}), true, 4, func() {})), sent)
		if newest := d.all(d.admin.Browse(d.ctx, d.topic, admin.Span{Newest: len(sent) - 1})); len(newest) != len(sent)-1 {
			t.Errorf("%d of the newest %d", len(newest), len(sent)-1)
		}
	})
}

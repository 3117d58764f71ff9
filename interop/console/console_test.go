// Package console_test drives the web console in headless Chromium.
package console_test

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
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
)

const script = `<script>document.body.remove()</script><img src=x onerror="alert(1)">`

func TestAnOperatorFindsAMessageResendsItAndResetsItsGroup(t *testing.T) {
	onSite(t, testcluster.Spec{}, func(t *testing.T, s *site) {
		s.createTopic("orders")
		b := openBrowser(t, s.startConsole())
		b.open("/")
		b.click(`nav a[href="/groups"]`)
		b.write("#create input", "billing")
		b.click("#create button")
		b.want("h1", "Group billing")

		s.send("orders", "order-0", "first")
		s.send("orders", "order-1", "second")
		sent := s.send("orders", "order-2", script)
		group := s.startBilling("billing", "orders")
		s.awaitDeadLetters("billing", 3)

		for _, query := range []string{"order-2", sent.MsgID, sent.OffsetMsgID} {
			b.click(`nav a[href="/messages"]`)
			b.write("#search [name=q]", query)
			b.write("#search [name=topic]", "orders")
			b.click("#search button")
			b.want("#messages .preview", script)
			b.click("#messages a.open")
			b.want("#message-id", sent.MsgID)
			b.want("#offset-id", sent.OffsetMsgID)
			b.want("#body", script)
			if elements := b.count("script, main img"); elements > 0 {
				t.Errorf("the body became %d elements", elements)
			}
		}
		b.click("#timeline")
		b.want(".standings .badge", "dead-lettered")

		b.open("/dead-letters")
		b.click(`main a[href="/dead-letters?group=billing"]`)
		b.click("button.resend")
		b.want("h1", "Resend to billing")
		b.click("#confirm button")
		b.want(".badge.resent", "resent")
		b.click("#resend-all")
		b.wantPart("#count", "2 dead letters", "resent before: 1")
		b.click("#confirm button")
		b.want(".badge.resent", "resent\nresent\nresent")
		s.Eventually("the resent messages", func() bool { return group.resent.Load() == 3 })
		group.stop()

		b.open("/groups/show?name=billing")
		b.want("#lag", "0")
		b.write("#reset [name=to]", "first")
		b.click("#reset button")
		if got := s.committed("billing", "orders"); got != 3 {
			t.Errorf("the preview moved the offsets to %d", got)
		}
		b.click("#confirm button")
		b.want("[role=status]", "Offsets reset. Queues moved: 1.")
		b.want("#lag", "3")
		if got, lines := s.committed("billing", "orders"), b.count(".chart polyline"); got != 0 || lines != 3 {
			t.Errorf("after the reset the offsets add up to %d, and the charts have %d lines", got, lines)
		}
	})
}

func TestTimesAreReadAndShownInTheBrowsersZone(t *testing.T) {
	onSite(t, testcluster.Spec{}, func(t *testing.T, s *site) {
		s.createTopic("orders")
		s.createGroup("billing")
		s.send("orders", "order-1", "paid")
		b := openBrowser(t, s.startConsole())
		b.moveTo("Asia/Shanghai")
		shanghai := time.FixedZone("", 8*60*60)

		// In the console's own zone, UTC, this would be seven hours from now.
		b.open("/messages")
		b.write("#search [name=topic]", "orders")
		b.write("#search [name=from]", time.Now().Add(-time.Hour).In(shanghai).Format("2006-01-02 15:04"))
		b.click("#search button")
		b.want("#messages .preview", "paid")
		b.want("#future", "")
		stored, err := time.Parse("2006-01-02 15:04:05.000 -07:00", b.text("#messages .when"))
		if _, offset := stored.Zone(); err != nil || offset != 8*60*60 || time.Since(stored).Abs() > time.Hour {
			t.Errorf("it was stored at %v: %v", stored, err)
		}

		b.open("/groups/reset?group=billing&topic=orders&to=2100-01-31+08:00")
		b.want("#to", "2100-01-31 08:00:00.000 +08:00")
		b.wantPart("#future", "in the future")
	})
}

func TestAnErrorKeepsTheFormAndNamesTheField(t *testing.T) {
	onSite(t, testcluster.Spec{}, func(t *testing.T, s *site) {
		s.createTopic("orders")
		s.createGroup("billing")
		b := openBrowser(t, s.startConsole())
		for _, c := range []struct{ page, form, field, typed, label string }{
			{"/groups", "#create", "name", "two words", "Name: "},
			{"/groups/show?name=billing", "#reset", "to", "yesterday", "Go on from: "},
			{"/groups/show?name=billing", "#reset", "to", "1960-01-01", "Go on from: "},
			{"/messages", "#search", "to", "noon", "Before: "},
			{"/dead-letters?group=billing", "#span", "from", "noon", "From: "},
		} {
			b.open(c.page)
			topic, field := c.form+" [name=topic]", c.form+" [name="+c.field+"]"
			if b.count(topic) > 0 {
				b.write(topic, "orders")
			}
			b.write(field, c.typed)
			b.clickFor(http.StatusBadRequest, c.form+" button")
			if alert := b.text("[role=alert]"); !strings.HasPrefix(alert, c.label) {
				t.Errorf("%s: the error is %q, want the label %q", c.page, alert, c.label)
			}
			if got := b.value(field + "[aria-invalid]"); got != c.typed || b.count(topic) > 0 && b.value(topic) != "orders" {
				t.Errorf("%s: the form lost what was typed, and has %q", c.page, got)
			}
		}
		b.wantFit("error")
	})
}

func TestListsAreFilteredSortedAndPaged(t *testing.T) {
	onSite(t, testcluster.Spec{}, func(t *testing.T, s *site) {
		var names []string
		for i := range 55 {
			names = append(names, fmt.Sprintf("Shop-%02d", i))
			s.createTopic(names[i], "broker-a")
			s.createGroup(names[i])
		}
		s.createTopic("audit", "broker-a")
		for name, lag := range map[string]int{"Shop-53": 3, "Shop-07": 2} {
			for range lag {
				s.send(name, "order-1", "paid")
			}
			_, err := s.admin.ResetOffsets(t.Context(), admin.Reset{Group: name, Topic: name, To: admin.Beginning})
			must(t, err)
		}

		b := openBrowser(t, s.startConsole())
		shows := func(want ...string) {
			t.Helper()
			if got := b.texts("td.name > a"); len(got) > 50 || !slices.Equal(got[:min(len(got), len(want))], want) {
				t.Errorf("the page lists %q, want %q first", got, want)
			}
		}
		for page, figure := range map[string]string{"topics": "messages", "groups": "lag"} {
			b.open("/" + page)
			b.write("#filter input", " sHOP ")
			b.click("#filter button")
			shows(names[:50]...)
			b.click("[rel=next]")
			shows(names[50:]...)
			b.want(".pager span", "51 to 55 of 55")
			b.click(`th a[href*="sort=` + figure + `"]`)
			shows("Shop-53", "Shop-07", "Shop-00")
			b.wantFit(page + "-sorted")
			b.click("th[aria-sort=descending] a")
			b.click("[rel=next]")
			shows("Shop-51", "Shop-52", "Shop-54", "Shop-07", "Shop-53")
		}

		b.write("header input", "shop-07")
		b.load(submit("header form"))
		b.want("#topic-names a, #group-names a", "Shop-07\nShop-07")
		b.wantFit("search-by-name")
		b.click("#group-names a")
		b.want("h1", "Group Shop-07")
	})
}

func TestPagesTellWhatHappenedAndFitWithLongNames(t *testing.T) {
	onSite(t, testcluster.Spec{}, func(t *testing.T, s *site) {
		long := func(name string) string { return name + strings.Repeat("X", 100-len(name)) }
		topic, key, giver, stuck, picky := long("orders"), long("order-1"), long("billing"), long("payments"), long("refunds")
		s.createTopic(topic)
		sent := s.send(topic, key, long("body"))
		s.startBilling(giver, topic)
		s.consume(consumer.PushConfig{Group: stuck, Order: consumer.OrderByQueue}, topic, consumer.Tags(), func(context.Context, *rocketmq.Delivery) error {
			return errors.New("card declined " + script)
		})
		s.consume(consumer.PushConfig{Group: picky}, topic, consumer.Tags("refunded"), func(context.Context, *rocketmq.Delivery) error { return nil })
		s.awaitDeadLetters(giver, 1)

		b := openBrowser(t, s.startConsole())
		s.Eventually("the group's page to tell why it is behind", func() bool {
			b.open("/groups/show?name=" + stuck)
			return strings.Contains(b.text("#behind"), "card declined "+script)
		})
		b.wantPart("#queues", "retrying a failed message: card declined")
		s.Eventually("each group's outcome", func() bool {
			b.open("/messages/timeline?q=" + key)
			return b.text(".standings .badge:not(.due)") == "dead-lettered\nretrying\nfiltered out"
		})
		b.wantPart(".events", "stored", "dead-lettered")

		b.open("/dead-letters?group=" + giver)
		b.click("button.resend")
		b.wantFit("resend")
		for name, path := range map[string]string{
			"cluster": "/", "topics": "/topics", "topic": "/topics/show?name=" + topic, "groups": "/groups", "group": "/groups/show?name=" + stuck,
			"reset": "/groups/reset?to=last&group=" + stuck + "&topic=" + topic, "search": "/messages?q=" + key, "message": "/messages/show?id=" + sent.OffsetMsgID,
			"timeline": "/messages/timeline?q=" + key, "dead-letter-groups": "/dead-letters", "dead-letters": "/dead-letters?group=" + giver,
			"resend-all": "/dead-letters/resend-all?group=" + giver,
		} {
			b.open(path)
			b.wantFit(name)
		}
	})
}

func TestTheConsoleWorksUnderACLWithABrokerDown(t *testing.T) {
	onSite(t, testcluster.Spec{Secure: true, TwoMasters: true}, func(t *testing.T, s *site) {
		s.createTopic("orders")
		s.createGroup("billing")
		sent := s.send("orders", "order-1", "paid")
		group := s.startBilling("billing", "orders")
		s.awaitDeadLetters("billing", 1)
		b := openBrowser(t, s.startConsole("--timeout=2s", "--sample=1h"))

		// A frozen broker stays in the routes. Each page has the other's part, and names the one that is missing.
		s.Freeze("broker-b")
		for name, page := range map[string]struct{ path, text string }{
			"cluster": {"/", "1 of 2"}, "topics": {"/topics", "orders"}, "topic": {"/topics/show?name=orders", "billing"},
			"groups": {"/groups?sort=lag", "billing"}, "group": {"/groups/show?name=billing", "broker-a/0"},
			"browse": {"/messages?topic=orders", sent.MsgID}, "search": {"/messages?q=order-1", sent.MsgID},
			"timeline": {"/messages/timeline?q=order-1", "dead-lettered"}, "dead-letters": {"/dead-letters", "billing"},
		} {
			b.open(page.path)
			b.wantPart("main", page.text)
			b.wantPart("[role=alert]", "broker-b")
			if strings.Contains(b.text("main"), s.config.Namespace) {
				t.Errorf("%s shows the namespace:\n%s", name, b.text("main"))
			}
			b.wantFit("frozen-" + name)
		}
		b.open("/dead-letters?group=billing")
		b.click("button.resend")
		b.click("#confirm button")
		b.want(".badge.resent", "resent")
		s.Eventually("the resent message", func() bool { return group.resent.Load() == 1 })

		// One that has ended leaves the routes.
		s.Kill("broker-b")
		group.stop()
		s.Eventually("the name server to drop broker-b", func() bool {
			b.open("/")
			return strings.Contains(b.text("main"), "1 of 1")
		})
		b.open("/groups/reset?group=billing&topic=orders&to=first")
		b.click("#confirm button")
		b.want("#lag", "1")
	})
}

package suite_test

import (
	"cmp"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
)

// visit is a request to the console. With a form it is a POST.
type visit struct {
	path, host, origin string
	form               url.Values
}

func (s served) visit(status int, v visit) string {
	s.t.Helper()
	request, err := http.NewRequest(map[bool]string{false: http.MethodGet, true: http.MethodPost}[v.form != nil], s.Console+v.path, strings.NewReader(v.form.Encode()))
	if err != nil {
		s.t.Fatal(err)
	}
	request.Host, request.Close = cmp.Or(v.host, request.Host), true
	request.Header = http.Header{"Origin": {v.origin}, "Content-Type": {"application/x-www-form-urlencoded"}}
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if policy := response.Header.Get("Content-Security-Policy"); err != nil || response.StatusCode != status || !strings.Contains(policy, "default-src 'none'") {
		s.t.Errorf("%+v: status %d (%v), want %d; policy %q\n%s", v, response.StatusCode, err, status, policy, page)
	}
	return string(page)
}

func (s served) open(path string) string {
	s.t.Helper()
	return s.visit(http.StatusOK, visit{path: path})
}

func (s served) submit(status int, path string, form url.Values) string {
	s.t.Helper()
	return s.visit(status, visit{path: path, origin: s.Console, form: form})
}

// captured returns the text of the pattern's first group, for each match in a page.
func captured(page, pattern string) (texts []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(page, -1) {
		texts = append(texts, html.UnescapeString(match[1]))
	}
	return texts
}

// confirmation is what a preview's button would send.
func confirmation(preview string) url.Values {
	_, form, _ := strings.Cut(preview, `id="confirm"`)
	values := url.Values{}
	for _, field := range captured(form, `type="hidden" name="([^"]*" value="[^"]*)"`) {
		name, value, _ := strings.Cut(field, `" value="`)
		values.Set(name, value)
	}
	return values
}

func TestCommandConsoleTakesChangesOnlyFromItsOwnPages(t *testing.T) {
	inShell(t, 0, func(t *testing.T, d *desk, sh shell) {
		web := sh.serve("console", "--sample=1h")
		port, onLoopback := strings.CutPrefix(web.Console, "http://127.0.0.1")
		if !onLoopback {
			t.Fatalf("it is at %s", web.Console)
		}
		create := func(host, origin string) visit {
			return visit{"/groups/create", host, origin, url.Values{"name": {d.group}}}
		}
		for _, foreign := range []visit{
			{path: "/", host: "rebound.invalid" + port}, {path: "/", host: "localhost.invalid"},
			create("rebound.invalid"+port, "http://rebound.invalid"+port), create("", "http://other.invalid"),
			create("", "http://127.0.0.1:1"), create("", "null"), create("", ""),
		} {
			web.visit(http.StatusForbidden, foreign)
		}
		web.visit(http.StatusMethodNotAllowed, visit{path: "/groups/create?name=" + d.group})
		web.visit(http.StatusNotFound, visit{path: "/groups/show?name=" + d.group})
		sh.shows(web.visit(http.StatusOK, create("localhost"+port, "http://localhost"+port)), "Every broker has the group")
		sh.shows(web.submit(http.StatusOK, "/groups/create", url.Values{"name": {d.group}}), "exists already")
		sh.shows(web.submit(http.StatusBadRequest, "/groups/create", url.Values{"name": {"TOOLS_CONSUMER"}}), "Name: ", `value="TOOLS_CONSUMER"`)
		web.interrupt()
	})
}

func TestCommandConsoleShowsEveryPageWithUsersTextAsText(t *testing.T) {
	inShell(t, 1, func(t *testing.T, d *desk, sh shell) {
		skipIf(t, d.Cluster, hiddenMembers)
		const markup = `"><i>`
		d.deadLetters(1)
		for _, filter := range []consumer.Filter{consumer.Tags(markup), consumer.Tags()} {
			config := d.config()
			config.ClientID = markup + d.Name("member")
			d.startFiltered(config, filter, d.newTray().handle)
		}
		d.send(60)
		d.moment()
		sent, err := d.producer.Send(d.ctx, &rocketmq.Message{
			Topic: d.topic, Tag: markup, Keys: []string{markup}, ID: markup, Properties: map[string]string{markup: markup}, Body: []byte(markup),
		})
		d.must(err)
		d.findByID(d.topic, sent.MsgID)

		web := sh.serve("console", "--sample=1h")
		const escaped = "&#34;&gt;&lt;i&gt;"
		check := func(status int, path string, texts ...string) {
			t.Helper()
			page := web.visit(status, visit{path: path})
			if sh.shows(page, texts...); strings.Contains(page, "<i>") || strings.Contains(page, "1970-") || strings.Contains(page, "//") {
				t.Errorf("%s has markup, 1970 or an outside address:\n%s", path, page)
			}
		}
		check(http.StatusOK, "/", "2 of 2", "Stored since its start")
		check(http.StatusOK, "/topics?q="+d.topic, d.topic+"</a>")
		check(http.StatusOK, "/topics/show?name="+d.topic, "<dd>62</dd>", d.group)
		check(http.StatusOK, "/groups?q="+d.group, d.group+`</a> <span class="badge bad">inconsistent subscriptions`)
		check(http.StatusOK, "/groups/show?name="+d.group, "Inconsistent subscriptions", escaped)
		check(http.StatusOK, "/groups/reset?to=1h&group="+d.group+"&topic="+d.topic, "replays")
		check(http.StatusOK, "/messages?topic="+d.topic, escaped, "newest first", "Earlier messages")
		check(http.StatusOK, "/messages?from=first&topic="+d.topic, "Later messages")
		check(http.StatusOK, "/messages/timeline?q="+url.QueryEscape(markup), "What happened to "+escaped, d.group)
		check(http.StatusOK, "/topics?q="+url.QueryEscape(markup), escaped, "No topic has such a name")
		check(http.StatusOK, "/messages?topic="+d.topic+"&q="+url.QueryEscape(markup), sent.OffsetMsgID)
		check(http.StatusOK, "/messages?to=1h&topic="+d.topic+"&q="+url.QueryEscape(markup), "No messages")
		check(http.StatusOK, "/messages/show?id="+sent.OffsetMsgID, escaped+" = "+escaped, "Message id", "Offset id")
		check(http.StatusOK, "/dead-letters?q="+d.group, d.group+"</a>")
		check(http.StatusOK, "/dead-letters?group="+d.group, "Resend")
		check(http.StatusBadRequest, "/messages?topic="+d.topic+"&from="+url.QueryEscape(markup), "is not a time")
		check(http.StatusNotFound, "/topics/show?name="+url.QueryEscape(markup), "topic not found")
	})
}

func TestCommandConsoleFindsAMessageWhoseIDIsAnothersKey(t *testing.T) {
	inShell(t, 1, func(t *testing.T, d *desk, sh shell) {
		order := jsonLines[printedMessage](sh, "send", d.topic, "order")[0]
		receipt := jsonLines[printedMessage](sh, "send", d.topic, "receipt", "--key", order.ID)[0]
		d.findByID(d.topic, order.ID)
		d.findByID(d.topic, receipt.ID)
		page := sh.serve("console", "--sample=1h").visit(http.StatusOK, visit{path: "/messages?topic=" + d.topic + "&q=" + order.ID})
		sh.shows(page, order.OffsetID, receipt.OffsetID)
	})
}

func TestCommandConsolePagesLoseNoMessageInEitherDirection(t *testing.T) {
	inShell(t, 2, func(t *testing.T, d *desk, sh shell) {
		var want []string
		send := func(count int) { // a batch's messages share their millisecond
			batch := make([]*rocketmq.Message, count)
			for i := range batch {
				want = append(want, fmt.Sprint("order ", len(want)))
				batch[i] = &rocketmq.Message{Topic: d.topic, Keys: []string{d.topic}, Body: []byte(want[len(want)-1])}
			}
			_, err := d.producer.SendBatch(d.ctx, batch)
			d.must(err)
			d.AwaitIndex()
		}
		web := sh.serve("console", "--sample=1h")
		follow := func(query, rel string, between func()) (last string) {
			t.Helper()
			var got []string
			for next := []string{query}; len(next) > 0; {
				page := web.open("/messages" + next[0])
				got = append(got, captured(page, `class="preview">([^<]*)`)...)
				if last, next = next[0], captured(page, `href="([^"]*)" rel="`+rel+`"`); len(next) > 0 {
					between()
				}
			}
			if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
				t.Errorf("from %s the %s links gave %d of %d messages: %q", query, rel, len(got), len(want), got)
			}
			return last
		}
		send(30)
		send(30)
		last := follow("?topic="+d.topic+"&from=1h", "next", func() { send(2) })
		if strings.Contains(last, "from=1h") {
			t.Errorf("the start of %s moves with the clock", last)
		}
		follow(last, "prev", func() {})
		follow("?topic="+d.topic, "prev", func() {})
		follow(follow("?topic="+d.topic+"&q="+d.topic, "next", func() {}), "prev", func() {})
	})
}

func TestCommandConsoleResetsAsPreviewedAndOnce(t *testing.T) {
	inShell(t, 2, func(t *testing.T, d *desk, sh shell) {
		d.send(8)
		sh.run("group", "create", d.group)
		sh.run("group", "reset", d.group, d.topic, "--to=first", "--yes")
		web := sh.serve("console", "--sample=1h")
		reset := "/groups/reset?group=" + d.group + "&topic="
		if page := web.open(reset + d.topic + "&to=first"); !strings.Contains(page, "move no queue") || strings.Contains(page, "Reset the offsets") {
			t.Errorf("it offers a reset that moves nothing:\n%s", page)
		}
		other := reset + d.Topic(1) + "&to=first"
		sh.shows(web.visit(http.StatusBadRequest, visit{path: other}), "Topic: ", "does not read this topic yet")
		sh.shows(web.open(other+"&new=1"), "sets the start")

		form := confirmation(web.open(reset + d.topic + "&to=last"))
		d.send(8)
		sh.shows(web.submit(http.StatusOK, "/groups/reset", form), "Offsets reset", `id="lag">8<`)
		sh.shows(web.submit(http.StatusOK, "/groups/reset", form), "made already", `id="lag">8<`)
	})
}

func TestCommandConsoleResendsOnceForADoubleClick(t *testing.T) {
	inShell(t, 1, func(t *testing.T, d *desk, sh shell) {
		d.deadLetters(1)
		web := sh.serve("console", "--sample=1h")
		id := captured(web.open("/dead-letters?group="+d.group), `name="id" value="([^"]*)"`)[0]
		for _, offer := range []string{"would get this message", "It was resent at"} {
			preview := web.open("/dead-letters/resend?group=" + d.group + "&id=" + id)
			sh.shows(preview, offer)
			var pages [2]string
			var clicks sync.WaitGroup
			for i := range pages {
				clicks.Go(func() { pages[i] = web.submit(http.StatusOK, "/dead-letters/resend", confirmation(preview)) })
			}
			clicks.Wait()
			sh.shows(pages[0]+pages[1], "Resent 1 to this group", "resent already", "Resend again")
		}
		d.Eventually("a copy for each pair of clicks", func() bool { return len(d.Read("%RETRY%"+d.group)) == 2 })
	})
}

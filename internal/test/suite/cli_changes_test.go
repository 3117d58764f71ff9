package suite_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// utf16 returns ASCII text as Windows PowerShell saves it.
func utf16(text string) string {
	return "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"
}

func TestCommandSaysWhatAResetMovedAndWhen(t *testing.T) {
	inShell(t, 2, func(t *testing.T, d *desk, sh shell) {
		name := d.Name("group")
		sh.shows(sh.run("group", "create", name), "ok: created")
		sh.shows(sh.run("group", "create", name), "it exists")
		_, refusal := sh.exits(2, "group", "create", "TOOLS_CONSUMER")
		sh.shows(refusal, "reserves")

		sh.shows(sh.run("group", "reset", name, d.topic, "--to=first", "-y"), "4 of 4 queues moved")
		sh.shows(sh.run("group", "reset", name, d.topic, "--to=last"), "Nothing to move")
		d.sendTo(d.queue(1), 3)
		sh = sh.with("TZ=Asia/Shanghai")
		moves, notes := sh.exits(0, "group", "reset", name, d.topic, "--to=2999-01-31 00:00 UTC", "-y")
		sh.shows(moves, "1 of 4 queues moved", "skips 3 messages")
		sh.shows(notes, "--to 2999-01-31 08:00:00 +08:00 is", "in the future")
		moves, notes = sh.exits(0, "group", "reset", name, d.topic, "--to="+time.Now().Add(-time.Hour).UTC().Format(time.DateTime+" UTC"), "--dry-run")
		if sh.shows(moves+notes, "1 of 4 queues would move", "+08:00"); strings.Contains(notes, "future") {
			t.Errorf("a past time gave %q", notes)
		}
		sh.shows(sh.run("message", "browse", d.topic)+sh.run("topic", "show", d.topic), " +08:00 "+d.topic, "+08:00 broker-b")

		d.Call("broker-b", remote.Command{Code: remote.DeleteGroup, Header: remote.DeleteGroupHeader{Group: name}})
		moves, _ = sh.exits(4, "group", "reset", name, d.topic, "--to=last")
		sh.shows(moves, "Nothing to move on the brokers shown")
		sh.run("group", "create", name)

		other := d.Topic(1)
		_, refusal = sh.exits(2, "group", "reset", name, other, "--to=first", "-y")
		if sh.shows(refusal, "does not read", "--new-topic"); len(d.Committed(name, other)) > 0 {
			t.Error("the refused reset left offsets")
		}
		sh.shows(sh.run("group", "reset", name, other, "--to=first", "--new-topic", "-y"), "sets the start")
	})
}

func TestCommandResendsOnceAndListsWhatWasResent(t *testing.T) {
	inShell(t, 1, func(t *testing.T, d *desk, sh shell) {
		earlier := d.giveUp(d.queue(0), 2)
		from := "--from=" + d.moment().Format(time.RFC3339Nano)
		later := d.giveUp(d.queueOnB(0), 3)
		y := d.newTray()
		d.start(d.config(), y.handle)
		id := d.letters()[0].OffsetMsgID
		sh.shows(sh.run("dlq", "resend", d.group, id, "-y"), "Resent 1 of 1.")
		sh.shows(sh.run("dlq", "resend", d.group, id, "-y"), "Resent 0 of 0. That leaves out 1 already resent; --again")
		sh.shows(sh.run("dlq", "resend", d.group, from, "-y"), "Resent 3 of 3.")

		var marked []string
		for _, m := range jsonLines[struct{ Body, Resent string }](sh, "dlq", "list", d.group) {
			if m.Resent != "" {
				marked = append(marked, m.Body)
			}
		}
		d.wantSame("marked", marked, slices.Concat(earlier[:1], later))
		sh.shows(sh.with("TZ=UTC").run("dlq", "list", d.group), "KEYS RESENT BODY", " UTC "+earlier[0]+" ", " - - - "+earlier[1]+" ")
		_, question := sh.exits(6, "dlq", "resend", d.group, "--all")
		sh.shows(question, "Resend 1 dead letter", "leaves out 4")
		sh.shows(sh.run("dlq", "resend", d.group, "--all", "-y"), "Resent 1 of 1.")
		y.awaitExactly(earlier, later)
		sh.exits(2, "dlq", "resend", d.group, "--from=1h", "--to=2h", "-y")
	})
}

func TestCommandSendsWhatItExported(t *testing.T) {
	inShell(t, 1, func(t *testing.T, d *desk, sh shell) {
		bodies := []string{"\xff\x00\r\n", " \"已付\" <\x1b\u2028>\n", strings.Repeat("\x01", 200_000)}
		d.giveUp(d.queue(0), len(bodies), func(i int, m *rocketmq.Message) {
			m.Body, m.Tag, m.Keys, m.ShardingKey, m.Flag = []byte(bodies[i]), "paid 款", []string{"k", fmt.Sprint("o-", i)}, "customer", -7
			m.Properties = map[string]string{"who": " a=\"b\"\n", "Who": "other"}
		})
		want := d.letters()
		d.AwaitIndex()
		for _, export := range [][]string{
			{"dlq", "list", d.group}, {"message", "browse", d.topic}, {"message", "find", "k", "-t", d.topic}, {"consume", d.topic, "--from=first", "-c3"},
		} {
			target, keepIDs := d.Topic(1), export[0] == "dlq"
			sh.fed(sh.run(append(export, "--json")...)).run("send", target, "--from-json", fmt.Sprint("--keep-ids=", keepIDs))
			var got []*admin.Message
			d.Eventually("the messages", func() bool { got = d.all(d.admin.Browse(d.ctx, target, admin.Span{})); return len(got) == len(want) })
			for i, m := range got {
				if w := want[i]; string(m.Body) != bodies[i] || m.Tag != w.Tag || !slices.Equal(m.Keys, w.Keys) || m.ShardingKey != "customer" || m.Flag != -7 ||
					!maps.Equal(m.Properties, w.Properties) || len(m.Properties) != 2 || (m.ID == w.ID) != keepIDs {
					t.Errorf("%q: message %d became %.400s", export, i, fmt.Sprintf("%+v", m))
				}
			}
		}
	})
}

func TestCommandStopsAnImportAtABadLineAndSaysWhatWasSent(t *testing.T) {
	inShell(t, 1, func(t *testing.T, d *desk, sh shell) {
		const good = `{"body":"good"}`
		bad := map[string]string{
			`{"body":"cut`:                             "unexpected end",
			`[{"body":"x"}]`:                           "not a JSON object",
			`{"body":"x","tags":"t"}`:                  `no field "tags"`,
			`{"body":"x","keys":"k"}`:                  "has a JSON string",
			`{"tag":"t"}`:                              "Body",
			`{"bodyBase64":"%"}`:                       "bodyBase64",
			`{"body":"x","bodyBase64":"eA=="}`:         "both",
			`{"bodyError":"corrupt"}`:                  "could not be read",
			`{"body":"x","properties":{"DELAY":"18"}}`: "belongs to RocketMQ",
			"{\"body\":\"caf\xe9\"}":                   "not UTF-8",
		}
		for line, says := range bad {
			results, log := sh.fed("\ufeff"+good+"\r\n \r\n"+line+"\n"+good).exits(2, "send", d.topic, "--from-json")
			sh.shows(results+log, "line 1 Sent 1 message: all up to line 1. No later line was sent.", "line 3: ", says)
		}
		if results := jsonLines[struct{ Line int }](sh.fed(utf16(good+"\r\n")), "send", d.topic, "--from-json"); len(results) != 1 || results[0].Line != 1 {
			t.Errorf("UTF-16 gave %v", results)
		}
		if stored := d.Read(d.topic); len(stored) != len(bad)+1 {
			t.Errorf("%d messages were sent", len(stored))
		}
		sh.fed(good).exits(2, "send", d.topic, "--from-json", "--tag=t")
		sh.fed(good).exits(2, "send", d.topic, "--from-json", "--lines")

		_, log := sh.fed(good+"\n").exits(2, "send", "TBW102", "--from-json")
		sh.shows(log, "Nothing was sent")
	})
}

package suite_test

import (
	"errors"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
)

func TestCommandManagesTopics(t *testing.T) {
	inShellOn(t, listsEverything, 0, func(t *testing.T, d *desk, sh shell) {
		sh.shows(sh.run("topic", "create", " "+d.topic, "--queues=1", "--broker=broker-b, "), "RESULT broker-b "+d.Addr("broker-b")+" ok")
		sh.shows(sh.run("topic", "create", d.topic, "-q", "2"), "broker-a "+d.Addr("broker-a")+" ok")
		d.sendTo(d.queueOnB(1), 3)
		sh.shows(sh.run("topic", "show", d.topic), d.topic+" 4 3", "broker-a 0 0 0 unknown", "broker-b 1 0 3 20")
		sh.shows(sh.run("topic", "list"), d.topic+" 4 3")
		sh.shows(sh.run("topic", "list", "--all"), d.topic, "TBW102")
		sh.shows(sh.run("topic", "show", d.topic, "--json"), `"groups":[]`, `"messages":3`)
		sh.shows(sh.run("__complete", "topic", "show", d.topic[:len(d.topic)-1]), d.topic)
		sh.shows(sh.run("cluster"), "DefaultCluster broker-b", "broker-a master "+d.Addr("broker-a"), "since that node's own start")

		_, refusal := sh.fed("y\n").exits(6, "topic", "delete", d.topic)
		sh.shows(refusal, "3 messages", "--yes")
		if len(d.Read(d.topic)) != 3 {
			t.Fatal("it was deleted unasked")
		}
		sh.shows(sh.run("topic", "delete", d.topic, "--yes"), "name server "+d.Addr("namesrv")+" ok")
		if len(d.Read(d.topic)) != 0 {
			t.Error("it was not deleted")
		}
	})
}

func TestCommandSendsAndFindsAMessageAndPrintsItAsText(t *testing.T) {
	inShell(t, 1, func(t *testing.T, d *desk, sh shell) {
		const body = " clear\x1b[2J\nscreen\u009b2J\x7f "
		sent := jsonLines[printedMessage](sh, "send", d.topic, body, "--tag=paid\x1b]0;", "-k", "k1", "-k", "k2\a", "-p", "who=a=\x1b[1mb")[0]
		d.findByID(d.topic, sent.ID)
		for _, args := range [][]string{
			{"message", "show", sent.ID, "-t", d.topic}, {"message", "show", sent.OffsetID}, {"message", "find", "k1", "-t", d.topic},
			{"message", "browse", d.topic}, {"consume", d.topic, "--from=first", "--count=1"},
		} {
			got := jsonLines[printedMessage](sh, args...)
			if len(got) != 1 || got[0].Body != body || got[0].ID != sent.ID || got[0].OffsetID != sent.OffsetID || len(got[0].Keys) != 2 || got[0].Properties["who"] != "a=\x1b[1mb" {
				t.Errorf("%q: %+v", args, got)
			}
			out := sh.run(args...)
			sh.shows(out, sent.ID, `clear\x1b[2J`, `paid\x1b]0;`)
			if out += sh.run(append(args, "--json")...); strings.ContainsFunc(out, func(r rune) bool { return unicode.IsControl(r) && r != '\n' }) {
				t.Errorf("%q wrote a control character: %q", args, out)
			}
		}
		sh.shows(sh.run("message", "show", sent.OffsetID), "Message ID "+sent.ID, "Offset ID "+sent.OffsetID)

		binary := jsonLines[printedMessage](sh.fed("\xff\x00\n"), "send", d.topic)[0]
		if got := jsonLines[printedMessage](sh, "message", "show", binary.OffsetID)[0]; string(got.BodyBase64) != "\xff\x00\n" {
			t.Errorf("%+v", got)
		}
		if groups := jsonLines[admin.Topic](sh, "topic", "show", d.topic)[0].Groups; len(groups) > 0 {
			t.Errorf("looking made the groups %q", groups)
		}
	})
}

func TestCommandFollowsATopicAndConsumesAsAGroup(t *testing.T) {
	inShell(t, 1, func(t *testing.T, d *desk, sh shell) {
		sh.fed("\ufeffone\r\n\r\ntwo\n \nthree").run("send", d.topic, "--lines", "--sharding-key=k")
		follower := sh.start("consume", d.topic, "--from=1h", "--tag= b || c", "--body")
		sh.run("send", d.topic, "four", "--tag=b", "--sharding-key=k")
		if got := follower.line(); got != "four\n" {
			t.Errorf("followed %q", got)
		}
		follower.interrupt()
		for want, args := range map[string][]string{"three four": {"-l2"}, "one two": {"-l2", "--from=first"}, "": {"--to=1h"}} {
			if got := printedBodies(jsonLines[printedMessage](sh, append([]string{"message", "browse", d.topic}, args...)...)); strings.Join(got, " ") != want {
				t.Errorf("browse %q gave %q", args, got)
			}
		}
		for limit, cut := range map[string]bool{"-l2": true, "-l5": false, "-l0": false} {
			if _, note := sh.exits(0, "message", "browse", d.topic, limit); strings.Contains(note, "raise --limit") != cut {
				t.Errorf("browse %s said %q", limit, note)
			}
		}

		for i, want := range []string{"one\ntwo\n", "three\nfour\n"} {
			if got := sh.run("consume", d.topic, "--group", d.group, "--from=first", "-c2", "--body"); got != want {
				t.Errorf("consumed %q, want %q", got, want)
			}
			d.wantCommitted(2 * (i + 1))
		}
	})
}

func TestCommandShowsResetsAndDeletesAGroup(t *testing.T) {
	inShellOn(t, listsEverything, 1, func(t *testing.T, d *desk, sh shell) {
		sh.run("group", "create", d.group)
		d.sendTo(d.queue(0), 5)
		d.commit(d.queue(0), 2)
		sh.shows(sh.run("group", "show", d.group), d.group+" 0 3", d.topic+" broker-a 0 5 2 3 20", d.topic+" broker-b 0 0 0 0 unknown")
		sh.shows(sh.run("group", "list"), d.group+" 0 3")
		sh.shows(sh.run("__complete", "group", "reset", d.group), d.group)
		if g := jsonLines[admin.Group](sh, "group", "show", d.group)[0]; g.Lag != 3 || g.Queues[0].Queue != d.queue(0) {
			t.Errorf("%+v", g)
		}

		sh.shows(sh.run("group", "reset", d.group, d.topic, "--to=last", "--dry-run"), "broker-a 0 2 5 skips 3 messages")
		_, preview := sh.exits(6, "group", "reset", d.group, d.topic, "--to=first")
		sh.shows(preview, "replays 2 messages")
		sh.exits(6, "group", "delete", d.group)
		d.wantCommitted(2)
		sh.run("group", "reset", d.group, d.topic, "--to=last", "-y")
		d.wantCommitted(5)
		sh.run("group", "delete", d.group, "-y")
		sh.exits(3, "group", "show", d.group)
	})
}

func TestCommandResendsDeadLetters(t *testing.T) {
	inShell(t, 1, func(t *testing.T, d *desk, sh shell) {
		bodies := d.deadLetters(2)
		letters := jsonLines[printedMessage](sh, "dlq", "list", d.group)
		d.wantSame("dead letters", printedBodies(letters), bodies)
		y := d.newTray()
		d.start(d.config(), y.handle)
		sh.exits(6, "dlq", "resend", d.group, "--all")
		sh.exits(3, "dlq", "resend", d.group, letters[0].ID, "UNKNOWN", "-y")
		sh.shows(sh.run("dlq", "resend", d.group, letters[1].ID, letters[1].OffsetID, "-y"), "Resent 1 of 1")
		y.awaitExactly([]string{letters[1].Body})
		sh.shows(sh.run("dlq", "resend", d.group, "--all", "--again", "-y", "--json"), `{"resent":2}`)
		y.awaitExactly([]string{letters[1].Body}, bodies)
	})
}

func TestCommandResendsEachOfTheDeadLettersThatShareAnID(t *testing.T) {
	inShell(t, 1, func(t *testing.T, d *desk, sh shell) {
		id := d.Name("ID")
		bodies := d.deadLetters(2, func(_ int, m *rocketmq.Message) { m.ID = id })
		d.Eventually("the index", func() bool { return len(d.findByID(admin.DeadLetterTopic(d.group), id)) == 2 })
		y := d.newTray()
		d.start(d.config(), y.handle)
		sh.shows(sh.run("dlq", "resend", d.group, "--all", "-y"), "Resent 2 of 2")
		sh.shows(sh.run("dlq", "resend", d.group, id, "--again", "-y"), "Resent 2 of 2")
		y.awaitExactly(bodies, bodies)
	})
}

func TestCommandExitCodesNameTheKindOfFailure(t *testing.T) {
	inShell(t, 1, func(t *testing.T, d *desk, sh shell) {
		for _, c := range []struct {
			code       int
			args, says string
		}{
			{2, "topics", "Did you mean this? topic"},
			{2, "topic nonsense", "unknown command"},
			{2, "topic show", "TOPIC is missing"},
			{2, "cluster extra", "too many"},
			{2, "topic create a.b", `contains '.'`},
			{2, "group reset g t", `"to" not set`},
			{2, "group reset g t --to 01/02/2026", "is not a time"},
			{2, "dlq resend g", "either ids"},
			{2, "send " + d.topic, "Body"},
			{2, "send " + d.topic + " x -p novalue", "NAME=VALUE"},
			{2, "cluster --access-key=a", "both"},
			{2, "dev --port=0 --tls", "without TLS or ACL"},
			{2, "dev --port=0 -n " + d.Addr("namesrv"), "--namesrv is for reaching"},
			{2, "dev --port=0 --timeout=2h", "RequestTimeout"},
			{2, "cluster --cluster=Other", "DefaultCluster"},
			{3, "topic show absent", "topic not found"},
			{3, "consume absent", "topic not found"},
			{3, "dlq list absent", "group not found"},
			{3, "message show ABSENT -t " + d.topic, "message not found"},
			{3, "message find absent -t " + d.topic, "no message found"},
		} {
			stdout, stderr := sh.exits(c.code, strings.Fields(c.args)...)
			if sh.shows(stderr, c.says); stdout != "" {
				t.Errorf("%s printed a result: %s", c.args, stdout)
			}
		}
		_, stderr := shell{t: t}.exits(2, "cluster")
		sh.shows(stderr, "--namesrv", "NAMESRV_ADDR")
		sh.shows(shell{t: t}.run("cluster", "-n", d.Addr("namesrv")), "broker-b")
	})
}

func TestCommandPrintsAPartialResultAndItsProgressWhileABrokerIsFrozen(t *testing.T) {
	t.Parallel()
	cluster, err := broker.Start(broker.Config{Brokers: 2})
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	if err := cluster.Freeze("broker-b"); err != nil {
		t.Fatal(err)
	}
	sh := shell{t: t}
	stdout, stderr := sh.exits(4, "cluster", "--timeout=3s", "--namesrv-url", cluster.NamesrvURL())
	sh.shows(stdout, cluster.Addr("broker-a")+" 5.5.1", cluster.Addr("broker-b")+" no answer")
	sh.shows(stderr, "asking the brokers… ", "partial result: broker-b")
}

func TestCommandGivesUpOnASendAfterItsTimeout(t *testing.T) {
	t.Parallel()
	cluster, err := broker.Start(broker.Config{FlushDiskType: broker.SyncFlush, SyncFlushTimeout: 8 * time.Second})
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	release, err := cluster.HoldFlush("broker-a")
	if err != nil {
		t.Fatal(err)
	}
	defer release()
	sh := shell{t: t}
	if stdout, _ := sh.exits(1, "send", "orders", "x", "--timeout=1s", "-n", cluster.NamesrvAddr()); stdout != "" {
		t.Errorf("it waited for the broker's answer: %s", stdout)
	}
}

func TestCommandInStartsErrorCreatesTheGroupOnASecuredCluster(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Secure: true, Sockets: true}, func(t *testing.T, c *testcluster.Cluster) {
		d, namespace := newDesk(t, c, 0), c.Name("ns")
		sh := secureShell(t, d)
		sh.run("topic", "create", "orders", "--namespace", namespace, "-q1")

		config := d.config()
		config.Namespace, config.Group = namespace, "billing"
		y, member := d.newTray(), d.newPush(config)
		d.must(member.Subscribe("orders", consumer.Tags(), y.handle))
		err := d.tryStart(member)
		if !errors.Is(err, rocketmq.ErrGroupNotFound) {
			t.Fatalf("Start returned %v", err)
		}
		advice := regexp.MustCompile("`rocketmq ([^`]+)`").FindStringSubmatch(err.Error())[1]
		sh.run(strings.Fields(strings.ReplaceAll(advice, "'", ""))...)
		d.must(d.tryStart(member))

		sh = sh.with("ROCKETMQ_NAMESPACE=" + namespace)
		sent := jsonLines[printedMessage](sh, "send", "orders", "paid", "-k", "o-1")[0]
		y.awaitExactly([]string{"paid"})
		skipIf(t, c, hiddenMembers)
		sh.shows(sh.run("group", "show", "billing"), "@rmqgo", "orders broker-a 0 1")
		for _, args := range [][]string{{"browse", "orders", "--from=1h"}, {"find", "o-1"}, {"show", sent.ID}, {"show", sent.OffsetID}} {
			sh.shows(sh.run(append([]string{"message"}, args...)...), sent.OffsetID)
		}

		_, denial := sh.exits(5, "group", "list", "--secret-key=a-wrong-secret")
		_, distrust := sh.exits(1, "cluster", "--tls-ca=")
		sh.shows(distrust, "certificate")
		keys, err := c.AdminConfig().Credentials.Credentials(d.ctx)
		d.must(err)
		if said := denial + sh.run("--help"); strings.Contains(said, keys.SecretKey) || strings.Contains(said, "a-wrong-secret") {
			t.Errorf("a secret is in:\n%s", said)
		}
	})
}

func TestServicesCompileNoneOfTheCommandsLibraries(t *testing.T) {
	t.Parallel()
	out, err := exec.Command("go", "list", "-deps", "../../../producer", "../../../consumer", "../../../admin").Output()
	packages := strings.Fields(string(out))
	if err != nil || !slices.Contains(packages, "golang.org/x/sync/errgroup") {
		t.Fatal(err, packages)
	}
	for _, p := range packages {
		if regexp.MustCompile(`spf13|magiconair|gofrs|^golang.org/x/(term|text)|html/template`).MatchString(p) {
			t.Errorf("they compile %s", p)
		}
	}
}

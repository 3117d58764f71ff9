package suite_test

import (
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

func (sh shell) dev(args ...string) (served, shell) {
	sh.t.Helper()
	s := sh.serve(append([]string{"dev"}, args...)...)
	return s, sh.with("NAMESRV_ADDR=" + s.Namesrv)
}

func TestCommandDevFollowsABrokerConfAndNamesWhatItIgnores(t *testing.T) {
	t.Parallel()
	conf := tempFile(t, "\ufeffbrokerName = shop\r\n# a comment\r\n\r\nbrokerRole: sync_master \r\ninSyncReplicas 2\r\n"+
		"autoCreateTopicEnable=FALSE\r\ntimerMaxDelaySec=60\r\nmessageDelayLevel=1h  \\\r\n  0s\r\n"+
		"storePathRootDir=${user.home}/store\r\ninitAuthenticationUser={\"password\":\"hunter2\"}")
	dev, sh := shell{t: t}.dev("-c", conf)
	applied := []string{"autoCreateTopicEnable=FALSE", "brokerName=shop", "brokerRole=sync_master", "inSyncReplicas=2", "messageDelayLevel=1h 0s", "timerMaxDelaySec=60"}
	if !slices.Equal(dev.Applied, applied) || !slices.Equal(dev.Ignored, []string{"initAuthenticationUser", "storePathRootDir"}) {
		t.Errorf("applied %q, ignored %q", dev.Applied, dev.Ignored)
	}
	sh.shows(sh.run("cluster"), "shop master "+dev.BrokerAddr, "shop slave 1")
	sh.exits(3, "send", "orders", "x")
	sh.run("topic", "create", "orders")
	sh.exits(1, "send", "orders", "x", "--delay=2m")
	sh.shows(sh.run("send", "orders", "soon", "--delay-level=2"), "SEND_OK")
	sh.shows(sh.run("consume", "orders", "--from=first", "-c1"), "soon")
	dev.interrupt()

	for content, cause := range map[string]string{
		"listenPort=many":            "listenPort",
		"flushDiskType=NEVER":        "SYNC_FLUSH",
		"brokerRole=SLAVE":           "cannot run alone",
		"a=\\u12":                    "Line 1",
		strings.Repeat("#\n", 1<<20): "1 MiB",
	} {
		_, stderr := sh.exits(2, "dev", "--port=0", "-c", tempFile(t, content))
		sh.shows(stderr, cause)
	}
}

func TestCommandDevKeepsItsClusterInADirectory(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "data")
	snapshot := filepath.Join(dir, "cluster.snapshot")
	dev, sh := shell{t: t}.dev("--dir", dir)
	sh.run("topic", "create", "orders", "-q1")
	sent := jsonLines[printedMessage](sh.fed("one\ntwo\n"), "send", "orders", "--lines")
	sh.run("consume", "orders", "-g", "billing", "--from=first", "-c1")
	_, stderr := sh.exits(1, "dev", "--port=0", "--dir", dir)
	sh.shows(stderr, "another cluster is using")
	dev.interrupt()

	dev, sh = sh.dev("--dir", dir)
	sh.shows(sh.run("message", "show", sent[0].OffsetID), sent[0].ID, "billing unknown: the group has passed it")
	sh.run("send", "orders", "before-the-crash")
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if saved, _ := os.ReadFile(snapshot); strings.Contains(string(saved), "before-the-crash") {
			break
		}
	}
	dev.kill()

	dev, sh = sh.dev("--dir", dir)
	if got := sh.run("consume", "orders", "-g", "billing", "-c2", "--body"); got != "two\nbefore-the-crash\n" {
		t.Errorf("consumed %q", got)
	}
	dev.interrupt()

	if err := os.Truncate(snapshot, 900); err != nil {
		t.Fatal(err)
	}
	_, stderr = sh.exits(1, "dev", "--port=0", "--dir", dir)
	sh.shows(stderr, "cluster.snapshot", "damaged")
}

func TestCommandDevSavesWhenItsTerminalClosesAndFailsIfItCannot(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP) // or under nohup the command would inherit "ignore"
	defer signal.Reset(syscall.SIGHUP)
	dev, sh := shell{t: t}.dev("--dir", dir)
	sh.run("send", "orders", "kept")
	if err := errors.Join(dev.cmd.Process.Signal(syscall.SIGHUP), dev.cmd.Process.Signal(syscall.SIGHUP), dev.cmd.Wait()); err != nil {
		t.Fatal(err)
	}

	if err := os.Mkdir(filepath.Join(dir, "cluster.snapshot.new"), 0o700); err != nil { // in the way of every save
		t.Fatal(err)
	}
	dev, sh = sh.dev("--dir", dir)
	sh.shows(sh.run("consume", "orders", "--from=first", "-c1"), "kept")
	sh.run("send", "orders", "lost")
	if err := errors.Join(dev.cmd.Process.Signal(os.Interrupt), dev.cmd.Wait()); dev.cmd.ProcessState.ExitCode() != 1 {
		t.Errorf("after a failed save: %v", err)
	}
}

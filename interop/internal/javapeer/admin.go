package javapeer

import (
	"bytes"
	"os/exec"
	"testing"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/realcluster"
)

// Admin runs a command of the Java admin tool (mqadmin) against any cluster, and returns what it printed.
func Admin(t testing.TB, cc rocketmq.ClientConfig, args ...string) string {
	t.Helper()
	if cc.NamesrvAddr == "" {
		t.Fatal("the Java admin tool needs a NamesrvAddr") // without it, it would ask a stranger's host
	}
	jars, err := realcluster.ClassPath(t.Context(), Version)
	if err != nil {
		t.Fatal(err)
	}
	home := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "java", append(append(realcluster.QuickStartFlags(),
		"-Duser.home="+home, "-Drocketmq.home.dir="+home, "-Drocketmq.namesrv.addr="+cc.NamesrvAddr,
		"-cp", jars, "org.apache.rocketmq.tools.command.MQAdminStartup"), args...)...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = home, &stderr
	out, err := cmd.Output()
	// The tool exits with 0 after a failed command too.
	if err != nil || bytes.Contains(stderr.Bytes(), []byte("Exception")) {
		t.Fatalf("mqadmin %q: %v\n%s%s", args, err, out, &stderr)
	}
	return string(out)
}

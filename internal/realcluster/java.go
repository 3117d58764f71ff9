package realcluster

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// QuickStartFlags returns JVM options that trade peak speed for half the start-up CPU time.
func QuickStartFlags() []string {
	return []string{
		"-Xmx512m", "-Xmn128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote",
	}
}

// javaFlags returns the options that all of the cluster's JVMs share.
// Whatever RocketMQ would write under the user's home directory goes to home.
func (c *Cluster) javaFlags(home string) []string {
	flags := []string{
		"-cp", c.confDir() + string(os.PathListSeparator) + c.classPath,
		"-Duser.home=" + home,
		"-Djava.io.tmpdir=" + home, // native libraries are unpacked there, and a killed JVM leaves them
		"-Dfile.encoding=UTF-8",
		"-Drocketmq.home.dir=" + c.dir,
		"-Drocketmq.namesrv.addr=" + c.NamesrvAddr(),
	}
	for _, pkg := range []string{"java.nio", "sun.nio.ch", "jdk.internal.ref", "jdk.internal.misc"} {
		flags = append(flags, "--add-opens=java.base/"+pkg+"=ALL-UNNAMED")
	}
	return append(flags, c.tlsFlags()...)
}

func (c *Cluster) confDir() string { return filepath.Join(c.dir, "conf") }

// nodeCommand is the command line of a name server or broker.
func (c *Cluster) nodeCommand(n *node) *exec.Cmd {
	main, tuning := "org.apache.rocketmq.namesrv.NamesrvStartup", QuickStartFlags()
	if n.broker != nil {
		main = "org.apache.rocketmq.broker.BrokerStartup"
		if c.config.FullSpeed {
			tuning = []string{"-Xms4g", "-Xmx4g", "-XX:+UseG1GC"}
		}
	}
	return exec.Command("java", slices.Concat(tuning, c.javaFlags(n.dir), c.config.JVMFlags,
		[]string{main, "-c", filepath.Join(n.dir, nodeConf)})...)
}

// Admin runs the Java admin tool (mqadmin) against the cluster, as its administrator,
// and returns what it printed.
func (c *Cluster) Admin(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "java", slices.Concat(QuickStartFlags(), c.javaFlags(c.dir),
		[]string{"org.apache.rocketmq.tools.command.MQAdminStartup"}, args)...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	p, err := startProcess(cmd)
	if err != nil {
		return "", err
	}
	<-p.exited
	// The tool exits with 0 after a failed command too; the stack trace is the only sign.
	if !cmd.ProcessState.Success() || bytes.Contains(stderr.Bytes(), []byte("Exception")) {
		return stdout.String(), fmt.Errorf("mqadmin %q failed (%v):\n%s", args, cmd.ProcessState, lastLines(stderr.Bytes()))
	}
	return stdout.String(), nil
}

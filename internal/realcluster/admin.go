package realcluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
)

// Admin runs the Java admin tool (mqadmin) against the cluster, as its administrator,
// and returns what it printed.
func (c *Cluster) Admin(ctx context.Context, args ...string) (string, error) {
	return runAdmin(ctx, c.dir, c.javaFlags(c.classPath), args)
}

// Admin runs a release's admin tool against any cluster that has neither ACL nor TLS.
func Admin(ctx context.Context, version, namesrvAddr string, args ...string) (string, error) {
	if namesrvAddr == "" { // it would ask a stranger's host for one
		return "", errors.New("mqadmin needs the address of a name server")
	}
	jars, err := ClassPath(ctx, version)
	if err != nil {
		return "", err
	}
	home, err := os.MkdirTemp("", "mqadmin-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(home)
	return runAdmin(ctx, home, []string{"-cp", jars, "-Drocketmq.home.dir=" + home, "-Drocketmq.namesrv.addr=" + namesrvAddr}, args)
}

func runAdmin(ctx context.Context, home string, flags, args []string) (string, error) {
	cmd := exec.CommandContext(ctx, "java", slices.Concat(QuickStartFlags(), homeFlags(home), flags,
		[]string{"org.apache.rocketmq.tools.command.MQAdminStartup"}, args)...)
	var stdout, stderr bytes.Buffer
	cmd.Dir, cmd.Stdout, cmd.Stderr = home, &stdout, &stderr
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

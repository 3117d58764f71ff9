package suite_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
)

var commandDir string

var buildCommand = sync.OnceValues(func() (path string, err error) {
	const source = "../../../cmd/rocketmq"
	// Looking at the files keeps go test from reusing a result after they have changed.
	err = filepath.WalkDir(source, func(_ string, _ fs.DirEntry, err error) error { return err })
	if err == nil {
		commandDir, err = os.MkdirTemp("", "rocketmq-command-")
	}
	if err != nil {
		return "", err
	}
	if out, err := exec.Command("go", "build", "-o", commandDir, source).CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	return filepath.Join(commandDir, "rocketmq"), nil
})

func removeCommand() { _ = os.RemoveAll(commandDir) }

// shell runs the rocketmq command with nothing in its environment but env.
type shell struct {
	t     *testing.T
	env   []string
	stdin io.Reader
}

// inShell runs a test with NAMESRV_ADDR set, and a topic of that many queues on each broker.
func inShell(t *testing.T, queues int, test func(t *testing.T, d *desk, sh shell)) {
	inShellOn(t, testcluster.Spec{}, queues, test)
}

func inShellOn(t *testing.T, spec testcluster.Spec, queues int, test func(t *testing.T, d *desk, sh shell)) {
	spec.Sockets = true
	atDeskOn(t, spec, queues, func(t *testing.T, d *desk) {
		test(t, d, shell{t: t, env: []string{"NAMESRV_ADDR=" + d.AdminConfig().NamesrvAddr}})
	})
}

func (sh shell) with(env ...string) shell {
	sh.env = slices.Concat(sh.env, env)
	return sh
}

func (sh shell) fed(input string) shell {
	sh.stdin = strings.NewReader(input)
	return sh
}

func (sh shell) command(args ...string) *exec.Cmd {
	sh.t.Helper()
	path, err := buildCommand()
	if err != nil {
		sh.t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	sh.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, path, args...)
	if len(args) > 0 && args[0] != "__complete" {
		cmd.Args = slices.Insert(cmd.Args, 1, "--timeout=30s") // real brokers share their cores with the other tests
	}
	cmd.Env, cmd.Stdin = append([]string{}, sh.env...), sh.stdin
	return cmd
}

// exits fails the test unless the command ends with that code.
func (sh shell) exits(code int, args ...string) (stdout, stderr string) {
	sh.t.Helper()
	var out, log bytes.Buffer
	cmd := sh.command(args...)
	cmd.Stdout, cmd.Stderr = &out, &log
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != code {
		sh.t.Fatalf("rocketmq %q: %v, want exit code %d\n%s%s", args, err, code, &out, &log)
	}
	return out.String(), log.String()
}

func (sh shell) run(args ...string) string {
	sh.t.Helper()
	stdout, _ := sh.exits(0, args...)
	return stdout
}

// shows fails the test unless the output has each of the texts, with any run of spaces as one.
func (sh shell) shows(output string, texts ...string) {
	sh.t.Helper()
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(output), " "), text) {
			sh.t.Errorf("%q is not in:\n%s", text, output)
		}
	}
}

// jsonLines runs a command with --json, and decodes each line.
func jsonLines[T any](sh shell, args ...string) (values []T) {
	sh.t.Helper()
	for line := range strings.Lines(sh.run(append(args, "--json")...)) {
		var value T
		if err := json.Unmarshal([]byte(line), &value); err != nil {
			sh.t.Fatalf("rocketmq %q: %v in %s", args, err, line)
		}
		values = append(values, value)
	}
	return values
}

type printedMessage struct {
	ID, OffsetID, Topic, Tag, Body string
	BodyBase64                     []byte
	Keys                           []string
	Properties                     map[string]string
}

func printedBodies(messages []printedMessage) (bodies []string) {
	for _, m := range messages {
		bodies = append(bodies, m.Body)
	}
	return bodies
}

// background is a command that runs until it is stopped.
type background struct {
	t      *testing.T
	cmd    *exec.Cmd
	stdout *bufio.Reader
}

func (sh shell) start(args ...string) *background {
	sh.t.Helper()
	cmd := sh.command(args...)
	cmd.Stderr = sh.t.Output()
	stdout, err := cmd.StdoutPipe()
	if err := errors.Join(err, cmd.Start()); err != nil {
		sh.t.Fatal(err)
	}
	b := &background{sh.t, cmd, bufio.NewReader(stdout)}
	sh.t.Cleanup(b.kill)
	return b
}

func (b *background) line() string {
	b.t.Helper()
	line, err := b.stdout.ReadString('\n')
	if err != nil {
		b.t.Fatalf("%q printed no more: %v", b.cmd.Args, err)
	}
	return line
}

// interrupt expects a clean exit.
func (b *background) interrupt() {
	b.t.Helper()
	if err := errors.Join(b.cmd.Process.Signal(os.Interrupt), b.cmd.Wait()); err != nil {
		b.t.Fatalf("%q after an interrupt: %v", b.cmd.Args, err)
	}
}

func (b *background) kill() {
	_ = b.cmd.Process.Kill() // it may have ended
	_ = b.cmd.Wait()
}

// served is what dev and console print first.
type served struct {
	*background
	Namesrv, Broker, BrokerAddr, Console string
	Applied, Ignored                     []string
}

func (sh shell) serve(args ...string) served {
	sh.t.Helper()
	s := served{background: sh.start(append(args, "--json", "--port=0")...)}
	if err := json.Unmarshal([]byte(s.line()), &s); err != nil {
		sh.t.Fatal(err)
	}
	return s
}

func tempFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

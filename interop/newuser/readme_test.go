//go:build unix

package newuser

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// The test changes only three things in the README's commands: the placeholder for
// the repository, and the name server's port, in two places, since 9876 may be taken.
func TestGetStartedWorksAsWritten(t *testing.T) {
	checkout, err := filepath.Abs("../..")
	must(t, err)
	guide := getStarted(t, checkout)
	u := newUser(t, checkout)
	repository := u.publish(checkout)

	for _, name := range []string{"main.go", "main_test.go"} {
		source := find(t, guide, "(?s)### "+regexp.QuoteMeta(name)+"\n+```go\n(.*?)```")
		must(t, os.WriteFile(filepath.Join(u.folder, name), []byte(source), 0o600))
	}
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(guide, -1)
	if len(blocks) != 3 {
		t.Fatalf("the guide has %d blocks of commands, want those for the module, for the command and for the second terminal", len(blocks))
	}

	first := replace(t, blocks[0][1], "/path/to/rocketmq-go", "'file://"+repository+"'") +
		replace(t, blocks[1][1], "rocketmq dev\n", "rocketmq dev --port 0\n")
	printed := u.runUntil(first, "export NAMESRV_ADDR=")
	find(t, printed, `(?m)^(received "hello, RocketMQ" from greetings/)`)
	find(t, printed, `(?m)^(ok)\s+hello\s`)
	if mod := u.run("cat go.mod"); strings.Contains(mod, "replace") {
		t.Errorf("the module did not fetch the SDK:\n%s", mod)
	}

	second := u.run(replace(t, blocks[2][1], "127.0.0.1:9876", find(t, printed, `NAMESRV_ADDR=(\S+)`)))
	find(t, second, `(?m)^(received "hello, RocketMQ" from greetings/)`)
	find(t, second, `(?m)(greetings/\S+@0 .* hello, RocketMQ)$`) // it went to the command's cluster
	find(t, second, `(?m)^(readers +0 +0 )`)                     // no members, no lag

	response, err := http.Get(find(t, printed, `Console +(http://127\.0\.0\.1:\d+)`))
	must(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	must(t, err)
	find(t, string(page), "(broker-a)")
}

func getStarted(t *testing.T, checkout string) string {
	readme, err := os.ReadFile(filepath.Join(checkout, "README.md"))
	must(t, err)
	return find(t, strings.ReplaceAll(string(readme), "\r\n", "\n"), "(?s)\n## Get started\n(.*?)\n## ")
}

// user has an empty folder, an empty module cache, no git or go settings, and no network.
type user struct {
	t      *testing.T
	folder string
	env    []string
}

func newUser(t *testing.T, checkout string) *user {
	// The SDK's dependencies come from our own module cache, which this fills.
	goOutput(t, checkout, "list", "-test", "all")
	downloads := filepath.Join(goOutput(t, checkout, "env", "GOMODCACHE"), "cache", "download")

	network := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("a command tried to reach %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(network.Close)

	gopath := t.TempDir()
	return &user{t: t, folder: t.TempDir(), env: []string{
		"PATH=" + filepath.Join(gopath, "bin") + ":" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "TMPDIR=" + os.TempDir(),
		"GOENV=off", "GOWORK=off", "GOTOOLCHAIN=local", "GOPATH=" + gopath, "GOFLAGS=-modcacherw",
		"GOCACHE=" + goOutput(t, checkout, "env", "GOCACHE"), // keyed by content, so never stale
		"GOPROXY=file://" + downloads, "GOSUMDB=off",
		"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file",
		"HTTP_PROXY=" + network.URL, "HTTPS_PROXY=" + network.URL,
	}}
}

func goOutput(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Stderr = dir, t.Output()
	out, err := cmd.Output()
	must(t, err)
	return strings.TrimSpace(string(out))
}

// publish commits the working tree to a new bare repository. It reads nothing
// of the checkout's own history, which may be shallow or missing.
func (u *user) publish(checkout string) (repository string) {
	repository = u.t.TempDir()
	u.run(`
		git init -q --bare -b main "$1"
		cd "$2"
		export GIT_DIR=$1 GIT_WORK_TREE=$2
		git add --all
		git -c user.name=test -c user.email=test@localhost -c maintenance.auto=false commit -q -m "The working tree"`,
		repository, checkout)
	return repository
}

// terminal is a shell that stops at the first command that fails. It and its children end with the test.
func (u *user) terminal(script string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(u.t.Context(), 8*time.Minute)
	u.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-euxc", script, "sh"}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stderr = u.folder, u.env, u.t.Output()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

func (u *user) run(script string, args ...string) string {
	u.t.Helper()
	out, err := u.terminal(script, args...).Output()
	if err != nil {
		u.t.Fatalf("%v, after it printed:\n%s", err, out)
	}
	return string(out)
}

// runUntil returns what script has printed up to a line that begins with ready, and leaves it running.
func (u *user) runUntil(script, ready string) string {
	u.t.Helper()
	cmd := u.terminal(script)
	stdout, err := cmd.StdoutPipe()
	must(u.t, err)
	must(u.t, cmd.Start())
	u.t.Cleanup(func() { _ = cmd.Wait() })
	var printed strings.Builder
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		printed.WriteString(lines.Text() + "\n")
		if strings.HasPrefix(lines.Text(), ready) {
			return printed.String()
		}
	}
	u.t.Fatalf("the commands ended early, after they printed:\n%s", &printed)
	return ""
}

// find returns the pattern's first group.
func find(t *testing.T, text, pattern string) string {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("nothing matches %q in:\n%s", pattern, text)
	}
	return match[1]
}

func replace(t *testing.T, text, old, with string) string {
	t.Helper()
	if strings.Count(text, old) != 1 {
		t.Fatalf("want %q once in:\n%s", old, text)
	}
	return strings.Replace(text, old, with, 1)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

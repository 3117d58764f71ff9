package console_test

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/chromedp"
)

// browser is a headless Chromium on the console of one cluster.
type browser struct {
	t       *testing.T
	ctx     context.Context
	console string
}

// startConsole runs "rocketmq console", and returns its URL.
func startConsole(t *testing.T, namesrv string) string {
	dir := t.TempDir()
	if out, err := exec.Command("go", "-C", "../..", "build", "-o", dir, "./cmd/rocketmq").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	cmd := exec.CommandContext(t.Context(), filepath.Join(dir, "rocketmq"), "console", "--json", "--port=0", "--sample=500ms", "--timeout=30s", "--namesrv", namesrv)
	cmd.Env, cmd.Stderr = []string{}, t.Output()
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	var started struct{ Console string }
	must(t, json.NewDecoder(bufio.NewReader(stdout)).Decode(&started))
	return started.Console
}

// openBrowser takes Chromium from PATH, or from the variable CHROMIUM.
func openBrowser(t *testing.T, console string) *browser {
	path, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	must(t, err)
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.WindowSize(1280, 900), chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // as root it will not start otherwise
	}
	for _, flag := range []string{
		"headless", "disable-gpu", "disable-quic", "no-first-run", "disable-dev-shm-usage",
		"disable-background-networking", "disable-component-update", "disable-sync",
	} {
		options = append(options, chromedp.Flag(flag, true))
	}
	ctx, endWait := context.WithTimeout(context.Background(), 3*time.Minute)
	ctx, endProcess := chromedp.NewExecAllocator(ctx, options...)
	ctx, endTab := chromedp.NewContext(ctx, chromedp.WithErrorf(t.Logf))
	t.Cleanup(func() {
		_ = chromedp.Cancel(ctx) // a clean exit, so that its profile can be removed
		endTab()
		endProcess()
		endWait()
	})
	chromedp.ListenTarget(ctx, func(event any) {
		if logged, ok := event.(*log.EventEntryAdded); ok && logged.Entry.Level == log.LevelError {
			t.Errorf("the browser complains: %s %s", logged.Entry.Text, logged.Entry.URL) // as it does of what the content policy blocks
		}
	})
	return &browser{t, ctx, console}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (b *browser) load(action chromedp.Action) {
	b.t.Helper()
	response, err := chromedp.RunResponse(b.ctx, action)
	must(b.t, err)
	if response.Status != 200 {
		b.t.Fatalf("%s: status %d\n%s", response.URL, response.Status, b.text("main"))
	}
}

func (b *browser) open(path string) {
	b.t.Helper()
	b.load(chromedp.Navigate(b.console + path))
}

// click follows a link or submits a form.
func (b *browser) click(selector string) {
	b.t.Helper()
	b.load(chromedp.Click(selector, chromedp.ByQuery))
}

func (b *browser) write(selector, text string) {
	b.t.Helper()
	must(b.t, chromedp.Run(b.ctx, chromedp.SendKeys(selector, text, chromedp.ByQuery)))
}

func (b *browser) text(selector string) (text string) {
	b.t.Helper()
	must(b.t, chromedp.Run(b.ctx, chromedp.TextContent(selector, &text, chromedp.ByQuery)))
	return text
}

func (b *browser) count(selector string) (n int) {
	b.t.Helper()
	quoted, _ := json.Marshal(selector)
	must(b.t, chromedp.Run(b.ctx, chromedp.Evaluate("document.querySelectorAll("+string(quoted)+").length", &n)))
	return n
}

func (b *browser) want(selector, text string) {
	b.t.Helper()
	if got := strings.TrimSpace(b.text(selector)); got != text {
		b.t.Errorf("%s reads %q, want %q", selector, got, text)
	}
}

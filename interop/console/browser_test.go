package console_test

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/chromedp"
)

var screenshots = flag.String("screenshots", "", "save a picture of each page that is checked for its layout in this `directory`")

// browser is a headless Chromium on the console of one cluster.
type browser struct {
	t       *testing.T
	ctx     context.Context
	console string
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
		"headless", "hide-scrollbars", "disable-gpu", "disable-quic", "no-first-run", "disable-dev-shm-usage",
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
		if logged, ok := event.(*log.EventEntryAdded); ok && logged.Entry.Level == log.LevelError && !isPageStatus(logged.Entry) {
			t.Errorf("the browser complains: %s %s", logged.Entry.Text, logged.Entry.URL) // as it does of what the content policy blocks
		}
	})
	return &browser{t, ctx, console}
}

// isPageStatus tells the report of a page's own status, which loadWith checks, from that of a file that the page needs.
func isPageStatus(entry *log.Entry) bool {
	return entry.Source == log.SourceNetwork && !strings.Contains(entry.URL, "/static/") && !strings.HasSuffix(entry.URL, "/zone")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (b *browser) load(action chromedp.Action) {
	b.t.Helper()
	b.loadWith(http.StatusOK, action)
}

func (b *browser) loadWith(status int64, action chromedp.Action) {
	b.t.Helper()
	response, err := chromedp.RunResponse(b.ctx, action)
	must(b.t, err)
	if response.Status != status {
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

// clickFor submits a form that is to be refused.
func (b *browser) clickFor(status int64, selector string) {
	b.t.Helper()
	b.loadWith(status, chromedp.Click(selector, chromedp.ByQuery))
}

// write replaces what a field holds.
func (b *browser) write(selector, text string) {
	b.t.Helper()
	evaluate[string](b, `document.querySelector(%s).value = ""`, selector)
	must(b.t, chromedp.Run(b.ctx, chromedp.SendKeys(selector, text, chromedp.ByQuery)))
}

// evaluate runs an expression in which %s stands for the selector.
func evaluate[T any](b *browser, expression, selector string) (value T) {
	b.t.Helper()
	quoted, _ := json.Marshal(selector)
	if err := chromedp.Run(b.ctx, chromedp.Evaluate(fmt.Sprintf(expression, quoted), &value)); err != nil {
		b.t.Fatalf("%s: %v\n%s", selector, err, b.texts("main"))
	}
	return value
}

// texts returns the text of each element, with any run of spaces as one.
func (b *browser) texts(selector string) []string {
	b.t.Helper()
	return evaluate[[]string](b, `[...document.querySelectorAll(%s)].map(e => e.textContent.trim().replace(/\s+/g, " "))`, selector)
}

func (b *browser) text(selector string) string {
	b.t.Helper()
	return strings.Join(b.texts(selector), "\n")
}

func (b *browser) value(selector string) string {
	b.t.Helper()
	return evaluate[string](b, "document.querySelector(%s).value", selector)
}

func (b *browser) count(selector string) int {
	b.t.Helper()
	return len(b.texts(selector))
}

func (b *browser) want(selector, text string) {
	b.t.Helper()
	if got := b.text(selector); got != text {
		b.t.Errorf("%s reads %q, want %q", selector, got, text)
	}
}

func (b *browser) wantPart(selector string, parts ...string) {
	b.t.Helper()
	got := b.text(selector)
	for _, part := range parts {
		if !strings.Contains(got, part) {
			b.t.Errorf("%s reads %q, without %q", selector, got, part)
		}
	}
}

func (b *browser) moveTo(zone string) {
	b.t.Helper()
	must(b.t, chromedp.Run(b.ctx, emulation.SetTimezoneOverride(zone)))
}

// wantFit fails the test if the page, or a table in it, has to be scrolled sideways on a phone, a tablet or a desktop.
func (b *browser) wantFit(name string) {
	b.t.Helper()
	for _, width := range []int64{375, 820, 1280} {
		must(b.t, chromedp.Run(b.ctx, chromedp.EmulateViewport(width, 900)))
		const tooWide = `[...document.querySelectorAll(%s)].filter(e => e.scrollWidth > e.clientWidth).map(e => e.tagName + " " + e.id + " " + e.scrollWidth)`
		if wide := evaluate[[]string](b, tooWide, "html, .card"); len(wide) > 0 {
			b.t.Errorf("%s does not fit in %d px: %q", name, width, wide)
		}
		if *screenshots != "" {
			var picture []byte
			must(b.t, chromedp.Run(b.ctx, chromedp.FullScreenshot(&picture, 100)))
			must(b.t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d.png", name, width)), picture, 0o600))
		}
	}
}

func submit(form string) chromedp.Action { return chromedp.Submit(form, chromedp.ByQuery) }

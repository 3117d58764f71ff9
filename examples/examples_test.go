// Each directory here is a program whose package comment ends with what it prints:
//
//	// Output:
//	//
//	//	sent order-1 as …
//	//	received order-1
//	package main
//
// A "…" stands for any text. Under "Unordered output:" the lines may come in any order.
package examples_test

import (
	"bytes"
	"context"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
)

func TestEveryExamplePrintsWhatItStates(t *testing.T) {
	programs, _ := filepath.Glob("*/main.go")
	if len(programs) == 0 {
		t.Skip("there are no example programs")
	}
	binaries := t.TempDir()
	if out, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", binaries, "./...").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	noticeSourceChanges(t)

	for _, source := range programs {
		name := filepath.Dir(source)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want, ordered := statedOutput(t, source)
			expect(t, filepath.Join(binaries, name), "", want, ordered)
		})
	}

	// These two tune their own broker, and must also do well on one with stock settings.
	for _, stock := range []struct {
		name    string
		version broker.Version
		want    []string
	}{
		{"send-delayed", broker.V5, []string{"this broker does not recall…", "received level 1", "received in a second", "received at a set time"}},
		{"send-delayed", broker.V4, []string{"this broker has no timers…", "received level 1"}},
		{"send-transaction", broker.V5, []string{"order-1: commit", "order-2: rollback", "received order-1"}},
	} {
		t.Run(stock.name+" on a stock "+string(stock.version), func(t *testing.T) {
			t.Parallel()
			cluster := brokertest.Start(t, broker.Config{Version: stock.version})
			expect(t, filepath.Join(binaries, stock.name), cluster.NamesrvAddr(), stock.want, false)
		})
	}
}

func expect(t *testing.T, binary, namesrvAddr string, want []string, ordered bool) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var stderr bytes.Buffer
	program := exec.CommandContext(ctx, binary)
	program.Env = append(os.Environ(), "NAMESRV_ADDR="+namesrvAddr, "JAVA_OPT=", "JAVA_OPTS=")
	program.Dir, program.Stderr = t.TempDir(), &stderr
	stdout, err := program.Output()
	if err != nil || !matches(want, lines(string(stdout)), ordered) {
		t.Errorf("exit: %v\nwant:\n%s\n\nstdout:\n%s\nstderr:\n%s", err, strings.Join(want, "\n"), stdout, &stderr)
	}
}

// noticeSourceChanges keeps go test from reusing a result after the library has
// changed. It watches the files that the test looks at, not those that a child reads.
func noticeSourceChanges(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, dir := range lines(string(out)) {
		if _, err := os.ReadDir(dir); err != nil {
			t.Fatal(err)
		}
	}
}

var outputHeading = regexp.MustCompile(`(?ms)^(Output|Unordered output):$(.*)`)

func statedOutput(t *testing.T, source string) (want []string, ordered bool) {
	file, err := parser.ParseFile(token.NewFileSet(), source, nil, parser.PackageClauseOnly|parser.ParseComments)
	if err != nil {
		t.Fatal(err)
	}
	stated := outputHeading.FindStringSubmatch(file.Doc.Text())
	if stated == nil || len(lines(stated[2])) == 0 {
		t.Fatalf(`the package comment of %s must end with "Output:" or "Unordered output:" and the lines that it prints`, source)
	}
	return lines(stated[2]), stated[1] == "Output"
}

func lines(text string) (nonBlank []string) {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			nonBlank = append(nonBlank, line)
		}
	}
	return nonBlank
}

func matches(want, got []string, ordered bool) bool {
	for _, line := range want {
		pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(line), "…", ".+") + "$")
		i := slices.IndexFunc(got, pattern.MatchString)
		if i < 0 || ordered && i > 0 {
			return false
		}
		got = slices.Delete(got, i, i+1)
	}
	return len(got) == 0
}

package suite_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// numberedLines returns lines of about 1 KiB that begin with their numbers.
func numberedLines(count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintln(&text, i+1, strings.Repeat("x", 1000))
	}
	return text.String()
}

func numberOf(body []byte) int {
	digits, _, _ := bytes.Cut(body, []byte(" "))
	number, _ := strconv.Atoi(string(digits))
	return number
}

type nextRequest = func(remote.Command) (remote.Command, error)

// tapSends has the commands of the shell that it returns pass their sends through tap.
func tapSends(d *desk, sh shell, tap func(request remote.Command, next nextRequest) (remote.Command, error)) shell {
	return sh.with("NAMESRV_ADDR=" + d.Relay(func(_ string, request remote.Command, next nextRequest) (remote.Command, error) {
		if request.Code == remote.SendMessageV2 || request.Code == remote.SendBatchMessage {
			return tap(request, next)
		}
		return next(request)
	}))
}

func TestCommandSendsLinesInFewRequestsAndInOrder(t *testing.T) {
	inShell(t, 2, func(t *testing.T, d *desk, sh shell) {
		const count = 2000
		var requests, inFlight atomic.Int64
		var overlapped atomic.Bool
		sh = tapSends(d, sh, func(request remote.Command, next nextRequest) (remote.Command, error) {
			requests.Add(1)
			defer inFlight.Add(-1)
			if inFlight.Add(1) > 1 {
				overlapped.Store(true)
			}
			return next(request)
		})
		for _, test := range []struct {
			name, topic, key string
			inOrder          bool
		}{
			{"a key", d.topic, "k", true},
			{"one queue", d.Topic(1, "broker-a"), "", true},
			{"any queue", d.Topic(2), "", false},
		} {
			requests.Store(0)
			overlapped.Store(false)
			printed := jsonLines[struct{ ID string }](sh.fed(numberedLines(count)), "send", test.topic, "--lines", "--sharding-key", test.key)
			stored := d.Read(test.topic)
			if len(printed) != count || len(stored) != count || requests.Load() > count/4 || test.inOrder && overlapped.Load() {
				t.Fatalf("%s: %d printed and %d stored, in %d requests; some at once: %v", test.name, len(printed), len(stored), requests.Load(), overlapped.Load())
			}
			for i, r := range stored {
				if number := numberOf(r.Body); printed[number-1].ID != r.Properties.Get(remote.PropUniqueID) || test.inOrder && number != i+1 {
					t.Fatalf("%s: line %d is stored as number %d, or another's result is printed in its place", test.name, number, i+1)
				}
			}
		}
	})
}

func TestCommandSendsDelayedLines(t *testing.T) {
	inShell(t, 1, func(t *testing.T, d *desk, sh shell) {
		const count = 20
		for _, key := range []string{"", "k"} {
			topic := d.Topic(2)
			printed := jsonLines[struct{ ID string }](sh.fed(numberedLines(count)), "send", topic, "--lines", "--delay-level=1", "--sharding-key", key)
			var stored []remote.Record
			d.Eventually("the delayed lines", func() bool { stored = d.Read(topic); return len(stored) == count })
			for i, r := range stored {
				if number := numberOf(r.Body); printed[number-1].ID != r.Properties.Get(remote.PropUniqueID) || key != "" && number != i+1 {
					t.Fatalf("key %q: line %d is stored as number %d, or another's result is printed in its place", key, number, i+1)
				}
			}
		}
	})
}

func TestCommandAccountsForEachLineWhenASendFails(t *testing.T) {
	inShell(t, 1, func(t *testing.T, d *desk, sh shell) {
		sh = tapSends(d, sh, func(request remote.Command, next nextRequest) (remote.Command, error) {
			if bytes.Contains(request.Body, []byte("refuse me")) {
				return remote.Command{Code: remote.MessageIllegal, Remark: "not this one"}, nil
			}
			return next(request)
		})
		input := strings.Replace(numberedLines(10_000), "\n400 ", "\n400 refuse me", 1)
		for _, key := range []string{"", "k"} {
			topic := d.Topic(1)
			results, log := sh.fed(input).exits(1, "send", topic, "--lines", "--sharding-key", key)
			sh.shows(log, "rocketmq: line 400: ", "not this one", "No later line was sent.")

			var accounted []int
			stored := d.Read(topic)
			for _, r := range stored {
				accounted = append(accounted, numberOf(r.Body))
			}
			for _, named := range regexp.MustCompile(`(?m)^lines? (\d+)(?: to (\d+))?:`).FindAllStringSubmatch(log, -1) {
				from, to := numberOf([]byte(named[1])), numberOf([]byte(named[2]))
				for number := from; number <= max(from, to); number++ {
					accounted = append(accounted, number)
				}
			}
			slices.Sort(accounted)
			last := accounted[len(accounted)-1]
			sh.shows(log, fmt.Sprintf("all up to line %d,", last))
			if len(accounted) != last || last == 10_000 || strings.Count(results, "\n") != len(stored) || key != "" && len(stored) != 399 {
				t.Errorf("key %q: %d stored, %d printed, and %d of %d lines accounted for:\n%s", key, len(stored), strings.Count(results, "\n"), len(accounted), last, log)
			}
		}

		topic := d.Topic(1)
		_, log := sh.fed("one\n\n"+strings.Repeat("x", 4<<20+1)+"\nfour\n").exits(2, "send", topic, "--lines")
		if sh.shows(log, "all up to line 1.", "line 3: "); len(d.Read(topic)) != 1 {
			t.Error("a line after the one that is too long was sent")
		}
	})
}

func TestCommandSendsEachLineOfASlowPipeAndStopsAtAnInterrupt(t *testing.T) {
	inShell(t, 1, func(t *testing.T, d *desk, sh shell) {
		arrived := make(chan struct{})
		sh = tapSends(d, sh, func(request remote.Command, next nextRequest) (remote.Command, error) {
			if string(request.Body) == "unanswered" {
				close(arrived)
				<-t.Context().Done()
				return remote.Command{}, io.EOF
			}
			return next(request)
		})
		for _, last := range []string{"", "unanswered\n"} {
			pipe, input, err := os.Pipe()
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { pipe.Close(); input.Close() })
			sh.stdin = pipe
			sending := sh.start("send", d.topic, "--lines", "--json")
			for range 3 {
				fmt.Fprintln(input, "a")
				var result struct{ Status string }
				if err := json.Unmarshal([]byte(sending.line()), &result); err != nil || result.Status != rocketmq.SendOK.String() {
					t.Fatal(result, err)
				}
			}
			if fmt.Fprint(input, last); last != "" {
				<-arrived
			}
			if err := sending.cmd.Process.Signal(os.Interrupt); err != nil {
				t.Fatal(err)
			}
			if err := sending.cmd.Wait(); sending.cmd.ProcessState.ExitCode() != 130 {
				t.Errorf("after an interrupt: %v", err)
			}
		}
	})
}

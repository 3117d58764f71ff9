//go:build unix

package main

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
)

const secret = "hunter2"

// TestTheProgram runs the real binary as Kubernetes and Prometheus would.
func TestTheProgram(t *testing.T) {
	cluster := brokertest.Start(t, broker.Config{
		Users:         []broker.User{{AccessKey: "billing", SecretKey: secret, Admin: true}},
		FlushDiskType: broker.SyncFlush, SyncFlushTimeout: time.Hour, // so that HoldFlush keeps a send pending
	})
	cluster.Seed("invoices")
	cluster.Seed("orders", order)
	binary := filepath.Join(t.TempDir(), "service")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	service := exec.CommandContext(t.Context(), binary)
	service.Env = []string{
		"BILLING_LISTEN=127.0.0.1:0",
		"BILLING_ROCKETMQ_NAMESRV_ADDR=" + cluster.NamesrvAddr(),
		"BILLING_ROCKETMQ_CREDENTIALS_ACCESS_KEY=billing",
		"BILLING_ROCKETMQ_CREDENTIALS_SECRET_KEY=" + secret,
		"BILLING_PRODUCER_SEND_MSG_TIMEOUT=5m",
		"BILLING_CONSUMER_AWAIT_TERMINATION_WHEN_SHUTDOWN=5m",
	}
	url := start(t, service)
	const (
		lag     = `rocketmq_consumer_lag{.*group_name="billing".*destination_name="orders".*}`
		age     = `rocketmq_consumer_oldest_message_age_seconds{.*destination_name="orders".*}`
		pending = `rocketmq_producer_pending_messages{.*group_name="billing-invoices".*}`
	)

	t.Log("It gets ready, and catches up.")
	awaitStatus(t, url+"/readyz", http.StatusOK)
	cluster.WaitCaughtUp("billing", "orders")
	awaitMetric(t, url, lag, func(n float64) bool { return n == 0 })

	t.Log("It is not ready while the cluster is gone.")
	check(t, cluster.Stop("broker-a"))
	check(t, cluster.Stop("namesrv"))
	awaitStatus(t, url+"/readyz", http.StatusServiceUnavailable)
	check(t, cluster.Restart("namesrv"))
	check(t, cluster.Restart("broker-a"))
	awaitStatus(t, url+"/readyz", http.StatusOK)

	t.Log("An invoice that the broker does not confirm shows in the metrics.")
	release, err := cluster.HoldFlush("broker-a")
	check(t, err)
	cluster.Seed("orders", order)
	awaitMetric(t, url, pending, func(n float64) bool { return n == 1 })
	awaitMetric(t, url, lag, func(n float64) bool { return n == 1 })
	awaitMetric(t, url, age, func(seconds float64) bool { return seconds > 0 })

	t.Log("After SIGTERM it is not ready, finishes that order, commits it and exits.")
	check(t, service.Process.Signal(syscall.SIGTERM))
	awaitStatus(t, url+"/readyz", http.StatusServiceUnavailable)
	release()
	check(t, service.Wait())
	cluster.WaitCaughtUp("billing", "orders")
	if sent := len(cluster.Messages("invoices")); sent != 2 {
		t.Errorf("got %d invoices for 2 orders", sent)
	}
}

func TestAMistakeInTheConfigFileIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"consumer: {gruop: billing}":        "gruop",
		"consumer: {order: bykye}":          "Concurrent, OrderByQueue or OrderByKey",
		"producer: {sendmsgtimeout: 3000}":  "time.Duration",
		"producer: {namesrvaddr: ns1:9876}": "belong under rocketmq",
	} {
		path := filepath.Join(t.TempDir(), "config.yaml")
		check(t, os.WriteFile(path, []byte(text), 0o600))
		if _, err := loadConfig(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestTheEnvironmentCanStandInForAnEmptyFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	check(t, os.WriteFile(path, []byte("# all is in the environment\n"), 0o600))
	t.Setenv("BILLING_CONSUMER_GROUP", "billing")
	if config, err := loadConfig(path); err != nil || config.Consumer.Group != "billing" {
		t.Errorf("got group %q, %v", config.Consumer.Group, err)
	}
}

// start passes the service's log on to the test's, and returns the URL that its first line gives.
func start(t *testing.T, service *exec.Cmd) (url string) {
	reader, writer, err := os.Pipe()
	check(t, err)
	service.Stderr = writer
	check(t, service.Start())
	check(t, writer.Close())

	log := bufio.NewReader(reader)
	first, _ := log.ReadString('\n')
	var started struct{ Listen string }
	if json.Unmarshal([]byte(first), &started) != nil || started.Listen == "" || strings.Contains(first, secret) || strings.Contains(first, "!ERROR") {
		t.Fatalf("it began with %s", first)
	}
	t.Cleanup(func() {
		rest, _ := io.ReadAll(log) // the process has ended with the test's context
		t.Logf("its log:\n%s", rest)
		check(t, reader.Close())
	})
	return "http://" + started.Listen
}

func awaitStatus(t *testing.T, url string, want int) {
	t.Helper()
	await(t, url, func(status int, _ []byte) bool { return status == want })
}

func awaitMetric(t *testing.T, url, series string, wanted func(float64) bool) {
	t.Helper()
	line := regexp.MustCompile(`(?m)^` + series + ` (\S+)$`)
	await(t, url+"/metrics", func(_ int, body []byte) bool {
		match := line.FindSubmatch(body)
		if match == nil {
			return false
		}
		value, err := strconv.ParseFloat(string(match[1]), 64)
		return err == nil && wanted(value)
	})
}

// await gets url until the answer is the one that is wanted.
func await(t *testing.T, url string, wanted func(status int, body []byte) bool) {
	t.Helper()
	timeout := time.After(time.Minute)
	for poll := time.Tick(50 * time.Millisecond); ; {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		check(t, err)
		response, err := http.DefaultClient.Do(request)
		check(t, err)
		body, err := io.ReadAll(response.Body)
		check(t, err)
		check(t, response.Body.Close())
		if wanted(response.StatusCode, body) {
			return
		}
		select {
		case <-poll:
		case <-timeout:
			t.Fatalf("%s still answers %s:\n%s", url, response.Status, body)
		}
	}
}

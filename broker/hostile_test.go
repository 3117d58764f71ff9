package broker_test

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func frame(t testing.TB, command remote.Command) []byte {
	t.Helper()
	data, err := remote.AppendFrame(nil, &command)
	must(t, err)
	return data
}

func TestBrokenFramesCostOnlyTheirOwnConnection(t *testing.T) {
	whole := frame(t, remote.Command{Code: remote.SendMessageV2, Header: sendHeader(), Body: []byte("cut off")})
	for name, test := range map[string]struct {
		data     []byte
		closedIn time.Duration
	}{
		"garbage":      {[]byte("\x00\x00\x00\x08\x00\x00\x00\x04junk"), 0},
		"HTTP":         {[]byte("GET / HTTP/1.1\r\n\r\n"), 0},
		"huge length":  {[]byte("\x7f\xff\xff\xff"), 0},
		"half a frame": {whole[:len(whole)-3], 2 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, broker.Config{}, func(t *testing.T, cluster *broker.Cluster, p *peer) {
				hostile, start := socket(t, cluster, cluster.Addr("broker-a")), time.Now()
				_, err := hostile.Write(test.data)
				must(t, err)
				pass(0)
				p.send("fine")
				p.wantBodies(pullHeader(topic, 0), "fine")
				answer, _ := io.ReadAll(hostile)
				equal(t, "answer", string(answer), "")
				equal(t, "time until closed", time.Since(start), test.closedIn)
			})
		})
	}
}

func TestClientThatNeverReadsIsStalledAloneAndThenDropped(t *testing.T) {
	bubble(t, broker.Config{}, func(t *testing.T, cluster *broker.Cluster, p *peer) {
		p.send(strings.Repeat("x", 1<<20))

		// The replies would take 12 GiB.
		flood := bytes.Repeat(frame(t, remote.Command{Code: remote.PullMessage, Header: pullHeader(topic, 0)}), 12_000)
		hostile, written := socket(t, cluster, cluster.Addr("broker-a")), make(chan error, 1)
		go func() {
			_, err := hostile.Write(flood)
			written <- err
		}()
		pass(time.Second)
		p.send("fine")
		p.wantBodies(pullHeader(topic, 1), "fine")
		equal(t, "the broker has stopped reading", len(written), 0)
		wantError(t, <-written, "broken pipe")
		pass(0)
		stats := dial(t, cluster, "broker-a").call(remote.ViewBrokerStats, remote.BrokerStatsHeader{Name: "GROUP_GET_NUMS", Key: topic + "@" + group}, nil)
		if built := body[remote.BrokerStats](t, stats).Hour.Sum; built > 100 {
			t.Errorf("the broker built %d replies of 1 MiB for a client that reads none", built)
		}
	})
}

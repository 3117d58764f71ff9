package broker_test

import (
	"context"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	topic = "orders"
	group = "billing"
)

// start returns a cluster that has the topic, with two queues on each master.
func start(t testing.TB, config broker.Config) *broker.Cluster {
	t.Helper()
	cluster, err := broker.Start(config)
	must(t, err)
	t.Cleanup(cluster.Close)
	must(t, cluster.CreateTopic(topic, 2))
	return cluster
}

// bubble runs test on the fake clock, with a connection to the first broker.
func bubble(t *testing.T, config broker.Config, test func(t *testing.T, cluster *broker.Cluster, p *peer)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		config.InMemory = true
		cluster := start(t, config)
		test(t, cluster, dial(t, cluster, cluster.Brokers()[0]))
	})
}

// peer makes raw requests to one node.
type peer struct {
	t        testing.TB
	conn     *remote.Conn
	keys     remote.Keys
	incoming chan remote.Command
}

func dial(t testing.TB, cluster *broker.Cluster, node string) *peer {
	t.Helper()
	return over(t, socket(t, cluster, cluster.Addr(node)))
}

func socket(t testing.TB, cluster *broker.Cluster, addr string) net.Conn {
	t.Helper()
	dial := cluster.ClientConfig().Dial
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	conn, err := dial(t.Context(), "tcp", addr)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func over(t testing.TB, socket net.Conn) *peer {
	p := &peer{t: t, incoming: make(chan remote.Command, 100)}
	p.conn = remote.NewConn(socket, remote.ConnConfig{
		Language: remote.LanguageGo, Version: remote.ClientVersion,
		Handle: func(_ *remote.Conn, request remote.Command) { p.incoming <- request },
	})
	t.Cleanup(p.conn.Close)
	return p
}

// try makes a request. Its body is bytes, or else is encoded as JSON.
func (p *peer) try(code int, header, body any) (remote.Command, error) {
	data, raw := body.([]byte)
	if !raw && body != nil {
		data = remote.Marshal(body)
	}
	return p.conn.Call(context.Background(), remote.Command{Code: code, Header: header, Body: data, Keys: p.keys}, 25*time.Second)
}

// expect makes a request that must get the response code want.
func (p *peer) expect(want, code int, header, body any) remote.Command {
	p.t.Helper()
	response, err := p.try(code, header, body)
	must(p.t, err)
	if response.Code != want {
		p.t.Fatalf("request %d: got code %d (%s), want %d", code, response.Code, response.Remark, want)
	}
	return response
}

func (p *peer) call(code int, header, body any) remote.Command {
	p.t.Helper()
	return p.expect(remote.Success, code, header, body)
}

func sendHeader(properties ...string) *remote.SendHeader {
	var packed []byte
	for pair := range slices.Chunk(properties, 2) {
		packed = remote.AppendProperty(packed, pair[0], pair[1])
	}
	return &remote.SendHeader{
		ProducerGroup: "checkout", Topic: topic, DefaultTopic: "TBW102", DefaultTopicQueues: 4,
		BornTimestamp: time.Now().UnixMilli(), Properties: remote.Properties(packed),
	}
}

// send stores a message in queue 0 of the topic.
func (p *peer) send(body string, properties ...string) remote.SendReply {
	p.t.Helper()
	return fields[remote.SendReply](p.t, p.call(remote.SendMessageV2, sendHeader(properties...), []byte(body)))
}

func pullHeader(topic string, offset int64) *remote.PullHeader {
	return &remote.PullHeader{Group: group, Topic: topic, QueueOffset: offset, MaxMessages: 100, SysFlag: remote.PullSubscription, Expression: "*"}
}

// records returns what a pull brings, whatever its code.
func (p *peer) records(header *remote.PullHeader) []remote.Record {
	p.t.Helper()
	response, err := p.try(remote.PullMessage, header, nil)
	must(p.t, err)
	records, err := remote.DecodeRecords(response.Body)
	must(p.t, err)
	return records
}

func (p *peer) wantBodies(header *remote.PullHeader, want ...string) {
	p.t.Helper()
	var got []string
	for _, r := range p.records(header) {
		got = append(got, string(r.Body))
	}
	if !slices.Equal(got, want) {
		p.t.Fatalf("%s has %q, want %q", header.Topic, got, want)
	}
}

func fields[H any](t testing.TB, c remote.Command) (header H) {
	t.Helper()
	must(t, c.Fields.Decode(&header))
	return header
}

func body[B any](t testing.TB, c remote.Command) (body B) {
	t.Helper()
	must(t, remote.Unmarshal(c.Body, &body))
	return body
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// pass moves the fake clock on, and lets the cluster do what falls due.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func wantError(t testing.TB, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one that says %q", err, part)
	}
}

func (p *peer) wantClosed() {
	p.t.Helper()
	select {
	case <-p.conn.Done():
	case <-time.After(10 * time.Second):
		p.t.Fatal("the connection is still open")
	}
}

func (p *peer) commit(offset int64) {
	p.t.Helper()
	p.call(remote.CreateGroup, nil, remote.DefaultGroupConfig(group))
	p.call(remote.UpdateConsumerOffset, remote.UpdateOffsetHeader{Group: group, Topic: topic, Offset: offset}, nil)
}

func (p *peer) committed() int64 {
	p.t.Helper()
	return fields[remote.OffsetReply](p.t, p.call(remote.QueryConsumerOffset, remote.QueryOffsetHeader{Group: group, Topic: topic}, nil)).Offset
}

// join makes the connection a consumer in the group, and a producer in "checkout".
func (p *peer) join(clientID string, subscriptions ...remote.Subscription) {
	p.t.Helper()
	p.call(remote.Heartbeat, nil, remote.HeartbeatData{
		ClientID: clientID, Producers: []remote.ProducerData{{Group: "checkout"}},
		Consumers: []remote.ConsumerData{{Group: group, Model: remote.ModelClustering, Subscriptions: subscriptions}},
	})
}

// pushed returns the requests with this code that the broker has sent since the last call.
func (p *peer) pushed(code int) (requests []remote.Command) {
	for synctest.Wait(); len(p.incoming) > 0; {
		if request := <-p.incoming; request.Code == code {
			requests = append(requests, request)
		}
	}
	return requests
}

// answer waits for a request with this code, and answers it with success and a body.
func (p *peer) answer(code int, body string) remote.Command {
	for {
		if request := <-p.incoming; request.Code == code {
			_ = p.conn.Reply(context.Background(), request, remote.Command{Body: []byte(body)}, time.Second)
			return request
		}
	}
}

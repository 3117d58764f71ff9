package suite_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/delivery"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// sendRig is a producer whose sends a test can watch and tamper with.
type sendRig struct {
	*producer.Producer
	t *testing.T
	c *testcluster.Cluster

	mu    sync.Mutex
	seen  []sendAttempt
	fault sendFault
}

// sendAttempt is one send request, as it left the producer.
type sendAttempt struct {
	remote.SendHeader
	node   string
	oneway bool
	size   int
	bodies []string
	ids    []string
}

type (
	sendNext  = func() (remote.Command, error)
	sendFault = func(a sendAttempt, next sendNext) (remote.Command, error)
)

// newSendRig's producer reaches the cluster through a tap.
func newSendRig(t *testing.T, c *testcluster.Cluster, config producer.Config) *sendRig {
	t.Helper()
	r := &sendRig{t: t, c: c}
	if config.NamesrvAddr == "" {
		config.ClientConfig = c.ClientConfig()
	}
	c.Tap(&config.ClientConfig, r.tap)
	r.Producer = sendProducer(t, c, config)
	onFailure(t, func() string {
		var requests []string
		for _, a := range r.attempts() {
			requests = append(requests, fmt.Sprintf("%s/%d: %d from %.20q", a.node, a.QueueID, len(a.bodies), a.bodies[:min(1, len(a.bodies))]))
		}
		return fmt.Sprintf("%d send requests: %.2000s", len(requests), strings.Join(requests, ", "))
	})
	return r
}

// sendProducer returns a producer that is shut down when the test ends.
func sendProducer(t *testing.T, c *testcluster.Cluster, config producer.Config) *producer.Producer {
	t.Helper()
	if config.NamesrvAddr == "" {
		config.ClientConfig = c.ClientConfig()
	}
	p, err := producer.New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
		defer cancel()
		if err := p.Shutdown(ctx); err != nil {
			t.Errorf("Shutdown: %v", err)
		}
	})
	return p
}

func (r *sendRig) tap(node string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
	if request.Code != remote.SendMessageV2 && request.Code != remote.SendBatchMessage {
		return next(request)
	}
	a := sendAttempt{node: node, oneway: request.IsOneway(), size: len(request.Body)}
	err := request.Fields.Decode(&a.SendHeader)
	entries := []remote.BatchEntry{{Body: request.Body, Properties: a.Properties}}
	if err == nil && a.Batch {
		entries, err = remote.DecodeBatch(request.Body)
	}
	if err != nil {
		r.t.Errorf("the producer sent a request that does not decode: %v", err)
	}
	for _, entry := range entries {
		a.bodies, a.ids = append(a.bodies, string(entry.Body)), append(a.ids, entry.Properties.Get(remote.PropUniqueID))
	}
	r.mu.Lock()
	r.seen = append(r.seen, a)
	fault := r.fault
	r.mu.Unlock()
	if fault == nil {
		return next(request)
	}
	return fault(a, func() (remote.Command, error) { return next(request) })
}

// inject replaces the fault, and forgets the attempts so far.
func (r *sendRig) inject(fault sendFault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fault, r.seen = fault, nil
}

func (r *sendRig) attempts() []sendAttempt {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.seen)
}

func (r *sendRig) awaitAttempts(n int) {
	r.t.Helper()
	r.c.Eventually(fmt.Sprint(n, " send requests"), func() bool { return len(r.attempts()) >= n })
}

// hold keeps the requests that match, or with nil all, from their broker until
// release. Then they meet the given fault, or with nil pass.
func (r *sendRig) hold(match func(sendAttempt) bool, then sendFault) (release func()) {
	gate := make(chan struct{})
	r.inject(func(a sendAttempt, next sendNext) (remote.Command, error) {
		if match != nil && !match(a) {
			return next()
		}
		select {
		case <-gate:
		case <-r.t.Context().Done():
			return remote.Command{}, r.t.Context().Err()
		}
		if then != nil {
			return then(a, next)
		}
		return next()
	})
	return func() { close(gate) }
}

func (r *sendRig) must(msg *rocketmq.Message) rocketmq.SendResult {
	r.t.Helper()
	return sendOK(r.t, r.Producer, msg)
}

// allowBatches has each broker store a message with Keys and one without, and forgets those attempts.
// Until then RocketMQ 5 gets messages one by one, and the slower its first answer, the more of them.
func (r *sendRig) allowBatches(topics ...string) {
	r.t.Helper()
	for _, topic := range topics {
		for _, broker := range r.c.Brokers() {
			for _, keys := range [][]string{nil, {"key"}} {
				msg := &rocketmq.Message{Topic: topic, Keys: keys, Body: []byte("alone")}
				_, err := r.To(rocketmq.Queue{Topic: topic, Broker: broker}).Send(r.t.Context(), msg)
				sendCheck(r.t, err)
			}
		}
	}
	r.inject(nil)
}

// async sends each message, and returns a function that flushes and gives their outcomes in order.
func (r *sendRig) async(msgs ...*rocketmq.Message) (outcomes func() []producer.BatchResult) {
	r.t.Helper()
	results, calls := make([]producer.BatchResult, len(msgs)), make([]atomic.Int32, len(msgs))
	for i, msg := range msgs {
		sendCheck(r.t, r.SendAsync(r.t.Context(), msg, func(result rocketmq.SendResult, err error) {
			results[i] = producer.BatchResult{SendResult: result, Err: err}
			calls[i].Add(1)
		}))
	}
	return func() []producer.BatchResult {
		r.t.Helper()
		sendCheck(r.t, r.Flush(r.t.Context()))
		for i := range calls {
			if n := calls[i].Load(); n != 1 {
				r.t.Fatalf("message %d had %d callbacks", i, n)
			}
		}
		return results
	}
}

func sendRefuse(code int, remark string) sendFault {
	return func(sendAttempt, sendNext) (remote.Command, error) {
		return remote.Command{Code: code, Remark: remark}, nil
	}
}

func sendLoseReply(_ sendAttempt, next sendNext) (remote.Command, error) {
	_, _ = next()
	return remote.Command{}, errors.New("the reply was lost")
}

// sendInTurn gives each of the first requests a fault of its own, and passes the rest.
func sendInTurn(faults ...sendFault) sendFault {
	var calls atomic.Int32
	return func(a sendAttempt, next sendNext) (remote.Command, error) {
		if i := int(calls.Add(1)) - 1; i < len(faults) {
			return faults[i](a, next)
		}
		return next()
	}
}

func sendText(topic, body string) *rocketmq.Message {
	return &rocketmq.Message{Topic: topic, Body: []byte(body)}
}

func sendKeyed(topic, key, body string) *rocketmq.Message {
	return &rocketmq.Message{Topic: topic, ShardingKey: key, Body: []byte(body)}
}

// sendNumbered returns messages with the bodies "0", "1" and so on.
func sendNumbered(topic, key string, n int) (msgs []*rocketmq.Message) {
	for i := range n {
		msgs = append(msgs, sendKeyed(topic, key, strconv.Itoa(i)))
	}
	return msgs
}

func sendCheck(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sendOK(t *testing.T, p *producer.Producer, msg *rocketmq.Message) rocketmq.SendResult {
	t.Helper()
	result, err := p.Send(t.Context(), msg)
	if err != nil || result.Status != rocketmq.SendOK {
		t.Fatalf("Send: %v, %v", result.Status, err)
	}
	return result
}

func sendAllOK(t *testing.T, results []producer.BatchResult) {
	t.Helper()
	for i, result := range results {
		if result.Err != nil || result.Status != rocketmq.SendOK {
			t.Fatalf("message %d: %v, %v", i, result.Status, result.Err)
		}
	}
}

// sendFailed requires a SendError with that outcome, which matches every cause.
func sendFailed(t *testing.T, err error, outcome rocketmq.Outcome, causes ...error) {
	t.Helper()
	failure, ok := errors.AsType[*rocketmq.SendError](err)
	if !ok || failure.Outcome != outcome {
		t.Fatalf("got %v, want a SendError that says %q", err, outcome)
	}
	for _, cause := range causes {
		if !errors.Is(err, cause) {
			t.Fatalf("got %v, want it to match %q", err, cause)
		}
	}
}

func sendBodies(c *testcluster.Cluster, topic string) (bodies []string) {
	for _, record := range c.Read(topic) {
		bodies = append(bodies, string(record.Body))
	}
	return bodies
}

func sendExpectStored(t *testing.T, c *testcluster.Cluster, topic string, want ...string) {
	t.Helper()
	if got := sendBodies(c, topic); !slices.Equal(got, want) {
		t.Fatalf("the topic holds %.20q, want %.20q", got, want)
	}
}

// sendStored returns a topic's messages by id, as a consumer would see them. No id may be there twice.
func sendStored(t *testing.T, c *testcluster.Cluster, topic string) map[string]*rocketmq.Delivery {
	t.Helper()
	decoder, stored := delivery.NewDecoder("", 0), map[string]*rocketmq.Delivery{}
	for _, record := range c.Read(topic) {
		node := slices.IndexFunc(c.Brokers(), func(name string) bool {
			return c.Addr(name) == record.StoreHost.String() || !c.IsReal() && c.Embedded().Addr(name+"-slave") == record.StoreHost.String()
		})
		d, err := decoder.One(&record, c.Brokers()[node])
		sendCheck(t, err)
		if stored[d.ID] != nil {
			t.Fatalf("%s is stored twice", d.ID)
		}
		stored[d.ID] = d
	}
	return stored
}

// sendExpectIntact requires that each message is stored as it was given, where its result says.
func sendExpectIntact(t *testing.T, c *testcluster.Cluster, msgs []*rocketmq.Message, results []producer.BatchResult) {
	t.Helper()
	sendAllOK(t, results)
	topics := map[string]map[string]*rocketmq.Delivery{}
	for i, msg := range msgs {
		if topics[msg.Topic] == nil {
			topics[msg.Topic] = sendStored(t, c, msg.Topic)
		}
		want, result := *msg, results[i]
		want.ID = cmp.Or(msg.ID, result.MsgID)
		d := topics[msg.Topic][result.MsgID]
		if d == nil || !reflect.DeepEqual(d.Message, want) {
			t.Fatalf("message %d is stored as %.300s, want %.300s", i, fmt.Sprint(d), fmt.Sprint(want))
		}
		if d.Queue != result.Queue || d.QueueOffset != result.QueueOffset || d.OffsetMsgID != result.OffsetMsgID {
			t.Fatalf("message %d is at %s offset %d (%s), and its result is %+v", i, d.Queue, d.QueueOffset, d.OffsetMsgID, result)
		}
	}
}

// sendLog is a log that a test can read while it is written.
type sendLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *sendLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *sendLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func sendLogged(c *testcluster.Cluster) (rocketmq.ClientConfig, *sendLog) {
	cc, log := c.ClientConfig(), new(sendLog)
	cc.Logger = slog.New(slog.NewTextHandler(log, nil))
	return cc, log
}

// sendTest runs a test on the shared cluster.
func sendTest(t *testing.T, test func(*testing.T, *testcluster.Cluster)) {
	t.Helper()
	testcluster.Run(t, testcluster.Spec{}, test)
}

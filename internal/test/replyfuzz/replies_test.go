package replyfuzz

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const topic, group = "orders", "billing"

// brokerMark stands for the broker's address in a body, as each cluster has another.
var brokerMark = []byte("@broker")

// A client makes its calls, and fails the test if one breaks its contract.
type client func(context.Context, testing.TB, rocketmq.ClientConfig)

var clients = []client{produce, consume, administer}

func message() *rocketmq.Message {
	return &rocketmq.Message{Topic: topic, ID: "id", Keys: []string{"k"}, Body: []byte("x")}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func produce(ctx context.Context, t testing.TB, cc rocketmq.ClientConfig) {
	p, err := producer.New(producer.Config{ClientConfig: cc})
	must(t, err)
	defer p.Shutdown(ctx)
	timer := message()
	timer.Delay = time.Hour
	results, _ := p.SendBatch(ctx, []*rocketmq.Message{message(), message()})
	result, err := p.Send(ctx, timer)
	for _, r := range append(results, producer.BatchResult{SendResult: result, Err: err}) {
		if _, typed := errors.AsType[*rocketmq.SendError](r.Err); r.MsgID != "id" || typed != (r.Err != nil) || typed == (r.Status == rocketmq.SendOK) {
			t.Errorf("a send gave %+v", r)
		}
	}
	_ = p.Recall(ctx, result.RecallHandle)
}

func consume(ctx context.Context, t testing.TB, cc rocketmq.ClientConfig) {
	c, err := consumer.NewPush(consumer.PushConfig{ClientConfig: cc, Group: group, ConsumeFromWhere: consumer.FromFirstOffset})
	must(t, err)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	must(t, c.Subscribe(topic, consumer.Tags(), func(context.Context, *rocketmq.Delivery) error {
		stop()
		return nil
	}))
	_ = c.Run(ctx)
}

func administer(ctx context.Context, t testing.TB, cc rocketmq.ClientConfig) {
	a, err := admin.New(admin.Config{ClientConfig: cc})
	must(t, err)
	defer a.Close()
	_, _ = a.CreateGroup(ctx, group)
	_, _ = a.Brokers(ctx)
	_, _ = a.Topics(ctx)
	_, _ = a.ResetOffsets(ctx, admin.Reset{Group: group, Topic: topic, To: admin.Beginning})
	_, _ = a.Groups(ctx)
	_, _ = a.FindByKey(ctx, topic, "k")
	_, _ = a.Timelines(ctx, topic, "k")
	for m, err := range a.Browse(ctx, topic, admin.Span{Newest: 2}) {
		if (m == nil) == (err == nil) {
			t.Errorf("Browse gave %v, %v", m, err)
		} else if m != nil {
			_, _ = a.FindByID(ctx, topic, m.OffsetMsgID)
			_, _ = a.Track(ctx, m)
		}
	}
}

// run gives a client a cluster, once prepare has put its interceptor there.
func (c client) run(t testing.TB, prepare func(cluster *brokertest.Cluster, addr []byte)) {
	cluster := brokertest.Start(t, broker.Config{InMemory: true, RecallMessageEnable: true})
	defer cluster.Close()
	must(t, cluster.CreateTopic(topic, 1))
	cluster.SeedMessages(message())
	prepare(cluster, []byte(cluster.Addr("broker-a")))
	cc := cluster.ClientConfig()
	cc.Logger = slog.New(slog.DiscardHandler)
	cc.Hooks = []rocketmq.Hooks{{Event: func(e rocketmq.Event) {
		if e.Kind == rocketmq.EventPanic {
			t.Error(e.Err)
		}
	}}}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	c(ctx, t, cc)
}

// FuzzReplies puts one reply in place of the first few to a kind of request.
// No client may panic, hang or leave a goroutine. The seeds are the true replies.
func FuzzReplies(f *testing.F) {
	for i, c := range clients {
		var mu sync.Mutex
		seen := map[int]bool{}
		c.run(f, func(cluster *brokertest.Cluster, addr []byte) {
			cluster.Intercept(func(ctx context.Context, request *broker.Request, next broker.Handler) (*remote.Command, error) {
				reply, err := next(ctx, request)
				mu.Lock()
				defer mu.Unlock()
				if reply != nil && !seen[request.Code] {
					seen[request.Code] = true
					var header strings.Builder
					for name, value := range reply.Fields.All() {
						header.WriteString(name + "=" + value + "\n")
					}
					f.Add(uint8(i), int16(request.Code), int16(reply.Code), header.String(), bytes.ReplaceAll(reply.Body, addr, brokerMark))
				}
				return reply, err
			})
		})
	}
	f.Fuzz(func(t *testing.T, which uint8, request, code int16, header string, body []byte) {
		var fields remote.Fields
		for line := range strings.SplitSeq(header, "\n") {
			name, value, _ := strings.Cut(line, "=")
			fields = fields.With(name, value)
		}
		synctest.Test(t, func(t *testing.T) {
			clients[int(which)%len(clients)].run(t, func(cluster *brokertest.Cluster, addr []byte) {
				cluster.Inject(func(context.Context, *broker.Request, broker.Handler) (*remote.Command, error) {
					return &remote.Command{Code: int(code), Fields: fields, Body: bytes.ReplaceAll(body, brokerMark, addr)}, nil
				}, broker.When{Codes: []int{int(request)}, Times: 3})
			})
		})
	})
}

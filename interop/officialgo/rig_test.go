//go:build !race

package officialgo_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	official "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"

	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
)

const (
	topic = "orders"
	group = "billing"

	offsetDirEnv = "rocketmq.client.localOffsetStoreDir"
)

// The official client keeps broadcast offsets in the home directory, unless the environment
// names another before the program starts. So the tests run in a child process.
func TestMain(m *testing.M) {
	if os.Getenv(offsetDirEnv) != "" {
		rlog.SetLogLevel("fatal")
		os.Exit(m.Run())
	}
	dir, err := os.MkdirTemp("", "officialgo-")
	if err == nil {
		child := exec.Command(os.Args[0], append([]string{"-test.parallel=16"}, os.Args[1:]...)...)
		child.Env, child.Stdout, child.Stderr = append(os.Environ(), offsetDirEnv+"="+dir), os.Stdout, os.Stderr
		err = child.Run()
		os.RemoveAll(dir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// rig is two embedded brokers with two queues of the topic each, and an official producer for them.
type rig struct {
	*brokertest.Cluster
	t        *testing.T
	version  broker.Version
	producer official.Producer
}

func run(t *testing.T, test func(t *testing.T, r *rig)) {
	if os.Getenv(testcluster.VersionEnv) != "" {
		t.Skip("this tests the embedded broker")
	}
	t.Parallel()
	for _, version := range []broker.Version{broker.V5, broker.V4} {
		t.Run(string(version), func(t *testing.T) {
			t.Parallel()
			r := &rig{t: t, version: version, Cluster: brokertest.Start(t, broker.Config{
				Version: version, Brokers: 2, MessageDelayLevel: []time.Duration{time.Second},
				TransactionTimeout: time.Second, TransactionCheckInterval: time.Second, TransactionCheckMax: 1000,
			})}
			r.must(r.CreateTopic(topic, 2))
			var err error
			r.producer, err = official.NewProducer(r.producerOptions()...)
			r.must(err)
			r.start(r.producer)
			test(t, r)
		})
	}
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) start(client interface {
	Start() error
	Shutdown() error
}) {
	r.t.Helper()
	r.must(client.Start())
	r.t.Cleanup(func() { r.must(client.Shutdown()) })
}

var instances atomic.Int64

// instance is a new name for a client. Those of one name would share their connections and routes.
func instance() string { return fmt.Sprintf("%d-%d", os.Getpid(), instances.Add(1)) }

// resolver replaces the default one, which asks a stranger's host for the name servers.
func (r *rig) resolver() primitive.NsResolver {
	return primitive.NewPassthroughResolver([]string{r.NamesrvAddr()})
}

func (r *rig) producerOptions() []producer.Option {
	return []producer.Option{
		producer.WithNsResolver(r.resolver()), producer.WithInstanceName(instance()),
		producer.WithGroupName("checkout"), producer.WithSendMsgTimeout(20 * time.Second),
	}
}

func (r *rig) consumerOptions(more ...consumer.Option) []consumer.Option {
	return append(more, consumer.WithNsResolver(r.resolver()), consumer.WithInstance(instance()),
		consumer.WithGroupName(group), consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset))
}

func order(body string) *primitive.Message { return primitive.NewMessage(topic, []byte(body)) }

func (r *rig) send(messages ...*primitive.Message) *primitive.SendResult {
	r.t.Helper()
	result, err := r.producer.SendSync(r.t.Context(), messages...)
	if err != nil || result.Status != primitive.SendOK {
		r.t.Fatalf("send: %v, %v", result, err)
	}
	return result
}

// fill sends two messages to each queue, and returns their bodies, sorted.
func (r *rig) fill() (bodies []string) {
	r.t.Helper()
	for i := range 8 {
		bodies = append(bodies, strconv.Itoa(i))
		r.send(order(bodies[i]))
	}
	return bodies
}

// delivery is a copy of a message, as the official client changes the original for a retry.
type delivery struct {
	body, id, offsetID, topic string
	shardingKey               string
	properties                map[string]string
	flag, reconsumeTimes      int32
	queue                     primitive.MessageQueue
	offset                    int64
	stored                    time.Time
}

// inbox records the deliveries of an official consumer, failed ones too.
type inbox struct {
	official.PushConsumer
	t *testing.T

	mu       sync.Mutex
	received []delivery
}

// push starts a consumer of the tags. A nil handle accepts every message.
func (r *rig) push(tags string, handle func(delivery) consumer.ConsumeResult, options ...consumer.Option) *inbox {
	r.t.Helper()
	c, err := official.NewPushConsumer(r.consumerOptions(options...)...)
	r.must(err)
	in := &inbox{PushConsumer: c, t: r.t}
	selector := consumer.MessageSelector{Type: consumer.TAG, Expression: tags}
	r.must(c.Subscribe(topic, selector, func(_ context.Context, batchOfOne ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		if d := in.add(batchOfOne[0]); handle != nil {
			return handle(d), nil
		}
		return consumer.ConsumeSuccess, nil
	}))
	r.start(c)
	return in
}

func (in *inbox) add(m *primitive.MessageExt) delivery {
	d := delivery{
		body: string(m.Body), id: m.MsgId, offsetID: m.OffsetMsgId, topic: m.Topic, shardingKey: m.GetShardingKey(), properties: m.GetProperties(),
		flag: m.Flag, reconsumeTimes: m.ReconsumeTimes, queue: *m.Queue, offset: m.QueueOffset, stored: time.UnixMilli(m.StoreTimestamp),
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.received = append(in.received, d)
	return d
}

func (in *inbox) all() []delivery {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.received)
}

func (in *inbox) await(n int) []delivery {
	in.t.Helper()
	for deadline := time.Now().Add(time.Minute); len(in.all()) < n; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			in.t.Fatalf("the official consumer got %d messages, want %d", len(in.all()), n)
		}
	}
	return in.all()
}

// expect waits for exactly these bodies, and returns the last delivery of each.
func (in *inbox) expect(sorted ...string) map[string]delivery {
	in.t.Helper()
	var got []string
	byBody := map[string]delivery{}
	for _, d := range in.await(len(sorted)) {
		got, byBody[d.body] = append(got, d.body), d
	}
	if slices.Sort(got); !slices.Equal(got, sorted) {
		in.t.Fatalf("got %.40q, want %.40q", got, sorted)
	}
	return byBody
}

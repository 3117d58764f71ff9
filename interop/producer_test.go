package interop_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/interop/internal/javapeer"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func producerTest(t *testing.T, test func(*testing.T, *testcluster.Cluster)) {
	t.Helper()
	testcluster.Run(t, testcluster.Spec{Sockets: true}, test)
}

func producerCheck(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func producerOfOurs(t *testing.T, c *testcluster.Cluster, config producer.Config) *producer.Producer {
	t.Helper()
	config.ClientConfig, config.SendMsgTimeout = c.ClientConfig(), 30*time.Second
	p, err := producer.New(config)
	producerCheck(t, err)
	t.Cleanup(func() { producerCheck(t, p.Shutdown(context.Background())) })
	return p
}

// producerSubscribe runs one of our consumers on topic until the test ends.
func producerSubscribe(t *testing.T, c *testcluster.Cluster, topic string, handler consumer.Handler) {
	t.Helper()
	reader, err := consumer.NewPush(consumer.PushConfig{ClientConfig: c.ClientConfig(), Group: c.Group(), ConsumeFromWhere: consumer.FromFirstOffset})
	producerCheck(t, err)
	producerCheck(t, reader.Subscribe(topic, consumer.Tags(), handler))
	producerCheck(t, reader.Start(t.Context()))
	t.Cleanup(func() { producerCheck(t, reader.Shutdown(context.Background())) })
}

// producerSample returns a message that uses every field, with a body of so many lines of 20 bytes or more.
func producerSample(topic, name string, lines int) *rocketmq.Message {
	return &rocketmq.Message{
		Topic: topic, Tag: "已支付🎉", Keys: []string{name, "订单-😀"}, Flag: int32(-lines),
		Properties: map[string]string{"地区": "华东 🌏", "name": name},
		Body:       bytes.Repeat([]byte("你好，世界 🚀\x00\xff"+name), lines),
	}
}

func TestJavaReadsWhatWeSend(t *testing.T) {
	producerTest(t, func(t *testing.T, c *testcluster.Cluster) {
		ctx, topic := t.Context(), c.Topic(2)
		sent, results := map[string]*rocketmq.Message{}, map[string]rocketmq.SendResult{}
		sample := func(name string, lines int) *rocketmq.Message {
			sent[name] = producerSample(topic, name, lines)
			sent[name].ShardingKey, sent[name].Properties["tracestate"] = "客户-"+name, ""
			return sent[name]
		}
		formats := map[string]producer.Compression{"zlib": producer.Zlib, "lz4": producer.LZ4, "zstd": producer.Zstd}
		for format, compression := range formats {
			p := producerOfOurs(t, c, producer.Config{Compression: compression})
			for _, lines := range []int{1, 300, 6_000} { // plain, compressed, and compressed in many blocks
				name := fmt.Sprint(format, "-", lines)
				result, err := p.Send(ctx, sample(name, lines))
				producerCheck(t, err)
				results[name] = result
				producerCheck(t, p.SendAsync(ctx, sample(name+"-async", lines), nil))
				producerCheck(t, p.SendOneway(ctx, sample(name+"-oneway", lines)))
				batch, err := p.SendBatch(ctx, []*rocketmq.Message{sample(name+"-first", lines), sample(name+"-second", lines)})
				producerCheck(t, err)
				results[name+"-first"], results[name+"-second"] = batch[0].SendResult, batch[1].SendResult
			}
		}

		java := javapeer.NewPushConsumer(t, c.ClientConfig(), javapeer.ConsumerConfig{Group: c.Group(), Topic: topic, Tags: "已支付🎉"})
		for _, got := range java.Await(len(sent)) {
			name := got.Properties["name"]
			want := sent[name]
			body := got.Body
			got.Body = nil // too long to print
			if want == nil || !bytes.Equal(body, want.Body) || got.Tag != want.Tag || !slices.Equal(got.Keys, want.Keys) ||
				got.Flag != want.Flag || got.Properties["地区"] != want.Properties["地区"] || got.Properties["__SHARDINGKEY"] != want.ShardingKey {
				t.Fatalf("Java read %s as %+v", name, got)
			}
			if r, ok := results[name]; ok && (got.ID != r.MsgID || got.OffsetMsgID != r.OffsetMsgID || got.Queue != r.Queue || got.QueueOffset != r.QueueOffset) {
				t.Errorf("Java read %s as %+v, and our result was %+v", name, got, r)
			}
			delete(sent, name)
		}
	})
}

func TestWeReadWhatJavaSends(t *testing.T) {
	producerTest(t, func(t *testing.T, c *testcluster.Cluster) {
		topic, sent := c.Topic(2), map[string]*rocketmq.Message{} // by id
		for _, format := range []string{"ZLIB", "LZ4", "ZSTD"} {
			java := javapeer.NewProducer(t, c.ClientConfig(), javapeer.ProducerConfig{Group: c.Group(), Compression: format})
			for _, lines := range []int{1, 300, 6_000} {
				msg := producerSample(topic, format, lines)
				result, err := java.Send(msg)
				producerCheck(t, err)
				sent[result.MsgID] = msg
			}
			batch := []*rocketmq.Message{producerSample(topic, "first", 1), producerSample(topic, "second", 300)}
			result, err := java.SendBatch(batch...)
			producerCheck(t, err)
			for i, id := range strings.Split(result.MsgID, ",") {
				sent[id] = batch[i]
			}
		}

		arrivals := make(chan *rocketmq.Delivery, 2*len(sent))
		producerSubscribe(t, c, topic, func(_ context.Context, d *rocketmq.Delivery) error {
			arrivals <- d
			return nil
		})
		c.Eventually("Java's messages", func() bool { return len(arrivals) >= len(sent) })
		unread := slices.Collect(maps.Values(sent))
		for range len(sent) {
			got := (<-arrivals).Message
			id := got.ID
			got.ID = ""
			i := slices.IndexFunc(unread, func(want *rocketmq.Message) bool { return reflect.DeepEqual(&got, want) })
			// RocketMQ 4 stamps each message of a Java batch with the id of the batch.
			sameID := reflect.DeepEqual(&got, sent[id]) || c.Is4x() && (got.Keys[0] == "first" || got.Keys[0] == "second")
			if i < 0 || !sameID {
				t.Fatalf("we read %s as %q, %q, %v with %d bytes", id, got.Tag, got.Keys, got.Properties, len(got.Body))
			}
			unread = slices.Delete(unread, i, i+1)
		}
	})
}

func TestJavaAndWePutAKeyOnTheSameQueue(t *testing.T) {
	producerTest(t, func(t *testing.T, c *testcluster.Cluster) {
		topic := c.Topic(3, "broker-a")
		c.CreateTopic(topic, 4, "broker-b")
		ours, java := producerOfOurs(t, c, producer.Config{}), javapeer.NewProducer(t, c.ClientConfig(), javapeer.ProducerConfig{Group: c.Group()})
		keys := []string{"订单", "😀", "café", "polygenelubricants"} // the last hashes to the lowest int32
		for i := range 40 {
			keys = append(keys, fmt.Sprint("customer-", i*7919))
		}
		for _, key := range keys {
			msg := &rocketmq.Message{Topic: topic, ShardingKey: key, Body: []byte("x")}
			got, err := ours.Send(t.Context(), msg)
			producerCheck(t, err)
			want, err := java.Send(msg)
			producerCheck(t, err)
			if got.Queue != want.Queue {
				t.Errorf("%s: we chose %s, and Java %s", key, got.Queue, want.Queue)
			}
		}
	})
}

func TestJavaAndWeAnswerEachOthersRequests(t *testing.T) {
	producerTest(t, func(t *testing.T, c *testcluster.Cluster) {
		toJava, toUs := c.Topic(1, "broker-a"), c.Topic(1)
		ours := producerOfOurs(t, c, producer.Config{})
		javapeer.NewPushConsumer(t, c.ClientConfig(), javapeer.ConsumerConfig{
			Group: c.Group(), Topic: toJava, Reply: func(m javapeer.Message) []byte { return bytes.Repeat(m.Body, 1000) },
		})
		producerSubscribe(t, c, toUs, func(ctx context.Context, d *rocketmq.Delivery) error {
			return ours.Reply(ctx, d, &rocketmq.Message{Body: bytes.Repeat(d.Body, 1000)})
		})
		java := javapeer.NewProducer(t, c.ClientConfig(), javapeer.ProducerConfig{Group: c.Group()})
		for _, question := range []string{"a", "b", "large enough to be compressed"} {
			want := strings.Repeat(question, 1000)
			reply, err := ours.Request(t.Context(), &rocketmq.Message{Topic: toJava, Body: []byte(question)})
			if err != nil || string(reply.Body) != want {
				t.Errorf("Java's reply to %q is wrong, or: %v", question, err)
			}
			if reply, err := java.Request(&rocketmq.Message{Topic: toUs, Body: []byte(question)}); err != nil || string(reply.Body) != want {
				t.Errorf("our reply to %q is wrong, or: %v", question, err)
			}
		}
	})
}

func TestJavaAndWeSettleEachOthersTransactions(t *testing.T) {
	producerTest(t, func(t *testing.T, c *testcluster.Cluster) {
		topic, begunByUs, begunByJava := c.Topic(1, "broker-a"), c.Group(), c.Group()
		transactional := func(group string, verdict producer.Verdict) *producer.Producer {
			return producerOfOurs(t, c, producer.Config{
				Group: group, TransactionTopics: []string{topic},
				CheckTransaction: func(context.Context, *rocketmq.Delivery) producer.Verdict { return verdict },
			})
		}
		java := javapeer.NewProducer(t, c.ClientConfig(), javapeer.ProducerConfig{Group: begunByJava})
		_, err := java.SendInTransaction(&rocketmq.Message{Topic: topic, Body: []byte("begun by Java")}, javapeer.Unknown)
		producerCheck(t, err)
		java.Close()
		transactional(begunByJava, producer.Commit)

		java = javapeer.NewProducer(t, c.ClientConfig(), javapeer.ProducerConfig{
			Group: begunByUs, Check: func(javapeer.Message) javapeer.Verdict { return javapeer.Commit },
		})
		_, err = java.Send(&rocketmq.Message{Topic: topic, Body: []byte("so that Java reports to the broker")})
		producerCheck(t, err)
		ours := transactional(begunByUs, producer.Unknown)
		_, err = ours.SendInTransaction(t.Context(), &rocketmq.Message{Topic: topic, Body: []byte("begun by us")},
			func(context.Context, string) producer.Verdict { return producer.Unknown })
		producerCheck(t, errors.Join(err, ours.Shutdown(t.Context())))

		c.Eventually("both commits", func() bool {
			bodies := map[string]bool{}
			for _, record := range c.Read(topic) {
				bodies[string(record.Body)] = true
			}
			return bodies["begun by Java"] && bodies["begun by us"]
		})
	})
}

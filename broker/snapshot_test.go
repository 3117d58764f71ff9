package broker_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func TestAResumedClusterGoesOnWithItsMessagesTimersAndTransactions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		check := func(_ any, err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		connect := func(c *broker.Cluster, verdict producer.Verdict) (*producer.Producer, *admin.Admin) {
			p, err := producer.New(producer.Config{
				ClientConfig: c.ClientConfig(), Group: "shop", TransactionTopics: []string{"orders"},
				CheckTransaction: func(context.Context, *rocketmq.Delivery) producer.Verdict { return verdict },
			})
			check(p, err)
			a, err := admin.New(admin.Config{ClientConfig: c.ClientConfig()})
			check(a, err)
			t.Cleanup(func() { _ = p.Shutdown(context.Background()); a.Close(); c.Close() })
			return p, a
		}
		ctx, config := t.Context(), broker.Config{InMemory: true}
		first, err := broker.Start(config)
		check(nil, errors.Join(err, first.CreateTopic("orders", 1), first.CreateTopic("renewed", 1)))
		p, a := connect(first, producer.Unknown)
		check(p.Send(ctx, &rocketmq.Message{Topic: "renewed", Body: []byte("deleted")}))
		check(a.DeleteTopic(ctx, "renewed"))
		check(a.CreateTopic(ctx, admin.TopicSpec{Name: "renewed"}))
		check(p.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("plain")}))
		check(p.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("timer"), Delay: time.Hour}))
		check(p.SendInTransaction(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("transaction")}, func(context.Context, string) producer.Verdict { return producer.Unknown }))

		var file bytes.Buffer
		check(nil, first.Snapshot().Encode(&file))
		if !first.Snapshot().Equal(first.Snapshot()) || first.Snapshot().Equal(&broker.Snapshot{}) {
			t.Error("Equal is wrong")
		}
		check(nil, p.Shutdown(ctx))
		if _, err := broker.DecodeSnapshot(bytes.NewReader(file.Bytes()[:file.Len()-1])); err == nil {
			t.Error("a cut snapshot decoded")
		}
		snapshot, err := broker.DecodeSnapshot(&file)
		check(snapshot, err)
		if _, err := broker.Resume(broker.Config{InMemory: true, BrokerName: "other"}, snapshot); !errors.Is(err, rocketmq.ErrInvalid) {
			t.Errorf("resuming under another name gave %v", err)
		}
		second, err := broker.Resume(config, snapshot)
		check(second, err)
		_, a = connect(second, producer.Commit)
		for _, want := range [][]string{{"plain"}, {"plain", "transaction"}, {"plain", "transaction", "timer"}} {
			var got []string
			for _, topic := range []string{"orders", "renewed"} {
				for m, err := range a.Browse(ctx, topic, admin.Span{}) {
					check(m, err)
					got = append(got, string(m.Body))
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
			time.Sleep(40 * time.Minute)
		}
	})
}

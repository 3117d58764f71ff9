//go:build !race

package officialgo_test

import (
	"context"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// large is over the size from which both clients compress.
var large = strings.Repeat("large \x00\xff订单 ", 1000)

func TestItReadsWhatWeSend(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		p, err := producer.New(producer.Config{ClientConfig: r.ClientConfig()})
		r.must(err)
		defer p.Shutdown(context.Background())
		whole, err := p.Send(t.Context(), &rocketmq.Message{
			Topic: topic, Body: []byte(large), Tag: "paid", Keys: []string{"k1", "键"}, Flag: 7, Properties: map[string]string{"mood": "😀"},
		})
		r.must(err)
		batch, err := p.SendBatch(t.Context(), []*rocketmq.Message{
			{Topic: topic, Body: []byte(large + "1"), Tag: "paid"},
			{Topic: topic, Body: []byte(large + "2"), Tag: "shipped"},
			{Topic: topic, Body: []byte(large + "3"), Tag: "filtered out"},
		})
		r.must(err)

		got := r.push("paid || shipped", nil).expect(large, large+"1", large+"2")
		d := got[large]
		if d.id != whole.MsgID || d.flag != 7 || d.properties["TAGS"] != "paid" || d.properties["KEYS"] != "k1 键" || d.properties["mood"] != "😀" {
			t.Errorf("sent as %+v, got id %s, flag %d and %q", whole, d.id, d.flag, d.properties)
		}
		if first, second := got[large+"1"].id, got[large+"2"].id; first != batch[0].MsgID || second != batch[1].MsgID {
			t.Errorf("sent as %+v, got ids %s and %s", batch, first, second)
		}
	})
}

func TestWeReadWhatItSends(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		m := order(large).WithTag("已支付").WithKeys([]string{"k1", "键"}).WithShardingKey("customer-7")
		m.WithProperty("mood", "😀")
		m.Flag = 7
		whole := r.send(m)
		r.send(order("batch 1"), order("batch 2"))

		c, err := consumer.NewPull(consumer.PullConfig{ClientConfig: r.ClientConfig(), Group: group, ConsumeFromWhere: consumer.FromFirstOffset})
		r.must(err)
		defer c.Shutdown(context.Background())
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		r.must(c.Subscribe(topic, consumer.Tags()))
		r.must(c.Start(ctx))
		got := map[string]rocketmq.Message{}
		for d, err := range c.Messages(ctx) {
			r.must(err)
			if got[string(d.Body)] = d.Message; len(got) == 3 {
				break
			}
		}

		want := rocketmq.Message{
			Topic: topic, Body: []byte(large), Tag: "已支付", Keys: []string{"k1", "键"}, Flag: 7, ID: whole.MsgID,
			ShardingKey: "customer-7", Properties: map[string]string{"mood": "😀"},
		}
		if have := got[large]; !reflect.DeepEqual(have, want) {
			have.Body, want.Body = nil, nil
			t.Errorf("got %+v, want %+v", have, want)
		}
		if first, second := got["batch 1"].ID, got["batch 2"].ID; first == "" || second == "" || first == second {
			t.Errorf("the batch's ids are %q and %q", first, second)
		}
	})
}

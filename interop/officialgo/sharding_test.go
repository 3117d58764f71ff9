//go:build !race

package officialgo_test

import (
	"context"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/consumer"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func TestItReadsOurShardingKeyOnARetryToo(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		p, err := producer.New(producer.Config{ClientConfig: r.ClientConfig()})
		r.must(err)
		defer p.Shutdown(context.Background())
		keyed := func(key string) *rocketmq.Message {
			return &rocketmq.Message{Topic: topic, Body: []byte(key), ShardingKey: key, Properties: map[string]string{"tracestate": ""}}
		}
		_, err = p.Send(t.Context(), keyed("客户-1"))
		r.must(err)
		_, err = p.SendBatch(t.Context(), []*rocketmq.Message{keyed("客户-1"), keyed("客户-1"), keyed("customer-2")})
		r.must(err)

		in := r.push("*", func(d delivery) consumer.ConsumeResult {
			if d.reconsumeTimes == 0 {
				return consumer.ConsumeRetryLater
			}
			return consumer.ConsumeSuccess
		})
		for _, d := range in.await(8) {
			if d.shardingKey != d.body {
				t.Errorf("after %d retries GetShardingKey returns %q, want %q", d.reconsumeTimes, d.shardingKey, d.body)
			}
		}
	})
}

package demo

import (
	"context"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// Send stores messages, for an example that is about consuming them.
func Send(cc rocketmq.ClientConfig, messages ...*rocketmq.Message) {
	ctx := context.Background()
	p, err := producer.New(producer.Config{ClientConfig: cc})
	Check(err)
	defer p.Shutdown(ctx)
	_, err = p.SendBatch(ctx, messages)
	Check(err)
}

// InOneQueue makes a message of each body. They share a sharding key, and so a queue.
func InOneQueue(topic string, bodies ...string) (messages []*rocketmq.Message) {
	for _, body := range bodies {
		messages = append(messages, &rocketmq.Message{Topic: topic, ShardingKey: "demo", Body: []byte(body)})
	}
	return messages
}

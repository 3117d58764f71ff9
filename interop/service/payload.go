package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// Topic is a topic whose messages are each a T in JSON.
type Topic[T any] string

// Send returns once a broker has the payload. Payloads with the same key stay in order.
func (t Topic[T]) Send(ctx context.Context, p *producer.Producer, key string, payload T) error {
	body, err := json.Marshal(payload)
	if err != nil {
		return err
	}
	_, err = p.Send(ctx, &rocketmq.Message{Topic: string(t), ShardingKey: key, Body: body})
	return err
}

// Subscribe has handle called with each payload. If it returns an error, the message is delivered again.
func (t Topic[T]) Subscribe(c *consumer.Push, handle func(context.Context, T) error) error {
	return c.Subscribe(string(t), consumer.Tags(), func(ctx context.Context, d *rocketmq.Delivery) error {
		var payload T
		if err := json.Unmarshal(d.Body, &payload); err != nil {
			return consumer.DeadLetter(fmt.Errorf("decoding a %T: %w", payload, err)) // no retry would help
		}
		return handle(ctx, payload)
	})
}

package main

import (
	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/load"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// sharing starts the clients of an idle service.
type sharing struct{ cc rocketmq.ClientConfig }

func newSharing(cc rocketmq.ClientConfig) sharing {
	shareConnections(&cc)
	return sharing{cc}
}

func (s sharing) StartProducer(group string) (func(*load.Slot) error, error) {
	p, err := producer.New(producer.Config{ClientConfig: s.cc, Group: group})
	return func(slot *load.Slot) error {
		_, err := p.Send(ctx, new(message(slot)))
		return err
	}, err
}

func (s sharing) StartConsumer(group, topic string, handle func([]byte)) error {
	_, err := startPush(consumer.PushConfig{ClientConfig: s.cc, Group: group, ConsumeFromWhere: consumer.FromFirstOffset}, subscribeTo(topic, eachBody(handle)))
	return err
}

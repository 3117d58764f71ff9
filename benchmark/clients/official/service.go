package main

import (
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/producer"

	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/load"
)

// sharing starts the clients of an idle service. They have one instance name, which makes them share connections.
type sharing struct{ job load.Job }

func (s sharing) StartProducer(group string) (func(*load.Slot) error, error) {
	p, err := startProducer(s.job, producer.WithGroupName(group), producer.WithInstanceName(s.job.Group))
	return func(slot *load.Slot) error { return outcome(p.SendSync(ctx, message(slot))) }, err
}

func (s sharing) StartConsumer(group, topic string, handle func([]byte)) error {
	_, err := startPush(s.job, topic, eachBody(handle), consumer.WithGroupName(group))
	return err
}

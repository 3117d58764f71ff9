package demo_test

import (
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func TestEachRunOnAGivenClusterGetsEmptyTopics(t *testing.T) {
	t.Setenv("JAVA_OPT", "")
	t.Setenv("JAVA_OPTS", "")
	t.Setenv("NAMESRV_ADDR", brokertest.Start(t, broker.Config{Brokers: 2, DisableAutoCreateTopic: true}).NamesrvAddr()+";")
	for range 2 {
		cc, stop := demo.Start("orders")
		defer stop()
		p, err := producer.New(producer.Config{ClientConfig: cc})
		if err != nil {
			t.Fatal(err)
		}
		defer p.Shutdown(t.Context())
		sent, err := p.Send(t.Context(), &rocketmq.Message{Topic: "orders", ShardingKey: "same", Body: []byte("x")})
		if err != nil || sent.QueueOffset != 0 {
			t.Fatalf("got %+v, %v", sent, err)
		}
	}
}

// Package demo gives an example program a cluster to talk to. In your own
// program a rocketmq.ClientConfig with a NamesrvAddr takes its place.
package demo

import (
	"context"
	"crypto/rand"
	"log"
	"os"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/broker"
)

// Queues is how many queues a topic gets on each broker.
const Queues = 4

// Start returns the settings for a cluster that has the topics, all empty. That
// is an embedded broker unless NAMESRV_ADDR is set. On a real cluster each run
// gets a namespace of its own, so that it meets nothing from an earlier run.
func Start(topics ...string) (cc rocketmq.ClientConfig, stop func()) {
	return StartWith(broker.Config{}, topics...)
}

// StartWith is Start with settings for the embedded broker.
func StartWith(embedded broker.Config, topics ...string) (cc rocketmq.ClientConfig, stop func()) {
	if os.Getenv("NAMESRV_ADDR") != "" {
		cc.Namespace = "example-" + rand.Text()[:8]
		a, err := admin.New(admin.Config{ClientConfig: cc})
		Check(err)
		defer a.Close()
		for _, topic := range topics {
			_, err := a.CreateTopic(context.Background(), admin.TopicSpec{Name: topic, Queues: Queues})
			Check(err)
		}
		return cc, func() {}
	}
	cluster, err := broker.Start(embedded)
	Check(err)
	for _, topic := range topics {
		Check(cluster.CreateTopic(topic, Queues))
	}
	return cluster.ClientConfig(), func() { cluster.Close() }
}

// Check ends the program if err is not nil.
func Check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

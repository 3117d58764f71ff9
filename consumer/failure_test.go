package consumer_test

import (
	"context"
	"io/fs"
	"testing"
	"testing/synctest"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
)

func TestErrorWhoseMethodsPanicIsAFailureLikeAnyOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := brokertest.Start(t, broker.Config{InMemory: true})
		cluster.Seed("orders", "one")
		retried := make(chan struct{})
		started(t, configFor(cluster), func(_ context.Context, d *rocketmq.Delivery) error {
			if d.ReconsumeTimes == 0 {
				return (*fs.PathError)(nil)
			}
			close(retried)
			return nil
		})
		<-retried
	})
}

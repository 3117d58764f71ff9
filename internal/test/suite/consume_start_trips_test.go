package suite_test

import (
	"context"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
)

// The clock is synctest's, so the time counts the round trips in series and any fixed wait.
func TestTheFirstDeliveryTakesFewRoundTripsHoweverManyQueuesThereAre(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{}, func(t *testing.T, c *testcluster.Cluster) {
		c.Embedded()
		const roundTrip = 30 * time.Millisecond
		r := newRig(t, c, 16)
		for _, test := range []struct {
			group         string
			most, mostOn4 time.Duration // RocketMQ 4 is also asked for its whole table when an offset is 0
		}{{"a new group", 10, 11}, {"a group that has run before", 10, 11}} {
			if c.Is4x() {
				test.most = test.mostOn4
			}
			r.sendTo(r.queue(7), 1)
			config, y, began := r.config(), r.newTray(), time.Now()
			config.ClientConfig = c.WithLatency(config.ClientConfig, roundTrip)
			member := r.start(config, func(ctx context.Context, d *rocketmq.Delivery) error {
				if trips := time.Since(began) / roundTrip; trips > test.most {
					t.Errorf("%s took %d round trips, want at most %d", test.group, trips, test.most)
				}
				return y.handle(ctx, d)
			})
			y.await(1)
			r.stop(member)
		}

		// With the default setting, Start stores an offset for each queue first.
		config, began := r.fromLast(), time.Now()
		config.Group, config.ClientConfig = c.Group(), c.WithLatency(config.ClientConfig, roundTrip)
		r.start(config, r.newTray().handle)
		if trips := time.Since(began) / roundTrip; trips > 14 || trips > 13 && !c.Is4x() {
			t.Errorf("Start from the last offset took %d round trips, want at most 13, or 14 on RocketMQ 4", trips)
		}
	})
}

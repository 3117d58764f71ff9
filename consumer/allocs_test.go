package consumer_test

import (
	"context"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// The answers are ready-made, but the count includes the few allocations of serving them.
func TestDeliveryAllocatesTwiceAtMost(t *testing.T) {
	const warmUp, measured = 2048, 10_240
	cluster := brokertest.Start(t)
	must(t, cluster.CreateTopic("orders", 1))
	answers := map[string]*remote.Command{} // by offset
	for from := int64(0); from < warmUp+measured; from += 32 {
		answer := &remote.Command{Fields: remote.FieldsOf(remote.PullReply{NextOffset: from + 32, MaxOffset: warmUp + measured})}
		for offset := from; offset < from+32; offset++ {
			key := strconv.FormatInt(offset, 10)
			properties := remote.Properties("").With(remote.PropUniqueID, "id-"+key).With(remote.PropTags, "paid").With(remote.PropKeys, key)
			answer.Body = remote.AppendRecord(answer.Body, &remote.Record{Topic: "orders", QueueOffset: offset, Body: []byte("x"), Properties: properties})
		}
		answers[strconv.FormatInt(from, 10)] = answer
	}
	cluster.Inject(func(ctx context.Context, request *broker.Request, _ broker.Handler) (*remote.Command, error) {
		if answer := answers[request.Fields.Get("queueOffset")]; answer != nil {
			return answer, nil
		}
		<-ctx.Done()
		return nil, ctx.Err()
	}, broker.When{Topic: "orders", Codes: []int{remote.PullMessage}})

	var handled atomic.Int64
	marks := make(chan uint64, 2)
	started(t, configFor(cluster), func(context.Context, *rocketmq.Delivery) error {
		if n := handled.Add(1); n == warmUp || n == warmUp+measured {
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			marks <- stats.Mallocs
		}
		return nil
	})
	before := <-marks
	each := float64(<-marks-before) / measured
	if t.Logf("%.2f allocations for each delivery", each); each > 2 {
		t.Error("want 2 at most")
	}
}

// Message-trace records a send and a delivery in RocketMQ's own message trace, and prints the records.
// Operators read them with "mqadmin queryMsgTraceById" or the dashboard.
//
// Output:
//
//	Pub|…|DefaultRegion|checkout|orders|…|paid|order-1|…|true
//	SubBefore|…|DefaultRegion|demo|…|0|order-1
//	SubAfter|…|true|order-1|0|…|demo
//	3 records stored, 0 dropped
package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
	"github.com/rocketmqgo/rocketmq-go/msgtrace"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func main() {
	ctx := context.Background()
	cc, stop := demo.Start("orders", "traces")
	defer stop()

	// The long interval leaves all three records to Shutdown, which sends them as one message.
	tracer, err := msgtrace.New(msgtrace.Config{ClientConfig: cc, Topic: "traces", FlushInterval: time.Minute})
	demo.Check(err)
	cc.Hooks = append(cc.Hooks, tracer.Hooks())

	p, err := producer.New(producer.Config{ClientConfig: cc, Group: "checkout"})
	demo.Check(err)
	_, err = p.Send(ctx, &rocketmq.Message{Topic: "orders", Tag: "paid", Keys: []string{"order-1"}, Body: []byte("19.90")})
	demo.Check(err)
	demo.Check(p.Shutdown(ctx))
	demo.Receive(cc, "orders", 1)
	demo.Check(tracer.Shutdown(ctx)) // after the clients that it traces

	records := demo.Receive(cc, "traces", 1)[0].Body
	fmt.Print(strings.NewReplacer("\x01", "|", "\x02", "\n").Replace(string(records)))
	stats := tracer.Stats()
	fmt.Printf("%d records stored, %d dropped\n", stats.Stored, stats.Dropped)
}

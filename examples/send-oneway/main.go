// Send-oneway sends a message that the broker does not acknowledge, for data that may be lost.
//
// Output:
//
//	received cpu=0.42
package main

import (
	"context"
	"fmt"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func main() {
	ctx := context.Background()
	cc, stop := demo.Start("metrics")
	defer stop()

	p, err := producer.New(producer.Config{ClientConfig: cc})
	demo.Check(err)
	defer p.Shutdown(ctx)

	demo.Check(p.SendOneway(ctx, &rocketmq.Message{Topic: "metrics", Body: []byte("cpu=0.42")}))

	fmt.Printf("received %s\n", demo.Receive(cc, "metrics", 1)[0].Body)
}

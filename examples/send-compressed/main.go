// Send-compressed sends a large body with zstd. The consumer needs no setting to read it.
//
// Output:
//
//	received 1200000 bytes, intact: true
package main

import (
	"bytes"
	"context"
	"fmt"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func main() {
	ctx := context.Background()
	cc, stop := demo.Start("reports")
	defer stop()

	p, err := producer.New(producer.Config{ClientConfig: cc, Compression: producer.Zstd})
	demo.Check(err)
	defer p.Shutdown(ctx)

	report := bytes.Repeat([]byte("all is well\n"), 100_000)
	_, err = p.Send(ctx, &rocketmq.Message{Topic: "reports", Body: report})
	demo.Check(err)

	body := demo.Receive(cc, "reports", 1)[0].Body
	fmt.Printf("received %d bytes, intact: %t\n", len(body), bytes.Equal(body, report))
}

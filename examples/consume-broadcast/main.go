// Consume-broadcast gives every member each message. One that restarts gets what it missed.
//
// Unordered output:
//
//	web-1 got price-1
//	web-2 got price-1
//	web-1 got price-2
//	web-2 got price-2
package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
)

func main() {
	ctx := context.Background()
	cc, stop := demo.Start("prices")
	defer stop()
	dataDir, err := os.MkdirTemp("", "offsets-")
	demo.Check(err)
	defer os.RemoveAll(dataDir)

	lines := make(chan string, 4)
	start := func(name string) *consumer.Push {
		c, err := consumer.NewPush(consumer.PushConfig{
			ClientConfig: cc,
			Group:        "price-cache",
			MessageModel: consumer.Broadcasting,
			OffsetFile:   filepath.Join(dataDir, name+".json"), // in a container, on a volume
		})
		demo.Check(err)
		demo.Check(c.Subscribe("prices", consumer.Tags(), func(_ context.Context, d *rocketmq.Delivery) error {
			lines <- fmt.Sprintf("%s got %s", name, d.Body)
			return nil
		}))
		demo.Check(c.Start(ctx))
		return c
	}

	first, second := start("web-1"), start("web-2")
	defer first.Shutdown(ctx)
	demo.Send(cc, demo.InOneQueue("prices", "price-1")...)
	fmt.Printf("%s\n%s\n", <-lines, <-lines)

	demo.Check(second.Shutdown(ctx))
	demo.Send(cc, demo.InOneQueue("prices", "price-2")...)
	defer start("web-2").Shutdown(ctx)
	fmt.Printf("%s\n%s\n", <-lines, <-lines)
}

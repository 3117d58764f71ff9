// Admin creates a topic and a group, finds a message by its key, and moves the group's offsets.
//
// Output:
//
//	created orders on …
//	order-2 is "paid" at orders/…
//	billing is 3 behind
//	billing is 0 behind
package main

import (
	"context"
	"fmt"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func main() {
	ctx := context.Background()
	cc, stop := demo.Start()
	defer stop()

	a, err := admin.New(admin.Config{ClientConfig: cc})
	demo.Check(err)
	defer a.Close()

	results, err := a.CreateTopic(ctx, admin.TopicSpec{Name: "orders", Queues: 4})
	demo.Check(err)
	for _, r := range results {
		fmt.Println("created orders on", r.Node)
	}
	_, err = a.CreateGroup(ctx, "billing")
	demo.Check(err)
	sendOrders(ctx, cc)

	found, err := a.FindByKey(ctx, "orders", "order-2")
	demo.Check(err)
	for _, m := range found {
		fmt.Printf("order-2 is %q at %s\n", m.Body, m.Queue)
	}

	for _, to := range []time.Time{time.Now().Add(-time.Hour), admin.End} {
		_, err = a.ResetOffsets(ctx, admin.Reset{Group: "billing", Topic: "orders", To: to})
		demo.Check(err)
		group, err := a.Group(ctx, "billing")
		demo.Check(err)
		fmt.Println("billing is", group.Lag, "behind")
	}
}

func sendOrders(ctx context.Context, cc rocketmq.ClientConfig) {
	p, err := producer.New(producer.Config{ClientConfig: cc})
	demo.Check(err)
	defer p.Shutdown(ctx)
	for i := 1; i <= 3; i++ {
		_, err := p.Send(ctx, &rocketmq.Message{Topic: "orders", Keys: []string{fmt.Sprint("order-", i)}, Body: []byte("paid")})
		demo.Check(err)
	}
}

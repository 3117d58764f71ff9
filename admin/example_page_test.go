package admin_test

import (
	"context"
	"fmt"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func ExampleAdmin_BrowsePage() {
	ctx := context.Background()
	cluster, err := broker.Start(broker.Config{})
	check(err)
	defer cluster.Close()
	p, err := producer.New(producer.Config{ClientConfig: cluster.ClientConfig()})
	check(err)
	defer p.Shutdown(ctx)
	for i := range 5 {
		_, err = p.Send(ctx, &rocketmq.Message{Topic: "orders", Body: fmt.Append(nil, "order-", i)})
		check(err)
	}
	a, err := admin.New(admin.Config{ClientConfig: cluster.ClientConfig()})
	check(err)
	defer a.Shutdown(ctx)

	query := admin.PageQuery{From: admin.Beginning, Size: 2}
	for {
		page, err := a.BrowsePage(ctx, "orders", query)
		check(err)
		fmt.Println(len(page.Messages), "from", string(page.Messages[0].Body))
		if query.Cursor = page.Later; !page.HasLater {
			break
		}
	}
	// Output:
	// 2 from order-0
	// 2 from order-2
	// 1 from order-4
}

package admin_test

import (
	"context"
	"fmt"
	"log"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/broker"
)

func ExamplePlan() {
	cluster, err := broker.Start(broker.Config{Brokers: 2})
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	a, err := admin.New(admin.Config{ClientConfig: cluster.ClientConfig()})
	if err != nil {
		log.Fatal(err)
	}
	defer a.Close()
	ctx := context.Background()

	plan, err := a.PlanDrain(ctx, "broker-a")
	if err != nil {
		log.Fatal(err)
	}
	for _, node := range plan.Nodes {
		fmt.Println(node.Node, node.Changes) // show plan.Warnings too
	}
	if _, err := a.Apply(ctx, plan); err != nil {
		log.Fatal(err)
	}

	brokers, err := a.Brokers(ctx)
	fmt.Println(brokers[0].Drained, brokers[1].Drained, err)
	// Output:
	// broker-a [brokerPermission from "6 (read, write)" to "4 (read)"]
	// name server [routes sends to broker-a from "true" to "false"]
	// true false <nil>
}

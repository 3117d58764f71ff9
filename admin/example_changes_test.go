package admin_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// withFailedOrder returns a client of a cluster on which the group billing has given up on one order.
func withFailedOrder(ctx context.Context) (a *admin.Admin, stop func()) {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	cluster, err := broker.Start(broker.Config{})
	check(err)
	check(cluster.CreateTopic("orders", 1))
	p, err := producer.New(producer.Config{ClientConfig: cluster.ClientConfig()})
	check(err)
	defer p.Shutdown(ctx)
	c, err := consumer.NewPush(consumer.PushConfig{ClientConfig: cluster.ClientConfig(), Group: "billing", MaxReconsumeTimes: consumer.NoRetries})
	check(err)
	failed := make(chan struct{})
	check(c.Subscribe("orders", consumer.Tags(), func(context.Context, *rocketmq.Delivery) error {
		close(failed)
		return errors.New("card declined")
	}))
	check(c.Start(ctx))
	_, err = p.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("paid")})
	check(err)
	<-failed
	check(c.Shutdown(ctx))
	a, err = admin.New(admin.Config{ClientConfig: cluster.ClientConfig()})
	check(err)
	return a, func() {
		a.Close()
		cluster.Close()
	}
}

func ExampleAdmin_PlanReset() {
	ctx := context.Background()
	a, stop := withFailedOrder(ctx)
	defer stop()

	plan, err := a.PlanReset(ctx, admin.Reset{Group: "billing", Topic: "orders", To: time.Now().Add(-time.Hour)})
	if err != nil {
		log.Fatal(err)
	}
	for _, m := range plan.Moves {
		fmt.Println(m.Queue, "goes from", m.From, "to", m.To)
	}
	moves, err := a.ApplyReset(ctx, plan)

	fmt.Println(admin.CountMoved(moves), err)
	// Output:
	// orders/broker-a/0 goes from 1 to 0
	// 1 <nil>
}

func ExampleAdmin_PlanResend() {
	ctx := context.Background()
	a, stop := withFailedOrder(ctx)
	defer stop()

	lastHour := admin.Span{From: time.Now().Add(-time.Hour)}
	plan, err := a.PlanResend(ctx, admin.ResendSpec{Group: "billing", Span: lastHour}, nil)
	if err != nil {
		log.Fatal(err)
	}
	resent, err := a.ApplyResend(ctx, plan, func(n int64) { fmt.Println(n, "of", plan.Letters) })

	fmt.Println(resent, err)
	fmt.Println(a.ApplyResend(ctx, plan, nil))
	// Output:
	// 1 of 1
	// 1 <nil>
	// 0 <nil>
}

// Send-transaction delivers a message only if a local transaction commits. One
// verdict is never given, so the broker asks for it. A real broker asks only every
// 30 s (RocketMQ 4: every 60 s), so with NAMESRV_ADDR that part needs -check-back.
//
// Unordered output:
//
//	order-1: commit
//	order-2: rollback
//	order-3: unknown
//	received order-1
//	received order-3
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func main() {
	checkBack := flag.Bool("check-back", os.Getenv("NAMESRV_ADDR") == "", "lose a verdict, and wait until the broker asks for it")
	flag.Parse()
	ctx := context.Background()
	cc, stop := demo.StartWith(broker.Config{TransactionTimeout: time.Second, TransactionCheckInterval: 200 * time.Millisecond}, "orders")
	defer stop()

	var committed sync.Map // stands for a table of message ids, written in the same transaction as the order

	p, err := producer.New(producer.Config{
		ClientConfig:      cc,
		Group:             "checkout",
		TransactionTopics: []string{"orders"},
		CheckTransaction: func(_ context.Context, half *rocketmq.Delivery) producer.Verdict {
			if _, found := committed.Load(half.ID); found {
				return producer.Commit
			}
			if time.Since(half.BornTime) < 5*time.Minute {
				return producer.Unknown // another instance may still be at work on it
			}
			return producer.Rollback
		},
	})
	demo.Check(err)
	defer p.Shutdown(ctx)

	// saveOrder stands for the database. It refuses order-2, and the answer to order-3's commit is lost.
	saveOrder := func(order, msgID string) producer.Verdict {
		if order == "order-2" {
			return producer.Rollback
		}
		committed.Store(msgID, order)
		if order == "order-3" {
			return producer.Unknown
		}
		return producer.Commit
	}
	orders := []string{"order-1", "order-2"}
	if *checkBack {
		orders = append(orders, "order-3")
	}
	for _, order := range orders {
		msg := &rocketmq.Message{Topic: "orders", Body: []byte(order)}
		result, err := p.SendInTransaction(ctx, msg, func(_ context.Context, msgID string) producer.Verdict {
			return saveOrder(order, msgID)
		})
		demo.Check(err)
		fmt.Printf("%s: %s\n", order, result.Verdict)
	}

	if *checkBack {
		log.Print("waiting for the broker to ask about order-3; a real one takes up to about a minute")
	} else {
		log.Print("run with -check-back to see the broker ask for a lost verdict")
	}
	for _, d := range demo.Receive(cc, "orders", len(orders)-1) { // all but order-2
		fmt.Printf("received %s\n", d.Body)
	}
}

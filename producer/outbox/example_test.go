package outbox_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	_ "modernc.org/sqlite"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/producer/outbox"
)

// Of two transactions one rolls back, so only the other's message is sent.
func Example() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	db, err := sql.Open("sqlite", ":memory:")
	exitOn(err)
	defer db.Close()
	db.SetMaxOpenConns(1) // each connection would have a database of its own

	config := outbox.Config{Dialect: outbox.SQLite}
	exitOn(outbox.Migrate(ctx, db, config))
	box, err := outbox.Open(ctx, db, config)
	exitOn(err)

	place := func(order string, end func(*sql.Tx) error) {
		tx, err := db.BeginTx(ctx, nil)
		exitOn(err)
		// The order's own rows are written here, in tx.
		_, err = box.Enqueue(ctx, tx, &rocketmq.Message{Topic: "orders", Body: []byte(order)})
		exitOn(err)
		exitOn(end(tx))
	}
	place("order-1", (*sql.Tx).Rollback)
	place("order-2", (*sql.Tx).Commit)

	cluster, err := broker.Start(broker.Config{})
	exitOn(err)
	defer cluster.Close()
	cc := cluster.ClientConfig()
	cc.Hooks = []rocketmq.Hooks{{Send: func(_ context.Context, info rocketmq.SendInfo) func(rocketmq.SendResult, error) {
		order := string(info.Message.Body)
		return func(result rocketmq.SendResult, _ error) {
			fmt.Println(order, result.Status)
			cancel() // a service would relay until it gets a signal
		}
	}}}
	p, err := producer.New(producer.Config{ClientConfig: cc})
	exitOn(err)
	defer p.Shutdown(context.Background())

	relay, err := outbox.NewRelay(box, p, outbox.RelayConfig{})
	exitOn(err)
	exitOn(relay.Run(ctx))
	// Output: order-2 SEND_OK
}

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

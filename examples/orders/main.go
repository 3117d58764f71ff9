// Orders books each order in a ledger exactly once: checkout → outbox → RocketMQ
// → dedup → ledger. The shop and the ledger each have a SQLite database. The
// program sends every message twice, as a relay does when a reply gets lost.
//
// Output:
//
//	order-1: placed
//	order-2: placed
//	order-3: declined, so nothing is sent
//	4 messages were delivered
//	the ledger has 2 entries, for 4200 cents
package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
	_ "modernc.org/sqlite"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/consumer/dedup"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/producer/outbox"
)

type order struct {
	ID       string
	Customer string
	Cents    int
}

var errDeclined = errors.New("declined")

func main() {
	cc, stop := demo.Start("orders")
	defer stop()
	dir, err := os.MkdirTemp("", "orders")
	demo.Check(err)
	defer os.RemoveAll(dir)
	shop := open(dir, "shop.db", "CREATE TABLE orders (id TEXT PRIMARY KEY, cents INTEGER)")
	defer shop.Close()
	books := open(dir, "books.db", "CREATE TABLE ledger (order_id TEXT, cents INTEGER)")
	defer books.Close()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	// The shop's side.
	p, err := producer.New(producer.Config{ClientConfig: cc})
	demo.Check(err)
	defer p.Shutdown(context.Background())
	sender := twice{p}

	boxConfig := outbox.Config{Dialect: outbox.SQLite}
	demo.Check(outbox.Migrate(ctx, shop, boxConfig))
	box, err := outbox.Open(ctx, shop, boxConfig)
	demo.Check(err)
	relay, err := outbox.NewRelay(box, sender, outbox.RelayConfig{})
	demo.Check(err)
	var services errgroup.Group
	services.Go(func() error { return relay.Run(ctx) })

	// The ledger's side.
	delivered := make(chan struct{}, 100)
	c, err := consumer.NewPush(consumer.PushConfig{
		ClientConfig: cc, Group: "ledger", ConsumeFromWhere: consumer.FromFirstOffset,
		Middleware: []consumer.Middleware{announce(delivered)},
	})
	demo.Check(err)

	storeConfig := dedup.SQLConfig{Dialect: dedup.SQLite}
	demo.Check(dedup.Migrate(ctx, books, storeConfig))
	store, err := dedup.OpenSQL(ctx, books, storeConfig)
	demo.Check(err)
	defer store.Close()
	demo.Check(c.Subscribe("orders", consumer.Tags(), store.Handler(dedup.ByMessageID, book)))
	services.Go(func() error { return c.Run(ctx) })

	placed := 0
	for _, o := range []order{{"order-1", "ada", 1200}, {"order-2", "ada", 3000}, {"order-3", "bob", 999_999}} {
		err := checkout(ctx, shop, box, o)
		if errors.Is(err, errDeclined) {
			fmt.Printf("%s: declined, so nothing is sent\n", o.ID)
			continue
		}
		demo.Check(err)
		fmt.Printf("%s: placed\n", o.ID)
		placed++
	}
	for range 2 * placed {
		<-delivered
	}
	cancel()
	demo.Check(services.Wait())

	var entries, cents int
	demo.Check(books.QueryRow("SELECT COUNT(*), SUM(cents) FROM ledger").Scan(&entries, &cents))
	fmt.Printf("%d messages were delivered\nthe ledger has %d entries, for %d cents\n", 2*placed+len(delivered), entries, cents)
}

// checkout stores the order and its message, or neither.
func checkout(ctx context.Context, shop *sql.DB, box *outbox.Outbox, o order) error {
	body, err := json.Marshal(o)
	if err != nil {
		return err
	}
	tx, err := shop.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := tx.ExecContext(ctx, "INSERT INTO orders VALUES (?, ?)", o.ID, o.Cents); err != nil {
		return err
	}
	if _, err := box.Enqueue(ctx, tx, &rocketmq.Message{Topic: "orders", ShardingKey: o.Customer, Body: body}); err != nil {
		return err
	}
	if o.Cents > 100_000 {
		return errDeclined
	}
	return tx.Commit()
}

// book runs in the transaction that marks the message as handled.
func book(ctx context.Context, tx *sql.Tx, d *rocketmq.Delivery) error {
	var o order
	if err := json.Unmarshal(d.Body, &o); err != nil {
		return consumer.DeadLetter(err)
	}
	_, err := tx.ExecContext(ctx, "INSERT INTO ledger VALUES (?, ?)", o.ID, o.Cents)
	return err
}

func open(dir, name, schema string) *sql.DB {
	db, err := sql.Open("sqlite", filepath.Join(dir, name)+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_txlock=immediate")
	demo.Check(err)
	_, err = db.Exec(schema)
	demo.Check(err)
	return db
}

// twice is a producer that makes duplicates. A real relay takes the producer itself.
type twice struct{ *producer.Producer }

func (t twice) SendBatch(ctx context.Context, msgs []*rocketmq.Message) ([]producer.BatchResult, error) {
	if results, err := t.Producer.SendBatch(ctx, msgs); err != nil {
		return results, err
	}
	return t.Producer.SendBatch(ctx, msgs)
}

// announce tells of every delivery once it is over, duplicates included.
func announce(delivered chan<- struct{}) consumer.Middleware {
	return func(next consumer.Handler) consumer.Handler {
		return func(ctx context.Context, d *rocketmq.Delivery) error {
			defer func() { delivered <- struct{}{} }()
			return next(ctx, d)
		}
	}
}

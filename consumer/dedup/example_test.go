package dedup_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	_ "modernc.org/sqlite"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer/dedup"
)

func ExampleMiddleware() {
	sendReceipt := func(_ context.Context, d *rocketmq.Delivery) error {
		fmt.Println("a receipt for", d.Properties["order"])
		return nil
	}

	store, err := dedup.NewMemory(dedup.MemoryConfig{})
	if err != nil {
		log.Fatal(err)
	}
	byOrder := func(d *rocketmq.Delivery) (string, error) { return d.Properties["order"], nil }
	handler := dedup.Middleware(store, byOrder)(sendReceipt)

	for _, order := range []string{"order-1", "order-2", "order-1"} {
		d := &rocketmq.Delivery{Message: rocketmq.Message{Properties: map[string]string{"order": order}}}
		if err := handler(context.Background(), d); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// a receipt for order-1
	// a receipt for order-2
}

// The handler's writes and the message's marker commit together, so a second copy has no effect.
func ExampleSQL_Handler() {
	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:")
	exitOn(err)
	defer db.Close()
	db.SetMaxOpenConns(1) // each connection would have a database of its own
	_, err = db.ExecContext(ctx, "CREATE TABLE ledger (entry TEXT)")
	exitOn(err)

	config := dedup.SQLConfig{Dialect: dedup.SQLite}
	exitOn(dedup.Migrate(ctx, db, config))
	store, err := dedup.OpenSQL(ctx, db, config)
	exitOn(err)
	defer store.Close()
	handler := store.Handler(dedup.ByMessageID, func(ctx context.Context, tx *sql.Tx, d *rocketmq.Delivery) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO ledger VALUES (?)", string(d.Body))
		return err
	})

	// A service gives handler to Subscribe. Here one message is delivered twice by hand.
	d := &rocketmq.Delivery{Group: "billing", Message: rocketmq.Message{Topic: "orders", ID: "payment-1", Body: []byte("19.90")}}
	exitOn(handler(ctx, d))
	exitOn(handler(ctx, d))

	var entries int
	exitOn(db.QueryRowContext(ctx, "SELECT COUNT(*) FROM ledger").Scan(&entries))
	fmt.Println("entries:", entries)
	// Output: entries: 1
}

func ExampleSchema() {
	script, err := dedup.Schema(dedup.SQLConfig{Dialect: dedup.PostgreSQL})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(script)
	// Output:
	// CREATE TABLE IF NOT EXISTS "rocketmq_dedup_version" (version BIGINT NOT NULL PRIMARY KEY);
	//
	// CREATE TABLE IF NOT EXISTS "rocketmq_dedup" (
	//   marker BYTEA NOT NULL PRIMARY KEY,
	//   claim BIGINT NOT NULL,
	//   expires_ms BIGINT NOT NULL
	// );
	//
	// CREATE INDEX IF NOT EXISTS "rocketmq_dedup_by_expiry" ON "rocketmq_dedup" (expires_ms);
	//
	// INSERT INTO "rocketmq_dedup_version" (version) VALUES (1) ON CONFLICT DO NOTHING;
}

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

package dedup_test

import (
	"context"
	"fmt"
	"log"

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

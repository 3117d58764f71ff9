package oteloutbox_test

import (
	"context"
	"database/sql"
	"log"

	"github.com/rocketmqgo/rocketmq-go/otelrocketmq/oteloutbox"
	"github.com/rocketmqgo/rocketmq-go/producer/outbox"
)

func ExampleObserve() {
	var db *sql.DB // the service's database
	box, err := outbox.Open(context.Background(), db, outbox.Config{Dialect: outbox.PostgreSQL})
	check(err)

	stop, err := oteloutbox.Observe(box, oteloutbox.Config{})
	check(err)
	defer func() { check(stop()) }()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

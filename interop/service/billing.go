package main

import (
	"context"
	"errors"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

const (
	orders   Topic[Order]   = "orders"
	invoices Topic[Invoice] = "invoices"
)

// Order is what the shop sends.
type Order struct {
	ID       string `json:"id"`
	Customer string `json:"customer"`
	Cents    int    `json:"cents"`
}

// Invoice is what billing makes of it.
type Invoice struct {
	Order string `json:"order"`
	Cents int    `json:"cents"` // with tax
}

// Billing sends an invoice for each order.
type Billing struct {
	producer *producer.Producer
	consumer *consumer.Push
}

// NewBilling checks config. Nothing connects until Run.
func NewBilling(config Config) (*Billing, error) {
	config.RocketMQ.Connections = new(rocketmq.Connections) // one set for both clients
	config.Producer.ClientConfig = config.RocketMQ
	config.Consumer.ClientConfig = config.RocketMQ

	b := new(Billing)
	var err error
	if b.consumer, err = consumer.NewPush(config.Consumer); err != nil {
		return nil, err
	}
	if err := orders.Subscribe(b.consumer, b.bill); err != nil {
		return nil, err
	}
	if b.producer, err = producer.New(config.Producer); err != nil {
		return nil, err
	}
	return b, nil
}

// bill may see an order twice, as after a crash. An invoice names its order, so that its readers can tell.
func (b *Billing) bill(ctx context.Context, order Order) error {
	if order.ID == "" || order.Cents <= 0 {
		return consumer.DeadLetter(errors.New("an order needs an id and a price"))
	}
	return invoices.Send(ctx, b.producer, order.Customer, Invoice{Order: order.ID, Cents: order.Cents * 120 / 100})
}

// Ready returns nil while orders can be read and invoices sent.
func (b *Billing) Ready(ctx context.Context) error {
	if err := b.consumer.Ready(ctx); err != nil {
		return err
	}
	return b.producer.Ready(ctx, string(invoices))
}

// Run works until ctx ends, and then finishes the orders that it has begun.
func (b *Billing) Run(ctx context.Context) error {
	err := b.consumer.Run(ctx)
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = nil // stopped while it was still waiting for the cluster
	}

	// The producer stops last, since the consumer's handlers need it to the end.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	return errors.Join(err, b.producer.Shutdown(ctx))
}

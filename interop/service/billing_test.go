package main

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"

	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const order = `{"id": "o-1", "customer": "c-7", "cents": 1000}`

// withBilling runs the service with its own config file, on a cluster in memory and on a fake clock, where waiting takes no time.
func withBilling(t *testing.T, test func(t *testing.T, cluster *brokertest.Cluster)) {
	synctest.Test(t, func(t *testing.T) {
		cluster := brokertest.Start(t, broker.Config{InMemory: true})
		config, err := loadConfig("config.yaml")
		check(t, err)
		config.RocketMQ = cluster.ClientConfig()
		config.RocketMQ.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
		billing, err := NewBilling(config)
		check(t, err)

		stopped := make(chan error)
		go func() { stopped <- billing.Run(t.Context()) }()
		t.Cleanup(func() { check(t, <-stopped) })
		test(t, cluster)
	})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnOrderGetsAnInvoiceWithTax(t *testing.T) {
	withBilling(t, func(t *testing.T, cluster *brokertest.Cluster) {
		cluster.Seed("orders", order)

		invoice := cluster.WaitMessages("invoices", 1)[0]
		if string(invoice.Body) != `{"order":"o-1","cents":1200}` || invoice.ShardingKey != "c-7" {
			t.Errorf("got %s for %q", invoice.Body, invoice.ShardingKey)
		}
	})
}

func TestBadOrdersAreDeadLetteredAndHoldNothingUp(t *testing.T) {
	withBilling(t, func(t *testing.T, cluster *brokertest.Cluster) {
		cluster.Seed("orders", "not JSON", `{"id": "o-2"}`, order)

		cluster.WaitCaughtUp("billing", "orders")
		if dead, sent := len(cluster.DeadLetters("billing")), len(cluster.Messages("invoices")); dead != 2 || sent != 1 {
			t.Errorf("got %d dead letters and %d invoices, want 2 and 1", dead, sent)
		}
	})
}

func TestAnOrderIsRetriedUntilItsInvoiceIsStored(t *testing.T) {
	withBilling(t, func(t *testing.T, cluster *brokertest.Cluster) {
		outage := cluster.Inject(broker.Refuse(remote.SystemError, "disk full"), broker.When{Topic: "invoices", Sends: true, Times: 10})
		cluster.Seed("orders", order)

		cluster.WaitCaughtUp("billing", "orders")
		if sent := len(cluster.Messages("invoices")); sent != 1 || outage.Hits() != 10 {
			t.Errorf("got %d invoices after %d refusals, want 1 after 10", sent, outage.Hits())
		}
	})
}

func TestItStopsCleanlyWhileItWaitsForTheCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := brokertest.Start(t, broker.Config{InMemory: true})
		config, err := loadConfig("config.yaml")
		check(t, err)
		config.RocketMQ = cluster.ClientConfig()
		cluster.Close()
		billing, err := NewBilling(config)
		check(t, err)

		ctx, stop := context.WithCancel(t.Context())
		go func() {
			synctest.Wait()
			stop()
		}()
		check(t, billing.Run(ctx))
	})
}

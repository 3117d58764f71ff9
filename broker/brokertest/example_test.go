package brokertest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
	"github.com/rocketmqgo/rocketmq-go/consumer"
)

// A test of a consumer seeds a topic, runs the consumer, and looks at what became of the messages.
func Example() {
	t := new(exampleTest) // stands for the test's *testing.T
	defer t.end()

	cluster := brokertest.Start(t)
	cluster.Seed("orders", "order-1", "not an order")

	c, err := consumer.NewPush(consumer.PushConfig{
		ClientConfig: cluster.ClientConfig(), Group: "billing", ConsumeFromWhere: consumer.FromFirstOffset,
	})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Shutdown(context.Background())
	err = c.Subscribe("orders", consumer.Tags(), func(_ context.Context, d *rocketmq.Delivery) error {
		if string(d.Body) == "not an order" {
			return consumer.DeadLetter(errors.New("malformed"))
		}
		return nil
	})
	if err := errors.Join(err, c.Start(context.Background())); err != nil {
		t.Fatal(err)
	}

	fmt.Printf("dead letter: %s\n", cluster.WaitDeadLetters("billing", 1)[0].Body)
	// Output: dead letter: not an order
}

// exampleTest is as much of a test as an example, which has none, needs.
type exampleTest struct {
	testing.TB
	cleanups []func()
}

func (*exampleTest) Helper()                           {}
func (*exampleTest) Fatal(args ...any)                 { log.Fatal(args...) }
func (*exampleTest) Fatalf(format string, args ...any) { log.Fatalf(format, args...) }
func (t *exampleTest) Cleanup(f func())                { t.cleanups = append(t.cleanups, f) }

func (t *exampleTest) end() {
	for _, cleanup := range t.cleanups {
		cleanup()
	}
}

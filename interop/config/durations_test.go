package config_test

import (
	"context"
	"database/sql"
	"reflect"
	"testing"
	"time"

	_ "modernc.org/sqlite"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/consumer/dedup"
	"github.com/rocketmqgo/rocketmq-go/msgtrace"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/producer/outbox"
)

// Some libraries refuse a number for a duration. The others take it for nanoseconds, so the constructor must.
func TestABareNumberForADurationIsRefusedByName(t *testing.T) {
	db := must(sql.Open("sqlite", ":memory:"))(t)
	defer db.Close()
	cc := rocketmq.ClientConfig{NamesrvAddr: "127.0.0.1:1"} // constructors do not connect
	refusesNumbers(t, producer.Config{ClientConfig: cc}, producer.New)
	refusesNumbers(t, consumer.PushConfig{ClientConfig: cc, Group: "g"}, consumer.NewPush)
	refusesNumbers(t, consumer.PullConfig{ClientConfig: cc, Group: "g"}, consumer.NewPull)
	refusesNumbers(t, consumer.SimpleConfig{ClientConfig: cc, Group: "g"}, consumer.NewSimple)
	refusesNumbers(t, admin.Config{ClientConfig: cc}, admin.New)
	refusesNumbers(t, msgtrace.Config{ClientConfig: cc}, msgtrace.New)
	refusesNumbers(t, dedup.MemoryConfig{}, dedup.NewMemory)
	refusesNumbers(t, dedup.SQLConfig{Dialect: dedup.SQLite}, func(config dedup.SQLConfig) (*dedup.SQL, error) {
		return dedup.OpenSQL(context.Background(), db, config)
	})
	refusesNumbers(t, outbox.RelayConfig{}, func(config outbox.RelayConfig) (*outbox.Relay, error) {
		return outbox.NewRelay(new(outbox.Outbox), new(producer.Producer), config)
	})
	refusesNumbers(t, broker.Config{InMemory: true}, broker.Start)
}

func refusesNumbers[Config, T any](t *testing.T, base Config, construct func(Config) (T, error)) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Config]()) {
		// The shortest SyncFlushTimeout is how a test asks for a flush that times out.
		if field.Type != reflect.TypeFor[time.Duration]() || field.Name == "SyncFlushTimeout" {
			continue
		}
		t.Run(reflect.TypeFor[Config]().String()+"."+field.Name, func(t *testing.T) {
			config := base
			check(t, libraries["encoding/json"].load(t, settings{field.Name: 500}, &config))
			_, err := construct(config)
			wantError(t, err, "invalid "+field.Name)
		})
	}
}

package enum_test

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/consumer/dedup"
	"github.com/rocketmqgo/rocketmq-go/msgtrace"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/producer/outbox"
)

// spellings lists, for each value, how it prints and then what else loads as it.
var spellings = []struct {
	value any
	names string
}{
	{consumer.Clustering, "Clustering"},
	{consumer.Broadcasting, "Broadcasting,broadcast"},
	{consumer.FromLastOffset, "FromLastOffset,CONSUME_FROM_LAST_OFFSET,ConsumeFromLastOffset,last"},
	{consumer.FromFirstOffset, "FromFirstOffset,CONSUME_FROM_FIRST_OFFSET,first"},
	{consumer.FromTimestamp, "FromTimestamp,CONSUME_FROM_TIMESTAMP,timestamp"},
	{consumer.Concurrent, "Concurrent,CONCURRENTLY"},
	{consumer.OrderByQueue, "OrderByQueue,ORDERLY,queue"},
	{consumer.OrderByKey, "OrderByKey,order_by_key,order-by-key,by key,key"},
	{consumer.ModePull, "ModePull,PULL"},
	{consumer.ModePop, "ModePop,POP"},
	{consumer.Strategy(consumer.Average), "Average,AVG"},
	{consumer.Strategy(consumer.AverageByCircle), "AverageByCircle,AVG_BY_CIRCLE"},
	{producer.Zlib, "Zlib"},
	{producer.LZ4, "LZ4"},
	{producer.Zstd, "Zstd"},
	{producer.NoCompression, "NoCompression,none"},
	{msgtrace.Local, "Local"},
	{msgtrace.Cloud, "Cloud"},
	{outbox.PostgreSQL, "postgresql,postgres,pgx"},
	{outbox.SQLite, "sqlite,sqlite3"},
	{dedup.MySQL, "mysql,MariaDB"},
	{dedup.IsolationLevel(6), "Serializable,LevelSerializable"},
	{broker.V5, "5.5.1,V5"},
	{broker.V4, "4.9.7,V4"},
	{broker.AsyncMaster, "ASYNC_MASTER,AsyncMaster"},
	{broker.SyncMaster, "SYNC_MASTER,SyncMaster"},
	{broker.Controller, "controller"},
	{broker.DLedger, "dledger"},
	{broker.AsyncFlush, "ASYNC_FLUSH,AsyncFlush"},
	{broker.SyncFlush, "SYNC_FLUSH,SyncFlush"},
	{broker.Pub | broker.Delete, "Pub|Delete,delete | pub |"},
}

// parse loads text over a copy of old.
func parse(old any, text string) (any, error) {
	into := reflect.New(reflect.TypeOf(old))
	into.Elem().Set(reflect.ValueOf(old))
	err := into.Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(text))
	return into.Elem().Interface(), err
}

func TestSettingsPrintAndLoadByName(t *testing.T) {
	for _, test := range spellings {
		names, zero := strings.Split(test.names, ","), reflect.Zero(reflect.TypeOf(test.value)).Interface()
		if got := fmt.Sprint(test.value); got != names[0] {
			t.Errorf("%s prints as %s", names[0], got)
		}
		for _, name := range names {
			for _, text := range []string{name, strings.ToLower(name), " " + strings.ToUpper(name) + "\r\n"} {
				if got, err := parse(zero, text); err != nil || fmt.Sprint(got) != names[0] {
					t.Errorf("%q is %v, %v; want %s", text, got, err, names[0])
				}
			}
		}
		if got, err := parse(test.value, " "); err != nil || !reflect.ValueOf(got).IsZero() {
			t.Errorf("a blank %T is %v, %v", zero, got, err)
		}
		if got, err := parse(test.value, "wrong"); !errors.Is(err, rocketmq.ErrInvalid) || !strings.Contains(err.Error(), " or ") || fmt.Sprint(got) != names[0] {
			t.Errorf("a wrong %T is %v, %v", zero, got, err)
		}
	}
	if got := fmt.Sprint(consumer.Order(7)); got != "Order(7)" {
		t.Errorf("an unnamed value prints as %s", got)
	}
}

func TestConsistentHashByNameHasJavasRing(t *testing.T) {
	var named consumer.Strategy
	if err := named.UnmarshalText([]byte("CONSISTENT_HASH")); err != nil || named.String() != "ConsistentHash" {
		t.Fatalf("got %v, %v", named, err)
	}
	a := consumer.Allocation{Member: "a", Members: []string{"a", "b", "c"}}
	for id := range 64 {
		a.Queues = append(a.Queues, rocketmq.Queue{Topic: "orders", Broker: "broker-a", ID: id})
	}
	if got, want := named(a), consumer.ConsistentHash(10)(a); len(got) == 0 || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func FuzzWhatLoadsPrintsAsANameThatLoadsTheSame(f *testing.F) {
	for i, test := range spellings {
		f.Add(uint(i), test.names)
		f.Add(uint(i), fmt.Sprint(test.value))
	}
	f.Fuzz(func(t *testing.T, i uint, text string) {
		value, err := parse(spellings[i%uint(len(spellings))].value, text)
		if err != nil {
			return
		}
		if again, err := parse(value, fmt.Sprint(value)); err != nil || fmt.Sprint(again) != fmt.Sprint(value) {
			t.Errorf("%q is %v, and that is %v, %v", text, value, again, err)
		}
	})
}

package config_test

import (
	"context"
	"database/sql"
	"fmt"
	"io/fs"
	"os"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/consumer/dedup"
	"github.com/rocketmqgo/rocketmq-go/msgtrace"
	"github.com/rocketmqgo/rocketmq-go/otelrocketmq"
	"github.com/rocketmqgo/rocketmq-go/otelrocketmq/oteloutbox"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/producer/outbox"
)

var configs = []any{
	rocketmq.ClientConfig{}, producer.Config{}, consumer.PushConfig{}, consumer.PullConfig{}, consumer.SimpleConfig{},
	admin.Config{}, msgtrace.Config{}, outbox.Config{}, outbox.RelayConfig{}, dedup.MemoryConfig{}, dedup.SQLConfig{},
	broker.Config{}, otelrocketmq.Config{}, oteloutbox.Config{},
}

func TestEveryConfigStructIsListed(t *testing.T) {
	const module = "github.com/rocketmqgo/rocketmq-go"
	noSettings := []string{".git", "benchmark", "cmd", "examples", "internal", "interop", "remote"}
	declaration := regexp.MustCompile(`(?m)^type ((?:[A-Z]\w*)?Config) struct`)
	var declared, listed []string
	check(t, fs.WalkDir(os.DirFS("../.."), ".", func(file string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains(noSettings, entry.Name()) {
			return fs.SkipDir
		}
		if strings.HasSuffix(file, ".go") && !strings.HasSuffix(file, "_test.go") {
			for _, match := range declaration.FindAllSubmatch(must(os.ReadFile("../../"+file))(t), -1) {
				declared = append(declared, path.Join(module, path.Dir(file))+"."+string(match[1]))
			}
		}
		return err
	}))
	for _, config := range configs {
		listed = append(listed, reflect.TypeOf(config).PkgPath()+"."+reflect.TypeOf(config).Name())
	}
	if len(declared) < len(listed) {
		t.Errorf("only these were found: %q", declared)
	}
	for _, name := range declared {
		if !slices.Contains(listed, name) {
			t.Errorf("add %s to configs", name)
		}
	}
}

// sample is a value as a file has it, and as it must be loaded.
type sample struct {
	written, loaded any
	nested          bool // the environment cannot hold it
}

// samples has one for each type that a field may have. So a field of a new type fails until it is shown to load.
func samples(lib library) map[reflect.Type]sample {
	var duration any = "10s"
	if lib.nanoseconds {
		duration = int64(10 * time.Second)
	}
	byType := map[reflect.Type]sample{}
	for _, s := range []sample{
		{written: "text", loaded: "text"},
		{written: true, loaded: true},
		{written: true, loaded: new(true)},
		{written: 7, loaded: 7},
		{written: 7, loaded: int64(7)},
		{written: 2.5, loaded: 2.5},
		{written: []string{"a", "b"}, loaded: []string{"a", "b"}},
		{written: duration, loaded: 10 * time.Second},
		{written: []any{duration, duration}, loaded: []time.Duration{10 * time.Second, 10 * time.Second}},
		{written: "2026-01-02T03:04:05Z", loaded: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)},
		{written: "OrderByKey", loaded: consumer.OrderByKey},
		{written: "broadcasting", loaded: consumer.Broadcasting},
		{written: "CONSUME_FROM_FIRST_OFFSET", loaded: consumer.FromFirstOffset},
		{written: " pop ", loaded: consumer.ModePop},
		{written: "AVG_BY_CIRCLE", loaded: consumer.Strategy(consumer.AverageByCircle)},
		{written: "zstd", loaded: producer.Zstd},
		{written: "CLOUD", loaded: msgtrace.Cloud},
		{written: "Postgres", loaded: outbox.PostgreSQL},
		{written: "MariaDB", loaded: dedup.MySQL},
		{written: "read committed", loaded: dedup.IsolationLevel(sql.LevelReadCommitted)},
		{written: "v4", loaded: broker.V4},
		{written: "SyncMaster", loaded: broker.SyncMaster},
		{written: "DLedger", loaded: broker.DLedger},
		{written: "sync_flush", loaded: broker.SyncFlush},
		{
			written: map[string]any{"orders": map[string]any{"broker-a": 8}}, nested: true,
			loaded: map[string]producer.KeyLayout{"orders": {"broker-a": 8}},
		},
		{
			written: []map[string]any{{"accesskey": "app", "secretkey": "text", "topics": map[string]any{"orders": "pub | SUB"}}}, nested: true,
			loaded: []broker.User{{AccessKey: "app", SecretKey: "text", Topics: map[string]broker.Rights{"orders": broker.Pub | broker.Sub}}},
		},
	} {
		if loaded := reflect.TypeOf(s.loaded); lib.rawStrings && loaded.Kind() == reflect.String {
			s.loaded = reflect.ValueOf(s.written).Convert(loaded).Interface() // the constructor reads the name
		}
		byType[reflect.TypeOf(s.loaded)] = s
	}
	return byType
}

// standIns are the fields that load under the name of another, which only code can set.
var standIns = map[string]string{"StaticCredentials": "Credentials", "TLSFiles": "TLS", "IsolationLevel": "Isolation"}

// fill gives every field of config that a file can set its sample, and returns that file.
func fill(t *testing.T, lib library, config reflect.Value) settings {
	file := settings{}
	for _, field := range reflect.VisibleFields(config.Type()) {
		key, value := field.Name, config.FieldByIndex(field.Index)
		if other, ok := standIns[key]; ok {
			key = other
		}
		s, known := samples(lib)[field.Type]
		switch {
		case field.Anonymous || !field.IsExported() || s.nested && lib.flat:
		case field.Tag.Get("json") == "-":
			checkOnlyForCode(t, field)
		case known:
			file[key] = s.written
			value.Set(reflect.ValueOf(s.loaded))
		case field.Type.Kind() == reflect.Struct:
			file[key] = fill(t, lib, value)
		default:
			t.Errorf("%s is a %s: add a sample of that type, or tag the field as ClientConfig.Dial is", field.Name, field.Type)
		}
	}
	return file
}

func checkOnlyForCode(t *testing.T, field reflect.StructField) {
	dial, _ := reflect.TypeFor[rocketmq.ClientConfig]().FieldByName("Dial")
	for tag := range strings.FieldsSeq(string(dial.Tag)) {
		if !slices.Contains(strings.Fields(string(field.Tag)), tag) {
			t.Errorf("%s lacks the tag %s", field.Name, tag)
		}
	}
	if _, loads := samples(library{})[field.Type]; loads {
		t.Errorf("%s could be loaded, and is tagged not to be", field.Name)
	}
}

func eachConfig(t *testing.T, test func(t *testing.T, lib library, newConfig func() any)) {
	eachLibrary(t, func(t *testing.T, lib library) {
		for _, config := range configs {
			t.Run(fmt.Sprintf("%T", config), func(t *testing.T) {
				test(t, lib, func() any { return reflect.New(reflect.TypeOf(config)).Interface() })
			})
		}
	})
}

// wantEqual compares field by field, as functions are never deeply equal and an empty list is as good as none.
func wantEqual(t *testing.T, got, want any) {
	t.Helper()
	for _, field := range reflect.VisibleFields(reflect.TypeOf(got).Elem()) {
		a, b := reflect.ValueOf(got).Elem().FieldByIndex(field.Index), reflect.ValueOf(want).Elem().FieldByIndex(field.Index)
		switch kind := a.Kind(); {
		case field.Anonymous || !field.IsExported():
		case kind == reflect.Func && a.Pointer() == b.Pointer():
		case (kind == reflect.Slice || kind == reflect.Map) && a.Len()+b.Len() == 0:
		case !reflect.DeepEqual(a.Interface(), b.Interface()):
			t.Errorf("%s is %+v, want %+v", field.Name, a, b)
		}
	}
}

func TestEveryFieldLoads(t *testing.T) {
	eachConfig(t, func(t *testing.T, lib library, newConfig func() any) {
		got, want := newConfig(), newConfig()
		check(t, lib.load(t, fill(t, lib, reflect.ValueOf(want).Elem()), got))
		wantEqual(t, got, want)
	})
}

// Some loaders allocate every nil pointer, which would turn TLS and sharing on.
func TestLoadingNothingChangesNothing(t *testing.T) {
	eachConfig(t, func(t *testing.T, lib library, newConfig func() any) {
		got := newConfig()
		check(t, lib.load(t, settings{}, got))
		wantEqual(t, got, newConfig())
	})
}

func TestAConfigWithoutSecretsLoadsAsItWasMarshalled(t *testing.T) {
	eachConfig(t, func(t *testing.T, lib library, newConfig func() any) {
		if lib.marshal == nil {
			return
		}
		full := newConfig()
		fill(t, lib, reflect.ValueOf(full).Elem())
		for _, name := range []string{"StaticCredentials", "Users"} {
			if secret := reflect.ValueOf(full).Elem().FieldByName(name); secret.IsValid() {
				secret.SetZero()
			}
		}
		for _, want := range []any{newConfig(), full} {
			got := newConfig()
			check(t, lib.unmarshal(must(lib.marshal(reflect.ValueOf(want).Elem().Interface()))(t), got))
			wantEqual(t, got, want)
		}
	})
}

func TestAConfigInsideAnApplicationsOwn(t *testing.T) {
	type application struct {
		consumer.PushConfig `koanf:",squash" mapstructure:",squash" yaml:",inline"`

		Logger string          // has the name of one of ours that is not loaded
		Events producer.Config `envPrefix:"EVENTS_"`
	}
	eachLibrary(t, func(t *testing.T, lib library) {
		var app application
		check(t, lib.load(t, settings{
			"NamesrvAddr": "here:9876", "Order": "key", "Logger": "zap", "Credentials": settings{"AccessKey": "app"},
			"Events": settings{"NamesrvAddr": "there:9876"},
		}, &app))
		const want = "here:9876 OrderByKey zap app there:9876"
		if got := fmt.Sprintf("%v %v %v %v %v", app.NamesrvAddr, app.Order, app.Logger, app.StaticCredentials.AccessKey, app.Events.NamesrvAddr); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if lib.marshal != nil && !strings.Contains(string(must(lib.marshal(app))(t)), "zap") {
			t.Error("the application's own field is not marshalled")
		}
	})
}

func TestNamesOfStringTypesWorkWithEveryLibrary(t *testing.T) {
	eachLibrary(t, func(t *testing.T, lib library) {
		var config broker.Config
		check(t, lib.load(t, settings{"InMemory": true, "Version": "v4", "BrokerRole": "SyncMaster", "FlushDiskType": "sync", "Failover": "Controller"}, &config))
		_, err := broker.Start(config)
		wantError(t, err, "4.9.7 has no controller mode")

		var box outbox.Config
		check(t, lib.load(t, settings{"Dialect": "Postgres"}, &box))
		if schema := must(outbox.Schema(box))(t); !strings.Contains(schema, "BYTEA") {
			t.Errorf("got %s", schema)
		}
	})
}

func TestAListMayEndInItsSeparator(t *testing.T) {
	for _, name := range []string{"caarlos0/env", "envconfig", "viper"} {
		config := producer.Config{CheckTransaction: func(context.Context, *rocketmq.Delivery) producer.Verdict { return producer.Commit }}
		cluster := brokertest.Start(t)
		check(t, libraries[name].load(t, settings{"NamesrvAddr": cluster.NamesrvAddr(), "Group": "shop", "TransactionTopics": "orders, payments,"}, &config))
		p := must(producer.New(config))(t)
		commit := func(context.Context, string) producer.Verdict { return producer.Commit }
		must(p.SendInTransaction(t.Context(), &rocketmq.Message{Topic: "payments", Body: []byte("paid")}, commit))(t)
		check(t, p.Shutdown(t.Context()))
	}
}

func TestAWrongNameIsRefusedWithTheChoices(t *testing.T) {
	eachLibrary(t, func(t *testing.T, lib library) {
		wantError(t, lib.load(t, settings{"Order": "OrderByKye"}, new(consumer.PushConfig)), `"OrderByKye" is not Concurrent, OrderByQueue or OrderByKey`)
	})
}

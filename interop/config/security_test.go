package config_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcert"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

const secret = "hunter2"

var keys = rocketmq.Credentials{AccessKey: "app", SecretKey: secret, SecurityToken: secret}

func TestLoadedKeysAndCertificatesReachASecureCluster(t *testing.T) {
	files := must(must(testcert.New())(t).WriteFiles(t.TempDir()))(t)
	cluster := brokertest.Start(t, broker.Config{TLSFiles: files, Users: []broker.User{{AccessKey: "app", SecretKey: secret, Admin: true}}})
	eachLibrary(t, func(t *testing.T, lib library) {
		var config producer.Config
		check(t, lib.load(t, settings{
			"NamesrvAddr": cluster.NamesrvAddr(),
			"Credentials": settings{"AccessKey": "app", "SecretKey": secret},
			"TLS":         settings{"CAFile": files.CAFile, "CertFile": files.CertFile, "KeyFile": files.KeyFile},
		}, &config))
		p := must(producer.New(config))(t)
		defer p.Shutdown(context.Background())
		must(p.Send(t.Context(), &rocketmq.Message{Topic: "orders", Body: []byte("paid")}))(t)
	})
}

func TestNothingShowsASecret(t *testing.T) {
	certificates := must(testcert.New())(t)
	inCode := rocketmq.ClientConfig{
		Credentials: keys, TLS: certificates.ClientConfig(), Connections: new(rocketmq.Connections), Logger: slog.Default(),
		Hooks: []rocketmq.Hooks{{Event: func(rocketmq.Event) {}}},
	}
	loaded := rocketmq.ClientConfig{StaticCredentials: keys}
	for _, value := range []any{
		struct{ Keys rocketmq.Credentials }{keys},
		struct{ Keys *rocketmq.Credentials }{&keys},
		inCode, loaded, &loaded,
		producer.Config{ClientConfig: loaded, CheckTransaction: func(context.Context, *rocketmq.Delivery) producer.Verdict { return producer.Unknown }},
		consumer.PushConfig{ClientConfig: inCode, Order: 7, AllocateStrategy: consumer.MachineRoom("east"), Middleware: []consumer.Middleware{consumer.LogMessages(nil)}},
		broker.Config{TLS: certificates.ServerConfig(), Users: []broker.User{{AccessKey: "app", SecretKey: secret}}},
	} {
		var shown strings.Builder
		for _, verb := range []string{"%v", "%+v", "%#v", "%s"} {
			fmt.Fprintf(&shown, verb+"\n", value)
		}
		slog.New(slog.NewTextHandler(&shown, nil)).Info("", "config", value)
		slog.New(slog.NewJSONHandler(&shown, nil)).Info("", "config", value)
		for _, lib := range libraries {
			if lib.marshal != nil {
				shown.Write(must(lib.marshal(value))(t))
			}
		}
		if text := shown.String(); strings.Contains(text, secret) || strings.Contains(text, "!ERROR") || !strings.Contains(text, "app") {
			t.Errorf("%T is shown as\n%s", value, text)
		}
	}
}

func TestWhatWasMarshalledDoesNotRunWithoutItsSecretOrStrategy(t *testing.T) {
	cc := rocketmq.ClientConfig{NamesrvAddr: "127.0.0.1:1"} // constructors do not connect
	signed := cc
	signed.StaticCredentials = keys
	eachLibrary(t, func(t *testing.T, lib library) {
		if lib.marshal != nil {
			refusedAfterRoundTrip(t, lib, producer.Config{ClientConfig: signed}, producer.New)
			refusedAfterRoundTrip(t, lib, consumer.PushConfig{ClientConfig: cc, Group: "g", AllocateStrategy: consumer.ConsistentHash(50)}, consumer.NewPush)
			refusedAfterRoundTrip(t, lib, broker.Config{InMemory: true, Users: []broker.User{{AccessKey: "app", SecretKey: secret}}}, broker.Start)
		}
	})
}

func refusedAfterRoundTrip[Config, T any](t *testing.T, lib library, config Config, construct func(Config) (T, error)) {
	t.Helper()
	var again Config
	text := must(lib.marshal(config))(t)
	if lib.unmarshal(text, &again) == nil {
		if _, err := construct(again); err == nil {
			t.Errorf("this runs:\n%s", text)
		}
	}
}

func TestATLSSectionNeverLeavesTLSOffByMistake(t *testing.T) {
	for _, name := range []string{"gopkg.in/yaml.v3", "go.yaml.in/yaml", "sigs.k8s.io/yaml", "encoding/json", "BurntSushi/toml"} {
		t.Run(name, func(t *testing.T) {
			for _, test := range []struct {
				section any
				want    rocketmq.TLSFiles
			}{
				{true, rocketmq.TLSFiles{Enabled: new(true)}},
				{false, rocketmq.TLSFiles{Enabled: new(false)}},
				{settings{}, rocketmq.TLSFiles{Enabled: new(true)}},
				{map[string]any{"caFile": "ca.pem"}, rocketmq.TLSFiles{CAFile: "ca.pem"}},
			} {
				var cc rocketmq.ClientConfig
				if check(t, libraries[name].load(t, settings{"TLS": test.section}, &cc)); !reflect.DeepEqual(cc.TLSFiles, test.want) {
					t.Errorf("%v is loaded as %+v", test.section, cc.TLSFiles)
				}
			}
			for _, section := range []any{settings{"ca_file": "ca.pem"}, "ca.pem"} {
				wantError(t, libraries[name].load(t, settings{"TLS": section}, new(rocketmq.ClientConfig)), "Enabled, CAFile, CertFile")
			}
		})
	}
}

func TestTheEnvironmentLeavesATLSConfigFromCodeAlone(t *testing.T) {
	for _, name := range []string{"caarlos0/env", "envconfig"} {
		cc := rocketmq.ClientConfig{TLS: &tls.Config{}}
		check(t, libraries[name].load(t, settings{"ServerName": "this-host", "InsecureSkipVerify": true}, &cc))
		if cc.TLS.ServerName != "" || cc.TLS.InsecureSkipVerify {
			t.Errorf("%s changed it", name)
		}
	}
}

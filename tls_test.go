package rocketmq_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcert"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func newTLSFiles(t *testing.T) rocketmq.TLSFiles {
	t.Helper()
	set, err := testcert.New()
	if err != nil {
		t.Fatal(err)
	}
	files, err := set.WriteFiles(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func writeFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.pem")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// send leaves its producer running until the test ends.
func send(t *testing.T, cc rocketmq.ClientConfig) error {
	p, err := producer.New(producer.Config{ClientConfig: cc, RetryTimesWhenSendFailed: producer.NoRetries})
	if err != nil {
		return err
	}
	t.Cleanup(func() { _ = p.Shutdown(context.Background()) })
	_, err = p.Send(t.Context(), &rocketmq.Message{Topic: "orders", Body: []byte("paid")})
	return err
}

func TestEachTLSFilesSettingHasItsEffect(t *testing.T) {
	good, strange := newTLSFiles(t), newTLSFiles(t)
	mutual := brokertest.Start(t, broker.Config{TLSFiles: good})
	oneWay := brokertest.Start(t, broker.Config{TLSFiles: rocketmq.TLSFiles{CertFile: good.CertFile, KeyFile: good.KeyFile}})
	plain := brokertest.Start(t)
	fromWindows := writeFile(t, "\uFEFF"+strings.ReplaceAll(read(t, good.CAFile), "\n", "\r\n"))
	for name, test := range map[string]struct {
		cluster *brokertest.Cluster
		files   rocketmq.TLSFiles
		failure string
	}{
		"mutual":             {mutual, good, ""},
		"no certificate":     {mutual, rocketmq.TLSFiles{CAFile: good.CAFile}, "certificate required"},
		"saved on Windows":   {oneWay, rocketmq.TLSFiles{CAFile: " " + fromWindows + "\n"}, ""},
		"another authority":  {oneWay, rocketmq.TLSFiles{CAFile: strange.CAFile}, "unknown authority"},
		"the system's roots": {oneWay, rocketmq.TLSFiles{Enabled: new(true)}, "failed to verify"},
		"the right name":     {oneWay, rocketmq.TLSFiles{CAFile: good.CAFile, ServerName: "localhost"}, ""},
		"a wrong name":       {oneWay, rocketmq.TLSFiles{CAFile: good.CAFile, ServerName: "elsewhere.invalid"}, "not elsewhere.invalid"},
		"unverified":         {oneWay, rocketmq.TLSFiles{InsecureSkipVerify: true}, ""},
		"turned off":         {plain, rocketmq.TLSFiles{Enabled: new(false), CAFile: "missing.pem"}, ""},
		"blank":              {plain, rocketmq.TLSFiles{CAFile: " "}, ""},
	} {
		err := send(t, rocketmq.ClientConfig{NamesrvAddr: test.cluster.NamesrvAddr(), TLSFiles: test.files})
		if (err == nil) != (test.failure == "") || err != nil && !strings.Contains(err.Error(), test.failure) {
			t.Errorf("%s: got %v, want %q", name, err, test.failure)
		}
	}
}

func TestBadTLSFilesAndKeysAreRefusedByName(t *testing.T) {
	good, strange := newTLSFiles(t), newTLSFiles(t)
	keys := rocketmq.Credentials{AccessKey: "app", SecretKey: "secret"}
	for want, cc := range map[string]rocketmq.ClientConfig{
		"TLS: set either":               {TLS: &tls.Config{}, TLSFiles: good},
		"CAFile: open ":                 {TLSFiles: rocketmq.TLSFiles{CAFile: good.CAFile + ".missing"}},
		"CAFile: read ":                 {TLSFiles: rocketmq.TLSFiles{CAFile: t.TempDir()}},
		"is not in PEM format":          {TLSFiles: rocketmq.TLSFiles{CAFile: writeFile(t, "")}},
		"is larger than 4 MiB":          {TLSFiles: rocketmq.TLSFiles{CAFile: writeFile(t, strings.Repeat("x", 4<<20+1))}},
		"CAFile: it has no certificate": {TLSFiles: rocketmq.TLSFiles{CAFile: good.KeyFile}},
		"KeyFile: it needs CertFile":    {TLSFiles: rocketmq.TLSFiles{KeyFile: good.KeyFile}},
		"CertFile: it makes no pair":    {TLSFiles: rocketmq.TLSFiles{CertFile: good.CertFile, KeyFile: strange.KeyFile}},
		"KeyFile: it is the path":       {TLSFiles: rocketmq.TLSFiles{CertFile: good.CertFile, KeyFile: read(t, good.KeyFile)}},
		"Credentials: set either":       {Credentials: keys, StaticCredentials: keys},
		"SecretKey must both be set":    {StaticCredentials: rocketmq.Credentials{SecretKey: "secret"}},
	} {
		cc.NamesrvAddr = "127.0.0.1:1" // New does not connect
		_, err := producer.New(producer.Config{ClientConfig: cc})
		if !errors.Is(err, rocketmq.ErrInvalid) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "PRIVATE KEY") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for want, files := range map[string]rocketmq.TLSFiles{
		"a server needs one": {CAFile: good.CAFile},
		"are for clients":    {CertFile: good.CertFile, KeyFile: good.KeyFile, InsecureSkipVerify: true},
	} {
		if _, err := broker.Start(broker.Config{TLSFiles: files}); !errors.Is(err, rocketmq.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestClientsShareConnectionsWhileTheirTLSFilesHaveTheSameContents(t *testing.T) {
	files := newTLSFiles(t)
	cluster := brokertest.Start(t, broker.Config{TLSFiles: files, Users: []broker.User{{AccessKey: "app", SecretKey: "secret", Admin: true}}})
	var dials atomic.Int32
	cc := rocketmq.ClientConfig{
		NamesrvAddr: cluster.NamesrvAddr(), Connections: new(rocketmq.Connections),
		TLSFiles: files, StaticCredentials: rocketmq.Credentials{AccessKey: "app", SecretKey: "secret"},
		Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
			dials.Add(1)
			return new(net.Dialer).DialContext(ctx, network, addr)
		},
	}
	for _, cc.TLSFiles.CAFile = range []string{files.CAFile, files.CAFile, writeFile(t, read(t, files.CAFile))} {
		if err := send(t, cc); err != nil || dials.Load() != 2 {
			t.Fatalf("after %d dials, where the name server and the broker need one each: %v", dials.Load(), err)
		}
	}

	if err := os.WriteFile(cc.TLSFiles.CAFile, []byte(read(t, newTLSFiles(t).CAFile)), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, refused := errors.AsType[*tls.CertificateVerificationError](send(t, cc)); !refused {
		t.Error("a client that trusts another authority used the others' connections")
	}
}

func FuzzTLSSection(f *testing.F) {
	for _, seed := range []string{`true`, `null`, `{}`, `{"cafile": "a", "enabled": false}`, `{"ca": 1}`, `[]`, `1E909`, `{"cafile": 1E909}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var files rocketmq.TLSFiles
		if err := files.UnmarshalJSON(data); err != nil && !errors.Is(err, rocketmq.ErrInvalid) {
			t.Errorf("%q: %v", data, err)
		}
	})
}

package console_test

import (
	"bufio"
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

var commandDir string

func TestMain(m *testing.M) { testcluster.Main(m, func() { _ = os.RemoveAll(commandDir) }) }

var buildCommand = sync.OnceValue(func() (err error) {
	if commandDir, err = os.MkdirTemp("", "rocketmq-command-"); err != nil {
		return err
	}
	if out, err := exec.Command("go", "-C", "../..", "build", "-o", commandDir, "./cmd/rocketmq").CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, out)
	}
	return nil
})

// site is the clients of one test, in a namespace of their own, so that the console lists nothing of other tests.
type site struct {
	*testcluster.Cluster
	t        *testing.T
	config   rocketmq.ClientConfig
	admin    *admin.Admin
	producer *producer.Producer
}

func onSite(t *testing.T, spec testcluster.Spec, test func(t *testing.T, s *site)) {
	spec.Sockets = true
	testcluster.Run(t, spec, func(t *testing.T, c *testcluster.Cluster) {
		if c.Is4x() && !c.IsReal() {
			t.Skip("a browser is costly, and the behaviour suite has these pages on RocketMQ 4")
		}
		s := &site{Cluster: c, t: t, config: c.ClientConfig()}
		s.config.Namespace, s.config.RequestTimeout = c.Name("ns"), 30*time.Second
		var err error
		s.admin, err = admin.New(admin.Config{ClientConfig: s.config})
		must(t, err)
		defer s.admin.Close()
		s.producer, err = producer.New(producer.Config{ClientConfig: s.config})
		must(t, err)
		defer s.producer.Shutdown(t.Context())
		test(t, s)
	})
}

func (s *site) wire(name string) string { return s.config.Namespace + "%" + name }

func (s *site) createTopic(name string, brokers ...string) {
	s.CreateTopic(s.wire(name), 1, brokers...)
}

func (s *site) createGroup(name string) {
	s.t.Helper()
	_, err := s.admin.CreateGroup(s.t.Context(), name)
	must(s.t, err)
}

// send stores a message on broker-a.
func (s *site) send(topic, key, body string) rocketmq.SendResult {
	s.t.Helper()
	sent, err := s.producer.To(rocketmq.Queue{Topic: topic, Broker: "broker-a"}).
		Send(s.t.Context(), &rocketmq.Message{Topic: topic, Tag: "paid", Keys: []string{key}, Body: []byte(body)})
	must(s.t, err)
	s.AwaitIndex()
	return sent
}

func (s *site) committed(group, topic string) (sum int64) {
	for _, offset := range s.Committed(s.wire(group), s.wire(topic)) {
		sum += offset
	}
	return sum
}

// consume starts a member, and returns what stops it.
func (s *site) consume(config consumer.PushConfig, topic string, filter consumer.Filter, handle consumer.Handler) (stop func()) {
	s.t.Helper()
	config.ClientConfig, config.ConsumeFromWhere = s.config, consumer.FromFirstOffset
	member, err := consumer.NewPush(config)
	must(s.t, err)
	stop = func() { _ = member.Shutdown(context.Background()) } // it fails if a broker is frozen
	s.t.Cleanup(stop)
	must(s.t, member.Subscribe(topic, filter, handle))
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	must(s.t, member.Start(ctx))
	return stop
}

// billing is a group that gives up on each message the first time that it sees it, and takes it when it is resent.
type billing struct {
	stop   func()
	seen   sync.Map
	resent atomic.Int64
}

func (s *site) startBilling(group, topic string) *billing {
	s.t.Helper()
	b := new(billing)
	b.stop = s.consume(consumer.PushConfig{Group: group}, topic, consumer.Tags(), func(_ context.Context, d *rocketmq.Delivery) error {
		if _, again := b.seen.LoadOrStore(d.ID, true); !again {
			return consumer.DeadLetter(errors.New("not an order"))
		}
		b.resent.Add(1)
		return nil
	})
	return b
}

func (s *site) awaitDeadLetters(group string, want int) {
	s.t.Helper()
	s.Eventually("the dead letters", func() bool {
		page, _ := s.admin.DeadLetterPage(s.t.Context(), group, admin.PageQuery{})
		return len(page.Messages) == want
	})
	s.AwaitIndex()
}

// startConsole runs "rocketmq console" in UTC, and returns its URL.
func (s *site) startConsole(flags ...string) string {
	t := s.t
	must(t, buildCommand())
	args := []string{"console", "--json", "--port=0", "--sample=500ms", "--timeout=30s", "--namesrv", s.config.NamesrvAddr, "--namespace", s.config.Namespace}
	cmd := exec.CommandContext(t.Context(), filepath.Join(commandDir, "rocketmq"), append(args, flags...)...)
	cmd.Env, cmd.Stderr = append(s.secrets(), "TZ=UTC"), t.Output()
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	var started struct{ Console string }
	must(t, json.NewDecoder(bufio.NewReader(stdout)).Decode(&started))
	return started.Console
}

// secrets are the variables by which the command reaches a secure cluster.
func (s *site) secrets() []string {
	if s.config.TLS == nil {
		return nil
	}
	file := func(content []byte) string {
		path := filepath.Join(s.t.TempDir(), "file.pem")
		must(s.t, os.WriteFile(path, content, 0o600))
		return path
	}
	certificate := s.config.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	must(s.t, err)
	account, err := s.config.Credentials.Credentials(s.t.Context())
	must(s.t, err)
	return []string{
		"ROCKETMQ_ACCESS_KEY=" + account.AccessKey, "ROCKETMQ_SECRET_KEY=" + account.SecretKey,
		"ROCKETMQ_TLS_CA=" + file([]byte(s.AuthorityPEM())),
		"ROCKETMQ_TLS_CERT=" + file(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})),
		"ROCKETMQ_TLS_KEY=" + file(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}
}

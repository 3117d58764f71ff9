// Package session is one client's dealings with a cluster: its connections, its
// routes and its group membership. Producers, consumers and the admin client
// each own one.
//
// Its callers speak of topics and groups without the namespace. The typed
// requests here add it; a caller that builds a request itself uses Namespace.
package session

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/sirupsen/logrus"
	logrusslog "github.com/sirupsen/logrus/hooks/slog"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/delivery"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/namesrv"
	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// idSuffix marks the members of a group that run this module, and so keep its hand-over rules.
const idSuffix = "@rmqgo"

// IsOurs reports whether a client id belongs to a client of this module.
func IsOurs(clientID string) bool { return strings.HasSuffix(clientID, idSuffix) }

// Owner is the client that a session serves. Any function may be nil.
type Owner struct {
	// Group labels the log and the events.
	Group string

	// Serve answers a request from the named broker, in a goroutine of its own.
	// The response to a one-way request is dropped. ctx ends at Close.
	Serve func(ctx context.Context, broker string, request remote.Command) remote.Command

	// RouteChanged is told of a new or changed route. It must not block.
	RouteChanged func(topic string)

	// Joined is told of the first heartbeat on each new connection. It must not block.
	Joined func(broker string)
}

// Session is safe for concurrent use. It starts goroutines only once it is used.
type Session struct {
	// Config has its defaults filled in, and a ClientID as brokers see it.
	Config    rocketmq.ClientConfig
	Namespace names.Namespace
	Log       *slog.Logger
	Decoder   *delivery.Decoder

	owner        Owner
	source       namesrv.Source
	ctx          context.Context // ends at Close
	cancel       context.CancelFunc
	tasks        sync.WaitGroup
	flights      singleflight.Group
	offsetTables sync.Map // offsetTableKey → *offsetTable
	serving      *semaphore.Weighted

	startRefresher sync.Once
	wakeRefresher  wakeup.Signal
	startPoller    sync.Once

	mu          sync.RWMutex
	nameServers []string // the one that answered last comes first
	proxy       string   // the address of one of them, if they are proxies
	links       map[string]*link
	brokers     map[string]remote.BrokerData // by name, as last seen in any route
	topics      map[string]*watchedTopic
	membership  *membership
	reported    map[failure]bool
	reportedAt  time.Time
}

// New checks cc. It does no I/O.
func New(cc rocketmq.ClientConfig, owner Owner) (*Session, error) {
	if err := check(cc); err != nil {
		return nil, err
	}
	source, err := namesrv.Find(cc)
	if err != nil {
		return nil, err
	}
	cc = withDefaults(cc)
	s := &Session{
		Config:        cc,
		Namespace:     names.Namespace(cc.Namespace),
		Log:           cc.Logger,
		Decoder:       delivery.NewDecoder(names.Namespace(cc.Namespace), cc.MaxInflatedSize),
		owner:         owner,
		source:        source,
		serving:       semaphore.NewWeighted(maxServedBytes),
		wakeRefresher: wakeup.New(),
		nameServers:   shuffled(source.Addrs),
		links:         map[string]*link{},
		brokers:       map[string]remote.BrokerData{},
		topics:        map[string]*watchedTopic{},
		reported:      map[failure]bool{},
	}
	if owner.Group != "" {
		s.Log = s.Log.With("group", owner.Group)
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s, nil
}

func check(cc rocketmq.ClientConfig) error {
	invalid := func(field, reason string) error { return &rocketmq.InvalidError{Field: field, Reason: reason} }
	for _, d := range []struct {
		field        string
		value, limit time.Duration
	}{
		{"RequestTimeout", cc.RequestTimeout, time.Hour},
		{"PollNameServerInterval", cc.PollNameServerInterval, 24 * time.Hour},
		{"HeartbeatBrokerInterval", cc.HeartbeatBrokerInterval, time.Minute},
	} {
		// The lower limit catches Java's milliseconds written as a bare number.
		if d.value != 0 && (d.value < time.Millisecond || d.value > d.limit) {
			return invalid(d.field, fmt.Sprintf("it is %v, and must be between 1ms and %v", d.value, d.limit))
		}
	}
	switch {
	case cc.MaxInflatedSize < 0 || cc.MaxInflatedSize > 1<<30:
		return invalid("MaxInflatedSize", "it must be between 0 and 1 GiB")
	case len(cc.ClientID) > 200 || strings.ContainsFunc(cc.ClientID, unicode.IsControl):
		return invalid("ClientID", "it must have at most 200 bytes and no control characters")
	}
	if err := checkCredentials(cc.Credentials); err != nil {
		return err
	}
	return names.Namespace(strings.TrimSpace(cc.Namespace)).Check()
}

func withDefaults(cc rocketmq.ClientConfig) rocketmq.ClientConfig {
	cc.Namespace = strings.TrimSpace(cc.Namespace)
	cc.RequestTimeout = cmp.Or(cc.RequestTimeout, 3*time.Second)
	cc.PollNameServerInterval = cmp.Or(cc.PollNameServerInterval, 30*time.Second)
	cc.HeartbeatBrokerInterval = cmp.Or(cc.HeartbeatBrokerInterval, 30*time.Second)
	cc.Hooks = slices.Clone(cc.Hooks)
	if cc.ClientID = strings.TrimSpace(cc.ClientID); cc.ClientID == "" {
		host, _ := os.Hostname() // only a label: the random part makes the id unique
		cc.ClientID = fmt.Sprintf("%s@%d#%s", host, os.Getpid(), rand.Text()[:10])
	}
	cc.ClientID += idSuffix
	if cc.Dial == nil {
		cc.Dial = new(net.Dialer).DialContext
	}
	cc.Logger = LoggerOrDefault(cc.Logger)
	return cc
}

// LoggerOrDefault returns log, or logrus's standard logger for nil.
func LoggerOrDefault(log *slog.Logger) *slog.Logger {
	if log == nil {
		return slog.New(logrusslog.NewHandler(logrus.StandardLogger(), nil))
	}
	return log
}

// Go runs task in a goroutine that Close waits for. Its context ends at Close,
// after which Go runs nothing and returns false.
func (s *Session) Go(task func(ctx context.Context)) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.goLocked(task)
}

func (s *Session) goLocked(task func(ctx context.Context)) bool {
	if s.ctx.Err() != nil {
		return false
	}
	s.tasks.Go(func() { task(s.ctx) })
	return true
}

// shared runs one job for all the callers that want the same key at the same
// time. The job belongs to the session, so one caller's ctx cannot fail the others.
func shared[T any](ctx context.Context, s *Session, key string, job func(ctx context.Context) (T, error)) (T, error) {
	var none T
	outcome := s.flights.DoChan(key, func() (value any, err error) {
		done := make(chan struct{})
		if !s.Go(func(ctx context.Context) { defer close(done); value, err = job(ctx) }) {
			return none, rocketmq.ErrClosed
		}
		<-done
		return value, err
	})
	select {
	case result := <-outcome:
		return result.Val.(T), result.Err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// Close ends every connection, and with them any membership, and waits for the session's goroutines.
func (s *Session) Close() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.tasks.Wait()
}

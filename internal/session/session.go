// Package session is one client's use of a cluster: its requests, the routes that
// it watches, its group and its reports. Producers, consumers and the admin client
// each own one. What several of them can share is in package cluster.
//
// Its callers speak of topics and groups without the namespace. The typed
// requests here add it; a caller that builds a request itself uses Namespace.
package session

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/cluster"
	"github.com/rocketmqgo/rocketmq-go/internal/delivery"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/task"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// maxServedBytes bounds the brokers' requests that one client serves at once.
// Each counts as at least minServedBytes, which bounds their number too.
const maxServedBytes, minServedBytes = 64 << 20, 16 << 10

// Owner is the client that a session serves. Any function may be nil, but a
// session can join Group only if it has Serve.
type Owner struct {
	// Group is the group that the session may join. It labels the log and the events.
	Group string

	// Producer says that Group is a producer group.
	Producer bool

	// AllZones overrides ZoneMode, for a client that must see every broker.
	AllZones bool

	// Serve answers a request from the named broker, in a goroutine of its own.
	// Offset resets come one at a time, in the order of their arrival.
	// The response to a one-way request is dropped. ctx ends at Close.
	Serve func(ctx context.Context, broker string, request remote.Command) remote.Command

	// RouteChanged is told of a new or changed route, and so of a new master. It must not block.
	RouteChanged func(topic string)

	// Joined is told of the first heartbeat on each new connection, and to each new master. It must not block.
	Joined func(broker string)
}

func (o Owner) role() cluster.Role {
	switch {
	case o.Producer:
		return cluster.Producer
	case o.Serve != nil:
		return cluster.Consumer
	default:
		return cluster.Visitor
	}
}

// Session puts the parts together, and owns their lifetime. It is safe for concurrent use.
// It starts goroutines only once it is used.
type Session struct {
	// Config has its defaults filled in, and the client's plain id as its ClientID.
	Config    rocketmq.ClientConfig
	Namespace names.Namespace
	Log       *slog.Logger
	Decoder   *delivery.Decoder

	*Caller
	*Routes
	*Queues
	*Groups
	*Reporter

	handle   *handle
	owner    Owner
	released atomic.Bool
	tasks    *task.Group
	serving  *semaphore.Weighted
	resets   task.Sequence
}

// New checks cc. It reads the TLS files, and does not connect.
func New(cc rocketmq.ClientConfig, owner Owner) (*Session, error) {
	config, err := complete(cc)
	if err != nil {
		return nil, err
	}
	config.ZoneMode = config.ZoneMode && !owner.AllZones
	cc = config.ClientConfig
	s := &Session{
		Config:    cc,
		Namespace: names.Namespace(cc.Namespace),
		Log:       cc.Logger,
		Decoder:   delivery.NewDecoder(names.Namespace(cc.Namespace), cc.MaxInflatedSize),
		owner:     owner,
		tasks:     task.NewGroup(),
		serving:   semaphore.NewWeighted(maxServedBytes),
	}
	s.Decoder.NamespaceV2 = cc.NamespaceV2
	if owner.Group != "" {
		s.Log = s.Log.With("group", owner.Group)
	}
	s.Reporter = &Reporter{group: owner.Group, log: s.Log, hooks: cc.Hooks, tasks: s.tasks}
	client := &cluster.Client{
		Role: owner.role(), Group: s.Namespace.Wrap(owner.Group), CorrelationPrefix: rand.Text()[:10], Context: s.tasks.Context(),
		Serve: s.serve, RouteChanged: s.whileOpen(owner.RouteChanged), Joined: s.whileOpen(owner.Joined), Failed: s.reportForCluster,
	}
	reservation := cluster.PoolOf(cc.Connections).Reserve(config, client)
	s.Config.ClientID = client.ID
	s.handle = &handle{config: s.Config, namespace: s.Namespace, client: client, reservation: reservation}
	s.Caller, s.Routes = &Caller{handle: s.handle}, &Routes{handle: s.handle}
	s.Queues = &Queues{handle: s.handle, caller: s.Caller, routes: s.Routes}
	s.Groups = &Groups{handle: s.handle, caller: s.Caller, queues: s.Queues}
	return s, nil
}

// NewCorrelationID returns the id for a request, by which its reply finds this session.
func (s *Session) NewCorrelationID() string { return s.handle.client.CorrelationPrefix + rand.Text() }

// whileOpen wraps one of the owner's functions so that it never runs after Close, though the cluster lives on.
func (s *Session) whileOpen(tell func(string)) func(string) {
	return func(name string) {
		if tell != nil {
			s.tasks.Do(func(context.Context) { tell(name) })
		}
	}
}

// serve runs on the connection's reader, which must go on reading the
// responses that the owner's own requests wait for.
func (s *Session) serve(l *cluster.Link, request remote.Command) {
	weight := int64(max(len(request.Body), minServedBytes))
	if !s.serving.TryAcquire(weight) {
		s.reportForCluster("serving a broker's request", errTooManyRequests)
		return
	}
	serve := func(ctx context.Context) {
		defer s.serving.Release(weight)
		response := s.owner.Serve(ctx, s.handle.cluster().Brokers.NameAt(l.Addr), request)
		l.Reply(ctx, request, response, s.Config.RequestTimeout)
	}
	if request.Code == remote.ResetConsumerOffset { // an earlier reset must not undo a later one
		s.resets.Go(s.tasks, serve)
	} else {
		s.Go(serve)
	}
}

var errTooManyRequests = errors.New("it was dropped, as too many are being served")

// Go runs task in a goroutine that Close waits for. Its context ends at Close,
// after which Go runs nothing and returns false.
func (s *Session) Go(task func(ctx context.Context)) bool { return s.tasks.Go(task) }

// Forget stops watching a topic, unless it is pinned.
func (s *Session) Forget(topic string) {
	s.forget(topic)
	s.dropUnwatchedTables()
}

// Align is [cluster.Cluster.Align].
func (s *Session) Align(wait time.Duration) time.Duration { return s.handle.cluster().Align(wait) }

// ForgetLater is Forget after IdleTopicLife, for a caller that looks the topic up again if it needs to.
func (s *Session) ForgetLater(topic string) {
	s.Go(func(ctx context.Context) {
		backoff.Sleep(ctx, IdleTopicLife)
		s.Forget(topic)
	})
}

// Close fails the session's requests, ends its watches and any membership, and waits
// for its goroutines. The connections end too, unless another client uses them.
func (s *Session) Close() {
	s.tasks.Stop()
	if !s.released.Swap(true) {
		s.handle.reservation.Release()
	}
	s.tasks.Wait()
}

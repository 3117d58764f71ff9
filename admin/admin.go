// Package admin manages a RocketMQ cluster. Make an [Admin] with [New], and
// close it when you are done. With it you can:
//
//   - describe brokers, topics and groups: [Admin.Brokers], [Admin.Topic], [Admin.Group]
//   - create and delete topics and groups: [Admin.CreateTopic], [Admin.CreateGroup]
//   - find and read messages: [Admin.FindByKey], [Admin.FindByID], [Admin.Browse]
//   - learn what happened to a message: [Admin.Timelines]
//   - replay, skip and resend messages: [Admin.ResetOffsets], [Admin.Resend]
//   - drain brokers, and change settings and users: see [Plan]
//
// Most calls ask several brokers at once. If some of them fail, or do not answer
// within RequestTimeout, the call returns the results of the others and an error
// that matches [ErrPartial]. A call that only reads never moves a group's offsets
// or creates a group.
//
// A rate (TPS) is messages a second over the last minute, as the brokers count
// them. A time that is not known is the zero time.
package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
)

// Match these with errors.Is.
var (
	// ErrPartial means that some nodes did their part and others did not. The
	// result that comes with it is usable, and the error is a [*NodesError].
	ErrPartial = errors.New("rocketmq: partial result")
	// ErrMessageNotFound means that no broker has a message with that id.
	ErrMessageNotFound = errors.New("rocketmq: message not found")
	// ErrGroupOnline means that a group still has members.
	ErrGroupOnline = errors.New("rocketmq: the consumer group has members")
)

// Config sets up an Admin. The zero value of a field means its default.
type Config struct {
	rocketmq.ClientConfig `koanf:",squash" mapstructure:",squash" yaml:",inline"`

	// Cluster confines every call to the brokers with this brokerClusterName.
	// Default: all that the name servers know.
	Cluster string

	// TraceTopic is where [Admin.Timelines] and [Admin.Track] read the message
	// trace, besides RocketMQ's own topic for it. It need not exist.
	TraceTopic string
}

// Admin is safe for concurrent use.
type Admin struct {
	session *session.Session
	calls   *runningCalls

	*clusterAdmin
	*topicAdmin
	*groupAdmin
	*resetAdmin
	*messageAdmin
	*deadLetterAdmin

	// These make plans, and planAdmin applies them.
	*drainAdmin
	*settingsAdmin
	*topicUpdater
	*groupUpdater
	*userAdmin
	*planAdmin
}

// runningCalls counts the calls that Shutdown waits for.
type runningCalls struct {
	mu    sync.Mutex
	count int
	idle  chan struct{} // closed when count falls to 0
}

// New checks config. The Admin connects when it is first used.
func New(config Config) (*Admin, error) {
	s, err := session.New(config.ClientConfig, session.Owner{AllZones: true})
	if err != nil {
		return nil, err
	}
	a := &Admin{session: s, calls: new(runningCalls)}
	client := &brokerClient{session: s, namespace: s.Namespace, cluster: strings.TrimSpace(config.Cluster), runningCalls: a.calls}
	pops := &popReader{brokerClient: client}
	a.clusterAdmin = &clusterAdmin{brokerClient: client}
	a.topicAdmin = &topicAdmin{brokerClient: client}
	a.groupAdmin = &groupAdmin{brokerClient: client, pops: pops, topics: a.topicAdmin}
	a.resetAdmin = &resetAdmin{brokerClient: client, groups: a.groupAdmin}
	a.messageAdmin = &messageAdmin{brokerClient: client, pops: pops, topics: a.topicAdmin, traceTopic: strings.TrimSpace(config.TraceTopic)}
	a.deadLetterAdmin = &deadLetterAdmin{brokerClient: client, groups: a.groupAdmin, messages: a.messageAdmin, pops: pops}
	a.drainAdmin = &drainAdmin{brokerClient: client}
	a.settingsAdmin = &settingsAdmin{brokerClient: client}
	a.topicUpdater = &topicUpdater{brokerClient: client}
	a.groupUpdater = &groupUpdater{brokerClient: client, groups: a.groupAdmin}
	a.userAdmin = &userAdmin{brokerClient: client}
	a.planAdmin = &planAdmin{runningCalls: a.calls}
	return a, nil
}

// Close ends the connections at once, and with them any running call. Later
// calls fail with [rocketmq.ErrClosed]. It may be called again.
func (a *Admin) Close() { a.session.Close() }

// Shutdown lets the running calls finish, for as long as ctx lasts, and then closes.
func (a *Admin) Shutdown(ctx context.Context) error {
	defer a.Close()
	a.calls.mu.Lock()
	idle, running := a.calls.idle, a.calls.count > 0
	a.calls.mu.Unlock()
	if !running {
		return nil
	}
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("rocketmq: admin calls were cut short: %w", ctx.Err())
	}
}

// running makes Shutdown wait until done is called.
func (c *runningCalls) running() (done func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.count++; c.count == 1 {
		c.idle = make(chan struct{})
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.count--; c.count == 0 {
			close(c.idle)
		}
	}
}

// required is all that is asked of a name that should exist already: old
// brokers and other clients allow names that we would not create.
func required(field, value string) error {
	if value == "" {
		return invalid.Fieldf(field, "it is empty")
	}
	return nil
}

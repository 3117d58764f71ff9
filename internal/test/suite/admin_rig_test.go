package suite_test

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// desk is a rig with an admin client.
type desk struct {
	*rig
	admin *admin.Admin
	ctx   context.Context
}

// newDesk gives the topic that many queues on each broker.
func newDesk(t *testing.T, c *testcluster.Cluster, queues int) *desk {
	d := &desk{rig: newRig(t, c, queues, c.Brokers()...), ctx: t.Context()}
	d.admin = d.newAdmin(admin.Config{ClientConfig: c.AdminConfig()})
	return d
}

func atDesk(t *testing.T, queues int, test func(t *testing.T, d *desk)) {
	atDeskOn(t, testcluster.Spec{}, queues, test)
}

func atDeskOn(t *testing.T, spec testcluster.Spec, queues int, test func(t *testing.T, d *desk)) {
	testcluster.Run(t, spec, func(t *testing.T, c *testcluster.Cluster) { test(t, newDesk(t, c, queues)) })
}

// listsEverything is for a test that describes all topics or groups. Beside another test's
// half-made static topic, that would rightly be reported as incomplete.
var listsEverything = testcluster.Spec{Exclusive: true}

func (d *desk) newAdmin(config admin.Config) *admin.Admin {
	d.t.Helper()
	config.RequestTimeout = cmp.Or(config.RequestTimeout, 30*time.Second) // real brokers share their cores with the other tests
	a, err := admin.New(config)
	d.must(err)
	d.t.Cleanup(a.Close)
	return a
}

// tapped returns an admin whose requests pass through f.
func (d *desk) tapped(config admin.Config, f testcluster.TapFunc) *admin.Admin {
	timeout := config.RequestTimeout
	config.ClientConfig = d.AdminConfig()
	config.RequestTimeout = timeout
	d.Tap(&config.ClientConfig, f)
	return d.newAdmin(config)
}

func (d *desk) createGroup() {
	d.t.Helper()
	_, err := d.admin.CreateGroup(d.ctx, d.group)
	d.must(err)
}

func (d *desk) describeGroup() admin.Group {
	d.t.Helper()
	g, err := d.admin.Group(d.ctx, d.group)
	d.must(err)
	return g
}

func (d *desk) commit(q rocketmq.Queue, offset int64) {
	d.t.Helper()
	header := remote.UpdateOffsetHeader{Group: d.group, Topic: q.Topic, QueueID: q.ID, Offset: offset}
	if response := d.Call(q.Broker, remote.Command{Code: remote.UpdateConsumerOffset, Header: header}); response.Code != remote.Success {
		d.t.Fatalf("commit: %d %s", response.Code, response.Remark)
	}
}

func (d *desk) queueOnB(id int) rocketmq.Queue {
	return rocketmq.Queue{Topic: d.topic, Broker: "broker-b", ID: id}
}

// moment returns a time that is later than all messages so far, and nearer to them than to any that follow.
func (d *desk) moment() time.Time {
	time.Sleep(5 * time.Millisecond)
	defer time.Sleep(300 * time.Millisecond)
	return time.Now()
}

// deadLetters has the group give up on n new messages.
func (d *desk) deadLetters(n int, edits ...func(i int, m *rocketmq.Message)) (bodies []string) {
	d.t.Helper()
	config := d.config()
	config.MaxReconsumeTimes = consumer.NoRetries
	member := d.start(config, func(context.Context, *rocketmq.Delivery) error { return context.DeadlineExceeded })
	bodies = d.send(n, edits...)
	d.awaitDeadLetters(bodies...)
	d.awaitCommitted(n)
	d.stop(member)
	d.Eventually("the route to the dead letters", func() bool {
		topic, _ := d.admin.Topic(d.ctx, admin.DeadLetterTopic(d.group))
		return topic.Messages == int64(n)
	})
	return bodies
}

func (d *desk) all(messages iter.Seq2[*admin.Message, error]) (all []*admin.Message) {
	d.t.Helper()
	for m, err := range messages {
		d.must(err)
		all = append(all, m)
	}
	return all
}

// findByID waits for the index, which a real broker writes a moment after it has answered.
func (d *desk) findByID(topic, id string) (found []*admin.Message) {
	d.t.Helper()
	d.AwaitIndex() // a message's keys are indexed after its id
	d.Eventually("the message "+id, func() bool {
		found, _ = d.admin.FindByID(d.ctx, topic, id)
		return len(found) > 0
	})
	return found
}

func (d *desk) wantInOrder(what string, messages []*admin.Message, want ...[]string) {
	d.t.Helper()
	if got, want := storedBodies(messages), slices.Concat(want...); !slices.Equal(got, want) {
		d.t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func storedBodies(messages []*admin.Message) (bodies []string) {
	for _, m := range messages {
		bodies = append(bodies, string(m.Body))
	}
	return bodies
}

// outcomes renders results as "node ok" or "node failed".
func outcomes(results []admin.Result) string {
	var parts []string
	for _, r := range results {
		parts = append(parts, r.Node+map[bool]string{true: " ok", false: " failed"}[r.Err == nil])
	}
	return strings.Join(parts, ", ")
}

package admin_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/interop/internal/javapeer"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newAdmin(t *testing.T, c *testcluster.Cluster) *admin.Admin {
	config := admin.Config{ClientConfig: c.AdminConfig()}
	config.RequestTimeout = 30 * time.Second
	a, err := admin.New(config)
	check(t, err)
	t.Cleanup(a.Close)
	return a
}

// agree compares our rows with some columns of those lines of the Java tool that begin with a prefix.
func agree(t *testing.T, ours []string, printed, prefix string, from, to int) {
	t.Helper()
	var theirs []string
	for line := range strings.Lines(printed) {
		if cells := strings.Fields(line); strings.HasPrefix(line, prefix) && len(cells) >= to {
			theirs = append(theirs, strings.Join(cells[from:to], " "))
		}
	}
	slices.Sort(ours)
	if slices.Sort(theirs); len(ours) == 0 || !slices.Equal(ours, theirs) {
		t.Errorf("we list %q, and the Java tool:\n%s", ours, printed)
	}
}

func TestListingsAgreeWithTheJavaTool(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Sockets: true}, func(t *testing.T, c *testcluster.Cluster) {
		ctx, a, topic, group := t.Context(), newAdmin(t, c), c.Topic(2), c.Group()
		mqadmin := c.JavaAdmin // of the cluster's own release
		if !c.IsReal() {
			if c.Is4x() {
				t.Skip("the peer's tool is of RocketMQ 5, and makes requests that 4 does not know")
			}
			mqadmin = func(args ...string) string { return javapeer.Admin(t, c.AdminConfig(), args...) }
		}
		p, err := producer.New(producer.Config{ClientConfig: c.ClientConfig()})
		check(t, err)
		defer p.Shutdown(ctx)
		for i := range 30 {
			_, err := p.Send(ctx, &rocketmq.Message{Topic: topic, ID: fmt.Sprintf("ABCD%028d", i), Keys: []string{fmt.Sprint("key-", i%2)}, Body: []byte("paid")})
			check(t, err)
		}
		c.AwaitIndex()
		c.UpdateGroup(group, func(*remote.GroupConfig) {})
		c.CreateTopic("%RETRY%"+group, 1) // the tool finds a group's brokers by its route
		for _, broker := range c.Brokers() {
			c.Call(broker, remote.Command{Code: remote.UpdateConsumerOffset, Header: remote.UpdateOffsetHeader{Group: group, Topic: topic, Offset: 1}})
		}

		topics, err := a.DescribeTopics(ctx, topic)
		check(t, err)
		var extents, progress, matches, brokers []string
		for _, q := range topics[0].Queues {
			extents = append(extents, fmt.Sprint(q.Queue.Broker, " ", q.Queue.ID, q.MinOffset, q.MaxOffset))
		}
		agree(t, extents, mqadmin("topicStatus", "-t", topic), "broker-", 0, 4)

		groups, err := a.DescribeGroups(ctx, group)
		check(t, err)
		for _, q := range groups[0].Queues {
			progress = append(progress, fmt.Sprint(q.Queue.Broker, " ", q.Queue.ID, q.BrokerOffset, q.ConsumerOffset, q.Lag))
		}
		lags, err := a.GroupLags(ctx)
		check(t, err)
		printed := mqadmin("consumerProgress", "-g", group)
		agree(t, progress, printed, topic, 1, 6)
		if !strings.Contains(printed, fmt.Sprintf("Diff Total: %d\n", lags[group])) {
			t.Errorf("the lag is %d, and the Java tool says:\n%s", lags[group], printed)
		}

		found, err := a.FindByKey(ctx, topic, "key-1")
		check(t, err)
		for _, m := range found {
			matches = append(matches, fmt.Sprint(m.ID, " ", m.Queue.ID, m.QueueOffset))
		}
		agree(t, matches, mqadmin("queryMsgByKey", "-t", topic, "-k", "key-1"), "ABCD", 0, 3)

		described, err := a.Brokers(ctx)
		check(t, err)
		for _, b := range described {
			brokers = append(brokers, fmt.Sprint(b.Name, " ", b.Nodes[0].ID, " ", b.Nodes[0].Addr))
		}
		agree(t, brokers, mqadmin("clusterList"), described[0].Cluster, 1, 4)
	})
}

func TestAdminShowsEachMessageOfAJavaBatch(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Sockets: true}, func(t *testing.T, c *testcluster.Cluster) {
		topic, a := c.BatchTopic(1, "broker-a"), newAdmin(t, c)
		var batch []*rocketmq.Message
		for i := range 5 {
			batch = append(batch, &rocketmq.Message{Topic: topic, Keys: []string{fmt.Sprint("key-", i)}, Body: fmt.Append(nil, "body-", i)})
		}
		_, err := javapeer.NewProducer(t, c.ClientConfig(), javapeer.ProducerConfig{Group: c.Name("producer")}).SendBatch(batch...)
		check(t, err)
		if records := c.Read(topic); len(records) != 1 {
			t.Fatalf("the broker made %d records of the batch", len(records))
		}
		page, err := a.BrowsePage(t.Context(), topic, admin.PageQuery{})
		if err != nil || !slices.EqualFunc(page.Messages, batch, func(got *admin.Message, sent *rocketmq.Message) bool {
			return string(got.Body) == string(sent.Body) && slices.Equal(got.Keys, sent.Keys)
		}) {
			t.Fatalf("%+v, %v", page.Messages, err)
		}
		if found, err := a.FindByID(t.Context(), topic, page.Messages[3].ID); err != nil || len(found) != 1 || string(found[0].Body) != "body-3" {
			t.Errorf("%+v, %v", found, err)
		}
	})
}

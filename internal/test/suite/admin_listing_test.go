package suite_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// reshape gives the topic other queues or permissions on a broker.
func (d *desk) reshape(broker string, readQueues, writeQueues, perm int) {
	d.t.Helper()
	d.Eventually("the route to show the topic's new shape", func() bool {
		d.Call(broker, remote.Command{Code: remote.CreateTopic, Header: remote.CreateTopicHeader{
			Topic: d.topic, DefaultTopic: "TBW102", FilterType: "SINGLE_TAG", ReadQueues: readQueues, WriteQueues: writeQueues, Perm: perm,
		}})
		var route remote.TopicRoute
		d.must(remote.Unmarshal(d.Call("namesrv", remote.Command{Code: remote.GetRoute, Header: remote.TopicHeader{Topic: d.topic}}).Body, &route))
		return slices.ContainsFunc(route.Queues, func(share remote.QueueData) bool {
			return share.Broker == broker && share.ReadQueues == readQueues && share.WriteQueues == writeQueues && share.Perm == perm
		})
	})
}

// browse returns what Browse yields, and the error that it ends with.
func (d *desk) browse(span admin.Span) (messages []*admin.Message, failure error) {
	for m, err := range d.admin.Browse(d.ctx, d.topic, span) {
		if failure = err; err == nil {
			messages = append(messages, m)
		}
	}
	return messages, failure
}

func (d *desk) wantIncomplete(what string, err error, reason string) {
	d.t.Helper()
	if !errors.Is(err, admin.ErrPartial) || !errors.Is(err, admin.ErrIncomplete) || !strings.Contains(err.Error(), reason) {
		d.t.Errorf("%s ended with %v, and should say %q", what, err, reason)
	}
}

func TestAdminListsQueuesThatCanOnlyBeRead(t *testing.T) {
	atDesk(t, 8, func(t *testing.T, d *desk) {
		sent := d.sendToEach(7, 10)
		from := d.moment()
		last := d.sendTo(d.queue(7), 10)
		d.createGroup()
		d.commit(d.queue(0), 10)
		d.reshape("broker-a", 8, 2, remote.PermRead|remote.PermWrite)

		d.wantSame("all", storedBodies(d.all(d.admin.Browse(d.ctx, d.topic, admin.Span{}))), slices.Concat(sent, last))
		d.wantInOrder("from", d.all(d.admin.Browse(d.ctx, d.topic, admin.Span{From: from})), last)
		d.wantInOrder("the newest page", d.page(admin.PageQuery{Size: 10}).Messages, last)
		topic, err := d.admin.Topic(d.ctx, d.topic)
		if err != nil || topic.Messages != 80 || len(topic.Queues) != 16 || !topic.LastStored.After(from) {
			t.Errorf("%+v, %v", topic, err)
		}
		if lag := d.describeGroup().Lag; lag != 70 {
			t.Errorf("the lag is %d", lag)
		}

		d.reshape("broker-a", 8, 0, remote.PermRead)
		if all := d.all(d.admin.Browse(d.ctx, d.topic, admin.Span{})); len(all) != 80 {
			t.Errorf("a broker that takes no more shows %d", len(all))
		}
	})
}

func TestAdminSaysThatQueuesAreClosedToReading(t *testing.T) {
	atDesk(t, 2, func(t *testing.T, d *desk) {
		onB, inFirst := d.sendTo(d.queueOnB(0), 2), d.sendTo(d.queue(0), 2)
		d.sendTo(d.queue(1), 2)
		after := d.moment()
		for _, shape := range []struct {
			readQueues, perm int
			want             []string
		}{{1, remote.PermRead | remote.PermWrite, slices.Concat(onB, inFirst)}, {2, remote.PermWrite, onB}} {
			d.reshape("broker-a", shape.readQueues, 2, shape.perm)
			messages, err := d.browse(admin.Span{})
			d.wantSame("Browse", storedBodies(messages), shape.want)
			d.wantIncomplete("Browse", err, "closed to reading")
			page, err := d.admin.BrowsePage(d.ctx, d.topic, admin.PageQuery{})
			d.wantSame("BrowsePage", storedBodies(page.Messages), shape.want)
			d.wantIncomplete("BrowsePage", err, "closed to reading")
			for _, err := range d.admin.Follow(d.ctx, d.topic, admin.Beginning) {
				if err != nil {
					d.wantIncomplete("Follow", err, "closed to reading")
					break
				}
			}
			if _, err := d.browse(admin.Span{From: after}); err != nil {
				t.Errorf("they hold nothing of this span: %v", err)
			}
			if topic, err := d.admin.Topic(d.ctx, d.topic); err != nil || topic.Messages != 6 {
				t.Errorf("%+v, %v", topic, err)
			}
		}
	})
}

func TestAdminSaysThatASlaveMayBeBehind(t *testing.T) {
	spec := testcluster.Spec{Exclusive: true, Embedded: func(c *broker.Config) { c.Brokers, c.Slaves, c.SlaveReadEnable = 1, true, true }}
	testcluster.Run(t, spec, func(t *testing.T, c *testcluster.Cluster) {
		d := newDesk(t, c, 1)
		sent := d.send(2, withKey("order"))
		time.Sleep(time.Second)
		c.Kill("broker-a")
		messages, err := d.browse(admin.Span{})
		d.wantInOrder("Browse", messages, sent)
		d.wantIncomplete("Browse", err, "its master is away")
		messages, err = d.admin.FindByKey(d.ctx, d.topic, "order")
		d.wantInOrder("FindByKey", messages, sent)
		d.wantIncomplete("FindByKey", err, "its master is away")
		if _, err := d.admin.FindByID(d.ctx, d.topic, "ABC"); errors.Is(err, admin.ErrMessageNotFound) || !errors.Is(err, admin.ErrIncomplete) {
			t.Errorf("a slave cannot tell that there is no such message: %v", err)
		}
	})
}

func TestAdminSaysThatNoBrokerLeadsAStaticQueue(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Exclusive: true, Embedded: func(*broker.Config) {}}, func(t *testing.T, c *testcluster.Cluster) {
		d := newDesk(t, c, 0)
		d.topic = c.StaticTopic(4)
		c.Kill("broker-b")
		_, err := d.browse(admin.Span{})
		d.wantIncomplete("Browse", err, "leads 2 of the 4 queues")
		_, err = d.admin.Topic(d.ctx, d.topic)
		d.wantIncomplete("Topic", err, "leads 2 of the 4 queues")
	})
}

func TestAdminListsNoneOfRocketMQsOwnTopicsAndGroups(t *testing.T) {
	// The tests' own names end in a number, but for the test cluster's reader and the quickstart's topic and group.
	unnumbered := []string{"testcluster-reader", "greetings", "readers"}
	atDeskOn(t, listsEverything, 1, func(t *testing.T, d *desk) {
		d.createGroup()
		topics, topicsErr := d.admin.ApplicationTopicNames(d.ctx)
		groups, groupsErr := d.admin.GroupNames(d.ctx)
		described, describedErr := d.admin.Topics(d.ctx)
		lags, lagsErr := d.admin.GroupLags(d.ctx)
		d.must(errors.Join(topicsErr, groupsErr, describedErr, lagsErr))
		if !slices.Contains(topics, d.topic) || !slices.Contains(groups, d.group) {
			t.Errorf("%q and %q lack the test's own", topics, groups)
		}
		listed := slices.Concat(topics, groups)
		for _, topic := range described {
			listed = append(listed, topic.Name)
		}
		for group := range lags {
			listed = append(listed, group)
		}
		for _, name := range listed {
			if !strings.ContainsAny(name, "0123456789") && !slices.Contains(unnumbered, name) || name == "TBW102" {
				t.Errorf("%q is listed", name)
			}
		}
	})
}

func TestAdminReadsTablesInPages(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Exclusive: true}, func(t *testing.T, c *testcluster.Cluster) {
		if c.Is4x() || c.Is510() {
			t.Skip("this release gives only whole tables")
		}
		d := newDesk(t, c, 1)
		for range 9 {
			c.UpdateGroup(c.Group(), func(*remote.GroupConfig) {})
		}
		want, err := d.admin.GroupNames(d.ctx)
		d.must(err)

		var pages, whole, changes atomic.Int64
		a := d.tapped(admin.Config{}, func(node string, request remote.Command, next passOn) (remote.Command, error) {
			paging, isTable := map[int]remote.TablePaging{remote.GetAllGroupConfig: remote.GroupPaging(), remote.GetAllTopicConfig: remote.TopicPaging()}[request.Code]
			switch {
			case !isTable || node != "broker-a":
			case request.Fields.Get(paging.First) == "":
				whole.Add(1)
			default:
				pages.Add(1)
				request.Fields = request.Fields.With(paging.Max, "5")
				if request.Fields.Get(paging.First) == "5" && changes.Add(-1) >= 0 {
					c.Call(node, remote.Command{Code: remote.CreateGroup, Body: remote.Marshal(remote.DefaultGroupConfig(c.Name("added")))})
				}
			}
			return next(request)
		})
		for _, test := range []struct{ changes, whole int64 }{{0, 0}, {1, 0}, {1000, 1}} {
			pages.Store(0)
			changes.Store(test.changes)
			got, err := a.GroupNames(d.ctx)
			missing := slices.DeleteFunc(slices.Clone(want), func(name string) bool { return slices.Contains(got, name) })
			if err != nil || len(missing) > 0 || len(got) < len(want)+int(min(test.changes, 1)) || pages.Load() < 3 || whole.Swap(0) != test.whole {
				t.Errorf("with %d changes, %d pages gave %d groups, without %q: %v", test.changes, pages.Load(), len(got), missing, err)
			}
		}
		pages.Store(0)
		changes.Store(0)
		topics, err := a.Topics(d.ctx)
		found := slices.ContainsFunc(topics, func(topic admin.Topic) bool { return topic.Name == d.topic && len(topic.Route) == 2 })
		if err != nil || !found || pages.Load() < 2 || whole.Load() > 0 {
			t.Errorf("%d pages gave %d topics: %v", pages.Load(), len(topics), err)
		}
	})
}

func TestAdminReadsAGroupTableLargerThanAFrame(t *testing.T) {
	testcluster.SkipOnReal(t)
	t.Parallel()
	for _, version := range []broker.Version{broker.V4, broker.V5} {
		t.Run(string(version), func(t *testing.T) {
			t.Parallel()
			c, err := broker.Start(broker.Config{Version: version, InMemory: true})
			if err != nil {
				t.Fatal(err)
			}
			defer c.Close()
			const count = 45_000
			for i := range count {
				err = errors.Join(err, c.CreateGroup(fmt.Sprintf("%0100d", i)))
			}
			config := admin.Config{ClientConfig: c.ClientConfig()}
			config.RequestTimeout = 5 * time.Minute
			a, newErr := admin.New(config)
			if err := errors.Join(err, newErr); err != nil {
				t.Fatal(err)
			}
			defer a.Close()
			_, createErr := a.CreateGroup(t.Context(), "one-more")
			if names, err := a.GroupNames(t.Context()); createErr != nil || err != nil || len(names) != count+1 {
				t.Errorf("%d names: %v; %v", len(names), createErr, err)
			}
		})
	}
}

func TestAdminDescribesTheNamedTopicsAndGroups(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		d.deadLetters(2)
		d.sendTo(d.queue(0), 3)
		other, idle := d.Topic(2, "broker-b"), d.Group()
		d.UpdateGroup(idle, func(*remote.GroupConfig) {})

		topics, err := d.admin.DescribeTopics(d.ctx, other, d.Name("absent"), d.topic)
		if err != nil || len(topics) != 2 || topics[0].Name != other || len(topics[0].Queues) != 2 || topics[1].Messages != 5 || !slices.Equal(topics[1].Groups, []string{d.group}) {
			t.Errorf("%+v, %v", topics, err)
		}
		groups, err := d.admin.DescribeGroups(d.ctx, idle, d.Name("absent"), d.group)
		if err != nil || len(groups) != 2 || groups[0].Name != idle || groups[1].Lag != 3 {
			t.Errorf("%+v, %v", groups, err)
		}
		lags, err := d.admin.GroupLags(d.ctx)
		if lag, listed := lags[idle]; err != nil || lags[d.group] != 3 || !listed || lag != 0 {
			t.Errorf("%v, %v", lags, err)
		}
		dead, err := d.admin.DeadLetterTopics(d.ctx)
		i := slices.IndexFunc(dead, func(topic admin.Topic) bool { return topic.Name == admin.DeadLetterTopic(d.group) })
		if err != nil || i < 0 || dead[i].Messages != 2 || dead[i].LastStored.IsZero() {
			t.Errorf("%+v, %v", dead, err)
		}
	})
}

func withKey(key string) func(int, *rocketmq.Message) {
	return func(_ int, m *rocketmq.Message) { m.Keys = []string{key} }
}

package suite_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func (d *desk) wantQueuesOnA(read, write int) {
	d.t.Helper()
	topic, err := d.admin.Topic(d.ctx, d.topic)
	if err != nil || topic.Route[0].ReadQueues != read || topic.Route[0].WriteQueues != write {
		d.t.Errorf("got %+v (%v), want %d read and %d write queues", topic.Route, err, read, write)
	}
}

func TestUpdateOfATopicKeepsTheRestOfIt(t *testing.T) {
	atDesk(t, 0, func(t *testing.T, d *desk) {
		skipIf(t, d.Cluster, notImitated)
		d.Call("broker-a", remote.Command{Code: remote.CreateTopic, Header: remote.CreateTopicHeader{
			Topic: d.topic, DefaultTopic: "TBW102", ReadQueues: 2, WriteQueues: 2, Perm: 7, FilterType: "MULTI_TAG", SysFlag: 1,
			Order: true, Attributes: "+message.type=FIFO,+reserve.time=48",
		}})
		_, err := d.admin.CreateTopic(d.ctx, admin.TopicSpec{Name: d.topic, Brokers: []string{"broker-a"}}) // which waits for the route
		d.must(err)
		update := admin.TopicUpdate{Name: d.topic, ReadQueues: 4, WriteQueues: 1, Readable: new(false)}
		plan := d.apply(d.admin.PlanTopicUpdate(d.ctx, update))
		d.wantChanges(plan, "broker-a: read queues 2 > 4", "broker-a: write queues 2 > 1", "broker-a: permission 7 (read, write) > 3 (write)")
		d.wantWarning(plan, "sharding keys")
		d.wantChanges(d.planned(d.admin.PlanTopicUpdate(d.ctx, update)))

		var all remote.TopicConfigs
		d.must(remote.Unmarshal(d.Call("broker-a", remote.Command{Code: remote.GetAllTopicConfig}).Body, &all))
		want, kind := remote.TopicConfig{Name: d.topic, ReadQueues: 4, WriteQueues: 1, Perm: 3, FilterType: "MULTI_TAG", SysFlag: 1}, ""
		if !d.Is4x() {
			want.Order, want.Attributes, kind = true, map[string]string{"message.type": "FIFO", "reserve.time": "48"}, "FIFO"
		}
		if got := all.Topics[d.topic]; fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
		topics, _ := d.admin.Topics(d.ctx) // other tests' topics come and go
		topic, _ := d.admin.Topic(d.ctx, d.topic)
		if i := slices.IndexFunc(topics, func(t admin.Topic) bool { return t.Name == d.topic }); i < 0 || topics[i].Type != kind || topic.Type != kind || topic.Route[0].Readable {
			t.Errorf("%+v, and number %d in the list", topic, i)
		}

		if retype := (admin.TopicUpdate{Name: d.topic, Type: "normal"}); d.Is4x() {
			d.refusal("no topic types")(d.admin.PlanTopicUpdate(d.ctx, retype))
		} else {
			d.wantChanges(d.apply(d.admin.PlanTopicUpdate(d.ctx, retype)), "broker-a: type FIFO > NORMAL")
		}
		d.refusal("for itself")(d.admin.PlanTopicUpdate(d.ctx, admin.TopicUpdate{Name: "TBW102", ReadQueues: 9}))
		d.refusal("broker-b")(d.admin.PlanTopicUpdate(d.ctx, admin.TopicUpdate{Name: d.topic, Brokers: []string{"broker-b"}}))
		d.refusal("WriteQueues")(d.admin.PlanTopicUpdate(d.ctx, admin.TopicUpdate{Name: d.topic, WriteQueues: -1}))
		if _, err := d.admin.PlanTopicUpdate(d.ctx, admin.TopicUpdate{Name: d.Name("absent"), ReadQueues: 1}); !errors.Is(err, rocketmq.ErrTopicNotFound) {
			t.Errorf("an unknown topic gave %v", err)
		}
	})
}

func TestUpdateDoesNotStrandUnreadMessages(t *testing.T) {
	atDesk(t, 4, func(t *testing.T, d *desk) {
		skipIf(t, d.Cluster, notImitated)
		resize := func(read, write int, force bool) (*admin.Plan, error) {
			return d.admin.PlanTopicUpdate(d.ctx, admin.TopicUpdate{Name: d.topic, ReadQueues: read, WriteQueues: write, Force: force})
		}
		d.createGroup()
		d.sendTo(d.queue(0), 1)
		d.sendTo(d.queue(3), 5)
		d.refusal("queues that nobody reads")(resize(0, 5, false))
		d.refusal("5 unread messages")(resize(2, 2, false))
		d.apply(resize(0, 2, false))
		d.commit(d.queue(3), 3)
		d.refusal("2 unread messages")(resize(2, 0, false))
		d.wantWarning(d.planned(resize(2, 0, true)), "2 unread messages")

		d.commit(d.queue(3), 5)
		plan := d.planned(resize(2, 0, false))
		d.commit(d.queue(3), 4) // after the preview
		if results, _ := d.admin.Apply(d.ctx, plan); outcomes(results) != "broker-a failed, broker-b ok" {
			t.Error(results)
		}
		d.wantQueuesOnA(4, 2)
		d.commit(d.queue(3), 5)

		// A producer with an old route sends between the check and the change.
		late := sync.OnceFunc(func() { d.sendTo(d.queue(3), 1) })
		a := d.tapped(admin.Config{}, func(_ string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
			if request.Code == remote.CreateTopic {
				late()
			}
			return next(request)
		})
		_, err := a.Apply(d.ctx, d.planned(a.PlanTopicUpdate(d.ctx, admin.TopicUpdate{Name: d.topic, ReadQueues: 2})))
		if !strings.Contains(fmt.Sprint(err), "keeps its 4 read queues") {
			t.Error(err)
		}
		d.wantQueuesOnA(4, 2)
		d.apply(resize(2, 0, true))
		d.wantQueuesOnA(2, 2)
	})
}

func TestUpdateOfAGroupKeepsTheRestOfIt(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		skipIf(t, d.Cluster, notImitated)
		d.createGroup()
		retries := "%RETRY%" + d.group
		d.CreateTopic(retries, 1, "broker-a")
		d.Call("broker-a", remote.Command{Code: remote.CreateGroup, Body: fmt.Appendf(nil, `{"groupName":%q,"whichBrokerWhenConsumeSlowly":3,"consumeTimeoutMinute":7,
			"groupRetryPolicy":{"type":"EXPONENTIAL","exponentialRetryPolicy":{"initial":2000,"max":9000,"multiplier":3}},"attributes":{"+priority.factor":"50"}}`, d.group)})
		stored := func() map[string]any {
			var all struct{ SubscriptionGroupTable map[string]map[string]any }
			d.must(remote.Unmarshal(d.Call("broker-a", remote.Command{Code: remote.GetAllGroupConfig}).Body, &all))
			return all.SubscriptionGroupTable[d.group]
		}
		want := stored()
		if d.IsReal() && !d.Is4x() && !strings.Contains(fmt.Sprint(want), "priority.factor:50") {
			t.Fatal("the group was not made:", want)
		}

		update := admin.GroupUpdate{Name: d.group, Brokers: []string{"broker-a"}, ConsumeEnable: new(false), RetryQueues: new(2), RetryMaxTimes: new(0)}
		d.wantChanges(d.apply(d.admin.PlanGroupUpdate(d.ctx, update)),
			"broker-a: consume true > false", "broker-a: retry queues 1 > 2", "broker-a: max retries 16 > 0", "broker-a: read queues of the retry topic 1 > 2")
		maps.Copy(want, map[string]any{"consumeEnable": false, "retryQueueNums": 2, "retryMaxTimes": 0})
		if got := stored(); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("got %v, want %v", got, want)
		}
		d.wantChanges(d.planned(d.admin.PlanGroupUpdate(d.ctx, update)))
		if topic, err := d.admin.Topic(d.ctx, retries); err != nil || len(topic.Queues) != 2 {
			t.Error(topic, err)
		}
		g := d.describeGroup()
		if s := g.Settings; !g.Disabled() || !s[1].ConsumeEnable || s[0] != (admin.GroupSettings{Broker: "broker-a", BroadcastEnable: true, NotifyChanges: true, RetryQueues: 2, BrokerIDWhenSlow: 3}) {
			t.Errorf("%+v", s)
		}

		all := admin.GroupUpdate{Name: d.group, BroadcastEnable: new(false), NotifyChanges: new(false), BrokerID: new(int64(1)), BrokerIDWhenSlow: new(int64(2)), Orderly: new(true)}
		if d.Is4x() {
			d.refusal("Orderly")(d.admin.PlanGroupUpdate(d.ctx, all))
			all.Orderly = nil
		}
		d.apply(d.admin.PlanGroupUpdate(d.ctx, all))
		if s := d.describeGroup().Settings[1]; s != (admin.GroupSettings{Broker: "broker-b", ConsumeEnable: true, Orderly: !d.Is4x(), RetryQueues: 1, RetryMaxTimes: 16, BrokerID: 1, BrokerIDWhenSlow: 2}) {
			t.Errorf("%+v", s)
		}
		d.refusal("drops every failed message")(d.admin.PlanGroupUpdate(d.ctx, admin.GroupUpdate{Name: d.group, RetryQueues: new(0)}))
		d.refusal("for itself")(d.admin.PlanGroupUpdate(d.ctx, admin.GroupUpdate{Name: "TOOLS_CONSUMER"}))
		if _, err := d.admin.PlanGroupUpdate(d.ctx, admin.GroupUpdate{Name: d.Name("absent")}); !errors.Is(err, rocketmq.ErrGroupNotFound) {
			t.Errorf("an unknown group gave %v", err)
		}
	})
}

func TestUpdateCommandsKeepToTheNamespaceAndSayWhatTheyDid(t *testing.T) {
	inShell(t, 0, func(t *testing.T, d *desk, sh shell) {
		skipIf(t, d.Cluster, notImitated)
		namespace := d.Name("ns")
		d.topic, sh = namespace+"%orders", sh.with("ROCKETMQ_NAMESPACE="+namespace)
		created := sh.run("topic", "create", "orders", "-q2", "--type=fifo")
		if sh.shows(created, "ok: created"); d.Is4x() {
			sh.shows(created, "RocketMQ 4 keeps no type")
		} else {
			sh.shows(sh.run("topic", "list"), "FIFO")
			sh.shows(sh.run("topic", "show", "orders"), "FIFO")
		}
		sh.shows(sh.run("topic", "create", "orders", "--json"), `"existed":true,"note":"it exists; nothing changed"`)
		sh.shows(sh.run("topic", "create", "orders", "-q3"), `it exists; read queues from "2" to "3"`)
		sh.exits(2, "topic", "create", "TBW102")

		_, preview := sh.exits(6, "topic", "update", "orders", "--write-queues=1", "--perm=R")
		sh.shows(preview, "write queues 3 1", "permission 6 (read, write) 4 (read)")
		d.wantQueuesOnA(3, 3)
		sh.run("topic", "update", "orders", "-q4", "--write-queues=1", "--perm=read", "-y")
		sh.shows(sh.run("topic", "show", "orders"), d.Addr("broker-a")+" 4 1 read broker-b")
		sh.shows(sh.run("topic", "update", "orders", "--perm=4"), "Nothing to change.")
		for _, bad := range []string{"--queues=0", "--perm=x", "--perm=", "--type=LIFO", "--force"} {
			sh.exits(2, "topic", "update", "orders", bad, "-y")
		}

		sh.run("group", "create", "billing")
		sh.exits(6, "group", "update", "billing", "--consume=false")
		sh.run("group", "update", "billing", "--consume=false", "--max-retries=3", "--broker=broker-b", "-y")
		sh.shows(sh.run("group", "show", "billing"), "CONSUMING DISABLED", "broker-a true true false true 1 16 master slave 1 broker-b false true false true 1 3")
		sh.exits(3, "group", "update", "billing", "--consume", "--namespace=", "-y")
		_, refusal := sh.exits(1, "user", "list")
		sh.shows(refusal, "ACL is off")
	})
}

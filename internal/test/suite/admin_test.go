package suite_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

type passOn = func(remote.Command) (remote.Command, error)

func TestAdminCreatesGrowsAndDeletesATopicOnEveryBroker(t *testing.T) {
	atDeskOn(t, listsEverything, 0, func(t *testing.T, d *desk) {
		skipIf(t, d.Cluster, typedTopics)
		create := func(spec admin.TopicSpec) ([]admin.Result, error) {
			spec.Name = d.topic
			return d.admin.CreateTopic(d.ctx, spec)
		}
		wantQueues := func(want int) {
			t.Helper()
			if topic, err := d.admin.Topic(d.ctx, d.topic); err != nil || len(topic.Queues) != want {
				t.Fatalf("the topic has %d queues (%v), want %d", len(topic.Queues), err, want)
			}
		}
		if results, err := create(admin.TopicSpec{Queues: 2, Brokers: []string{"broker-b"}}); err != nil || outcomes(results) != "broker-b ok" {
			t.Fatal(results, err)
		}
		wantQueues(2)
		if results, err := create(admin.TopicSpec{Queues: 3, Type: " fifo"}); err != nil || outcomes(results) != "broker-a ok, broker-b ok" {
			t.Fatal(results, err)
		}
		wantQueues(6)
		if config := d.Call("broker-a", remote.Command{Code: remote.GetTopicConfig, Header: remote.TopicHeader{Topic: d.topic}}); !d.Is4x() && !strings.Contains(string(config.Body), "FIFO") {
			t.Errorf("the type is missing from %s", config.Body)
		}
		if _, err := create(admin.TopicSpec{Queues: 1}); !errors.Is(err, rocketmq.ErrInvalid) {
			t.Errorf("shrinking gave %v", err)
		}
		_, err := create(admin.TopicSpec{})
		d.must(err)
		wantQueues(6)

		d.sendTo(d.queueOnB(2), 3)
		topics, err := d.admin.Topics(d.ctx)
		d.must(err)
		i := slices.IndexFunc(topics, func(t admin.Topic) bool { return t.Name == d.topic })
		if i < 0 || topics[i].Messages != 3 || topics[i].Queues[5].MaxOffset != 3 || time.Since(topics[i].LastStored) > time.Minute ||
			!topics[i].Queues[0].LastStored.IsZero() || topics[i].Route[1] != (admin.Placement{Broker: "broker-b", Master: d.Addr("broker-b"), ReadQueues: 3, WriteQueues: 3, Readable: true, Writable: true}) {
			t.Errorf("topic %d of %.2000s", i, fmt.Sprintf("%+v", topics))
		}
		for _, topic := range topics {
			if slices.Contains([]string{"TBW102", "broker-a", "DefaultCluster", "DefaultCluster_REPLY_TOPIC"}, topic.Name) || strings.HasPrefix(topic.Name, "%") {
				t.Errorf("%q is listed as an application's", topic.Name)
			}
		}

		if results, err := d.admin.DeleteTopic(d.ctx, d.topic); err != nil || outcomes(results) != "broker-a ok, broker-b ok, name server ok" {
			t.Fatal(results, err)
		}
		if left := d.Read(d.topic); len(left) > 0 {
			t.Errorf("%d messages are left", len(left))
		}
		if _, err := d.admin.DeleteTopic(d.ctx, d.Name("absent")); !errors.Is(err, rocketmq.ErrTopicNotFound) {
			t.Errorf("deleting an unknown topic gave %v", err)
		}
	})
}

func TestAdminRefusesBadInput(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		second := func(_ any, err error) error { return err }
		for field, errs := range map[string][]error{
			"Name":    {second(d.admin.CreateTopic(d.ctx, admin.TopicSpec{Name: "a b"})), second(d.admin.CreateTopic(d.ctx, admin.TopicSpec{Name: "broker-a"}))},
			"Queues":  {second(d.admin.CreateTopic(d.ctx, admin.TopicSpec{Name: "t", Queues: -1}))},
			"Type":    {second(d.admin.CreateTopic(d.ctx, admin.TopicSpec{Name: "t", Type: "LIFO"}))},
			"Brokers": {second(d.admin.CreateTopic(d.ctx, admin.TopicSpec{Name: "t", Brokers: []string{"broker-z"}}))},
			"Topic":   {second(d.admin.DeleteTopic(d.ctx, "TBW102")), second(d.admin.Topic(d.ctx, ""))},
			"Group":   {second(d.admin.CreateGroup(d.ctx, "a.b")), second(d.admin.DeleteGroup(d.ctx, "TOOLS_CONSUMER"))},
			"To":      {second(d.admin.ResetOffsets(d.ctx, admin.Reset{Group: d.group, Topic: d.topic}))},
			"Key":     {second(d.admin.FindByKey(d.ctx, d.topic, " "))},
			"Message": {second(d.admin.Resend(d.ctx, &admin.Message{}))},
		} {
			for _, err := range errs {
				if invalid, ok := errors.AsType[*rocketmq.InvalidError](err); !ok || invalid.Field != field {
					t.Errorf("a bad %s gave %v", field, err)
				}
			}
		}
	})
}

func TestAdminReportsABrokersRefusalAndKeepsTheRouteOfAHalfDeletedTopic(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		a := d.tapped(admin.Config{}, func(node string, request remote.Command, next passOn) (remote.Command, error) {
			if node == "broker-b" && slices.Contains([]int{remote.CreateTopic, remote.CreateGroup, remote.DeleteTopicInBroker}, request.Code) {
				return remote.Command{Code: remote.SystemError, Remark: "disk on fire"}, nil
			}
			return next(request)
		})
		check := func(results []admin.Result, err error) {
			t.Helper()
			refusal, refused := errors.AsType[*rocketmq.BrokerError](err)
			if outcomes(results) != "broker-a ok, broker-b failed" || !errors.Is(err, admin.ErrPartial) || !refused || refusal.Remark != "disk on fire" {
				t.Errorf("got %v, %v", results, err)
			}
		}
		check(a.CreateTopic(d.ctx, admin.TopicSpec{Name: d.Name("topic"), Queues: 1}))
		check(a.CreateGroup(d.ctx, d.group))
		check(a.DeleteTopic(d.ctx, d.topic))
		_, err := d.admin.DeleteTopic(d.ctx, d.topic)
		d.must(err)
	})
}

func TestAdminGivesPartialResultsWhileABrokerIsSilent(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		d.createGroup()
		bodies := d.sendTo(d.queue(0), 2, func(_ int, m *rocketmq.Message) { m.Keys = []string{"k"} })
		d.AwaitIndex()
		d.commit(d.queue(0), 1)
		const timeout = 10 * time.Second
		a := d.tapped(admin.Config{ClientConfig: rocketmq.ClientConfig{RequestTimeout: timeout}}, func(node string, request remote.Command, next passOn) (remote.Command, error) {
			if node == "broker-b" {
				<-d.ctx.Done()
			}
			return next(request)
		})
		checks := map[string]func() (bool, error){
			"Brokers": func() (bool, error) {
				brokers, err := a.Brokers(d.ctx)
				return len(brokers) == 2 && brokers[0].Nodes[0].Up && !brokers[1].Nodes[0].Up, err
			},
			"Topic": func() (bool, error) { topic, err := a.Topic(d.ctx, d.topic); return topic.Messages == 2, err },
			"Group": func() (bool, error) { group, err := a.Group(d.ctx, d.group); return group.Lag == 1, err },
			"FindByKey": func() (bool, error) {
				found, err := a.FindByKey(d.ctx, d.topic, "k")
				return slices.Equal(storedBodies(found), bodies), err
			},
			"ResetOffsets": func() (bool, error) {
				moves, err := a.ResetOffsets(d.ctx, admin.Reset{Group: d.group, Topic: d.topic, To: admin.End, DryRun: true})
				return len(moves) == 1, err
			},
			"Browse": func() (ok bool, last error) {
				count := 0
				for m, err := range a.Browse(d.ctx, d.topic, admin.Span{}) {
					if last = err; m != nil {
						count++
					}
				}
				return count == 2, last
			},
		}
		began, done := time.Now(), make(chan struct{})
		for name, check := range checks {
			go func() {
				defer func() { done <- struct{}{} }()
				if ok, err := check(); !ok || !errors.Is(err, admin.ErrPartial) || !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "broker-b") {
					t.Errorf("%s: the other broker's part is right: %v; error: %v", name, ok, err)
				}
			}()
		}
		// The silent broker may have it, so this is not "not found".
		if _, err := a.FindByID(d.ctx, d.topic, "ABSENT"); errors.Is(err, admin.ErrMessageNotFound) || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("FindByID: %v", err)
		}
		for range checks {
			<-done
		}
		if took := time.Since(began); !d.IsReal() && took != timeout { // the fake clock is exact
			t.Errorf("the silent broker cost %v, want one timeout", took)
		}
	})
}

func TestAdminStaysWithinItsCluster(t *testing.T) {
	atDesk(t, 0, func(t *testing.T, d *desk) {
		moveBrokerB := func(_ string, request remote.Command, next passOn) (remote.Command, error) {
			response, err := next(request)
			var info remote.ClusterInfo
			if request.Code == remote.GetClusterInfo && remote.Unmarshal(response.Body, &info) == nil {
				b := info.Brokers["broker-b"]
				b.Cluster = "Other"
				info.Brokers["broker-b"] = b
				response.Body = remote.Marshal(info)
			}
			return response, err
		}
		if results, err := d.tapped(admin.Config{Cluster: "Other"}, moveBrokerB).CreateGroup(d.ctx, d.group); err != nil || outcomes(results) != "broker-b ok" {
			t.Errorf("got %v, %v", results, err)
		}
		if _, err := d.tapped(admin.Config{Cluster: "Nowhere"}, moveBrokerB).Brokers(d.ctx); !errors.Is(err, rocketmq.ErrInvalid) || !strings.Contains(err.Error(), "DefaultCluster") {
			t.Errorf("an unknown cluster gave %v", err)
		}
		if topics, err := d.tapped(admin.Config{Cluster: "DefaultCluster"}, moveBrokerB).TopicNames(d.ctx); err != nil || !slices.Contains(topics, "broker-a") {
			t.Errorf("got %d topics, %v", len(topics), err)
		}
	})
}

func TestAdminInANamespaceSeesOnlyItsOwnAndLeavesNoGroupBehind(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		outsider := d.findByID(d.topic, func() string {
			result, err := d.producer.Send(d.ctx, &rocketmq.Message{Topic: d.topic, Body: []byte("outside")})
			d.must(err)
			return result.MsgID
		}())[0]
		cc := d.AdminConfig()
		cc.Namespace = d.Name("ns")
		a := d.newAdmin(admin.Config{ClientConfig: cc})
		_, err := a.CreateTopic(d.ctx, admin.TopicSpec{Name: "orders", Queues: 1})
		d.must(err)
		_, err = a.CreateGroup(d.ctx, "billing")
		d.must(err)
		d.topic = cc.Namespace + "%orders"
		bodies := d.send(2)

		messages := d.all(a.Browse(d.ctx, "orders", admin.Span{From: time.Now().Add(-time.Hour)}))
		d.wantSame("messages", storedBodies(messages), bodies)
		_, err = a.ResetOffsets(d.ctx, admin.Reset{Group: "billing", Topic: "orders", To: admin.Beginning})
		d.must(err)
		topics, err := a.Topics(d.ctx)
		d.must(err)
		groups, err := a.Groups(d.ctx)
		d.must(err)
		if len(topics) != 1 || topics[0].Name != "orders" || !slices.Equal(topics[0].Groups, []string{"billing"}) || messages[0].Queue.Topic != "orders" {
			t.Errorf("topics: %+v", topics)
		}
		if len(groups) != 1 || groups[0].Name != "billing" || groups[0].Lag != 2 || !slices.Equal(groups[0].Topics, []string{"orders"}) {
			t.Errorf("groups: %+v", groups)
		}
		everyones, err := d.admin.GroupNames(d.ctx)
		d.must(err)
		d.wantSame("groups on the wire", slices.DeleteFunc(everyones, func(g string) bool { return !strings.HasPrefix(g, cc.Namespace) }), []string{cc.Namespace + "%billing"})
		if _, err := a.FindByID(d.ctx, "", outsider.OffsetMsgID); !errors.Is(err, admin.ErrMessageNotFound) {
			t.Errorf("another namespace's message gave %v", err)
		}
	})
}

// The group reads from the slave alone. Real brokers sample their counters every 10 s, so only the embedded rates are exact.
func TestAdminRatesCountWhatSlavesServe(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Replicated: true}, func(t *testing.T, c *testcluster.Cluster) {
		d := newDesk(t, c, 1)
		d.createGroup()
		d.send(30)
		d.commit(d.queue(0), 0)
		d.Eventually("the slave to serve the messages", func() bool {
			return c.Call("broker-a-slave", remote.Command{Code: remote.PullMessage, Header: remote.PullHeader{
				Group: d.group, Topic: d.topic, MaxMessages: 32, SysFlag: remote.PullSubscription, Expression: "*", ExpressionType: "TAG",
			}}).Code == remote.Success
		})
		d.Eventually("every rate to show the traffic", func() bool {
			topic, err := d.admin.Topic(d.ctx, d.topic)
			d.must(err)
			brokers, err := d.admin.Brokers(d.ctx)
			d.must(err)
			group, broker := d.describeGroup(), brokers[0]
			master, slave := broker.Nodes[0], broker.Nodes[1]
			if master.Role() != "master" || slave.Role() != "slave 1" || slave.Addr != c.Addr("broker-a-slave") || master.StoredSinceStart < 30 ||
				time.Since(master.Started) > time.Hour || !strings.HasSuffix(t.Name(), master.Version) || broker.ConsumeTPS != master.ConsumeTPS+slave.ConsumeTPS {
				t.Fatalf("%+v", broker)
			}
			if !c.IsReal() && (topic.ProduceTPS != 0.5 || topic.ConsumeTPS != 0.5 || group.ProduceTPS != 0.5 || group.ConsumeTPS != 0.5 || slave.ServedSinceStart != 30) {
				t.Fatalf("30 messages in a minute gave %+v\n%+v\n%+v", topic, group, slave)
			}
			return min(topic.ProduceTPS, topic.ConsumeTPS, group.ProduceTPS, group.ConsumeTPS, broker.ProduceTPS, slave.ConsumeTPS) > 0
		})
	})
}

func TestAdminShutdownLetsRunningCallsFinish(t *testing.T) {
	atDesk(t, 0, func(t *testing.T, d *desk) {
		for _, patient := range []bool{true, false} {
			asked, answer := make(latch), make(latch)
			a := d.tapped(admin.Config{}, func(_ string, request remote.Command, next passOn) (remote.Command, error) {
				asked.open()
				_ = answer.wait(d.ctx)
				return next(request)
			})
			ended := make(chan error)
			go func() { _, err := a.TopicNames(d.ctx); ended <- err }()
			<-asked
			ctx, cancel := context.WithCancel(d.ctx)
			time.AfterFunc(50*time.Millisecond, map[bool]func(){true: answer.open, false: cancel}[patient])
			if shutdown, call := a.Shutdown(ctx), <-ended; (shutdown == nil) != patient || (call == nil) != patient {
				t.Errorf("patient %v: Shutdown gave %v, and the call %v", patient, shutdown, call)
			}
			cancel()
			if _, err := a.Brokers(d.ctx); !errors.Is(err, rocketmq.ErrClosed) {
				t.Errorf("a later call gave %v", err)
			}
		}
	})
}

package suite_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func (d *desk) wantDrained(want string) {
	d.t.Helper()
	brokers, err := d.admin.Brokers(d.ctx)
	d.must(err)
	var drained []string
	for _, b := range brokers {
		if b.Drained {
			drained = append(drained, b.Name)
		}
	}
	if got := strings.Join(drained, ", "); got != want {
		d.t.Errorf("drained: %q, want %q", got, want)
	}
}

func TestMaintenanceDrainsABrokerAndBringsBackWhatWasThere(t *testing.T) {
	onOwnCluster(t, 1, func(t *testing.T, d *desk) {
		d.Configure("broker-a", "brokerPermission", "7")
		readOnly, onlyHere := d.Topic(1), d.Name("A") // which sorts first, and so is in the warning
		d.CreateTopic(onlyHere, 1, "broker-a")
		d.apply(d.admin.PlanTopicUpdate(d.ctx, admin.TopicUpdate{Name: readOnly, Writable: new(false)}))
		cc := d.ClientConfig()
		cc.PollNameServerInterval = 100 * time.Millisecond
		running := sendProducer(t, d.Cluster, producer.Config{ClientConfig: cc})
		if q := sendOK(t, running, sendKeyed(d.topic, "0", "before")).Queue; q.Broker != "broker-a" {
			t.Fatal("the key is on", q)
		}

		plan := d.planned(d.admin.PlanDrain(d.ctx, " broker-a"))
		d.wantChanges(plan, "broker-a: brokerPermission 7 (read, write) > 5 (read)", "name server: routes sends to broker-a true > false")
		d.wantWarning(plan, "sharding key")
		d.wantWarning(plan, "no other broker takes them: "+onlyHere)
		d.wantDrained("")
		d.apply(plan, nil)
		d.wantDrained("broker-a")
		d.wantChanges(d.planned(d.admin.PlanDrain(d.ctx, "broker-a")))

		// A change to a topic makes the broker register anew, which would undo a drain that only name servers knew of.
		d.apply(d.admin.PlanTopicUpdate(d.ctx, admin.TopicUpdate{Name: onlyHere, ReadQueues: 2, WriteQueues: 2}))
		for _, topic := range []string{d.topic, onlyHere} {
			if permission := d.routedPermission("namesrv", topic, "broker-a"); permission&(remote.PermRead|remote.PermWrite) != remote.PermRead {
				t.Errorf("%s has the permission %d", topic, permission)
			}
		}

		// What the warning says.
		d.Eventually("the running producer to fail the broker's keys", func() bool {
			result, err := running.Send(d.ctx, sendKeyed(d.topic, "0", "stale"))
			if err == nil && result.Queue.Broker != "broker-a" {
				t.Fatal("the key has moved to", result.Queue)
			}
			return errors.Is(err, rocketmq.ErrBrokerUnavailable)
		})
		for _, result := range []rocketmq.SendResult{
			sendOK(t, running, sendText(d.topic, "no key")),
			sendOK(t, sendProducer(t, d.Cluster, producer.Config{}), sendKeyed(d.topic, "0", "new producer")),
		} {
			if result.Queue.Broker != "broker-b" {
				t.Error("a message went to", result.Queue)
			}
		}

		// A consumer empties it, though it takes no failed message back.
		retried := make(chan struct{}, 1)
		member := d.start(d.config(), func(_ context.Context, m *rocketmq.Delivery) error {
			if string(m.Body) == "before" && m.ReconsumeTimes == 0 {
				return errHandler
			} else if string(m.Body) == "before" {
				retried <- struct{}{}
			}
			return nil
		})
		d.Eventually("the retry", func() bool { return len(retried) > 0 })
		d.stop(member)

		d.wantWarning(d.apply(d.admin.PlanUndrain(d.ctx, "broker-a")), "overtake")
		d.wantDrained("")
		d.wantSetting("broker-a", "brokerPermission", "7")
		if open, closed := d.routedPermission("namesrv", d.topic, "broker-a"), d.routedPermission("namesrv", readOnly, "broker-a"); open != 6 || closed != 4 {
			t.Errorf("the permissions came back as %d and %d", open, closed)
		}
		d.wantChanges(d.planned(d.admin.PlanUndrain(d.ctx, "broker-a")))
		d.refusal(`no "broker-z"`)(d.admin.PlanDrain(d.ctx, "broker-z"))
		d.refusal(`no ""`)(d.admin.PlanDrain(d.ctx, ""))
	})
}

func TestMaintenanceDrainLastsThroughRestartsAndElections(t *testing.T) {
	spec := testcluster.Spec{Exclusive: true, Embedded: func(c *broker.Config) { c.NameServers, c.Failover = 2, broker.DLedger }}
	testcluster.Run(t, spec, func(t *testing.T, c *testcluster.Cluster) {
		d := newDesk(t, c, 1)
		results, err := d.admin.Apply(d.ctx, d.planned(d.admin.PlanDrain(d.ctx, "broker-a")))
		if err != nil || outcomes(results) != "broker-a ok, broker-a slave 2 ok, name server ok, name server ok" {
			t.Fatal(results, err)
		}
		c.Kill("broker-a")
		c.Eventually("the election", func() bool { return c.Embedded().Master("broker-a") == "broker-a-slave" })
		c.Restart("broker-a")
		c.Restart("namesrv-2")
		d.wantDrained("broker-a")
		for _, nameServer := range []string{"namesrv", "namesrv-2"} {
			if permission := d.routedPermission(nameServer, d.topic, "broker-a"); permission != remote.PermRead {
				t.Errorf("%s has the permission %d", nameServer, permission)
			}
		}

		c.Kill("namesrv-2")
		plan, err := d.admin.PlanUndrain(d.ctx, "broker-a")
		if !errors.Is(err, admin.ErrPartial) {
			t.Fatal(err)
		}
		if _, err := d.admin.Apply(d.ctx, plan); !errors.Is(err, admin.ErrPartial) || !strings.Contains(err.Error(), "name server") {
			t.Errorf("with a name server down: %v", err)
		}
		d.wantDrained("")
	})
}

func (d *desk) wantSetting(broker, key, want string) {
	d.t.Helper()
	if body := string(d.Call(broker, remote.Command{Code: remote.GetBrokerConfig}).Body); !strings.Contains("\n"+body, "\n"+key+"="+want+"\n") {
		d.t.Errorf("%s does not have %s=%s", broker, key, want)
	}
}

func TestMaintenanceSetsOnlySettingsThatTheBrokerTakes(t *testing.T) {
	onOwnCluster(t, 0, func(t *testing.T, d *desk) {
		for _, b := range d.Brokers() {
			d.Configure(b, "transactionCheckMax", "15")
			d.Configure(b, "traceOn", "true")
		}
		set := func(key, value string, brokers ...string) (*admin.Plan, error) {
			return d.admin.PlanBrokerUpdate(d.ctx, admin.BrokerUpdate{Brokers: brokers, Settings: map[string]string{key: value}})
		}
		d.wantChanges(d.apply(set(" TransactionCheckMax", " 20 ", d.Addr("broker-b"))), "broker-b: transactionCheckMax 15 > 20")
		d.wantSetting("broker-a", "transactionCheckMax", "15")
		d.wantSetting("broker-b", "transactionCheckMax", "20")
		d.wantChanges(d.planned(set("transactionCheckMax", "020")), "broker-a: transactionCheckMax 15 > 020")
		d.wantChanges(d.planned(set("traceOn", "TRUE")))

		d.refusal(`no setting "transactionCheckMaxx"`)(set("transactionCheckMaxx", "1"))
		d.refusal("true or false")(set("traceOn", "yes"))
		d.refusal("control character")(set("transactionCheckMax", "1\ntraceOn=false"))
		d.refusal("restart")(set("brokerName", "other"))
		d.refusal("SLAVE")(set("brokerRole", "slave"))
		d.refusal("read and write")(set("brokerPermission", "rw"))
		d.refusal("broker-z")(set("traceOn", "false", "broker-z"))
		for key, value := range map[string]string{"transactionCheckMax": "many", "flushDiskType": "SOMETIMES"} {
			results, err := d.admin.Apply(d.ctx, d.planned(set(key, value)))
			if outcomes(results) != "broker-a failed, broker-b failed" || !strings.Contains(fmt.Sprint(err), "did not take") {
				t.Errorf("%s=%s gave %v, %v", key, value, results, err)
			}
		}

		// A plan does what it showed, or nothing.
		plan := d.planned(set("transactionCheckMax", "30"))
		d.apply(set("transactionCheckMax", "25", "broker-a"))
		for range 2 {
			if results, err := d.admin.Apply(d.ctx, plan); !errors.Is(err, admin.ErrPlanOutdated) || outcomes(results) != "broker-a failed, broker-b ok" {
				t.Errorf("an outdated plan gave %v, %v", results, err)
			}
		}
		nodes, err := d.admin.BrokerSettings(d.ctx, admin.SettingsQuery{Keys: []string{"transactioncheckmax"}})
		if got := fmt.Sprint(nodes[0].Settings, nodes[1].Settings, err); got != "map[transactionCheckMax:25] map[transactionCheckMax:30] <nil>" {
			t.Error(got)
		}
		if _, err := d.admin.BrokerSettings(d.ctx, admin.SettingsQuery{Keys: []string{"nothing"}}); !errors.Is(err, rocketmq.ErrInvalid) {
			t.Errorf("an unknown key gave %v", err)
		}
		if _, err := d.admin.Apply(d.ctx, &admin.Plan{Nodes: plan.Nodes}); !errors.Is(err, rocketmq.ErrInvalid) {
			t.Errorf("a home-made plan gave %v", err)
		}

		if d.IsReal() { // the embedded broker has no setting that is free text
			d.Configure("broker-a", "regionId", "DefaultRegion")
			d.apply(set("regionId", `东京\north 😀`, "broker-a"))
			d.wantSetting("broker-a", "regionId", `东京\north 😀`)
		}
	})
}

func TestMaintenanceHidesSecretSettingsUnlessAsked(t *testing.T) {
	onOwnCluster(t, 0, func(t *testing.T, d *desk) {
		keys, err := d.AdminConfig().Credentials.Credentials(d.ctx)
		d.must(err)
		for _, show := range []bool{false, true} {
			nodes, err := d.admin.BrokerSettings(d.ctx, admin.SettingsQuery{ShowSecrets: show})
			d.must(err)
			// RocketMQ 4 keeps its passwords in another file.
			if shown := strings.Contains(fmt.Sprint(nodes), keys.SecretKey); shown != (show && !d.Is4x()) || nodes[1].Settings["brokerName"] != "broker-b" {
				t.Errorf("with ShowSecrets=%v: %v", show, nodes)
			}
		}
		if !d.Is4x() {
			plan := d.planned(d.admin.PlanBrokerUpdate(d.ctx, admin.BrokerUpdate{Brokers: []string{"broker-a"}, Settings: map[string]string{"initAuthenticationUser": "other"}}))
			d.wantChanges(plan, "broker-a: initAuthenticationUser (hidden) > (hidden)")
		}
	})
}

func TestMaintenanceLeavesABrokerThatMissedThePreview(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Exclusive: true, Embedded: func(*broker.Config) {}}, func(t *testing.T, c *testcluster.Cluster) {
		d := newDesk(t, c, 1)
		c.Freeze("broker-b")
		plan, err := d.admin.PlanTopicUpdate(d.ctx, admin.TopicUpdate{Name: d.topic, Writable: new(false)})
		if !errors.Is(err, admin.ErrPartial) {
			t.Fatal(err)
		}
		c.Thaw("broker-b")
		if results, err := d.admin.Apply(d.ctx, plan); !errors.Is(err, admin.ErrPartial) || outcomes(results) != "broker-a ok, broker-b failed" {
			t.Error(results, err)
		}
		if permission := d.routedPermission("namesrv", d.topic, "broker-b"); permission != 6 {
			t.Errorf("broker-b was changed unseen, to %d", permission)
		}
	})
}

package admin_test

import (
	"strings"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/interop/internal/javapeer"
)

// operator makes changes that must succeed, and reads what the Java tool prints.
type operator struct {
	*admin.Admin
	t *testing.T
}

func newOperator(t *testing.T, c *testcluster.Cluster) operator {
	cc := c.AdminConfig()
	cc.RequestTimeout = 30 * time.Second
	a, err := admin.New(admin.Config{ClientConfig: cc})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(a.Close)
	return operator{a, t}
}

func (o operator) apply(plan *admin.Plan, err error) {
	o.t.Helper()
	if err == nil {
		_, err = o.Apply(o.t.Context(), plan)
	}
	if err != nil {
		o.t.Fatal(err)
	}
}

// sees takes no notice of white space.
func (o operator) sees(printed string, texts ...string) {
	o.t.Helper()
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(printed), ""), text) {
			o.t.Errorf("%q is not in:\n%.6000s", text, printed)
		}
	}
}

func TestJavaSeesADrainAndChangedSettings(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Sockets: true, Exclusive: true}, func(t *testing.T, c *testcluster.Cluster) {
		o, ctx, cc, topic := newOperator(t, c), t.Context(), c.ClientConfig(), c.Topic(2)
		c.Configure("broker-a", "brokerPermission", "6")
		c.Configure("broker-a", "transactionCheckMax", "15")
		queueOfKey := func(key string) rocketmq.Queue {
			p := javapeer.NewProducer(t, cc, javapeer.ProducerConfig{Group: c.Name("producer")})
			defer p.Close()
			result, err := p.Send(&rocketmq.Message{Topic: topic, ShardingKey: key, Body: []byte("x")})
			if err != nil {
				t.Fatal(err)
			}
			return result.Queue
		}
		before := queueOfKey("0")
		o.apply(o.PlanDrain(ctx, "broker-a"))
		if after := queueOfKey("0"); before.Broker != "broker-a" || after.Broker != "broker-b" {
			t.Errorf("Java sent a key to %s and then to %s, but the warning says that it moves", before, after)
		}

		o.apply(o.PlanBrokerUpdate(ctx, admin.BrokerUpdate{Brokers: []string{"broker-a"}, Settings: map[string]string{"transactionCheckMax": "21"}}))
		o.apply(o.PlanTopicUpdate(ctx, admin.TopicUpdate{Name: topic, Brokers: []string{"broker-b"}, ReadQueues: 5, WriteQueues: 3, Readable: new(false)}))
		o.sees(javapeer.Admin(t, cc, "getBrokerConfig", "-b", c.Addr("broker-a")), "brokerPermission=4", "transactionCheckMax=21")
		o.sees(javapeer.Admin(t, cc, "topicRoute", "-t", topic),
			`"brokerName":"broker-a","perm":4,"readQueueNums":2`, `"brokerName":"broker-b","perm":2,"readQueueNums":5,"topicSysFlag":0,"writeQueueNums":3`)

		if !c.Is4x() { // the tool asks for one group, which RocketMQ 4 cannot answer
			group := c.Group()
			if _, err := o.CreateGroup(ctx, group); err != nil {
				t.Fatal(err)
			}
			o.apply(o.PlanGroupUpdate(ctx, admin.GroupUpdate{Name: group, ConsumeEnable: new(false), RetryMaxTimes: new(3)}))
			o.sees(javapeer.Admin(t, cc, "getConsumerConfig", "-g", group), "consumeEnable=false", "retryMaxTimes=3")
		}
		if c.IsReal() { // the embedded name server has no such request
			o.apply(o.PlanUndrain(ctx, "broker-a"))
			c.JavaAdmin("wipeWritePerm", "-b", "broker-a")
			plan, err := o.PlanUndrain(ctx, "broker-a")
			if o.apply(plan, err); plan.Empty() {
				t.Error("the Java tool's drain went unseen")
			}
			if described, err := o.Topic(ctx, topic); err != nil || !described.Route[0].Writable {
				t.Error(described.Route, err)
			}
		}
	})
}

func TestJavaAndWeSeeEachOthersUsers(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Sockets: true, Secure: true}, func(t *testing.T, c *testcluster.Cluster) {
		if !c.IsReal() || c.Is510() {
			t.Skip("the Java tool has credentials only on a real cluster, and 5.1.0 does not list its users")
		}
		o, ctx, addr, ours, theirs := newOperator(t, c), t.Context(), c.Addr("broker-a"), c.Name("ours"), c.Name("theirs")
		o.apply(o.PlanCreateUser(ctx, admin.UserSpec{Name: ours, Password: "our-password"}))
		o.apply(o.PlanGrant(ctx, ours, admin.Rule{Resource: "Topic:orders", Actions: []string{"Pub", "Sub"}}))
		if c.Is4x() {
			o.sees(c.JavaAdmin("getAclConfig", "-b", addr), ours, "orders=PUB|SUB")
			c.JavaAdmin("updateAclConfig", "-b", addr, "-a", theirs, "-s", "their-password", "-g", "billing=SUB")
		} else {
			o.sees(c.JavaAdmin("getAcl", "-b", addr, "-s", "User:"+ours), "Topic:orders", "Pub,Sub", "Allow")
			c.JavaAdmin("createUser", "-b", addr, "-u", theirs, "-p", "their-password")
			c.JavaAdmin("createAcl", "-b", addr, "-s", "User:"+theirs, "-r", "Group:billing", "-a", "Sub", "-d", "Allow")
		}
		forms, err := o.User(ctx, theirs)
		if err != nil || len(forms[0].Rules) != 1 || forms[0].Rules[0].Resource != "Group:billing" || strings.Join(forms[0].Rules[0].Actions, ",") != "Sub" {
			t.Error(forms, err)
		}
	})
}

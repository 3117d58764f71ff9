package suite_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
)

func TestResetHoldsOnATopicThatWasMadeAnew(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Embedded: func(*broker.Config) {}}, func(t *testing.T, c *testcluster.Cluster) {
		d := newDesk(t, c, 1)
		member := d.start(d.config(), d.newTray().handle)
		d.sendTo(d.queue(0), 5)
		d.awaitCommitted(5)
		d.stop(member)
		time.Sleep(time.Minute)
		_, err := d.admin.DeleteTopic(d.ctx, d.topic)
		d.must(err)
		_, err = d.admin.CreateTopic(d.ctx, admin.TopicSpec{Name: d.topic, Queues: 1})
		d.must(err)
		d.sendTo(d.queue(0), 3)

		_, err = d.admin.ApplyReset(d.ctx, d.preview(admin.End))
		d.must(err)
		y, later := d.newTray(), d.sendTo(d.queue(0), 1)
		d.start(d.config(), y.handle)
		y.awaitExactly(later)
	})
}

func TestResetGivesNoTopicToAGroupThatCannotBeDeleted(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		_, err := d.admin.ResetOffsets(d.ctx, admin.Reset{Group: "TOOLS_CONSUMER", Topic: d.topic, To: admin.Beginning, NewTopic: true})
		if !errors.Is(err, rocketmq.ErrInvalid) || len(d.Committed("TOOLS_CONSUMER", d.topic)) > 0 {
			t.Errorf("got %v", err)
		}
	})
}

func TestResendSaysThatItsBrokerIsDrained(t *testing.T) {
	onOwnCluster(t, 1, func(t *testing.T, d *desk) {
		d.Configure("broker-b", "brokerPermission", "6")
		d.giveUp(d.queueOnB(0), 1)
		letters := d.letters()
		d.apply(d.admin.PlanDrain(d.ctx, "broker-b"))
		_, err := d.admin.Resend(d.ctx, letters...)
		if !errors.Is(err, rocketmq.ErrBrokerUnavailable) || errors.Is(err, rocketmq.ErrAccessDenied) || !strings.Contains(err.Error(), "drained") {
			t.Errorf("got %v", err)
		}
		d.apply(d.admin.PlanUndrain(d.ctx, "broker-b"))
		if resent, err := d.admin.Resend(d.ctx, letters...); resent != 1 || err != nil {
			t.Errorf("afterwards it resent %d: %v", resent, err)
		}
	})
}

func TestBrokerUpdateChecksWhatIsReadOnlyAtTheNextStart(t *testing.T) {
	atDesk(t, 0, func(t *testing.T, d *desk) {
		set := func(key, value string) (*admin.Plan, error) {
			return d.admin.PlanBrokerUpdate(d.ctx, admin.BrokerUpdate{Settings: map[string]string{key: value}})
		}
		for _, levels := range []string{"", "1s,5s", "1s 500ms", "1 5", "1.5s"} {
			d.refusal("messageDelayLevel")(set("messageDelayLevel", levels))
		}
		if plan := d.planned(set("messageDelayLevel", " 7S  2m ")); plan.Nodes[0].Changes[0].New != "7s 2m" {
			t.Errorf("got %+v", plan.Nodes)
		}
		closing := d.planned(set("brokerPermission", "0"))
		d.wantWarning(closing, "sharding key")
		d.wantWarning(closing, "Consumers get no more")
	})
}

func TestConsumerBeginsAtATimeOnATopicOfBatches(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{}, func(t *testing.T, c *testcluster.Cluster) {
		d := newDesk(t, c, 0)
		d.topic = c.BatchTopic(2, "broker-a")
		before := d.moment()
		d.sendJavaBatch("E1") // another test searches all topics for the keys of its own batches
		between := d.moment()
		d.sendJavaBatch("E2")
		after := d.moment()
		reader := d.newPull(d.pullConfig())
		for at, want := range map[time.Time]int64{before: 0, between: 5, after: 10} {
			if got, err := reader.OffsetAt(d.ctx, d.queue(0), at); got != want || err != nil {
				t.Errorf("got the offset %d (%v), want %d", got, err, want)
			}
		}

		if got, err := reader.OffsetAt(d.ctx, d.queue(1), between); got != 0 || err != nil {
			t.Errorf("an empty queue gave %d, %v", got, err)
		}

		y, config := d.newTray(), d.config()
		config.ConsumeFromWhere, config.ConsumeTimestamp = consumer.FromTimestamp, after
		d.start(config, y.handle)
		y.awaitExactly(d.sendJavaBatch("E3"))
	})
}

func TestResetOfAGroupThatNeverRanSaysThatItWasMadeAlready(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		d.createGroup()
		d.sendTo(d.queue(0), 2)
		plan := d.preview(admin.End)
		d.wantMoved(plan, 2)
		if _, err := d.admin.ApplyReset(d.ctx, plan); !errors.Is(err, admin.ErrAlreadyApplied) {
			t.Errorf("a repeat gave %v", err)
		}
	})
}

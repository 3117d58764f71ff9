package suite_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
)

func alternatingTags(i int, m *rocketmq.Message) {
	m.Tag = []string{"a", "b"}[i%2]
	m.Body = append([]byte(m.Tag), m.Body...)
}

func (r *rig) wantStandby(c anyConsumer) {
	r.t.Helper()
	if s := c.Snapshot(); !strings.Contains(s.Idle, "staying out") || len(s.Queues) > 0 {
		r.t.Fatalf("the member is not staying out: %+v", s)
	}
}

func TestRollingDeployOfAnotherFilterSkipsNothingWhileAnOldMemberLives(t *testing.T) {
	t.Parallel()
	for name, deploy := range map[string]struct {
		before, after consumer.Filter
		oldTags       string
	}{
		"narrower": {consumer.Tags("a", "b"), consumer.Tags("b"), "ab"},
		"replaced": {consumer.Tags("a"), consumer.Tags("b"), "a"},
		"to SQL92": {consumer.Tags(), consumer.SQL92("TAGS = 'b'"), "ab"},
	} {
		t.Run(name, func(t *testing.T) {
			onRig(t, 6, func(t *testing.T, r *rig) {
				old, fresh := r.newTray(), r.newTray()
				var olds, news []anyConsumer
				for range 3 {
					olds = append(olds, r.startFiltered(r.config(), deploy.before, old.handle))
				}
				var sent []string
				for i := range olds {
					news = append(news, r.startFiltered(r.config(), deploy.after, fresh.handle))
					r.wantStandby(news[i])
					for id := range 6 {
						sent = append(sent, r.sendTo(r.queue(id), 2, alternatingTags)...)
					}
					r.awaitCommitted(len(sent))
					r.stop(olds[i])
				}
				old.awaitExactly(slices.DeleteFunc(sent, func(body string) bool { return !strings.Contains(deploy.oldTags, body[:1]) }))
				if events := r.eventsOf(rocketmq.EventFilterConflict); len(events) != 3 || events[0].Queue.Topic != r.topic {
					t.Errorf("the conflict was reported as %+v", events)
				}

				r.awaitShare(2, news...)
				fresh.awaitExactly(r.send(2, alternatingTags)[1:])
			})
		})
	}
}

func TestWiderFilterJoinsAtOnceAndIsForgottenWhenItLeaves(t *testing.T) {
	onRig(t, 2, func(_ *testing.T, r *rig) {
		y := r.newTray()
		narrow := r.startFiltered(r.config(), consumer.Tags("a"), y.handle)
		wide := r.startFiltered(r.config(), consumer.Tags("a", "b"), y.handle)
		r.awaitShare(1, narrow, wide)

		rolledBack := r.startFiltered(r.config(), consumer.Tags("a"), y.handle)
		r.wantStandby(rolledBack)
		r.stop(wide)
		r.awaitShare(1, narrow, rolledBack)
	})
}

func TestMembersThatStartTogetherStillCompareFilters(t *testing.T) {
	onRig(t, 2, func(t *testing.T, r *rig) {
		started := make(chan error)
		for _, tag := range []string{"a", "b"} {
			c := r.newPush(r.config())
			r.must(c.Subscribe(r.topic, consumer.Tags(tag), r.newTray().handle))
			go func() { started <- r.tryStart(c) }()
		}
		r.must(<-started)
		r.must(<-started)
		if conflicts := r.eventsOf(rocketmq.EventFilterConflict); len(conflicts) != 1 {
			t.Errorf("%d members stay out, want 1", len(conflicts))
		}
	})
}

func TestSubscriptionsChangeWhileRunning(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		y := r.newTray()
		c := r.startFiltered(r.fromLast(), consumer.Tags("a"), y.handle)
		narrow := r.send(2, alternatingTags)[:1]
		r.awaitCommitted(2)
		r.must(c.Subscribe(r.topic, consumer.Tags("a", "b"), y.handle))
		wide := r.send(2, alternatingTags)
		y.awaitExactly(narrow, wide)

		second := r.Topic(1, "broker-b")
		toSecond := func(_ int, m *rocketmq.Message) { m.Topic = second }
		r.send(2, toSecond)
		r.must(c.Subscribe(second, consumer.Tags(), y.handle))
		r.must(c.Unsubscribe(r.topic))
		unread := r.send(1, withTag("a"))
		added := r.send(2, toSecond)
		y.awaitExactly(narrow, wide, added)
		r.awaitShare(0, c)
		r.wantCommitted(4)

		r.must(c.Subscribe(r.topic, consumer.Tags(), y.handle))
		y.awaitExactly(narrow, wide, added, unread)
		if events := r.eventsOf(rocketmq.EventTopicsDiffer); len(events) > 0 {
			t.Errorf("a lone member reported %+v", events)
		}
	})
}

func TestMemberThatNarrowsItsFilterStepsOutUntilTheOthersFollow(t *testing.T) {
	onRig(t, 2, func(_ *testing.T, r *rig) {
		y := r.newTray()
		first, second := r.start(r.config(), y.handle), r.start(r.config(), y.handle)
		r.awaitShare(1, first, second)
		r.must(first.Subscribe(r.topic, consumer.Tags("a"), y.handle))
		r.awaitShare(2, second)
		r.awaitShare(0, first)
		r.wantStandby(first)
		y.awaitExactly(r.sendToEach(2, 2))

		r.must(second.Subscribe(r.topic, consumer.Tags("a"), y.handle))
		r.awaitShare(1, first, second)
	})
}

package suite_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// failingOnce collects each delivery, and fails first attempts.
func (y *tray) failingOnce(_ context.Context, d *rocketmq.Delivery) error {
	if y.add(d); d.ReconsumeTimes == 0 {
		return errHandler
	}
	return nil
}

// A send-back names a message by its place in the commit log. A pull from these stores gives some
// other place, where the broker finds a stranger's message, or none.
func TestFailedMessageComesBackThoughItsCommitLogOffsetIsWrong(t *testing.T) {
	const queues = 4
	withOwnKey := func(_ int, m *rocketmq.Message) { m.Keys = []string{string(m.Body)} }
	for store, fill := range map[string]func(r *rig) (sent []string){
		"compacted": func(r *rig) (sent []string) {
			r.topic = r.CompactedTopic(queues, "broker-a")
			for id := range queues {
				sent = append(sent, r.sendTo(r.queue(id), 3, withOwnKey)...)
			}
			return sent
		},
		"tiered": func(r *rig) []string {
			if r.Is4x() {
				r.t.Skip("RocketMQ 4 has no tiered storage")
			}
			cluster := r.Embedded()
			r.topic = r.Topic(queues, "broker-a")
			sent := r.sendToEach(queues, 3)
			r.must(cluster.MoveToTieredStorage(r.topic))
			return sent
		},
	} {
		for name, consume := range map[string]func(r *rig, y *tray) (attempts int, deadLetters bool){
			"retry": func(r *rig, y *tray) (int, bool) {
				r.start(r.patientConfig(), y.failingOnce)
				return 2, false
			},
			"retry of a batch": func(r *rig, y *tray) (int, bool) {
				r.startBatch(r.patientConfig(), func(ctx context.Context, batch []*rocketmq.Delivery) error {
					failed := consumer.BatchError{}
					for i, d := range batch {
						if err := y.failingOnce(ctx, d); err != nil {
							failed[i] = err
						}
					}
					return failed
				})
				return 2, false
			},
			"dead letter": func(r *rig, y *tray) (int, bool) {
				r.start(r.patientConfig(), func(_ context.Context, d *rocketmq.Delivery) error {
					y.add(d)
					return consumer.DeadLetter(errHandler)
				})
				return 1, true
			},
			"ordered dead letter": func(r *rig, y *tray) (int, bool) {
				config := r.ordered(consumer.OrderByQueue)
				config.MaxReconsumeTimes = 1
				r.start(config, func(_ context.Context, d *rocketmq.Delivery) error {
					y.add(d)
					return errHandler
				})
				return 2, true
			},
		} {
			t.Run(store+", "+name, func(t *testing.T) {
				onRig(t, 1, func(_ *testing.T, r *rig) {
					r.send(1) // the stranger
					sent, y := fill(r), r.newTray()
					attempts, deadLetters := consume(r, y)
					y.awaitExactly(slices.Repeat(sent, attempts))
					r.awaitCommitted(len(sent))
					if !deadLetters {
						sent = nil
					}
					r.awaitDeadLetters(sent...)
					for _, record := range r.Read("%RETRY%" + r.group) {
						if topic := record.Properties.Get(remote.PropRetryTopic); topic != r.topic {
							r.t.Errorf("the retry topic has %.20q from %s", record.Body, topic)
						}
					}
				})
			})
		}
	}
}

// For the offset 0 of a log whose beginning it has deleted, a broker takes the oldest message that it still has.
func TestFailedMessageComesBackThoughItWasTheFirstOfADeletedLog(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		cluster := r.Embedded()
		sent, y, deleted := r.send(1), r.newTray(), make(latch)
		r.start(r.config(), func(ctx context.Context, d *rocketmq.Delivery) error {
			defer func() { _ = deleted.wait(ctx) }()
			return y.failingOnce(ctx, d)
		})
		y.await(1)
		r.must(cluster.DeleteMessages("broker-a"))
		sendOK(t, r.producer, sendText(r.Topic(1, "broker-a"), "a stranger"))
		deleted.open()
		y.awaitExactly(sent, sent)
	})
}

func TestCompactedTopicIsConsumedAcrossItsGaps(t *testing.T) {
	onRig(t, 0, func(_ *testing.T, r *rig) {
		cluster := r.Embedded()
		r.topic = r.CompactedTopic(1, "broker-a")
		var survivors []string
		r.send(90, func(i int, m *rocketmq.Message) {
			if m.Keys = []string{"overwritten"}; i%3 == 2 {
				m.Keys = []string{string(m.Body)}
			}
			if i%3 == 2 || i == 88 {
				survivors = append(survivors, string(m.Body))
			}
		})
		r.must(cluster.Compact(r.topic))
		y := r.newTray()
		r.start(r.config(), y.failingOnce)
		y.awaitExactly(survivors, survivors)
		r.awaitCommitted(90)
	})
}

// growRetryQueues leaves the retry topic as it is, so most send-backs go to queues that no route lists.
func (r *rig) growRetryQueues() {
	r.UpdateGroup(r.group, func(g *remote.GroupConfig) { g.RetryQueues = 4 })
}

func TestFailedMessagesComeBackAfterTheGroupGainsRetryQueues(t *testing.T) {
	for name, restarts := range map[string]bool{"between two runs": true, "under a running member": false} {
		t.Run(name, func(t *testing.T) {
			onRig(t, 2, func(_ *testing.T, r *rig) {
				y := r.newTray()
				c := r.start(r.patientConfig(), y.failingOnce)
				before := r.send(1)
				y.awaitExactly(before, before)
				if restarts {
					r.stop(c)
				}
				r.growRetryQueues()
				if restarts {
					r.start(r.patientConfig(), y.failingOnce)
				} else {
					time.Sleep(quietSpell) // a member trusts the old setting for a second, and in that time a retry can come twice
				}
				after := r.send(40)
				y.awaitExactly(before, before, after, after)
			})
		})
	}
}

// The retry topic keeps its queue, and the broker answers each send-back with success and stores nothing.
func TestGroupThatLosesItsRetryQueuesLosesNoMessage(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		y := r.newTray()
		r.stop(r.start(r.patientConfig(), y.failingOnce))
		r.UpdateGroup(r.group, func(g *remote.GroupConfig) { g.RetryQueues = 0 })
		sent := r.send(1)
		c := r.start(r.patientConfig(), y.failingOnce)
		r.Eventually("the retry, or the reason why there is none", func() bool { return y.count() > 1 || r.reported("retryQueueNums") })
		r.stop(c)
		if y.count() > 1 {
			y.awaitExactly(sent, sent)
		} else if r.committed() > 0 {
			t.Error("the message is committed, and has not come back")
		}
	})
}

// Such a user may not resize the retry topic, and under ACL 2.0 may not even read the group's settings.
func TestPlainUsersFailedMessagesComeBackAfterTheGroupGainsRetryQueues(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Secure: true}, func(t *testing.T, c *testcluster.Cluster) {
		r := newRig(t, c, 2)
		y, config := r.newTray(), r.patientConfig()
		config.Credentials = c.User(r.topic, r.group)
		r.stop(r.start(config, y.failingOnce))
		r.growRetryQueues()
		r.start(config, y.failingOnce)
		sent := r.send(40)
		y.awaitExactly(sent, sent)
	})
}

func TestRetriesAndDeadLettersAreAsSentWhateverTheHandlerChanged(t *testing.T) {
	type mode struct {
		config      func(r *rig) consumer.PushConfig
		deadLetters bool
	}
	for name, mode := range map[string]mode{
		"the broker has deleted it": {func(r *rig) consumer.PushConfig {
			config := r.patientConfig()
			r.expire(&config.ClientConfig)
			return config
		}, true},
		"the broker refuses the send-back": {func(r *rig) consumer.PushConfig {
			config := r.patientConfig()
			r.intercept(&config.ClientConfig, remote.SendMessageBack, func(remote.Command) (remote.Command, bool) {
				return remote.Command{Code: remote.NoPermission, Remark: "the broker[127.0.0.1] sending message is forbidden"}, true
			})
			return config
		}, true},
		"ordered": {func(r *rig) consumer.PushConfig {
			config := r.ordered(consumer.OrderByQueue)
			r.expire(&config.ClientConfig)
			return config
		}, true},
		"broadcasting": {(*rig).broadcasting, false},
	} {
		for change, changeBody := range map[string]func(*rocketmq.Delivery){
			"a new body":           func(d *rocketmq.Delivery) { d.Body = []byte("changed") },
			"the body overwritten": func(d *rocketmq.Delivery) { clear(d.Body) },
		} {
			t.Run(name+", "+change, func(t *testing.T) {
				testcluster.Run(t, testcluster.Spec{}, func(t *testing.T, c *testcluster.Cluster) {
					r := newRig(t, c, 1, c.Brokers()...)
					y, config := r.newTray(), mode.config(r)
					config.MaxReconsumeTimes, config.SuspendCurrentQueueTime = 2, 20*time.Millisecond
					r.start(config, func(_ context.Context, d *rocketmq.Delivery) error {
						if d.Topic != r.topic || d.Tag != "paid" || d.Flag != 7 || !slices.Equal(d.Keys, []string{"o-1"}) || d.Properties["region"] != "eu" {
							t.Errorf("attempt %d came as %+v", y.count(), d.Message)
						}
						y.add(d.Clone())
						changeBody(d)
						d.Topic, d.ID, d.Tag, d.Flag, d.Keys[0], d.Properties["region"] = "changed", "changed", "changed", 8, "changed", "changed"
						return errHandler
					})
					sent := r.sendTo(r.queue(0), 1, func(_ int, m *rocketmq.Message) {
						m.ID, m.Tag, m.Flag, m.Keys, m.Properties = "the-id", "paid", 7, []string{"o-1"}, map[string]string{"region": "eu"}
					})
					y.awaitExactly(sent, sent, sent)
					if !mode.deadLetters {
						return
					}
					r.awaitDeadLetters(sent...)
					letter := r.Read("%DLQ%" + r.group)[0]
					for name, want := range map[string]string{"UNIQ_KEY": "the-id", "RETRY_TOPIC": r.topic, "TAGS": "paid", "KEYS": "o-1", "region": "eu"} {
						if got := letter.Properties.Get(name); got != want || letter.Flag != 7 {
							t.Errorf("the dead letter has the flag %d and %s=%q, want 7 and %q", letter.Flag, name, got, want)
						}
					}
				})
			})
		}
	}
}

func TestMessageThatWasARetryElsewhereComesBackToItsHandler(t *testing.T) {
	onRig(t, 1, func(_ *testing.T, r *rig) {
		y := r.newTray()
		r.start(r.config(), y.failingOnce)
		r.Call("broker-a", remote.Command{Code: remote.SendMessageV2, Body: []byte("forwarded"), Header: remote.SendHeader{
			ProducerGroup: "p", Topic: r.topic, DefaultTopic: "TBW102", DefaultTopicQueues: 1, Broker: "broker-a",
			Properties: remote.Properties("").With(remote.PropRetryTopic, "upstream"),
		}})
		y.awaitExactly([]string{"forwarded", "forwarded"})
	})
}

package suite_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Package realfaults does the same to real replica groups.

func replicaGroups(electionTime time.Duration) testcluster.Spec {
	return testcluster.Spec{Embedded: func(config *broker.Config) {
		config.Failover, config.ElectionTime, config.Latency = broker.DLedger, electionTime, 4*time.Millisecond
		if config.Version != broker.V4 {
			config.Failover = broker.Controller
		}
	}}
}

// awaitNewMaster returns when the route first names another master of broker-a.
func awaitNewMaster(c *testcluster.Cluster) time.Time {
	for c.Embedded().Master("broker-a") != "broker-a-slave" {
		time.Sleep(10 * time.Millisecond)
	}
	return time.Now()
}

func TestSendFailsNothingInAPlannedSwitchOver(t *testing.T) {
	for _, election := range []time.Duration{300 * time.Millisecond, 10 * time.Second} {
		for _, keys := range []int{0, 16} {
			t.Run(fmt.Sprint(election, "-", keys), func(t *testing.T) {
				testcluster.Run(t, replicaGroups(election), func(t *testing.T, c *testcluster.Cluster) {
					p, topic := sendProducer(t, c, producer.Config{SendMsgTimeout: election + 5*time.Second}), c.Topic(4, "broker-a")
					start, stop := time.Now(), sendSteadily(t, p, topic, keys, 10*time.Millisecond)
					time.Sleep(time.Second)
					sendCheck(t, c.Embedded().SwitchMaster("broker-a"))
					elected := awaitNewMaster(c)
					time.Sleep(3 * time.Second)
					records := stop()
					sendExpectPrompt(t, records, start, election+2*time.Second)
					sendExpectPrompt(t, records, elected.Add(2*time.Second), 50*time.Millisecond)
					sendExpectTruthful(t, c, topic, records)
				})
			})
		}
	}
}

func TestSendLeavesAFrozenMasterForItsSuccessor(t *testing.T) {
	testcluster.Run(t, replicaGroups(time.Second), func(t *testing.T, c *testcluster.Cluster) {
		r, topic := newSendRig(t, c, producer.Config{SendMsgTimeout: 30 * time.Second}), c.Topic(4, "broker-a")
		lone := sendProducer(t, c, producer.Config{SendMsgTimeout: 30 * time.Second})
		sendOK(t, lone, sendText(topic, "connects"))
		stop := sendSteadily(t, r.Producer, topic, 0, 10*time.Millisecond)
		time.Sleep(time.Second)
		sendCheck(t, c.Embedded().Freeze("broker-a"))
		r.inject(nil)
		stuck := make(chan time.Time)
		go func() {
			if _, err := lone.Send(t.Context(), sendText(topic, "stuck")); err != nil {
				t.Error(err)
			}
			stuck <- time.Now()
		}()
		elected := awaitNewMaster(c)
		time.Sleep(2 * time.Second)
		sendCheck(t, c.Embedded().Thaw("broker-a"))
		time.Sleep(time.Second)
		records := stop()

		if late := (<-stuck).Sub(elected); late > 2*time.Second {
			t.Errorf("a lone send ended %v after the election", late)
		}
		sendExpectPrompt(t, records, elected, 2*time.Second)
		sendExpectTruthful(t, c, topic, records)
		written := 0
		for _, a := range r.attempts() {
			if a.node == "broker-a" {
				written += len(a.ids)
			}
		}
		failed := len(slices.DeleteFunc(records, func(r *sendRecord) bool { return r.Err == nil }))
		if written > 30 || failed > 30 {
			t.Errorf("%d messages were written to the frozen master, and %d sends failed", written, failed)
		}
	})
}

func TestSendStopsDiallingAVanishedMasterOnceItHasASuccessor(t *testing.T) {
	testcluster.Run(t, replicaGroups(time.Second), func(t *testing.T, c *testcluster.Cluster) {
		cc, topic, vanished := c.ClientConfig(), c.Topic(4, "broker-a"), c.Addr("broker-a")
		dial := cc.Dial
		cc.RequestTimeout, cc.Dial = 20*time.Second, func(ctx context.Context, network, addr string) (net.Conn, error) {
			if addr == vanished {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			return dial(ctx, network, addr)
		}
		p := sendProducer(t, c, producer.Config{ClientConfig: cc, SendMsgTimeout: 30 * time.Second})
		sendCheck(t, c.Embedded().Freeze("broker-a"))
		elected := make(chan time.Time, 1)
		go func() { elected <- awaitNewMaster(c) }()
		_, err := p.Send(t.Context(), sendText(topic, "x"))
		if late := time.Since(<-elected); err != nil || late > 2*time.Second {
			t.Errorf("the send ended %v after the election, with error %v", late, err)
		}
	})
}

func TestSendDoesNotBelieveAMasterThatThawsAfterItsSuccessorIsElected(t *testing.T) {
	testcluster.Run(t, replicaGroups(time.Second), func(t *testing.T, c *testcluster.Cluster) {
		r, topic := newSendRig(t, c, producer.Config{SendMsgTimeout: 30 * time.Second}), c.Topic(1, "broker-a")
		r.must(sendText(topic, "before"))
		r.inject(sendInTurn(func(sendAttempt, sendNext) (remote.Command, error) {
			time.Sleep(5100 * time.Millisecond) // between two look-ups of the route
			err := c.Embedded().SwitchMaster("broker-a")
			return remote.Command{Header: remote.SendReply{OffsetIDs: "7F00000100002A9F0000000000000400"}}, err
		}))
		r.must(sendText(topic, "acknowledged and discarded"))
		sendExpectStored(t, c, topic, "before", "acknowledged and discarded")
	})
}

func TestSendOfAProducerThatStartsInAnElectionWaitsAndMovesNoKey(t *testing.T) {
	testcluster.Run(t, replicaGroups(5*time.Second), func(t *testing.T, c *testcluster.Cluster) {
		topic := c.Topic(2)
		want := sendOK(t, sendProducer(t, c, producer.Config{}), sendKeyed(topic, "0", "x")).Queue
		sendCheck(t, c.Embedded().SwitchMaster(want.Broker))
		if got := sendOK(t, sendProducer(t, c, producer.Config{}), sendKeyed(topic, "0", "x")).Queue; got != want {
			t.Errorf("the key has moved from %s to %s", want, got)
		}
	})
}

func TestSendWithALateQuorumHasAnUnknownOutcomeAndIsStoredOnce(t *testing.T) {
	dledger := testcluster.Spec{Embedded: func(config *broker.Config) { config.Failover = broker.DLedger }}
	testcluster.Run(t, dledger, func(t *testing.T, c *testcluster.Cluster) {
		p, topic := sendProducer(t, c, producer.Config{RetryTimesWhenSendFailed: producer.NoRetries}), c.Topic(1, "broker-a")
		release, err := c.Embedded().HoldReplication("broker-a")
		sendCheck(t, err)
		_, err = p.Send(t.Context(), sendText(topic, "x"))
		release()
		sendFailed(t, err, rocketmq.OutcomeUnknown)
		if _, answered := errors.AsType[*rocketmq.BrokerError](err); !answered {
			t.Errorf("got %v, want the leader's answer", err)
		}
		sendExpectStored(t, c, topic, "x")
	})
}

// sendInEveryWay keeps a sync, a batch and a transactional sender at work, each with and without a key.
func sendInEveryWay(t *testing.T, p *producer.Producer, topic string) (stop func() [][]*sendRecord) {
	one := func(result rocketmq.SendResult, err error) []producer.BatchResult {
		return []producer.BatchResult{{SendResult: result, Err: err}}
	}
	ways := []func(*rocketmq.Message) []producer.BatchResult{
		func(msg *rocketmq.Message) []producer.BatchResult { return one(p.Send(t.Context(), msg)) },
		func(msg *rocketmq.Message) []producer.BatchResult {
			results, _ := p.SendBatch(t.Context(), []*rocketmq.Message{msg, msg, msg})
			return results
		},
		func(msg *rocketmq.Message) []producer.BatchResult {
			result, err := p.SendInTransaction(t.Context(), msg, sendLocal(producer.Rollback))
			return one(result.SendResult, err)
		},
	}
	records := make([][]*sendRecord, 2*len(ways))
	var stopped atomic.Bool
	var sending sync.WaitGroup
	for i := range records {
		key := []string{"", strconv.Itoa(i)}[i%2]
		sending.Go(func() {
			for ; !stopped.Load(); time.Sleep(200 * time.Millisecond) {
				start := time.Now()
				for _, result := range ways[i/2](sendKeyed(topic, key, "x")) {
					records[i] = append(records[i], &sendRecord{result, key, start, time.Now()})
				}
			}
		})
	}
	return func() [][]*sendRecord {
		stopped.Store(true)
		sending.Wait()
		return records
	}
}

func TestSendInEveryWayFailsAsNotStoredInALongElectionAndThenRecovers(t *testing.T) {
	testcluster.Run(t, replicaGroups(25*time.Second), func(t *testing.T, c *testcluster.Cluster) {
		topic := c.Topic(4, "broker-a")
		p := sendProducer(t, c, producer.Config{Group: c.Group(), TransactionTopics: []string{topic}, CheckTransaction: sendAlways(producer.Rollback)})
		stop, stopAsync := sendInEveryWay(t, p, topic), sendSteadily(t, p, topic, 8, 50*time.Millisecond)
		time.Sleep(time.Second + 25*time.Millisecond)
		sendCheck(t, c.Embedded().SwitchMaster("broker-a"))
		elected := awaitNewMaster(c)
		time.Sleep(2 * time.Second)
		sendCheck(t, p.SendOneway(t.Context(), sendText(topic, "oneway")))
		time.Sleep(2 * time.Second)
		for way, records := range append(stop(), stopAsync()) {
			failed := slices.DeleteFunc(slices.Clone(records), func(r *sendRecord) bool { return r.Err == nil })
			if len(failed) == 0 {
				t.Fatalf("way %d: nothing failed", way)
			}
			for _, r := range failed {
				sendFailed(t, r.Err, rocketmq.OutcomeNotStored)
				if took := r.end.Sub(r.start); !errors.Is(r.Err, producer.ErrKeyFailed) {
					if sendFailed(t, r.Err, rocketmq.OutcomeNotStored, rocketmq.ErrBrokerUnavailable); took < 9*time.Second || took > 10100*time.Millisecond {
						t.Fatalf("way %d: a send failed after %v: %v", way, took, r.Err)
					}
				}
			}
			sendExpectPrompt(t, records, elected.Add(2*time.Second), 100*time.Millisecond)
			if transactional := way/2 == 2; !transactional {
				sendExpectTruthful(t, c, topic, records)
			}
		}
		if !slices.Contains(sendBodies(c, topic), "oneway") {
			t.Error("the oneway message did not reach the new master")
		}
	})
}

func TestSendInEveryWayRecoversFromAFreeze(t *testing.T) {
	for _, roundTrip := range []time.Duration{5 * time.Millisecond, 400 * time.Millisecond} {
		for _, freeze := range []time.Duration{3 * time.Second, 40 * time.Second} {
			t.Run(fmt.Sprint(roundTrip, "-", freeze), func(t *testing.T) {
				testcluster.Run(t, atDistance(roundTrip), func(t *testing.T, c *testcluster.Cluster) {
					topic := c.Topic(4, "broker-a")
					p := sendProducer(t, c, producer.Config{Group: c.Group(), TransactionTopics: []string{topic}, CheckTransaction: sendAlways(producer.Rollback)})
					recovered, stop := time.Now(), sendInEveryWay(t, p, topic)
					time.Sleep(4 * time.Second)
					sendCheck(t, c.Embedded().Freeze("broker-a"))
					time.Sleep(freeze)
					sendCheck(t, c.Embedded().Thaw("broker-a"))
					within := 10 * time.Second // a short freeze fails nothing
					if freeze > within {
						recovered, within = time.Now().Add(4*time.Second), 3*roundTrip+50*time.Millisecond
					}
					time.Sleep(7 * time.Second)
					for way, records := range stop() {
						sendExpectPrompt(t, records, recovered, within)
						if transactional := way/2 == 2; !transactional {
							sendExpectTruthful(t, c, topic, records)
						}
					}
				})
			})
		}
	}
}

func TestSendOnewayAloneFindsANewMaster(t *testing.T) {
	testcluster.Run(t, replicaGroups(time.Second), func(t *testing.T, c *testcluster.Cluster) {
		p, topic := sendProducer(t, c, producer.Config{}), c.Topic(1, "broker-a")
		sendCheck(t, p.SendOneway(t.Context(), sendText(topic, "before")))
		time.Sleep(time.Second)
		sendCheck(t, c.Embedded().SwitchMaster("broker-a"))
		awaitNewMaster(c)
		time.Sleep(2 * time.Second)
		sendCheck(t, p.SendOneway(t.Context(), sendText(topic, "after")))
		time.Sleep(time.Second)
		sendExpectStored(t, c, topic, "before", "after")
	})
}

func TestSendFollowsTheMasterOfABrokerThatHasYetToCreateTheTopic(t *testing.T) {
	testcluster.Run(t, replicaGroups(time.Second), func(t *testing.T, c *testcluster.Cluster) {
		p, topic := sendProducer(t, c, producer.Config{}), c.Name("new")
		queues, err := p.Queues(t.Context(), topic)
		sendCheck(t, err)
		sendCheck(t, c.Embedded().SwitchMaster("broker-a"))
		awaitNewMaster(c)
		sendOK(t, p.To(queues[0]), sendText(topic, "x"))
	})
}

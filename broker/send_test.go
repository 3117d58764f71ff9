package broker_test

import (
	"strings"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func TestAutoCreation(t *testing.T) {
	h := sendHeader()
	h.Topic = "new"
	bubble(t, broker.Config{Brokers: 2, TraceTopicEnable: true}, func(t *testing.T, cluster *broker.Cluster, p *peer) {
		p.call(remote.SendMessageV2, h, []byte("x"))
		nameServer := dial(t, cluster, "namesrv")
		route := body[remote.TopicRoute](t, nameServer.call(remote.GetRoute, remote.TopicHeader{Topic: "new"}, nil))
		equal(t, "brokers", len(route.Queues), 1)
		equal(t, "queues", route.Queues[0], remote.QueueData{Broker: "broker-a", Perm: 6, ReadQueues: 4, WriteQueues: 4})
		nameServer.call(remote.GetRoute, remote.TopicHeader{Topic: "RMQ_SYS_TRACE_TOPIC"}, nil)
	})
	bubble(t, broker.Config{DisableAutoCreateTopic: true, DisableAutoCreateGroup: true}, func(t *testing.T, cluster *broker.Cluster, p *peer) {
		p.expect(remote.TopicNotExist, remote.SendMessageV2, h, []byte("x"))
		dial(t, cluster, "namesrv").expect(remote.TopicNotExist, remote.GetRoute, remote.TopicHeader{Topic: "RMQ_SYS_TRACE_TOPIC"}, nil)
		p.expect(remote.GroupNotExist, remote.PullMessage, pullHeader(topic, 0), nil)
		must(t, cluster.CreateGroup(group))
		p.expect(remote.PullNotFound, remote.PullMessage, pullHeader(topic, 0), nil)
	})
}

func TestBatchIsStoredWholeOrNotAtAll(t *testing.T) {
	bubble(t, broker.Config{MaxMessageSize: 50_000}, func(t *testing.T, _ *broker.Cluster, p *peer) {
		h := sendHeader()
		h.Batch = true
		batch := remote.AppendBatchEntry(remote.AppendBatchEntry(nil, 0, []byte("a"), nil), 0, []byte("b"), nil)
		p.expect(remote.SystemError, remote.SendBatchMessage, h, batch[:len(batch)-1])
		p.expect(remote.SystemError, remote.SendBatchMessage, h, remote.AppendBatchEntry(batch, 0, []byte("c"), make([]byte, 40_000)))
		p.expect(remote.MessageIllegal, remote.SendMessageV2, sendHeader(), make([]byte, 50_001))
		reply := fields[remote.SendReply](t, p.call(remote.SendBatchMessage, h, batch))
		equal(t, "ids", len(strings.Split(reply.OffsetIDs, ",")), 2)
		p.wantBodies(pullHeader(topic, 0), "a", "b")
	})
}

func TestSendStatusesComeFromTheirCauses(t *testing.T) {
	holdFlush := func(c *broker.Cluster) error { _, err := c.HoldFlush("broker-a"); return err }
	holdSlave := func(c *broker.Cluster) error { _, err := c.HoldReplication("broker-a"); return err }
	killSlave := func(c *broker.Cluster) error { return c.Kill("broker-a-slave") }
	freezeSlave := func(c *broker.Cluster) error { return c.Freeze("broker-a-slave") }
	for name, test := range map[string]struct {
		version  broker.Version
		replicas int
		cause    func(*broker.Cluster) error
		code     int
		after    time.Duration
	}{
		"held flush":           {broker.V5, 2, holdFlush, remote.FlushDiskTimeout, 7 * time.Second},
		"held slave":           {broker.V5, 2, holdSlave, remote.FlushSlaveTimeout, 2 * time.Second},
		"frozen slave":         {broker.V4, 0, freezeSlave, remote.FlushSlaveTimeout, 2 * time.Second},
		"no slave on 4":        {broker.V4, 0, killSlave, remote.SlaveNotAvailable, 0},
		"no slave on 5":        {broker.V5, 2, killSlave, remote.FlushSlaveTimeout, 2 * time.Second},
		"5 waits for no slave": {broker.V5, 0, killSlave, remote.Success, 0},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, broker.Config{
				Version: test.version, Slaves: true, BrokerRole: broker.SyncMaster, InSyncReplicas: test.replicas, SlaveTimeout: 2 * time.Second,
				FlushDiskType: broker.SyncFlush, SyncFlushTimeout: 7 * time.Second,
			}, func(t *testing.T, cluster *broker.Cluster, p *peer) {
				p.send("healthy")
				must(t, test.cause(cluster))
				start := time.Now()
				p.expect(test.code, remote.SendMessageV2, sendHeader(), []byte("stored all the same"))
				p.send("not awaited", remote.PropWait, "false")
				equal(t, "wait", time.Since(start), test.after)
				p.wantBodies(pullHeader(topic, 0), "healthy", "stored all the same", "not awaited")
			})
		})
	}
}

func TestHeldFlushConfirmsOnReleaseAndIsLostInACrash(t *testing.T) {
	bubble(t, broker.Config{FlushDiskType: broker.SyncFlush}, func(t *testing.T, cluster *broker.Cluster, p *peer) {
		release, err := cluster.HoldFlush("broker-a")
		must(t, err)
		time.AfterFunc(time.Second, release)
		p.send("confirmed")
		_, err = cluster.HoldFlush("broker-a")
		must(t, err)
		p.expect(remote.FlushDiskTimeout, remote.SendMessageV2, sendHeader(), []byte("lost"))
		must(t, cluster.Crash("broker-a"))
		must(t, cluster.Restart("broker-a"))
		dial(t, cluster, "broker-a").wantBodies(pullHeader(topic, 0), "confirmed")
	})
}

func TestTimersFireAtTheEndOfTheirSlot(t *testing.T) {
	bubble(t, broker.Config{TimerMaxDelay: 96 * time.Hour, TimerPrecision: 200 * time.Millisecond}, func(t *testing.T, cluster *broker.Cluster, p *peer) {
		p.expect(remote.MessageIllegal, remote.SendMessageV2, sendHeader(remote.PropTimerDelaySec, "345601"), []byte("x"))
		p.send("outlives retention", remote.PropTimerDelaySec, "345600")
		p.send("soon", remote.PropTimerDelayMillis, "250")
		pass(399 * time.Millisecond)
		p.wantBodies(pullHeader(topic, 0))
		pass(time.Millisecond)
		p.wantBodies(pullHeader(topic, 0), "soon")
		pass(96 * time.Hour)
		dial(t, cluster, "broker-a").wantBodies(pullHeader(topic, 1), "outlives retention")
	})
	bubble(t, broker.Config{DisableTimerWheel: true}, func(_ *testing.T, _ *broker.Cluster, p *peer) {
		p.expect(remote.SystemError, remote.SendMessageV2, sendHeader(remote.PropTimerDelaySec, "1"), []byte("x"))
	})
	bubble(t, broker.Config{Version: broker.V4}, func(_ *testing.T, _ *broker.Cluster, p *peer) {
		p.send("at once", remote.PropTimerDelaySec, "100")
		p.wantBodies(pullHeader(topic, 0), "at once")
	})
}

func TestRecallCancelsOneTimer(t *testing.T) {
	for enabled, code := range map[bool]int{true: remote.Success, false: remote.NoPermission} {
		bubble(t, broker.Config{RecallMessageEnable: enabled}, func(t *testing.T, _ *broker.Cluster, p *peer) {
			p.send("kept", remote.PropTimerDelaySec, "10")
			handle := p.send("recalled", remote.PropTimerDelaySec, "10").RecallHandle
			p.expect(code, remote.RecallMessage, remote.RecallHeader{Topic: topic, Handle: handle}, nil)
			pass(time.Minute)
			equal(t, "only one is left", len(p.records(pullHeader(topic, 0))) == 1, enabled)
		})
	}
}

func TestRetriesFollowTheDelayLevelsToTheDeadLetterQueue(t *testing.T) {
	levels := []time.Duration{time.Hour, time.Hour, time.Second, time.Minute}
	bubble(t, broker.Config{MessageDelayLevel: levels}, func(t *testing.T, _ *broker.Cluster, p *peer) {
		p.send("poison")
		last := p.records(pullHeader(topic, 0))[0]
		sendBack := func() {
			p.call(remote.SendMessageBack, remote.SendBackHeader{CommitLogOffset: last.CommitLogOffset, Group: group, OriginTopic: topic, MaxReconsumeTimes: new(3)}, nil)
		}
		for i, delay := range []time.Duration{time.Second, time.Minute, time.Minute} {
			sendBack()
			pass(delay - 1)
			p.wantBodies(pullHeader("%RETRY%"+group, int64(i)))
			pass(1)
			last = p.records(pullHeader("%RETRY%"+group, int64(i)))[0]
		}
		sendBack()
		dead := p.records(pullHeader("%DLQ%"+group, 0))[0]
		equal(t, "attempts", dead.ReconsumeTimes, 4)
		equal(t, "first topic", dead.Properties.Get(remote.PropRetryTopic), topic)
	})
}

func TestUndecidedTransactionIsCheckedUntilAnsweredOrAbandoned(t *testing.T) {
	config := broker.Config{TransactionTimeout: 15 * time.Second, TransactionCheckInterval: 10 * time.Second, TransactionCheckMax: 2}
	bubble(t, config, func(t *testing.T, _ *broker.Cluster, p *peer) {
		p.join("producer")
		for _, id := range []string{"answered", "abandoned"} {
			p.send(id, remote.PropUniqueID, id, remote.PropTransaction, "true", remote.PropProducerGroup, "checkout")
		}
		pass(19 * time.Second)
		equal(t, "early checks", len(p.pushed(remote.CheckTransaction)), 0)
		pass(time.Second)
		p.wantBodies(pullHeader(topic, 0))
		for _, request := range p.pushed(remote.CheckTransaction) {
			if check := fields[remote.CheckTransactionHeader](t, request); check.MsgID == "answered" {
				p.call(remote.EndTransaction, remote.EndTransactionHeader{
					ProducerGroup: "checkout", QueueOffset: check.QueueOffset, CommitLogOffset: check.CommitLogOffset, Verdict: remote.SysTransactionCommit,
				}, nil)
			}
		}
		pass(time.Minute)
		equal(t, "later checks", len(p.pushed(remote.CheckTransaction)), 1)
		p.wantBodies(pullHeader(topic, 0), "answered")
		p.wantBodies(pullHeader("TRANS_CHECK_MAX_TIME_TOPIC", 0), "abandoned")
	})
}

func TestReplyReachesTheRequester(t *testing.T) {
	bubble(t, broker.Config{}, func(t *testing.T, cluster *broker.Cluster, p *peer) {
		h := sendHeader(remote.PropReplyTo, "requester")
		p.expect(remote.SystemError, remote.SendReplyMessageV2, h, []byte("pong"))
		requester, got := dial(t, cluster, "broker-a"), make(chan remote.Command, 1)
		requester.join("requester")
		go func() { got <- requester.answer(remote.PushReplyMessage, "") }()
		p.call(remote.SendReplyMessageV2, h, []byte("pong"))
		equal(t, "reply", string((<-got).Body), "pong")
	})
}

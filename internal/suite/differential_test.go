package suite_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func twinProperties(pairs ...string) remote.Properties {
	var packed []byte
	for pair := range slices.Chunk(pairs, 2) {
		packed = remote.AppendProperty(packed, pair[0], pair[1])
	}
	return remote.Properties(packed)
}

func twinSendHeader(topic string, properties ...string) *remote.SendHeader {
	return &remote.SendHeader{
		ProducerGroup: "p", Topic: topic, DefaultTopic: names.AutoCreateTopic, DefaultTopicQueues: 4,
		BornTimestamp: time.Now().UnixMilli(), Properties: twinProperties(properties...), Broker: "broker-a",
	}
}

func twinSend(h *remote.SendHeader) twinRequest {
	return twinRequest{code: remote.SendMessageV2, header: h, body: []byte("body")}
}

func twinTopic(name string, queues int) remote.CreateTopicHeader {
	return remote.CreateTopicHeader{Topic: name, DefaultTopic: names.AutoCreateTopic, ReadQueues: queues, WriteQueues: queues, Perm: 6, FilterType: "SINGLE_TAG"}
}

func (w *twins) createTopic(name string, queues int) string {
	w.t.Helper()
	w.same(twinRequest{code: remote.CreateTopic, header: twinTopic(name, queues)})
	return name
}

func (w *twins) pullHeader(topic string) *remote.PullHeader {
	return &remote.PullHeader{Group: w.name("g"), Topic: topic, MaxMessages: 32, SysFlag: remote.PullSubscription, Expression: "*", ExpressionType: remote.ExpressionTag}
}

// dispatched waits until the real broker has put what it accepted into the queue.
func (w *twins) dispatched(topic string, queueID int) {
	w.t.Helper()
	if strings.Contains(topic, w.prefix) {
		w.soon(twinRequest{code: remote.GetMaxOffset, header: remote.QueueHeader{Topic: topic, QueueID: queueID}})
	}
}

// sameQueue compares queue 0 of a topic, once it has n messages.
func (w *twins) sameQueue(topic string, n int) {
	w.t.Helper()
	w.embedded.WaitMessages(topic, n)
	w.dispatched(topic, 0)
	w.same(twinRequest{code: remote.PullMessage, header: w.pullHeader(topic)})
}

func (w *twins) join(on int, group, topic string) {
	w.t.Helper()
	w.same(twinRequest{on: on, code: remote.Heartbeat, body: twinHeartbeat(w.name(fmt.Sprint("client", on)), group, topic)})
}

func twinHeartbeat(clientID, group, topic string) remote.HeartbeatData {
	return remote.HeartbeatData{ClientID: clientID, Producers: []remote.ProducerData{{Group: group}}, Consumers: []remote.ConsumerData{{
		Group: group, ConsumeType: remote.ConsumePush, Model: remote.ModelClustering, From: remote.FromFirstOffset,
		Subscriptions: []remote.Subscription{{Topic: topic, Expression: "*", ExpressionType: remote.ExpressionTag}},
	}}}
}

func (s *twinSide) last() twinSent { return s.sent[len(s.sent)-1] }

func TestDifferentialTopicsAndGroups(t *testing.T) {
	runTwins(t, testcluster.Spec{}, func(w *twins) {
		topic, group := w.name("t"), w.name("g")
		route := func(topic string) {
			w.t.Helper()
			w.soon(twinRequest{on: twinNamesrv, code: remote.GetRoute, header: remote.TopicHeader{Topic: topic}})
		}
		route(topic)
		for _, change := range []func(*remote.CreateTopicHeader){
			func(*remote.CreateTopicHeader) {},
			func(h *remote.CreateTopicHeader) { h.Topic = w.name("no good") },
			func(h *remote.CreateTopicHeader) { h.Topic = names.AutoCreateTopic },
			func(h *remote.CreateTopicHeader) { h.Topic = "DefaultCluster_REPLY_TOPIC" },
			func(h *remote.CreateTopicHeader) { h.Topic = strings.Repeat("t", 128) },
			func(h *remote.CreateTopicHeader) { h.Attributes = "+message.type=FIFO" },
			func(h *remote.CreateTopicHeader) { h.Attributes = "+message.type=NONSENSE" },
			func(h *remote.CreateTopicHeader) { h.Attributes = "+unknown=1" },
			func(h *remote.CreateTopicHeader) { h.Attributes = "nonsense" },
			func(h *remote.CreateTopicHeader) { h.ReadQueues, h.WriteQueues, h.Perm = 3, 1, remote.PermRead },
			func(h *remote.CreateTopicHeader) { h.Perm, h.Order = remote.PermWrite, true },
		} {
			h := twinTopic(topic, 2)
			change(&h)
			w.same(twinRequest{code: remote.CreateTopic, header: h})
			w.same(twinSend(twinSendHeader(topic)))
			w.dispatched(topic, 0)
			w.same(twinRequest{code: remote.PullMessage, header: w.pullHeader(topic)})
			w.same(twinRequest{code: remote.GetAllTopicConfig})
			w.same(twinRequest{code: remote.GetTopicStats, header: remote.TopicHeader{Topic: topic}})
			route(topic)
		}
		w.createTopic(topic, 1)

		for i, queues := range []int{2, 100} {
			h := twinSendHeader(w.name(fmt.Sprint("auto", i)))
			h.DefaultTopicQueues = queues
			w.same(twinSend(h))
			route(h.Topic)
		}

		for _, change := range []func(*remote.GroupConfig){
			func(g *remote.GroupConfig) { g.Name = w.name("no good") },
			func(g *remote.GroupConfig) { g.Name = w.name(strings.Repeat("g", 120)) },
			func(g *remote.GroupConfig) { g.ConsumeEnable = false },
			func(g *remote.GroupConfig) { g.RetryQueues = 0 },
			func(g *remote.GroupConfig) { g.RetryMaxTimes = 0 },
		} {
			config := remote.DefaultGroupConfig(group)
			change(&config)
			w.same(twinRequest{code: remote.CreateGroup, body: config})
			w.same(twinRequest{code: remote.GetAllGroupConfig})
			w.same(twinRequest{code: remote.PullMessage, header: w.pullHeader(topic)})
			if config.RetryQueues*config.RetryMaxTimes == 0 {
				w.sameFor(func(s *twinSide) twinRequest {
					return twinRequest{code: remote.SendMessageBack, header: remote.SendBackHeader{CommitLogOffset: s.last().commitLogOffset, Group: group, OriginTopic: topic}}
				})
				w.dispatched(names.DeadLetter(group), 0)
			}
		}
		route(names.DeadLetter(group))

		commit := twinRequest{code: remote.UpdateConsumerOffset, header: remote.UpdateOffsetHeader{Group: group, Topic: topic, Offset: 1}}
		byGroup := remote.ConsumerStatusHeader{Group: group}
		for _, r := range []twinRequest{
			commit,
			{code: remote.GetGroupConfig, header: byGroup},
			{code: remote.GetGroupTopics, header: byGroup},
			{code: remote.ViewBrokerStats, header: remote.BrokerStatsHeader{Name: "TOPIC_PUT_NUMS", Key: topic}},
			{code: remote.ViewBrokerStats, header: remote.BrokerStatsHeader{Name: "GROUP_GET_NUMS", Key: topic + "@" + group}},
			{code: remote.ViewBrokerStats, header: remote.BrokerStatsHeader{Name: "BROKER_PUT_NUMS", Key: "DefaultCluster"}},
			{code: remote.ViewBrokerStats, header: remote.BrokerStatsHeader{Name: "TOPIC_PUT_NUMS", Key: w.name("missing")}},
			{code: remote.DeleteGroup, header: remote.DeleteGroupHeader{Group: group}},
			{code: remote.GetAllConsumerOffset},
			{code: remote.DeleteGroup, header: remote.DeleteGroupHeader{Group: group, CleanOffset: true, RemoveOffset: true}},
			{code: remote.GetAllConsumerOffset},
			{code: remote.CreateGroup, body: remote.DefaultGroupConfig(group)},
			commit,
			{code: remote.DeleteTopicInBroker, header: remote.TopicHeader{Topic: names.AutoCreateTopic}},
			{code: remote.DeleteTopicInBroker, header: remote.TopicHeader{Topic: w.name("missing")}},
			{code: remote.DeleteTopicInBroker, header: remote.TopicHeader{Topic: topic}},
			{code: remote.GetAllConsumerOffset},
			{code: remote.GetMaxOffset, header: remote.QueueHeader{Topic: topic}},
			{on: twinNamesrv, code: remote.DeleteTopicInNamesrv, header: remote.DeleteRouteHeader{Topic: topic, Cluster: "DefaultCluster"}},
			{on: twinNamesrv, code: remote.GetRoute, header: remote.TopicHeader{Topic: topic}},
			{on: twinNamesrv, code: remote.GetClusterInfo},
			{on: twinNamesrv, code: remote.GetTopicList},
			{on: twinNamesrv, code: 9999, noWait: true},
			{code: 9999},
			{code: remote.UpdateBrokerConfig, body: []byte("noSuchSetting=1\n")},
			{code: remote.Heartbeat, body: []byte("{")},
			{code: remote.GetMaxOffset},
			{code: remote.SendMessageV2, body: []byte("no header")},
		} {
			w.same(r)
		}

		// A real broker has many more counters.
		var counters [2]remote.RuntimeInfo
		for i, s := range []*twinSide{w.ours, w.real} {
			response, _ := s.call(twinRequest{code: remote.GetBrokerRuntimeInfo})
			_ = remote.Unmarshal(response.Body, &counters[i])
		}
		w.compare("version", counters[0].Table["brokerVersionDesc"], counters[1].Table["brokerVersionDesc"])
		for key := range counters[0].Table {
			if _, exists := counters[1].Table[key]; !exists {
				w.t.Errorf("a real broker has no counter %s", key)
			}
		}
	})
}

func TestDifferentialLimits(t *testing.T) {
	runTwins(t, testcluster.Spec{}, func(w *twins) {
		topic := w.createTopic(w.name("t"), 1)
		for _, size := range []int{4 << 20, 4<<20 + 1} {
			w.same(twinRequest{code: remote.SendMessageV2, header: twinSendHeader(topic), body: make([]byte, size)})
			batch := twinSendHeader(topic)
			batch.Batch = true
			w.same(twinRequest{code: remote.SendBatchMessage, header: batch, body: remote.AppendBatchEntry(nil, 0, make([]byte, size-remote.BatchEntryOverhead), nil)})
		}
		for _, size := range []int{32_000, 32_760, 40_000} {
			w.same(twinSend(twinSendHeader(topic, "p", strings.Repeat("x", size))))
		}
		retry := twinSendHeader(names.Retry(w.name("g")))
		retry.Batch = true
		w.same(twinRequest{code: remote.SendBatchMessage, header: retry, body: remote.AppendBatchEntry(nil, 0, []byte("x"), nil)})
		w.sameQueue(topic, 3)

		small := w.createTopic(w.name("small"), 1)
		batch := twinSendHeader(small)
		batch.Batch = true
		w.same(twinRequest{code: remote.SendBatchMessage, header: batch, body: bytes.Repeat(remote.AppendBatchEntry(nil, 0, []byte("x"), nil), 1000)})
		w.dispatched(small, 0)
		for _, filter := range []string{"*", "none", "||", " "} {
			for _, limit := range []int{32, 900} {
				h := w.pullHeader(small)
				h.Expression, h.MaxMessages = filter, limit
				w.same(twinRequest{code: remote.PullMessage, header: h})
			}
		}
	})
}

func TestDifferentialSQL92(t *testing.T) {
	runTwins(t, testcluster.Spec{}, func(w *twins) {
		topic := w.createTopic(w.name("t"), 1)
		for _, value := range []string{"", "1", "5", "-5", "5.5", "5000000000", "true", "O'Hara"} {
			w.same(twinSend(twinSendHeader(topic, "a", value, "b", "5")))
		}
		w.dispatched(topic, 0)
		for _, source := range []string{
			"a = 5", "a <> 5", "a = '5'", "5 = a", "a > 1", "a > 1.0", "a < 4000000000", "a >= -5", "a < +5L", "a > .5e1", "a = 05", "a = b", "a <> b", "b <> a", "a < b",
			"a BETWEEN 1 AND 5", "a NOT BETWEEN 1 AND 5", "a BETWEEN 5 AND 1", "a between -5 and 1", "a IN ('1','O''Hara')", "a NOT IN ('1')", "a IN (1)",
			"a IS NULL", "a IS NOT NULL", "a = NULL", "a = TRUE", "TRUE = a", "a", "NOT a", "TRUE", "NULL", "5", "1 = 1", "1 = 1.0", "TRUE = 1", "a > 'x'",
			"NOT a = 5", "NOT (a = 5)", "a > 1 OR b = 5", "b = 5 OR a > 1", "NOT (a > 1 AND b = 1)", "NOT (a > 1 OR b = 1)", "(a = 5", "a = 5)", "a = 5 x", "a = 5 x !",
			"a != 5", "a LIKE 'O%'", "a CONTAINS 'H'", "a NOT CONTAINS 'H'", "a STARTSWITH '5'", "a NOT ENDSWITH '5'", "a CONTAINS ''", "a /* c */ = -- c\n 5", "a = \"5\"", "-a = 5",
		} {
			w.same(twinRequest{code: remote.CheckClientConfig, body: remote.FilterCheck{
				ClientID: "c", Group: w.name("g"), Subscription: remote.Subscription{Topic: topic, Expression: source, ExpressionType: remote.ExpressionSQL92},
			}})
			h := w.pullHeader(topic)
			h.Expression, h.ExpressionType = source, remote.ExpressionSQL92
			w.same(twinRequest{code: remote.PullMessage, header: h})
		}
	})
}

func TestDifferentialDelaysAndRetries(t *testing.T) {
	runTwins(t, testcluster.Spec{}, func(w *twins) {
		topic, group := w.createTopic(w.name("t"), 1), w.name("g")
		w.same(twinSend(twinSendHeader(topic, remote.PropDelayLevel, "99", remote.PropTimerDelaySec, "100", remote.PropWait, "true")))
		held := w.pullHeader(topic)
		held.SysFlag, held.SuspendMillis = held.SysFlag|remote.PullSuspend, 10_000
		w.same(twinRequest{code: remote.PullMessage, header: held})

		for _, asked := range []string{topic, "", "SCHEDULE_TOPIC_XXXX", w.name("other")} {
			w.sameFor(func(s *twinSide) twinRequest {
				return twinRequest{code: remote.ViewMessage, header: remote.ViewMessageHeader{CommitLogOffset: s.last().commitLogOffset, Topic: asked}}
			})
		}

		from := topic
		for attempt := range 3 {
			w.sameFor(func(s *twinSide) twinRequest {
				response, _ := s.call(twinRequest{code: remote.PullMessage, header: w.pullHeader(from)})
				records, _ := remote.DecodeRecords(response.Body)
				if len(records) == 0 {
					w.t.Fatalf("%s is empty", from)
				}
				return twinRequest{code: remote.SendMessageBack, header: remote.SendBackHeader{
					CommitLogOffset: records[len(records)-1].CommitLogOffset, Group: group, OriginTopic: topic, OriginMsgID: "origin", MaxReconsumeTimes: new(2),
				}}
			})
			if from = names.Retry(group); attempt < 2 {
				w.sameQueue(from, attempt+1)
			}
		}
		w.sameQueue(names.DeadLetter(group), 1)
		for _, asked := range []string{topic, from} {
			w.sameFor(func(s *twinSide) twinRequest {
				response, _ := s.call(twinRequest{code: remote.PullMessage, header: w.pullHeader(from)})
				retry, _, _ := remote.DecodeRecord(response.Body)
				return twinRequest{code: remote.ViewMessage, header: remote.ViewMessageHeader{CommitLogOffset: retry.CommitLogOffset, Topic: asked}}
			})
		}

		for _, locked := range []bool{false, true} {
			if locked {
				w.same(twinRequest{code: remote.LockQueues, body: remote.LockRequest{Group: group, ClientID: "c", Queues: []remote.MessageQueue{{Topic: topic}}}})
			}
			for times := range 3 {
				h := twinSendHeader(names.Retry(group))
				h.ReconsumeTimes, h.MaxReconsumeTimes = times, new(1)
				w.same(twinSend(h))
			}
		}
		w.sameQueue(names.Retry(group), 2)
		w.sameQueue(names.DeadLetter(group), 2)
	})
}

func TestDifferentialTimersAndRecall(t *testing.T) {
	runTwins(t, testcluster.Spec{}, func(w *twins) {
		topic := w.createTopic(w.name("t"), 1)
		for _, timer := range [][]string{
			{remote.PropTimerDeliverAt, "1"}, {remote.PropTimerDelaySec, "soon"}, {remote.PropTimerDelaySec, "999999999"},
			{remote.PropTimerDelayMillis, "1500"}, {remote.PropTimerDelaySec, "2", remote.PropUniqueID, "recalled"},
		} {
			w.same(twinSend(twinSendHeader(topic, timer...)))
		}
		for _, other := range []remote.RecallHeader{{Topic: topic}, {Topic: topic, Handle: "bad"}, {Topic: w.name("missing")}, {Topic: "broker-a"}} {
			w.sameFor(func(s *twinSide) twinRequest {
				h := other
				if h.Handle == "" {
					h.Handle = s.last().RecallHandle
				}
				return twinRequest{code: remote.RecallMessage, header: h}
			})
		}
		time.Sleep(4 * time.Second) // to see that the recalled message does not come
		w.sameQueue(topic, 2)
		w.sameFor(func(s *twinSide) twinRequest {
			return twinRequest{code: remote.RecallMessage, header: remote.RecallHeader{Topic: topic, Handle: s.last().RecallHandle}}
		})

		between := time.Now().UnixMilli()
		time.Sleep(10 * time.Millisecond)
		w.same(twinSend(twinSendHeader(topic)))
		w.dispatched(topic, 0)
		w.same(twinRequest{code: remote.SearchOffset, header: remote.SearchOffsetHeader{Topic: topic, Timestamp: between}})
		w.same(twinRequest{code: remote.SearchOffset, header: remote.SearchOffsetHeader{Topic: topic, Timestamp: between, Boundary: "UPPER"}})
	})
}

func TestDifferentialTransactions(t *testing.T) {
	runTwins(t, testcluster.Spec{}, func(w *twins) {
		topic, group := w.createTopic(w.name("t"), 1), w.name("p")
		begin := func(id, immunity string) {
			h := twinSendHeader(topic, remote.PropUniqueID, id, remote.PropTransaction, "true", remote.PropProducerGroup, group, remote.PropCheckImmunity, immunity, remote.PropWait, "true")
			h.SysFlag = remote.SysTransactionPrepared
			w.same(twinSend(h))
		}
		end := func(change func(*remote.EndTransactionHeader)) {
			w.t.Helper()
			w.sameFor(func(s *twinSide) twinRequest {
				h := remote.EndTransactionHeader{
					ProducerGroup: group, QueueOffset: s.last().QueueOffset, CommitLogOffset: s.last().commitLogOffset,
					Verdict: remote.SysTransactionCommit, MsgID: "id", Topic: topic,
				}
				change(&h)
				return twinRequest{code: remote.EndTransaction, header: h, noWait: h.Verdict == 0}
			})
		}
		begin("twice", "60")
		end(func(h *remote.EndTransactionHeader) { h.ProducerGroup = "other" })
		end(func(h *remote.EndTransactionHeader) { h.QueueOffset++ })
		end(func(h *remote.EndTransactionHeader) { h.CommitLogOffset = 1 << 40 })
		end(func(h *remote.EndTransactionHeader) { h.Verdict = 0 })
		end(func(h *remote.EndTransactionHeader) { h.Verdict = 5 })
		end(func(*remote.EndTransactionHeader) {})
		end(func(*remote.EndTransactionHeader) {})
		begin("rolled back", "60")
		end(func(h *remote.EndTransactionHeader) { h.Verdict = remote.SysTransactionRollback })

		w.same(twinRequest{code: remote.Heartbeat, body: remote.HeartbeatData{ClientID: "c", Producers: []remote.ProducerData{{Group: group}}}})
		begin("checked", "")
		var checks [2]string
		for i, s := range []*twinSide{w.ours, w.real} {
			w.c.Eventually("a check", func() bool { return len(s.pushes()) > 0 })
			var check remote.CheckTransactionHeader
			_ = s.pushes()[0].Fields.Decode(&check)
			checks[i] = s.describe(remote.CheckTransaction, s.pushes()[0]) + s.do(twinRequest{code: remote.EndTransaction, header: remote.EndTransactionHeader{
				ProducerGroup: group, QueueOffset: check.QueueOffset, CommitLogOffset: check.CommitLogOffset,
				Verdict: remote.SysTransactionCommit, MsgID: check.MsgID, FromCheck: true, Topic: topic,
			}})
		}
		w.compare("the check and the answer to it", checks[0], checks[1])
		w.sameQueue(topic, 3)
	})
}

func TestDifferentialRelays(t *testing.T) {
	runTwins(t, testcluster.Spec{}, func(w *twins) {
		topic, group := w.createTopic(w.name("t"), 1), w.name("g")
		w.same(twinSend(twinSendHeader(topic)))
		for _, id := range []string{"nobody", w.name("client1"), ""} {
			w.same(twinRequest{code: remote.InvokeConsumerStatus, header: remote.ConsumerStatusHeader{Topic: topic, Group: group, ClientID: id}})
			if id == "" {
				break
			}
			w.same(twinRequest{code: remote.GetRunningInfo, header: remote.RunningInfoHeader{Group: group, ClientID: id}})
			w.sameFor(func(s *twinSide) twinRequest {
				return twinRequest{code: remote.ConsumeDirectly, header: remote.ConsumeDirectlyHeader{Group: group, ClientID: id, OffsetID: s.sent[0].OffsetIDs, Topic: topic}}
			})
			h := twinSendHeader(topic, remote.PropReplyTo, id, remote.PropCorrelationID, "1", remote.PropMessageType, "reply")
			h.SysFlag = remote.SysCompressed
			w.same(twinRequest{code: remote.SendReplyMessageV2, header: h, body: []byte("answer")})
			w.same(twinRequest{code: remote.SendReplyMessage, header: (*remote.SendHeaderV1)(h), body: []byte("answer")})
			w.samePushes()
			w.join(twinFirst, group, topic)
			w.join(twinSecond, group, topic)
		}
		w.sameQueue(topic, 5)

		w.ours.conn(twinSecond).Close()
		w.real.conn(twinSecond).Close()
		w.soon(twinRequest{code: remote.GetConsumerList, header: remote.GroupHeader{Group: group}})
		w.samePushes()
	})
}

// twinEveryRequest is a right request of each kind. None changes what another finds.
func twinEveryRequest(w *twins, topic, group string) []twinRequest {
	queue, byTopic, byGroup := remote.QueueHeader{Topic: topic}, remote.TopicHeader{Topic: topic}, remote.GroupHeader{Group: group}
	locks := remote.LockRequest{Group: group, ClientID: "c", Queues: []remote.MessageQueue{{Topic: topic, Broker: "broker-a"}}}
	pull, batch := w.pullHeader(topic), twinSendHeader(topic)
	pull.Group, batch.Batch = group, true
	const nowhere = 1 << 40
	return []twinRequest{
		twinSend(twinSendHeader(topic)),
		{code: remote.SendMessage, header: (*remote.SendHeaderV1)(twinSendHeader(topic)), body: []byte("x")},
		{code: remote.SendBatchMessage, header: batch, body: remote.AppendBatchEntry(nil, 0, []byte("x"), nil)},
		{code: remote.SendReplyMessageV2, header: twinSendHeader(topic, remote.PropReplyTo, "nobody"), body: []byte("x")},
		{code: remote.RecallMessage, header: remote.RecallHeader{Topic: topic, Handle: "bad", ProducerGroup: "p"}},
		{code: remote.EndTransaction, header: remote.EndTransactionHeader{ProducerGroup: "p", CommitLogOffset: nowhere, Verdict: remote.SysTransactionCommit, MsgID: "id", Topic: topic}},
		{code: remote.SendMessageBack, header: remote.SendBackHeader{Group: group, CommitLogOffset: nowhere, OriginTopic: topic}},
		{code: remote.PullMessage, header: pull},
		{code: remote.LitePullMessage, header: pull},
		{code: remote.Heartbeat, body: twinHeartbeat("c", group, topic)},
		{code: remote.GetConsumerList, header: byGroup},
		{code: remote.GetConsumerConns, header: byGroup},
		{code: remote.GetProducerConns, header: remote.ProducerGroupHeader{Group: group}},
		{code: remote.GetRunningInfo, header: remote.RunningInfoHeader{Group: group, ClientID: "nobody"}},
		{code: remote.ConsumeDirectly, header: remote.ConsumeDirectlyHeader{Group: group, ClientID: "nobody", OffsetID: strings.Repeat("0", 32), Topic: topic}},
		{code: remote.InvokeConsumerStatus, header: remote.ConsumerStatusHeader{Topic: topic, Group: group}},
		{code: remote.UnregisterClient, header: remote.UnregisterHeader{ClientID: "c", ConsumerGroup: group}},
		{code: remote.UnregisterClient, header: remote.UnregisterHeader{ClientID: "c", ProducerGroup: group}},
		{code: remote.CheckClientConfig, body: remote.FilterCheck{Group: group, Subscription: remote.Subscription{Topic: topic, Expression: "a = 1", ExpressionType: remote.ExpressionSQL92}}},
		{code: remote.LockQueues, body: locks},
		{code: remote.UnlockQueues, body: locks},
		{code: remote.UpdateConsumerOffset, header: remote.UpdateOffsetHeader{Group: group, Topic: topic}},
		{code: remote.QueryConsumerOffset, header: remote.QueryOffsetHeader{Group: group, Topic: topic}},
		{code: remote.GetMaxOffset, header: queue},
		{code: remote.GetMinOffset, header: queue},
		{code: remote.GetEarliestStoreTime, header: queue},
		{code: remote.SearchOffset, header: remote.SearchOffsetHeader{Topic: topic}},
		{code: remote.QueryMessage, header: remote.QueryMessageHeader{Topic: topic, Key: "none", Max: 1, End: twinFuture}},
		{code: remote.ViewMessage, header: remote.ViewMessageHeader{Topic: topic, CommitLogOffset: nowhere}},
		{code: remote.GetTopicStats, header: byTopic},
		{code: remote.GetTopicConfig, header: byTopic},
		{code: remote.GetTopicConsumers, header: byTopic},
		{code: remote.GetConsumeStats, header: remote.ConsumeStatsHeader{Group: group, Topic: topic}},
		{code: remote.InvokeResetOffset, header: remote.ResetOffsetHeader{Topic: topic, Group: group, QueueID: new(0), Offset: new(int64(nowhere))}},
		{code: remote.ViewBrokerStats, header: remote.BrokerStatsHeader{Name: "TOPIC_PUT_NUMS", Key: "none"}},
		{code: remote.GetAllConsumerOffset},
		{code: remote.GetAllTopicConfig},
		{code: remote.GetAllGroupConfig},
		{code: remote.GetBrokerConfig},
		{code: remote.GetBrokerRuntimeInfo},
		{code: remote.UpdateBrokerConfig, body: []byte("noSuchSetting=1\n")},
		{code: remote.CreateTopic, header: twinTopic(topic, 1)},
		{code: remote.CreateGroup, body: remote.DefaultGroupConfig(group)},
		{code: remote.DeleteTopicInBroker, header: remote.TopicHeader{Topic: w.name("missing")}},
		{code: remote.DeleteGroup, header: remote.DeleteGroupHeader{Group: w.name("missing")}},
	}
}

// sameVerdict compares only the code, and whether ACL was the reason for it.
func (w *twins) sameVerdict(who string, r twinRequest) {
	w.t.Helper()
	verdict := func(s *twinSide) string {
		response, err := s.call(r)
		return fmt.Sprint("code ", response.Code, ", ACL ", strings.Contains(response.Remark, "AclException"), ", error ", err, " // ", response.Remark)
	}
	w.compare(who+": "+r.String(), verdict(w.ours), verdict(w.real))
}

func TestDifferentialACL(t *testing.T) {
	runTwins(t, testcluster.Spec{Secure: true}, func(w *twins) {
		topics, groups := []string{w.name("t"), w.name("t2")}, []string{w.name("g"), w.name("g2")}
		for i := range 2 {
			w.createTopic(topics[i], 1)
			w.same(twinRequest{code: remote.CreateGroup, body: remote.DefaultGroupConfig(groups[i])})
			w.createTopic(names.Retry(groups[i]), 1)
			for _, topic := range []string{topics[i], names.Retry(groups[i])} {
				w.same(twinSend(twinSendHeader(topic)))
				w.dispatched(topic, 0)
			}
		}
		user := remote.Keys(w.c.User(topics[0], groups[0]))
		if err := w.embedded.AddUser(broker.User{
			AccessKey: user.AccessKey, SecretKey: user.SecretKey,
			Topics: map[string]broker.Rights{topics[0]: broker.Pub | broker.Sub}, Groups: map[string]broker.Rights{groups[0]: broker.Sub},
		}); err != nil {
			w.t.Fatal(err)
		}
		for _, try := range []struct {
			who          string
			keys         remote.Keys
			topic, group string
		}{
			{"unsigned", remote.Keys{}, topics[0], groups[0]},
			{"wrong secret", remote.Keys{AccessKey: user.AccessKey, SecretKey: "wrong"}, topics[0], groups[0]},
			{"unknown user", remote.Keys{AccessKey: "stranger", SecretKey: "wrong"}, topics[0], groups[0]},
			{"own topic and group", user, topics[0], groups[0]},
			{"own retry topic", user, names.Retry(groups[0]), groups[0]},
			{"other topic", user, topics[1], groups[0]},
			{"other group", user, topics[0], groups[1]},
			{"unknown group", w.real.admin, topics[0], w.name("unknown")},
			{"unknown topic", w.real.admin, w.name("unknown"), groups[0]},
		} {
			for _, r := range twinEveryRequest(w, try.topic, try.group) {
				r.keys = &try.keys
				w.sameVerdict(try.who, r)
			}
		}
	})
}

func TestDifferentialSlave(t *testing.T) {
	runTwins(t, testcluster.Spec{Replicated: true}, func(w *twins) {
		topic := w.name("t")
		w.c.CreateTopic(topic, 1)
		w.createTopic(topic, 1)
		w.same(twinSend(twinSendHeader(topic)))
		w.soon(twinRequest{on: twinNamesrv, code: remote.GetRoute, header: remote.TopicHeader{Topic: topic}})
		for _, offset := range []int64{0, 1, 5} {
			h := w.pullHeader(topic)
			h.QueueOffset = offset
			w.soon(twinRequest{on: twinSlave, code: remote.PullMessage, header: h})
		}
		for _, r := range twinEveryRequest(w, topic, w.name("g")) {
			r.on = twinSlave
			w.sameVerdict("slave", r)
		}

		for _, step := range []struct {
			actual func(string)
			ours   func(string) error
		}{{w.c.Freeze, w.embedded.Freeze}, {w.c.Thaw, w.embedded.Thaw}, {w.c.Kill, w.embedded.Kill}} {
			step.actual("broker-a-slave")
			if err := step.ours("broker-a-slave"); err != nil {
				w.t.Fatal(err)
			}
			w.converge("the status of a send", func(s *twinSide) string {
				response, err := s.call(twinSend(twinSendHeader(topic)))
				return fmt.Sprint(response.Code, err)
			})
		}
	})
}

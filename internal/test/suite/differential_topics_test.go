package suite_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// sameWording is sameFor for a refusal whose remark clients read. A real broker may add to ours.
func (w *twins) sameWording(build func(*twinSide) twinRequest) {
	w.t.Helper()
	ours, actual := w.ours.do(build(w.ours)), w.real.do(build(w.real))
	w.compare(build(w.ours).String(), ours, actual)
	_, ours, _ = strings.Cut(ours, " // ")
	if _, actual, _ = strings.Cut(actual, " // "); !strings.HasPrefix(actual, ours) || ours == "" && actual != "" {
		w.t.Errorf("%.300s\nour remark:  %q\nreal remark: %q", build(w.ours), ours, actual)
	}
}

func (r twinRequest) onEither(*twinSide) twinRequest { return r }

func twinBatch(topic string, entries []byte) twinRequest {
	h := twinSendHeader(topic)
	h.Batch = true
	return twinRequest{code: remote.SendBatchMessage, header: h, body: entries}
}

func twinSendBack(group, topic string, commitLogOffset int64, delayLevel int) twinRequest {
	return twinRequest{code: remote.SendMessageBack, header: remote.SendBackHeader{
		CommitLogOffset: commitLogOffset, Group: group, OriginTopic: topic, DelayLevel: delayLevel,
	}}
}

func TestDifferentialCompactedTopic(t *testing.T) {
	runTwins(t, testcluster.Spec{}, func(w *twins) {
		if w.c.Is4x() {
			w.t.Skip("4.x has no compacted topics")
		}
		// This takes the commit log past the offsets that the compaction log will use.
		w.same(twinRequest{code: remote.SendMessageV2, header: twinSendHeader(w.createTopic(w.name("other"), 1)), body: make([]byte, 2000)})
		topic := twinTopic(w.name("t"), 1)
		topic.Attributes = "+cleanup.policy=COMPACTION"
		w.same(twinRequest{code: remote.CreateTopic, header: topic})
		plain := topic
		plain.Attributes = "+cleanup.policy=DELETE"
		w.sameWording(twinRequest{code: remote.CreateTopic, header: plain}.onEither)
		pulls := func() {
			w.dispatched(topic.Topic, 0)
			for offset := range int64(8) {
				h := w.pullHeader(topic.Topic)
				h.QueueOffset, h.Expression = offset, "a tag that no message has"
				w.soon(twinRequest{code: remote.PullMessage, header: h})
			}
		}
		pulls()
		w.sameWording(twinSend(twinSendHeader(topic.Topic)).onEither)
		w.sameWording(twinSend(twinSendHeader(topic.Topic, remote.PropKeys, " ")).onEither)
		w.same(twinSend(twinSendHeader(topic.Topic, remote.PropKeys, "a")))
		var batch []byte
		for _, key := range []string{"", "a", "", "b", ""} {
			batch = remote.AppendBatchEntry(batch, 0, []byte("x"), remote.AppendProperty(nil, remote.PropKeys, key))
		}
		w.same(twinBatch(topic.Topic, batch))
		pulls()

		// Each record's commit-log offset is the sum of the sizes before it.
		w.converge("the commit-log offsets", func(s *twinSide) string {
			response, _ := s.call(twinRequest{code: remote.PullMessage, header: w.pullHeader(topic.Topic)})
			var beyond []int64
			for at := 0; at < len(response.Body); {
				r, size, _ := remote.DecodeRecord(response.Body[at:])
				beyond, at = append(beyond, r.CommitLogOffset-int64(at)), at+size
			}
			return fmt.Sprint(beyond)
		})
		// So a send-back of the first record copies whatever the commit log begins with.
		w.same(twinSendBack(w.name("g"), topic.Topic, 0, -1))
		w.converge("the topic of the dead letter", func(s *twinSide) string {
			response, _ := s.call(twinRequest{code: remote.PullMessage, header: w.pullHeader(names.DeadLetter(w.name("g")))})
			r, _, err := remote.DecodeRecord(response.Body)
			return fmt.Sprint(err, r.Properties.Get(remote.PropRetryTopic) == topic.Topic)
		})
	})
}

func TestDifferentialStaticTopic(t *testing.T) {
	runTwins(t, testcluster.Spec{}, func(w *twins) {
		topic, group := w.name("t"), w.name("g")
		create, _ := testcluster.CreateStaticTopic(topic, 4, "broker-a", []string{"elsewhere", "broker-a"})
		defer func() { // half of its queues have no broker, so every later listing would be incomplete
			w.c.Call("broker-a", remote.Command{Code: remote.DeleteTopicInBroker, Header: remote.TopicHeader{Topic: topic}})
			w.c.Call("namesrv", remote.Command{Code: remote.DeleteTopicInNamesrv, Header: remote.DeleteRouteHeader{Topic: topic}})
		}()
		w.same(twinRequest{code: create.Code, header: create.Header, body: create.Body})
		if w.c.Is4x() {
			return
		}
		w.converge("the mapping in the route", func(s *twinSide) string {
			response, _ := s.call(twinRequest{on: twinNamesrv, code: remote.GetRoute, header: remote.TopicHeader{Topic: topic}})
			var route struct {
				Mappings map[string]map[string]any `json:"topicQueueMappingByBroker"`
			}
			return fmt.Sprint(remote.Unmarshal(response.Body, &route), route)
		})
		w.soon(twinRequest{on: twinNamesrv, code: remote.GetRoute, header: remote.TopicHeader{Topic: topic}})
		w.same(twinRequest{code: remote.CreateGroup, body: remote.DefaultGroupConfig(group)})
		for id := range 5 {
			send, queue := twinSendHeader(topic), remote.QueueHeader{Topic: topic, QueueID: id}
			send.QueueID = id
			w.sameWording(twinSend(send).onEither)
			w.dispatched(topic, id)
			for offset := range int64(3) {
				pull := w.pullHeader(topic)
				pull.QueueID, pull.QueueOffset = id, offset
				w.same(twinRequest{code: remote.PullMessage, header: pull})
			}
			for _, r := range []twinRequest{
				{code: remote.UpdateConsumerOffset, header: remote.UpdateOffsetHeader{Group: group, Topic: topic, QueueID: id, Offset: 1}},
				{code: remote.QueryConsumerOffset, header: remote.QueryOffsetHeader{Group: group, Topic: topic, QueueID: id}},
				{code: remote.GetMinOffset, header: queue},
				{code: remote.GetEarliestStoreTime, header: queue},
				{code: remote.SearchOffset, header: remote.SearchOffsetHeader{Topic: topic, QueueID: id, Timestamp: 1}},
			} {
				w.same(r)
			}
		}
		w.same(twinRequest{code: remote.GetTopicStats, header: remote.TopicHeader{Topic: topic}})
		w.same(twinRequest{code: remote.GetConsumeStats, header: remote.ConsumeStatsHeader{Group: group, Topic: topic}})
		w.same(twinRequest{code: remote.GetAllConsumerOffset})
	})
}

func TestDifferentialMoreRetryQueues(t *testing.T) {
	runTwins(t, testcluster.Spec{}, func(w *twins) {
		topic, group := w.createTopic(w.name("t"), 1), w.name("g")
		retries := names.Retry(group)
		w.join(twinFirst, group, topic)
		w.same(twinSend(twinSendHeader(topic)))
		config := remote.DefaultGroupConfig(group)
		config.RetryQueues = 2
		w.same(twinRequest{code: remote.CreateGroup, body: config})
		w.join(twinFirst, group, topic)
		w.join(twinSecond, group, topic)
		for range 40 { // each goes to a random queue
			w.sameFor(func(s *twinSide) twinRequest { return twinSendBack(group, topic, s.last().commitLogOffset, 1) })
		}
		w.converge("where the retries are", func(s *twinSide) string {
			var ends [2]remote.OffsetReply
			for id := range ends {
				response, _ := s.call(twinRequest{code: remote.GetMaxOffset, header: remote.QueueHeader{Topic: retries, QueueID: id}})
				_ = response.Fields.Decode(&ends[id])
			}
			if ends[0].Offset+ends[1].Offset < 40 || ends[1].Offset == 0 {
				return fmt.Sprintf("%p has only %v", s, ends)
			}
			return "in both queues"
		})
		pull := w.pullHeader(retries)
		pull.QueueID = 1
		w.same(twinRequest{code: remote.PullMessage, header: pull})
		w.soon(twinRequest{on: twinNamesrv, code: remote.GetRoute, header: remote.TopicHeader{Topic: retries}})

		config.ConsumeEnable = false
		w.same(twinRequest{code: remote.CreateGroup, body: config})
		w.join(twinFirst, group, topic)
		w.sameWording(twinRequest{code: remote.PullMessage, header: w.pullHeader(topic)}.onEither)
		for _, r := range twinEveryRequest(w, topic, group) {
			w.sameVerdict("a group that may not consume", r)
		}
	})
}

func TestDifferentialPropertiesThatOutgrowTheLimit(t *testing.T) {
	runTwins(t, testcluster.Spec{}, func(w *twins) {
		topic, group := w.createTopic(w.name("t"), 1), w.name("g")
		delayed := w.createTopic(w.name("d"), 1)
		for size := 32_500; size < 32_780; size += 7 {
			padding := strings.Repeat("x", size)
			stored := len(w.ours.sent)
			w.sameWording(twinSend(twinSendHeader(topic, remote.PropUniqueID, "id", "p", padding)).onEither)
			if len(w.ours.sent) > stored {
				for _, level := range []int{1, -1} {
					w.sameWording(func(s *twinSide) twinRequest { return twinSendBack(group, topic, s.last().commitLogOffset, level) })
				}
			}
			w.sameWording(twinSend(twinSendHeader(delayed, remote.PropUniqueID, "id", "p", padding, remote.PropDelayLevel, "1")).onEither)
		}
	})
}

func TestDifferentialMaxMessageSize(t *testing.T) {
	runTwins(t, testcluster.Spec{}, func(w *twins) {
		const limit = 65536
		topic := w.createTopic(w.name("t"), 1)
		w.same(twinRequest{code: remote.SendMessageV2, header: twinSendHeader(topic), body: make([]byte, limit+1)})
		w.c.Configure("broker-a", "maxMessageSize", fmt.Sprint(limit))
		if err := w.embedded.Set("broker-a", "maxMessageSize", fmt.Sprint(limit)); err != nil {
			w.t.Fatal(err)
		}
		w.sameWording(func(s *twinSide) twinRequest { return twinSendBack(w.name("g"), topic, s.last().commitLogOffset, 1) })
		for _, size := range []int{limit, limit + 1} {
			w.sameWording(twinRequest{code: remote.SendMessageV2, header: twinSendHeader(topic), body: make([]byte, size)}.onEither)
			w.sameWording(twinBatch(topic, remote.AppendBatchEntry(nil, 0, make([]byte, size-remote.BatchEntryOverhead), nil)).onEither)
		}
		// Stored, these entries take several times the room that they take in the request.
		for _, count := range []int{900, 2800} {
			var batch []byte
			for range count {
				batch = remote.AppendBatchEntry(batch, 0, []byte("x"), nil)
			}
			w.sameWording(twinBatch(topic, batch).onEither)
		}
		w.dispatched(topic, 0)
	})
}

package remote_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

var (
	queue0  = remote.MessageQueue{Topic: "t", Broker: "b"}
	queue1  = remote.MessageQueue{Topic: "t", Broker: "b", ID: 1}
	brokerB = remote.BrokerData{Addrs: map[int64]string{0: "h:1"}, Name: "b", Cluster: "c"}
)

var bodies = map[string]struct {
	text string
	want any
}{
	"route with quoted keys": {
		`{"brokerDatas":[{"brokerAddrs":{"0":"h:1"},"brokerName":"b","cluster":"c","enableActingMaster":false}],"filterServerTable":{},` +
			`"queueDatas":[{"brokerName":"b","perm":6,"readQueueNums":2,"topicSysFlag":0,"writeQueueNums":3}]}`,
		&remote.TopicRoute{Brokers: []remote.BrokerData{brokerB}, Queues: []remote.QueueData{{Broker: "b", Perm: 6, ReadQueues: 2, WriteQueues: 3}}},
	},
	"cluster with bare keys": {
		`{"brokerAddrTable":{"b":{"brokerAddrs":{0:"h:1"},"brokerName":"b","cluster":"c"}},"clusterAddrTable":{"c":["b"]}}`,
		&remote.ClusterInfo{Brokers: map[string]remote.BrokerData{"b": brokerB}, Clusters: map[string][]string{"c": {"b"}}},
	},
	"stored offsets": {
		"{\n\t\"offsetTable\":{\n\t\t\"t@g\":{0:5,1:-1\n\t\t}\n\t}\n}",
		&remote.ConsumerOffsets{Offsets: map[string]map[int]int64{"t@g": {0: 5, 1: -1}}},
	},
	"topic stats": {
		`{"offsetTable":{{"brokerName":"b","queueId":0,"topic":"t"}:{"lastUpdateTimestamp":1798700630799,"maxOffset":2,"minOffset":1}},"topicPutTps":0.0}`,
		&remote.TopicStats{Queues: remote.QueueMap[remote.QueueStats]{queue0: {MinOffset: 1, MaxOffset: 2, LastUpdate: 1798700630799}}},
	},
	"consume stats": {
		`{"consumeTps":1.5E-4,"offsetTable":{{"brokerName":"b","queueId":0,"topic":"t"}:{"brokerOffset":3,"consumerOffset":1,"lastTimestamp":9,"pullOffset":2}}}`,
		&remote.ConsumeStats{TPS: 1.5e-4, Queues: remote.QueueMap[remote.QueueProgress]{queue0: {BrokerOffset: 3, ConsumerOffset: 1, PullOffset: 2, LastTimestamp: 9}}},
	},
	"reset": {
		`{"offsetTable":{{"brokerName":"b","queueId":1,"topic":"t"}:7,{"brokerName":"b","queueId":0,"topic":"t"}:0}}`,
		&remote.OffsetTable{Offsets: remote.QueueMap[int64]{queue0: 0, queue1: 7}},
	},
	"reset as pairs": {
		`{"offsetTable":[[{"topic":"t","brokerName":"b","queueId":0},42]]}`,
		&remote.OffsetTable{Offsets: remote.QueueMap[int64]{queue0: 42}},
	},
	"group status": {
		`{"consumerTable":{"id":{{"brokerName":"b","queueId":0,"topic":"t"}:42}},"messageQueueTable":{}}`,
		&remote.GroupStatus{Members: map[string]remote.QueueMap[int64]{"id": {queue0: 42}}},
	},
	"locks": {
		`{"lockOKMQSet":[{"brokerName":"b","queueId":0,"topic":"t"}]}`,
		&remote.LockReply{Granted: []remote.MessageQueue{queue0}},
	},
	"subscription of the official Go client": {
		`{"codeSet":["2598919",65],"subString":"TagA||A","subVersion":1798700630799000001,"topic":"t"}`,
		&remote.Subscription{Topic: "t", Expression: "TagA||A", Codes: []remote.TagCode{2598919, 65}, Version: 1798700630799000001},
	},
	"handler's result": {
		`{"autoCommit":true,"consumeResult":"CR_LATER","spentTimeMills":3}`,
		&remote.ConsumeResult{AutoCommit: true, Result: "CR_LATER", SpentMillis: 3},
	},
	"handler's result from the official Go client": {
		`{"autoCommit":true,"consumeResult":1,"spentTimeMills":3}`,
		&remote.ConsumeResult{AutoCommit: true, Result: "CR_LATER", SpentMillis: 3},
	},
	"references back and ahead": {
		`{"brokerAddrTable":{"a":{"$ref":"$.brokerAddrTable.b\\-1"},"b-1":{"brokerAddrs":{0:"h:1"},"brokerName":"b","cluster":"c"},"c":{"$ref":"$.brokerAddrTable.b\\-1"}}}`,
		&remote.ClusterInfo{Brokers: map[string]remote.BrokerData{"a": brokerB, "b-1": brokerB, "c": brokerB}},
	},
	"reference into a list": {
		`{"lockOKMQSet":[{"brokerName":"b","queueId":0,"topic":"t"},{"$ref":"$.lockOKMQSet[0]"}]}`,
		&remote.LockReply{Granted: []remote.MessageQueue{queue0, queue0}},
	},
	"reference through a queue key": {
		`{"offsetTable":{{"brokerName":"b","queueId":0,"topic":"t"}:{"maxOffset":2},{"brokerName":"b","queueId":1,"topic":"t"}:` +
			`{"$ref":"$.offsetTable.MessageQueue\\ \\[topic\\=t\\,\\ brokerName\\=b\\,\\ queueId\\=0\\]"}}}`,
		&remote.TopicStats{Queues: remote.QueueMap[remote.QueueStats]{queue0: {MaxOffset: 2}, queue1: {MaxOffset: 2}}},
	},
}

func TestBodiesThatJavaWritesDecode(t *testing.T) {
	for name, body := range bodies {
		t.Run(name, func(t *testing.T) {
			got := reflect.New(reflect.TypeOf(body.want).Elem()).Interface()
			noError(t, remote.Unmarshal([]byte(body.text), got))
			equal(t, got, body.want)
		})
	}
}

func TestBodiesAreWrittenAsJavaReadsThem(t *testing.T) {
	equal(t, string(remote.Marshal(remote.OffsetTable{Offsets: remote.QueueMap[int64]{queue0: 4, queue1: 2}})),
		`{"offsetTable":{{"topic":"t","brokerName":"b","queueId":0}:4,{"topic":"t","brokerName":"b","queueId":1}:2}}`)
	equal(t, string(remote.Marshal(remote.HeartbeatData{ClientID: "id"})), `{"clientID":"id","producerDataSet":[],"consumerDataSet":[]}`)
}

func TestQueueMapsSurviveBesideAnyText(t *testing.T) {
	text := rapid.OneOf(rapid.StringN(1, -1, -1), rapid.SampledFrom([]string{`,"{\"topic\":1}":`, `{"topic":"t"}`, `\`, `"}":`}))
	queues := rapid.Custom(func(t *rapid.T) remote.MessageQueue {
		return remote.MessageQueue{Topic: text.Draw(t, "topic"), Broker: text.Draw(t, "broker"), ID: rapid.Int().Draw(t, "id")}
	})
	type body struct {
		Remark string
		Table  remote.QueueMap[string]
	}
	rapid.Check(t, func(t *rapid.T) {
		sent := body{text.Draw(t, "remark"), rapid.MapOf(queues, text).Draw(t, "table")}
		var got body
		noError(t, remote.Unmarshal(remote.Marshal(sent), &got))
		equal(t, got, sent)
	})
}

// doubling returns a small body whose references would expand to 2^levels values.
func doubling(levels int) string {
	body := `{"k0":[1]`
	for i := range levels {
		body += fmt.Sprintf(`,"k%d":[{"$ref":"$.k%d"},{"$ref":"$.k%[2]d"}]`, i+1, i)
	}
	return body + "}"
}

var badBodies = map[string]string{
	"empty":                 ``,
	"unfinished":            `{"offsetTable":{`,
	"text after the end":    `{}{}`,
	"wrong type":            `{"offsetTable":7}`,
	"key that is no queue":  `{"offsetTable":{{"$ref":"$.x"}:1}}`,
	"reference to nothing":  `{"a":{"$ref":"$.b"}}`,
	"reference to the root": `{"a":{"$ref":"$"}}`,
	"reference to itself":   `{"a":{"$ref":"$.a"}}`,
	"reference to its own":  `{"a":{"$ref":"@"}}`,
	"reference above root":  `{"$ref":".."}`,
	"multiplying":           doubling(30),
	"deep values":           strings.Repeat("[", 1<<20),
	"deep keys":             strings.Repeat("{", 1<<20),
}

func TestBadBodiesAreRefused(t *testing.T) {
	for name, body := range badBodies {
		t.Run(name, func(t *testing.T) {
			isError(t, remote.Unmarshal([]byte(body), new(remote.OffsetTable)), remote.ErrMalformed)
		})
	}
}

func TestBodiesMayNest64Deep(t *testing.T) {
	nested := func(depth int) []byte { return []byte(strings.Repeat("[", depth) + "1" + strings.Repeat("]", depth)) }
	noError(t, remote.Unmarshal(nested(64), new(any)))
	isError(t, remote.Unmarshal(nested(65), new(any)), remote.ErrMalformed)
}

func FuzzUnmarshal(f *testing.F) {
	for _, body := range bodies {
		f.Add([]byte(body.text))
	}
	for _, body := range badBodies {
		f.Add([]byte(body[:min(len(body), 300)]))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		decoded(t, remote.Unmarshal(body, new(remote.RunningInfo)))
		decoded(t, remote.Unmarshal(body, new(remote.OffsetTable)))
		decoded(t, remote.Unmarshal(body, new(remote.ConsumeResult)))

		var got, want any // plain JSON must mean what it always means
		if decoded(t, remote.Unmarshal(body, &got)) && json.Unmarshal(body, &want) == nil && !strings.Contains(fmt.Sprint(want), "$ref") {
			equal(t, got, want)
		}
	})
}

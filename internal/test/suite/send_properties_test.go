package suite_test

import (
	"context"
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func TestSendLeavesOutEmptyPropertiesAndNamesItsKeyTwice(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		topic := c.Topic(1, "broker-a")
		ways := waysToSend(t.Context(), sendProducer(t, c, transactional(c, topic)))
		for _, way := range ways {
			msg := sendKeyed(topic, "customer-7", way.name)
			msg.Properties = map[string]string{"tracestate": "", "traceparent": "00-1"}
			sendCheck(t, way.send(msg))
		}
		for body, record := range awaitBodies(c, topic, len(ways)) {
			p := record.Properties
			if strings.Contains(string(p), "tracestate") || p.Get("traceparent") != "00-1" ||
				p.Get(remote.PropShardingKey) != "customer-7" || p.Get(remote.PropShardingKeyGo) != "customer-7" {
				t.Errorf("%s is stored with %q", body, p)
			}
		}
	})
}

// This is why the producer leaves it out: it could not arrive.
func TestBrokersDropAnEmptyProperty(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		topic := c.Topic(1, "broker-a")
		response := c.Call("broker-a", remote.Command{Code: remote.SendMessageV2, Body: []byte("x"), Header: &remote.SendHeader{
			ProducerGroup: "g", Topic: topic, DefaultTopic: "TBW102",
			Properties: "tracestate\x01\x02UNIQ_KEY\x01id\x02WAIT\x01true\x02",
		}})
		if stored := awaitBodies(c, topic, 1)["x"].Properties; response.Code != remote.Success || strings.Contains(string(stored), "tracestate") {
			t.Errorf("the broker answered %d, and stored %q", response.Code, stored)
		}
	})
}

func TestShardingKeysSurviveARetryAtTheSizeLimit(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		config, y := r.config(), r.newTray()
		config.Logger = quietLog
		r.start(config, func(_ context.Context, d *rocketmq.Delivery) error {
			if d.ReconsumeTimes == 0 {
				return errors.New("not yet")
			}
			y.add(d)
			return nil
		})
		sent := map[string]*rocketmq.Message{}
		keySizes := []int{256, 257, 20_000}
		r.send(len(keySizes), func(i int, m *rocketmq.Message) {
			m.ShardingKey, m.Properties = strings.Repeat("k", keySizes[i]), map[string]string{"filler": ""}
			m.Properties["filler"] = strings.Repeat("f", rocketmq.MaxPropertiesSize-m.PropertiesSize())
			sent[string(m.Body)] = m
		})
		for _, d := range y.await(len(keySizes)) {
			m := sent[string(d.Body)]
			twice := d.System.Get(remote.PropShardingKeyGo) == m.ShardingKey
			if d.ShardingKey != m.ShardingKey || !maps.Equal(d.Properties, m.Properties) || twice != (len(m.ShardingKey) <= 256) {
				t.Errorf("a key of %d bytes came as %d bytes, with %d properties; under both names: %v", len(m.ShardingKey), len(d.ShardingKey), len(d.Properties), twice)
			}
		}
	})
}

func TestCLISendsAnEmptyProperty(t *testing.T) {
	inShell(t, 1, func(t *testing.T, d *desk, sh shell) {
		sh.run("send", d.topic, "paid", "--property", "tracestate=", "--property", "region=eu")
		if stored := awaitBodies(d.Cluster, d.topic, 1)["paid"].Properties; stored.Get("region") != "eu" {
			t.Errorf("it is stored with %q", stored)
		}
	})
}

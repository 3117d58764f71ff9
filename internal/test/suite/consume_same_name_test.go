package suite_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func TestReplicasWithOneClientIDShareTheQueues(t *testing.T) {
	for _, kind := range []string{"concurrent", "ordered", "shared connections"} {
		t.Run(kind, func(t *testing.T) {
			onRig(t, 4, func(t *testing.T, r *rig) {
				y, config := r.newTray(), r.config()
				config.ClientID = "billing"
				switch kind {
				case "ordered":
					config.Order = consumer.OrderByQueue
				case "shared connections":
					config.Connections = new(rocketmq.Connections)
				}
				first, second := r.start(config, y.handle), r.start(config, y.handle)
				r.awaitShare(2, first, second)
				y.awaitExactly(r.sendToEach(4, 25))
				one, other := first.Snapshot().ClientID, second.Snapshot().ClientID
				if one == other || !strings.HasPrefix(one, "billing#") || len(r.eventsOf(rocketmq.EventDuplicateClientID)) > 0 {
					t.Errorf("they are listed as %q and %q", one, other)
				}
			})
		})
	}
}

func TestRequestersWithOneClientIDEachGetTheirReply(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		skipIf(t, c, noReplies)
		cc, topic := c.ClientConfig(), c.Topic(1)
		cc.ClientID = c.Name("checkout")
		var asking sync.WaitGroup
		for i := range 2 {
			asker, question := sendProducer(t, c, producer.Config{ClientConfig: cc}), fmt.Sprint("price ", i)
			asking.Go(func() {
				if reply, err := asker.Request(t.Context(), sendText(topic, question)); err != nil || string(reply.Body) != question {
					t.Errorf("%s got %v, %v", question, reply, err)
				}
			})
		}
		c.Eventually("both requests", func() bool { return len(c.Read(topic)) == 2 })
		responder := sendProducer(t, c, producer.Config{})
		for _, request := range sendStored(t, c, topic) {
			if err := responder.Reply(t.Context(), request, &rocketmq.Message{Body: request.Body}); err != nil {
				t.Error(err)
			}
		}
		asking.Wait()
	})
}

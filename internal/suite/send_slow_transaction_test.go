package suite_test

import (
	"context"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/testcluster"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// A verdict on the first copy would publish the message and leave the latest to be checked, and published again.
func TestSendInTransactionEndsTheCopyThatACheckHasMade(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		cc, topic := c.ClientConfig(), c.Topic(1, "broker-a")
		verdicts := make(chan remote.Fields, 1)
		c.Tap(&cc, func(_ string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
			if request.Code == remote.EndTransaction {
				verdicts <- request.Fields
			}
			return next(request)
		})
		p := sendProducer(t, c, producer.Config{ClientConfig: cc, Group: c.Group(), TransactionTopics: []string{topic}, CheckTransaction: sendAlways(producer.Unknown)})
		result, err := p.SendInTransaction(t.Context(), sendText(topic, "slow"), func(context.Context, string) producer.Verdict {
			time.Sleep(4 * time.Second) // the suite's brokers check every second
			return producer.Commit
		})
		if err != nil || !result.Settled {
			t.Fatalf("%+v, %v", result, err)
		}
		var ended remote.EndTransactionHeader
		sendCheck(t, (<-verdicts).Decode(&ended))
		if ended.QueueOffset <= result.QueueOffset {
			t.Errorf("the verdict names offset %d, and the first copy has %d", ended.QueueOffset, result.QueueOffset)
		}
		sendExpectStored(t, c, topic, "slow")
	})
}

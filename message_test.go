package rocketmq_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
)

func TestACloneSharesNothingThatCanChange(t *testing.T) {
	sample := func() *rocketmq.Delivery {
		return &rocketmq.Delivery{
			Message:     rocketmq.Message{Topic: "t", Body: []byte("body"), Keys: []string{"k"}, Properties: map[string]string{"p": "v"}},
			OffsetMsgID: "id", ReconsumeTimes: 2,
		}
	}
	original := sample()
	clone := original.Clone()
	original.Body[0], original.Keys[0], original.Properties["p"] = 0, "", ""
	if !reflect.DeepEqual(clone, sample()) {
		t.Errorf("the clone is %+v", clone)
	}
}

func TestTheLastSystemPropertyOfANameWins(t *testing.T) {
	p := rocketmq.SystemProperties("A\x01first\x02AB\x01other\x02A\x01last\x02A\x01")
	if p.Get("A") != "last" || p.Get("B") != "" {
		t.Errorf("A is %q and B is %q", p.Get("A"), p.Get("B"))
	}
}

func TestQueuesSortAsInJava(t *testing.T) {
	queues := []rocketmq.Queue{{Topic: "u", Broker: "a"}, {Topic: "t", Broker: "b-2", ID: 10}, {Topic: "t", Broker: "b-2", ID: 9}, {Topic: "t", Broker: "b-10", ID: 11}}
	slices.SortFunc(queues, rocketmq.Queue.Compare)
	if got := fmt.Sprint(queues); got != "[t/b-10/11 t/b-2/9 t/b-2/10 u/a/0]" {
		t.Error(got)
	}
}

func TestSendStatusesHaveRocketMQsNames(t *testing.T) {
	got := fmt.Sprint(rocketmq.SendResult{}.Status, rocketmq.SendOK, rocketmq.FlushDiskTimeout, rocketmq.FlushSlaveTimeout, rocketmq.SlaveNotAvailable)
	if got != "NONE SEND_OK FLUSH_DISK_TIMEOUT FLUSH_SLAVE_TIMEOUT SLAVE_NOT_AVAILABLE" {
		t.Error(got)
	}
}

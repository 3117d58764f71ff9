package names_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
)

func TestANamespaceIsAddedOnceAndStrippedAgain(t *testing.T) {
	const ns = names.Namespace("ns")
	for name, wire := range map[string]string{
		"orders":              "ns%orders",
		"nsorders":            "ns%nsorders",
		"other%orders":        "ns%other%orders",
		"%RETRY%billing":      "%RETRY%ns%billing",
		"%DLQ%billing":        "%DLQ%ns%billing",
		"TBW102":              "TBW102",
		"RMQ_SYS_TRACE_TOPIC": "RMQ_SYS_TRACE_TOPIC",
		"rmq_sys_wheel_timer": "rmq_sys_wheel_timer",
		"CID_RMQ_SYS_TRANS":   "CID_RMQ_SYS_TRANS",
		"":                    "",
	} {
		if ns.Wrap(name) != wire || ns.Wrap(wire) != wire || ns.Strip(wire) != name {
			t.Errorf("%q wraps to %q; %q wraps to %q and strips to %q", name, ns.Wrap(name), wire, ns.Wrap(wire), ns.Strip(wire))
		}
		if none := names.Namespace(""); none.Wrap(name) != name || none.Strip(wire) != wire {
			t.Errorf("the empty namespace changes %q or %q", name, wire)
		}
	}
}

func TestNamesFollowRocketMQsRules(t *testing.T) {
	const none, ns = names.Namespace(""), names.Namespace("ns")
	long := func(n int) string { return strings.Repeat("x", n) }
	for i, test := range []struct {
		err  error
		want string // in the error; empty for a valid name
	}{
		{none.CheckTopic("Topic", "aZ09%|_-"), ""},
		{none.CheckTopic("Topic", long(127)), ""},
		{none.CheckTopic("Topic", long(128)), "Topic: it has 128 bytes"},
		{ns.CheckTopic("Topic", long(125)), "Topic: it has 128 bytes"},
		{ns.CheckTopic("Topic", ""), "Topic: it is empty"},
		{none.CheckTopic("Topic", "a.b"), `contains '.'`},
		{none.CheckTopic("Topic", "订单"), `contains '订'`},
		{none.CheckGroup("Group", "a\nb"), `contains '\n'`},
		{none.CheckGroup("Group", long(120)), ""},
		{none.CheckGroup("Group", long(121)), "Group: it has 121 bytes"},
		{ns.CheckTopic("Topic", names.Retry(long(117))), ""},
		{none.Check(), ""},
		{names.Namespace("a b").Check(), "Namespace"},
	} {
		if test.want == "" && test.err != nil || test.want != "" && (!errors.Is(test.err, rocketmq.ErrInvalid) || !strings.Contains(test.err.Error(), test.want)) {
			t.Errorf("case %d: got %v, want %q", i, test.err, test.want)
		}
	}
}

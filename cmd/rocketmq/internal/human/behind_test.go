package human_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
)

func TestBehindNamesEachCause(t *testing.T) {
	queue := rocketmq.Queue{Topic: "orders", Broker: "broker-a"}
	var failing []admin.QueueReport
	for id := range 8 {
		failing = append(failing, admin.QueueReport{Queue: rocketmq.Queue{Topic: "orders", Broker: "broker-a", ID: id}, State: "retrying", Problem: fmt.Sprint(min(id, 6))})
	}
	for name, test := range map[string]struct {
		members []admin.Member
		state   string
		want    []string
	}{
		"nobody":   {nil, "no member reads it", []string{"No member is connected."}},
		"no owner": {[]admin.Member{{}}, "no member reads it", []string{"No member reads 1 queue with messages."}},
		"silent": {
			[]admin.Member{{Silence: "timeout"}, {}}, "unknown: a member does not answer",
			[]string{"1 of 2 members gave no answer, and the rates of handling leave such members out."},
		},
		"another client's handlers hang": {
			[]admin.Member{{Rates: &admin.Rates{}, Reports: []admin.QueueReport{{Queue: queue, Buffered: 3}}}}, "3 messages buffered",
			[]string{"Members that have finished nothing in the last minute hold 3 messages."},
		},
		"at work": {[]admin.Member{{Rates: &admin.Rates{HandledTPS: 1}, Reports: []admin.QueueReport{{Queue: queue, State: "consuming", Buffered: 3}}}}, "consuming", nil},
		"many errors": {
			[]admin.Member{{Reports: failing}}, "retrying: 0",
			[]string{"2 queues: retrying: 6", "1 queue: retrying: 0", "1 queue: retrying: 1", "1 queue: retrying: 2", "1 queue: retrying: 3", "2 other causes: see the queues."},
		},
	} {
		g := admin.Group{Members: test.members, Lag: 3, Queues: []admin.Progress{{Queue: queue, Lag: 3}}}
		if got, state := human.Behind(g), human.QueueState(g, g.Queues[0]); !slices.Equal(got, test.want) || state != test.state {
			t.Errorf("%s: got %q and %q, want %q and %q", name, got, state, test.want, test.state)
		}
	}
}

package broker_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func TestNamedFaults(t *testing.T) {
	for name, test := range map[string]struct {
		fault  broker.Interceptor
		code   int
		err    error
		after  time.Duration
		stored []string
	}{
		"busy": {fault: broker.Busy(), code: remote.SystemBusy},
		"slow": {fault: broker.Slow(time.Second), after: time.Second, stored: []string{"struck"}},
		"hang": {fault: broker.Hang(), err: context.DeadlineExceeded, after: 25 * time.Second},
		"drop": {fault: broker.DropConnection(), err: remote.ErrConnLost},
		"lose": {fault: broker.LoseReply(), err: remote.ErrConnLost, stored: []string{"struck"}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, broker.Config{}, func(t *testing.T, cluster *broker.Cluster, p *peer) {
				fault, start := cluster.Inject(test.fault, broker.When{Sends: true, Times: 1}), time.Now()
				response, err := p.try(remote.SendMessageV2, sendHeader(), []byte("struck"))
				if response.Code != test.code || !errors.Is(err, test.err) || time.Since(start) != test.after {
					t.Fatalf("got code %d and error %v after %v", response.Code, err, time.Since(start))
				}
				p = dial(t, cluster, "broker-a")
				p.send("spared")
				p.wantBodies(pullHeader(topic, 0), append(test.stored, "spared")...)
				equal(t, "hits", fault.Hits(), 1)
			})
		})
	}
}

func TestFaultStrikesOnlyWhatWhenPicks(t *testing.T) {
	bubble(t, broker.Config{Brokers: 2}, func(t *testing.T, cluster *broker.Cluster, p *peer) {
		fault := cluster.Inject(broker.Busy(), broker.When{Node: "broker-a", Topic: topic, Codes: []int{remote.GetMaxOffset}})
		queue := remote.QueueHeader{Topic: topic}
		p.expect(remote.SystemBusy, remote.GetMaxOffset, queue, nil)
		p.call(remote.GetMinOffset, queue, nil)
		p.call(remote.GetMaxOffset, remote.QueueHeader{Topic: "other"}, nil)
		dial(t, cluster, "broker-b").call(remote.GetMaxOffset, queue, nil)
		fault.Remove()
		p.call(remote.GetMaxOffset, queue, nil)
	})
}

func TestInterceptorMayChangeARequestOrKillItsNode(t *testing.T) {
	bubble(t, broker.Config{}, func(t *testing.T, cluster *broker.Cluster, p *peer) {
		remove := cluster.Intercept(func(ctx context.Context, r *broker.Request, next broker.Handler) (*remote.Command, error) {
			r.Body = []byte("changed")
			response, err := next(ctx, r)
			return response, errors.Join(err, cluster.Kill(r.Node))
		})
		_, err := p.try(remote.SendMessageV2, sendHeader(), []byte("x"))
		equal(t, "connection lost", errors.Is(err, remote.ErrConnLost), true)
		remove()
		pass(0)
		must(t, cluster.Restart("broker-a"))
		dial(t, cluster, "broker-a").wantBodies(pullHeader(topic, 0), "changed")
	})
}

package pop

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/answer"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/request"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Check makes sure that the brokers of a topic serve POP to this member. For a missing topic it asks any broker.
func (ss *Streams) Check(ctx context.Context, topic string) error {
	s := ss.env.Session
	if s.ViaProxy() {
		return request.Final(fmt.Errorf("rocketmq: POP does not work through a proxy, which drops acks; "+
			"give NamesrvAddr the addresses of the name servers, or consume in pull mode: %w", errors.ErrUnsupported))
	}
	brokers := request.BrokersOf(s, topic)
	if len(brokers) == 0 {
		var err error
		if brokers, err = s.Homes(ctx); err != nil {
			return err
		}
	}
	answers := request.EachBroker(ctx, brokers, request.StragglerWait, func(ctx context.Context, name string) (struct{}, error) {
		return struct{}{}, newBroker(ss, name).check(ctx, topic)
	})
	return answers.Err()
}

// check makes requests about a queue and an offset that cannot exist, which a broker looks at last.
func (b *broker) check(ctx context.Context, topic string) error {
	addr, _, err := b.session.ReplicaAddr(b.name, remote.MasterID)
	if err != nil {
		return err
	}
	_, err = b.session.Call(ctx, addr, remote.Command{Code: remote.PopMessage, Header: &remote.PopHeader{
		Group: b.group, Topic: b.session.Namespace.Wrap(topic), Broker: b.name, QueueID: math.MaxInt32,
		MaxMessages: 1, InvisibleMillis: MinInvisibleTime.Milliseconds(),
	}}, nil)
	switch {
	case errors.Is(err, answer.Unsupported):
		return request.Final(fmt.Errorf("rocketmq: POP needs RocketMQ 5, and broker %q is older; upgrade it, or consume in pull mode: %w", b.name, err))
	case errors.Is(err, answer.TimersOff):
		return request.Final(fmt.Errorf("rocketmq: POP needs timerWheelEnable=true on broker %q; set that, or consume in pull mode: %w", b.name, err))
	case errors.Is(err, answer.AccessDenied), session.CodeOf(err) < 0:
		return err
	}

	// Without this right only retries go wrong, so a first test would not show it.
	nowhere := remote.PopHandle{Marker: remote.PopRetryV1, Broker: b.name, Offset: -1}
	denial := b.ack(ctx, topic, nowhere)
	if nowhere.Marker = remote.PopRetryV2; errors.Is(denial, answer.AccessDenied) && errors.Is(b.ack(ctx, topic, nowhere), answer.AccessDenied) {
		b.session.ReportFailure("checking rights", rocketmq.Queue{Topic: topic}, denial)
	}
	return nil
}

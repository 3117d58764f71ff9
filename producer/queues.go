package producer

import (
	"context"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sender"
)

// Selector chooses a message's queue from those that [Producer.Queues] lists. It
// runs on the sender's goroutine, and must change neither of its arguments.
type Selector func(msg *rocketmq.Message, queues []rocketmq.Queue) rocketmq.Queue

// To returns a view of p that sends every message to queue, in order. A view is
// cheap and shares all else with p: shutting one down shuts down both.
func (p *Producer) To(queue rocketmq.Queue) *Producer {
	view := *p
	view.options = sender.Options{Queue: &queue}
	return &view
}

// WithSelector is like [Producer.To], with each message's queue chosen by selector.
func (p *Producer) WithSelector(selector Selector) *Producer {
	view := *p
	view.options = sender.Options{Selector: selector}
	return &view
}

// Queues returns the queues of topic in the order in which sharding keys index
// them. The queues of a broker that has left the route stay in the list, so that
// no key moves; see [Producer.AcceptLayout].
func (p *Producer) Queues(ctx context.Context, topic string) ([]rocketmq.Queue, error) {
	return p.sender.Queues(ctx, topic)
}

// AcceptLayout spreads the sharding keys of topic over the brokers that it has
// now. Until then, the keys of a broker that has left fail with
// [rocketmq.ErrBrokerUnavailable]. Most keys move to another queue, where their
// new messages can overtake those that are not consumed yet.
func (p *Producer) AcceptLayout(ctx context.Context, topic string) error {
	return p.sender.AcceptLayout(ctx, topic)
}

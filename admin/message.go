package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/route"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Message is one stored copy of a message. Topic is the one that it was sent
// to, and Queue says where this copy lies: there, or in a retry, dead-letter or
// delay topic. ID is the sender's id, which all copies share, and OffsetMsgID
// is the broker's id for this one.
type Message struct {
	rocketmq.Delivery

	// BodyErr says why Body is missing, if it would not decompress.
	BodyErr error

	// Resent is when a dead letter was last resent, by its broker's clock, or the zero
	// time if it never was. [Admin.DeadLetters] and [Admin.CheckResent] fill it in.
	Resent time.Time
}

func (a *messageAdmin) decode(r *remote.Record, broker string) *Message {
	d, err := a.session.Decoder.One(r, broker)
	d.Topic = a.namespace.Strip(sentTo(r))
	return &Message{Delivery: *d.Clone(), BodyErr: err}
}

// sentTo returns the wire name of the topic that a record's sender chose.
func sentTo(r *remote.Record) string {
	topic := r.Topic
	if names.IsSystem(topic) {
		topic = cmp.Or(r.Properties.Get(remote.PropRealTopic), topic)
	}
	if names.IsRetry(topic) || names.IsDeadLetter(topic) {
		topic = cmp.Or(r.Properties.Get(remote.PropRetryTopic), topic)
	}
	if popped, isRetry := names.PoppedTopic(topic, r.Properties.Get(remote.PropOriginGroup)); isRetry {
		return popped
	}
	return topic
}

// Standing is where a consumer group is, relative to a message.
type Standing struct {
	Group string `json:"group"`

	// Passed says that the group's committed offset is beyond the message. So it
	// was handled, sent back for a retry, filtered out or skipped, or else it is Leased.
	Passed bool `json:"passed"`

	// Leased says that the group has taken the message by POP, and has not acked it.
	Leased bool `json:"leased"`

	// Ahead is how many messages the group has to get through before this one,
	// or -1 if the broker has no offset for it, as for a broadcasting group.
	Ahead int64 `json:"ahead"`
}

// Track says, for each group that reads the queue in which m lies, whether it has got past m.
func (a *messageAdmin) Track(ctx context.Context, m *Message) ([]Standing, error) {
	defer a.running()()
	all, route, err := a.topicNodes(ctx, m.Queue.Topic)
	if err != nil {
		return nil, err
	}
	var r round
	var standings []Standing
	r.each(all.masters().where(func(n node) bool { return n.broker == route.Leader(m.Queue) }), func(n node) error {
		groups, err := a.groupsOf(ctx, n, m.Queue.Topic)
		if err != nil {
			return err
		}
		err = forAll(ctx, groups, func(ctx context.Context, group string) error {
			stored, err := a.storedOffsets(ctx, n, route, group, m.Queue)
			if err != nil {
				return err
			}
			s := Standing{Group: group, Ahead: -1}
			if offset, found := stored[m.Queue]; found {
				s.Passed, s.Ahead = offset > m.QueueOffset, max(m.QueueOffset-offset, 0)
			}
			r.collect(func() { standings = append(standings, s) })
			return nil
		})
		if err != nil {
			return err
		}
		return a.pops.markLeased(ctx, n, m, standings)
	})
	slices.SortFunc(standings, func(x, y Standing) int { return cmp.Compare(x.Group, y.Group) })
	return standings, r.err()
}

// storedOffsets has the group's offset on q, if there is one. A search finds the
// messages of a static topic under a broker's own queues, so q may be one of those.
func (a *messageAdmin) storedOffsets(ctx context.Context, n node, r *route.Route, group string, q rocketmq.Queue) (map[rocketmq.Queue]int64, error) {
	if !r.IsStatic() || route.IsLogical(q) {
		return a.session.StoredOffsets(ctx, group, []rocketmq.Queue{q})
	}
	if !slices.ContainsFunc(r.Subscribe, func(logical rocketmq.Queue) bool { return r.Physical(logical) == q }) {
		return nil, fmt.Errorf("the queue has moved since the message was stored; track the copy that Browse gives: %w", errors.ErrUnsupported)
	}
	queues, err := a.progress(ctx, n, group, q.Topic)
	stored := map[rocketmq.Queue]int64{}
	for _, p := range queues {
		stored[p.Queue] = p.ConsumerOffset
	}
	return stored, err
}

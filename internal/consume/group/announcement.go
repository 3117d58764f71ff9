package group

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/clientid"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/subscription"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// announcement is what this member's heartbeats say: its id, and subscriptions for the group's table.
type announcement struct {
	config  *Config
	session *session.Session

	version int64 // of our subscriptions; a broker keeps the group's highest
	id      string

	// describes says that the id names our topics. A plain one stands for all the group's, and
	// lets groups that share a connection share a heartbeat too, so it is kept while it is true.
	describes bool

	// repeated has the subscriptions of the other members, by topic. A broker drops the topics that the
	// latest heartbeat lacks, with their filters and their lag, and has every member rebalance each time.
	repeated map[string]remote.Subscription
	denied   []string // the topics that ACL keeps us from repeating
}

// describedID returns our id with a description of subs.
func (a *announcement) describedID(subs subscription.Set) string {
	topics := subs.Topics()
	if a.config.ReadsRetries() && !a.config.Ordered { // an ordered member cannot set the others' retries aside
		topics = append(topics, a.config.RetryTopic())
	}
	for i, topic := range topics {
		topics[i] = a.session.Namespace.Wrap(topic)
	}
	return clientid.Describe(a.session.Config.ClientID, clientid.Description{Topics: topics, Pops: a.config.Pops, Ordered: a.config.Ordered})
}

// table returns all the subscriptions that a heartbeat for subs carries.
func (a *announcement) table(subs subscription.Set) []remote.Subscription {
	table := a.config.WireSubscriptions(subs, a.version)
	for _, topic := range slices.Sorted(maps.Keys(a.repeated)) {
		if !a.config.consumes(subs, topic) {
			table = append(table, a.repeated[topic])
		}
	}
	return table
}

// renew is publish under a version above any that we have seen.
func (a *announcement) renew(subs subscription.Set) {
	a.version = max(a.version+1, time.Now().UnixMilli())
	a.publish(subs, a.table(subs))
}

// publish has the heartbeats in the background describe subs, and carry table.
func (a *announcement) publish(subs subscription.Set, table []remote.Subscription) {
	if a.id = a.session.Config.ClientID; a.describes {
		a.id = a.describedID(subs)
	}
	a.session.JoinConsumersAs(a.id, remote.ConsumerData{
		Group: a.config.Group, ConsumeType: a.config.ConsumeType(), Model: a.config.Model(), From: a.config.From, Subscriptions: table,
	})
}

// repeatOthers brings repeated up to date, and reports whether the brokers should hear of it now.
// Beside other clients it repeats nothing, as nothing says when they have dropped a topic.
func (a *announcement) repeatOthers(ctx context.Context, subs subscription.Set, live liveGroup, broker string) (due bool) {
	known, next, complete := map[string]remote.Subscription{}, map[string]remote.Subscription{}, true
	if live.members.sharesByTopic() {
		maps.Copy(known, a.repeated)
		maps.Copy(known, live.table)
	}
	for topic, theirs := range known {
		if a.config.consumes(subs, topic) || !live.members.mayConsume(a.session.Namespace.Wrap(topic)) {
			continue
		}
		if _, has := a.repeated[topic]; has || a.maySubscribe(ctx, topic, broker) {
			next[topic] = theirs
		} else {
			complete = false
		}
	}
	due = !maps.EqualFunc(a.repeated, next, func(x, y remote.Subscription) bool { return x.Expression == y.Expression })
	a.repeated = next

	// A member that had not heard of us may have dropped our topics. If we dropped some of its own in turn, that would never end.
	isDropped := func(topic string) bool { _, has := live.table[topic]; return !has }
	return due || complete && len(live.table) > 0 && live.members.sharesByTopic() && slices.ContainsFunc(subs.Topics(), isDropped)
}

// maySubscribe asks beforehand, since ACL denies a whole heartbeat for one topic. A pull needs the same right, even from a queue that cannot exist.
func (a *announcement) maySubscribe(ctx context.Context, topic, broker string) bool {
	if a.session.Config.Credentials == nil {
		return true
	}
	if slices.Contains(a.denied, topic) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, a.session.Config.RequestTimeout)
	defer cancel()
	nowhere := rocketmq.Queue{Topic: topic, Broker: broker, ID: math.MaxInt32}
	_, err := a.session.Pull(ctx, session.PullRequest{Group: a.config.Group, Queue: nowhere, MaxMessages: 1, Small: true})
	if errors.Is(err, rocketmq.ErrAccessDenied) {
		a.denied = append(a.denied, topic)
		return false
	}
	_, answered := errors.AsType[*rocketmq.BrokerError](err)
	return err == nil || answered && !errors.Is(err, rocketmq.ErrBusy)
}

package broker

import (
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/javahash"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// filter reports whether a subscriber wants an entry.
type filter func(*entry) bool

func everything(*entry) bool { return true }

// pullFilter returns the filter in the pull's header, or else the one in its group's table.
func (b *server) pullFilter(h *remote.PullHeader, config remote.GroupConfig) (filter, reply) {
	subscription := remote.Subscription{Expression: h.Expression, ExpressionType: h.ExpressionType}
	if h.SysFlag&remote.PullSubscription == 0 {
		group := b.consumers[h.Group]
		if group == nil {
			return nil, fail(remote.SubscriptionNotExist, "the consumer's group info not exist")
		}
		if group.model == remote.ModelBroadcasting && !config.BroadcastEnable {
			return nil, fail(remote.NoPermission, "the consumer group[%s] can not consume by broadcast way", h.Group)
		}
		var exists bool
		if subscription, exists = group.subscriptions[h.Topic]; !exists {
			return nil, fail(remote.SubscriptionNotExist, "the consumer's subscription not exist")
		}
		if subscription.Version < h.SubVersion {
			return nil, fail(remote.SubscriptionNotLatest, "the consumer's subscription not latest")
		}
	} else {
		for tag := range strings.SplitSeq(h.Expression, "||") {
			if tag = strings.TrimFunc(tag, func(r rune) bool { return r <= ' ' }); tag != "" {
				subscription.Codes = append(subscription.Codes, remote.TagCode(javahash.String(tag)))
			}
		}
	}

	if subscription.Expression == "" || subscription.Expression == "*" {
		return everything, nil
	}
	// Only the hashes are compared, so colliding tags get through.
	return func(e *entry) bool { return slices.Contains(subscription.Codes, remote.TagCode(e.tagCode)) }, nil
}

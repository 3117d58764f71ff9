package broker

import (
	"cmp"
	"crypto/hmac"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// User is an account on a cluster with ACL. Printing, logging or marshalling it leaves SecretKey out.
type User struct {
	AccessKey, SecretKey string

	// Admin may do everything.
	Admin bool

	// Topics and Groups give the user's rights by name. A name that ends in "*"
	// is a prefix. A group's rights cover its retry topic.
	Topics, Groups map[string]Rights
}

// Rights is a set of things that a user may do to a topic or group.
type Rights uint8

// The rights. 4.9.7 knows only Pub and Sub: there any user may look, and only
// an admin may create and delete.
const (
	Pub Rights = 1 << iota
	Sub
	Get // look at it with admin requests
	Create
	Update
	Delete
)

// need is a permission that a request requires: at least one of some rights on a topic or group.
type need struct {
	kind, name string
	anyOf      Rights
}

// onCluster is the need of a request about the whole broker. On 4.9.7 only an admin has it.
func onCluster(anyOf Rights) need { return need{acl.Cluster, "*", anyOf} }

func onGroup(name string, anyOf Rights) need {
	return need{acl.Group, strings.TrimPrefix(name, names.RetryPrefix), anyOf}
}

func onTopic(name string, anyOf Rights) need {
	if group, isRetry := strings.CutPrefix(name, names.RetryPrefix); isRetry {
		return onGroup(group, anyOf)
	}
	return onPlainTopic(name, anyOf)
}

// onPlainTopic is for the requests that treat a retry topic like any other topic.
func onPlainTopic(name string, anyOf Rights) need { return need{acl.Topic, name, anyOf} }

// actions returns the rights as ACL rules name them.
func (r Rights) actions() []string { return acl.SortActions(strings.Split(r.String(), "|")) }

// allows finds the narrowest of a user's rules that is about a need. ACL 1.0
// takes that one whatever its actions; 2.0 looks only at those with a needed action.
func (b *server) allows(user acl.User, n need, from netip.Addr) bool {
	if n.kind == acl.Cluster {
		n.name = b.config.ClusterName
	}
	var best acl.Rule
	needed := n.anyOf.actions()
	for _, rule := range user.Rules {
		applies := !b.v5() || slices.ContainsFunc(needed, rule.Has) && admits(rule.SourceIPs, from)
		if applies && rule.Covers(n.kind+":"+n.name) && (best.Resource == "" || outranks(rule, best)) {
			best = rule
		}
	}
	return !best.Deny && slices.ContainsFunc(needed, best.Has)
}

func outranks(rule, other acl.Rule) bool {
	if rule.Fallback != other.Fallback {
		return other.Fallback
	}
	return strings.HasSuffix(other.Resource, "*") && other.Covers(rule.Resource)
}

// admits reports whether an address is among addresses and CIDR ranges. An empty list admits all.
func admits(sources []string, from netip.Addr) bool {
	return len(sources) == 0 || slices.ContainsFunc(sources, func(source string) bool {
		within, _ := netip.ParsePrefix(source)
		return source == from.String() || within.Contains(from)
	})
}

func authorize(b *server, c *call) reply {
	if len(b.config.Users) == 0 {
		return nil
	}
	deny := func(format string, args ...any) reply {
		if b.v5() {
			return fail(remote.NoPermission, format, args...)
		}
		return exception("org.apache.rocketmq.acl.common.AclException: " + fmt.Sprintf(format, args...))
	}
	key, signed := c.Fields.Get(remote.FieldAccessKey), c.Fields
	if !b.v5() {
		signed = signed.With("_UNIQUE_KEY_QUERY", "")
	}
	user, known := b.users.byName[key]
	switch {
	case key == "":
		return deny("%s", byVersion(b.config.Version, "username cannot be null.", "No accessKey is configured"))
	case !known:
		return deny(byVersion(b.config.Version, "User:%s is not found.", "No acl config for %s"), key)
	case user.Disabled:
		return deny("User:%s is disabled.", key)
	case !hmac.Equal([]byte(c.Fields.Get(remote.FieldSignature)), []byte(remote.Signature(user.Password, signed, c.Body))):
		return deny(byVersion(b.config.Version, "check signature failed for User:%s.", "Check signature failed for accessKey=%s"), key)
	case b.v5() && c.Code == remote.Heartbeat && namesNoGroup(c.Body): // even from an admin
		return deny("authorization context is empty.")
	case user.Admin && (b.v5() || !user.HasNamedRules()):
		return nil
	}
	for _, n := range byVersion(b.config.Version, needsV5, needsV4)(c.Request) {
		if n.name != "" && (n.kind != acl.Cluster || !user.Admin) && !b.allows(user, n, c.client.addr.Addr()) {
			return deny("User:%s has no permission to access %s:%s, no matched policies.", key, n.kind, n.name)
		}
	}
	return nil
}

// needsV5 follows ACL 2.0. A need with no name is for a field that the request left out.
func needsV5(r *Request) []need {
	topic, group := r.Topic(), r.Fields.Get("consumerGroup")+r.Fields.Get("group")+r.Fields.Get("groupName")
	both := func(anyOf Rights) []need { return []need{onTopic(topic, anyOf), onGroup(group, anyOf)} }
	if names.IsRetry(topic) && (r.Code == remote.QueryConsumerOffset || r.Code == remote.UpdateConsumerOffset) {
		topic = "" // only the group counts, whoever's retry topic it is
	}
	switch r.Code {
	case remote.SendMessage, remote.SendMessageV2, remote.SendBatchMessage:
		if names.IsRetry(topic) {
			return both(Sub)
		}
		return both(Pub)
	case remote.EndTransaction, remote.RecallMessage, remote.SendReplyMessage, remote.SendReplyMessageV2:
		return []need{onPlainTopic(topic, Pub)}
	case remote.QueryMessage:
		return []need{onPlainTopic(topic, Sub|Get)}
	case remote.PullMessage, remote.LitePullMessage, remote.SendMessageBack, remote.UnregisterClient, remote.ConsumeDirectly,
		remote.PopMessage, remote.AckMessage, remote.ChangeInvisibleTime, remote.Notification:
		return both(Sub)
	case remote.QueryConsumerOffset, remote.GetConsumerList, remote.GetMaxOffset, remote.SearchOffset:
		return both(Sub | Get)
	case remote.UpdateConsumerOffset:
		return both(Sub | Update)
	case remote.GetMinOffset, remote.GetEarliestStoreTime, remote.ViewMessage, remote.GetTopicStats, remote.GetConsumerConns, remote.GetConsumeStats,
		remote.GetTopicConsumers, remote.GetTopicConfig, remote.GetGroupConfig, remote.GetGroupTopics,
		remote.InvokeConsumerStatus, remote.GetRunningInfo:
		return both(Get)
	case remote.CreateTopic:
		return both(Create)
	case remote.InvokeResetOffset:
		return both(Update)
	case remote.DeleteTopicInBroker, remote.DeleteGroup:
		return both(Delete)
	case remote.Heartbeat:
		return heartbeatNeeds(r.Body, V5)
	case remote.LockQueues, remote.UnlockQueues:
		var request remote.LockRequest
		_ = remote.Unmarshal(r.Body, &request) // the handler refuses a bad body
		needs := []need{onGroup(request.Group, Sub)}
		for _, queue := range request.Queues {
			if !names.IsRetry(queue.Topic) {
				needs = append(needs, onTopic(queue.Topic, Sub))
			}
		}
		return needs
	case remote.BatchAckMessage:
		var request remote.BatchAckRequest
		_ = remote.Unmarshal(r.Body, &request)
		var needs []need
		for _, ack := range request.Acks {
			needs = append(needs, onPlainTopic(ack.Topic, Sub), onGroup(ack.Group, Sub))
		}
		return needs
	case remote.QueryAssignment:
		var request remote.AssignmentRequest
		_ = remote.Unmarshal(r.Body, &request)
		return []need{onPlainTopic(request.Topic, Sub), onGroup(request.Group, Sub)}
	case remote.SetRequestMode:
		var mode remote.RequestMode
		_ = remote.Unmarshal(r.Body, &mode)
		return []need{onPlainTopic(mode.Topic, Sub), onGroup(mode.Group, Update)}
	case remote.CheckClientConfig:
		var check remote.FilterCheck
		_ = remote.Unmarshal(r.Body, &check)
		return []need{onPlainTopic(check.Subscription.Topic, Sub), onGroup(check.Group, Sub)}
	case remote.CreateGroup:
		var config remote.GroupConfig
		_ = remote.Unmarshal(r.Body, &config)
		return []need{onGroup(cmp.Or(config.Name, "?"), Create)}
	case remote.UpdateBrokerConfig, remote.CreateUser, remote.UpdateUser, remote.DeleteUser, remote.CreateACL, remote.UpdateACL, remote.DeleteACL, createStaticTopic:
		return []need{onCluster(Update)}
	}
	return []need{onCluster(Get)}
}

// needsV4 follows ACL 1.0, which checks few requests. A batch is not among them.
func needsV4(r *Request) []need {
	switch r.Code {
	case remote.SendMessage, remote.SendMessageV2:
		if names.IsRetry(r.Topic()) {
			return []need{onGroup(r.Fields.Get("a"), Sub)} // the sender's group, and only in the short header
		}
		return []need{onTopic(r.Topic(), Pub)}
	case remote.PullMessage, remote.SendMessageBack, remote.QueryMessage, remote.UnregisterClient, remote.GetConsumerList, remote.UpdateConsumerOffset:
		return []need{onTopic(r.Topic(), Sub), onGroup(r.Fields.Get("consumerGroup")+r.Fields.Get("group"), Sub)}
	case remote.Heartbeat:
		return heartbeatNeeds(r.Body, V4)
	case remote.CreateTopic, remote.UpdateBrokerConfig, remote.DeleteTopicInBroker, remote.CreateGroup, remote.DeleteGroup:
		return []need{onCluster(Update)}
	}
	return nil
}

func namesNoGroup(body []byte) bool {
	var heartbeat remote.HeartbeatData
	return remote.Unmarshal(body, &heartbeat) == nil && len(heartbeat.Producers)+len(heartbeat.Consumers) == 0
}

func heartbeatNeeds(body []byte, version Version) (needs []need) {
	var heartbeat remote.HeartbeatData
	_ = remote.Unmarshal(body, &heartbeat) // the handler refuses a bad body
	for _, consumer := range heartbeat.Consumers {
		needs = append(needs, onGroup(consumer.Group, Sub))
		for _, subscription := range consumer.Subscriptions {
			if version == V4 || !names.IsRetry(subscription.Topic) {
				needs = append(needs, onTopic(subscription.Topic, Sub))
			}
		}
	}
	return needs
}

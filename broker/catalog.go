package broker

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Topics in which a broker parks messages.
const (
	scheduleTopic  = names.ScheduleTopic
	timerTopic     = names.TimerTopic
	halfTopic      = names.HalfTopic
	abandonedTopic = names.AbandonedTopic
)

const (
	permReadWrite = remote.PermRead | remote.PermWrite
	permAll       = permReadWrite | remote.PermInherit
	singleTag     = "SINGLE_TAG"

	messageType, priorityType = "message.type", "PRIORITY" // a topic attribute, and one of its values

	maxQueues           = 1 << 16
	maxTopicLength      = 127
	maxGroupTopicLength = 255 // a retry or dead-letter topic on 5.5.1
)

// catalog is the topics and consumer groups of a master, which its slave shares.
type catalog struct {
	topics   map[string]remote.TopicConfig
	mappings map[string]queueMapping // of the static topics
	tiered   map[string]bool         // by topic
	groups   map[string]remote.GroupConfig
	modes    map[groupTopic]remote.RequestMode
	version  remote.DataVersion
}

// configService reads and changes a broker's topics, groups and settings.
type configService struct {
	server *server
}

func newCatalog() *catalog {
	c := &catalog{
		topics: map[string]remote.TopicConfig{}, mappings: map[string]queueMapping{}, tiered: map[string]bool{},
		groups: map[string]remote.GroupConfig{}, modes: map[groupTopic]remote.RequestMode{},
	}
	for _, group := range []string{"TOOLS_CONSUMER", "FILTERSRV_CONSUMER", "SELF_TEST_C_GROUP"} {
		c.groups[group] = remote.DefaultGroupConfig(group)
	}
	return c
}

func (c *catalog) changed() {
	c.version = remote.DataVersion{Counter: c.version.Counter + 1, Timestamp: time.Now().UnixMilli()}
}

func (c *catalog) putGroup(group remote.GroupConfig) {
	group.RetryQueues = min(group.RetryQueues, maxQueues)
	c.groups[group.Name] = group
	c.changed()
}

// changesPolicy reports whether a topic exists, and would start or stop being compacted.
func (c *catalog) changesPolicy(topic remote.TopicConfig) bool {
	old, exists := c.topics[topic.Name]
	return exists && isCompacted(old) != isCompacted(topic)
}

func newTopic(name string, queues, perm int) remote.TopicConfig {
	return remote.TopicConfig{Name: name, ReadQueues: queues, WriteQueues: queues, Perm: perm, FilterType: singleTag}
}

func (cs *configService) putTopic(topic remote.TopicConfig) {
	b := cs.server
	b.topics[topic.Name] = topic
	b.changed()
	if b.replicas.master.registered {
		for _, s := range b.cluster.nameServers {
			if _, known := s.brokers[b.config.BrokerName]; known {
				s.addTopic(b, topic)
			}
		}
	}
}

// ensureTopic returns the named topic, which it creates if need be.
func (cs *configService) ensureTopic(name string, queues, perm int) remote.TopicConfig {
	if _, exists := cs.server.topics[name]; !exists {
		cs.putTopic(newTopic(name, queues, perm))
	}
	return cs.server.topics[name]
}

// ownTopics are those that a broker creates as it starts.
func (cs *configService) ownTopics() []remote.TopicConfig {
	b := cs.server
	cluster := b.config.ClusterName
	topics := []remote.TopicConfig{
		newTopic(cluster, 16, permAll),
		newTopic(b.config.BrokerName, 1, permAll),
		newTopic(cluster+names.ReplySuffix, 1, permReadWrite),
		newTopic("SELF_TEST_TOPIC", 1, permReadWrite),
		newTopic("BenchmarkTest", 1024, permReadWrite),
		newTopic("OFFSET_MOVED_EVENT", 1, permReadWrite),
		newTopic(scheduleTopic, 18, permReadWrite),
	}
	if b.v5() {
		topics = append(topics, newTopic(halfTopic, 1, permReadWrite), newTopic(timerTopic, 1, permReadWrite), newTopic(b.reviveTopic, reviveQueues, permReadWrite))
		topics = append(topics, newTopic(names.RocksDBHalfTopic, 1, permReadWrite), newTopic(names.RocksDBOpHalfTopic, 1, permReadWrite))
	}
	if !b.config.DisableAutoCreateTopic {
		topics = append(topics, newTopic(names.AutoCreateTopic, 8, permAll))
	}
	if b.config.TraceTopicEnable {
		topics = append(topics, newTopic(names.TraceTopic, 1, permReadWrite))
	}
	return topics
}

func (cs *configService) createOwnTopics() {
	for _, topic := range cs.ownTopics() {
		cs.ensureTopic(topic.Name, topic.ReadQueues, topic.Perm)
	}
}

func (cs *configService) checkTopicName(topic string) reply {
	limit := maxTopicLength
	if cs.server.v5() && (names.IsRetry(topic) || strings.HasPrefix(topic, names.DeadLetterPrefix)) {
		limit = maxGroupTopicLength
	}
	legal := func(r rune) bool {
		return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("%|_-", r)
	}
	if topic == "" || len(topic) > limit || strings.TrimFunc(topic, legal) != "" {
		return cs.server.invalidParameter("The specified topic %.300q is not 1 to %d of the characters %%|a-zA-Z0-9_-", topic, limit)
	}
	return nil
}

// checkUserTopic refuses a name that may be neither created nor deleted.
func (cs *configService) checkUserTopic(name string) reply {
	if names.IsSystem(name) || slices.ContainsFunc(cs.ownTopics(), func(t remote.TopicConfig) bool { return t.Name == name }) {
		return cs.server.invalidParameter("The topic[%s] is conflict with system topic.", name)
	}
	return cs.checkTopicName(name)
}

func (cs *configService) createTopic(_ *call, h *remote.CreateTopicHeader) reply {
	b := cs.server
	if h.FilterType != singleTag && h.FilterType != "MULTI_TAG" {
		return exception("topicFilterType = [" + h.FilterType + "] value invalid")
	}
	if refusal := cs.checkUserTopic(h.Topic); refusal != nil {
		return refusal
	}
	if max(h.ReadQueues, h.WriteQueues) > maxQueues {
		return b.invalidParameter("a topic has at most %d queues", maxQueues)
	}
	topic := remote.TopicConfig{
		Name: h.Topic, ReadQueues: h.ReadQueues, WriteQueues: h.WriteQueues,
		Perm: h.Perm, FilterType: h.FilterType, SysFlag: h.SysFlag, Order: h.Order && b.v5(),
	}
	if b.v5() {
		topic.Attributes = map[string]string{}
		maps.Copy(topic.Attributes, b.topics[h.Topic].Attributes)
		for change := range strings.SplitSeq(h.Attributes, ",") {
			switch key, value, _ := strings.Cut(change, "="); {
			case change == "":
			case key == "+"+messageType && !slices.Contains([]string{"UNSPECIFIED", "NORMAL", "FIFO", "DELAY", "TRANSACTION", "LITE", priorityType}, value):
				return fail(remote.SystemError, "message type %q is not supported", value)
			case !slices.Contains([]string{messageType, queueType, cleanupPolicy, "reserve.time"}, strings.TrimLeft(key, "+-")):
				return fail(remote.SystemError, "unsupported key: %s", key)
			case strings.HasPrefix(key, "+") && value != "":
				topic.Attributes[key[1:]] = value
			case strings.HasPrefix(key, "-"):
				delete(topic.Attributes, key[1:])
			default:
				return fail(remote.SystemError, "add/alter attribute format is wrong: %s", key)
			}
		}
	}
	if b.changesPolicy(topic) {
		return fail(remote.SystemError, "attempt to update an unchangeable attribute. key: %s", cleanupPolicy)
	}
	cs.putTopic(topic)
	return ok(nil)
}

func (cs *configService) createStaticTopic(c *call, h *remote.CreateTopicHeader) reply {
	var mapping queueMapping
	if err := remote.Unmarshal(c.Body, &mapping); err != nil {
		return exception(err)
	}
	if refusal := mapping.check(); refusal != nil {
		return refusal
	}
	response := cs.createTopic(c, h)
	if response.Code == remote.Success {
		cs.server.mappings[h.Topic] = mapping
		cs.putTopic(cs.server.topics[h.Topic]) // so that the routes have the mapping
	}
	return response
}

// deleteTopic leaves the routes alone: the name servers must be told too.
func (cs *configService) deleteTopic(_ *call, h *remote.TopicHeader) reply {
	b := cs.server
	if refusal := cs.checkUserTopic(h.Topic); refusal != nil && (!b.v5() || cs.checkTopicName(h.Topic) == nil) {
		return refusal
	}
	doomed := map[string]bool{h.Topic: true}
	for key := range b.offsets.committed {
		if key.topic == h.Topic && b.v5() {
			doomed[remote.PopRetryV1.Topic(key.group, h.Topic)], doomed[remote.PopRetryV2.Topic(key.group, h.Topic)] = true, true
		}
	}
	for topic := range doomed {
		delete(b.topics, topic)
		delete(b.mappings, topic)
		delete(b.tiered, topic)
		b.replicas.dropTopic(topic)
	}
	if b.changed(); b.v5() {
		b.offsets.dropOffsets(func(key groupQueue) bool { return doomed[key.topic] })
	}
	return ok(nil)
}

func (cs *configService) topicConfig(c *call, h *remote.TopicHeader) reply {
	topic, exists := cs.server.topics[h.Topic]
	if !exists {
		return noSuchTopic(h.Topic)
	}
	body := struct {
		remote.TopicConfig
		Mapping *queueMapping `json:"mappingDetail,omitempty"`
	}{TopicConfig: topic}
	if mapping, static := cs.server.mappings[h.Topic]; static && isTrue(c.Fields.Get("lo")) {
		body.Mapping = &mapping
	}
	return okBody(body)
}

func noSuchTopic(topic string) reply {
	return fail(remote.TopicNotExist, "topic[%s] not exist, apply first please!", topic)
}

func noSuchGroup(group string) reply {
	return fail(remote.GroupNotExist, "subscription group [%s] does not exist", group)
}

func (cs *configService) validGroup(name string) bool {
	return !cs.server.v5() || names.Namespace("").CheckGroup("", name) == nil
}

// findGroup returns the named group, which it creates if it may.
func (cs *configService) findGroup(name string) (remote.GroupConfig, bool) {
	b := cs.server
	group, exists := b.groups[name]
	if !exists && cs.validGroup(name) && (!b.config.DisableAutoCreateGroup || strings.HasPrefix(name, "CID_RMQ_SYS_")) {
		group, exists = remote.DefaultGroupConfig(name), true
		b.putGroup(group)
	}
	return group, exists
}

func (cs *configService) createGroup(c *call) reply {
	group := remote.DefaultGroupConfig("")
	if err := remote.Unmarshal(c.Body, &group); err != nil {
		return exception(err)
	}
	if !cs.validGroup(group.Name) {
		return cs.server.invalidParameter("The specified group %.300q is not valid", group.Name)
	}
	cs.server.putGroup(group)
	return ok(nil)
}

func (cs *configService) deleteGroup(_ *call, h *remote.DeleteGroupHeader) reply {
	b := cs.server
	delete(b.groups, h.Group)
	b.changed()
	if byVersion(b.config.Version, h.CleanOffset, h.RemoveOffset) {
		b.offsets.dropOffsets(func(key groupQueue) bool { return key.group == h.Group })
	}
	return ok(nil)
}

func (cs *configService) groupConfig(c *call) reply {
	name := c.Fields.Get("group")
	if group, exists := cs.findGroup(name); exists {
		return okBody(group)
	}
	return noSuchGroup(name)
}

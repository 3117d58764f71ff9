package broker

import (
	"maps"
	"regexp"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

// firstStandardJSONVersion is the oldest client that is sent routes as real JSON.
const firstStandardJSONVersion = 401

// nameServer knows what the brokers have told it since it started.
type nameServer struct {
	*node
	brokers  map[string]remote.BrokerData           // by broker name
	queues   map[string]map[string]remote.QueueData // by topic and broker name
	mappings map[string]map[string]queueMapping     // the same
	hidden   map[string]bool                        // by [Cluster.HideTopic]
}

func (s *nameServer) started() {
	s.brokers, s.queues = map[string]remote.BrokerData{}, map[string]map[string]remote.QueueData{}
	s.mappings = map[string]map[string]queueMapping{}
	for _, b := range s.cluster.brokers {
		if b.active() && b.registered {
			s.addBroker(b)
		}
	}
}

func (s *nameServer) halted(ending)        {}
func (s *nameServer) disconnected(*client) {}

func (s *nameServer) addBroker(b *server) {
	name := b.config.BrokerName
	if _, known := s.brokers[name]; !known {
		s.brokers[name] = remote.BrokerData{Name: name, Cluster: b.config.ClusterName, Addrs: map[int64]string{}}
	}
	s.removeAddr(b) // its id may have changed
	s.brokers[name].Addrs[b.id()] = b.addr.String()
	if !b.isSlave() {
		for _, topic := range b.topics {
			s.addTopic(b, topic)
		}
	}
}

func (s *nameServer) removeAddr(b *server) {
	maps.DeleteFunc(s.brokers[b.config.BrokerName].Addrs, func(_ int64, addr string) bool { return addr == b.addr.String() })
}

func (s *nameServer) addTopic(b *server, topic remote.TopicConfig) {
	broker := b.config.BrokerName
	if mapping, static := b.mappings[topic.Name]; static {
		if s.mappings[topic.Name] == nil {
			s.mappings[topic.Name] = map[string]queueMapping{}
		}
		s.mappings[topic.Name][broker] = mapping.forRoute()
	}
	if s.queues[topic.Name] == nil {
		s.queues[topic.Name] = map[string]remote.QueueData{}
	}
	s.queues[topic.Name][broker] = remote.QueueData{
		Broker: broker, Perm: b.routedPermission(topic), ReadQueues: topic.ReadQueues, WriteQueues: topic.WriteQueues, SysFlag: topic.SysFlag,
	}
}

// removeBroker keeps the queues for as long as the master or its slave is left.
// As on a real name server, the mappings of static topics stay in any case.
func (s *nameServer) removeBroker(b *server) {
	name := b.config.BrokerName
	if s.removeAddr(b); len(s.brokers[name].Addrs) > 0 {
		return
	}
	delete(s.brokers, name)
	for topic, queues := range s.queues {
		if delete(queues, name); len(queues) == 0 {
			delete(s.queues, topic)
		}
	}
}

func (s *nameServer) handle(c *call) reply {
	switch c.Code {
	case remote.GetRoute:
		return withHeader((*nameServer).route)(s, c)
	case remote.GetClusterInfo:
		return s.clusterInfo()
	case remote.GetTopicList:
		return okBody(remote.TopicList{Topics: sortedKeys(s.queues)})
	case remote.GetKVConfig: // nothing can be put there, but the Java tools look and clean up
		return fail(remote.QueryNotFound, "No config item")
	case remote.DeleteKVConfig:
		return ok(nil)
	case remote.GetClusterTopics:
		if c.Fields.Get("cluster") != s.cluster.config.ClusterName {
			return okBody(remote.TopicList{Topics: []string{}})
		}
		return okBody(remote.TopicList{Topics: sortedKeys(s.queues)})
	case remote.DeleteTopicInNamesrv:
		return withHeader((*nameServer).deleteTopic)(s, c)
	}
	return byVersion(s.cluster.config.Version, notSupported(c.Code), nil)
}

func (s *nameServer) route(c *call, h *remote.TopicHeader) reply {
	queues := s.queues[h.Topic]
	if len(queues) == 0 || s.hidden[h.Topic] {
		return fail(remote.TopicNotExist, "No topic route info in name server for the topic: %s", h.Topic)
	}
	var route struct {
		remote.TopicRoute
		FilterServers struct{}                `json:"filterServerTable"` // Java clients fail without it
		Mappings      map[string]queueMapping `json:"topicQueueMappingByBroker,omitempty"`
	}
	route.Mappings = s.mappings[h.Topic]
	for _, broker := range sortedKeys(queues) {
		route.Brokers, route.Queues = append(route.Brokers, s.brokers[broker]), append(route.Queues, queues[broker])
	}
	response := okBody(route)
	if c.Version < firstStandardJSONVersion && c.Fields.Get("acceptStandardJsonOnly") != "true" {
		response.Body = bareNumberKeys(response.Body)
	}
	return response
}

func (s *nameServer) clusterInfo() reply {
	info := remote.ClusterInfo{Brokers: s.brokers, Clusters: map[string][]string{}}
	if len(s.brokers) > 0 {
		info.Clusters[s.cluster.config.ClusterName] = sortedKeys(s.brokers)
	}
	return &remote.Command{Body: bareNumberKeys(remote.Marshal(info))}
}

func (s *nameServer) deleteTopic(_ *call, h *remote.DeleteRouteHeader) reply {
	if h.Cluster == "" || h.Cluster == s.cluster.config.ClusterName {
		delete(s.queues, h.Topic)
		delete(s.mappings, h.Topic)
	}
	return ok(nil)
}

var numberKey = regexp.MustCompile(`([{,])"(-?\d+)":([^{\[])`)

// bareNumberKeys writes maps from numbers to plain values as fastjson does, which is not JSON.
func bareNumberKeys(body []byte) []byte { return numberKey.ReplaceAll(body, []byte("$1$2:$3")) }

// sortedKeys is never nil, so that it encodes as a list.
func sortedKeys[V any](m map[string]V) []string {
	return append([]string{}, slices.Sorted(maps.Keys(m))...)
}

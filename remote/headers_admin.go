package remote

// TopicHeader names a topic.
type TopicHeader struct {
	Topic string `remote:"topic"`
}

// ProducerGroupHeader names a producer group.
type ProducerGroupHeader struct {
	Group string `remote:"producerGroup"`
}

// CreateTopicHeader creates or changes a topic on one master.
type CreateTopicHeader struct {
	Topic        string `remote:"topic"`
	DefaultTopic string `remote:"defaultTopic"`
	ReadQueues   int    `remote:"readQueueNums"`
	WriteQueues  int    `remote:"writeQueueNums"`
	Perm         int    `remote:"perm"`
	FilterType   string `remote:"topicFilterType"` // SINGLE_TAG or MULTI_TAG
	Order        bool   `remote:"order"`
	SysFlag      int    `remote:"topicSysFlag,optional"`
	Attributes   string `remote:"attributes,optional"` // such as +message.type=FIFO
}

// DeleteRouteHeader removes a topic from a name server.
type DeleteRouteHeader struct {
	Topic   string `remote:"topic"`
	Cluster string `remote:"clusterName,optional"`
}

// DeleteGroupHeader deletes a consumer group. RocketMQ 5 reads CleanOffset, and 4 RemoveOffset.
type DeleteGroupHeader struct {
	Group        string `remote:"groupName"`
	CleanOffset  bool   `remote:"cleanOffset,optional"`
	RemoveOffset bool   `remote:"removeOffset,optional"`
}

// TablePaging names the fields with which RocketMQ 5.5 gives a table in pages, sorted by name.
// It starts from the first entry again unless Version is the table's [DataVersion], as JSON.
type TablePaging struct {
	First, Max, Version string // of the request: the index of the first entry, and how many
	Total               string // of the reply: the size of the whole table
}

// TopicPaging is for GetAllTopicConfig.
func TopicPaging() TablePaging {
	return TablePaging{First: "topicSeq", Max: "maxTopicNum", Version: "dataVersion", Total: "totalTopicNum"}
}

// GroupPaging is for GetAllGroupConfig.
func GroupPaging() TablePaging {
	return TablePaging{First: "groupSeq", Max: "maxGroupNum", Version: "dataVersion", Total: "totalGroupNum"}
}

// ConsumeStatsHeader asks for a group's progress, on one topic or on all.
type ConsumeStatsHeader struct {
	Group  string `remote:"consumerGroup"`
	Topic  string `remote:"topic,optional"`
	Topics string `remote:"topicList,optional"` // joined by ";", and shown whatever the members subscribe to; 5.1 ignores it
}

// BrokerStatsHeader asks for one of a broker's counters.
type BrokerStatsHeader struct {
	Name string `remote:"statsName"` // such as TOPIC_PUT_NUMS
	Key  string `remote:"statsKey"`
}

// QueryMessageHeader searches a broker's index by key or by message id.
type QueryMessageHeader struct {
	Topic     string `remote:"topic"`
	Key       string `remote:"key"`
	Max       int    `remote:"maxNum"`
	Begin     int64  `remote:"beginTimestamp"`
	End       int64  `remote:"endTimestamp"`
	IndexType string `remote:"indexType,optional"` // K for a key, U for a message id

	// LastKey is the entry after which a RocksDB index goes on: hour@topic@indexType@key@id@commitLogOffset.
	LastKey string `remote:"lastKey,optional"`
}

// QueryMessageReply says how far the index has got.
type QueryMessageReply struct {
	IndexTimestamp int64 `remote:"indexLastUpdateTimestamp"`
	IndexOffset    int64 `remote:"indexLastUpdatePhyoffset"`
}

// ViewMessageHeader asks for the record at a commit-log offset.
type ViewMessageHeader struct {
	CommitLogOffset int64  `remote:"offset"`
	Topic           string `remote:"topic,optional"`
}

// TenantHeader is added to every request for a hosted or zoned cluster.
type TenantHeader struct {
	Namespaced bool   `remote:"nsd,optional"`
	Namespace  string `remote:"ns,optional"`
	Zone       string `remote:"__ZONE_NAME,optional"`
	ZoneMode   bool   `remote:"__ZONE_MODE,optional"` // a name server then lists only that zone's brokers
}

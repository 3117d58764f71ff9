package remote

// SendHeader is the header of a send. Its one-letter names keep it short.
type SendHeader struct {
	ProducerGroup      string     `remote:"a"`
	Topic              string     `remote:"b"`
	DefaultTopic       string     `remote:"c"` // the template for a topic that is auto-created
	DefaultTopicQueues int        `remote:"d"`
	QueueID            int        `remote:"e"`
	SysFlag            int32      `remote:"f"`
	BornTimestamp      int64      `remote:"g"`
	Flag               int32      `remote:"h"`
	Properties         Properties `remote:"i,optional"`
	ReconsumeTimes     int        `remote:"j,optional"`
	MaxReconsumeTimes  *int       `remote:"l"`
	Batch              bool       `remote:"m,optional"`
	Broker             string     `remote:"n,optional"`
}

// SendHeaderV1 is [SendHeader] with long names. Each converts to the other.
type SendHeaderV1 struct {
	ProducerGroup      string     `remote:"producerGroup"`
	Topic              string     `remote:"topic"`
	DefaultTopic       string     `remote:"defaultTopic"`
	DefaultTopicQueues int        `remote:"defaultTopicQueueNums"`
	QueueID            int        `remote:"queueId"`
	SysFlag            int32      `remote:"sysFlag"`
	BornTimestamp      int64      `remote:"bornTimestamp"`
	Flag               int32      `remote:"flag"`
	Properties         Properties `remote:"properties,optional"`
	ReconsumeTimes     int        `remote:"reconsumeTimes,optional"`
	MaxReconsumeTimes  *int       `remote:"maxReconsumeTimes"`
	Batch              bool       `remote:"batch,optional"`
	Broker             string     `remote:"bname,optional"`
}

// SendReply comes with Success and with the three codes that mean "stored, not confirmed".
type SendReply struct {
	OffsetIDs     string `remote:"msgId"` // one for each message, joined by commas
	QueueID       int    `remote:"queueId"`
	QueueOffset   int64  `remote:"queueOffset"` // of the first message
	TransactionID string `remote:"transactionId,optional"`
	RecallHandle  string `remote:"recallHandle,optional"`
	Region        string `remote:"MSG_REGION,optional"`
	TraceOn       string `remote:"TRACE_ON,optional"`
}

// EndTransactionHeader gives the verdict on a half message.
type EndTransactionHeader struct {
	ProducerGroup   string `remote:"producerGroup"`
	QueueOffset     int64  `remote:"tranStateTableOffset"`
	CommitLogOffset int64  `remote:"commitLogOffset"`
	Verdict         int32  `remote:"commitOrRollback"` // SysTransactionCommit, SysTransactionRollback, or 0
	MsgID           string `remote:"msgId,optional"`
	FromCheck       bool   `remote:"fromTransactionCheck,optional"`
	TransactionID   string `remote:"transactionId,optional"`
	Topic           string `remote:"topic,optional"`
	Broker          string `remote:"bname,optional"`
}

// CheckTransactionHeader asks a producer for a verdict that never came.
type CheckTransactionHeader struct {
	QueueOffset     int64  `remote:"tranStateTableOffset"`
	CommitLogOffset int64  `remote:"commitLogOffset"`
	MsgID           string `remote:"msgId,optional"`
	TransactionID   string `remote:"transactionId,optional"`
	OffsetID        string `remote:"offsetMsgId,optional"`
	Topic           string `remote:"topic,optional"`
	Broker          string `remote:"bname,optional"`
}

// PushReplyHeader carries a reply message to the client that made the request.
type PushReplyHeader struct {
	ProducerGroup      string     `remote:"producerGroup"`
	Topic              string     `remote:"topic"`
	DefaultTopic       string     `remote:"defaultTopic"`
	DefaultTopicQueues int        `remote:"defaultTopicQueueNums"`
	QueueID            int        `remote:"queueId"`
	SysFlag            int32      `remote:"sysFlag"`
	BornTimestamp      int64      `remote:"bornTimestamp"`
	Flag               int32      `remote:"flag"`
	Properties         Properties `remote:"properties,optional"`
	ReconsumeTimes     *int       `remote:"reconsumeTimes"`
	BornHost           string     `remote:"bornHost"`
	StoreHost          string     `remote:"storeHost"`
	StoreTimestamp     int64      `remote:"storeTimestamp"`
}

// RecallHeader cancels a timer message.
type RecallHeader struct {
	Topic         string `remote:"topic"`
	Handle        string `remote:"recallHandle"`
	ProducerGroup string `remote:"producerGroup,optional"`
	Broker        string `remote:"bname,optional"`
}

// RecallReply names the recalled message.
type RecallReply struct {
	MsgID string `remote:"msgId"`
}

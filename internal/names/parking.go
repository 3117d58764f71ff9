package names

// Topics in which a broker parks a message that no consumer may see yet. [TimerTopic] is one too.
const (
	ScheduleTopic  = "SCHEDULE_TOPIC_XXXX"        // those with a delay level, retries among them
	HalfTopic      = "RMQ_SYS_TRANS_HALF_TOPIC"   // those of open transactions
	AbandonedTopic = "TRANS_CHECK_MAX_TIME_TOPIC" // those whose producers never gave a verdict
)

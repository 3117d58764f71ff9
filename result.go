package rocketmq

// SendStatus is the broker's word on a message that it stored. The zero value
// is none of the four: the message is not known to be stored.
type SendStatus int

// All but SendOK come with an error that matches [ErrNotDurable].
const (
	SendOK            SendStatus = iota + 1 // as durable as the broker is set up to make it
	FlushDiskTimeout                        // in memory; the disk did not confirm in time
	FlushSlaveTimeout                       // on the master; the slave did not confirm in time
	SlaveNotAvailable                       // on the master; there is no slave to copy it to
)

// String returns RocketMQ's name for the status.
func (s SendStatus) String() string {
	switch s {
	case SendOK:
		return "SEND_OK"
	case FlushDiskTimeout:
		return "FLUSH_DISK_TIMEOUT"
	case FlushSlaveTimeout:
		return "FLUSH_SLAVE_TIMEOUT"
	case SlaveNotAvailable:
		return "SLAVE_NOT_AVAILABLE"
	default:
		return "NONE"
	}
}

// SendResult says where a message was stored.
type SendResult struct {
	Status SendStatus

	// MsgID is the id that consumers see. It is set on errors too, so that the
	// message can be sent again under it.
	MsgID string

	// OffsetMsgID is the broker's id: its address and the commit-log position.
	// For a delayed or transactional message, it and QueueOffset describe the
	// copy that waits in the broker's internal topic.
	OffsetMsgID string

	Queue       Queue
	QueueOffset int64

	// RecallHandle cancels a timer message that is not yet due.
	RecallHandle string

	// Attempts is how often the message was tried, on errors too. It is 0 if
	// the caller stopped waiting during one.
	Attempts int

	// Addr is the address of the broker that took the message.
	Addr string

	// Region and TraceOff are that broker's regionId and traceOn=false, for the message trace.
	Region   string
	TraceOff bool
}

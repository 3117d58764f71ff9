package sender

import (
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	maxIDSize = 128

	// ownPropertiesSize covers the names of the properties that stand for a
	// message's fields, their separators, and the digits of a delay or a priority.
	ownPropertiesSize = 80

	// secondKeySlack is how far the second copy of a sharding key may take a message
	// past MaxPropertiesSize, out of the room that this leaves for brokers.
	secondKeySlack = 256
)

var errNilMessage = invalid.Field("Message", "it is nil")

// Rules say which messages may be sent.
type Rules struct {
	Namespace      names.Namespace
	MaxMessageSize int
}

// Check returns a *rocketmq.InvalidError if msg breaks a rule.
func (r Rules) Check(msg *rocketmq.Message) error {
	if msg == nil {
		return errNilMessage
	}
	if _, err := r.measure(msg); err != nil {
		return err
	}
	return r.checkTopic(msg.Topic)
}

func (r Rules) checkTopic(topic string) error {
	if names.SendForbidden(topic) || topic == names.AutoCreateTopic {
		return invalid.Fieldf("Topic", "%q belongs to the broker", topic)
	}
	return r.Namespace.CheckTopic("Topic", topic)
}

// measure checks all but the topic, which is checked once, when it is first
// used. It returns the most that the message's properties take on the wire, besides its id.
func (r Rules) measure(msg *rocketmq.Message) (int, error) {
	if len(msg.Body) == 0 {
		return 0, invalid.Field("Body", "it is empty")
	}
	if len(msg.Body) > r.MaxMessageSize {
		return 0, invalid.Fieldf("Body", "it has %d bytes, and MaxMessageSize is %d", len(msg.Body), r.MaxMessageSize)
	}
	size := msg.PropertiesSize()
	if size > rocketmq.MaxPropertiesSize {
		return 0, invalid.Fieldf("Properties", "with the tag and the keys they take %d bytes, and the limit is %d", size, rocketmq.MaxPropertiesSize)
	}
	if err := checkLabels(msg); err != nil {
		return 0, err
	}
	if err := checkProperties(msg.Properties); err != nil {
		return 0, err
	}
	if err := checkPriority(msg); err != nil {
		return 0, err
	}
	if msg.ShardingKey != "" {
		size += len(remote.PropShardingKeyGo) + len(msg.ShardingKey) + 2
	}
	return size + ownPropertiesSize, checkDelay(msg)
}

// hasRoomForSecondKey reports whether msg can carry its sharding key under the official Go client's name too.
func hasRoomForSecondKey(msg *rocketmq.Message) bool {
	size := len(msg.ShardingKey)
	return size <= secondKeySlack || msg.PropertiesSize()+size <= rocketmq.MaxPropertiesSize+secondKeySlack
}

const notText = "is not UTF-8, or has one of the bytes 0x01 and 0x02, which separate properties"

// needsCheck reports whether a label has any of the characters that there are rules about. Most have none.
func needsCheck(label string) bool {
	for i := range len(label) {
		if label[i] <= ' ' || label[i] >= '|' {
			return true
		}
	}
	return false
}

func checkLabels(msg *rocketmq.Message) error {
	if msg.ID == "" && !needsCheck(msg.Tag) && !needsCheck(msg.ShardingKey) && !slices.ContainsFunc(msg.Keys, needsCheck) {
		return nil
	}
	switch {
	case len(msg.ID) > maxIDSize || strings.Contains(msg.ID, " ") || !isText(msg.ID):
		return invalid.Fieldf("ID", "it must be text of at most %d bytes, without spaces", maxIDSize)
	case !isText(msg.Tag):
		return invalid.Field("Tag", "it "+notText)
	case strings.Contains(msg.Tag, "||"):
		return invalid.Fieldf("Tag", `%.80q contains "||", so no filter could name it`, msg.Tag)
	case strings.TrimSpace(msg.Tag) != msg.Tag:
		return invalid.Fieldf("Tag", "%.80q starts or ends with a space, so no filter could name it", msg.Tag)
	case !isText(msg.ShardingKey):
		return invalid.Field("ShardingKey", "it "+notText)
	}
	for _, key := range msg.Keys {
		if !isText(key) {
			return invalid.Fieldf("Keys", "%.80q "+notText, key)
		}
		if strings.Contains(key, " ") {
			return invalid.Fieldf("Keys", "%.80q contains a space, which separates keys", key)
		}
	}
	return nil
}

func checkProperties(properties map[string]string) error {
	if len(properties) == 0 {
		return nil // even a loop over nothing sets up an iterator
	}
	for name, value := range properties {
		switch {
		case name == "":
			return invalid.Field("Properties", "a name is empty")
		case remote.IsSystemProperty(name):
			return invalid.Fieldf("Properties", "the name %q belongs to RocketMQ", name)
		case !isText(name) || !isText(value):
			return invalid.Fieldf("Properties", "%.80q or its value "+notText, name)
		}
	}
	return nil
}

func checkPriority(msg *rocketmq.Message) error {
	switch {
	case msg.Priority == nil:
		return nil
	case msg.ShardingKey != "" || msg.DelayLevel != 0 || msg.Delay != 0 || !msg.DeliverAt.IsZero():
		return invalid.Field("Priority", "a broker ignores it in a message with a ShardingKey or a delay")
	default:
		return invalid.Outside("Priority", *msg.Priority, math.MaxInt32)
	}
}

func checkDelay(msg *rocketmq.Message) error {
	byLevel, byDuration, byTime := msg.DelayLevel != 0, msg.Delay != 0, !msg.DeliverAt.IsZero()
	switch {
	case msg.DelayLevel < 0 || msg.DelayLevel > math.MaxInt32:
		return invalid.Fieldf("DelayLevel", "%d is not a level", msg.DelayLevel)
	case msg.Delay < 0:
		return invalid.Field("Delay", "it is negative")
	case byLevel && byDuration || byLevel && byTime || byDuration && byTime:
		return invalid.Field("Delay", "set only one of DelayLevel, Delay and DeliverAt")
	}
	return nil
}

// isText reports whether s survives as a property. Brokers rewrite bytes that are not UTF-8.
func isText(s string) bool {
	var bits byte // one pass is quicker than three for texts as short as these
	for i := range len(s) {
		if bits |= s[i]; s[i] == 1 || s[i] == 2 {
			return false
		}
	}
	return bits < utf8.RuneSelf || utf8.ValidString(s)
}

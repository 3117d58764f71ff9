package sendback

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/answer"
	"github.com/rocketmqgo/rocketmq-go/internal/compress"
	"github.com/rocketmqgo/rocketmq-go/internal/delivery"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	firstRetryLevel = 3

	// maxCopiedProperties leaves room for what a broker adds to a copy, which includes the names of topic and group.
	maxCopiedProperties = remote.MaxPropertiesSize - 1024

	// compressFrom keeps a body that arrived compressed within the broker's limit, and leaves ordinary ones alone.
	compressFrom = 1 << 20

	// PropTruncated names, in a dead letter, what had to be cut for a broker to take it.
	PropTruncated = "TRUNCATED"
)

// DeadLetter makes one try at storing a copy of a popped message in the dead-letter queue.
// Request 36 would give a retried one the name of its POP retry topic as the topic that it was sent to.
func (b *Broker) DeadLetter(ctx context.Context, d *rocketmq.Delivery, sysFlag int32) error {
	m := Message{Delivery: d, SysFlag: sysFlag, DeadLetter: true}
	_, err := b.sendOwnCopy(ctx, m, nil)
	if why, ok := errors.AsType[unusable](err); ok {
		_, err = b.sendOwnCopy(ctx, m, why)
	}
	return err
}

// sendOwnCopy is for a message that request 36 cannot take. It returns an unusable if it learns of a further reason.
func (b *Broker) sendOwnCopy(ctx context.Context, m Message, why error) (Outcome, error) {
	readable, listed := b.readableRetryQueues()
	if !m.DeadLetter && (listed && readable == 0 || errors.Is(why, errNoRetryQueue) || isClosed(why) || len(m.Delivery.System) > maxCopiedProperties) {
		return Kept, nil
	}
	broker := b.name
	if isClosed(why) {
		broker = b.otherWritable()
	}
	header := b.copyHeader(m, broker)
	if errors.Is(why, errNoRetryQueue) {
		header.Topic = b.session.Namespace.Wrap(names.DeadLetter(b.group))
	}
	err := b.send(ctx, header, m.Delivery.Body, len(m.Delivery.Body) >= compressFrom)
	if isUnfit(err) {
		err = b.send(ctx, header, m.Delivery.Body, true)
	}
	switch {
	case errors.Is(err, answer.NoSuchQueue) && !errors.Is(why, errNoRetryQueue):
		return Unsettled, unusable{b.noRetryQueue()}
	case isClosed(err) && !isClosed(why):
		return Unsettled, unusable{err}
	case isUnfit(err) && !m.DeadLetter:
		return Kept, nil
	case isUnfit(err): // the broker's size limit has been lowered since, and the queue must go on
		header.SysFlag, header.Properties = 0, markTruncated(header.Properties, "body")
		note := fmt.Appendf(nil, "The body was too large to copy. The message is at offset %d of %s.", m.Delivery.QueueOffset, m.Delivery.Queue)
		err = b.send(ctx, header, note, false)
	}
	if err == nil && !listed { // the send has made the retry topic
		b.session.Watch(names.Retry(b.group), broker)
	}
	return outcome(m.DeadLetter), err
}

func isUnfit(err error) bool {
	return errors.Is(err, answer.TooLarge) || errors.Is(err, answer.MessageIllegal)
}

// otherWritable stands in for a broker that is being drained. Without another
// it returns that one, which still takes a plain send.
func (b *Broker) otherWritable() string {
	if r := b.session.CachedRoute(names.Retry(b.group)); r != nil {
		for _, q := range r.Publish {
			if q.Broker != b.name {
				return q.Broker
			}
		}
	}
	return b.name
}

// namesAnotherTopic reports whether d was a retry elsewhere, and was forwarded with its properties.
// Its copy would then go to the handler of that topic.
func (b *Broker) namesAnotherTopic(d *rocketmq.Delivery) bool {
	first := d.System.Get(remote.PropRetryTopic)
	return first != "" && first != b.session.Namespace.Wrap(d.Topic) && !names.IsRetry(d.Queue.Topic) && !names.IsDeadLetter(d.Queue.Topic)
}

// copyHeader is for a send to the retry topic, which a broker diverts to the dead-letter queue past MaxReconsumeTimes.
// RocketMQ 5 also diverts it while any lock is held in the group's name, which is why only ordered consumers lock in that name.
func (b *Broker) copyHeader(m Message, broker string) remote.SendHeader {
	d, namespace := m.Delivery, b.session.Namespace
	properties := delivery.SenderProperties(remote.Properties(d.System))
	for name, first := range map[string]string{
		remote.PropUniqueID:        d.ID,
		remote.PropRetryTopic:      namespace.Wrap(d.Topic),
		remote.PropOriginMessageID: d.OffsetMsgID,
	} {
		properties = properties.With(name, cmp.Or(d.System.Get(name), first))
	}
	if b.namesAnotherTopic(d) {
		properties = properties.With(remote.PropRetryTopic, namespace.Wrap(d.Topic))
	}
	header := remote.SendHeader{
		ProducerGroup: namespace.Wrap(b.group), // ACL takes it for the consumer group
		Topic:         namespace.Wrap(names.Retry(b.group)), DefaultTopic: names.AutoCreateTopic, DefaultTopicQueues: 1, Broker: broker,
		Flag: d.Flag, SysFlag: m.SysFlag, BornTimestamp: d.BornTime.UnixMilli(), Properties: fit(properties),
		ReconsumeTimes: d.ReconsumeTimes + 1, MaxReconsumeTimes: new(0),
	}
	if m.SetAside {
		header.Properties = header.Properties.With(remote.PropSetAside, strconv.Itoa(d.ReconsumeTimes))
	}
	if m.CutOff || m.SetAside {
		header.ReconsumeTimes, header.MaxReconsumeTimes = d.ReconsumeTimes, new(d.ReconsumeTimes+1)
	} else if !m.DeadLetter {
		header.MaxReconsumeTimes = new(header.ReconsumeTimes + 1) // RocketMQ 4 diverts at the limit, and 5 above it
		level := cmp.Or(delayLevel(m.Delay), firstRetryLevel+d.ReconsumeTimes)
		header.Properties = header.Properties.With(remote.PropDelayLevel, strconv.Itoa(level))
	}
	return header
}

// IsSetAside reports whether a message of the retry topic is a copy that [Message.SetAside] made. The mark
// is the count of retries, so that it does not hold for the copy that a broker makes after the next failure.
func IsSetAside(d *rocketmq.Delivery) bool {
	return d.Queue.ID == 0 && d.System.Get(remote.PropSetAside) == strconv.Itoa(d.ReconsumeTimes)
}

func (b *Broker) send(ctx context.Context, header remote.SendHeader, body []byte, compressed bool) error {
	if compressed && header.SysFlag == 0 {
		body, header.SysFlag = (&compress.Deflater{Format: remote.SysZlib, Level: 5}).Append(nil, body)
	}
	_, err := b.session.CallMaster(ctx, header.Broker, remote.Command{Code: remote.SendMessageV2, Header: header, Body: body}, nil)
	switch {
	case errors.Is(err, remote.ErrFrameTooLarge):
		return fmt.Errorf("%w: %w", answer.TooLarge, err)
	case slices.Contains([]int{remote.FlushDiskTimeout, remote.FlushSlaveTimeout, remote.SlaveNotAvailable}, session.CodeOf(err)):
		return nil // stored, and request 36 waits for no more than that
	default:
		return err
	}
}

// fit leaves out the largest properties until a broker takes the rest. Only a dead letter is ever that large.
func fit(properties remote.Properties) remote.Properties {
	const slack = 512 // for the three properties that a copy gains
	if len(properties) <= maxCopiedProperties+slack {
		return properties
	}
	var pairs [][2]string
	for name, value := range properties.All() {
		pairs = append(pairs, [2]string{name, value})
	}
	// What identifies the message goes first, and then the small before the large.
	size := func(pair [2]string) int {
		if pair[0] == remote.PropUniqueID && len(pair[1]) < slack || pair[0] == remote.PropRetryTopic || pair[0] == remote.PropOriginMessageID {
			return 0
		}
		return len(pair[0]) + len(pair[1])
	}
	slices.SortStableFunc(pairs, func(a, b [2]string) int { return cmp.Compare(size(a), size(b)) })
	var kept []byte
	for _, pair := range pairs {
		if longer := remote.AppendProperty(kept, pair[0], pair[1]); len(longer) <= maxCopiedProperties {
			kept = longer
		}
	}
	return markTruncated(remote.Properties(kept), "properties")
}

func markTruncated(properties remote.Properties, what string) remote.Properties {
	if earlier := properties.Get(PropTruncated); earlier != "" && earlier != what {
		what = "properties body"
	}
	return properties.With(PropTruncated, what)
}

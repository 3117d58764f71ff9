package session

import (
	"cmp"
	"context"
	"strconv"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/compress"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	firstRetryLevel = 3

	// compressFrom keeps a body that arrived compressed within the broker's limit, and leaves ordinary ones alone.
	compressFrom = 1 << 20
)

// Resend does what [Session.SendBack] would with header, but from the client's
// copy of the message, for when the broker cannot use its own. It reports
// whether the message became a dead letter, as it must on RocketMQ 5 if the
// group is locked there: the broker diverts every such send.
func (s *Session) Resend(ctx context.Context, broker string, header remote.SendBackHeader, d *rocketmq.Delivery, locked bool) (deadLetter bool, err error) {
	if deadLetter = header.DelayLevel < 0; !deadLetter && locked {
		if deadLetter, err = s.atLeast(ctx, broker, remote.Version500); err != nil {
			return false, err
		}
	}
	properties := senderProperties(remote.Properties(d.System))
	for name, first := range map[string]string{
		remote.PropUniqueID:        header.OriginMsgID,
		remote.PropRetryTopic:      s.Namespace.Wrap(header.OriginTopic),
		remote.PropOriginMessageID: d.OffsetMsgID,
	} {
		properties = properties.With(name, cmp.Or(d.System.Get(name), first))
	}
	send := remote.SendHeader{
		ProducerGroup: s.Namespace.Wrap(header.Group), // ACL takes it for the consumer group
		Topic:         s.Namespace.Wrap(names.Retry(header.Group)), DefaultTopic: names.AutoCreateTopic, DefaultTopicQueues: 1, Broker: broker,
		Flag: d.Flag, BornTimestamp: d.BornTime.UnixMilli(), Properties: properties,
		ReconsumeTimes: d.ReconsumeTimes + 1, MaxReconsumeTimes: new(0),
	}
	if !deadLetter {
		send.MaxReconsumeTimes = new(send.ReconsumeTimes + 1) // RocketMQ 4 diverts at the limit, and 5 above it
		send.Properties = properties.With(remote.PropDelayLevel, strconv.Itoa(cmp.Or(header.DelayLevel, firstRetryLevel+d.ReconsumeTimes)))
	}
	body := d.Body
	if len(body) >= compressFrom {
		body, send.SysFlag = (&compress.Deflater{Format: remote.SysZlib, Level: 5}).Append(nil, body)
	}

	_, err = s.CallMaster(ctx, broker, remote.Command{Code: remote.SendMessageV2, Header: send, Body: body}, nil)
	switch CodeOf(err) {
	case remote.FlushDiskTimeout, remote.FlushSlaveTimeout, remote.SlaveNotAvailable:
		return deadLetter, nil // stored, and a send-back waits for no more than that
	default:
		return deadLetter, err
	}
}

// senderProperties leaves out what would make a broker delay a message again, or take it for a half message.
func senderProperties(stored remote.Properties) remote.Properties {
	var kept []byte
	for name, value := range stored.All() {
		switch name {
		case remote.PropTags, remote.PropKeys, remote.PropShardingKey, remote.PropShardingKeyGo,
			remote.PropCorrelationID, remote.PropReplyTo, remote.PropTTL:
		default:
			if remote.IsSystemProperty(name) {
				continue
			}
		}
		kept = remote.AppendProperty(kept, name, value)
	}
	return remote.Properties(kept)
}

package sendback

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/answer"
	"github.com/rocketmqgo/rocketmq-go/internal/route"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

var errOtherOffset = errors.New("the broker cannot copy the message, which is not where its commit-log offset says: " +
	"the topic is compacted or in tiered storage, the queue has moved, or the message is deleted")

// commitLogOffset returns d's offset once it has seen d there. If the offset is of no use, the error is an unusable.
//
// Compaction and tiered storage replace that offset with one into their own
// files, and for a deleted message at offset 0 a broker takes its oldest one.
func (b *Broker) commitLogOffset(ctx context.Context, d *rocketmq.Delivery) (int64, error) {
	_, offset, err := remote.ParseOffsetID(d.OffsetMsgID)
	if err != nil {
		return 0, unusable{err}
	}
	// Asked for another broker's offset, 5.1.0 answers with whatever lies there. If that is
	// too large for a frame, it costs the connection and the answers to other send-backs.
	if route.IsLogical(d.Queue) && !b.isAt(d.StoreHost) {
		return 0, unusable{errOtherOffset}
	}
	if !b.views.isAvailable() {
		return 0, unusable{errUnchecked}
	}
	header := remote.ViewMessageHeader{CommitLogOffset: offset, Topic: b.session.Namespace.Wrap(d.Queue.Topic)}
	response, err := b.session.CallMaster(ctx, b.name, remote.Command{Code: remote.ViewMessage, Header: header}, nil)
	switch {
	case errors.Is(err, answer.OtherTopic):
		return 0, unusable{errOtherOffset}
	case b.views.noteDenial(err):
		return 0, unusable{errUnchecked}
	case session.CodeOf(err) == remote.SystemError: // in the middle of a record, brokers throw all kinds of things
		return 0, unusable{errOtherOffset}
	case err != nil:
		return 0, fmt.Errorf("looking at message %q: %w", d.ID, err)
	}
	stored, _, err := remote.DecodeRecord(response.Body)
	if err != nil || stored.Topic != header.Topic || !isSame(&stored, d) {
		return 0, unusable{errOtherOffset}
	}
	return offset, nil
}

func (b *Broker) isAt(host netip.AddrPort) bool {
	addr, _, err := b.session.ReplicaAddr(b.name, remote.MasterID)
	return err == nil && addr == host.String()
}

func isSame(stored *remote.Record, d *rocketmq.Delivery) bool {
	return stored.StoreTimestamp == d.StoreTime.UnixMilli() && string(stored.Properties) == string(d.System) &&
		(stored.SysFlag&remote.SysCompressed != 0 || bytes.Equal(stored.Body, d.Body))
}

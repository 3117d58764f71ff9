package offsets

import (
	"context"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/offsetfile"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// markerVersion is part of each marker's id, so another version's markers are not seen.
const markerVersion = 1

// firstMarkerID is far above any real queue's id.
const firstMarkerID = 1 << 30

// markers let a group notice what became of a queue while no member ran. A broker that loses
// power forgets the end of a queue and gives its offsets to new messages, and so does a
// topic that is deleted and made anew. A stored offset then points into other messages.
type markers interface {
	readMarker(ctx context.Context, q rocketmq.Queue) (marker, error)
	writeMarker(ctx context.Context, q rocketmq.Queue, m marker) error
}

// marker names a message that a queue had at the last commit, and is 0 if none is known. It must be
// one number, to be stored as an offset: the message's store time, and the low bits of its offset.
type marker int64

const markerOffsetBits = 21 // leaves 42 for the milliseconds, which last until 2109

// consumed is the marker of a topic as a whole. RocketMQ 5 deletes a group's offsets with
// their topic, and this keeps the group from passing for new when the topic is made anew.
const consumed marker = 1

func wholeTopic(q rocketmq.Queue) rocketmq.Queue {
	q.ID = -1
	return q
}

func newMarker(offset int64, storeTime time.Time) marker {
	return marker(max(storeTime.UnixMilli()<<markerOffsetBits|offset&(1<<markerOffsetBits-1), 0))
}

func (m marker) storeTime() time.Time { return time.UnixMilli(int64(m >> markerOffsetBits)) }

// offsetBefore returns the highest offset below end that m could stand for. It may be negative.
func (m marker) offsetBefore(end int64) int64 {
	return end - 1 - (end-1-int64(m))&(1<<markerOffsetBits-1)
}

// offsetNear returns the offset closest to the given one that m could stand for.
func (m marker) offsetNear(offset int64) int64 {
	return m.offsetBefore(offset + 1<<(markerOffsetBits-1))
}

// markerPlace is a queue of the group's retry topic that does not exist. An offset
// stored there outlives q's topic, no tool shows it, and it is deleted with the group.
func (b OnBrokers) markerPlace(q rocketmq.Queue) rocketmq.Queue {
	hash := crc32.ChecksumIEEE(fmt.Appendf(nil, "%d %s %d", markerVersion, q.Topic, q.ID))
	return rocketmq.Queue{Topic: names.Retry(b.Group), Broker: b.Session.BrokerOf(q), ID: firstMarkerID + int(hash%(firstMarkerID-1))}
}

func (b OnBrokers) writeMarker(ctx context.Context, q rocketmq.Queue, m marker) error {
	return b.Session.Commit(ctx, b.Group, b.markerPlace(q), int64(m))
}

// readMarker takes a missing retry topic, which is an error through a proxy, for no marker.
func (b OnBrokers) readMarker(ctx context.Context, q rocketmq.Queue) (marker, error) {
	stored, err := b.Session.QueryOffset(ctx, b.Group, b.markerPlace(q))
	if session.CodeOf(err) == remote.TopicNotExist {
		return 0, nil
	}
	return marker(max(stored, 0)), err
}

// lastMemberPlaces bounds what names leave behind, as each deploy may bring new ones. Two names in one place only forget each other.
const lastMemberPlaces = 256

func lastMemberKey(broker, name string) rocketmq.Queue {
	return rocketmq.Queue{Broker: broker, ID: int(crc32.ChecksumIEEE([]byte(name)) % lastMemberPlaces)}
}

// LastMember returns the serial number of the member that last started under a name, or 0.
func (b OnBrokers) LastMember(ctx context.Context, broker, name string) (int64, error) {
	serial, err := b.readMarker(ctx, lastMemberKey(broker, name))
	return int64(serial), err
}

// SetLastMember stores it.
func (b OnBrokers) SetLastMember(ctx context.Context, broker, name string, serial int64) error {
	return b.writeMarker(ctx, lastMemberKey(broker, name), marker(serial))
}

// readMarker finds none in the application's own store, which holds only offsets.
func (l *Local) readMarker(_ context.Context, q rocketmq.Queue) (marker, error) { //nolint:unparam // as the markers interface has it
	file, isFile := l.storage.(*offsetfile.File)
	switch {
	case !isFile:
		return 0, nil
	case q == wholeTopic(q) && file.IsAwaited(q.Topic):
		return consumed, nil
	default:
		return marker(file.Marker(q)), nil
	}
}

// writeMarker leaves the saving of a queue's marker to the commit that follows.
func (l *Local) writeMarker(ctx context.Context, q rocketmq.Queue, m marker) error {
	file, isFile := l.storage.(*offsetfile.File)
	switch {
	case !isFile:
		return nil
	case q == wholeTopic(q):
		file.Await(q.Topic)
		return l.save(ctx, func() {})
	default:
		file.SetMarker(q, int64(m))
		return nil
	}
}

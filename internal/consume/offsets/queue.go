package offsets

import (
	"context"
	"errors"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/request"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// BlindReplay is how far a queue goes back when nothing says where its new messages begin.
const BlindReplay = 10_000

// ErrQueueCut is the cause in the event with which a consumer goes back to reused offsets.
var ErrQueueCut = errors.New("the broker lost the end of the queue, or the topic was made anew, and offsets are being reused")

// Position is where a queue's consumer begins.
type Position struct {
	Offset int64
	Stored int64 // the offset that the store has; -1 if none
	Cut    bool  // Offset is below Stored, since the queue has lost messages and reuses their offsets
	Reset  bool  // Offset is an operator's
}

// Of returns where to begin on q.
func (p *Positions) Of(ctx context.Context, q rocketmq.Queue) (Position, error) {
	marked := askAhead(ctx, func(ctx context.Context) (marker, error) { return p.store.readMarker(ctx, q) })
	defer marked.cancel()
	stored, err := p.store.Read(ctx, q)
	if err == nil && len(stored) == 0 && p.awaitStart(ctx, q) {
		stored, err = p.store.Read(ctx, q)
	}
	if err != nil {
		return Position{}, err
	}
	offset, found := stored[q]
	if !found {
		first, err := p.session.MinOffset(ctx, p.config.Group, q)
		return Position{Offset: first, Stored: -1}, err
	}
	begin := offset
	if offset > 0 {
		var m marker
		if m, err = marked.wait(); err == nil {
			begin, err = p.firstReused(ctx, q, offset, m)
		}
	}
	if reset, isReset := errors.AsType[resetTo](err); isReset {
		return Position{Offset: int64(reset), Stored: offset, Reset: true}, nil
	}
	return Position{Offset: min(begin, offset), Stored: offset, Cut: begin < offset}, err
}

// firstReused returns where q's offsets begin to mean other messages than at the commit that left m, or else stored.
func (p *Positions) firstReused(ctx context.Context, q rocketmq.Queue, stored int64, m marker) (int64, error) {
	if m == 0 {
		return stored, nil
	}
	offset := m.offsetNear(stored)
	lost, oldest, err := p.isLost(ctx, q, m, offset)
	if err != nil || !lost {
		return stored, err
	}

	// The message may lie far from the stored offset, if a reset or another client has moved that.
	newer, err := p.session.OffsetAt(ctx, p.config.Group, q, m.storeTime().Add(time.Millisecond))
	if err != nil || oldest > 0 && newer <= oldest { // it has expired
		return stored, err
	}
	if far := m.offsetBefore(newer); far >= 0 && far != offset {
		if lost, _, err = p.isLost(ctx, q, m, far); err != nil || !lost {
			return stored, err
		}
	}
	if newer > offset && offset >= 0 { // the broker's clock has gone back, or it is another master's
		newer = offset + 1 - BlindReplay
	}
	return max(newer, oldest), nil
}

// AcceptReset is for an operator who has put the group at offset in the queue as it is now. It removes
// the marker of a message that was lost before that, for which the next member would go back.
func (b OnBrokers) AcceptReset(ctx context.Context, q rocketmq.Queue, offset int64) error {
	p := NewPositions(b.Session, b, Config{Group: names.ToolsGroup}) // a pull as the group would take the members' notice of the reset
	m, err := b.readMarker(ctx, q)
	if err != nil {
		return err
	}
	if begin, err := p.firstReused(ctx, q, offset, m); err != nil || begin >= offset {
		return err
	}
	return b.writeMarker(ctx, q, 0)
}

// isLost reports whether q lacks the marked message at offset, for another reason than retention or compaction. It also returns q's oldest offset.
func (p *Positions) isLost(ctx context.Context, q rocketmq.Queue, m marker, offset int64) (lost bool, oldest int64, err error) {
	pulled, err := p.session.Pull(ctx, session.PullRequest{Group: p.config.Group, Queue: q, Offset: max(offset, 0), MaxMessages: 1})
	if err != nil {
		return false, 0, err
	}
	if pulled.Reset {
		return false, 0, resetTo(pulled.NextOffset)
	}
	if pulled.Replica != remote.MasterID { // a slave may merely hold less
		return false, 0, nil
	}
	found, _, err := remote.DecodeRecord(pulled.Records)
	replaced := err == nil && found.QueueOffset+pulled.OffsetDelta <= offset && found.StoreTimestamp != m.storeTime().UnixMilli()
	return replaced || offset < 0 || offset >= pulled.MaxOffset, pulled.MinOffset, nil
}

// resetTo ends a check whose pull was told of an operator's reset. RocketMQ 5 tells that only once.
type resetTo int64

func (resetTo) Error() string { return "the group's offset was reset" }

// MarkMessage notes that q has such a message. It is called before a commit. A broker that refuses it holds up nothing.
func (p *Positions) MarkMessage(ctx context.Context, q rocketmq.Queue, offset int64, storeTime time.Time) error {
	err := p.store.writeMarker(ctx, q, newMarker(offset, storeTime))
	if _, refused := errors.AsType[*rocketmq.BrokerError](err); refused {
		return nil
	}
	return err
}

// MarkAssigned notes that the group consumes q's topic. It does not block. If it fails, the queue's next owner tries again.
func (p *Positions) MarkAssigned(q rocketmq.Queue) {
	if p.config.Broadcasting || names.IsRetry(q.Topic) || q.ID != 0 { // once for each broker
		return
	}
	p.markTopic(q.Topic, p.session.BrokerOf(q))
}

// MarkAwaited notes that the group is owed the first messages of the topics for which [Positions.Fix] stored no offsets,
// even after a restart. The brokers must have had a heartbeat, which makes the retry topic that markers need. It does not block.
func (p *Positions) MarkAwaited(brokers []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for topic := range p.awaited {
		for _, broker := range brokers {
			p.markTopic(topic, broker)
		}
	}
}

func (p *Positions) markTopic(topic, broker string) {
	done := make(chan struct{})
	p.marking.Store(done, nil)
	finish := func() {
		p.marking.Delete(done)
		close(done)
	}
	write := func(ctx context.Context) {
		defer finish()
		_ = p.store.writeMarker(ctx, wholeTopic(rocketmq.Queue{Topic: topic, Broker: broker}), consumed)
	}
	if !p.session.Go(write) {
		finish()
	}
}

// AwaitMarkers gives the markers that are on their way a moment to arrive.
func (p *Positions) AwaitMarkers(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, request.StragglerWait)
	defer cancel()
	for done := range p.marking.Range {
		select {
		case <-done.(chan struct{}):
		case <-ctx.Done():
			return
		}
	}
}
